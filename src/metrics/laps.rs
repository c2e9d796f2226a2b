//! Turns laps into a race time, and says when one checkpoint is clearly faster than another.
//!
//! Every checkpoint drives from the same starts, so two are compared lap by lap. Laps come in groups, one for each
//! track, car and direction. The groups are the race itself and not a sample, so only the spread within them is noise.

use serde::{Deserialize, Serialize};

use super::bootstrap::Interval;
use super::{mean, rounded};

/// A lap that runs out of time is charged as if it had covered at least this share.
const LEAST_COVERED: f64 = 0.1;

/// One line of `laps.csv`, after the checkpoint's name and step.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[doc(hidden)]
pub struct LapRow {
    pub track: String,
    pub direction: &'static str,
    pub start: f64,
    pub progress: f64,
    pub resets: u32,
    pub seconds: f64,
    pub race_time: f64,
    pub status: &'static str,
    pub car: &'static str,
    pub steps: u32,
}

/// Driving time plus penalties. The part of a lap that was not `covered` is charged at the pace of the rest.
pub fn race_time(seconds: f64, resets: u32, penalty_s: f64, covered_percent: f64) -> f64 {
    (seconds + f64::from(resets) * penalty_s) / (covered_percent / 100.0).max(LEAST_COVERED)
}

/// The columns of `scores.csv` that come from laps. All are `None` for a checkpoint that has not driven.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct LapScores {
    /// How many it drove in the heats.
    pub laps: Option<usize>,
    /// Their mean time in seconds, with penalties.
    pub race_time: Option<f64>,
    /// The low end of its 95% interval.
    pub race_time_low: Option<f64>,
    /// The high end.
    pub race_time_high: Option<f64>,
    /// The share of laps that were finished with no reset.
    pub clean_laps: Option<f64>,
    /// The mean time of those.
    pub lap_time: Option<f64>,
    /// The mean percentage driven before the first reset.
    pub progress: Option<f64>,
    /// The mean number of resets in a lap.
    pub resets: Option<f64>,
    /// The race time in the final, which is driven from other starts.
    pub final_time: Option<f64>,
    /// The car, or the cars with `+` between them.
    pub car: Option<String>,
}

/// One checkpoint's laps. Both rounds have `starts` laps in each group, or none at all.
#[derive(Clone, Debug, Default, Serialize)]
#[doc(hidden)]
pub struct LapSheet {
    pub heats: Vec<LapRow>,
    pub decider: Vec<LapRow>,
    pub starts: usize,
}

fn times(laps: &[LapRow]) -> Vec<f64> {
    laps.iter().map(|lap| lap.race_time).collect()
}

impl LapSheet {
    pub fn times(&self) -> Times {
        Times { heats: times(&self.heats), decider: times(&self.decider) }
    }

    pub fn scores(&self) -> LapScores {
        if self.heats.is_empty() {
            return LapScores::default();
        }
        let is_clean = |lap: &LapRow| lap.resets == 0 && lap.status == "finished";
        let average = |value: &dyn Fn(&LapRow) -> f64| mean(self.heats.iter().map(value)).map(rounded);
        let [race_time_low, race_time_high] = interval(&times(&self.heats), self.starts)
            .map_or([None; 2], |ends| ends.map(|end| Some(rounded(end.max(0.0)))));
        let mut cars: Vec<&str> = self.heats.iter().map(|lap| lap.car).collect();
        cars.sort_unstable();
        cars.dedup();
        LapScores {
            laps: Some(self.heats.len()),
            race_time: average(&|lap| lap.race_time),
            race_time_low,
            race_time_high,
            clean_laps: average(&|lap| is_clean(lap).into()),
            lap_time: mean(self.heats.iter().filter(|lap| is_clean(lap)).map(|lap| lap.seconds)).map(rounded),
            progress: average(&|lap| lap.progress),
            resets: average(&|lap| lap.resets.into()),
            final_time: mean(times(&self.decider)).map(rounded),
            car: Some(cars.join("+")),
        }
    }
}

/// One checkpoint's race times in each round, in the same order for every checkpoint. Empty if it did not drive.
#[derive(Clone, Debug, Default)]
#[doc(hidden)]
pub struct Times {
    pub heats: Vec<f64>,
    pub decider: Vec<f64>,
}

/// The mean, its standard error and that error's degrees of freedom, for values in groups of `starts`.
/// With one lap in each group, the differences between groups have to stand in for the noise.
fn estimate(values: &[f64], starts: usize) -> Option<(f64, f64, usize)> {
    let groups = || values.chunks(if starts > 1 { starts } else { values.len().max(1) });
    let squares = |group: &[f64]| {
        let centre = mean(group.iter().copied()).unwrap_or_default();
        group.iter().map(|value| (value - centre).powi(2)).sum::<f64>()
    };
    let (within, freedom): (Vec<f64>, usize) = (groups().map(squares).collect(), values.len() - groups().len());
    let total: f64 = within.iter().sum();
    // Satterthwaite's: a few wild groups carry less evidence than as many even ones.
    let evenness = total * total / within.iter().map(|part| part * part).sum::<f64>() / within.len() as f64;
    let effective = if total > 0.0 { (freedom as f64 * evenness).round() as usize } else { freedom };
    (freedom > 0).then_some((
        mean(values.iter().copied())?,
        (total / (freedom * values.len()) as f64).sqrt(),
        effective.max(1),
    ))
}

/// The chance that Student's t lies further than `t` from 0, by the finite series for whole degrees of freedom.
fn two_tailed(t: f64, freedom: usize) -> f64 {
    let angle = libm::atan(t / (freedom as f64).sqrt());
    let (sin, cos) = libm::sincos(angle);
    let (mut term, mut sum) = (if freedom % 2 == 1 { cos } else { 1.0 }, 0.0);
    for power in (freedom % 2..freedom.saturating_sub(1)).step_by(2) {
        sum += term;
        term *= cos * cos * (power + 1) as f64 / (power + 2) as f64;
    }
    1.0 - if freedom % 2 == 1 { (angle + sin * sum) * std::f64::consts::FRAC_2_PI } else { sin * sum }
}

/// The 95% interval of the mean. `None` for a single lap.
#[doc(hidden)]
pub fn interval(values: &[f64], starts: usize) -> Option<Interval> {
    let (centre, error, freedom) = estimate(values, starts)?;
    let halve = |[low, high]: [f64; 2], _| match low.midpoint(high) {
        middle if two_tailed(middle, freedom) > 0.05 => [middle, high],
        middle => [low, middle],
    };
    let [_, reach] = (0..50).fold([0.0, 13.0], halve);
    Some([centre - reach * error, centre + reach * error])
}

/// Whether `a` is faster than `b` by more than luck would make one of two equals with probability `chance`.
#[doc(hidden)]
pub fn is_clearly_faster(a: &[f64], b: &[f64], starts: usize, chance: f64) -> bool {
    let leads: Vec<f64> = a.iter().zip(b).map(|(a, b)| b - a).collect();
    estimate(&leads, starts)
        .is_some_and(|(lead, error, freedom)| lead > 1e-9 && two_tailed(lead / error, freedom) < chance)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn students_t_matches_scipy() {
        // 2 * scipy.stats.t.sf(t, freedom)
        for (t, freedom, expected) in [
            (3.0, 1, 0.2048327647),
            (1.5, 2, 0.2723931249),
            (2.5, 3, 0.0877066470),
            (3.5, 7, 0.0099930409),
            (2.0, 30, 0.0546250450),
        ] {
            assert!((two_tailed(t, freedom) - expected).abs() < 1e-9, "{t} with {freedom}");
        }
    }

    #[test]
    fn only_the_spread_within_a_track_widens_the_interval() {
        // Each pair has a variance of 2, so the error is √(2/4), and t with 2 degrees of freedom is 4.302653.
        let [low, high] = interval(&[9.0, 11.0, 99.0, 101.0], 2).unwrap();
        assert!((low - 51.957_565).abs() < 1e-5 && (high - 58.042_435).abs() < 1e-5);
        assert_eq!(interval(&[9.0], 1), None);
    }

    #[test]
    fn a_lap_that_runs_out_of_time_pays_for_the_rest() {
        assert_eq!([100.0, 50.0, 0.0].map(|covered| race_time(10.0, 2, 3.0, covered)), [16.0, 32.0, 160.0]);
    }
}
