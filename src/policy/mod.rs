//! What a policy sees and what its outputs mean, free of any platform or file format.

mod decide;
mod level;

pub use decide::{Decision, Predictions};
pub use level::{Axis, Level};
use serde::{Deserialize, Serialize};

use crate::error::Problem;

/// An angle under this many degrees either way is STRAIGHT, unless the user says otherwise.
pub const STRAIGHT_WITHIN_DEG: f64 = 5.0;

/// A policy's input and outputs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PolicySpec {
    /// How it takes pictures.
    pub observation: CameraFormat,
    /// In output order. One head steers, and no two share an axis.
    pub heads: Vec<Head>,
}

impl PolicySpec {
    /// The position of the head that sets `axis`.
    pub fn head_for(&self, axis: Axis) -> Option<usize> {
        self.heads.iter().position(|head| head.axis == axis)
    }

    /// The position of the steering head.
    pub fn steering(&self) -> usize {
        self.head_for(Axis::Steer).unwrap_or(0)
    }

    /// A continuous head has no probabilities, and so no confidence.
    pub fn has_confidence(&self) -> bool {
        matches!(self.heads[self.steering()].space, ActionSpace::Discrete(_))
    }

    /// The angle under which its actions are STRAIGHT. With `adapt`, a list that has none under `within_deg` has its
    /// smallest angles counted, and one that has nothing else is refused.
    pub(crate) fn straight_within(&self, within_deg: f64, adapt: bool) -> Result<f64, Problem> {
        let size = |action: &Action| match action {
            Action::Drive { steering_deg, .. } => Some(steering_deg.abs()),
            Action::Class(_) => None,
        };
        let sizes: Vec<f64> = match &self.heads[self.steering()].space {
            ActionSpace::Discrete(actions) => actions.iter().filter_map(size).collect(),
            ActionSpace::Continuous { steering_deg, .. } => vec![0.0, steering_deg.low.abs(), steering_deg.high.abs()],
        };
        let ends = sizes.iter().copied().reduce(f64::min).zip(sizes.iter().copied().reduce(f64::max));
        let Some((smallest, largest)) = ends else { return Ok(within_deg) };
        if adapt && largest < within_deg {
            return Err(format!(
                "no action steers more than {largest}°, so every one would count as STRAIGHT; if the angles are in \
                 radians, write them in degrees, and otherwise give --straight-within"
            ));
        }
        // A little above, since a pair of angles may differ in its last digits.
        let widened = (smallest * 10.0).round() / 10.0 + 0.1;
        Ok(if adapt && smallest >= within_deg && widened <= largest { widened } else { within_deg })
    }

    /// Whether the two differ in nothing but speeds.
    pub(crate) fn steers_like(&self, other: &Self) -> bool {
        let steering = |spec: &Self| {
            let mut spec = spec.clone();
            for head in &mut spec.heads {
                match &mut head.space {
                    ActionSpace::Continuous { speed, .. } => *speed = Range { low: 0.0, high: 0.0 },
                    ActionSpace::Discrete(actions) => actions.iter_mut().for_each(|action| {
                        if let Action::Drive { speed, .. } = action {
                            *speed = None;
                        }
                    }),
                }
            }
            spec
        };
        steering(self) == steering(other)
    }

    /// Raw outputs a sample, over all heads.
    pub fn width(&self) -> usize {
        self.heads.iter().map(Head::width).sum()
    }
}

/// How frames become the network's input.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CameraFormat {
    /// In pixels.
    pub width: usize,
    /// In pixels.
    pub height: usize,
    /// Frames in a stack.
    pub history: usize,
    /// For red, green and blue.
    pub grey_weights: [f32; 3],
    /// The value that a white pixel is fed as.
    pub white: f32,
}

impl CameraFormat {
    /// DeepRacer's camera.
    pub const CAMERA: Self =
        Self { width: 160, height: 120, history: 1, grey_weights: [0.299, 0.587, 0.114], white: 255.0 };

    /// In one frame.
    pub fn pixels(&self) -> usize {
        self.width * self.height
    }

    /// In a whole stack of frames.
    pub fn values(&self) -> usize {
        self.pixels() * self.history
    }
}

/// One group of a network's outputs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Head {
    /// The axis that this head is scored on. A DeepRacer head also sets a speed, which has no labels.
    pub axis: Axis,
    /// What its outputs mean.
    pub space: ActionSpace,
}

impl Head {
    /// Its number of outputs.
    pub fn width(&self) -> usize {
        match &self.space {
            ActionSpace::Discrete(actions) => actions.len(),
            ActionSpace::Continuous { .. } => 2,
        }
    }
}

/// What a head can choose from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ActionSpace {
    /// Output `i` scores action `i`.
    Discrete(Vec<Action>),
    /// Two unbounded outputs, steering and then speed.
    Continuous {
        /// How each is bounded.
        squash: Squash,
        /// Positive is left.
        steering_deg: Range,
        /// In m/s.
        speed: Range,
    },
}

/// One thing that the car can be told.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Action {
    /// Positive is left.
    Drive {
        /// The front wheels' angle.
        steering_deg: f64,
        /// In m/s. Scoring frames needs none.
        speed: Option<f64>,
    },
    /// A direction or a pedal, with no angle or speed.
    Class(Level),
}

impl Action {
    /// Its direction, or its pedal.
    pub fn level(self, straight_within_deg: f64) -> Level {
        match self {
            Self::Drive { steering_deg, .. } => Level::of_steering(steering_deg, straight_within_deg),
            Self::Class(level) => level,
        }
    }

    /// "+20° 2 m/s", or the class's name.
    pub fn describe(self, axis: Axis) -> String {
        match self {
            Self::Class(level) => axis.name(level).into(),
            Self::Drive { steering_deg, speed } => {
                let angle = (steering_deg * 10.0).round() / 10.0 + 0.0;
                let speed = speed.map(|speed| format!(" {} m/s", (speed * 100.0).round() / 100.0));
                format!("{}{angle}°{}", if angle > 0.0 { "+" } else { "" }, speed.unwrap_or_default())
            }
        }
    }
}

/// How an unbounded output is brought into −1…1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Squash {
    /// Cut off at both ends, as clipped PPO does.
    Clamp,
    /// Through tanh, as SAC does.
    Tanh,
}

/// What −1…1 is stretched to.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Range {
    /// The value at −1.
    pub low: f64,
    /// The value at 1.
    pub high: f64,
}

/// What a head's raw outputs are. This comes from the graph, never from the values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Values {
    /// They add up to 1.
    Probabilities,
    /// Logits, or a continuous head's means.
    Linear,
}
