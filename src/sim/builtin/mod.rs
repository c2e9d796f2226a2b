//! Tracks that need no files: any route, dressed in one of six looks.

mod layouts;
mod looks;

use std::sync::Arc;

use glam::{DVec2, Vec2, Vec3, Vec3Swizzles};

pub use self::layouts::{LAYOUTS, Layout};
use self::looks::{BACKDROP_M, Backdrop, FLOOR_PERIOD_M, Surface, hash};
pub use self::looks::{LOOKS, Look};
use super::Pose;
use super::route::{Line, Route};
use super::scenery::{Finish, Generation, Light, Material, Pattern, Scenery, Source, Triangle};
use super::texture::linear;

const BORDER_WIDTH_M: f64 = 0.06;
const DASH_WIDTH_M: f64 = 0.028;
/// The length of a dash or a kerbstone, and of the gap after it.
const DASH_M: f64 = 0.05;
const KERB_M: f64 = 0.25;
/// Each layer of the floor lies this far above the last.
const LAYER_M: f32 = 0.0004;
const BARRIER_HEIGHT_M: f32 = 1.2;
const LAMP_HEIGHT_M: f64 = 0.6;

/// The pose `length` further along a line of constant curvature, which is one over the radius.
pub fn follow(start: Pose, curvature: f64, length: f64) -> Pose {
    if curvature == 0.0 {
        return start.moved(length, 0.0, 0.0);
    }
    let (sin, cos) = libm::sincos(curvature * length);
    start.moved(sin / curvature, (1.0 - cos) / curvature, curvature * length)
}

/// A rectangle of walls.
#[derive(Clone, Debug)]
pub struct Room {
    /// Its middle, and the direction of its walls and of the floor's pattern.
    pub middle: Pose,
    pub half_size_m: DVec2,
    /// Where a polished floor has lamps to reflect.
    pub lamps: Vec<DVec2>,
}

/// A track with walls all round it.
pub fn scenery_around(route: &Route, look: &Look, generation: Generation) -> Scenery {
    let [low, high] = route.bounds();
    let middle = Pose { at: low.midpoint(high), heading_rad: 0.0 };
    let half_size_m = (high - low) / 2.0 + (look.room_m[0] + look.room_m[1] - route.width()).max(1.0) / 2.0;
    let lamps = [(0.9, 0.0), (-0.9, 0.5), (0.0, -0.9)].map(|place| middle.at + half_size_m * DVec2::from(place));
    scenery(route, look, &Room { middle, half_size_m, lamps: lamps.into() }, generation)
}

struct Builder<'a> {
    scenery: Scenery,
    room: &'a Room,
}

impl Builder<'_> {
    fn material(&mut self, pattern: Arc<Pattern>, finish: Finish) -> usize {
        self.scenery.materials.push(Material { pattern, finish });
        self.scenery.materials.len() - 1
    }

    fn quad(&mut self, corners: [Vec3; 4], uvs: [Vec2; 4], normal: Vec3, material: usize) {
        for mut order in [[0, 1, 2], [0, 2, 3]] {
            let [a, b, c] = order.map(|at| corners[at]);
            if (b - a).cross(c - a).dot(normal) < 0.0 {
                order.reverse();
            }
            let (corners, uvs) = (order.map(|at| corners[at]), order.map(|at| uvs[at]));
            self.scenery.triangles.push(Triangle { corners, uvs, normal, material });
        }
    }

    fn floor(&mut self, corners: [DVec2; 4], layer: u8, material: usize) {
        let uvs = corners.map(|corner| self.room.middle.local(corner).as_vec2() / FLOOR_PERIOD_M);
        self.quad(corners.map(|corner| corner.as_vec2().extend(f32::from(layer) * LAYER_M)), uvs, Vec3::Z, material);
    }

    /// Marks of `length` along a line, with gaps as long.
    fn marks(&mut self, line: &Line, length: f64, width: f64, material: usize) {
        for mark in 0..(line.length() / length / 2.0) as u32 {
            let [from, to] = [0.0, 1.0].map(|end| line.pose((2.0 * f64::from(mark) + end) * length));
            let half = width / 2.0;
            self.floor(
                [from.point(0.0, half), from.point(0.0, -half), to.point(0.0, -half), to.point(0.0, half)],
                3,
                material,
            );
        }
    }

    /// It faces to the left of the way from `from` to `to`.
    fn wall(&mut self, [from, to]: [Vec2; 2], height: f32, material: usize) {
        let corners = [from.extend(0.0), to.extend(0.0), to.extend(height), from.extend(height)];
        let along = (to - from).normalize();
        let uvs = corners.map(|corner| Vec2::new(corner.xy().dot(along), -corner.z) / Vec2::from(BACKDROP_M));
        self.quad(corners, uvs, along.perp().extend(0.0), material);
        self.scenery.solids.extend([[corners[0], corners[1], corners[2]], [corners[0], corners[2], corners[3]]]);
    }

    fn backdrop(&mut self, backdrop: Backdrop, corners: [DVec2; 4]) {
        let indoors = Finish { ambient: Vec3::ONE, ..Finish::default() };
        let materials = match backdrop {
            Backdrop::Barriers(colour) => {
                vec![self.material(Pattern::plain(colour), Finish { ambient: Vec3::splat(0.5), ..indoors })]
            }
            Backdrop::Room(colour) => vec![self.material(Surface::Room(colour).pattern(), indoors)],
            Backdrop::Skyline => [[16, 22, 13], [40, 42, 48], [70, 72, 80]]
                .map(|colour| self.material(Pattern::plain(colour), indoors))
                .into(),
        };
        for side in 0..4 {
            let [from, to] = [side, (side + 1) % 4].map(|at| corners[at].as_vec2());
            match backdrop {
                Backdrop::Barriers(_) => self.wall([from, to], BARRIER_HEIGHT_M, materials[0]),
                Backdrop::Room(_) => self.wall([from, to], BACKDROP_M[1], materials[0]),
                Backdrop::Skyline => {
                    let blocks = (from.distance(to) / 0.8).ceil();
                    for block in 0..blocks as i64 {
                        let ends = [block, block + 1].map(|at| from.lerp(to, at as f32 / blocks));
                        match hash(block, side as i64) {
                            kind if kind > 0.2 => self.wall(ends, 2.2 * kind, materials[1 + block as usize % 2]),
                            kind => self.wall(ends, 0.4 + 0.15 * kind, materials[0]),
                        }
                    }
                }
            }
        }
    }
}

/// It is lit as the official worlds are, by the sun and by a lamp far overhead.
pub fn scenery(route: &Route, look: &Look, room: &Room, generation: Generation) -> Scenery {
    let mut built = Builder { scenery: Scenery::default(), room };
    let polish = Finish { specular: Vec3::splat(f32::from(look.glare)), shininess: 30.0, ..Finish::default() };
    let [field, road] = [look.field, look.road].map(|surface| built.material(surface.pattern(), polish));
    let [border, dash] = [look.border, look.dash].map(|colour| built.material(Pattern::plain(colour), polish));
    let corners = [(1.0, 1.0), (-1.0, 1.0), (-1.0, -1.0), (1.0, -1.0)]
        .map(|(ahead, left)| room.middle.point(ahead * room.half_size_m.x, left * room.half_size_m.y));
    built.floor(corners, 0, field);
    built.backdrop(look.backdrop, corners);

    let inset = |row: &[DVec2; 3], side: usize, by: f64| row[side].move_towards(row[0], by);
    for [from, to] in route.rows.array_windows() {
        if look.road != look.field {
            built.floor([from[1], from[2], to[2], to[1]], 1, road);
        }
        for side in [1, 2] {
            built.floor(
                [from[side], inset(from, side, BORDER_WIDTH_M), inset(to, side, BORDER_WIDTH_M), to[side]],
                2,
                border,
            );
        }
    }
    built.marks(&route.centre, DASH_M, DASH_WIDTH_M, dash);
    if let Some(colour) = look.kerb {
        let kerb = built.material(Pattern::plain(colour), polish);
        for side in [1, 2] {
            let line = Line::new(route.rows.iter().map(|row| inset(row, side, 0.02)).collect());
            built.marks(&line, KERB_M, 0.04, kerb);
        }
    }

    let point = |at: DVec2, height: f64, diffuse: f32, specular: f32| Light {
        source: Source::Point { at: at.extend(height).as_vec3(), falloff: Vec3::new(0.4, 0.01, 0.0), range_m: 50.0 },
        diffuse: Vec3::splat(diffuse),
        specular: Vec3::splat(specular),
    };
    let lamps = room.lamps.iter().filter(|_| look.glare).map(|&at| point(at, LAMP_HEIGHT_M, 0.0, 0.2));
    let dimming = if generation == Generation::Harmonic { look.light.map(linear) } else { look.light };
    let dimmed = |light: Light| Light { diffuse: light.diffuse * dimming, specular: light.specular * dimming, ..light };
    Scenery {
        lights: [Light::sun(generation), point(room.middle.at, 15.0, 0.225, 0.1)]
            .into_iter()
            .chain(lamps)
            .map(dimmed)
            .collect(),
        ambient: 0.5 * dimming,
        sky: matches!(look.backdrop, Backdrop::Skyline),
        ..built.scenery
    }
}
