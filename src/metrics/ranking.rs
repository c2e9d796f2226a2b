//! The one order of merit. The pick, the table, the plot's mark and the kept copies all follow it.

use std::cmp::Reverse;

use super::summary::Row;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ranking {
    /// Places among the rows, the best first.
    pub order: Vec<usize>,
}

impl Ranking {
    /// By balanced accuracy, and then by accuracy. `rows` are in step order, and the earliest wins a full tie.
    pub fn of(rows: &[Row]) -> Self {
        let millionths = |score: Option<f64>| score.map(|score| (score * 1e6).round() as i64);
        let mut order: Vec<usize> = (0..rows.len()).collect();
        order.sort_by_key(|&at| Reverse([rows[at].scores.balanced_accuracy, rows[at].scores.accuracy].map(millionths)));
        Self { order }
    }

    pub fn best(&self) -> Option<usize> {
        self.order.first().copied()
    }
}
