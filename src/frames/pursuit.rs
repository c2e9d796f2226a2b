//! Labels from geometry: the way that a car must steer to reach the centre line a little further on.

use glam::DVec2;
use rand::RngExt;
use rand_chacha::ChaCha8Rng;

use crate::policy::Level;
use crate::sim::Pose;
use crate::sim::route::Route;

const WHEELBASE_M: f64 = 0.165;
const LOOKAHEAD_M: f64 = 0.75;
/// Between these angles either answer is reasonable, so no frame falls there.
const AMBIGUOUS_DEG: std::ops::Range<f64> = 2.5..8.0;
/// The car's own steering limit.
const MAX_STEERING_DEG: f64 = 30.0;

/// The angle that takes `car` through `target` on an arc. Positive is left.
fn steering_deg(car: Pose, target: DVec2) -> f64 {
    let target = car.local(target);
    libm::atan(2.0 * WHEELBASE_M * target.y / target.length_squared()).to_degrees()
}

/// The right direction for a car that is `along` metres down the route. `None` where it is not clear.
pub(super) fn direction(route: &Route, along: f64, car: Pose) -> Option<Level> {
    let further = along + LOOKAHEAD_M;
    let target = route.centre.pose(if route.closed { further % route.centre.length() } else { further });
    let angle = steering_deg(car, target.at);
    let is_clear = !AMBIGUOUS_DEG.contains(&angle.abs()) && angle.abs() <= MAX_STEERING_DEG;
    is_clear.then(|| Level::of_steering(angle, AMBIGUOUS_DEG.start))
}

/// A pose near the centre line, and roughly along it.
pub(super) fn stray(route: &Route, along: f64, rng: &mut ChaCha8Rng) -> Pose {
    route.centre.pose(along).moved(0.0, rng.random_range(-0.26..0.26) * route.width(), rng.random_range(-0.3..0.3))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sim::builtin::follow;

    #[test]
    fn on_the_line_in_a_bend_it_gives_the_bends_own_angle() {
        // atan(0.165 m / 1 m)
        assert!((steering_deg(Pose::default(), follow(Pose::default(), 1.0, 0.75).at) - 9.369385).abs() < 1e-5);
        // atan(2 · 0.165 · −0.25 / (0.75² + 0.25²))
        assert!((steering_deg(Pose::default(), DVec2::new(0.75, -0.25)) + 7.519567).abs() < 1e-5);
    }
}
