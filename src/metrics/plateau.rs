//! Whether a run has stopped getting faster. docs/scores.md says how the defaults were chosen.

use serde::{Deserialize, Serialize};

use super::laps::is_clearly_faster;

/// Checkpoints without a clear gain that make a plateau.
pub const PATIENCE: usize = 40;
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
    /// Whether it has gone on for long enough to stop training.
    pub fn is_reached(&self) -> bool {
        self.waited >= self.patience
    }
}

/// The place of the last clear gain. The time to beat changes only on one, so that small gains add up.
fn last_gain(times: &[impl AsRef<[f64]>], starts: usize) -> usize {
    let beats =
        |best: usize, at: usize| is_clearly_faster(times[at].as_ref(), times[best].as_ref(), starts, FALSE_GAINS);
    (0..times.len()).fold(0, |best, at| if beats(best, at) { at } else { best })
}

/// `checkpoints` are each one's step, race times and whether it drove a clean lap, in step order.
/// `None` until one has.
#[doc(hidden)]
pub fn plateau(checkpoints: &[(u64, &[f64], bool)], starts: usize, patience: usize) -> Option<Plateau> {
    let first_clean = checkpoints.iter().position(|&(.., clean)| clean)?;
    let times: Vec<&[f64]> = checkpoints.iter().map(|checkpoint| checkpoint.1).collect();
    let total = |some: &[&[f64]]| {
        Vec::from_iter((0..some[0].len()).map(|lap| some.iter().map(|times| times[lap]).sum::<f64>()))
    };
    let trend = match last_gain(&Vec::from_iter(times.windows(TREND).map(total)), starts) {
        0 => 0,
        first => first + TREND - 1,
    };
    let since = last_gain(&times, starts).max(trend).max(first_clean);
    Some(Plateau { since_step: checkpoints[since].0, waited: checkpoints.len() - 1 - since, patience })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_counts_from_the_last_clear_gain_or_the_first_clean_lap() {
        let laps = [[20.0, 21.0, 22.0], [10.0, 11.0, 12.0], [11.0, 9.0, 12.0], [15.0, 16.0, 17.0], [10.0, 12.0, 11.0]];
        let find = |clean_from: usize| {
            let run: Vec<_> = (0..5).map(|at| (10 * at as u64, &laps[at][..], at >= clean_from)).collect();
            plateau(&run, 3, 3).map(|found| (found.since_step, found.is_reached()))
        };
        assert_eq!([0, 2, 5].map(find), [Some((10, true)), Some((20, false)), None]);
    }
}
