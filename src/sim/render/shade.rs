//! Colours each block of eight pixels from the triangles that show in it.

use fearless_simd::prelude::*;
use fearless_simd::{f32x8, u32x8};
use glam::{Vec2, Vec3};

use super::Part;
use super::lanes::{LANE_NUMBERS, LANES, Triples, float};
use super::light::{Glow, Lighting, encode, light};
use super::raster::{PLAIN, SAMPLES, Shown, TAG_MASK, Visibility};
use super::sample::Spots;
use crate::sim::camera::View;
use crate::sim::scenery::{Finish, Generation};
use crate::sim::texture::{Level, Texture};

/// Light changes slowly, so it is worked out once for this many blocks above one another.
const LIGHT_ROWS: usize = 4;
/// How many groups of faces have their light remembered.
const LIGHT_SLOTS: usize = 64;
/// A plane is lit as if it reached no further than this.
const FARTHEST_M: f32 = 100.0;
/// From a block's first pixel to its middle.
const MIDDLE: Vec3 = Vec3::new((LANES - 1) as f32 / 2.0, 0.0, 0.0);

/// A triangle that shows, with its texture laid across the picture.
#[derive(Clone, Copy)]
struct Surface<'a> {
    /// In the world.
    normal: Vec3,
    light_group: u32,
    finish: &'a Finish,
    texture: &'a Texture,
    shown: Shown,
    /// u/z and v/z, as their factors of x, y and 1.
    uv: [Vec3; 2],
}

/// One triangle's part in one block.
struct Stroke<'a, S: Simd> {
    block: usize,
    level: &'a Level,
    /// In the texture.
    places: [f32x8<S>; 2],
    /// Of each pixel's samples.
    share: f32x8<S>,
    glow: [Vec3; 2],
}

/// What one picture's blocks share.
struct Painter<'a, S: Simd> {
    simd: S,
    lighting: &'a Lighting,
    /// The first is the world.
    parts: &'a [Part<'a>],
    view: &'a View,
    shown: &'a [Shown],
    /// The top left pixel's middle.
    origin: Vec2,
    surfaces: Vec<Option<Surface<'a>>>,
    /// For eight blocks side by side, with the group and the band of rows that each is for.
    glows: Vec<((u32, usize), Glow<S>)>,
    /// A row's textures are read in a loop of their own, in which the reads don't wait for one another.
    strokes: Vec<Stroke<'a, S>>,
}

#[inline(always)]
pub(super) fn shade<S: Simd>(
    simd: S,
    lighting: &Lighting,
    parts: &[Part],
    visibility: &Visibility,
    planes: &mut [Vec<f32>; 3],
) {
    let Visibility { size: [width, height], stride, ref samples, ref shown } = *visibility;
    let (blocks, black) = (width.div_ceil(LANES), Triples::splat(simd, Vec3::ZERO));
    planes.iter_mut().for_each(|plane| plane.resize(blocks * LANES * height, 0.0));
    let unlit = ((u32::MAX, 0), Glow { diffuse: black, specular: black });
    let (surfaces, glows) = (vec![None; shown.len()], vec![unlit; blocks.div_ceil(LANES) * LIGHT_SLOTS]);
    let origin = 0.5 - Vec2::new(width as f32, height as f32) / 2.0;
    let view = &parts[0].view;
    let mut painter = Painter { simd, lighting, parts, view, shown, origin, surfaces, glows, strokes: Vec::new() };
    let (mut sums, mut spots, generation) = (vec![black; blocks], Vec::new(), lighting.generation);
    for (row, samples) in samples.chunks_exact(stride * SAMPLES).enumerate() {
        for (block, sum) in sums.iter_mut().enumerate() {
            let mut tags = [u32x8::splat(simd, 0); SAMPLES];
            for (at, tags) in tags.iter_mut().enumerate() {
                *tags = u32x8::from_slice(simd, &samples[at * stride + block * LANES..][..LANES]) & TAG_MASK;
            }
            *sum = painter.block(&tags, row, block);
        }
        for stroke in &painter.strokes {
            spots.push(Spots::new(stroke.level, stroke.places));
        }
        for (stroke, spots) in painter.strokes.iter().zip(&spots) {
            sums[stroke.block] = sums[stroke.block] + light(spots.texels(), stroke.glow, generation) * stroke.share;
        }
        painter.strokes.clear();
        spots.clear();
        for (channel, plane) in planes.iter_mut().enumerate() {
            for (target, sum) in plane[row * blocks * LANES..].as_chunks_mut::<LANES>().0.iter_mut().zip(&sums) {
                if generation == Generation::Harmonic { encode(sum.0[channel]) } else { sum.0[channel] }
                    .store_array(target);
            }
        }
    }
}

impl<S: Simd> Painter<'_, S> {
    /// The part of each pixel's colour that needs no texture. The rest becomes strokes.
    #[inline(always)]
    fn block(&mut self, tags: &[u32x8<S>; SAMPLES], row: usize, block: usize) -> Triples<S> {
        let (mut sum, mut left) = (Triples::splat(self.simd, Vec3::ZERO), u64::from(u32::MAX));
        if (tags[0] | tags[1] | tags[2] | tags[3]).simd_ge(PLAIN).any_true() {
            // The channels are spread out, so that all three can be summed at once.
            let mut levels = u32x8::splat(self.simd, 0);
            for (at, &tag) in tags.iter().enumerate() {
                let is_plain = tag.simd_ge(PLAIN);
                levels += (tag & 31 | tag << 3 & 31 << 8 | tag << 6 & 31 << 16) & is_plain.to_vector().cast_unsigned();
                left &= !(is_plain.to_bitmask() << (at * LANES));
            }
            let scale = f32x8::splat(self.simd, 255.0 / 31.0 / SAMPLES as f32);
            sum = Triples([float(levels & 255), float(levels >> 8 & 255), float(levels >> 16)]) * scale;
        }
        while left != 0 {
            let first = left.trailing_zeros() as usize;
            let (number, mut count) = (tags[first / LANES % SAMPLES][first % LANES], u32x8::splat(self.simd, 0));
            for (at, tag) in tags.iter().enumerate() {
                let same = tag.simd_eq(number);
                count -= same.to_vector().cast_unsigned();
                left &= !(same.to_bitmask() << (at * LANES));
            }
            let first = self.origin + Vec2::new((block * LANES) as i32 as f32, row as i32 as f32);
            let share = float(count) * (1.0 / SAMPLES as f32);
            if number == 0 {
                let sky = self.lighting.sky(self.view.ray(first.x + MIDDLE.x, first.y));
                sum = sum + Triples::splat(self.simd, sky) * share;
            } else {
                self.add_stroke(number as usize, (row, block, first.extend(1.0)), share);
            }
        }
        sum
    }

    /// `first` is the middle of the block's first pixel.
    #[inline(always)]
    fn add_stroke(&mut self, number: usize, (row, block, first): (usize, usize, Vec3), share: f32x8<S>) {
        let Self { simd, lighting, parts, view, origin, .. } = *self;
        let (lanes, middle) = (f32x8::load_array(simd, LANE_NUMBERS), first + MIDDLE);
        let surface = match &mut self.surfaces[number] {
            Some(surface) => surface,
            slot => slot.insert(Surface::new(parts, self.shown[number])),
        };
        let key = (surface.light_group, row / LIGHT_ROWS);
        let (known, glow) = &mut self.glows[block / LANES * LIGHT_SLOTS + key.0 as usize % LIGHT_SLOTS];
        if *known != key {
            let x = (lanes - (block % LANES) as f32) * LANES as f32 + middle.x;
            let y = origin.y + (key.1 * LIGHT_ROWS) as f32 + (LIGHT_ROWS - 1) as f32 / 2.0;
            let (plane, rays) =
                (surface.shown.nearness, Triples::splat(simd, view.right) * x + Triples::splat(simd, view.ray(0.0, y)));
            let depth = 1.0 / (x * plane.x + (y * plane.y + plane.z)).max(1.0 / FARTHEST_M);
            let (points, to_eye) = (Triples::splat(simd, view.eye) + rays * depth, rays * f32x8::splat(simd, -1.0));
            (*known, *glow) = (key, lighting.glow(points, surface.normal, to_eye, surface.finish));
        }
        let [u, v] = surface.uv;
        let depth = 1.0 / (lanes * surface.shown.nearness.x + surface.shown.nearness.dot(first)).max(1e-3);
        let places = [(lanes * u.x + u.dot(first)) * depth, (lanes * v.x + v.dot(first)) * depth];
        self.strokes.push(Stroke {
            block,
            level: surface.level(middle),
            places,
            share,
            glow: glow.lane(block % LANES),
        });
    }
}

impl<'a> Surface<'a> {
    #[inline(always)]
    fn new(parts: &[Part<'a>], shown: Shown) -> Self {
        let Part { shape, ref view, ahead, .. } = parts[shown.part as usize];
        let face = &shape.faces[shown.face as usize];
        let [along_u, along_v] = face.uv_gradients;
        let at_eye = face.uv + Vec2::new(along_u.dot(view.eye - face.anchor), along_v.dot(view.eye - face.anchor));
        let uv = [
            view.across_picture(along_u) + at_eye.x * shown.nearness,
            view.across_picture(along_v) + at_eye.y * shown.nearness,
        ];
        let ((texture, finish), normal) = (&shape.materials[face.material as usize], face.normal);
        // No shape has 2²⁴ groups. The odd part keeps the groups of two props out of one slot.
        let light_group = face.light_group + shown.part * ((1 << 24) + 7);
        Self { normal: ahead.rotate(normal.truncate()).extend(normal.z), light_group, finish, texture, shown, uv }
    }

    /// On a slanted surface, Gazebo's picture is blurred by a whole pixel the long way, and by a quarter of that or
    /// its own width the short way. One mipmap has to serve for both, so it is chosen midway.
    #[inline(always)]
    fn level(&self, point: Vec3) -> &'a Level {
        let (Shown { nearness, nearness_range: [least, most], .. }, [u, v]) = (self.shown, self.uv);
        let greater = |a: f32, b: f32| if a > b { a } else { b };
        let depth = 1.0 / -greater(-greater(nearness.dot(point), least), -most);
        let change = |plane: Vec3| (plane.truncate() - plane.dot(point) * depth * nearness.truncate()) * depth;
        let (du, dv) = (change(u) * self.texture.size[0], change(v) * self.texture.size[1]);
        let Vec2 { x: across, y: down } = du * du + dv * dv;
        let long = greater(across, down);
        let fourth_power = greater(across * down, long * long / 16.0);
        self.texture.level((fourth_power.to_bits() >> 23).saturating_sub(127) as usize / 4)
    }
}
