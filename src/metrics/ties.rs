//! Says which checkpoints the frames can't tell apart from the best.
//!
//! Two checkpoints are compared on the same frames. Each unit contributes `d`, its share of their
//! difference in balanced accuracy, and `z = Σd / √Σd²`. That is McNemar's statistic, extended to
//! weights and episodes. It can't exceed √units, so a handful of units never yields a winner.

use super::bootstrap::MIN_UNITS;
use super::{Scorecard, tally};
use crate::policy::Level;

/// The chance of calling any difference real when there is none, shared among the comparisons.
const FALSE_ALARMS: f64 = 0.05;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ties {
    /// The others that are not clearly worse.
    pub tied: Vec<usize>,
    /// Whether the best is clearly above a constant answer.
    pub beats_constant: bool,
}

/// Compares card number `best` with the others.
pub fn compare(cards: &[&Scorecard], best: usize, labels: &[Level], unit_of: &[usize]) -> Ties {
    let counts = tally(labels.iter().copied());
    let right = |card: &Scorecard, sample: usize| f64::from(card.answers[sample] == labels[sample]);
    let clearly_above = |rival: &dyn Fn(usize) -> f64, comparisons: usize| {
        let mut leads = vec![0.0; unit_of.iter().max().map_or(0, |last| last + 1)];
        for (sample, (&unit, label)) in unit_of.iter().zip(labels).enumerate() {
            leads[unit] += (right(cards[best], sample) - rival(sample)) / counts[label.index()] as f64;
        }
        let (lead, noise) = (leads.iter().sum::<f64>(), leads.iter().map(|lead| lead * lead).sum::<f64>().sqrt());
        leads.len() >= MIN_UNITS
            && lead > 1e-9
            && libm::erfc(lead / noise / std::f64::consts::SQRT_2) * (comparisons as f64) < FALSE_ALARMS
    };
    let tied = (0..cards.len())
        .filter(|&at| at != best && !clearly_above(&|sample| right(cards[at], sample), cards.len() - 1));
    let chance = 1.0 / counts.iter().filter(|&&count| count > 0).count() as f64;
    Ties { tied: tied.collect(), beats_constant: clearly_above(&|_| chance, cards.len()) }
}
