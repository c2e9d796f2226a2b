//! The simulator's cars: whose motion they have, where their wheels and camera are, and what they can be told.

use serde::{Deserialize, Serialize};

use super::camera::Camera;
use super::scenery::Generation;

/// The simulator's limits on an action, in m/s and degrees.
pub const LEAST_COMMAND: f64 = 0.1;
pub const TOP_COMMAND: f64 = 4.0;
pub const FULL_LOCK_DEG: f64 = 30.0;

/// One of the simulator's three cars, with that simulator's lighting.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Car {
    /// Gazebo Classic's car for metadata versions up to 4.
    Classic,
    /// Gazebo Classic's car for version 5.
    ClassicV5,
    /// Gazebo Harmonic's car, for versions 5 and 6.
    Harmonic,
}

impl Car {
    /// As `--car` spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Classic => "classic",
            Self::ClassicV5 => "classic-v5",
            Self::Harmonic => "harmonic",
        }
    }

    pub(crate) fn generation(self) -> Generation {
        if self == Self::Harmonic { Generation::Harmonic } else { Generation::Classic }
    }

    /// The time between frames.
    pub(crate) fn step_s(self) -> f64 {
        if self == Self::Harmonic { 0.066 } else { 1.0 / 15.0 }
    }
}

/// The body that a model's metadata version is given.
#[derive(Clone, Copy, Debug)]
pub struct Body {
    /// Of the front left wheel, ahead and to the left of the car's centre.
    wheel_m: [f64; 2],
    camera: Camera,
    /// The command that gives the recorded cars this body's speed, for each m/s of an action.
    gearing: f64,
    top_command: f64,
}

impl Default for Body {
    /// That of versions 3 and later.
    fn default() -> Self {
        Self { wheel_m: [0.082, 0.08], camera: Camera::SIMULATOR, gearing: 1.0, top_command: TOP_COMMAND }
    }
}

impl Body {
    pub fn of(metadata_version: f64) -> Self {
        /// The recorded cars roll this much faster than they are told to.
        const OVERRUN: f64 = 1.03;
        // The simulator turns a speed into a rate for wheels of the wrong size. The real ones are 0.03 m, up to 100 rad/s.
        let early = |assumed_radius_m: f64| Self {
            wheel_m: [0.0975, 0.06],
            camera: Camera { ahead_m: 0.1025, height_m: 0.164, pitch_down_deg: 15.0, ..Camera::SIMULATOR },
            gearing: 0.03 / assumed_radius_m / OVERRUN,
            top_command: 3.0 / OVERRUN,
        };
        match metadata_version {
            ..2.0 => early(0.1),
            ..3.0 => early(0.0277),
            _ => Self::default(),
        }
    }

    /// Each is ahead and to the left of the car's centre.
    pub fn wheels_m(&self) -> [[f64; 2]; 4] {
        let [ahead, left] = self.wheel_m;
        [[ahead, left], [ahead, -left], [-ahead, left], [-ahead, -left]]
    }

    /// On a floor at this height.
    pub fn camera(&self, floor_m: f64) -> Camera {
        Camera { height_m: self.camera.height_m + floor_m, ..self.camera }
    }

    /// Limits an action as the simulator does.
    pub fn command(&self, steering_deg: f64, speed: f64) -> Command {
        let speed = (speed.clamp(LEAST_COMMAND, TOP_COMMAND) * self.gearing).min(self.top_command);
        Command { steering_deg: steering_deg.clamp(-FULL_LOCK_DEG, FULL_LOCK_DEG), speed }
    }
}

/// What the wheels are told.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Command {
    pub steering_deg: f64,
    pub speed: f64,
}
