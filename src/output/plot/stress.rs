//! Checkpoints against stress conditions, as a heat map.

use super::figure::{Anchor, Colour, Figure};
use super::{GRID, INK, MUTED, WHITE, ramp};
use crate::metrics::StressScores;
use crate::metrics::summary::{Row, Summary};

/// Dark to light, so that it reads in grey as well.
const COLOURS: [Colour; 5] = [[68, 1, 84], [59, 82, 139], [33, 145, 140], [94, 201, 98], [253, 231, 37]];
const ROW_HEIGHT: f64 = 22.0;
const NAMES_WIDTH: f64 = 170.0;

type Column<'a> = (&'a Row, &'a [StressScores]);
type Line = (String, Vec<Option<f64>>);

/// `None` if no checkpoint was stressed.
pub(crate) fn stress(summary: &Summary, width: f64) -> Option<Figure> {
    let all = summary.checkpoints.iter().zip(&summary.details).map(|(row, saved)| (row, &saved.detail.stress[..]));
    let columns: Vec<Column> = all.filter(|(_, stress)| !stress.is_empty()).collect();
    let conditions = columns.first()?.1;
    let of_row = |name: &str, value: fn(&Row) -> Option<f64>| {
        (name.to_owned(), columns.iter().map(|(row, _)| value(row)).collect())
    };
    let of_conditions = |value: fn(&StressScores) -> Option<f64>| {
        let line = |(at, first): (usize, &StressScores)| {
            (first.condition.clone(), columns.iter().map(|(_, all)| value(all.get(at)?)).collect())
        };
        conditions.iter().enumerate().map(line).collect::<Vec<Line>>()
    };

    // A constant answer always holds, so the spread of answers stands above that map.
    let shares = vec![
        of_row("answers LEFT", |row| row.scores.share_left),
        of_row("answers STRAIGHT", |row| row.scores.share_straight),
        of_row("answers RIGHT", |row| row.scores.share_right),
    ];
    let mut maps = Vec::new();
    if summary.baseline.is_some() {
        let plain = of_row("unchanged", |row| row.scores.balanced_accuracy);
        maps.push(("Balanced accuracy", [vec![plain], of_conditions(|scores| scores.balanced_accuracy)].concat(), 1));
    }
    maps.push((
        "How often the direction holds",
        [shares, of_conditions(|scores| Some(scores.consistency))].concat(),
        3,
    ));

    let side_by_side = maps.len() == 2 && columns.len() <= 10 && width > 900.0;
    let room = if side_by_side { width / 2.0 } else { width } - NAMES_WIDTH - 24.0;
    let cell = (room / columns.len() as f64).min(90.0);
    let each = NAMES_WIDTH + cell * columns.len() as f64 + 24.0;
    let mut figure = Figure::new((each * if side_by_side { 2.0 } else { 1.0 }).max(500.0), 0.0);
    figure.fitted_text([20.0, 28.0], &format!("{} under stress", summary.run.name), 24.0, INK, figure.width() - 40.0);
    let mut bottom = 48.0;
    for (at, (title, lines, apart)) in maps.iter().enumerate() {
        let corner = if side_by_side { [each * at as f64, 48.0] } else { [0.0, bottom] };
        bottom = map(&mut figure, title, (lines, *apart), &columns, corner, cell).max(bottom);
    }
    for step in 0..100 {
        let x = NAMES_WIDTH + 2.0 * f64::from(step);
        figure.rectangle([x, bottom], [x + 2.0, bottom + 12.0], ramp(&COLOURS, f64::from(step) / 99.0));
    }
    figure.text([NAMES_WIDTH - 8.0, bottom + 6.0], "0", 14.0, MUTED, Anchor::End);
    figure.text([NAMES_WIDTH + 208.0, bottom + 6.0], "1", 14.0, MUTED, Anchor::Start);
    figure.set_height(bottom + 28.0);
    Some(figure)
}

/// The first `apart` lines are for reference, and stand above a gap. Returns the height reached.
fn map(
    figure: &mut Figure,
    title: &str,
    (lines, apart): (&[Line], usize),
    columns: &[Column],
    [left, top]: [f64; 2],
    cell: f64,
) -> f64 {
    let left = left + NAMES_WIDTH;
    figure.text([left, top + 16.0], title, 18.0, INK, Anchor::Start);
    let mut y = top + 36.0;
    for (at, (name, values)) in lines.iter().enumerate() {
        figure.text([left - 8.0, y + ROW_HEIGHT / 2.0], name, 14.0, INK, Anchor::End);
        for (column, value) in values.iter().enumerate() {
            let (x, gap) = (left + cell * column as f64, if cell > 8.0 { 1.0 } else { 0.0 });
            figure.rectangle(
                [x, y],
                [x + cell - gap, y + ROW_HEIGHT - 1.0],
                value.map_or(GRID, |value| ramp(&COLOURS, value)),
            );
            if let Some(value) = value.filter(|_| cell >= 34.0) {
                figure.text(
                    [x + cell / 2.0, y + ROW_HEIGHT / 2.0],
                    &format!("{value:.2}"),
                    13.0,
                    if value < 0.6 { WHITE } else { INK },
                    Anchor::Middle,
                );
            }
        }
        y += ROW_HEIGHT + if at + 1 == apart { 8.0 } else { 0.0 };
    }
    for (column, (row, _)) in columns.iter().enumerate().step_by((38.0 / cell).ceil() as usize) {
        let step = row.step.map(|step| step.to_string()).unwrap_or_default();
        figure.text([left + cell * (column as f64 + 0.5), y + 12.0], &step, 14.0, MUTED, Anchor::Middle);
    }
    figure.text([left + cell * columns.len() as f64 / 2.0, y + 34.0], "Checkpoint", 15.0, INK, Anchor::Middle);
    y + 54.0
}
