//! A pinhole camera above a flat floor.

/// A pinhole camera on the car.
#[derive(Clone, Copy, Debug)]
pub struct Camera {
    pub(crate) width: u32,
    pub(crate) height: u32,
    pub(crate) horizontal_fov_rad: f64,
    pub(crate) height_m: f64,
    pub(crate) pitch_down_rad: f64,
}

/// A line of sight, in the car's frame.
#[derive(Clone, Copy, Debug)]
pub struct Ray {
    pub ahead: f64,
    pub left: f64,
    pub up: f64,
}

impl Camera {
    /// The DeepRacer simulator's.
    pub const SIMULATOR: Self =
        Self { width: 160, height: 120, horizontal_fov_rad: 1.13, height_m: 0.16, pitch_down_rad: 15f64.to_radians() };

    /// In pixels.
    pub fn focal_length(&self) -> f64 {
        f64::from(self.width) / 2.0 / libm::tan(self.horizontal_fov_rad / 2.0)
    }

    /// Gives the ray through a point of the picture, measured in pixels from its top left corner.
    pub fn rays(&self) -> impl Fn(f64, f64) -> Ray + use<> {
        let (sin, cos) = libm::sincos(self.pitch_down_rad);
        let (scale, centre) = (1.0 / self.focal_length(), [self.width, self.height].map(|size| f64::from(size) / 2.0));
        move |x, y| {
            let (left, up) = ((centre[0] - x) * scale, (centre[1] - y) * scale);
            Ray { ahead: cos + up * sin, left, up: up * cos - sin }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_middle_of_the_picture_and_the_horizon_are_where_trigonometry_puts_them() {
        let ray = Camera::SIMULATOR.rays();
        // 0.16 m / tan 15°
        let middle = ray(80.0, 60.0);
        assert!((0.16 * middle.ahead / -middle.up - 0.59713).abs() < 1e-5);
        // 60 − 80 · tan 15° / tan 0.565
        assert!(ray(80.0, 26.1).up > 0.0 && ray(80.0, 26.3).up < 0.0);
    }
}
