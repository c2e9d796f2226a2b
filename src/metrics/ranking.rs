//! The order of merit on still frames.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};

use super::summary::Row;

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

/// The higher the better. A score with the frames' mirror images outranks one without.
pub(crate) fn merit_on_frames(row: &Row) -> [Option<i64>; 3] {
    let scores = [row.scores.mirrored_balanced_accuracy, row.scores.balanced_accuracy, row.scores.accuracy];
    scores.map(|score| score.map(|score| (score * 1e6).round() as i64))
}

/// The rows' places, by balanced accuracy and then accuracy. Of two that are level, the earlier goes first.
#[doc(hidden)]
pub fn order_on_frames(rows: &[Row]) -> Vec<usize> {
    let mut order: Vec<usize> = (0..rows.len()).collect();
    order.sort_by_key(|&at| Reverse(merit_on_frames(&rows[at])));
    order
}
