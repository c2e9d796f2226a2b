//! The one order of merit. The pick, the table, the plot's mark and the kept copies all follow it.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};

use super::laps::{Times, is_clearly_faster};
use super::mean;
use super::summary::Row;

/// The chance that a round parts two equals. A lone winner has to be parted from the runner-up in one of two rounds, so
/// it is no likelier among many equals than between two.
const FALSE_ALARMS: f64 = 0.02;
/// A few laps may fail to prove even a large gap, so other evidence can promote only one that is this near the fastest.
const TIE_BREAK_WITHIN: f64 = 0.1;

/// The kind of evidence that a ranking rests on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Basis {
    /// Race times.
    Laps,
    /// Balanced accuracy on still frames.
    #[default]
    Stills,
}

/// What set the pick apart from those that laps could not tell from it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TieBreak {
    /// Balanced accuracy on the user's own frames.
    Frames,
    /// Lap completion in the trainer's logs.
    Completion,
}

#[doc(hidden)]
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Ranking {
    pub basis: Basis,
    /// Places among the rows, the best first.
    pub order: Vec<usize>,
    /// On laps, the others that can't be told from the fastest.
    pub tied: Vec<usize>,
    /// Set if the first is not simply the fastest.
    pub tie_break: Option<TieBreak>,
}

fn millionths(score: Option<f64>) -> Option<i64> {
    score.map(|score| (score * 1e6).round() as i64)
}

/// The higher the better. A score with the frames' mirror images outranks one without.
fn on_frames(row: &Row) -> [Option<i64>; 2] {
    [row.scores.mirrored_balanced_accuracy, row.scores.balanced_accuracy].map(millionths)
}

fn completion(row: &Row) -> Option<i64> {
    millionths(row.evaluation_completion.or(row.training_completion))
}

/// The fastest of those `among` that drove the round, and then those that are not clearly behind it.
/// Of two with the same time, the later has had more training and goes first.
fn front(among: &[usize], round: &dyn Fn(usize) -> Vec<f64>, starts: usize) -> Vec<usize> {
    let mut driven: Vec<(usize, Vec<f64>)> = among.iter().map(|&at| (at, round(at))).collect();
    driven.retain(|(_, times)| !times.is_empty());
    driven.sort_by_key(|(at, times)| (millionths(mean(times.iter().copied())), Reverse(*at)));
    let close = driven.iter().filter(|(_, times)| !is_clearly_faster(&driven[0].1, times, starts, FALSE_ALARMS));
    close.map(|(at, _)| *at).collect()
}

impl Ranking {
    /// By balanced accuracy, accuracy and the trainer's completion. `rows` are in step order, and of two that all of
    /// those leave level, the earlier goes first.
    pub fn by_stills(rows: &[Row]) -> Self {
        let mut order: Vec<usize> = (0..rows.len()).collect();
        order.sort_by_key(|&at| {
            Reverse((on_frames(&rows[at]), millionths(rows[at].scores.accuracy), completion(&rows[at])))
        });
        Self { order, ..Self::default() }
    }

    /// The leader of the heats, and those that can't be told from it. They drive the final.
    pub fn finalists(times: &[Times], starts: usize) -> Vec<usize> {
        front(&Vec::from_iter(0..times.len()), &|at| times[at].heats.clone(), starts)
    }

    /// By the final if the leader drove it, and otherwise by the heats. Those that have not driven come last.
    /// `own_frames` says that the rows' still frames are the user's, which may then break a tie.
    pub fn by_laps(rows: &[Row], times: &[Times], starts: usize, own_frames: bool) -> Self {
        let finalists = Self::finalists(times, starts);
        let drove_final = |at: &usize| !times[*at].decider.is_empty();
        let (mut leaders, mut absent) = (finalists.clone(), Vec::new());
        if finalists.first().is_some_and(drove_final) {
            leaders = front(&finalists, &|at| times[at].decider.clone(), starts);
            absent = finalists.iter().copied().filter(|at| !drove_final(at)).collect();
        }
        let Some(&fastest) = leaders.first() else { return Self::by_stills(rows) };

        // A measure breaks the tie only if all of them have it.
        let overall = |at: usize| mean(times[at].heats.iter().chain(&times[at].decider).copied()).unwrap_or_default();
        let (mut leaders, behind): (Vec<usize>, Vec<usize>) =
            leaders.iter().partition(|&&at| overall(at) <= (1.0 + TIE_BREAK_WITHIN) * overall(fastest));
        let all_have = |measure: &dyn Fn(&Row) -> bool| leaders.iter().all(|&at| measure(&rows[at]));
        let by_frames = own_frames && all_have(&|row| row.scores.balanced_accuracy.is_some());
        let by_completion = all_have(&|row| completion(row).is_some());
        let key = |at: usize| (by_frames.then(|| on_frames(&rows[at])), by_completion.then(|| completion(&rows[at])));
        leaders.sort_by_key(|&at| Reverse(key(at)));
        let tie_break = match leaders[0] {
            first if first == fastest => None,
            first if key(first).0 != key(fastest).0 => Some(TieBreak::Frames),
            _ => Some(TieBreak::Completion),
        };

        let mut order = [leaders, behind, absent].concat();
        let mut rest = Self::by_stills(rows).order;
        rest.retain(|at| !order.contains(at));
        rest.sort_by_key(|&at| millionths(mean(times[at].heats.iter().copied())).unwrap_or(i64::MAX));
        let tied = order[1..].to_vec();
        order.extend(rest);
        Self { basis: Basis::Laps, order, tied, tie_break }
    }

    pub fn best(&self) -> Option<usize> {
        self.order.first().copied()
    }
}
