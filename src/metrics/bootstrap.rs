//! 95% intervals by a seeded percentile bootstrap.
//!
//! What is drawn is a unit: a whole episode, or a lone frame. The draws depend only on the number of
//! units, so every checkpoint meets the same resamples.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::{Confusion, mean};
use crate::policy::Level;

pub const RESAMPLES: usize = 2000;
/// With fewer units than this, resampling says nothing about the frames that were not recorded.
pub const MIN_UNITS: usize = 5;
const SEED: u64 = 95;
const Z_95: f64 = 1.959_963_984_540_054;

/// Low and high.
pub type Interval = [f64; 2];

pub struct Bootstrap {
    /// For each sample.
    unit_of: Vec<usize>,
    /// For each sample, whether it is the first of its piece of evidence.
    is_fresh: Vec<bool>,
    units: usize,
    /// How often each unit is drawn, a resample after another.
    draws: Vec<u8>,
    /// Samples in each resample.
    sizes: Vec<f64>,
}

impl Bootstrap {
    /// `unit_of` numbers each sample's unit from 0. `None` with fewer than [`MIN_UNITS`].
    pub fn new(unit_of: &[usize]) -> Option<Self> {
        let units = unit_of.iter().max().map(|last| last + 1).filter(|&units| units >= MIN_UNITS)?;
        let mut rng = ChaCha8Rng::seed_from_u64(SEED);
        let mut draws = vec![0u8; RESAMPLES * units];
        for resample in draws.chunks_exact_mut(units) {
            (0..units).for_each(|_| resample[rng.random_range(0..units)] += 1);
        }
        let mut bootstrap =
            Self { unit_of: unit_of.into(), is_fresh: vec![true; unit_of.len()], units, draws, sizes: Vec::new() };
        bootstrap.sizes = bootstrap.sums(unit_of.iter().map(|_| 1.0));
        Some(bootstrap)
    }

    /// Samples with the same number in `piece_of` are one picture, or nearly.
    pub fn with_pieces(self, piece_of: &[usize]) -> Self {
        let mut seen = std::collections::HashSet::new();
        Self { is_fresh: piece_of.iter().map(|piece| seen.insert(piece)).collect(), ..self }
    }

    /// The sum of a value for each sample, in each resample.
    fn sums(&self, values: impl Iterator<Item = f64>) -> Vec<f64> {
        let mut by_unit = vec![0f32; self.units];
        self.unit_of.iter().zip(values).for_each(|(&unit, value)| by_unit[unit] += value as f32);
        let dot = |draws: &[u8]| {
            // Separate running sums, so that this vectorises.
            let mut lanes = [0f32; 16];
            for (draws, values) in draws.chunks(16).zip(by_unit.chunks(16)) {
                lanes
                    .iter_mut()
                    .zip(draws)
                    .zip(values)
                    .for_each(|((sum, &draws), value)| *sum += f32::from(draws) * value);
            }
            lanes.iter().map(|&sum| f64::from(sum)).sum()
        };
        self.draws.chunks_exact(self.units).map(dot).collect()
    }

    /// For the mean of scores between 0 and 1.
    pub fn mean(&self, values: &[f64]) -> Interval {
        let means = self.sums(values.iter().copied()).into_iter().zip(&self.sizes).map(|(sum, size)| sum / size);
        self.interval(mean(values.iter().copied()).unwrap_or_default(), means.collect(), 0.0)
    }

    pub fn accuracy(&self, credits: &[f64]) -> Interval {
        self.allow_for_unseen(mean(credits.iter().copied()).unwrap_or_default(), self.mean(credits))
    }

    pub fn balanced_accuracy(&self, answers: &[Level], labels: &[Level]) -> Interval {
        let (estimate, resampled) = self.balanced(answers, labels);
        let [low, high] = self.allow_for_unseen(estimate, self.interval(estimate, resampled, 0.0));
        // Each direction counts equally however few its frames are, so each brings its own unseen share.
        let confusion = Confusion::of(answers.iter().copied().zip(labels.iter().copied()));
        let doubt = |level: Level| {
            let pieces = labels.iter().zip(&self.is_fresh).filter(|&(&label, &fresh)| fresh && label == level).count();
            confusion.recall(level).map(|recall| [recall, 1.0 - recall].map(|side| side * unseen(pieces)))
        };
        let doubts: Vec<Interval> = Level::ALL.into_iter().filter_map(doubt).collect();
        let reach =
            |side: usize| doubts.iter().map(|doubt| doubt[side].powi(2)).sum::<f64>().sqrt() / doubts.len() as f64;
        [low.min(estimate - reach(0)), high.max(estimate + reach(1))]
    }

    /// Resampling can't invent a mistake that was never seen, so six right answers would give "1 to 1".
    /// An interval therefore reaches at least as far as the share of frames that a set this size could miss.
    fn allow_for_unseen(&self, estimate: f64, [low, high]: Interval) -> Interval {
        let unseen = unseen(self.is_fresh.iter().filter(|&&fresh| fresh).count());
        [low.min(estimate * (1.0 - unseen)), high.max(estimate + (1.0 - estimate) * unseen)]
    }

    /// How far the balanced accuracy of `a` is above that of `b`, and its interval.
    pub fn balanced_difference(&self, a: &[Level], b: &[Level], labels: &[Level]) -> (f64, Interval) {
        let ((a, resampled_a), (b, resampled_b)) = (self.balanced(a, labels), self.balanced(b, labels));
        (a - b, self.interval(a - b, resampled_a.iter().zip(resampled_b).map(|(a, b)| a - b).collect(), -1.0))
    }

    fn balanced(&self, answers: &[Level], labels: &[Level]) -> (f64, Vec<f64>) {
        let pairs = || answers.iter().copied().zip(labels.iter().copied());
        let counts = Level::ALL.map(|level| {
            let hits = self.sums(pairs().map(|pair| f64::from(pair == (level, level))));
            (hits, self.sums(labels.iter().map(|&label| f64::from(label == level))))
        });
        let resample =
            |at: usize| mean(counts.iter().filter(|(_, all)| all[at] > 0.0).map(|(hits, all)| hits[at] / all[at]));
        (Confusion::of(pairs()).balanced_accuracy().unwrap_or_default(), (0..RESAMPLES).filter_map(resample).collect())
    }

    /// Plain percentiles are too narrow for a few units, so each side is stretched as Student's t would.
    fn interval(&self, estimate: f64, resampled: Vec<f64>, floor: f64) -> Interval {
        let units = self.units as f64;
        let stretch = (units / (units - 1.0)).sqrt() * student_t(units - 1.0) / Z_95;
        percentiles(resampled).map(|end| (estimate + (end - estimate) * stretch).clamp(floor, 1.0))
    }
}

/// The largest share of cases that this many independent ones would all miss one time in forty.
fn unseen(pieces: usize) -> f64 {
    1.0 - 0.025f64.powf(1.0 / pieces.max(1) as f64)
}

/// The 2.5th and 97.5th percentiles of at least one value, interpolated.
pub fn percentiles(mut values: Vec<f64>) -> Interval {
    values.sort_unstable_by(f64::total_cmp);
    [0.025, 0.975].map(|share| {
        let place = share * (values.len() - 1) as f64;
        let (below, above) = (values[place.floor() as usize], values[place.ceil() as usize]);
        below + (above - below) * place.fract()
    })
}

/// The 97.5th percentile of Student's t, by Fisher's series in 1/ν.
fn student_t(freedom: f64) -> f64 {
    let z = Z_95;
    let terms = [
        (z.powi(3) + z) / 4.0,
        (5.0 * z.powi(5) + 16.0 * z.powi(3) + 3.0 * z) / 96.0,
        (3.0 * z.powi(7) + 19.0 * z.powi(5) + 17.0 * z.powi(3) - 15.0 * z) / 384.0,
    ];
    z + terms.iter().zip(1..).map(|(term, power)| term / freedom.powi(power)).sum::<f64>()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn student_t_matches_the_printed_table() {
        for (freedom, expected) in [(4.0, 2.776), (9.0, 2.262), (19.0, 2.093), (100.0, 1.984)] {
            assert!((student_t(freedom) - expected).abs() < 0.008, "{freedom}");
        }
    }

    #[test]
    fn repeating_each_frame_within_its_episode_adds_no_certainty() {
        let values: Vec<f64> = (0..12).map(|at| f64::from(at % 3) / 2.0).collect();
        let once = Bootstrap::new(&(0..12).collect::<Vec<_>>()).unwrap().mean(&values);
        let repeated: Vec<usize> = (0..600).map(|at| at / 50).collect();
        let often =
            Bootstrap::new(&repeated).unwrap().mean(&repeated.iter().map(|&unit| values[unit]).collect::<Vec<_>>());
        assert_eq!(once, often);
        assert!(Bootstrap::new(&[0, 0, 1, 1, 2, 3]).is_none());
    }
}
