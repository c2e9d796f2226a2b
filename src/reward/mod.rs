//! Runs a racer's reward function on laps. It is run only when its file is named, never because it was found.

mod findings;
mod python;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use serde::Serialize;

use self::python::Python;
use crate::error::Problem;
use crate::metrics::summary::RewardFindings;
use crate::race::{Entrant, Fault, Lap, Params, Scenario, Sheet, Stint, at_other_speeds};
use crate::{Error, Result, files};

/// This many trials are replayed while Python works on the ones before.
const AHEAD: usize = 16;

/// What one call of the function gave.
#[derive(Clone, Copy)]
struct Paid {
    reward: f64,
    /// Along the centre line.
    place_m: f64,
    fault: Option<Fault>,
}

/// A reward function, and what it has paid for each lap so far.
pub(crate) struct Reward {
    path: PathBuf,
    /// Of the file, when the laps were paid.
    hash: u64,
    laps: HashMap<u64, Vec<Paid>>,
    /// The last pick's laps at other speeds, and a key for that pick and its race.
    probes: (u64, Vec<Sheet>),
}

#[derive(Serialize)]
struct LapParams {
    waypoints: Vec<[f64; 2]>,
    steps: Vec<Params>,
}

fn key(scenario: &Scenario, lap: &Lap) -> u64 {
    files::digest(&(&scenario.course, scenario.penalty_s, scenario.traffic.crash_penalty_s, lap))
}

/// For each lap of a trial: its key, its line for Python, and its steps with no reward yet.
fn prepare(scenario: &Scenario, laps: &[Lap]) -> Vec<(u64, Vec<u8>, Vec<Paid>)> {
    let stint = Stint::of(scenario, laps);
    let prepare = |(lap, rows): (&Lap, Vec<crate::race::Row>)| {
        let rows = || rows.iter().filter(|row| row.is_rewarded());
        let steps = Vec::from_iter(rows().map(|row| Params::of(row, scenario)));
        let unpaid = rows().zip(&steps).map(|(row, params)| Paid {
            reward: 0.0,
            place_m: params.projection_distance,
            fault: row.moment.fault,
        });
        let (unpaid, waypoints) = (unpaid.collect(), scenario.waypoints.points.iter().map(|&at| at.into()).collect());
        (
            key(scenario, lap),
            serde_json::to_vec(&LapParams { waypoints, steps }).expect("params are plain values"),
            unpaid,
        )
    };
    laps.iter().zip(stint.rows()).map(prepare).collect()
}

impl Reward {
    /// Nothing is run yet.
    pub(crate) fn open(path: &Path) -> Result<Self> {
        if !files::has_extension(path, &["py"]) {
            return Err(Error::input(path.display(), "is not a Python file; name the run's reward_function.py"));
        }
        files::read(path, 16 * files::MB)?;
        Ok(Self { path: files::resolve(path), hash: 0, laps: HashMap::new(), probes: Default::default() })
    }

    /// For each of a lap's rewarded rows. `None` if the function has not been run on it.
    pub(crate) fn of_steps(&self, scenario: &Scenario, lap: &Lap) -> Option<impl Iterator<Item = f64>> {
        Some(self.laps.get(&key(scenario, lap))?.iter().map(|paid| paid.reward))
    }

    /// Runs it on the laps of `field` that it has not seen, and on some of the `pick`'s at other speeds.
    /// The pick's sheet is the first.
    pub(crate) fn judge(&mut self, field: &[(&str, &Sheet)], pick: &Entrant) -> RewardFindings {
        let mut probes = std::mem::take(&mut self.probes);
        let wanted = files::digest(&(
            &pick.fingerprint,
            pick.controls,
            Vec::from_iter(field[0].1.scenarios().iter().map(|one| (&one.course, one.reverse, one.penalty_s))),
        ));
        if probes.0 != wanted {
            probes = (wanted, at_other_speeds(pick, field[0].1));
        }
        let all = field.iter().flat_map(|&(name, sheet)| sheet.with_the_rest().map(move |sheet| (name, sheet)));
        let all = Vec::from_iter(all.chain(probes.1.iter().map(|sheet| (field[0].0, sheet))));
        let findings = match self.pay(&all) {
            Ok(()) => findings::findings(self, &all),
            Err(problem) => {
                self.laps.clear();
                RewardFindings { problem: Some(problem), ..RewardFindings::default() }
            }
        };
        self.probes = probes;
        RewardFindings { file: files::name(&self.path), ..findings }
    }

    fn pay(&mut self, field: &[(&str, &Sheet)]) -> Result<(), Problem> {
        let hash = files::hash(&self.path).map_err(|cause| format!("can't be read ({cause})"))?;
        if std::mem::replace(&mut self.hash, hash) != hash {
            self.laps.clear();
        }
        let trials = field.iter().flat_map(|&(name, sheet)| sheet.drives().map(move |drive| (name, drive)));
        let lacking =
            Vec::from_iter(trials.filter(|(_, (scenario, laps))| !self.laps.contains_key(&key(scenario, &laps[0]))));
        if lacking.is_empty() {
            return Ok(());
        }
        let (python, mut sent) = (Python::start(&self.path)?, Vec::new());
        for some in lacking.chunks(AHEAD).chain([&[][..]]) {
            let prepared: Vec<_> =
                some.par_iter().map(|&(name, (scenario, laps))| (name, prepare(scenario, laps))).collect();
            let waiting = std::mem::take(&mut sent);
            for (name, laps) in prepared {
                for (key, line, unpaid) in laps {
                    python.send(line);
                    sent.push((name, key, unpaid));
                }
            }
            for (name, key, mut steps) in waiting {
                let rewards = python.rewards(&format!("a lap by {name}"))?;
                steps.iter_mut().zip(rewards).for_each(|(step, reward)| step.reward = reward);
                self.laps.insert(key, steps);
            }
        }
        Ok(())
    }
}
