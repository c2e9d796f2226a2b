//! What the lidar meets: the scenery and the objects, cut through at its height.

use glam::{Vec2, Vec3, Vec3Swizzles};

use super::Pose;
use super::prop::Prop;
use super::scenery::{Generation, Scenery, Triangle};

/// With the car at rest, which is 1.4° nose up.
const AHEAD_M: f64 = 0.0246;
const HEIGHT_M: f64 = 0.185;
/// It faces backwards, so its sweep starts 30° left of straight ahead and goes anticlockwise.
const FIRST_RAY_DEG: f64 = 30.0;
const SWEEP_DEG: f64 = 300.0;
const RANGE_M: std::ops::Range<f32> = 0.15..12.0;

/// The car rests nose up, so its rays rise by this much for each metre ahead.
const RISE: f64 = 0.0244;

fn cut(triangles: impl Iterator<Item = [Vec3; 3]>, height_m: f64) -> Vec<[Vec2; 2]> {
    let level = height_m as f32;
    let cut = |[a, b, c]: [Vec3; 3]| {
        let crossing = [(a, b), (b, c), (c, a)].into_iter().filter(|(p, q)| (p.z > level) != (q.z > level));
        let mut ends = crossing.map(|(p, q)| p.lerp(q, (level - p.z) / (q.z - p.z)).xy());
        Some([ends.next()?, ends.next()?])
    };
    triangles.filter_map(cut).collect()
}

pub(super) struct Outlines {
    /// An object's outline at each centimetre of its height.
    cuts: Vec<Vec<[Vec2; 2]>>,
    /// A ray that goes further ahead than this passes over it.
    reach_m: f32,
}

impl Outlines {
    pub(super) fn new(triangles: &[Triangle], floor_m: f64) -> Self {
        let corners = || triangles.iter().map(|triangle| triangle.corners);
        let top_m = (f64::from(corners().flatten().fold(0.0, |top, corner| corner.z.max(top))) - floor_m).min(1.0);
        let at = |cm: u8| cut(corners(), floor_m + (f64::from(cm) + 0.5) / 100.0);
        Self {
            cuts: (0..((100.0 * top_m).round() as u8).max(1)).map(at).collect(),
            reach_m: ((top_m - HEIGHT_M) / RISE) as f32,
        }
    }
}

pub struct Walls(Vec<[Vec2; 2]>);

impl Walls {
    /// Classic's lidar meets what is solid, and Harmonic's what is visible.
    pub fn new(scenery: &Scenery, generation: Generation, floor_m: f64) -> Self {
        Self(match generation {
            Generation::Classic => cut(scenery.solids.iter().copied(), floor_m + HEIGHT_M),
            Generation::Harmonic => cut(scenery.triangles.iter().map(|triangle| triangle.corners), floor_m + HEIGHT_M),
        })
    }

    /// The range along each ray. It is infinite where nothing is met.
    pub fn scan<const RAYS: usize>(&self, props: &[(&Prop, Pose)], car: Pose) -> [f32; RAYS] {
        let angle = |ray: usize| (FIRST_RAY_DEG + SWEEP_DEG * ray as f64 / (RAYS - 1) as f64).to_radians();
        let rays: [Vec2; RAYS] = std::array::from_fn(|ray| car.moved(0.0, 0.0, angle(ray)).ahead().as_vec2());
        let (origin, mut ranges) = (car.point(AHEAD_M, 0.0).as_vec2(), [f32::INFINITY; RAYS]);
        let forward = rays.map(|ray| ray.dot(car.ahead().as_vec2()));
        let mut meet = |[from, to]: [Vec2; 2], reach_m: f32| {
            let (start, along) = (from - origin, to - from);
            if start.length() - along.length() > RANGE_M.end {
                return;
            }
            for ((range, ray), forward) in ranges.iter_mut().zip(rays).zip(forward) {
                let scale = 1.0 / ray.perp_dot(along);
                let (distance, share) = (start.perp_dot(along) * scale, start.perp_dot(ray) * scale);
                let meets = (0.0..=1.0).contains(&share) & RANGE_M.contains(&distance) & (distance < *range);
                *range = if meets & (distance * forward < reach_m) { distance } else { *range };
            }
        };
        self.0.iter().for_each(|&wall| meet(wall, f32::INFINITY));
        for (Prop { outlines: Outlines { cuts, reach_m }, .. }, pose) in props {
            let height_cm = 100.0 * (HEIGHT_M + RISE * (car.local(pose.at).x - AHEAD_M));
            let (at, ahead) = (pose.at.as_vec2(), pose.ahead().as_vec2());
            for ends in &cuts[(height_cm as usize).min(cuts.len() - 1)] {
                meet(ends.map(|end| at + ahead.rotate(end)), *reach_m);
            }
        }
        ranges
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wall_on_the_left_is_met_by_the_first_half_of_the_sweep() {
        let wall = [Vec3::new(-50.0, 2.0, 0.0), Vec3::new(50.0, 2.0, 0.0), Vec3::new(0.0, 2.0, 1.0)];
        let scenery = Scenery { solids: vec![wall], ..Scenery::default() };
        // Six rays are 60° apart: at 30°, 90° and 150° they meet it 4, 2 and 4 m away.
        let ranges = Walls::new(&scenery, Generation::Classic, 0.0).scan::<6>(&[], Pose::default());
        assert_eq!(
            ranges.map(|range| (range * 1000.0).round()),
            [4000.0, 2000.0, 4000.0, f32::INFINITY, f32::INFINITY, f32::INFINITY]
        );
        assert_eq!(Walls::new(&scenery, Generation::Harmonic, 0.0).scan::<6>(&[], Pose::default()), [f32::INFINITY; 6]);
    }
}
