//! Whether a still-frame score puts checkpoints in the same order as driving does.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::bootstrap::{Interval, MIN_UNITS, RESAMPLES, percentiles};

/// Equal values share the mean of their ranks.
fn ranks(values: impl Iterator<Item = f64> + Clone) -> Vec<f64> {
    let mut sorted: Vec<f64> = values.clone().collect();
    sorted.sort_unstable_by(f64::total_cmp);
    let rank = |value| sorted.partition_point(|&other| other < value) + sorted.partition_point(|&other| other <= value);
    values.map(|value| rank(value) as f64 / 2.0).collect()
}

/// Spearman's rank correlation. `None` with fewer than three pairs, or if either side is constant.
///
/// ```
/// // 1 − 6·(0 + 1 + 1) / (3·8)
/// assert_eq!(drceval::metrics::correlation::spearman(&[(0.1, 10.0), (0.2, 900.0), (0.3, 20.0)]), Some(0.5));
/// ```
pub fn spearman(pairs: &[(f64, f64)]) -> Option<f64> {
    let (a, b) = (ranks(pairs.iter().map(|pair| pair.0)), ranks(pairs.iter().map(|pair| pair.1)));
    let middle = pairs.len() as f64 / 2.0;
    let product = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| (a - middle) * (b - middle)).sum::<f64>();
    let scale = (product(&a, &a) * product(&b, &b)).sqrt();
    (pairs.len() >= 3 && scale > 0.0).then(|| product(&a, &b) / scale)
}

/// A 95% interval for [`spearman`], from resampling the pairs.
pub fn spearman_interval(pairs: &[(f64, f64)]) -> Option<Interval> {
    (pairs.len() >= MIN_UNITS).then(|| spearman(pairs))??;
    let mut rng = ChaCha8Rng::seed_from_u64(0);
    let mut resample = || pairs.iter().map(|_| pairs[rng.random_range(0..pairs.len())]).collect::<Vec<_>>();
    Some(percentiles((0..RESAMPLES).filter_map(|_| spearman(&resample())).collect()))
}
