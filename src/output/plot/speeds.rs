//! The leaders' times and clean laps against their speed.

use super::figure::{Anchor, Figure};
use super::panel::{Glyph, Key, Panel, Scale, Series, legend};
use super::stack::{GUTTER, time_scale};
use super::{INK, PALETTE};
use crate::metrics::summary::{CheckpointDetail, SpeedScores, Summary};

/// `None` if the race had one speed.
pub(crate) fn speeds(summary: &Summary, width: f64) -> Option<Figure> {
    let (race, leaders) = (summary.race.as_ref()?, summary.at_several_speeds());
    let all = leaders.first()?.speeds.iter().map(|scores| scores.speed);
    let ticks = all.clone().map(|speed| (speed, speed.to_string())).collect();
    let x = Scale { ticks, ..Scale::around(all, 1.0, 0.0) };
    let lines = |value: fn(&SpeedScores) -> f64| {
        let line = |((one, colour), glyph): ((&&CheckpointDetail, _), _)| Series {
            key: Key::new(&one.checkpoint, colour, glyph),
            points: one.speeds.iter().map(|at| (at.speed, value(at), None)).collect(),
        };
        Vec::from_iter(leaders.iter().zip(PALETTE).zip([Glyph::Circle, Glyph::Square, Glyph::Diamond]).map(line))
    };
    let (times, clean) = (lines(|at| at.time), lines(|at| 100.0 * at.clean_laps));

    let (mut figure, sides) = (Figure::new(width, 0.0), [20.0 + GUTTER, width - 20.0]);
    figure.fitted_text([20.0, 28.0], &format!("{} at each speed", summary.run.name), 24.0, INK, width - 40.0);
    let mut bottom = legend(&mut figure, &Vec::from_iter(times.iter().map(|series| series.key.clone())), sides, 48.0);
    let x_label = if race.is_physical() { "Top speed in m/s" } else { "Factor on every action's speed" };
    for (title, y, all, x_label) in [
        (format!("{} in seconds; lower is better", race.measure()), time_scale(&times), &times, None),
        ("Clean laps in percent".into(), Scale::linear([0.0, 100.0], 4.0, 0.0), &clean, Some(x_label)),
    ] {
        figure.text([sides[0], bottom + 16.0], &title, 16.0, INK, Anchor::Start);
        let panel = Panel { corners: [[sides[0], bottom + 36.0], [sides[1], bottom + 256.0]], x: x.clone(), y };
        bottom = panel.axes(&mut figure, x_label);
        all.iter().rev().for_each(|series| panel.line(&mut figure, series));
    }
    figure.set_height(bottom);
    Some(figure)
}
