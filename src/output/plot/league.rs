//! Different models, ranked by their times.

use super::figure::{Anchor, Figure};
use super::panel::{Panel, Scale};
use super::stack::{RACE_COLOUR, time_name};
use super::{GRID, INK, MUTED};
use crate::metrics::curve::Curve;
use crate::metrics::summary::Row;

const MOST_ROWS: usize = 30;
const ROW_HEIGHT: f64 = 54.0;

/// A line for each model, the fastest first: its name, its car and laps, and its time with the interval.
/// Returns the height reached.
pub(super) fn draw(figure: &mut Figure, curve: &Curve, [left, right]: [f64; 2], top: f64) -> f64 {
    let rows: Vec<&Row> = curve.ranking.iter().take(MOST_ROWS).map(|&at| &curve.rows[at]).collect();
    let timed = || rows.iter().filter(|row| !row.driven.is_charged()).map(|row| row.driven.ranked());
    // As in a run's plot, a few hopeless models don't flatten the rest.
    let limit = 4.0 * timed().filter_map(|[time, ..]| time).fold(f64::INFINITY, f64::min);
    let x = Scale::around(timed().flatten().flatten().map(|time| time.min(limit)), (right - left) / 90.0, 0.0);
    let corners = [[left, top + 8.0], [right - 12.0, top + 8.0 + ROW_HEIGHT * rows.len() as f64]];
    let panel = Panel { corners, x, y: Scale { range: [0.0, 1.0], ticks: Vec::new() } };
    for (place, row) in rows.iter().enumerate() {
        let (y, driven) = (corners[0][1] + ROW_HEIGHT * place as f64, &row.driven);
        let result = match driven.real_time() {
            Some(time) => format!("{time:.1} s"),
            None => format!("{} finished", driven.finished_text().unwrap_or_default()),
        };
        let about = format!(
            "{result}, {}, {}",
            driven.car.as_deref().unwrap_or_default(),
            crate::count(driven.laps.unwrap_or(0), "lap")
        );
        let room = right - left - Figure::text_width(&about, 15.0) - 16.0;
        let tie = if curve.tied.contains(&row.checkpoint) { " =" } else { "" };
        figure.fitted_text([left, y + 14.0], &format!("{}. {}{tie}", place + 1, row.checkpoint), 16.0, INK, room);
        figure.text([right, y + 14.0], &about, 15.0, MUTED, Anchor::End);
        figure.rectangle([left, y + 36.0], [right, y + 37.0], GRID);
        if let (Some(time), [_, low, high]) = (driven.real_time(), driven.ranked()) {
            let at = |time: f64| [panel.at(time, 0.0)[0], y + 36.5];
            figure.line(&[at(low.unwrap_or(time)), at(high.unwrap_or(time))], RACE_COLOUR, 3.0);
            figure.dot(at(time), 6.0, RACE_COLOUR);
        }
    }
    let label = format!("{} in seconds, with its 95% interval", time_name(curve));
    let bottom = panel.axes(figure, Some(&label));
    let more =
        (curve.rows.len() > rows.len()).then(|| format!("{} more are in scores.csv", curve.rows.len() - rows.len()));
    let key = Vec::from_iter(more.into_iter().chain((!curve.tied.is_empty()).then(|| "= too close to call".into())));
    figure.text([left, bottom + 4.0], &key.join("; "), 15.0, MUTED, Anchor::Start);
    bottom + if key.is_empty() { 0.0 } else { 16.0 }
}
