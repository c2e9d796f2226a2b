//! How well a race picks, and how far its statements hold, on simulated laps. `--nocapture` prints the published figures.

use drceval::metrics::summary::Settled;
use drceval::metrics::times::Times;
use drceval::race::Schedule;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::plateau::{Skill, laps};

fn true_time((seconds, resets): Skill) -> f64 {
    seconds + 3.0 * resets
}

fn drive(times: &mut Times, skill: Skill, count: usize, rng: &mut ChaCha8Rng) {
    laps(skill, count, rng).into_iter().for_each(|(time, _)| times.push(time, skill.0));
}

/// The pick, how the race ended, and how many laps it took.
fn race(field: &[Skill], starts: usize, rng: &mut ChaCha8Rng) -> (usize, Settled, usize) {
    let (schedule, mut times) =
        (Schedule { starts, gives_up: true, budget: None }, vec![Times::new(1, 4.0); field.len()]);
    while let Some(round) = schedule.next(&Vec::from_iter(times.iter().map(Some))) {
        for ((times, &skill), trials) in times.iter_mut().zip(field).zip(round.trials) {
            drive(times, skill, trials - times.trials(), rng);
        }
    }
    let all = Vec::from_iter(times.iter().map(Some));
    (schedule.standings(&all).order[0], schedule.outcome(&all).unwrap().settled, times.iter().map(Times::laps).sum())
}

#[test]
fn among_near_equals_the_pick_is_within_one_percent_of_the_best() {
    let mut rng = ChaCha8Rng::seed_from_u64(0);
    for (size, lap_s, starts) in [(3, 9.5, 8), (11, 9.5, 8), (50, 9.5, 8), (6, 30.0, 4), (20, 30.0, 4)] {
        let (mut losses, mut laps) = (Vec::new(), 0);
        for _ in 0..400 {
            let mut skill = || (lap_s * rng.random_range(0.97..1.03), lap_s / 9.5 * rng.random_range(0.3..0.8));
            let field: Vec<Skill> = (0..size).map(|_| skill()).collect();
            let (pick, _, driven) = race(&field, starts, &mut rng);
            losses.push(
                true_time(field[pick]) / field.iter().map(|&skill| true_time(skill)).fold(f64::MAX, f64::min) - 1.0,
            );
            laps += driven;
        }
        let (loss, far) =
            (losses.iter().sum::<f64>() / 4.0, losses.iter().filter(|&&loss| loss > 0.04).count() as f64 / 4.0);
        println!("{size} checkpoints, laps of {lap_s} s: {} laps, {loss:.2}% behind, over 4% in {far:.1}%", laps / 400);
        assert!(loss <= 1.0 && far <= 5.0);
    }
}

#[test]
fn equals_seldom_yield_a_lone_winner_and_a_wide_gap_ends_the_race_early() {
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    for (size, resets) in [2, 3, 10].into_iter().flat_map(|size| [0.05, 0.5, 6.0].map(|resets| (size, resets))) {
        let lone = (0..500).filter(|_| race(&vec![(10.0, resets); size], 8, &mut rng).1 == Settled::Parted).count();
        println!("{size} equals with {resets} resets: a lone winner in {:.1}%", lone as f64 / 5.0);
        assert!(lone <= 25);
    }
    for _ in 0..100 {
        let (pick, settled, laps) = race(&[(14.0, 1.0), (10.0, 0.2), (30.0, 9.0)], 8, &mut rng);
        assert!(pick == 1 && settled != Settled::OutOfLaps && laps < 100, "{settled:?} after {laps}");
    }
}

#[test]
fn intervals_cover_however_rare_resets_are() {
    let mut rng = ChaCha8Rng::seed_from_u64(2);
    for (scenarios, trials) in [(1, 2), (1, 4), (1, 8), (16, 1), (2, 4), (1, 64), (1, 300)] {
        let cover = |resets: f64| {
            let covers = |_: &usize| {
                let mut times = Times::new(scenarios, 4.0);
                drive(&mut times, (10.0, resets), scenarios * trials, &mut rng);
                times.interval().is_some_and(|[low, high]| (low..=high).contains(&true_time((10.0, resets))))
            };
            (0..2000).filter(covers).count() as f64 / 20.0
        };
        let covered = [0.02, 0.1, 0.3, 1.0, 6.0].map(cover);
        println!("{trials} trials of {scenarios}: {covered:?}% covered");
        assert!(covered.iter().all(|&percent| percent >= 94.5));
    }
}
