//! Scores against checkpoint, for one run or several.

use super::figure::{Anchor, Figure};
use super::panel::{Glyph, Key, Panel, Scale, Series, legend};
use super::stack::{self, ACCURACY, BALANCED, CONFIDENCE, GUTTER, Measure, RACE_TIME, series, steps, time_scale};
use super::{INK, MUTED, RUN_COLOURS};
use crate::metrics::curve::{Curve, frames_differ};

/// The most runs in one picture.
pub(crate) const MAX_RUNS: usize = 48;
const MARGIN: f64 = 20.0;

pub(crate) fn run(curve: &Curve, width: f64) -> Figure {
    let (mut figure, span) = (Figure::new(width, 0.0), [MARGIN, width - MARGIN]);
    figure.fitted_text([MARGIN, 28.0], &curve.name, 24.0, INK, width - 2.0 * MARGIN);
    let what = if let [only] = &curve.rows[..]
        && !only.checkpoint.is_empty()
    {
        only.checkpoint.clone()
    } else {
        crate::count(curve.rows.len(), if curve.is_league { "model" } else { "checkpoint" })
    };
    let caption = if curve.caption.is_empty() { what } else { format!("{what} on {}", curve.caption) };
    figure.fitted_text([MARGIN, 55.0], &caption, 16.0, MUTED, width - 2.0 * MARGIN);
    if let Some(race) = &curve.race {
        figure.fitted_text([MARGIN, 77.0], &format!("Laps on {race}"), 16.0, MUTED, width - 2.0 * MARGIN);
    }
    let top = if curve.race.is_some() { 92.0 } else { 70.0 };
    let bottom = stack::draw(&mut figure, curve, span, top, (width * 0.27).max(260.0).round());
    figure.set_height(bottom + 6.0);
    figure
}

/// The runs together on shared axes, if there are few enough to tell apart, and then each on its own.
pub(crate) fn runs(curves: &[Curve], width: f64) -> Figure {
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

    if curves.len() <= RUN_COLOURS.len() {
        let key = |at: usize| {
            Key::new(&curves[at].name, RUN_COLOURS[at], [Glyph::Circle, Glyph::Square, Glyph::Diamond][at % 3])
        };
        bottom = legend(&mut figure, &(0..curves.len()).map(key).collect::<Vec<_>>(), span, bottom);
        let all_have =
            |measure: Measure| curves.iter().all(|curve| curve.rows.iter().any(|row| measure(row)[0].is_some()));
        let mut measures = vec![
            if all_have(BALANCED) { ("Balanced accuracy", BALANCED) } else { ("Accuracy", ACCURACY) },
            ("Confidence", CONFIDENCE),
        ];
        measures
            .retain(|(_, measure)| curves.iter().flat_map(|curve| &curve.rows).any(|row| measure(row)[0].is_some()));
        let raced = all_have(RACE_TIME)
            && curves.iter().all(|curve| !curve.is_league && curve.race_terms == curves[0].race_terms);
        let time_name = format!("{} in seconds", stack::time_name(&curves[0]));
        measures.splice(..0, raced.then_some((time_name.as_str(), RACE_TIME)));
        bottom = grid(&mut figure, bottom, measures.len(), &|figure, at, top| {
            let ([left, right], (name, measure)) = (column(at), measures[at]);
            let lines: Vec<Series> =
                curves.iter().enumerate().map(|(at, curve)| series(curve, key(at), measure)).collect();
            figure.text([left + GUTTER, top + 18.0], name, 18.0, INK, Anchor::Start);
            let panel = Panel {
                corners: [[left + GUTTER, top + 40.0], [right, top + 320.0]],
                x: steps(curves, right - left),
                y: if raced && at == 0 { time_scale(&lines) } else { Scale::linear([0.0, 1.0], 5.0, 0.0) },
            };
            let bottom = panel.axes(figure, Some("Checkpoint"));
            lines.iter().for_each(|line| panel.line(figure, line));
            bottom
        });
        figure.rectangle([MARGIN, bottom], [width - MARGIN, bottom + 1.0], MUTED);
        bottom += 14.0;
    }

    bottom = grid(&mut figure, bottom, curves.len(), &|figure, at, top| {
        let [left, right] = column(at);
        figure.fitted_text([left + GUTTER, top + 16.0], &curves[at].name, 18.0, INK, right - left - GUTTER);
        stack::draw(figure, &curves[at], [left, right], top + 26.0, 190.0)
    });
    figure.set_height(bottom);
    figure
}
