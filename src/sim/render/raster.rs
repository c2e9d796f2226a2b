//! Finds the nearest triangle at each of four points in every pixel.
//!
//! Corners are kept as x·z, y·z and z, where x and y are pixels from the picture's middle. An edge is then the cross
//! product of its ends even if one is behind the camera, so nothing has to be clipped.

use glam::Vec3;

use super::stage::{Ball, CLUSTER, Cluster, DISTRICT, Stage};
use super::{LANE_NUMBERS, LANES, ROUNDER, greater, lesser};
use crate::sim::camera::View;

/// Rows of samples in a row of pixels.
pub const SAMPLES: usize = 4;
/// How far across its pixel the sample in each row lies. No two share a column, which suits nearly upright edges.
const SAMPLE_X: [f32; SAMPLES] = [0.375, 0.875, 0.125, 0.625];
/// A sample holds its nearness above the number of its triangle, so that the greater sample is the one that shows.
/// The 13 bits of precision that are left tell apart layers of floor that are 0.02 mm apart.
pub const NUMBER_MASK: u32 = (1 << 15) - 1;
/// Brings 1/z, from 512 m to 8 mm, to where its exponent fits in four bits.
const NEARNESS_SCALE: f32 = 1024.0;
const MAX_NEARNESS: f32 = 131_000.0;
const CLIP_M: [f32; 2] = [0.02, 300.0];

/// A triangle that covers some sample.
#[derive(Clone, Copy, Default)]
pub struct Shown {
    pub face: u32,
    /// 1/z, as its factors of x, y and 1.
    pub nearness: Vec3,
    /// The least and the most 1/z on the triangle.
    pub nearness_range: [f32; 2],
}

#[derive(Default)]
pub struct Visibility {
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
    #[inline(always)]
    fn sees(&self, ball: Ball) -> bool {
        let (offset, [a, b, c, d]) = (ball.centre - self.eye, self.sides);
        lesser(lesser(a.dot(offset), b.dot(offset)), lesser(c.dot(offset), d.dot(offset))) > -ball.radius
            && self.rows[2].dot(offset) - ball.radius < CLIP_M[1]
    }
}

impl Visibility {
    #[inline(always)]
    pub fn find(&mut self, stage: &Stage, view: &View, size: [usize; 2]) {
        (self.size, self.stride) = (size, size[0].next_multiple_of(LANES) + LANES);
        self.samples.clear();
        self.samples.resize(self.stride * size[1] * SAMPLES, 0);
        self.shown.clear();
        self.shown.push(Shown::default());

        let half = [size[0] as f32 / 2.0, size[1] as f32 / 2.0];
        let [x, y, z] =
            [view.right / view.right.length_squared(), view.down / view.down.length_squared(), view.forward];
        let sides = [z * half[0] + x, z * half[0] - x, z * half[1] + y, z * half[1] - y].map(Vec3::normalize);
        let projection = Projection { eye: view.eye, rows: [x, y, z], half, sides };
        for (district, (&bounds, clusters)) in stage.districts.iter().zip(stage.clusters.chunks(DISTRICT)).enumerate() {
            if !projection.sees(bounds) {
                continue;
            }
            for (at, cluster) in clusters.iter().enumerate() {
                if projection.sees(cluster.bounds) {
                    for first in (0..CLUSTER).step_by(LANES) {
                        self.draw_some(&projection, cluster, first, (district * DISTRICT + at) * CLUSTER + first);
                    }
                }
            }
        }
    }

    /// Sets up the triangles of a cluster from `first` on together, and fills those that may cover a sample.
    #[inline(always)]
    fn draw_some(&mut self, projection: &Projection, cluster: &Cluster, first: usize, first_face: usize) {
        let Projection { eye, rows, half: [half_width, half_height], .. } = *projection;
        let mut corners = [[[0.0; LANES]; 3]; 3];
        for (projected, [x, y, z]) in corners.iter_mut().zip(&cluster.corners) {
            for (projected, row) in projected.iter_mut().zip(rows) {
                *projected = lanes!(at => row.x * (x[first + at] - eye.x) + row.y * (y[first + at] - eye.y) + row.z * (z[first + at] - eye.z));
            }
        }
        let [a, b, c] = corners;
        let normal = cross(minus(b, a), minus(c, a));
        let facing: [f32; LANES] =
            lanes!(at => normal[0][at] * a[0][at] + normal[1][at] * a[1][at] + normal[2][at] * a[2][at]);

        // The box around its corners. One that is behind the camera stands far off, on the side where it lies.
        let (mut low, mut high) = ([[f32::MAX; LANES]; 3], [[f32::MIN; LANES]; 3]);
        for [x, y, z] in corners {
            let nearness: [f32; LANES] = lanes!(at => 1.0 / greater(z[at], 1e-4));
            for (axis, value) in [lanes!(at => x[at] * nearness[at]), lanes!(at => y[at] * nearness[at]), nearness]
                .into_iter()
                .enumerate()
            {
                low[axis] = lanes!(at => lesser(low[axis][at], value[at]));
                high[axis] = lanes!(at => greater(high[axis][at], value[at]));
            }
        }
        let rows_in_all = 2.0 * half_height * SAMPLES as f32;
        let row_at = |y: f32| lesser(greater((y + half_height) * SAMPLES as f32, 0.0), rows_in_all) + ROUNDER - ROUNDER;
        let (top, bottom): ([f32; LANES], [f32; LANES]) =
            (lanes!(at => row_at(low[1][at])), lanes!(at => row_at(high[1][at])));
        let mut wanted = 0u32;
        for at in 0..LANES {
            let in_range = (low[2][at] < 1.0 / CLIP_M[0]) & (high[2][at] > 1.0 / CLIP_M[1]);
            let straddles = high[2][at] > 1.0 / CLIP_M[0];
            let on_picture = (top[at] < bottom[at]) & (high[0][at] > -half_width) & (low[0][at] < half_width);
            wanted |= u32::from((facing[at] < 0.0) & in_range & (on_picture | straddles)) << at;
        }
        if wanted == 0 {
            return;
        }

        // Each edge bounds a row on the left or on the right, at x = slope · y + offset.
        let mut bounds = [[[[0.0; LANES]; 2]; 3]; 2];
        for (edge, [across, down, constant]) in [cross(b, a), cross(c, b), cross(a, c)].into_iter().enumerate() {
            let scale: [f32; LANES] = lanes!(at => -1.0 / greater(across[at].abs(), 1e-12).copysign(across[at]));
            let (slope, offset): ([f32; LANES], [f32; LANES]) =
                (lanes!(at => down[at] * scale[at]), lanes!(at => constant[at] * scale[at]));
            bounds[0][edge] = [
                lanes!(at => if scale[at] < 0.0 { slope[at] } else { 0.0 }),
                lanes!(at => if scale[at] < 0.0 { offset[at] } else { -half_width }),
            ];
            bounds[1][edge] = [
                lanes!(at => if scale[at] < 0.0 { 0.0 } else { slope[at] }),
                lanes!(at => if scale[at] < 0.0 { half_width } else { offset[at] }),
            ];
        }
        while wanted != 0 {
            let at = wanted.trailing_zeros() as usize % LANES;
            wanted &= wanted - 1;
            let mut rows = top[at] as u32..bottom[at] as u32;
            if high[2][at] > 1.0 / CLIP_M[0] {
                let corner = |[x, y, z]: [[f32; LANES]; 3]| Vec3::new(x[at], y[at], z[at]);
                let [from, to] = height_in_front([corner(a), corner(b), corner(c)]);
                rows = row_at(from) as u32..row_at(to) as u32;
            }
            let shown = Shown {
                face: (first_face + at) as u32,
                nearness: Vec3::new(normal[0][at], normal[1][at], normal[2][at]) * (1.0 / facing[at]),
                nearness_range: [low[2][at], high[2][at]],
            };
            self.fill(shown, rows.start as usize..rows.end as usize, (&bounds, at), projection.half);
        }
    }

    #[inline(always)]
    fn fill(
        &mut self,
        shown: Shown,
        rows: std::ops::Range<usize>,
        ([lefts, rights], which): (&[[[[f32; LANES]; 2]; 3]; 2], usize),
        [half_width, half_height]: [f32; 2],
    ) {
        let (number, plane) = (self.shown.len() as u32, shown.nearness * NEARNESS_SCALE);
        let mut covers = false;
        for first_row in (rows.start / SAMPLES * SAMPLES..rows.end).step_by(LANES) {
            let y: [f32; LANES] =
                lanes!(at => (first_row as i32 as f32 + LANE_NUMBERS[at] + 0.5) / SAMPLES as f32 - half_height);
            let (mut left, mut right) = ([-half_width; LANES], [half_width; LANES]);
            for edge in 0..3 {
                left = lanes!(at => greater(lefts[edge][0][which] * y[at] + lefts[edge][1][which], left[at]));
                right = lanes!(at => lesser(rights[edge][0][which] * y[at] + rights[edge][1][which], right[at]));
            }
            // The first column whose sample lies past the bound.
            let shift: [f32; LANES] = lanes!(at => half_width + 0.5 - SAMPLE_X[at % SAMPLES]);
            let column = |x: f32| (x + ROUNDER).to_bits() as i32 - ROUNDER.to_bits() as i32;
            let starts: [i32; LANES] = lanes!(at => column(lesser(left[at], half_width) + shift[at]));
            let ends: [i32; LANES] = lanes!(at => column(greater(right[at], -half_width) + shift[at]));
            let at_edge: [f32; LANES] =
                lanes!(at => plane.x * (SAMPLE_X[at % SAMPLES] - half_width) + plane.y * y[at] + plane.z);
            let mut filled = 0u32;
            for at in 0..LANES {
                filled |= u32::from(starts[at] < ends[at]) << at;
            }
            filled &= (1 << (rows.end - first_row).min(LANES)) - 1;
            covers |= filled != 0;
            while filled != 0 {
                let row = filled.trailing_zeros() as usize % LANES;
                filled &= filled - 1;
                let (mut start, end) = (starts[row], ends[row]);
                while start < end {
                    let samples = &mut self.samples[(first_row + row) * self.stride + start as usize..][..LANES];
                    let merged: [u32; LANES] = lanes!(at => {
                        let nearness = at_edge[row] + plane.x * (start as f32 + LANE_NUMBERS[at]);
                        let bits = lesser(nearness, MAX_NEARNESS).to_bits() << 5;
                        let inside = if ((at as i32) < end - start) & (nearness > NEARNESS_SCALE / CLIP_M[1]) { u32::MAX } else { 0 };
                        samples[at].max((bits & !NUMBER_MASK | number) & inside)
                    });
                    samples.copy_from_slice(&merged);
                    start += LANES as i32;
                }
            }
        }
        // In a view with more triangles than there are numbers, the last ones share a look.
        if covers && number < NUMBER_MASK {
            self.shown.push(shown);
        }
    }
}

type Points = [[f32; LANES]; 3];

#[inline(always)]
fn minus(a: Points, b: Points) -> Points {
    [lanes!(at => a[0][at] - b[0][at]), lanes!(at => a[1][at] - b[1][at]), lanes!(at => a[2][at] - b[2][at])]
}

#[inline(always)]
fn cross(a: Points, b: Points) -> Points {
    [
        lanes!(at => a[1][at] * b[2][at] - a[2][at] * b[1][at]),
        lanes!(at => a[2][at] * b[0][at] - a[0][at] * b[2][at]),
        lanes!(at => a[0][at] * b[1][at] - a[1][at] * b[0][at]),
    ]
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
