//! The car's pinhole camera.

use glam::{DVec2, Vec3};

use super::Pose;

/// Each stereo camera is this far from the car's centre line.
pub const STEREO_OFFSET_M: f64 = 0.03;
const HORIZONTAL_FOV_RAD: f32 = 1.13;

/// A camera on the car.
#[derive(Clone, Copy, Debug)]
pub struct Camera {
    pub(crate) width: usize,
    pub(crate) height: usize,
    /// Above the floor at z = 0.
    pub(crate) height_m: f64,
    pub(crate) pitch_down_deg: f64,
    /// From the car's centre.
    pub(crate) ahead_m: f64,
    pub(crate) left_m: f64,
}

/// A camera in a world. The ray through the point x, y pixels right of and below the picture's middle is
/// `forward + x · right + y · down`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct View {
    pub eye: Vec3,
    pub forward: Vec3,
    pub right: Vec3,
    pub down: Vec3,
}

impl Camera {
    /// The DeepRacer simulator's. It is mounted 15° down, but the car rests 1.4° nose up.
    pub const SIMULATOR: Self =
        Self { width: 160, height: 120, height_m: 0.1328, pitch_down_deg: 13.6, ahead_m: 0.1421, left_m: 0.0 };

    /// In pixels.
    pub(crate) fn focal_length(&self) -> f32 {
        self.width as f32 / 2.0 / libm::tanf(HORIZONTAL_FOV_RAD / 2.0)
    }

    pub(crate) fn view(&self, car: Pose) -> View {
        let (ahead, pitch) = (car.ahead(), DVec2::from_angle(-self.pitch_down_deg.to_radians()));
        let (forward, right) = ((ahead * pitch.x).extend(pitch.y).as_vec3(), -ahead.perp().extend(0.0).as_vec3());
        let (eye, focal_length) =
            (car.point(self.ahead_m, self.left_m).extend(self.height_m).as_vec3(), self.focal_length());
        View { eye, forward, right: right / focal_length, down: forward.cross(right) / focal_length }
    }
}

impl View {
    #[inline(always)]
    pub(crate) fn ray(&self, x: f32, y: f32) -> Vec3 {
        self.forward + x * self.right + y * self.down
    }

    /// `along · ray(x, y)`, as its factors of x, y and 1.
    #[inline(always)]
    pub(crate) fn across_picture(&self, along: Vec3) -> Vec3 {
        Vec3::new(along.dot(self.right), along.dot(self.down), along.dot(self.forward))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_middle_of_the_picture_and_the_horizon_are_where_trigonometry_puts_them() {
        let view = Camera::SIMULATOR.view(Pose::default());
        // 0.1328 m / tan 13.6°
        assert!((view.eye.z * view.forward.x / -view.forward.z - 0.548_93).abs() < 1e-4);
        // 80 · tan 13.6° / tan 0.565
        assert!(view.ray(0.0, -30.6).z > 0.0 && view.ray(0.0, -30.5).z < 0.0 && view.ray(10.0, 0.0).y < 0.0);
    }
}
