//! Reads a texture at eight places.

use fearless_simd::prelude::*;
use fearless_simd::{f32x8, u32x8, u64x4};

use super::lanes::{ROUNDER, Triples, float};
use crate::sim::texture::Level;

/// The four texels around each place, and their weights.
pub(super) struct Spots<'a, S: Simd> {
    /// The texels, and the same from one row further down. Both have one length.
    rows: [&'a [u32]; 2],
    /// Of each upper left texel. None is over that length less 2.
    offsets: [u32; 8],
    /// They add up to 256, so that red and blue can be summed side by side in one number.
    weights: [u32x8<S>; 4],
}

/// In 256ths of a texel, from the middle of the border's first.
#[inline(always)]
fn place<S: Simd>(uv: f32x8<S>, size: usize) -> u32x8<S> {
    ((uv - uv.floor()) * (256 * size as i32) as f32 + (128.0 + ROUNDER)).to_bits() & 0x3f_ffff
}

impl<'a, S: Simd> Spots<'a, S> {
    #[inline(always)]
    pub(super) fn new(level: &'a Level, [u, v]: [f32x8<S>; 2]) -> Self {
        let (x, y, stride) = (place(u, level.width), place(v, level.height), level.width + 2);
        let rows = [&level.texels[..level.texels.len() - stride], &level.texels[stride..]];
        let offsets = ((y >> 8) * stride as u32 + (x >> 8)).min((rows[0].len() - 2) as u32).to_array();
        let (x, y) = (x & 255, y & 255);
        let both = (x * y) >> 8;
        Self { rows, offsets, weights: [both + 256 - x - y, x - both, y - both, both] }
    }

    /// The left and the right texels in one of the two rows.
    #[inline(always)]
    fn pairs(&self, row: usize) -> (u32x8<S>, u32x8<S>) {
        let (mut pairs, simd) = ([[0; 4]; 2], self.weights[0].simd);
        for (pair, offset) in pairs.as_flattened_mut().iter_mut().zip(self.offsets) {
            // SAFETY: `new` limited the offsets, so that this texel and the next are in the slice.
            *pair = unsafe { self.rows[row].as_ptr().add(offset as usize).cast::<u64>().read_unaligned() };
        }
        let [low, high] = [u64x4::load_array(simd, pairs[0]), u64x4::load_array(simd, pairs[1])];
        low.bitcast::<u32x8<S>>().deinterleave(high.bitcast::<u32x8<S>>())
    }

    /// Bilinear samples, from 0 to 255.
    #[inline(always)]
    pub(super) fn texels(&self) -> Triples<S> {
        let ((a, b), (c, d), simd) = (self.pairs(0), self.pairs(1), self.weights[0].simd);
        let (mut red_blue, mut green) = (u32x8::splat(simd, 0), u32x8::splat(simd, 0));
        for (corner, weight) in [a, b, c, d].into_iter().zip(self.weights) {
            red_blue += (corner & 0xff_00ff) * weight;
            green += (corner >> 8 & 255) * weight;
        }
        Triples([float(red_blue & 0xffff), float(green), float(red_blue >> 16)]) * f32x8::splat(simd, 1.0 / 256.0)
    }
}
