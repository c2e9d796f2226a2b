//! An object as the cameras and the lidar meet it, and the box and the bot that need no files.

use std::collections::{HashMap, HashSet};

use glam::{Affine3A, IVec3, Vec2, Vec3};

use super::lidar::Outlines;
use super::render::Shape;
use super::scenery::{Finish, Generation, Material, Pattern, Scenery, Triangle};
use super::traffic::{Kind, Thing};
use super::{Pose, World};

/// A mesh with more triangles than this is drawn in less detail, and with each triangle in one colour.
const MOST_TRIANGLES: usize = 100;
/// Its corners are merged in cubes of these sizes, each used from where it looks about four pixels wide.
const CELLS_M: [f32; 3] = [0.015, 0.03, 0.06];
const DISTANCE_PER_CELL: f32 = 32.0;

pub struct Prop {
    /// Each with the distance that it is drawn from, the nearest first.
    shapes: Vec<(f32, Shape)>,
    pub(super) outlines: Outlines,
}

impl Prop {
    /// `model` lies about the origin, and faces along x. A box is put on the floor, but a bot hangs at its own height.
    pub fn new(mut model: Scenery, kind: Kind, world: &World) -> Self {
        let lowest = model.triangles.iter().flat_map(|triangle| triangle.corners).fold(f32::MAX, |z, at| z.min(at.z));
        let lift = if kind == Kind::Bot { 0.0 } else { world.floor_m as f32 - lowest };
        model.triangles.iter_mut().flat_map(|triangle| &mut triangle.corners).for_each(|corner| corner.z += lift);
        let shape =
            |triangles: &[Triangle], is_flat| Shape::of_prop(triangles, &model.materials, &world.stage, is_flat);
        if model.triangles.len() <= MOST_TRIANGLES {
            let outlines = Outlines::new(&model.triangles, world.floor_m);
            return Self { shapes: vec![(0.0, shape(&model.triangles, false))], outlines };
        }
        let simpler = CELLS_M.map(|cell_m| merged(&model.triangles, cell_m));
        let shapes = CELLS_M.iter().zip(&simpler).map(|(cell_m, some)| (cell_m * DISTANCE_PER_CELL, shape(some, true)));
        Self { shapes: shapes.collect(), outlines: Outlines::new(&simpler[0], world.floor_m) }
    }

    pub(super) fn seen_from(&self, distance_m: f32) -> &Shape {
        &self.shapes[self.shapes.partition_point(|(from_m, _)| *from_m <= distance_m).max(1) - 1].1
    }
}

/// The props of one world, by kind.
#[derive(Default)]
pub struct Props(pub HashMap<Kind, Prop>);

impl Props {
    pub fn placed<'a>(&'a self, things: &[Thing]) -> Vec<(&'a Prop, Pose)> {
        things.iter().map(|thing| (&self.0[&thing.kind], thing.pose)).collect()
    }
}

/// Moves the corners in each cube of `cell_m` to their mean, and keeps one of each triangle that is left.
fn merged(triangles: &[Triangle], cell_m: f32) -> Vec<Triangle> {
    let cell = |corner: Vec3| (corner / cell_m).floor().as_ivec3();
    let mut sums: HashMap<IVec3, (Vec3, f32)> = HashMap::new();
    for corner in triangles.iter().flat_map(|triangle| triangle.corners) {
        let (sum, count) = sums.entry(cell(corner)).or_default();
        (*sum, *count) = (*sum + corner, *count + 1.0);
    }
    let mut seen = HashSet::new();
    let moved = |triangle: &Triangle| {
        let mut cells = triangle.corners.map(cell);
        let first = (0..3).min_by_key(|&at| cells[at].to_array())?;
        cells.rotate_left(first);
        let corners @ [a, b, c] = cells.map(|cell| sums[&cell].0 / sums[&cell].1);
        let normal = (b - a).cross(c - a).try_normalize()?;
        seen.insert(cells).then_some(Triangle { corners, normal, ..*triangle })
    };
    triangles.iter().filter_map(moved).collect()
}

/// A material of the simulator's own files, whose ambient colour is its diffuse one. Harmonic takes it as linear light.
pub(super) fn painted(colour: Vec3, generation: Generation) -> Material {
    let encoded = |level: f32| match generation {
        Generation::Classic => level,
        Generation::Harmonic => 1.055 * libm::powf(level, 1.0 / 2.4) - 0.055,
    };
    let pattern = Pattern::plain(colour.to_array().map(|level| (255.0 * encoded(level)).round() as u8));
    Material { pattern, finish: Finish { ambient: Vec3::ONE, ..Finish::default() } }
}

fn add_block(model: &mut Scenery, centre: [f32; 3], size: [f32; 3], material: usize) {
    let place = Affine3A::from_translation(centre.into()) * Affine3A::from_scale(Vec3::from(size) / 2.0);
    for (axis, side) in (0..3).flat_map(|axis| [(axis, 1.0), (axis, -1.0)]) {
        let (normal, across, up) =
            (side * Vec3::AXES[axis], side * Vec3::AXES[(axis + 1) % 3], Vec3::AXES[(axis + 2) % 3]);
        for half in [1.0, -1.0] {
            let corners = [-across - up, across - up, across + up].map(|to| place.transform_point3(normal + half * to));
            model.triangles.push(Triangle { corners, uvs: [Vec2::ZERO; 3], normal, material });
        }
    }
}

/// The plain box, or for a bot, a car of the official one's size and shades.
pub fn own_model(kind: Kind, generation: Generation) -> Scenery {
    let colours = [Vec3::new(0.482, 0.38, 0.309), Vec3::splat(0.156), Vec3::splat(0.1)];
    let mut model =
        Scenery { materials: colours.map(|colour| painted(colour, generation)).into(), ..Scenery::default() };
    if kind != Kind::Bot {
        add_block(&mut model, [0.0; 3], [0.4, 0.3, 0.25], 0);
        return model;
    }
    add_block(&mut model, [0.0, 0.0, 0.075], [0.31, 0.15, 0.08], 1);
    add_block(&mut model, [0.02, 0.0, 0.135], [0.2, 0.11, 0.04], 1);
    add_block(&mut model, [0.07, 0.0, 0.183], [0.075, 0.075, 0.056], 1);
    for (ahead, left) in [(0.082, 0.083), (0.082, -0.083), (-0.082, 0.083), (-0.082, -0.083)] {
        add_block(&mut model, [ahead, left, 0.033], [0.06, 0.03, 0.066], 2);
    }
    model
}
