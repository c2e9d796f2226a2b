//! The plots. Each is laid out as a [`Figure`], which plotters then draws as PNG or SVG.

mod curves;
mod figure;
mod league;
mod panel;
mod speeds;
mod stack;
mod stress;
#[cfg(feature = "train")]
mod training;

pub(crate) use self::curves::{MAX_RUNS, run, runs};
pub(crate) use self::figure::{Anchor, Colour, Figure, Point};
pub(crate) use self::speeds::speeds;
pub(crate) use self::stress::stress;
#[cfg(feature = "train")]
pub(crate) use self::training::{learning_rate, sizes};

/// Widths in pixels, for a screen and for a phone.
pub(crate) const WIDE: f64 = 1200.0;
pub(crate) const NARROW: f64 = 540.0;

pub(crate) const INK: Colour = [33, 37, 41];
pub(crate) const MUTED: Colour = [100, 106, 112];
const GRID: Colour = [228, 230, 233];
pub(crate) const WHITE: Colour = [255; 3];
/// Okabe and Ito's colours, which stay distinct under every common colour blindness.
pub(crate) const PALETTE: [Colour; 7] =
    [[0, 114, 178], [213, 94, 0], [0, 158, 115], [204, 121, 167], [230, 159, 0], [86, 180, 233], [0, 0, 0]];

/// Paul Tol's muted colours, for runs. A run never has the colour of a measure.
const RUN_COLOURS: [Colour; 7] =
    [[51, 34, 136], [153, 153, 51], [136, 34, 85], [136, 204, 238], [119, 119, 119], [140, 81, 10], [204, 102, 119]];

/// The colour `share` of the way along evenly spaced stops.
pub(crate) fn ramp(stops: &[Colour], share: f64) -> Colour {
    let place = share.clamp(0.0, 1.0) * (stops.len() - 1) as f64;
    let (from, to) = (stops[place.floor() as usize], stops[place.ceil() as usize]);
    [0, 1, 2].map(|at| (f64::from(from[at]) + (f64::from(to[at]) - f64::from(from[at])) * place.fract()) as u8)
}
