//! One run's panels, one above another: race time, the crossover, balanced accuracy, and what others measured.

use super::figure::{Colour, Figure};
use super::panel::{Glyph, Key, Panel, Scale, Series, legend};
use super::{INK, MUTED, PALETTE};
use crate::metrics::Status;
use crate::metrics::curve::Curve;
use crate::metrics::summary::Row;

/// Room for the labels of the vertical axis.
pub(super) const GUTTER: f64 = 42.0;
pub(super) const RACE_COLOUR: Colour = [117, 60, 190];

/// A value and the ends of its interval.
pub(super) type Measure = fn(&Row) -> [Option<f64>; 3];
pub(super) const RACE_TIME: Measure = |row| row.driven.ranked();
pub(super) const CONFIDENCE: Measure =
    |row| [row.scores.confidence, row.scores.confidence_low, row.scores.confidence_high];
pub(super) const ACCURACY: Measure = |row| [row.scores.accuracy, row.scores.accuracy_low, row.scores.accuracy_high];
pub(super) const BALANCED: Measure =
    |row| [row.scores.balanced_accuracy, row.scores.balanced_accuracy_low, row.scores.balanced_accuracy_high];

/// What [`RACE_TIME`] is in this curve's race.
pub(super) fn time_name(curve: &Curve) -> &'static str {
    let named = |row: &Row| row.driven.best_lap.map(|_| "Best lap").or(row.driven.total_time.map(|_| "Total time"));
    curve.rows.iter().find_map(named).unwrap_or("Race time")
}

pub(super) fn series(curve: &Curve, key: Key, measure: Measure) -> Series {
    let point = |row: &Row| {
        let [value, low, high] = measure(row);
        Some((row.step.unwrap_or(0) as f64, value?, low.zip(high).map(Into::into)))
    };
    Series { key, points: curve.rows.iter().filter_map(point).collect() }
}

pub(super) fn steps<'a>(curves: impl IntoIterator<Item = &'a Curve>, width: f64) -> Scale {
    let steps: Vec<Option<u64>> = curves.into_iter().flat_map(|curve| &curve.rows).map(|row| row.step).collect();
    let mut scale = Scale::around(steps.iter().map(|step| step.unwrap_or(0) as f64), width / 80.0, 1.0);
    scale.ticks.retain(|(step, _)| *step >= 0.0 && steps.iter().any(Option::is_some));
    scale
}

/// From 0, and cut off at four times the best, so that a few hopeless checkpoints don't flatten the rest.
pub(super) fn time_scale(all: &[Series]) -> Scale {
    let points = || all.iter().flat_map(|series| &series.points);
    let best = points().map(|point| point.1).fold(f64::INFINITY, f64::min);
    let worst = points().map(|&(_, time, band)| band.map_or(time, |[_, high]| high)).fold(1.0, f64::max);
    Scale::linear([0.0, worst.min(4.0 * best).max(1.0) * 1.05], 5.0, 0.0)
}

struct Layer {
    series: Vec<Series>,
    y: Scale,
    /// A share of the full height.
    height: f64,
    /// What a constant answer gets.
    level: Option<(String, f64)>,
    /// The measure that the pick and its ties are marked on.
    ranked_by: Option<Measure>,
    marker: Option<(f64, String)>,
}

impl Layer {
    fn new(mut series: Vec<Series>, y: Scale, height: f64) -> Self {
        series.retain(|series| !series.points.is_empty());
        Self { series, y, height, level: None, ranked_by: None, marker: None }
    }
}

fn layers(curve: &Curve, x: &Scale) -> Vec<Layer> {
    let line = |name: &str, colour, glyph, measure| series(curve, Key::new(name, colour, glyph), measure);
    let shares = |count: f64| Scale::linear([0.0, 1.0], count, 0.0);
    let is_charged = curve.rows.iter().any(|row| row.driven.is_charged());
    let meaning = if is_charged { ", with a charge for unfinished laps" } else { "; lower is better" };
    let times = vec![line(&format!("{} in seconds{meaning}", time_name(curve)), RACE_COLOUR, Glyph::Circle, RACE_TIME)];
    let (has_laps, y) = (!times[0].points.is_empty(), time_scale(&times));
    let race = Layer { ranked_by: Some(RACE_TIME), ..Layer::new(times, y, 0.8) };

    let scores = vec![
        line("Confidence", PALETTE[1], Glyph::Square, CONFIDENCE),
        line("Accuracy", PALETTE[0], Glyph::Circle, ACCURACY),
    ];
    let marker = curve.crossover.step.map(|step| match curve.crossover.status {
        Status::Tentative => (step as f64, format!("Tentative crossover at {step}")),
        Status::FromStart => (step as f64, "Confidence above accuracy from the start".into()),
        _ => (step as f64, format!("Crossover at {step}")),
    });
    let baseline = curve.baseline.as_ref();
    let level = baseline.map(|constant| (format!("Accuracy of always {}", constant.answer), constant.accuracy));
    let crossover = Layer { level, marker, ..Layer::new(scores, shares(5.0), if has_laps { 0.8 } else { 1.0 }) };
    let balanced = Layer {
        level: baseline.map(|constant| ("Chance".into(), constant.balanced_accuracy)),
        ranked_by: (!has_laps).then_some(BALANCED),
        ..Layer::new(vec![line("Balanced accuracy", PALETTE[2], Glyph::Diamond, BALANCED)], shares(2.0), 0.5)
    };
    let completion = vec![
        line("Trainer's lap completion (%), training", PALETTE[4], Glyph::Circle, |row| {
            [row.training_completion, None, None]
        }),
        line("Evaluation", PALETTE[3], Glyph::Square, |row| [row.evaluation_completion, None, None]),
    ];
    let mut layers =
        vec![race, crossover, balanced, Layer::new(completion, Scale::linear([0.0, 100.0], 2.0, 0.0), 0.4)];
    if let Some(driving) = &curve.driving {
        let scored = driving.points.iter().filter(|point| (x.range[0]..x.range[1]).contains(&(point.0 as f64)));
        let points: Vec<_> =
            scored.map(|&(step, mean, sd)| (step as f64, mean, sd.map(|sd| [mean - sd, mean + sd]))).collect();
        let y = Scale::around(points.iter().flat_map(|&(_, mean, band)| band.unwrap_or([mean; 2])), 4.0, 0.0);
        let spread = if points.iter().any(|point| point.2.is_some()) { ", ± one standard deviation" } else { "" };
        let key = Key::new(format!("Driving: {}{spread}", driving.measure), PALETTE[6], Glyph::Circle);
        layers.push(Layer::new(vec![Series { key, points }], y, 0.4));
    }
    layers.retain(|layer| !layer.series.is_empty());
    layers
}

/// Each mark's key, step and value. The trainer's are on the axis.
fn marks(curve: &Curve, measure: Measure) -> Vec<(Key, f64, f64)> {
    let on = |key: Key, row: &Row| Some((key, row.step.unwrap_or(0) as f64, measure(row)[0]?));
    let tied = curve.rows.iter().filter(|row| curve.tied.contains(&row.checkpoint));
    let title = if curve.race.is_some() { "Recommended" } else { "Best on these frames" };
    let pick = if curve.rows.len() > 1 { curve.pick.and_then(|at| curve.rows.get(at)) } else { None };
    let pick = pick.and_then(|row| on(Key::new(format!("{title}: {}", row.checkpoint), INK, Glyph::Ring), row));
    let scored = curve.rows.first().and_then(|row| row.step)..=curve.rows.last().and_then(|row| row.step);
    let trainers = [
        ("Trainer's best", Glyph::Up, curve.trainer_best_step),
        ("Trainer's last", Glyph::Down, curve.trainer_last_step),
    ];
    let trainers = trainers.into_iter().filter(|(.., step)| scored.contains(step));
    (tied.filter_map(|row| on(Key::new("Too close to call", MUTED, Glyph::SmallRing), row)).chain(pick))
        .chain(trainers.filter_map(|(name, glyph, step)| Some((Key::new(name, INK, glyph), step? as f64, 0.0))))
        .collect()
}

/// Draws the panels, each under its own legend. Returns the height reached.
pub(super) fn draw(figure: &mut Figure, curve: &Curve, [left, right]: [f64; 2], top: f64, height: f64) -> f64 {
    if curve.is_league {
        return super::league::draw(figure, curve, [left, right], top);
    }
    let x = steps([curve], right - left);
    let (layers, mut bottom) = (layers(curve, &x), top);
    for (at, layer) in layers.iter().enumerate() {
        let marks = layer.ranked_by.map(|measure| marks(curve, measure)).unwrap_or_default();
        let mut keys: Vec<Key> = layer.series.iter().map(|series| series.key.clone()).collect();
        if at == 0 && layer.series.iter().flat_map(|series| &series.points).any(|point| point.2.is_some()) {
            keys.push(Key::new("95% interval", MUTED, Glyph::Band));
        }
        keys.extend(
            layer.level.iter().map(|(name, level)| Key::new(format!("{name} ({level:.2})"), MUTED, Glyph::Dashes)),
        );
        keys.extend(marks.iter().map(|mark| mark.0.clone()));
        keys.dedup_by(|a, b| a.name == b.name);
        let top = legend(figure, &keys, [left + GUTTER, right], bottom + 4.0)
            + if layer.marker.is_some() { 26.0 } else { 10.0 };
        let corners = [[left + GUTTER, top], [right, top + (height * layer.height).round()]];
        let panel = Panel { corners, x: x.clone(), y: layer.y.clone() };

        bottom = panel.axes(figure, (at + 1 == layers.len() && !x.ticks.is_empty()).then_some("Checkpoint"));
        layer.series.iter().for_each(|series| panel.band(figure, series));
        if let Some((_, level)) = layer.level {
            figure.dashed(panel.at(x.range[0], level), panel.at(x.range[1], level), MUTED, 1.2);
        }
        if let Some((step, name)) = &layer.marker {
            panel.marker(figure, *step, name);
        }
        for (key, step, value) in marks {
            let ([x, y], lift) = (panel.at(step, value), [(Glyph::Up, 7.0), (Glyph::Down, 20.0)]);
            let lift = lift.iter().find(|(glyph, _)| *glyph == key.glyph).map_or(0.0, |found| found.1);
            key.glyph.draw(figure, [x, y - lift], 4.0, key.colour);
        }
        layer.series.iter().for_each(|series| panel.line(figure, series));
    }
    bottom
}
