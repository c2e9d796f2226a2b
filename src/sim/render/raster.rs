//! Finds the nearest triangle at each of four points in every pixel.
//!
//! Corners are kept as x·z, y·z and z, where x and y are pixels from the picture's middle. An edge is then the cross
//! product of its ends even if one is behind the camera, so nothing has to be clipped.

use fearless_simd::prelude::*;
use fearless_simd::{f32x8, i32x8, u32x8};
use glam::Vec3;

use super::Part;
use super::lanes::{LANE_NUMBERS, LANES, ROUNDER, Triples};
use super::stage::{Ball, CLUSTER, DISTRICT};

/// Rows of samples in a row of pixels.
pub(super) const SAMPLES: usize = 4;
/// How far across its pixel the sample in each row lies. No two share a column, which suits nearly upright edges.
const SAMPLE_X: [f32; LANES] = [0.375, 0.875, 0.125, 0.625, 0.375, 0.875, 0.125, 0.625];
/// A sample holds its nearness above a tag for its triangle, so that the greater sample is the one that shows.
/// The 12 bits of precision that are left tell apart layers of floor that are 0.04 mm apart.
pub(super) const TAG_MASK: u32 = (1 << 16) - 1;
/// A tag is a triangle's number, or this bit with its colour at five bits a channel.
pub(super) const PLAIN: u32 = 1 << 15;
/// A triangle that is smaller than this, in square pixels and across, is drawn in its one mean colour.
const TINY_AREA: f32 = 4.0;
const TINY_SPAN: f32 = 16.0;
/// Brings 1/z, from 512 m to 8 mm, to where its exponent fits in four bits.
const NEARNESS_SCALE: f32 = 1024.0;
const MAX_NEARNESS: f32 = 131_000.0;
const CLIP_M: [f32; 2] = [0.02, 300.0];

/// A triangle that covers some sample, and is not tiny.
#[derive(Clone, Copy, Default)]
pub(super) struct Shown {
    pub part: u32,
    pub face: u32,
    /// 1/z, as its factors of x, y and 1.
    pub nearness: Vec3,
    /// The least and the most 1/z on the triangle.
    pub nearness_range: [f32; 2],
}

#[derive(Default)]
pub(super) struct Visibility {
    pub size: [usize; 2],
    /// Of a row of samples. A write may run past the picture's edge.
    pub stride: usize,
    /// 0 where the sky shows.
    pub samples: Vec<u32>,
    /// By number, from 1.
    pub shown: Vec<Shown>,
}

/// The camera, as the rows that turn an offset from the eye into x·z, y·z and z.
struct Projection {
    eye: Vec3,
    rows: [Vec3; 3],
    half: [f32; 2],
    /// Unit normals of the four sides of the view, which point inwards.
    sides: [Vec3; 4],
}

impl Projection {
    /// One corner of each triangle from `first` on.
    #[inline(always)]
    fn apply<S: Simd>(&self, simd: S, [x, y, z]: &[[f32; CLUSTER]; 3], first: usize) -> Triples<S> {
        let x = f32x8::from_slice(simd, &x[first..][..LANES]) - self.eye.x;
        let y = f32x8::from_slice(simd, &y[first..][..LANES]) - self.eye.y;
        let z = f32x8::from_slice(simd, &z[first..][..LANES]) - self.eye.z;
        let [a, b, c] = self.rows;
        Triples([x * a.x + y * a.y + z * a.z, x * b.x + y * b.y + z * b.z, x * c.x + y * c.y + z * c.z])
    }

    #[inline(always)]
    fn sees(&self, ball: Ball) -> bool {
        let (offset, [a, b, c, d]) = (ball.centre - self.eye, self.sides);
        let reaches = |side: Vec3| side.dot(offset) > -ball.radius;
        reaches(a) & reaches(b) & reaches(c) & reaches(d) & (self.rows[2].dot(offset) - ball.radius < CLIP_M[1])
    }
}

impl Visibility {
    #[inline(always)]
    pub(super) fn find<S: Simd>(&mut self, simd: S, parts: &[Part], size: [usize; 2]) {
        (self.size, self.stride) = (size, size[0].next_multiple_of(LANES) + LANES);
        self.samples.clear();
        self.samples.resize(self.stride * size[1] * SAMPLES, 0);
        self.shown.clear();
        self.shown.push(Shown::default());

        let half = [size[0] as f32 / 2.0, size[1] as f32 / 2.0];
        for (number, part @ Part { shape, view, .. }) in parts.iter().enumerate() {
            let [x, y, z] =
                [view.right / view.right.length_squared(), view.down / view.down.length_squared(), view.forward];
            let sides = [z * half[0] + x, z * half[0] - x, z * half[1] + y, z * half[1] - y].map(Vec3::normalize);
            let projection = Projection { eye: view.eye, rows: [x, y, z], half, sides };
            if !projection.sees(shape.bounds) {
                continue;
            }
            for (district, &bounds) in shape.districts.iter().enumerate() {
                if !projection.sees(bounds) {
                    continue;
                }
                for cluster in district * DISTRICT..shape.clusters.len().min((district + 1) * DISTRICT) {
                    if projection.sees(shape.clusters[cluster].bounds) {
                        for first in (0..CLUSTER).step_by(LANES) {
                            self.draw_some(simd, &projection, part, number as u32, cluster * CLUSTER + first);
                        }
                    }
                }
            }
        }
    }

    /// Sets up eight triangles of a part together, and fills those that may cover a sample.
    #[inline(always)]
    fn draw_some<S: Simd>(&mut self, simd: S, projection: &Projection, part: &Part, number: u32, first_face: usize) {
        let (cluster, colours) = (&part.shape.clusters[first_face / CLUSTER], &part.colours[first_face / CLUSTER]);
        let first = first_face % CLUSTER;
        let [half_width, half_height] = projection.half;
        let a = projection.apply(simd, &cluster.corners[0], first);
        let b = projection.apply(simd, &cluster.corners[1], first);
        let c = projection.apply(simd, &cluster.corners[2], first);
        let normal = (b - a).cross(c - a);
        let facing = normal.dot(a);

        let [on_a, on_b, on_c] = [on_picture(a), on_picture(b), on_picture(c)];
        let ([left, top, farthest], [right, bottom, nearest]) =
            (on_a.min(on_b).min(on_c).0, on_a.max(on_b).max(on_c).0);
        let (first_rows, end_rows) = (row_at(top, half_height), row_at(bottom, half_height));
        let straddles = nearest.simd_gt(1.0 / CLIP_M[0]);
        let in_range = farthest.simd_lt(1.0 / CLIP_M[0]) & nearest.simd_gt(1.0 / CLIP_M[1]);
        let in_view = first_rows.simd_lt(end_rows) & right.simd_gt(-half_width) & left.simd_lt(half_width);
        let mut wanted = (facing.simd_lt(0.0) & in_range & (in_view | straddles)).to_bitmask();
        if wanted == 0 {
            return;
        }

        let twice_area = -facing * on_a.0[2] * on_b.0[2] * on_c.0[2];
        let is_tiny =
            twice_area.simd_lt(2.0 * TINY_AREA) & (right - left).max(bottom - top).simd_lt(TINY_SPAN) & !straddles;
        let (is_tiny, straddles, planes) = (is_tiny.to_bitmask(), straddles.to_bitmask(), normal * (1.0 / facing));
        let edges = [
            Edges::new(b.cross(a), half_width),
            Edges::new(c.cross(b), half_width),
            Edges::new(a.cross(c), half_width),
        ];
        while wanted != 0 {
            let at = wanted.trailing_zeros() as usize % LANES;
            wanted &= wanted - 1;
            let mut rows = first_rows[at] as usize..end_rows[at] as usize;
            if straddles >> at & 1 == 1 {
                let [from, to] = height_in_front([a.lane(at), b.lane(at), c.lane(at)]);
                let [from, to] = [f32x8::splat(simd, from), f32x8::splat(simd, to)];
                rows = row_at(from, half_height)[0] as usize..row_at(to, half_height)[0] as usize;
            }
            // In a view with more triangles than there are numbers, the last ones are plain too.
            let is_plain = is_tiny >> at & 1 == 1 || part.shape.is_flat || self.shown.len() >= PLAIN as usize;
            let tag = if is_plain { PLAIN | u32::from(colours[first + at]) } else { self.shown.len() as u32 };
            if self.fill(simd, (tag, planes.lane(at)), rows, (&edges, at), projection.half) && !is_plain {
                let nearness_range = [farthest[at], nearest[at]];
                let face = (first_face + at) as u32;
                self.shown.push(Shown { part: number, face, nearness: planes.lane(at), nearness_range });
            }
        }
    }

    /// Whether the triangle in lane `which` covers any sample.
    #[inline(always)]
    fn fill<S: Simd>(
        &mut self,
        simd: S,
        (tag, nearness): (u32, Vec3),
        rows: std::ops::Range<usize>,
        (edges, which): (&[Edges<S>; 3], usize),
        [half_width, half_height]: [f32; 2],
    ) -> bool {
        let (lanes, sample_x) = (f32x8::load_array(simd, LANE_NUMBERS), f32x8::load_array(simd, SAMPLE_X));
        let (plane, lane_numbers, mut covers) = (nearness * NEARNESS_SCALE, lanes.to_int::<i32x8<S>>(), false);
        let (stride, all) = (self.stride, &mut self.samples[..]);
        let mut first_row = rows.start / SAMPLES * SAMPLES;
        while first_row < rows.end {
            let y = (lanes + (first_row as i32 as f32 + 0.5)) * (1.0 / SAMPLES as f32) - half_height;
            let (mut left, mut right) = (f32x8::splat(simd, -half_width), f32x8::splat(simd, half_width));
            for edge in edges {
                left = (y * edge.left[0][which] + edge.left[1][which]).max(left);
                right = (y * edge.right[0][which] + edge.right[1][which]).min(right);
            }
            // The first column whose sample lies past each bound.
            let shift = (half_width + 0.5) - sample_x;
            let starts = (left.min(half_width) + shift + ROUNDER).to_bits().cast_signed() - ROUNDER.to_bits() as i32;
            let ends = (right.max(-half_width) + shift + ROUNDER).to_bits().cast_signed() - ROUNDER.to_bits() as i32;
            let at_starts = (sample_x - half_width + starts.to_float::<f32x8<S>>()) * plane.x + y * plane.y + plane.z;
            let mut filled = starts.simd_lt(ends).to_bitmask() & ((1 << (rows.end - first_row).min(LANES)) - 1);
            covers |= filled != 0;
            while filled != 0 {
                let row = filled.trailing_zeros() as usize % LANES;
                filled &= filled - 1;
                let (start, mut left_over) =
                    ((first_row + row) * stride + starts[row] as usize, ends[row] - starts[row]);
                let mut nearness = lanes * plane.x + at_starts[row];
                for samples in
                    all[start..start + (left_over as usize).next_multiple_of(LANES)].as_chunks_mut::<LANES>().0
                {
                    let inside = lane_numbers.simd_lt(left_over) & nearness.simd_gt(NEARNESS_SCALE / CLIP_M[1]);
                    let new = (nearness.min(MAX_NEARNESS).to_bits() << 5 & !TAG_MASK | tag)
                        & inside.to_vector().cast_unsigned();
                    u32x8::load_array_ref(simd, samples).max(new).store_array(samples);
                    nearness += plane.x * LANES as f32;
                    left_over -= LANES as i32;
                }
            }
            first_row += LANES;
        }
        covers
    }
}

/// One edge of each triangle. It bounds a row on the left or on the right, at x = slope · y + offset.
struct Edges<S: Simd> {
    left: [f32x8<S>; 2],
    right: [f32x8<S>; 2],
}

impl<S: Simd> Edges<S> {
    #[inline(always)]
    fn new(Triples([across, down, constant]): Triples<S>, half_width: f32) -> Self {
        let scale = -1.0 / across.abs().max(1e-12).copysign(across);
        let (is_left, slope, offset) = (scale.simd_lt(0.0), down * scale, constant * scale);
        let (zero, side) = (f32x8::splat(scale.simd, 0.0), f32x8::splat(scale.simd, half_width));
        Self {
            left: [is_left.select(slope, zero), is_left.select(offset, -side)],
            right: [is_left.select(zero, slope), is_left.select(side, offset)],
        }
    }
}

/// x, y and 1/z. A corner that is behind the camera stands far off, on the side where it lies.
#[inline(always)]
fn on_picture<S: Simd>(Triples([x, y, z]): Triples<S>) -> Triples<S> {
    let nearness = 1.0 / z.max(1e-4);
    Triples([x * nearness, y * nearness, nearness])
}

/// The first row of samples below `y`.
#[inline(always)]
fn row_at<S: Simd>(y: f32x8<S>, half_height: f32) -> i32x8<S> {
    let row = ((y + half_height) * SAMPLES as f32).max(0.0).min(2.0 * half_height * SAMPLES as f32);
    (row + ROUNDER).to_bits().cast_signed() - ROUNDER.to_bits() as i32
}

/// The least and the most y of the part of a triangle that is in front of the camera.
fn height_in_front([a, b, c]: [Vec3; 3]) -> [f32; 2] {
    let (mut range, near) = ([f32::MAX, f32::MIN], CLIP_M[0]);
    let mut reach = |point: Vec3| range = [range[0].min(point.y / point.z), range[1].max(point.y / point.z)];
    for (from, to) in [(a, b), (b, c), (c, a)] {
        if from.z >= near {
            reach(from);
        }
        if (from.z >= near) != (to.z >= near) {
            reach(from.lerp(to, (near - from.z) / (to.z - from.z)).with_z(near));
        }
    }
    range
}
