//! Single pictures of the built-in looks, from the renderer that laps are driven with.

pub use crate::sim::Pose;
pub use crate::sim::builtin::{LOOKS, Look};
pub use crate::sim::camera::Camera;
use crate::sim::render::{RENDERER, Stage};

/// A stretch of track in a room.
pub struct Scene(pub(super) Stage);

impl Scene {
    /// The picture from a car at `pose`.
    pub fn render(&self, camera: &Camera, pose: Pose) -> image::RgbImage {
        RENDERER.with_borrow_mut(|renderer| renderer.draw(&self.0, &[], camera, pose).image())
    }
}
