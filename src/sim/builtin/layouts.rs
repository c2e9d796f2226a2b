//! The shapes of the built-in tracks. Each is a polygon whose corners are rounded off.

use glam::DVec2;

use crate::sim::Pose;
use crate::sim::route::Route;

/// The most that a bend turns between two rows of a route.
const MAX_TURN_RAD: f64 = 0.13;

#[derive(Debug)]
pub struct Layout {
    pub name: &'static str,
    /// The place of its usual look in [`LOOKS`](super::LOOKS).
    pub look: usize,
    width_m: f64,
    /// x, y and the radius of the bend there, anticlockwise.
    corners: &'static [[f64; 3]],
}

/// The official tracks are 0.76 or 1.07 m wide, and their tightest bends have a radius of about 0.6 m.
pub static LAYOUTS: [Layout; 4] = [
    Layout {
        name: "bean",
        look: 0,
        width_m: 0.76,
        corners: &[[0.0, 0.0, 1.0], [5.4, 0.0, 0.9], [5.4, 3.2, 0.8], [2.7, 1.9, 1.4], [0.0, 3.2, 0.8]],
    },
    Layout {
        name: "boot",
        look: 1,
        width_m: 1.07,
        corners: &[
            [0.0, 0.0, 1.0],
            [5.2, 0.0, 1.0],
            [5.2, 2.1, 1.0],
            [2.1, 2.1, 0.9],
            [2.1, 4.2, 1.0],
            [0.0, 4.2, 1.0],
        ],
    },
    Layout {
        name: "arrow",
        look: 1,
        width_m: 1.07,
        corners: &[[0.0, 0.0, 0.9], [3.2, 0.7, 2.5], [6.4, -0.4, 0.85], [4.2, 4.0, 1.3], [0.0, 3.0, 1.2]],
    },
    Layout {
        name: "wave",
        look: 0,
        width_m: 0.76,
        corners: &[
            [0.0, 0.0, 0.8],
            [6.0, 0.0, 0.75],
            [6.0, 2.2, 0.9],
            [4.4, 2.8, 1.0],
            [3.0, 1.7, 1.0],
            [1.4, 2.8, 0.9],
            [0.0, 2.2, 0.8],
        ],
    },
];

impl Layout {
    /// It starts where the first bend ends.
    pub fn route(&self) -> Route {
        let corner = |at: usize| DVec2::from_slice(&self.corners[at % self.corners.len()]);
        let mut poses = Vec::new();
        for at in 1..=self.corners.len() {
            let (before, after) = (corner(at) - corner(at - 1), corner(at + 1) - corner(at));
            let (turn, radius) = (before.angle_to(after), self.corners[at % self.corners.len()][2]);
            let entry = Pose { at: corner(at), heading_rad: before.to_angle() }.moved(
                -radius * libm::tan(turn.abs() / 2.0),
                0.0,
                0.0,
            );
            let pieces = (turn.abs() / MAX_TURN_RAD).ceil();
            let along = |piece: u32| {
                super::follow(entry, turn.signum() / radius, radius * turn.abs() * f64::from(piece) / pieces)
            };
            poses.extend((0..=pieces as u32).map(along));
        }
        poses.insert(0, poses[poses.len() - 1]);
        Route::along(poses, self.width_m)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_layout_is_a_smooth_loop_with_bends_both_ways() {
        for layout in &LAYOUTS {
            let route = layout.route();
            let turns: Vec<f64> =
                route.centre.points.array_windows().map(|[a, b, c]| (b - a).angle_to(c - b)).collect();
            let rightwards: f64 = turns.iter().filter(|turn| **turn < 0.0).sum();
            assert!(route.closed && rightwards < -0.4, "{}: {rightwards}", layout.name);
            assert!(turns.iter().all(|turn| turn.abs() <= MAX_TURN_RAD + 1e-9), "{}", layout.name);
            assert!(
                route
                    .lanes
                    .iter()
                    .flat_map(|lane| &lane.points[1..lane.points.len() - 1])
                    .all(|&point| route.contains(point))
            );
        }
    }
}
