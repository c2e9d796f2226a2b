//! The two control axes and the three positions on each.

use serde::{Deserialize, Serialize};

/// What a head controls.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Axis {
    /// Left, straight or right.
    Steer,
    /// Brake, nothing or accelerate.
    Accelerate,
}

impl Axis {
    /// The name that results use for `level` on this axis.
    pub fn name(self, level: Level) -> &'static str {
        match self {
            Self::Steer => ["LEFT", "STRAIGHT", "RIGHT"][level.index()],
            Self::Accelerate => ["BRAKE", "NOTHING", "ACCELERATE"][level.index()],
        }
    }

    /// Reads a label as people type it.
    pub fn parse(self, word: &str) -> Option<Level> {
        match (self, word.trim().to_ascii_lowercase().as_str()) {
            (Self::Steer, "left" | "l") | (Self::Accelerate, "brake" | "b") => Some(Level::Low),
            (Self::Steer, "straight" | "s" | "forward" | "center" | "centre") | (_, "nothing" | "n") => {
                Some(Level::Neutral)
            }
            (Self::Steer, "right" | "r") | (Self::Accelerate, "accelerate" | "a") => Some(Level::High),
            _ => None,
        }
    }

    /// The labels that this axis takes, for messages.
    pub fn choices(self) -> &'static str {
        match self {
            Self::Steer => "LEFT, STRAIGHT or RIGHT",
            Self::Accelerate => "NOTHING, ACCELERATE or BRAKE",
        }
    }
}

/// A position on one axis: left, straight, right, or brake, nothing, accelerate.
/// It is not an output index, because every platform orders its outputs differently.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Level {
    /// Left, or brake.
    Low,
    /// Straight, or nothing.
    Neutral,
    /// Right, or accelerate.
    High,
}

impl Level {
    /// From low to high.
    pub const ALL: [Self; 3] = [Self::Low, Self::Neutral, Self::High];
    /// The low end of steering.
    pub const LEFT: Self = Self::Low;
    /// The middle.
    pub const STRAIGHT: Self = Self::Neutral;
    /// The high end.
    pub const RIGHT: Self = Self::High;

    /// Its place in [`Level::ALL`].
    pub fn index(self) -> usize {
        self as usize
    }

    /// Its mirror image.
    pub fn opposite(self) -> Self {
        Self::ALL[2 - self.index()]
    }

    /// Positive steering is left. Exactly 0° is straight even when `straight_within_deg` is 0.
    pub fn of_steering(steering_deg: f64, straight_within_deg: f64) -> Self {
        if steering_deg == 0.0 || steering_deg.abs() < straight_within_deg {
            Self::STRAIGHT
        } else if steering_deg > 0.0 {
            Self::LEFT
        } else {
            Self::RIGHT
        }
    }
}
