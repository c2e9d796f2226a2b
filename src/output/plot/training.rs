//! The learning-rate sweep, and the study of training-set size.

use super::figure::{Anchor, Figure};
use super::panel::{Glyph, Key, Panel, Scale, Series, legend};
use super::{INK, PALETTE};

const WIDTH: f64 = 900.0;

/// `sweep` holds each rate with its smoothed loss.
pub(crate) fn learning_rate(sweep: &[(f64, f64)], chosen: f64) -> Figure {
    let mut figure = Figure::new(WIDTH, 520.0);
    figure.text([20.0, 28.0], "Training loss as the learning rate rises", 22.0, INK, Anchor::Start);
    let points: Vec<_> = sweep.iter().map(|&(rate, loss)| (rate.log10(), loss, None)).collect();
    let mut x = Scale::around(points.iter().map(|point| point.0), 10.0, 1.0);
    x.ticks.iter_mut().for_each(|(_, label)| *label = format!("1e{label}"));
    let panel = Panel {
        corners: [[62.0, 76.0], [WIDTH - 20.0, 456.0]],
        x,
        y: Scale::around(points.iter().map(|point| point.1), 6.0, 0.0),
    };
    panel.axes(&mut figure, Some("Learning rate"));
    panel.marker(&mut figure, chosen.log10(), &format!("Steepest fall at {chosen:.1e}"));
    panel.line(&mut figure, &Series { key: Key::new("Loss", PALETTE[0], Glyph::Circle), points });
    figure
}

/// `results` hold a number of examples with its validation loss and accuracy.
pub(crate) fn sizes(results: &[(usize, f64, f64)]) -> Figure {
    let mut figure = Figure::new(WIDTH, 0.0);
    figure.text([20.0, 28.0], "Validation scores against training-set size", 22.0, INK, Anchor::Start);
    let place = |examples: usize| (examples as f64).log10();
    let mut x = Scale::around(results.iter().map(|result| place(result.0)), 1.0, 1.0);
    x.ticks = results.iter().map(|result| (place(result.0), result.0.to_string())).collect();
    let loss = Series {
        key: Key::new("Loss", PALETTE[1], Glyph::Square),
        points: results.iter().map(|result| (place(result.0), result.1, None)).collect(),
    };
    let accuracy = Series {
        key: Key::new("Accuracy", PALETTE[0], Glyph::Circle),
        points: results.iter().map(|result| (place(result.0), result.2, None)).collect(),
    };
    let mut bottom = 48.0;
    for (series, label) in [(loss, None), (accuracy, Some("Training examples"))] {
        let top = legend(&mut figure, std::slice::from_ref(&series.key), [70.0, WIDTH], bottom) + 8.0;
        let y = Scale::around(series.points.iter().map(|point| point.1), 5.0, 0.0);
        let panel = Panel { corners: [[70.0, top], [WIDTH - 30.0, top + 210.0]], x: x.clone(), y };
        bottom = panel.axes(&mut figure, label);
        panel.line(&mut figure, &series);
    }
    figure.set_height(bottom + 6.0);
    figure
}
