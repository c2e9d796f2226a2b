//! Shares the cores among checkpoints, within a memory budget that does not depend on how many cores there are.

use std::sync::Mutex;

use crate::files::MB;

/// What the checkpoints in flight may take together. One is always allowed.
const BUDGET_BYTES: u64 = 224 * MB;
/// A batch's inputs and activations, roughly.
const WORKING_BYTES: u64 = 20 * MB;

/// For one checkpoint. Each thread has buffers of its own, and one batch can't keep many more busy.
const MAX_THREADS: usize = 8;

/// How many checkpoints to score at once, and on how many threads each.
pub(crate) fn plan(checkpoints: usize, largest_bytes: u64, cores: usize) -> (usize, usize) {
    // An engine may need an aligned copy of the weights beside the file.
    let affordable = BUDGET_BYTES / (largest_bytes.saturating_mul(2).saturating_add(WORKING_BYTES));
    let lanes = cores.min(checkpoints).min(affordable as usize).max(1);
    (lanes, cores.div_ceil(lanes).min(MAX_THREADS))
}

/// Maps `work` over `items` on `lanes` threads, starting them in order. The results keep that order.
pub(crate) fn map<T: Send, R: Send>(lanes: usize, items: Vec<T>, work: impl Fn(T) -> R + Sync) -> Vec<R> {
    let queue = Mutex::new(items.into_iter().enumerate());
    let next = || queue.lock().ok()?.next();
    let lane = || std::iter::from_fn(next).map(|(at, item)| (at, work(item))).collect::<Vec<_>>();
    let mut results = std::thread::scope(|scope| {
        let others: Vec<_> = (1..lanes).map(|_| scope.spawn(lane)).collect();
        let mut results = lane();
        results.extend(
            others.into_iter().flat_map(|other| other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))),
        );
        results
    });
    results.sort_by_key(|(at, _)| *at);
    results.into_iter().map(|(_, result)| result).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn more_cores_add_threads_and_not_checkpoints() {
        assert_eq!(plan(50, 23 * MB, 2), (2, 1));
        assert_eq!(plan(50, 23 * MB, 64), (3, 8));
        assert_eq!(plan(50, 230 * MB, 64), (1, 8));
        assert_eq!(plan(1, MB, 8), (1, 8));
    }
}
