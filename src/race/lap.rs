//! One lap. Results folders store it as it is here, so a change to these fields needs new ids for all courses.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Scenario;
use crate::sim::episode::{Ending, Episode, Fault, Moment};
use crate::sim::vehicle::Body;

/// A lap that runs out of time is charged as if it had covered at least this share.
const LEAST_COVERED: f64 = 0.1;

/// After a standing start or a reset, a car is getting up to speed for this many steps.
pub(super) const GETTING_GOING: usize = 15;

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

/// A fault, and where it was made.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Incident {
    /// What kind.
    pub fault: Fault,
    /// Of its lap, from 1.
    pub step: u32,
    /// The x and y of the car's nose.
    pub at: [f64; 2],
}

/// Where a step left the car.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct TrailPoint {
    /// How far its nose is from the start line, along the centre line. It goes on rising past the line.
    pub along_m: f32,
    /// In m/s.
    pub speed: f32,
}

impl TrailPoint {
    /// How far round it is.
    pub(crate) fn place_m(self, scenario: &Scenario) -> f64 {
        f64::from(self.along_m).rem_euclid(scenario.route.centre.length())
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
    /// The cause of each reset, and then the fault that it ran out of resets at, if it did.
    pub incidents: Vec<Incident>,
    /// The percentage driven before the first reset.
    pub progress: f64,
    /// Whether it was finished.
    pub ending: Ending,
    pub(super) metadata_version: f64,
    /// The car's motion follows from these and its start, so the lap can be replayed without the network.
    pub chosen: Arc<[Chosen]>,
    /// One for each of those.
    pub trail: Arc<[TrailPoint]>,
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

    /// Those that it was put back on the track for.
    pub fn reset_for(&self) -> impl Iterator<Item = &Incident> {
        self.incidents.iter().take(self.resets as usize)
    }

    /// The fault that it made with no reset left, if it did.
    pub fn ended_by(&self) -> Option<Fault> {
        self.incidents.get(self.resets as usize).map(|last| last.fault)
    }

    /// How many of its resets were for crashes.
    pub fn crashes(&self) -> usize {
        self.reset_for().filter(|incident| incident.fault.is_crash()).count()
    }

    /// Driving time plus penalties. A part that was not covered is charged at the pace of the rest. But with a cap on
    /// resets, a lap that was not finished counts as slower than any that can be, and by how far it got.
    pub fn race_time(&self, scenario: &Scenario) -> f64 {
        let (covered, circuit) = (self.ending.covered() / 100.0, scenario.circuit());
        let penalties: f64 = self.reset_for().map(|incident| circuit.penalty_for(incident.fault)).sum();
        let unfinished = if self.ending == Ending::Finished { None } else { scenario.unfinished_s(covered) };
        unfinished.unwrap_or((self.seconds(scenario) + penalties) / covered.max(LEAST_COVERED))
    }

    /// As it stood at the start of its trial.
    pub(crate) fn episode<'a>(&self, scenario: &'a Scenario) -> Episode<'a> {
        scenario.episode(self.start, Body::of(self.metadata_version))
    }

    /// Whether it goes on from the lap before without a stop.
    pub(crate) fn is_flying(&self, scenario: &Scenario) -> bool {
        self.number > 0 && scenario.route.closed
    }

    /// Whether the car is up to speed at a step, counted from 0.
    pub(crate) fn is_rolling(&self, step: usize, scenario: &Scenario) -> bool {
        let resets = self.reset_for().map(|reset| reset.step as usize);
        let mut starts = resets.chain((!self.is_flying(scenario)).then_some(0));
        !starts.any(|start| (start..start + GETTING_GOING).contains(&step))
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;
    use crate::race::{Boxes, Traffic, Worlds};
    use crate::sim::{vehicle::Car, world::Track};

    pub(in crate::race) fn lap(faults: &[Fault], ending: Ending) -> Lap {
        let (start, chosen) = (Start { reverse: false, fraction: 0.0, trial: 0 }, Arc::default());
        let (resets, incidents) = (2, faults.iter().map(|&fault| Incident { fault, step: 1, at: [0.0; 2] }).collect());
        Lap {
            start,
            number: 0,
            steps: 150,
            resets,
            incidents,
            progress: 0.0,
            ending,
            metadata_version: 3.0,
            chosen,
            trail: Arc::default(),
        }
    }

    #[test]
    fn a_lap_that_runs_out_of_time_pays_for_the_rest() {
        let scenario = Worlds::default().scenario(&Track::builtin()[0], Car::Classic, false, 3.0).unwrap();
        let endings = [Ending::Finished, Ending::TimedOut(50.0), Ending::TimedOut(0.0)];
        assert_eq!(endings.map(|ending| lap(&[Fault::OffTrack; 2], ending).race_time(&scenario)), [16.0, 32.0, 160.0]);
    }

    #[test]
    fn with_a_cap_the_slowest_finished_lap_beats_the_furthest_unfinished_one() {
        let mut scenario = Worlds::default().scenario(&Track::builtin()[0], Car::Classic, false, 3.0).unwrap();
        let boxes = Some(Boxes { layout: "1".parse().unwrap(), kind: Default::default() });
        scenario.traffic = Arc::new(Traffic { boxes, max_resets: Some(2), ..Traffic::default() });
        let time = |faults: &[Fault], ending| lap(faults, ending).race_time(&scenario);
        assert_eq!(time(&[Fault::Crashed(0), Fault::OffTrack], Ending::Finished), 10.0 + 5.0 + 3.0);
        let slowest = (scenario.route.centre.length() + 2.0) / 0.25 + 2.0 * 5.0;
        let endings = [Ending::OutOfResets(99.9), Ending::TimedOut(60.0), Ending::OutOfResets(20.0)];
        let times = endings.map(|ending| time(&[Fault::Crashed(0); 3], ending));
        assert!(slowest < times[0] && times.is_sorted(), "{times:?}");
    }
}
