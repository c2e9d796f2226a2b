//! Whether a run has stopped getting faster. docs/validation.md says how the defaults were chosen.

use serde::{Deserialize, Serialize};

use super::mean;
use super::times::{Spread, Times, two_tailed};

/// Checkpoints without a clear gain that make a plateau.
pub const PATIENCE: usize = 40;
/// Each checkpoint is judged on this many laps, whatever the race's own heats have.
pub(crate) const LAPS: usize = 8;
/// A gain that is only luck delays the stop, which is the cheaper mistake, so the bar is low.
const FALSE_GAINS: f64 = 0.2;
/// This many checkpoints in a row are also judged together, which shows a slow gain that one lucky checkpoint would hide.
const TREND: usize = 10;

/// How long a run has gone without clearly beating its best race time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Plateau {
    /// The step of the last clear gain, or of the first clean lap if that came later.
    pub since_step: u64,
    /// How many checkpoints have driven since.
    pub waited: usize,
    /// How many it takes.
    pub patience: usize,
}

impl Plateau {
    /// Such as "12 of 40 without a gain".
    pub fn count(&self) -> String {
        format!("{} of {} without a gain", self.waited, self.patience)
    }

    /// Whether it has gone on for long enough to stop training.
    pub fn is_reached(&self) -> bool {
        self.waited >= self.patience
    }
}

/// The place of the last clear gain. The time to beat changes only on one, so that small gains add up.
fn last_gain(times: &[Vec<f64>], scenarios: usize) -> usize {
    let beats = |best: usize, at: usize| {
        let gains: Vec<f64> = times[best].iter().zip(&times[at]).map(|(old, new)| old - new).collect();
        mean(gains.iter().copied()).zip(Spread::of(&gains, scenarios)).is_some_and(|(gain, spread)| {
            gain > 1e-9
                && two_tailed(gain / (spread.variance / gains.len() as f64).sqrt(), spread.freedom) < FALSE_GAINS
        })
    };
    (0..times.len()).fold(0, |best, at| if beats(best, at) { at } else { best })
}

/// One checkpoint, as the rule sees it.
#[doc(hidden)]
pub struct Entry {
    pub step: u64,
    pub times: Times,
    /// Whether one of those laps was.
    pub is_clean: bool,
}

/// `entries` are in step order. `None` until one has driven a clean lap.
#[doc(hidden)]
pub fn plateau(entries: &[Entry], patience: usize) -> Option<Plateau> {
    let first_clean = entries.iter().position(|entry| entry.is_clean)?;
    // The few laps of a hopeless one stand for the rest.
    let (laps, scenarios) = (entries.iter().map(|entry| entry.times.laps()).max()?, entries[0].times.scenarios());
    let times = Vec::from_iter(
        entries.iter().map(|entry| Vec::from_iter(entry.times.each().iter().copied().cycle().take(laps))),
    );
    let record = last_gain(&times, scenarios);
    // Only what follows the record is judged together, or the slow ones before it would pass for a gain as they left.
    let total =
        |some: &[Vec<f64>]| Vec::from_iter((0..laps).map(|lap| some.iter().map(|times| times[lap]).sum::<f64>()));
    let trend = match last_gain(&Vec::from_iter(times[record..].windows(TREND).map(total)), scenarios) {
        0 => record,
        first => record + first + TREND - 1,
    };
    let since = trend.max(first_clean);
    Some(Plateau { since_step: entries[since].step, waited: entries.len() - 1 - since, patience })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_counts_from_the_last_clear_gain_or_the_first_clean_lap() {
        let laps = [[20.0, 21.0, 22.0], [10.0, 11.0, 12.0], [11.0, 9.0, 12.0], [15.0, 16.0, 17.0], [10.0, 12.0, 11.0]];
        let find = |clean_from: usize| {
            let run: Vec<_> = (0..5)
                .map(|at| Entry { step: 10 * at as u64, times: Times::of(&laps[at], 1), is_clean: at >= clean_from })
                .collect();
            plateau(&run, 3).map(|found| (found.since_step, found.is_reached()))
        };
        assert_eq!([0, 2, 5].map(find), [Some((10, true)), Some((20, false)), None]);
    }

    #[test]
    fn flat_times_after_a_gain_are_no_further_gain() {
        let entry = |step: u64| {
            let time = 10.0 + 5.0 * 4u64.saturating_sub(step) as f64;
            Entry { step, times: Times::of(&[time, time + 1.0, time + 0.5], 1), is_clean: true }
        };
        assert_eq!(
            plateau(&Vec::from_iter((1..=20).map(entry)), 40),
            Some(Plateau { since_step: 4, waited: 16, patience: 40 })
        );
    }
}
