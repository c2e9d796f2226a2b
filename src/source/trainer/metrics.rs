//! What the simulator said about each checkpoint, from the trainer's metrics files.
//!
//! No row names a checkpoint. Row → checkpoint is `first + (episode − 1) / episodes per checkpoint`,
//! and `first` has to be recovered, because a clone starts from its parent's number.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A mark is written as an evaluation ends. One much later than the last row came from an upload script.
const MAX_MARK_DELAY_MS: f64 = 600_000.0;

#[derive(Clone, Debug, Deserialize)]
pub(super) struct Episode {
    episode: u64,
    trial: u64,
    phase: String,
    completion_percentage: f64,
    metric_time: f64,
    reward_score: Option<f64>,
}

impl Episode {
    fn is_training(&self) -> bool {
        self.phase != "evaluation"
    }

    /// Evaluation rows repeat the episode before them and test the same checkpoint, so this covers them too.
    fn iteration(&self, episodes_each: u64) -> u64 {
        self.episode.saturating_sub(1) / episodes_each.max(1)
    }
}

/// One worker's `TrainingMetrics.json`.
#[derive(Clone, Debug, Deserialize)]
pub(super) struct Metrics {
    pub metrics: Vec<Episode>,
}

impl Metrics {
    /// Whether training episode number `episode` may have earned `reward`.
    pub(super) fn allows(&self, episode: u64, reward: f64) -> bool {
        let row = self.metrics.iter().find(|row| row.is_training() && row.episode == episode);
        row.and_then(|row| row.reward_score).is_none_or(|score| (score - reward).abs() <= 1.0)
    }

    /// The time of the first row, and the number of rows.
    pub(super) fn extent(&self) -> Option<(f64, usize)> {
        Some((self.metrics.first()?.metric_time, self.metrics.len()))
    }
}

/// Mean lap completion, in percent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Completion {
    pub training: Option<f64>,
    pub evaluation: Option<f64>,
}

/// The trainer's own choices, from `deepracer_checkpoints.json`.
#[derive(Clone, Debug, Default)]
pub(super) struct Marks(pub Value);

impl Marks {
    pub(super) const BEST: &str = "best_checkpoint";
    pub(super) const LAST: &str = "last_checkpoint";

    /// The N of `N_Step-M.ckpt`.
    pub(super) fn step(&self, mark: &str) -> Option<u64> {
        self.0[mark]["name"].as_str()?.split('_').next()?.parse().ok()
    }

    /// What one mark says the run's first checkpoint was.
    fn first(&self, mark: &str, rows: &[Episode], episodes_each: u64) -> Option<i128> {
        self.0[mark]["avg_eval_metric"].as_f64()?;
        let time = 1000.0 * self.0[mark]["time_stamp"].as_f64()?;
        let row = rows
            .iter()
            .rfind(|row| row.metric_time <= time)
            .filter(|row| time - row.metric_time < MAX_MARK_DELAY_MS)?;
        Some(i128::from(self.step(mark)?) - i128::from(row.iteration(episodes_each)))
    }
}

/// How many episodes worker 0 runs for each checkpoint.
fn episodes_each(first_worker: &Metrics) -> u64 {
    first_worker.metrics.iter().filter(|row| row.is_training()).map(|row| row.trial).max().unwrap_or(1)
}

/// Each worker's episodes for a checkpoint, from `num_episodes_between_training`. `None` if that does not fit.
pub(super) fn shares(workers: &[Metrics], episodes_between_training: Option<u64>) -> Option<Vec<u64>> {
    let (first, count) = (workers.first()?, workers.len() as u64);
    let seen = episodes_each(first);
    if count == 1 {
        return Some(vec![seen]);
    }
    let total = episodes_between_training?;
    let shares: Vec<u64> = (0..count).map(|worker| total / count + u64::from(worker < total % count)).collect();
    let still_on_first = first.metrics.iter().all(|row| row.episode <= seen);
    (shares[0] == seen || (still_on_first && seen < shares[0])).then_some(shares)
}

/// Each checkpoint that the trainer's marks say was the run's first. They agree if the files are of one run.
pub(super) fn marked_firsts(marks: &Marks, first_worker: &Metrics, share: u64) -> Vec<i128> {
    [Marks::BEST, Marks::LAST].iter().filter_map(|mark| marks.first(mark, &first_worker.metrics, share)).collect()
}

/// Completion by checkpoint, for a run that began with checkpoint `first`.
pub(super) fn completion(workers: &[Metrics], shares: &[u64], first: u64) -> BTreeMap<u64, Completion> {
    let mut laps: BTreeMap<u64, [Vec<f64>; 2]> = BTreeMap::new();
    for (worker, &share) in workers.iter().zip(shares) {
        for row in &worker.metrics {
            let step = first.saturating_add(row.iteration(share));
            laps.entry(step).or_default()[usize::from(!row.is_training())].push(row.completion_percentage);
        }
    }
    means(&laps)
}

/// From each checkpoint's training laps and evaluation laps.
pub(super) fn means(laps: &BTreeMap<u64, [Vec<f64>; 2]>) -> BTreeMap<u64, Completion> {
    let mean = |laps: &[f64]| (!laps.is_empty()).then(|| laps.iter().sum::<f64>() / laps.len() as f64);
    laps.iter()
        .map(|(&step, [training, evaluation])| {
            (step, Completion { training: mean(training), evaluation: mean(evaluation) })
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Rows of episode, trial, phase and completion, ten seconds apart.
    fn worker(rows: &[(u64, u64, &str, f64)]) -> Metrics {
        let row = |(at, &(episode, trial, phase, completion_percentage)): (usize, &(u64, u64, &str, f64))| Episode {
            episode,
            trial,
            phase: phase.into(),
            completion_percentage,
            metric_time: 10_000.0 * (at + 1) as f64,
            reward_score: None,
        };
        Metrics { metrics: rows.iter().enumerate().map(row).collect() }
    }

    fn workers() -> Vec<Metrics> {
        let first =
            [(1, 1, "training", 10.0), (2, 2, "training", 20.0), (2, 2, "evaluation", 50.0), (3, 1, "training", 40.0)];
        vec![worker(&first), worker(&[(1, 1, "training", 60.0), (2, 2, "training", 80.0)])]
    }

    #[test]
    fn workers_with_uneven_shares_are_pooled() {
        assert_eq!(
            (shares(&workers(), Some(3)), shares(&workers(), Some(9)), shares(&workers(), None)),
            (Some(vec![2, 1]), None, None)
        );
        let laps = completion(&workers(), &[2, 1], 0);
        assert_eq!(laps[&0], Completion { training: Some(30.0), evaluation: Some(50.0) });
        assert_eq!(laps[&1], Completion { training: Some(60.0), evaluation: None });
    }

    #[test]
    fn a_clone_is_placed_by_the_trainers_mark_or_not_at_all() {
        let place = |time_stamp: f64| {
            let marks = Marks(
                json!({"best_checkpoint": {"name": "86_Step-9.ckpt", "avg_eval_metric": 50, "time_stamp": time_stamp}}),
            );
            marked_firsts(&marks, &workers()[0], 2)
        };
        assert_eq!([31.0, 41.0, 1.7e9].map(place), [vec![86], vec![85], vec![]]);
    }
}
