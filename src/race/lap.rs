//! One lap. Results folders store it as it is here, so a change to these fields needs a new `sim::VERSION`.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Scenario;
use crate::sim::episode::{Ending, Episode, Moment};
use crate::sim::vehicle::Body;

/// A lap that runs out of time is charged as if it had covered at least this share.
const LEAST_COVERED: f64 = 0.1;

/// Where a trial begins.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Start {
    /// Whether it goes against the route's order.
    pub reverse: bool,
    /// Of the way round, in the direction driven.
    pub fraction: f64,
    /// Tells apart the trials that all begin at the start line. Otherwise it is 0.
    pub trial: u32,
}

/// What the policy chose at one step.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Chosen {
    /// Positive is left.
    pub steering_deg: f32,
    /// In m/s.
    pub speed: f32,
    /// `None` for a continuous policy.
    pub action: Option<u32>,
}

impl Chosen {
    pub(super) fn drive(self, episode: &mut Episode) -> Moment {
        episode.step(self.steering_deg.into(), self.speed.into())
    }
}

/// What happened in one lap.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Lap {
    /// Where its trial began.
    pub start: Start,
    /// How many laps of that trial came before it.
    pub number: u32,
    /// How many frames the network saw.
    pub steps: u32,
    /// How often the car was put back on the track.
    pub resets: u32,
    /// The percentage driven before the first reset.
    pub progress: f64,
    /// Whether it was finished.
    pub ending: Ending,
    pub(super) metadata_version: f64,
    /// The car's motion follows from these and its start, so the lap can be replayed without the network.
    pub chosen: Arc<[Chosen]>,
}

impl Lap {
    /// Whether it was finished with no reset.
    pub fn is_clean(&self) -> bool {
        self.resets == 0 && self.ending == Ending::Finished
    }

    /// The time spent driving.
    pub fn seconds(&self, scenario: &Scenario) -> f64 {
        f64::from(self.steps) * scenario.car.step_s()
    }

    /// Driving time plus penalties. A part that was not covered is charged at the pace of the rest.
    pub fn race_time(&self, scenario: &Scenario) -> f64 {
        let covered = (f64::from(self.ending) / 100.0).max(LEAST_COVERED);
        (self.seconds(scenario) + f64::from(self.resets) * scenario.penalty_s) / covered
    }

    /// As it stood at the start of its trial.
    pub(crate) fn episode<'a>(&self, scenario: &'a Scenario) -> Episode<'a> {
        scenario.episode(self.start, Body::of(self.metadata_version))
    }

    /// For each step of each lap of a trial, where the car stood when its frame was taken, and where the step left it.
    pub(crate) fn replay<'a>(trial: impl Iterator<Item = &'a Self>, scenario: &Scenario) -> Vec<Vec<[Moment; 2]>> {
        let mut episode = None;
        let replay = |lap: &Self| {
            let episode = episode.get_or_insert_with(|| lap.episode(scenario));
            let steps = lap.chosen.iter().map(|chosen| [episode.now(), chosen.drive(episode)]).collect();
            episode.begin_next_lap();
            steps
        };
        trial.map(replay).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::race::Worlds;
    use crate::sim::{vehicle::Car, world::Track};

    #[test]
    fn a_lap_that_runs_out_of_time_pays_for_the_rest() {
        let scenario = Worlds::default().scenario(&Track::builtin()[0], Car::Classic, false, 3.0).unwrap();
        let (start, chosen) = (Start { reverse: false, fraction: 0.0, trial: 0 }, Arc::default());
        let lap = Lap {
            start,
            number: 0,
            steps: 150,
            resets: 2,
            progress: 0.0,
            ending: 0.0.into(),
            metadata_version: 3.0,
            chosen,
        };
        let time = |covered: f64| Lap { ending: covered.into(), ..lap.clone() }.race_time(&scenario);
        assert_eq!([100.0, 50.0, 0.0].map(time), [16.0, 32.0, 160.0]);
    }
}
