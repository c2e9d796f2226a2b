//! The learning-rate range test of Smith, "Cyclical Learning Rates for Training Neural Networks" (2015).

use crate::{Error, Result};

pub(super) const STEPS: usize = 100;
const LOWEST: f64 = 1e-6;
const HIGHEST: f64 = 1.0;
/// Losses are averaged, and slopes taken, over this many steps each way.
const REACH: usize = 7;
/// The sweep stops once the loss is this many times where it began.
const BLOW_UP: f64 = 4.0;

pub struct Sweep {
    /// Each rate with its smoothed loss.
    pub losses: Vec<(f64, f64)>,
    /// Where the loss fell most steeply.
    pub chosen: f64,
}

/// `step` trains on one batch at the given rate, and returns its loss.
pub(super) fn sweep(mut step: impl FnMut(f64) -> Result<f64>) -> Result<Sweep> {
    let rate = |at: usize| LOWEST * (HIGHEST / LOWEST).powf(at as f64 / (STEPS - 1) as f64);
    let mut raw: Vec<f64> = Vec::new();
    for at in 0..STEPS {
        let loss = step(rate(at))?;
        if !loss.is_finite() || raw.first().is_some_and(|first| loss > BLOW_UP * first) {
            break;
        }
        raw.push(loss);
    }
    // A centred mean, since a running one lags and would choose too high a rate.
    let smooth = |at: usize| {
        let near = &raw[at.saturating_sub(REACH)..raw.len().min(at + REACH + 1)];
        near.iter().sum::<f64>() / near.len() as f64
    };
    let losses: Vec<(f64, f64)> = (0..raw.len()).map(|at| (rate(at), smooth(at))).collect();
    let bottom = (0..losses.len()).min_by(|&a, &b| losses[a].1.total_cmp(&losses[b].1)).unwrap_or(0);
    let fall = |at: usize| losses[at - REACH].1 - losses[(at + REACH).min(bottom)].1;
    match (REACH..=bottom).max_by(|&a, &b| fall(a).total_cmp(&fall(b))) {
        Some(steepest) => Ok(Sweep { chosen: rate(steepest), losses }),
        None => Err(Error::Training(
            "the loss did not fall at any learning rate; check the labels, or give --learning-rate".into(),
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_finds_the_middle_of_a_known_fall_and_stops_at_the_blow_up() {
        let found =
            sweep(|rate| Ok(if rate > 0.2 { f64::NAN } else { 2.0 - (2.0 * (rate.log10() + 3.0)).tanh() })).unwrap();
        assert!((found.chosen.log10() + 3.0).abs() < 0.07, "{}", found.chosen);
        assert!(found.losses.last().unwrap().0 <= 0.2);
        assert!(sweep(|rate| Ok(1.0 + rate)).is_err());
    }
}
