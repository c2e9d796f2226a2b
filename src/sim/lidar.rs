//! What the lidar meets: the scenery, cut through at its height.

use glam::{Vec2, Vec3, Vec3Swizzles};

use super::Pose;
use super::scenery::{Generation, Scenery};

const AHEAD_M: f64 = 0.029;
const HEIGHT_M: f64 = 0.185;
/// It faces backwards, so its sweep starts 30° left of straight ahead and goes anticlockwise.
const FIRST_RAY_DEG: f64 = 30.0;
const SWEEP_DEG: f64 = 300.0;
const RANGE_M: std::ops::Range<f32> = 0.15..12.0;

pub struct Walls(Vec<[Vec2; 2]>);

impl Walls {
    /// Classic's lidar meets what is solid, and Harmonic's what is visible.
    pub fn new(scenery: &Scenery, generation: Generation, floor_m: f64) -> Self {
        let level = (floor_m + HEIGHT_M) as f32;
        let cut = |&[a, b, c]: &[Vec3; 3]| {
            let crossing = [(a, b), (b, c), (c, a)].into_iter().filter(|(p, q)| (p.z > level) != (q.z > level));
            let mut ends = crossing.map(|(p, q)| p.lerp(q, (level - p.z) / (q.z - p.z)).xy());
            Some([ends.next()?, ends.next()?])
        };
        Self(match generation {
            Generation::Classic => scenery.solids.iter().filter_map(cut).collect(),
            Generation::Harmonic => scenery.triangles.iter().filter_map(|triangle| cut(&triangle.corners)).collect(),
        })
    }

    /// The range along each ray. It is infinite where nothing is met.
    pub fn scan<const RAYS: usize>(&self, car: Pose) -> [f32; RAYS] {
        let angle = |ray: usize| (FIRST_RAY_DEG + SWEEP_DEG * ray as f64 / (RAYS - 1) as f64).to_radians();
        let rays: [Vec2; RAYS] = std::array::from_fn(|ray| car.moved(0.0, 0.0, angle(ray)).ahead().as_vec2());
        let (origin, mut ranges) = (car.point(AHEAD_M, 0.0).as_vec2(), [f32::INFINITY; RAYS]);
        for &[from, to] in &self.0 {
            let (start, along) = (from - origin, to - from);
            if start.length() - along.length() > RANGE_M.end {
                continue;
            }
            for (range, ray) in ranges.iter_mut().zip(rays) {
                let scale = 1.0 / ray.perp_dot(along);
                let (distance, share) = (start.perp_dot(along) * scale, start.perp_dot(ray) * scale);
                let meets = (0.0..=1.0).contains(&share) & RANGE_M.contains(&distance) & (distance < *range);
                *range = if meets { distance } else { *range };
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
        let ranges = Walls::new(&scenery, Generation::Classic, 0.0).scan::<6>(Pose::default());
        assert_eq!(
            ranges.map(|range| (range * 1000.0).round()),
            [4000.0, 2000.0, 4000.0, f32::INFINITY, f32::INFINITY, f32::INFINITY]
        );
        assert_eq!(Walls::new(&scenery, Generation::Harmonic, 0.0).scan::<6>(Pose::default()), [f32::INFINITY; 6]);
    }
}
