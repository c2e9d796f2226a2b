//! Turns predictions into scores, and scores into a verdict.
//!
//! Everything here is arithmetic: no files, no engine, no clock. Whatever is undefined is `None`, never 0.

#[doc(hidden)]
pub mod bootstrap;
#[doc(hidden)]
pub mod correlation;
mod crossover;
pub(crate) mod curve;
pub(crate) mod evidence;
pub mod plateau;
mod ranking;
mod scorecard;
pub mod summary;
#[doc(hidden)]
pub mod ties;
pub mod times;

use serde::{Deserialize, Serialize};

pub use self::crossover::{Crossover, Status, crossover};
pub use self::ranking::{Basis, order_on_frames};
pub use self::scorecard::{Detail, GroupScores, Scorecard, Scores, StressScores};
pub(crate) use self::scorecard::{Judge, Stressed, Truth};
use crate::policy::{Level, STRAIGHT_WITHIN_DEG};

/// The choices that change a score.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    /// An angle under this many degrees either way is straight.
    pub straight_within_deg: f64,
    /// Checkpoints in a row that confirm a crossover.
    pub patience: usize,
    /// The accelerate head's weight in `loss`.
    pub lambda: f64,
}

impl Default for Settings {
    fn default() -> Self {
        Self { straight_within_deg: STRAIGHT_WITHIN_DEG, patience: 3, lambda: 1.0 }
    }
}

/// Credit for one sample: 1 for the labelled level, 0.5 for a neighbour, 0 for the opposite.
///
/// Always answering straight earns at least 0.5, so read a mean against that baseline.
///
/// ```
/// use drceval::{metrics::credit, policy::Level};
/// assert_eq!(credit(Level::STRAIGHT, Level::LEFT), 0.5);
/// assert_eq!(credit(Level::RIGHT, Level::LEFT), 0.0);
/// ```
pub fn credit(predicted: Level, label: Level) -> f64 {
    1.0 - 0.5 * predicted.index().abs_diff(label.index()) as f64
}

/// Six decimals. Scores are rounded once, so that every file and every comparison sees the same number.
pub(crate) fn rounded(value: f64) -> f64 {
    (value * 1e6).round() / 1e6 + 0.0
}

pub(crate) fn mean(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let (sum, count) = values.into_iter().fold((0.0, 0usize), |(sum, count), value| (sum + value, count + 1));
    (count > 0).then(|| sum / count as f64)
}

/// Of an even number, the greater of the middle two.
pub(crate) fn median(mut values: Vec<f64>) -> Option<f64> {
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied()
}

/// The population standard deviation.
fn spread(values: &[f64]) -> Option<f64> {
    let centre = mean(values.iter().copied())?;
    mean(values.iter().map(|value| (value - centre).powi(2))).map(f64::sqrt)
}

/// How many samples have each level.
pub(crate) fn tally(levels: impl IntoIterator<Item = Level>) -> [usize; 3] {
    let mut counts = [0; 3];
    levels.into_iter().for_each(|level| counts[level.index()] += 1);
    counts
}

/// Counts of samples, by label and then by answer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Confusion(pub [[usize; 3]; 3]);

impl Confusion {
    /// From pairs of a prediction and a label.
    pub fn of(pairs: impl IntoIterator<Item = (Level, Level)>) -> Self {
        let mut counts = [[0; 3]; 3];
        pairs.into_iter().for_each(|(predicted, label)| counts[label.index()][predicted.index()] += 1);
        Self(counts)
    }

    /// The sum of all cells.
    pub fn samples(&self) -> usize {
        self.0.as_flattened().iter().sum()
    }

    fn mean_of(&self, score: impl Fn(Level, Level) -> f64) -> Option<f64> {
        let cells = Level::ALL.into_iter().flat_map(|label| Level::ALL.map(|predicted| (predicted, label)));
        let total: f64 = cells
            .map(|(predicted, label)| self.0[label.index()][predicted.index()] as f64 * score(predicted, label))
            .sum();
        (self.samples() > 0).then(|| total / self.samples() as f64)
    }

    /// The mean [`credit`].
    pub fn accuracy(&self) -> Option<f64> {
        self.mean_of(credit)
    }

    /// The share answered with exactly the label.
    pub fn exact(&self) -> Option<f64> {
        self.mean_of(|predicted, label| f64::from(predicted == label))
    }

    /// The share of samples with this label that were answered with it.
    pub fn recall(&self, label: Level) -> Option<f64> {
        let row = self.0[label.index()];
        let total: usize = row.iter().sum();
        (total > 0).then(|| row[label.index()] as f64 / total as f64)
    }

    /// The mean recall of the levels that occur. Any constant answer gets one over their number.
    pub fn balanced_accuracy(&self) -> Option<f64> {
        mean(Level::ALL.into_iter().filter_map(|label| self.recall(label)))
    }

    /// The share of turns answered with the opposite turn.
    pub fn wrong_way(&self) -> Option<f64> {
        let [left, _, right] = self.0;
        let turns: usize = left.iter().chain(&right).sum();
        (turns > 0).then(|| (left[2] + right[0]) as f64 / turns as f64)
    }
}

/// The constant answer with the highest accuracy, and that accuracy. Straight wins a tie.
pub(crate) fn baseline(labels: &[Level]) -> Option<(Level, f64)> {
    let score = |answer| Some((answer, rounded(mean(labels.iter().map(|&label| credit(answer, label)))?)));
    [Level::RIGHT, Level::LEFT, Level::STRAIGHT].into_iter().filter_map(score).max_by(|a, b| a.1.total_cmp(&b.1))
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn a_confusion_matrix_matches_a_hand_calculation() {
        let confusion = Confusion([[2, 1, 1], [0, 1, 1], [0, 0, 0]]);
        assert_eq!(confusion.accuracy(), Some(4.0 / 6.0));
        assert_eq!((confusion.exact(), confusion.balanced_accuracy()), (Some(0.5), Some(0.5)));
        assert_eq!((confusion.wrong_way(), confusion.recall(Level::RIGHT)), (Some(0.25), None));
        assert_eq!(Confusion([[0; 3], [1; 3], [0; 3]]).wrong_way(), None);
    }

    #[test]
    fn scores_keep_their_identities_on_random_answers() {
        let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(0);
        for size in 1..200 {
            let mut level = || Level::ALL[rng.random_range(0..3)];
            let pairs: Vec<(Level, Level)> = (0..size).map(|_| (level(), level())).collect();
            let labels: Vec<Level> = pairs.iter().map(|pair| pair.1).collect();
            let (plain, mirrored) =
                (Confusion::of(pairs.clone()), Confusion::of(pairs.iter().map(|(a, b)| (a.opposite(), b.opposite()))));
            assert_eq!((plain.accuracy(), plain.wrong_way()), (mirrored.accuracy(), mirrored.wrong_way()));
            assert!(plain.exact() <= plain.accuracy());

            let (answer, accuracy) = baseline(&labels).unwrap();
            let constant = Confusion::of(labels.iter().map(|&label| (answer, label)));
            let directions = tally(labels).iter().filter(|&&count| count > 0).count();
            assert!(accuracy >= 0.5 && (constant.accuracy().unwrap() - accuracy).abs() < 1e-6);
            assert!(constant.balanced_accuracy().unwrap() <= 1.0 / directions as f64);
        }
    }
}
