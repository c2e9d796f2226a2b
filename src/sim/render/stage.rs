//! Scenery arranged for drawing: everything that does not depend on where the camera is.

use std::collections::HashMap;
use std::sync::Arc;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f32x8};
use glam::{Mat3, Vec2, Vec3, Vec4};
use rayon::prelude::*;

use super::lanes::{LANES, Triples};
use super::light::{Lighting, light};
use super::sample::Spots;
use crate::sim::camera::Camera;
use crate::sim::route::Route;
use crate::sim::scenery::{Finish, Generation, Material, Pattern, Scenery, Triangle};
use crate::sim::texture::Texture;

/// Triangles in a cluster.
pub(super) const CLUSTER: usize = 16;
/// Clusters in a district.
pub(super) const DISTRICT: usize = 8;
/// The nearest that the floor comes into view.
const NEAREST_M: f32 = 0.15;
/// A prop's colours are worked out for this many headings.
const HEADINGS: usize = 16;

#[derive(Clone, Copy)]
pub(super) struct Ball {
    pub centre: Vec3,
    pub radius: f32,
}

impl Ball {
    fn around(triangles: &[&Triangle]) -> Self {
        let corners = || triangles.iter().flat_map(|triangle| triangle.corners);
        let centre = corners().fold(Vec3::MAX, Vec3::min).midpoint(corners().fold(Vec3::MIN, Vec3::max));
        Self { centre, radius: corners().map(|corner| corner.distance_squared(centre)).fold(0.0, f32::max).sqrt() }
    }
}

/// Neighbouring triangles, which are passed over together when out of view.
pub(super) struct Cluster {
    pub bounds: Ball,
    /// By corner, axis and triangle. Unused places hold triangles of no size.
    pub corners: [[[f32; CLUSTER]; 3]; 3],
}

/// What shading needs of a triangle.
pub(super) struct Face {
    /// A corner, and the place in the texture there.
    pub anchor: Vec3,
    pub uv: Vec2,
    /// How u and v change with position.
    pub uv_gradients: [Vec3; 2],
    pub normal: Vec3,
    pub material: u32,
    /// Faces with one number lie in one plane and have one finish, so they are lit alike.
    pub light_group: u32,
}

/// Triangles that stand or move together.
pub struct Shape {
    pub(super) bounds: Ball,
    pub(super) districts: Vec<Ball>,
    pub(super) clusters: Vec<Cluster>,
    /// For each heading and cluster, each triangle's mean colour under the lights, at five bits a channel.
    colours: Vec<Vec<[u16; CLUSTER]>>,
    /// Whether all its triangles are drawn in those colours, and not only the ones that look tiny.
    pub(super) is_flat: bool,
    pub(super) faces: Vec<Face>,
    pub(super) materials: Vec<(Arc<Texture>, Finish)>,
}

pub struct Stage {
    pub(super) shape: Shape,
    pub(super) lighting: Lighting,
    /// Of the route, at a camera's height.
    middle: Vec3,
}

fn gradients(triangle: &Triangle) -> [Vec3; 2] {
    let ([a, b, c], [at_a, at_b, at_c]) = (triangle.corners, triangle.uvs);
    let normal = (b - a).cross(c - a);
    let duals = [(c - a).cross(normal), normal.cross(b - a)].map(|dual| dual / normal.length_squared());
    [0, 1].map(|axis| duals[0] * (at_b - at_a)[axis] + duals[1] * (at_c - at_a)[axis])
}

/// Size counts as a fourth direction, so that one huge triangle does not keep many small ones in view.
fn place(Triangle { corners: [a, b, c], .. }: &Triangle) -> Vec4 {
    ((a + b + c) / 3.0).extend((a.max(*b).max(*c) - a.min(*b).min(*c)).max_element())
}

/// Orders triangles by halving the extent of their places again and again, so that each cluster and district is compact.
fn gather(triangles: &mut [(Vec4, &Triangle)]) {
    if triangles.len() <= CLUSTER {
        return;
    }
    let places = || triangles.iter().map(|triangle| triangle.0);
    let axis = (places().fold(Vec4::MIN, Vec4::max) - places().fold(Vec4::MAX, Vec4::min)).max_position();
    let unit = if triangles.len() > CLUSTER * DISTRICT { CLUSTER * DISTRICT } else { CLUSTER };
    let half = (triangles.len() / 2).next_multiple_of(unit);
    triangles.select_nth_unstable_by(half, |a, b| a.0.as_ref()[axis].total_cmp(&b.0.as_ref()[axis]));
    let (low, high) = triangles.split_at_mut(half);
    gather(low);
    gather(high);
}

impl Stage {
    /// Detail that can't be made out from near the `route` is left out, to save memory.
    pub fn new(scenery: &Scenery, route: &Route, generation: Generation) -> Self {
        let spacing = route.centre.length() / 64.0;
        let viewpoints: Vec<Vec3> =
            (0..=64).map(|at| route.centre.pose(f64::from(at) * spacing).at.extend(0.0).as_vec3()).collect();
        let nearest_m = |Ball { centre, radius }: Ball| {
            let nearest = viewpoints.iter().map(|point| point.distance_squared(centre)).fold(f32::MAX, f32::min).sqrt();
            nearest - radius - (spacing + route.width()) as f32
        };
        let middle = route.bounds()[0].midpoint(route.bounds()[1]).extend(Camera::SIMULATOR.height_m).as_vec3();
        let (mut shape, triangles) = Shape::new(&scenery.triangles, &scenery.materials, generation, &nearest_m);
        let lighting = Lighting::new(scenery, generation);
        shape.add_colours(triangles.into_iter().copied(), &lighting, middle);
        Self { shape, lighting, middle }
    }
}

impl Shape {
    /// A thing that may stand anywhere on a `stage`. Its mean colours are those that it has in the middle.
    pub fn of_prop(triangles: &[Triangle], materials: &[Material], stage: &Stage, is_flat: bool) -> Self {
        let (mut shape, triangles) = Self::new(triangles, materials, stage.lighting.generation, &|_| 0.0);
        for heading in 0..HEADINGS {
            let turn = Mat3::from_rotation_z(std::f32::consts::TAU * heading as f32 / HEADINGS as f32);
            let placed = triangles.iter().map(|triangle| Triangle {
                corners: triangle.corners.map(|corner| turn * corner + stage.middle.with_z(0.0)),
                normal: turn * triangle.normal,
                ..**triangle
            });
            // From behind, which is how a car mostly sees it.
            shape.add_colours(placed, &stage.lighting, stage.middle - turn * Vec3::X);
        }
        Self { is_flat, ..shape }
    }

    pub(super) fn colours(&self, heading_rad: f64) -> &[[u16; CLUSTER]] {
        let turns = (heading_rad / std::f64::consts::TAU).rem_euclid(1.0);
        &self.colours[(turns * self.colours.len() as f64).round() as usize % self.colours.len()]
    }

    fn add_colours(&mut self, triangles: impl Iterator<Item = Triangle>, lighting: &Lighting, eye: Vec3) {
        let mut colours = vec![[0; CLUSTER]; self.clusters.len()];
        for (colour, triangle) in colours.as_flattened_mut().iter_mut().zip(triangles) {
            let material = &self.materials[triangle.material];
            *colour = dispatch!(Level::new(), simd => mean_colour(simd, &triangle, material, lighting, eye));
        }
        self.colours.push(colours);
    }

    /// With no colours yet. Also gives the triangles in their new order. `nearest_m` says how near a camera can come.
    fn new<'a>(
        triangles: &'a [Triangle],
        materials: &[Material],
        generation: Generation,
        nearest_m: &dyn Fn(Ball) -> f32,
    ) -> (Self, Vec<&'a Triangle>) {
        let has_area = |triangle: &&Triangle| gradients(triangle).iter().all(|gradient| gradient.is_finite());
        let mut placed = Vec::from_iter(triangles.iter().filter(has_area).map(|triangle| (place(triangle), triangle)));
        gather(&mut placed);
        let triangles = Vec::from_iter(placed.iter().map(|placed| placed.1));

        let (mut groups, mut last) = (HashMap::new(), None);
        let mut face = |triangle: &Triangle| {
            let Triangle { corners: [anchor, ..], uvs: [uv, ..], normal, material } = *triangle;
            let Finish { ambient, specular, shininess } = materials[material].finish;
            let plane = ((normal * 100.0).round().as_ivec3(), (normal.dot(anchor) * 10.0).round() as i32);
            let light_group = match last {
                Some((key, group)) if key == (plane, material) => group,
                _ => {
                    let finish = [ambient, specular].map(|colour| (colour * 1000.0).as_ivec3());
                    let next = groups.len() as u32;
                    *groups.entry((plane, finish, shininess.to_bits())).or_insert(next)
                }
            };
            last = Some(((plane, material), light_group));
            Face { anchor, uv, uv_gradients: gradients(triangle), normal, material: material as u32, light_group }
        };
        let cluster = |triangles: &[&Triangle]| {
            let coordinate = |corner: usize, axis: usize| {
                std::array::from_fn(|at| triangles.get(at).map_or(0.0, |triangle| triangle.corners[corner][axis]))
            };
            let corners = std::array::from_fn(|corner| std::array::from_fn(|axis| coordinate(corner, axis)));
            Cluster { bounds: Ball::around(triangles), corners }
        };
        let clusters: Vec<Cluster> = triangles.chunks(CLUSTER).map(cluster).collect();
        let faces: Vec<Face> = triangles.iter().map(|triangle| face(triangle)).collect();
        let shape = Self {
            bounds: Ball::around(&triangles),
            districts: triangles.chunks(CLUSTER * DISTRICT).map(Ball::around).collect(),
            materials: textured(materials, &clusters, &faces, nearest_m, generation),
            colours: Vec::new(),
            is_flat: false,
            clusters,
            faces,
        };
        (shape, triangles)
    }
}

/// From eight places spread over the triangle, as seen from `eye`.
#[inline(always)]
fn mean_colour<S: Simd>(
    simd: S,
    Triangle { corners, uvs: [a, b, c], normal, .. }: &Triangle,
    (texture, finish): &(Arc<Texture>, Finish),
    lighting: &Lighting,
    eye: Vec3,
) -> u16 {
    let to_b = f32x8::load_array(simd, [0.11, 0.11, 0.11, 0.44, 0.44, 0.78, 0.23, 0.45]);
    let to_c = f32x8::load_array(simd, [0.11, 0.44, 0.78, 0.11, 0.45, 0.11, 0.45, 0.22]);
    let places = [to_b * (b - a).x + to_c * (c - a).x + a.x, to_b * (b - a).y + to_c * (c - a).y + a.y];
    let texels_each = (b - a).perp_dot(c - a).abs() * texture.size[0] * texture.size[1] / (2 * LANES) as f32;
    let level = texture.level((texels_each as u32).max(1).ilog2() as usize / 2);
    let centre = (corners[0] + corners[1] + corners[2]) / 3.0;
    let glow = lighting.glow(Triples::splat(simd, centre), *normal, Triples::splat(simd, eye - centre), finish);
    let mut colour = 0;
    for (channel, levels) in
        light(Spots::new(level, places).texels(), glow.lane(0), lighting.generation).0.into_iter().enumerate()
    {
        colour |=
            ((levels.to_array().iter().sum::<f32>() * (31.0 / 255.0 / LANES as f32) + 0.5) as u16) << (5 * channel);
    }
    colour
}

fn textured(
    materials: &[Material],
    clusters: &[Cluster],
    faces: &[Face],
    nearest_m: &dyn Fn(Ball) -> f32,
    generation: Generation,
) -> Vec<(Arc<Texture>, Finish)> {
    let mut patterns: Vec<&Arc<Pattern>> = Vec::new();
    let mut pattern_of = Vec::new();
    for material in materials {
        let known = patterns.iter().position(|pattern| Arc::ptr_eq(pattern, &material.pattern));
        pattern_of.push(known.unwrap_or(patterns.len()));
        patterns.extend(known.is_none().then_some(&material.pattern));
    }
    // The fewest texels that a pixel can cover, for each pattern.
    let mut footprints = vec![f32::MAX; patterns.len()];
    for (cluster, faces) in clusters.iter().zip(faces.chunks(CLUSTER)) {
        let pixel_m = nearest_m(cluster.bounds).max(NEAREST_M) / Camera::SIMULATOR.focal_length();
        for face in faces {
            let at = pattern_of[face.material as usize];
            let (width, height) = patterns[at].image.dimensions();
            let texels_per_m =
                (face.uv_gradients[0].length() * width as f32).max(face.uv_gradients[1].length() * height as f32);
            footprints[at] = footprints[at].min(pixel_m * texels_per_m);
        }
    }
    let texture = |(pattern, footprint): (&Arc<Pattern>, f32)| {
        pattern.texture(generation, (footprint as u32).max(1).ilog2() as usize)
    };
    let textures: Vec<Arc<Texture>> = patterns.into_par_iter().zip(footprints).map(texture).collect();
    pattern_of.iter().zip(materials).map(|(&at, material)| (textures[at].clone(), material.finish)).collect()
}
