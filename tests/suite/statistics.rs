//! Intervals and ties, against SciPy and by simulation. `--nocapture` prints the measured rates.

use drceval::metrics::bootstrap::Bootstrap;
use drceval::metrics::correlation::{spearman, spearman_interval};
use drceval::metrics::{Confusion, Scorecard, Scores, credit, ties};
use drceval::policy::Level;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::common::*;

fn credits(answers: &[Level], labels: &[Level]) -> Vec<f64> {
    answers.iter().zip(labels).map(|(&answer, &label)| credit(answer, label)).collect()
}

#[test]
fn intervals_and_rank_correlation_match_scipy() {
    let reference = json(testdata("reference/statistics.json"));
    for case in reference["bootstrap"].as_array().unwrap() {
        let [a, b, labels] = ["a", "b", "labels"]
            .map(|key| numbers(&case[key]).iter().map(|&at| Level::ALL[at as usize]).collect::<Vec<_>>());
        let length = case["length"].as_u64().unwrap() as usize;
        let bootstrap = Bootstrap::new(&(0..labels.len()).map(|at| at / length).collect::<Vec<_>>()).unwrap();
        // Room for the different random draws.
        assert_close(&bootstrap.accuracy(&credits(&a, &labels)), &numbers(&case["accuracy"]), 0.01, "accuracy");
        assert_close(&bootstrap.balanced_accuracy(&a, &labels), &numbers(&case["balanced"]), 0.01, "balanced");
        assert_close(
            &bootstrap.balanced_difference(&a, &b, &labels).1,
            &numbers(&case["difference"]),
            0.01,
            "difference",
        );
    }
    let ranks = &reference["ranks"];
    let pairs: Vec<(f64, f64)> = numbers(&ranks["x"]).into_iter().zip(numbers(&ranks["y"])).collect();
    assert_close(&[spearman(&pairs).unwrap()], &numbers(&ranks["spearman"]), 1e-12, "spearman");
    assert_close(&spearman_interval(&pairs).unwrap(), &numbers(&ranks["interval"]), 0.03, "interval");
}

/// Episodes and their length.
const SHAPES: [(usize, usize); 4] = [(20, 1), (200, 1), (8, 30), (30, 10)];

fn frames((episodes, length): (usize, usize), rng: &mut ChaCha8Rng) -> (Vec<Level>, Vec<usize>) {
    (0..episodes * length).map(|at| (Level::ALL[rng.random_range(0..3)], at / length)).unzip()
}

/// Right on `skill` of frames on average, but better on some episodes than on others.
fn answers(labels: &[Level], length: usize, skill: f64, rng: &mut ChaCha8Rng) -> Vec<Level> {
    let mut answers = Vec::new();
    for episode in labels.chunks(length) {
        let skill = skill + rng.random_range(-1.0..1.0) * (1.0 - skill).min(0.25);
        answers.extend(episode.iter().map(|label| {
            if rng.random_bool(skill) { *label } else { Level::ALL[(label.index() + rng.random_range(1..3)) % 3] }
        }));
    }
    answers
}

fn card(answers: Vec<Level>, labels: &[Level]) -> Scorecard {
    let balanced_accuracy = Confusion::of(answers.iter().copied().zip(labels.iter().copied())).balanced_accuracy();
    Scorecard { scores: Scores { balanced_accuracy, ..Scores::default() }, answers, ..Scorecard::default() }
}

#[test]
fn intervals_cover_the_truth_about_95_times_in_100() {
    let mut rng = ChaCha8Rng::seed_from_u64(0);
    for (shape, skill) in SHAPES.into_iter().flat_map(|shape| [(shape, 0.6), (shape, 0.9)]) {
        let bootstrap = Bootstrap::new(&frames(shape, &mut rng).1).unwrap();
        let mut covered = [0.0; 2];
        for _ in 0..1000 {
            let (labels, _) = frames(shape, &mut rng);
            let answers = answers(&labels, shape.1, skill, &mut rng);
            // A wrong answer earns a third on average.
            let found = [
                (bootstrap.balanced_accuracy(&answers, &labels), skill),
                (bootstrap.accuracy(&credits(&answers, &labels)), skill + (1.0 - skill) / 3.0),
            ];
            covered.iter_mut().zip(found).for_each(|(covered, ([low, high], truth))| {
                *covered += f64::from(low <= truth && truth <= high) / 1000.0
            });
        }
        println!("{shape:?}, skill {skill}: coverage of balanced accuracy and accuracy {covered:.3?}");
        // Twenty nearly perfect frames take so few values that the interval has to be cautious.
        let most = if shape.0 == 20 && skill > 0.6 { 1.001 } else { 0.98 };
        assert!(covered.iter().all(|covered| (0.92..most).contains(covered)), "{shape:?}, {skill}: {covered:?}");
    }
}

#[test]
fn equally_good_checkpoints_seldom_yield_a_lone_winner() {
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    for (shape, checkpoints) in SHAPES.into_iter().flat_map(|shape| [2, 3, 20].map(|checkpoints| (shape, checkpoints)))
    {
        let mut lone = 0.0;
        for _ in 0..2000 {
            let (labels, units) = frames(shape, &mut rng);
            let cards: Vec<Scorecard> =
                (0..checkpoints).map(|_| card(answers(&labels, shape.1, 0.6, &mut rng), &labels)).collect();
            let score = |at: &usize| cards[*at].scores.balanced_accuracy.unwrap();
            let best = (0..checkpoints).max_by(|a, b| score(a).total_cmp(&score(b))).unwrap();
            lone += f64::from(ties::compare(&cards.iter().collect::<Vec<_>>(), best, &labels, &units).tied.is_empty())
                / 2000.0;
        }
        println!("{shape:?}, {checkpoints} checkpoints: a lone winner in {lone:.3}");
        assert!(lone < 0.06);
    }
}

#[test]
fn a_truly_better_checkpoint_wins_alone() {
    let mut rng = ChaCha8Rng::seed_from_u64(2);
    let (labels, units) = frames((600, 1), &mut rng);
    let cards = [0.5, 0.5, 0.7, 0.5].map(|skill| card(answers(&labels, 1, skill, &mut rng), &labels));
    let choice = ties::compare(&cards.each_ref(), 2, &labels, &units);
    assert_eq!((choice.tied, choice.beats_constant), (vec![], true));
    assert_eq!(ties::compare(&[&cards[2], &cards[0], &cards[2]], 0, &labels, &units).tied, [2]);
}

#[test]
fn intervals_still_cover_with_repeated_pictures_and_with_a_rare_direction() {
    let mut rng = ChaCha8Rng::seed_from_u64(3);
    for (counts, copies, skill) in
        [([2, 2, 2], 20, 0.7), ([2, 2, 2], 20, 0.9), ([185, 1, 1], 1, 0.6), ([60, 5, 3], 1, 0.8)]
    {
        let distinct: Vec<Level> =
            Level::ALL.into_iter().zip(counts).flat_map(|(level, count)| vec![level; count]).collect();
        let pieces = Vec::from_iter(0..distinct.len()).repeat(copies);
        let (bootstrap, labels) = (Bootstrap::new(&pieces).unwrap().with_pieces(&pieces), distinct.repeat(copies));
        let covers = |_: &u32| {
            let [low, high] =
                bootstrap.balanced_accuracy(&answers(&distinct, 1, skill, &mut rng).repeat(copies), &labels);
            (low..=high).contains(&skill)
        };
        let covered = (0..500).filter(covers).count();
        println!("{counts:?} × {copies}, skill {skill}: coverage {:.3}", covered as f64 / 500.0);
        assert!(covered >= 470, "{counts:?}: {covered}");
    }
}
