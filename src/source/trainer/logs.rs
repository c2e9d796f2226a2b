//! The trainer's and the simulator's printed logs, which name each checkpoint as it is saved or loaded.

use std::collections::BTreeMap;

/// What one log says.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Log {
    /// The run's first checkpoint.
    pub first: Option<u64>,
    /// The first episode that is reported with a reward, and that reward.
    pub sample: Option<(u64, f64)>,
    /// Each checkpoint's completions in training and in evaluation. Only the simulator's log has them.
    pub laps: BTreeMap<u64, [Vec<f64>; 2]>,
}

/// The number that follows `name`.
fn field<T: std::str::FromStr>(line: &str, name: &str) -> Option<T> {
    line.split_once(name)?.1.split([',', ' ', '#', '\u{1b}']).next()?.trim().parse().ok()
}

impl Log {
    pub(super) fn parse(text: &str) -> Self {
        let (mut log, mut checkpoint, mut driven) = (Self::default(), None::<u64>, None);
        for line in text.lines() {
            if let Some((_, row)) = line.split_once("SIM_TRACE_LOG:") {
                // Counted from `done`, since a continuous action takes two cells.
                let mut cells = row.split(',').skip_while(|cell| !["True", "False"].contains(cell));
                let progress =
                    cells.next().filter(|&done| done == "True").and_then(|_| cells.nth(1)?.parse::<f64>().ok());
                if let Some((step, progress)) = checkpoint.zip(progress.filter(|progress| progress.is_finite())) {
                    log.laps.entry(step).or_default()[0].push(progress.trunc());
                }
            } else if line.contains("Checkpoint>")
                && let Some((before, _)) = line.rsplit_once("_Step-")
            {
                checkpoint = before.rsplit(['/', '=', '\'']).next().and_then(|number| number.parse().ok());
            } else if line.contains("Training> Name=") {
                driven = checkpoint;
                log.first = log.first.or_else(|| checkpoint?.checked_sub(field(line, "Training iteration=")?));
                log.sample = log.sample.or_else(|| {
                    field(line, "Episode=").zip(field(line, "Total reward=").filter(|&reward| reward != 0.0))
                });
            } else if let Some((step, (_, list))) = driven.zip(line.split_once("Evaluation episode progress: [")) {
                let laps = list.split(']').next().into_iter().flat_map(|list| list.split(','));
                log.laps.entry(step).or_default()[1] =
                    laps.filter_map(|lap| lap.trim().parse::<f64>().ok()).map(f64::trunc).collect();
            }
        }
        log
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_clones_log_gives_its_first_checkpoint_and_each_ones_laps() {
        let log = Log::parse(
            "Checkpoint> Restoring from path=./pretrained/85_Step-900.ckpt
             Checkpoint> Restoring from path=./agent/86_Step-0.ckpt
             SIM_TRACE_LOG:0,1,3,0,0,0,1,[0.1, 2.0],1.0,False,True,0.7,1,17.7,6.6,prepare,0.00
             SIM_TRACE_LOG:0,9,3,0,0,0,1,[0.1, 2.0],1.0,True,False,12.7,1,17.7,7.6,off_track,0.00
             Training> Name=main_level/agent, Worker=0, Episode=1, Total reward=2.5, Steps=9, Training iteration=0
             Checkpoint> Restoring from path=./agent/87_Step-9.ckpt
             [BestModelSelection] Number of evaluations: 2 Evaluation episode progress: [20.5, 100.0]",
        );
        assert_eq!(
            log,
            Log { first: Some(86), sample: Some((1, 2.5)), laps: [(86, [vec![12.0], vec![20.0, 100.0]])].into() }
        );
    }
}
