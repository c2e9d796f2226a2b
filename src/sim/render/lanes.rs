//! Eight points or colours side by side.

use std::ops::{Add, Mul, Sub};

use fearless_simd::prelude::*;
use fearless_simd::{f32x8, u32x8};
use glam::Vec3;

pub(super) const LANES: usize = 8;
pub(super) const LANE_NUMBERS: [f32; LANES] = [0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0];
/// Adding this to a number leaves it rounded in the low bits of the sum.
pub(crate) const ROUNDER: f32 = 12_582_912.0;

#[inline(always)]
pub(super) fn float<S: Simd>(values: u32x8<S>) -> f32x8<S> {
    values.cast_signed().to_float()
}

/// x, y and z, or red, green and blue.
#[derive(Clone, Copy)]
pub(super) struct Triples<S: Simd>(pub [f32x8<S>; 3]);

impl<S: Simd> Triples<S> {
    #[inline(always)]
    pub(super) fn splat(simd: S, value: Vec3) -> Self {
        Self([f32x8::splat(simd, value.x), f32x8::splat(simd, value.y), f32x8::splat(simd, value.z)])
    }

    #[inline(always)]
    pub(super) fn lane(&self, at: usize) -> Vec3 {
        Vec3::new(self.0[0][at], self.0[1][at], self.0[2][at])
    }

    #[inline(always)]
    pub(super) fn dot(self, Self([x, y, z]): Self) -> f32x8<S> {
        self.0[0] * x + self.0[1] * y + self.0[2] * z
    }

    #[inline(always)]
    pub(super) fn cross(self, Self([x, y, z]): Self) -> Self {
        let [a, b, c] = self.0;
        Self([b * z - c * y, c * x - a * z, a * y - b * x])
    }

    #[inline(always)]
    pub(super) fn normalize(self) -> Self {
        self * (1.0 / self.dot(self).sqrt())
    }

    #[inline(always)]
    pub(super) fn min(self, Self([x, y, z]): Self) -> Self {
        Self([self.0[0].min(x), self.0[1].min(y), self.0[2].min(z)])
    }

    #[inline(always)]
    pub(super) fn max(self, Self([x, y, z]): Self) -> Self {
        Self([self.0[0].max(x), self.0[1].max(y), self.0[2].max(z)])
    }
}

impl<S: Simd> Add for Triples<S> {
    type Output = Self;

    #[inline(always)]
    fn add(self, Self([x, y, z]): Self) -> Self {
        Self([self.0[0] + x, self.0[1] + y, self.0[2] + z])
    }
}

impl<S: Simd> Sub for Triples<S> {
    type Output = Self;

    #[inline(always)]
    fn sub(self, Self([x, y, z]): Self) -> Self {
        Self([self.0[0] - x, self.0[1] - y, self.0[2] - z])
    }
}

impl<S: Simd> Mul<f32x8<S>> for Triples<S> {
    type Output = Self;

    #[inline(always)]
    fn mul(self, factor: f32x8<S>) -> Self {
        Self([self.0[0] * factor, self.0[1] * factor, self.0[2] * factor])
    }
}
