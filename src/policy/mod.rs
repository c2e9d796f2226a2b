//! What a policy sees and what its outputs mean, free of any platform or file format.

mod decide;
mod level;

pub use decide::{Decision, Predictions};
pub use level::{Axis, Level};
use serde::{Deserialize, Serialize};

/// An angle under this many degrees either way is STRAIGHT, unless the user says otherwise.
pub const STRAIGHT_WITHIN_DEG: f64 = 5.0;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PolicySpec {
    pub observation: Observation,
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

    /// Raw outputs a sample, over all heads.
    pub fn width(&self) -> usize {
        self.heads.iter().map(Head::width).sum()
    }
}

/// How frames become the network's input.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Observation {
    pub width: usize,
    pub height: usize,
    /// Frames in a stack.
    pub history: usize,
    /// For red, green and blue.
    pub grey_weights: [f32; 3],
    /// The value that a white pixel is fed as.
    pub white: f32,
}

impl Observation {
    /// DeepRacer's camera.
    pub const CAMERA: Self =
        Self { width: 160, height: 120, history: 1, grey_weights: [0.299, 0.587, 0.114], white: 255.0 };

    pub fn pixels(&self) -> usize {
        self.width * self.height
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Head {
    /// The axis that this head is scored on. A DeepRacer head also sets a speed, which has no labels.
    pub axis: Axis,
    pub space: ActionSpace,
}

impl Head {
    pub fn width(&self) -> usize {
        match &self.space {
            ActionSpace::Discrete(actions) => actions.len(),
            ActionSpace::Continuous { .. } => 2,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ActionSpace {
    /// Output `i` scores action `i`.
    Discrete(Vec<Action>),
    /// Two unbounded outputs, steering and then speed.
    Continuous { squash: Squash, steering_deg: Range, speed: Range },
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Action {
    /// Positive is left.
    Drive {
        steering_deg: f64,
        speed: Option<f64>,
    },
    Class(Level),
}

impl Action {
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
    Clamp,
    Tanh,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Range {
    pub low: f64,
    pub high: f64,
}

/// What a head's raw outputs are. This comes from the graph, never from the values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Values {
    Probabilities,
    /// Logits, or a continuous head's means.
    Linear,
}
