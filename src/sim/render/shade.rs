//! Colours each block of eight pixels from the triangles that show in it.

use fearless_simd::prelude::*;
use fearless_simd::{f32x8, u32x8, u64x4};
use glam::{Vec2, Vec3};

use super::lanes::{LANE_NUMBERS, LANES, ROUNDER, Triples};
use super::light::{Glow, encode};
use super::raster::{PLAIN, SAMPLES, Shown, TAG_MASK, Visibility};
use super::stage::{Face, Stage};
use crate::sim::camera::View;
use crate::sim::scenery::Generation;
use crate::sim::texture::{Level, Texture};

/// Light changes slowly, so it is worked out once for this many blocks above one another.
const LIGHT_ROWS: usize = 4;
/// How many groups of faces have their light remembered.
const LIGHT_SLOTS: usize = 64;
/// A plane is lit as if it reached no further than this.
const FARTHEST_M: f32 = 100.0;

/// A triangle that shows, with its texture laid across the picture.
#[derive(Clone, Copy)]
struct Surface<'a> {
    face: &'a Face,
    texture: &'a Texture,
    shown: Shown,
    /// u/z and v/z, as their factors of x, y and 1.
    uv: [Vec3; 2],
}

/// What one picture's blocks share.
struct Painter<'a, S: Simd> {
    simd: S,
    stage: &'a Stage,
    view: &'a View,
    shown: &'a [Shown],
    /// The top left pixel's middle.
    origin: Vec2,
    surfaces: Vec<Option<Surface<'a>>>,
    /// For eight blocks side by side, with the group and the band of rows that each is for.
    glows: Vec<((u32, usize), Glow<S>)>,
}

#[inline(always)]
pub fn shade<S: Simd>(simd: S, stage: &Stage, view: &View, visibility: &Visibility, planes: &mut [Vec<f32>; 3]) {
    let Visibility { size: [width, height], stride, ref samples, ref shown } = *visibility;
    let (blocks, black) = (width.div_ceil(LANES), Triples::splat(simd, Vec3::ZERO));
    planes.iter_mut().for_each(|plane| plane.resize(blocks * LANES * height, 0.0));
    let unlit = ((u32::MAX, 0), Glow { diffuse: black, specular: black });
    let (surfaces, glows) = (vec![None; shown.len()], vec![unlit; blocks.div_ceil(LANES) * LIGHT_SLOTS]);
    let origin = 0.5 - Vec2::new(width as f32, height as f32) / 2.0;
    let mut painter = Painter { simd, stage, view, shown, origin, surfaces, glows };
    for (row, samples) in samples.chunks_exact(stride * SAMPLES).enumerate() {
        for block in 0..blocks {
            let mut tags = [u32x8::splat(simd, 0); SAMPLES];
            for (at, tags) in tags.iter_mut().enumerate() {
                *tags = u32x8::from_slice(simd, &samples[at * stride + block * LANES..][..LANES]) & TAG_MASK;
            }
            let Triples(colours) = painter.block(&tags, row, block);
            for (plane, colours) in planes.iter_mut().zip(colours) {
                let colours = if stage.lighting.generation == Generation::Harmonic { encode(colours) } else { colours };
                colours.store_slice(&mut plane[(row * blocks + block) * LANES..][..LANES]);
            }
        }
    }
}

impl<S: Simd> Painter<'_, S> {
    /// The mean of each pixel's samples.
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
            sum = sum + self.paint(number as usize, row, block) * (float(count) * (1.0 / SAMPLES as f32));
        }
        sum
    }

    /// A block as it would be if one triangle, or the sky, filled it.
    #[inline(always)]
    fn paint(&mut self, number: usize, row: usize, block: usize) -> Triples<S> {
        let (Self { simd, stage, view, origin, .. }, lanes) = (&*self, f32x8::load_array(self.simd, LANE_NUMBERS));
        let (simd, stage, view, origin) = (*simd, *stage, *view, *origin);
        let first = Vec3::new(origin.x + (block * LANES) as i32 as f32, origin.y + row as i32 as f32, 1.0);
        let middle = first + Vec3::X * ((LANES - 1) as f32 / 2.0);
        if number == 0 {
            return Triples::splat(simd, stage.lighting.sky(view.ray(middle.x, middle.y)));
        }
        let surface = match &mut self.surfaces[number] {
            Some(surface) => surface,
            slot => slot.insert(Surface::new(stage, view, self.shown[number])),
        };
        let key = (surface.face.light_group, row / LIGHT_ROWS);
        let (known, glow) = &mut self.glows[block / LANES * LIGHT_SLOTS + key.0 as usize % LIGHT_SLOTS];
        if *known != key {
            let x = (lanes - (block % LANES) as f32) * LANES as f32 + middle.x;
            let y = origin.y + (key.1 * LIGHT_ROWS) as f32 + (LIGHT_ROWS - 1) as f32 / 2.0;
            let (plane, rays) = (surface.shown.nearness, Triples::splat(simd, view.right) * x + Triples::splat(simd, view.ray(0.0, y)));
            let depth = 1.0 / (x * plane.x + (y * plane.y + plane.z)).max(1.0 / FARTHEST_M);
            let (points, finish) = (Triples::splat(simd, view.eye) + rays * depth, &stage.materials[surface.face.material as usize].1);
            (*known, *glow) = (key, stage.lighting.glow(points, surface.face.normal, rays * f32x8::splat(simd, -1.0), finish));
        }
        let [u, v] = surface.uv;
        let depth = 1.0 / (lanes * surface.shown.nearness.x + surface.shown.nearness.dot(first)).max(1e-3);
        let places = [(lanes * u.x + u.dot(first)) * depth, (lanes * v.x + v.dot(first)) * depth];
        glow.light(texels(surface.level(middle), places), block % LANES, stage.lighting.generation)
    }
}

impl<'a> Surface<'a> {
    #[inline(always)]
    fn new(stage: &'a Stage, view: &View, shown: Shown) -> Self {
        let face = &stage.faces[shown.face as usize];
        let [along_u, along_v] = face.uv_gradients;
        let at_eye = face.uv + Vec2::new(along_u.dot(view.eye - face.anchor), along_v.dot(view.eye - face.anchor));
        let uv = [
            view.across_picture(along_u) + at_eye.x * shown.nearness,
            view.across_picture(along_v) + at_eye.y * shown.nearness,
        ];
        Self { face, texture: &stage.materials[face.material as usize].0, shown, uv }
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

#[inline(always)]
fn float<S: Simd>(values: u32x8<S>) -> f32x8<S> {
    values.cast_signed().to_float()
}

/// In 256ths of a texel, from the middle of the border's first.
#[inline(always)]
fn texel_place<S: Simd>(uv: f32x8<S>, size: usize) -> u32x8<S> {
    ((uv - uv.floor()) * (256 * size as i32) as f32 + (128.0 + ROUNDER)).to_bits() & 0x3f_ffff
}

/// The texel at each offset, and the one after it.
///
/// # Safety
/// No offset may be over `texels.len() - 2`.
#[inline(always)]
unsafe fn pairs<S: Simd>(texels: &[u32], offsets: u32x8<S>) -> (u32x8<S>, u32x8<S>) {
    let mut pairs = [[0; 4]; 2];
    for (pair, offset) in pairs.as_flattened_mut().iter_mut().zip(offsets.to_array()) {
        // SAFETY: the caller vouches that both texels are in the slice.
        *pair = unsafe { texels.as_ptr().add(offset as usize).cast::<u64>().read_unaligned() };
    }
    let [low, high] = [u64x4::load_array(offsets.simd, pairs[0]), u64x4::load_array(offsets.simd, pairs[1])];
    low.bitcast::<u32x8<S>>().deinterleave(high.bitcast::<u32x8<S>>())
}

/// Bilinear samples, from 0 to 255.
#[inline(always)]
pub fn texels<S: Simd>(level: &Level, [u, v]: [f32x8<S>; 2]) -> Triples<S> {
    let (x, y, stride) = (texel_place(u, level.width), texel_place(v, level.height), level.width + 2);
    let (upper, lower) = (&level.texels[..level.texels.len() - stride], &level.texels[stride..]);
    let offsets = ((y >> 8) * stride as u32 + (x >> 8)).min((upper.len() - 2) as u32);
    // SAFETY: both slices have the length that the offsets were limited by.
    let ((a, b), (c, d)) = unsafe { (pairs(upper, offsets), pairs(lower, offsets)) };

    // Weights that add up to 256, so that red and blue can be summed side by side in one number.
    let (x, y) = (x & 255, y & 255);
    let both = (x * y) >> 8;
    let (mut red_blue, mut green) = (u32x8::splat(u.simd, 0), u32x8::splat(u.simd, 0));
    for (corner, weight) in [(a, both + 256 - x - y), (b, x - both), (c, y - both), (d, both)] {
        red_blue += (corner & 0xff_00ff) * weight;
        green += (corner >> 8 & 255) * weight;
    }
    Triples([float(red_blue & 0xffff), float(green), float(red_blue >> 16)]) * f32x8::splat(u.simd, 1.0 / 256.0)
}
