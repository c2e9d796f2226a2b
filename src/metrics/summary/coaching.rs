//! The parts of a summary that say where the pick loses time, and what a reward function makes of the laps.

use serde::{Deserialize, Serialize};

use crate::sim::vehicle::Car;

/// Where the pick's time goes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Coaching {
    /// The checkpoint that it is set against, if another has laps.
    pub runner_up: Option<String>,
    /// One for each track, direction and car, in the race's order.
    pub circuits: Vec<CircuitScores>,
    /// How often it takes each action. A continuous model's are grouped.
    pub actions: Vec<ActionUse>,
}

/// The pick's laps of one track, one way round, in one car.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CircuitScores {
    /// Its name.
    pub track: String,
    /// Such as "clockwise".
    pub way_round: String,
    /// The car, whose simulator numbers the waypoints.
    pub car: Car,
    /// How many it drove there.
    pub laps: usize,
    /// In the order driven, from the start line.
    pub sections: Vec<SectionScores>,
}

/// The pick in one corner or straight. Times and speeds leave out the first second from a standing start.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SectionScores {
    /// Corners are numbered from 1. `None` for a straight.
    pub corner: Option<u32>,
    /// Left is positive.
    pub turn_deg: f64,
    /// From the start line, along the centre line.
    pub span_m: [f64; 2],
    /// The first and the last, as the simulator numbers them in the direction driven.
    pub waypoints: [usize; 2],
    /// The mean time through it, with penalties.
    pub time: Option<f64>,
    /// The same for the runner-up.
    pub runner_up_time: Option<f64>,
    /// Seconds a lap over a usual pass with no reset: its own, or the runner-up's if that is quicker.
    pub cost: f64,
    /// In all its laps, with any fault that ended one.
    pub resets: usize,
    /// How many of those were crashes.
    pub crashes: usize,
    /// The car's true mean speed, in m/s.
    pub speed: Option<f64>,
    /// The mean that its actions asked for.
    pub commanded_speed: Option<f64>,
    /// `None` with no resets.
    pub trouble: Option<Trouble>,
}

/// The half metre of a section that has most of its resets.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trouble {
    /// The first and the last that they are at.
    pub waypoints: [usize; 2],
    /// How many they are.
    pub resets: usize,
    /// The mean steering in the third of a second before them. Left is positive.
    pub steering_deg: f64,
}

/// One action, and the share of steps that it is taken at.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ActionUse {
    /// Such as "15° left, 2 m/s".
    pub action: String,
    /// From 0 to 1.
    pub share: f64,
}

impl Coaching {
    /// Each section's circuit and place in it, the costliest first.
    pub(crate) fn by_cost(&self) -> Vec<(usize, usize)> {
        let of_circuit =
            |(circuit, scores): (usize, &CircuitScores)| (0..scores.sections.len()).map(move |at| (circuit, at));
        let mut all = Vec::from_iter(self.circuits.iter().enumerate().flat_map(of_circuit));
        let cost = |&(circuit, at): &(usize, usize)| self.circuits[circuit].sections[at].cost;
        all.sort_by(|a, b| cost(b).total_cmp(&cost(a)));
        all
    }
}

impl CircuitScores {
    pub(crate) fn title(&self) -> String {
        format!("{}, {}, {}", self.track, self.way_round, self.car.name())
    }

    /// Such as "Corner 3", or "The straight after corner 3".
    pub(crate) fn name(&self, at: usize) -> String {
        match (self.sections[at].corner, at.checked_sub(1).and_then(|before| self.sections[before].corner)) {
            (Some(corner), _) => format!("Corner {corner}"),
            (None, Some(before)) => format!("The straight after corner {before}"),
            (None, None) => "The opening straight".into(),
        }
    }
}

/// A lap, and what it earned.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RewardedLap {
    /// Who drove it.
    pub checkpoint: String,
    /// The factor on its speeds, or the physical car's top speed.
    pub speed: f64,
    /// Without penalties.
    pub seconds: f64,
    /// The sum over its steps.
    pub reward: f64,
}

/// What a reward function makes of the laps.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RewardFindings {
    /// The function's file name.
    pub file: String,
    /// Why it could not be run to the end. Everything else is then empty.
    pub problem: Option<String>,
    /// How many finished laps from rest are compared.
    pub laps: usize,
    /// Whether those are the clean ones alone. With too few of them, laps with resets count too.
    pub are_clean: bool,
    /// How many checkpoints drove them.
    pub checkpoints: usize,
    /// At how many speeds.
    pub speeds: usize,
    /// Spearman's, between how fast a lap is and what it earns. 1 is a faster lap always earning more.
    pub correlation: Option<f64>,
    /// The plainest case of a faster lap, and a slower one that earns more.
    pub wrong_pair: Option<[RewardedLap; 2]>,
    /// The median for a step with no fault.
    pub usual_step: Option<f64>,
    /// The median for a step that leaves the track.
    pub off_track_step: Option<f64>,
    /// The median for a step that crashes.
    pub crash_step: Option<f64>,
    /// The mean for a clean lap.
    pub clean_lap: Option<f64>,
    /// The mean up to a lap's first fault, which is where a training episode ends.
    pub failed_episode: Option<f64>,
    /// For each of [`Coaching::circuits`], the pick's mean for a step in each equal part of the way round.
    pub by_place: Vec<Vec<Option<f64>>>,
}
