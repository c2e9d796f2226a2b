//! How a scenario is raced, and how a network's decision becomes the car's action.

use serde::{Deserialize, Serialize};

use super::Chosen;
use crate::policy::{Action, ActionSpace, Decision};
use crate::sim::conditions::Condition;
use crate::sim::vehicle::FULL_LOCK_DEG;

/// The most laps in a trial.
const MOST_LAPS: u32 = 100;

/// What counts in a race.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub enum Format {
    /// Single laps from rest, from starts spread round the track.
    #[default]
    Mean,
    /// The total, with penalties, of this many continuous laps from the start line.
    Total(u32),
    /// The best clean one of as many.
    Best(u32),
}

impl Format {
    /// In one trial of one scenario.
    pub fn laps(self) -> usize {
        self.continuous().map_or(1, |laps| laps as usize)
    }

    pub(crate) fn continuous(self) -> Option<u32> {
        match self {
            Self::Mean => None,
            Self::Total(laps) | Self::Best(laps) => Some(laps.clamp(1, MOST_LAPS)),
        }
    }
}

impl From<Format> for String {
    fn from(format: Format) -> Self {
        match format {
            Format::Mean => "mean".into(),
            Format::Total(laps) => format!("total:{laps}"),
            Format::Best(laps) => format!("best:{laps}"),
        }
    }
}

impl TryFrom<String> for Format {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let text = text.to_lowercase();
        let (kind, laps) = text.split_once(':').unwrap_or((&text, ""));
        match (kind.trim(), laps.trim().parse()) {
            ("mean", _) if laps.is_empty() => Ok(Self::Mean),
            ("total", Ok(laps @ 1..=MOST_LAPS)) => Ok(Self::Total(laps)),
            ("best", Ok(laps @ 1..=MOST_LAPS)) => Ok(Self::Best(laps)),
            _ => Err(format!("give mean, total:N or best:N, with N from 1 to {MOST_LAPS} laps")),
        }
    }
}

/// How a scenario is raced.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rules {
    /// What counts.
    pub format: Format,
    /// Multiplies every action's speed. For the physical car it is the top speed, in m/s.
    pub speed: f64,
    /// `None` for the simulator's car, and otherwise what the physical one has to cope with.
    pub physical: Option<Condition>,
    /// From a frame to its command. If it is given, frames also come evenly.
    pub latency_ms: Option<u32>,
}

impl Default for Rules {
    fn default() -> Self {
        Self { format: Format::Mean, speed: 1.0, physical: None, latency_ms: None }
    }
}

/// The largest angle to either side, and the lowest and highest speed.
pub(crate) fn extremes(space: &ActionSpace) -> (f64, [f64; 2]) {
    let actions = match space {
        ActionSpace::Continuous { steering_deg, speed, .. } => {
            return (steering_deg.high.max(-steering_deg.low), [speed.low, speed.high]);
        }
        ActionSpace::Discrete(actions) => actions,
    };
    actions.iter().fold((0.0, [f64::MAX, 0.0]), |so_far @ (angle, [low, high]), action| match *action {
        Action::Drive { steering_deg, speed: Some(speed) } => {
            (angle.max(steering_deg.abs()), [low.min(speed), high.max(speed)])
        }
        _ => so_far,
    })
}

impl Rules {
    /// `space` is what the network decides in.
    pub(super) fn action(&self, decision: &Decision, space: &ActionSpace) -> Chosen {
        let own = [decision.steering_deg(), decision.speed()].map(Option::unwrap_or_default);
        let [steering_deg, speed] = if self.physical.is_some() { on_the_car(own, space) } else { own };
        let action = decision.confidence().map(|_| decision.output as u32);
        Chosen { steering_deg: steering_deg as f32, speed: (speed * self.speed) as f32, action }
    }
}

/// The physical car ignores the metadata's units. Gives degrees, and a share of its top speed.
fn on_the_car([steering_deg, speed]: [f64; 2], space: &ActionSpace) -> [f64; 2] {
    let (angle, [_, top]) = extremes(space);
    let angle = if let ActionSpace::Continuous { steering_deg, .. } = space { steering_deg.high } else { angle };
    let share = |value: f64, most: f64| if most > 0.0 { value / most } else { 0.0 };
    let throttle = share(speed, top);
    [FULL_LOCK_DEG * share(steering_deg, angle).clamp(-1.0, 1.0), (2.2 * throttle - 1.2 * throttle * throttle).min(1.0)]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_car_steers_at_full_lock_for_the_largest_angle_and_gives_half_speed_four_fifths() {
        let drive = |steering_deg, speed| Action::Drive { steering_deg, speed: Some(speed) };
        let space = ActionSpace::Discrete(vec![drive(-20.0, 1.5), drive(10.0, 3.0)]);
        let [[left, half], [right, full]] = [[-20.0, 1.5], [10.0, 3.0]].map(|action| on_the_car(action, &space));
        assert_eq!([left, right], [-30.0, 15.0]);
        assert!((half - 0.8).abs() + (full - 1.0).abs() < 1e-12);
    }

    #[test]
    fn a_format_is_read_as_it_is_written() {
        for format in (1..=MOST_LAPS).flat_map(|laps| [Format::Total(laps), Format::Best(laps)]).chain([Format::Mean]) {
            assert_eq!(String::from(format).to_uppercase().try_into(), Ok(format));
        }
        for bad in ["", "total", "total:0", "best:101", "best:-1", "best:2.5", "mean:3", "fastest:3"] {
            assert!(Format::try_from(bad.to_owned()).is_err(), "{bad}");
        }
    }
}
