//! What a real car and floor do that the simulator's don't. Each trial draws its own.
//!
//! docs/reference.md gives the ranges and their reasons.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde::{Deserialize, Serialize};

use super::lens::Lens;

/// Which of a real race's troubles a lap has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Condition {
    /// Only the physical car's steering and throttle.
    None,
    /// A darker, brighter or hazier picture.
    Exposure,
    /// Lamps that shine off the floor, and move as the car turns.
    Glare,
    /// The surroundings, mirrored in the floor.
    Reflections,
    /// Dark patches on the floor.
    Shadows,
    /// The floor's grain.
    Texture,
    /// A soft picture.
    Blur,
    /// The sensor's noise.
    Noise,
    /// A camera that looks up or down.
    Pitch,
    /// Steering that pulls to one side.
    Trim,
    /// More or less grip.
    Grip,
    /// A longer time from a frame to its command.
    Delay,
    /// Every one at once.
    All,
}

impl Condition {
    pub(crate) const EACH: [Self; 13] = {
        use Condition::*;
        [None, Exposure, Glare, Reflections, Shadows, Texture, Blur, Noise, Pitch, Trim, Grip, Delay, All]
    };

    /// As the tables spell it.
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

/// One trial's draw. By default nothing is changed.
#[derive(Clone, Copy, Debug, Default)]
pub struct Conditions {
    pub lens: Option<Lens>,
    pub pitch_down_deg: f64,
    pub trim_deg: f64,
    /// As a share of the car's own.
    pub grip_lost: f64,
    pub delay_s: Option<f64>,
}

impl Conditions {
    /// A condition has the same value alone as it has among the others.
    pub fn draw(seed: u64, wanted: Condition) -> Self {
        use Condition::*;
        let mut random = ChaCha8Rng::seed_from_u64(!seed);
        let layout = random.random();
        let mut draw = |condition: Condition, low: f64, high: f64| {
            Some(random.random_range(low..high)).filter(|_| wanted == condition || wanted == All).unwrap_or_default()
        };
        let lens = Lens {
            layout,
            mean_level: Some(draw(Exposure, 70.0, 180.0) as f32).filter(|&level| level > 0.0),
            haze: draw(Exposure, 0.0, 40.0) as f32,
            glare: draw(Glare, 0.0, 0.9) as f32,
            reflection: draw(Reflections, 0.0, 0.4) as f32,
            shadow: draw(Shadows, 0.0, 0.5) as f32,
            grain: draw(Texture, 0.0, 0.25) as f32,
            blur: draw(Blur, 0.0, 2.0) as usize,
            noise: draw(Noise, 0.0, 6.0) as f32,
        };
        Self {
            lens: Some(lens),
            pitch_down_deg: draw(Pitch, -3.0, 3.0),
            trim_deg: draw(Trim, -3.0, 3.0),
            grip_lost: draw(Grip, -0.1, 0.35),
            delay_s: Some(draw(Delay, 0.02, 0.1)).filter(|&delay_s| delay_s > 0.0),
        }
    }
}
