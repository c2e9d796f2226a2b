//! Scores against checkpoint, for one run or several.

use super::figure::{Anchor, Figure};
use super::panel::{Glyph, Key, Panel, Scale, Series, legend};
use super::{INK, MUTED, PALETTE};
use crate::metrics::Status;
use crate::metrics::curve::{Curve, frames_differ};
use crate::metrics::summary::Row;

/// The most runs in one picture.
pub const MAX_RUNS: usize = 48;
const MARGIN: f64 = 20.0;
/// Room for the labels of the vertical axis.
const GUTTER: f64 = 42.0;

fn series(curve: &Curve, key: Key, value: impl Fn(&Row) -> (Option<f64>, Option<f64>, Option<f64>)) -> Series {
    let point = |row: &Row| {
        let (value, low, high) = value(row);
        Some((row.step.unwrap_or(0) as f64, value?, low.zip(high).map(Into::into)))
    };
    Series { key, points: curve.rows.iter().filter_map(point).collect() }
}

fn confidence(row: &Row) -> (Option<f64>, Option<f64>, Option<f64>) {
    (row.scores.confidence, row.scores.confidence_low, row.scores.confidence_high)
}

fn accuracy(row: &Row) -> (Option<f64>, Option<f64>, Option<f64>) {
    (row.scores.accuracy, row.scores.accuracy_low, row.scores.accuracy_high)
}

fn balanced(row: &Row) -> (Option<f64>, Option<f64>, Option<f64>) {
    (row.scores.balanced_accuracy, None, None)
}

fn drawn(all: impl IntoIterator<Item = Series>) -> Vec<Series> {
    all.into_iter().filter(|series| !series.points.is_empty()).collect()
}

fn score_series(curve: &Curve) -> Vec<Series> {
    drawn([
        series(curve, Key::new("Confidence", PALETTE[1], Glyph::Square), confidence),
        series(curve, Key::new("Accuracy", PALETTE[0], Glyph::Circle), accuracy),
        series(curve, Key::new("Balanced accuracy", PALETTE[2], Glyph::Diamond), balanced),
    ])
}

/// The trainer's own marks that fall within the scored steps.
fn trainer_marks(curve: &Curve) -> Vec<(Key, f64)> {
    let marks = [
        ("Trainer's best", Glyph::Up, curve.trainer_best_step),
        ("Trainer's last", Glyph::Down, curve.trainer_last_step),
    ];
    let steps = curve.rows.first().and_then(|row| row.step)..=curve.rows.last().and_then(|row| row.step);
    marks
        .into_iter()
        .filter(|(.., step)| steps.contains(step))
        .filter_map(|(name, glyph, step)| Some((Key::new(name, INK, glyph), step? as f64)))
        .collect()
}

fn keys(curve: &Curve, alone: bool) -> Vec<Key> {
    let all = score_series(curve);
    let mut keys: Vec<Key> = all.iter().map(|series| series.key.clone()).collect();
    if all.iter().any(|series| series.points.iter().any(|point| point.2.is_some())) {
        keys.push(Key::new("95% interval", MUTED, Glyph::Band));
    }
    if let Some(baseline) = &curve.baseline {
        let name = if alone {
            format!("Accuracy of always {} ({:.2})", baseline.answer, baseline.accuracy)
        } else {
            "Accuracy of a constant answer".into()
        };
        keys.push(Key::new(name, MUTED, Glyph::Dashes));
    }
    if let Some(row) = picked(curve) {
        keys.push(Key::new(
            if alone { format!("Recommended: {}", row.checkpoint) } else { "Recommended".into() },
            INK,
            Glyph::Ring,
        ));
    }
    keys.extend(trainer_marks(curve).into_iter().map(|(key, _)| key));
    keys
}

fn picked(curve: &Curve) -> Option<&Row> {
    curve.rows.get(curve.pick?).filter(|_| curve.rows.len() > 1)
}

fn steps<'a>(curves: impl IntoIterator<Item = &'a Curve>, width: f64) -> Scale {
    let steps: Vec<Option<u64>> = curves.into_iter().flat_map(|curve| &curve.rows).map(|row| row.step).collect();
    let mut scale = Scale::around(steps.iter().map(|step| step.unwrap_or(0) as f64), width / 80.0, 1.0);
    scale.ticks.retain(|(step, _)| *step >= 0.0 && steps.iter().any(Option::is_some));
    scale
}

fn unit_scale() -> Scale {
    Scale::linear([0.0, 1.0], 5.0, 0.0)
}

/// The scores, and under them whatever is known of real driving. Returns the height reached.
fn panels(figure: &mut Figure, curve: &Curve, [left, right]: [f64; 2], top: f64, height: f64) -> f64 {
    let x = steps([curve], right - left);
    let panel =
        Panel { corners: [[left + GUTTER, top + 26.0], [right, top + 26.0 + height]], x: x.clone(), y: unit_scale() };
    let mut below = Vec::new();
    let laps = drawn([
        series(curve, Key::new("Simulator's lap completion (%), training", PALETTE[4], Glyph::Circle), |row| {
            (row.training_completion, None, None)
        }),
        series(curve, Key::new("Evaluation", PALETTE[3], Glyph::Square), |row| (row.evaluation_completion, None, None)),
    ]);
    if !laps.is_empty() {
        below.push((laps, Scale::linear([0.0, 100.0], 2.0, 0.0)));
    }
    if let Some(driving) = &curve.driving {
        let scored = driving.points.iter().filter(|point| (x.range[0]..x.range[1]).contains(&(point.0 as f64)));
        let points: Vec<_> =
            scored.map(|&(step, mean, sd)| (step as f64, mean, sd.map(|sd| [mean - sd, mean + sd]))).collect();
        let y = Scale::around(points.iter().flat_map(|&(_, mean, band)| band.unwrap_or([mean; 2])), 4.0, 0.0);
        let spread = if points.iter().any(|point| point.2.is_some()) { ", ± one standard deviation" } else { "" };
        below.push((
            vec![Series {
                key: Key::new(format!("Driving: {}{spread}", driving.measure), PALETTE[6], Glyph::Circle),
                points,
            }],
            y,
        ));
    }
    let label = |last: bool| (last && !x.ticks.is_empty()).then_some("Checkpoint");

    let mut bottom = panel.axes(figure, label(below.is_empty()));
    let all = score_series(curve);
    all.iter().for_each(|series| panel.band(figure, series));
    if let Some(baseline) = &curve.baseline {
        figure.dashed(panel.at(x.range[0], baseline.accuracy), panel.at(x.range[1], baseline.accuracy), MUTED, 1.2);
    }
    if let Some(step) = curve.crossover.step {
        let name = match curve.crossover.status {
            Status::Tentative => format!("Tentative crossover at {step}"),
            Status::FromStart => "Confidence above accuracy from the start".into(),
            _ => format!("Crossover at {step}"),
        };
        panel.marker(figure, step as f64, &name);
    }
    all.iter().for_each(|series| panel.line(figure, series));
    if let Some(row) = picked(curve) {
        let at = panel.at(row.step.unwrap_or(0) as f64, row.scores.balanced_accuracy.unwrap_or_default());
        Glyph::Ring.draw(figure, at, 0.0, INK);
        Glyph::Diamond.draw(figure, at, 3.5, PALETTE[2]);
    }
    for (key, step) in trainer_marks(curve) {
        let [x, y] = panel.at(step, 0.0);
        key.glyph.draw(figure, [x, y - if key.glyph == Glyph::Up { 7.0 } else { 20.0 }], 4.0, key.colour);
    }

    for (at, (all, y)) in below.iter().enumerate() {
        let keys: Vec<Key> = all.iter().map(|series| series.key.clone()).collect();
        let top = legend(figure, &keys, [left + GUTTER, right], bottom + 6.0) + 10.0;
        let panel = Panel {
            corners: [[left + GUTTER, top], [right, top + (height * 0.4).round()]],
            x: x.clone(),
            y: y.clone(),
        };
        bottom = panel.axes(figure, label(at + 1 == below.len()));
        all.iter().for_each(|series| panel.band(figure, series));
        all.iter().for_each(|series| panel.line(figure, series));
    }
    bottom
}

pub fn run(curve: &Curve, width: f64) -> Figure {
    let (mut figure, span) = (Figure::new(width, 0.0), [MARGIN, width - MARGIN]);
    figure.fitted_text([MARGIN, 28.0], &curve.name, 24.0, INK, width - 2.0 * MARGIN);
    let what = if let [only] = &curve.rows[..]
        && !only.checkpoint.is_empty()
    {
        only.checkpoint.clone()
    } else {
        crate::count(curve.rows.len(), "checkpoint")
    };
    let caption = if curve.caption.is_empty() { what } else { format!("{what} on {}", curve.caption) };
    figure.fitted_text([MARGIN, 55.0], &caption, 16.0, MUTED, width - 2.0 * MARGIN);
    let top = legend(&mut figure, &keys(curve, true), span, 72.0);
    let bottom = panels(&mut figure, curve, span, top, (width * 0.38).max(300.0).round());
    figure.set_height(bottom + 6.0);
    figure
}

/// The runs together on shared axes, if there are few enough to tell apart, and then each on its own.
pub fn runs(curves: &[Curve], width: f64) -> Figure {
    if let [only] = curves {
        return run(only, width);
    }
    let (mut figure, span) = (Figure::new(width, 0.0), [MARGIN, width - MARGIN]);
    let columns = if width < 900.0 { 1 } else { 2 };
    let column = |at: usize| {
        let each = (width - MARGIN) / columns as f64;
        [MARGIN + each * (at % columns) as f64, each * (at % columns + 1) as f64].map(f64::round)
    };
    figure.text([MARGIN, 28.0], &format!("{} runs compared", curves.len()), 24.0, INK, Anchor::Start);
    let mut bottom = 48.0;
    if frames_differ(curves) {
        figure.text(
            [MARGIN, 55.0],
            "They were scored on different frames, so compare with care.",
            16.0,
            MUTED,
            Anchor::Start,
        );
        bottom += 24.0;
    }
    let grid = |figure: &mut Figure, top: f64, cells: usize, draw: &dyn Fn(&mut Figure, usize, f64) -> f64| {
        let rows = (0..cells).step_by(columns);
        rows.fold(top, |top, first| {
            (first..cells.min(first + columns)).map(|at| draw(figure, at, top)).fold(top, f64::max) + 6.0
        })
    };

    if curves.len() <= PALETTE.len() {
        let key =
            |at: usize| Key::new(&curves[at].name, PALETTE[at], [Glyph::Circle, Glyph::Square, Glyph::Diamond][at % 3]);
        bottom = legend(&mut figure, &(0..curves.len()).map(key).collect::<Vec<_>>(), span, bottom);
        let all_balanced =
            curves.iter().all(|curve| curve.rows.iter().any(|row| row.scores.balanced_accuracy.is_some()));
        let measures = [
            if all_balanced { ("Balanced accuracy", balanced as fn(&Row) -> _) } else { ("Accuracy", accuracy as _) },
            ("Confidence", confidence),
        ];
        bottom = grid(&mut figure, bottom, 2, &|figure, at, top| {
            let ([left, right], (name, measure)) = (column(at), measures[at]);
            figure.text([left + GUTTER, top + 18.0], name, 18.0, INK, Anchor::Start);
            let panel = Panel {
                corners: [[left + GUTTER, top + 40.0], [right, top + 320.0]],
                x: steps(curves, right - left),
                y: unit_scale(),
            };
            let bottom = panel.axes(figure, Some("Checkpoint"));
            curves.iter().enumerate().for_each(|(at, curve)| panel.line(figure, &series(curve, key(at), measure)));
            bottom
        });
        figure.rectangle([MARGIN, bottom], [width - MARGIN, bottom + 1.0], MUTED);
        bottom += 14.0;
    }

    let mut shared: Vec<Key> = Vec::new();
    for key in curves.iter().flat_map(|curve| keys(curve, false)) {
        if shared.iter().all(|other| other.name != key.name) {
            shared.push(key);
        }
    }
    bottom = legend(&mut figure, &shared, span, bottom);
    bottom = grid(&mut figure, bottom, curves.len(), &|figure, at, top| {
        let [left, right] = column(at);
        figure.fitted_text([left + GUTTER, top + 16.0], &curves[at].name, 18.0, INK, right - left - GUTTER);
        panels(figure, &curves[at], [left, right], top + 26.0, 200.0)
    });
    figure.set_height(bottom);
    figure
}
