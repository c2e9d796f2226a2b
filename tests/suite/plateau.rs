//! How often the plateau rule stops a run early, and what that costs. `--nocapture` prints the published table.

use drceval::metrics::plateau::{Entry, PATIENCE, plateau};
use drceval::metrics::times::Times;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

const STARTS: usize = 8;
const PATIENCES: [usize; 5] = [10, 20, 30, 40, 60];
/// A stop is early if a later checkpoint would have been more than this much faster.
const EARLY: f64 = 0.05;

/// A checkpoint's true driving time and resets, for one lap.
pub type Skill = (f64, f64);

/// Driving times vary by 4%, and resets come at random.
pub fn laps((seconds, resets): Skill, count: usize, rng: &mut ChaCha8Rng) -> Vec<(f64, bool)> {
    let mut lap = || {
        let resets = (0..20).filter(|_| rng.random_bool((resets / 20.0).min(1.0))).count();
        (seconds * rng.random_range(0.93..1.07) + 3.0 * resets as f64, resets == 0)
    };
    (0..count).map(|_| lap()).collect()
}

/// The share of early stops, the mean loss in race time, and the share of training saved, at the default patience.
pub fn study(name: &str, run: impl Fn(&mut ChaCha8Rng) -> Vec<Skill>) -> [f64; 3] {
    let (mut rng, mut totals) = (ChaCha8Rng::seed_from_u64(0), [[0.0; 3]; PATIENCES.len()]);
    for _ in 0..200 {
        let skills = run(&mut rng);
        let driven: Vec<(Vec<f64>, Vec<bool>)> =
            skills.iter().map(|&skill| laps(skill, STARTS, &mut rng).into_iter().unzip()).collect();
        let rows: Vec<_> = driven
            .iter()
            .zip(0..)
            .map(|((times, clean), step)| Entry { step, times: Times::of(times, 1), is_clean: clean.contains(&true) })
            .collect();
        let waits: Vec<usize> =
            (1..=rows.len()).map(|seen| plateau(&rows[..seen], 1).map_or(0, |found| found.waited)).collect();
        let best =
            |some: &[Skill]| some.iter().map(|(seconds, resets)| seconds + 3.0 * resets).fold(f64::MAX, f64::min);
        for (total, patience) in totals.iter_mut().zip(PATIENCES) {
            let seen = waits.iter().position(|&waited| waited >= patience).map_or(rows.len(), |at| at + 1);
            let loss = best(&skills[..seen]) / best(&skills) - 1.0;
            let found = [f64::from(loss > EARLY), loss, 1.0 - seen as f64 / rows.len() as f64];
            total.iter_mut().zip(found).for_each(|(total, found)| *total += found / 200.0);
        }
    }
    for (patience, total) in PATIENCES.iter().zip(totals) {
        let [early, loss, saved] = total.map(|share| 100.0 * share);
        println!("{name}, patience {patience}: early in {early:.0}%, {loss:.1}% slower, {saved:.0}% of training saved");
    }
    totals[PATIENCES.iter().position(|&patience| patience == PATIENCE).unwrap()]
}

#[test]
fn on_noisy_curves_the_default_patience_costs_little_and_saves_training() {
    let [early, loss, saved] = study("simulated", |rng| {
        let pace = rng.random_range(10.0..60.0);
        let mut skill = |step: u32| {
            let unlearnt = (-f64::from(step) / pace).exp();
            (10.0 + 3.0 * unlearnt, (0.2 + 8.0 * unlearnt) * rng.random_range(0.5..1.5))
        };
        (0..300).map(&mut skill).collect()
    });
    assert!(early < 0.05 && loss < 0.02 && saved > 0.3);
}
