//! Colours each block of eight pixels from the triangles that show in it.

use glam::{Vec2, Vec3};

use super::light::{Glow, encode};
use super::raster::{NUMBER_MASK, SAMPLES, Shown, Visibility};
use super::stage::{Face, Stage};
use super::{LANE_NUMBERS, LANES, ROUNDER, greater, lesser};
use crate::sim::camera::View;
use crate::sim::scenery::Generation;
use crate::sim::texture::{Level, Texture};

/// Light changes slowly, so it is worked out once for this many blocks above one another.
const LIGHT_ROWS: usize = 4;
/// How many groups of faces have their light remembered in each column of blocks.
const LIGHT_SLOTS: usize = 16;

type Colours = [[f32; LANES]; 3];

/// A triangle that shows, with its texture laid across the picture.
#[derive(Clone, Copy)]
struct Surface<'a> {
    face: &'a Face,
    texture: &'a Texture,
    /// u/z and v/z, as their factors of x, y and 1.
    uv: [Vec3; 2],
}

#[inline(always)]
pub fn shade(stage: &Stage, view: &View, visibility: &Visibility, planes: &mut [Vec<f32>; 3]) {
    let Visibility { size: [width, height], stride, ref samples, ref shown } = *visibility;
    let lighting = &stage.lighting;
    let blocks = width.div_ceil(LANES);
    planes.iter_mut().for_each(|plane| plane.resize(blocks * LANES * height, 0.0));
    let mut surfaces: Vec<Option<Surface>> = vec![None; shown.len()];
    let mut glows = vec![((u32::MAX, 0), Glow::default()); blocks * LIGHT_SLOTS];
    for row in 0..height {
        let y = row as f32 + 0.5 - height as f32 / 2.0;
        for block in 0..blocks {
            let first_x = (block * LANES) as f32 + 0.5 - width as f32 / 2.0;
            let middle = Vec3::new(first_x + (LANES - 1) as f32 / 2.0, y, 1.0);
            let mut numbers = [[0; LANES]; SAMPLES];
            for (at, numbers) in numbers.iter_mut().enumerate() {
                let samples = &samples[(row * SAMPLES + at) * stride + block * LANES..][..LANES];
                *numbers = lanes!(at => (samples[at] & NUMBER_MASK) as i32);
            }
            let (mut sum, mut below) = ([[0.0; LANES]; 3], i32::MAX);
            loop {
                let number = greatest_below(&numbers, below);
                if number < 0 {
                    break;
                }
                below = number;
                let colours = if number == 0 {
                    let sky = lighting.sky(view.ray(middle.x, y));
                    [[sky.x; LANES], [sky.y; LANES], [sky.z; LANES]]
                } else {
                    let at = (number as usize).min(shown.len() - 1);
                    let (shown, slot) = (&shown[at], &mut surfaces[at]);
                    let surface = match slot {
                        Some(surface) => surface,
                        None => slot.insert(Surface::new(stage, view, shown)),
                    };
                    let [least, most] = shown.nearness_range;
                    let depth = 1.0 / lesser(greater(shown.nearness.dot(middle), least), most);
                    let key = (surface.face.light_group, row / LIGHT_ROWS);
                    let glow = &mut glows[block * LIGHT_SLOTS + key.0 as usize % LIGHT_SLOTS];
                    if glow.0 != key {
                        let ray = view.ray(middle.x, y + (LIGHT_ROWS - 1 - row % LIGHT_ROWS) as f32 / 2.0);
                        let finish = &stage.materials[surface.face.material as usize].1;
                        *glow = (key, lighting.glow(view.eye + ray * depth, surface.face.normal, -ray, finish));
                    }
                    let texels = surface.texels(shown, surface.level(shown, middle, depth), first_x, y);
                    light(texels, &glow.1, lighting.generation)
                };
                let share: [f32; LANES] = lanes!(at => {
                    let [a, b, c, d] = &numbers;
                    let count = i32::from(a[at] == number) + i32::from(b[at] == number) + i32::from(c[at] == number) + i32::from(d[at] == number);
                    count as f32 / SAMPLES as f32
                });
                for (sum, colours) in sum.iter_mut().zip(&colours) {
                    *sum = lanes!(at => sum[at] + share[at] * colours[at]);
                }
            }
            for (plane, mut sum) in planes.iter_mut().zip(sum) {
                if lighting.generation == Generation::Harmonic {
                    sum = lanes!(at => encode(sum[at]));
                }
                plane[(row * blocks + block) * LANES..][..LANES].copy_from_slice(&sum);
            }
        }
    }
}

/// Negative if there is none.
#[inline(always)]
fn greatest_below(numbers: &[[i32; LANES]; SAMPLES], limit: i32) -> i32 {
    let mut greatest = -1;
    for &number in numbers.as_flattened() {
        greatest = greatest.max(if number < limit { number } else { -1 });
    }
    greatest
}

#[inline(always)]
fn light(mut texels: Colours, glow: &Glow, generation: Generation) -> Colours {
    for (channel, texels) in texels.iter_mut().enumerate() {
        let (diffuse, specular) = (glow.diffuse[channel], glow.specular[channel]);
        *texels = match generation {
            Generation::Classic => lanes!(at => lesser(texels[at] * diffuse + 255.0 * specular, 255.0)),
            Generation::Harmonic => {
                lanes!(at => lesser((texels[at] * texels[at] * diffuse + 255.0 * 255.0 * specular).sqrt(), 255.0))
            }
        };
    }
    texels
}

impl<'a> Surface<'a> {
    #[inline(always)]
    fn new(stage: &'a Stage, view: &View, shown: &Shown) -> Self {
        let face = &stage.faces[shown.face as usize];
        let [along_u, along_v] = face.uv_gradients;
        let at_eye = face.uv + Vec2::new(along_u.dot(view.eye - face.anchor), along_v.dot(view.eye - face.anchor));
        let uv = [
            view.across_picture(along_u) + at_eye.x * shown.nearness,
            view.across_picture(along_v) + at_eye.y * shown.nearness,
        ];
        Self { face, texture: &stage.materials[face.material as usize].0, uv }
    }

    /// On a slanted surface, Gazebo's picture is blurred by a whole pixel the long way, and by a quarter of that or
    /// its own width the short way. One mipmap has to serve for both, so it is chosen midway.
    #[inline(always)]
    fn level(&self, shown: &Shown, point: Vec3, depth: f32) -> &'a Level {
        let ([u, v], [width, height]) = (self.uv, self.texture.size);
        let change = |plane: Vec3| (plane.truncate() - plane.dot(point) * depth * shown.nearness.truncate()) * depth;
        let (du, dv) = (change(u) * width, change(v) * height);
        let squares = du * du + dv * dv;
        let (long, short) = (greater(squares.x, squares.y), lesser(squares.x, squares.y));
        let fourth_power = long * greater(short, long / 16.0);
        self.texture.level((fourth_power.to_bits() >> 23).saturating_sub(127) as usize / 4)
    }

    /// Bilinear samples, from 0 to 255.
    #[inline(always)]
    fn texels(&self, shown: &Shown, level: &Level, first_x: f32, y: f32) -> Colours {
        let along = |plane: Vec3| -> [f32; LANES] {
            let first = plane.dot(Vec3::new(first_x, y, 1.0));
            lanes!(at => first + plane.x * LANE_NUMBERS[at])
        };
        let (nearness, [u, v]) = (along(shown.nearness), [along(self.uv[0]), along(self.uv[1])]);
        let depth: [f32; LANES] = lanes!(at => 1.0 / greater(nearness[at], 1e-3));
        // In 256ths of a texel, from the middle of the border's first.
        let place = |uv: f32, size: usize| {
            let fraction = uv - (uv - 0.5 + ROUNDER - ROUNDER);
            (fraction * (256 * size as i32) as f32 + (128.0 + ROUNDER)).to_bits() & 0x3f_ffff
        };
        let x: [u32; LANES] = lanes!(at => place(u[at] * depth[at], level.width));
        let y: [u32; LANES] = lanes!(at => place(v[at] * depth[at], level.height));
        let stride = level.width + 2;
        let (upper, lower) = (&level.texels[..level.texels.len() - stride], &level.texels[stride..]);
        let last = (upper.len() - 2) as u32;
        let offsets: [u32; LANES] =
            lanes!(at => ((y[at] >> 8).wrapping_mul(stride as u32).wrapping_add(x[at] >> 8)).min(last));
        let pair = |texels: &[u32], at: u32| {
            // SAFETY: both slices are `last + 2` long, and no offset is over `last`.
            unsafe { texels.as_ptr().add(at as usize).cast::<u64>().read_unaligned() }
        };
        let (top, bottom): ([u64; LANES], [u64; LANES]) =
            (lanes!(at => pair(upper, offsets[at])), lanes!(at => pair(lower, offsets[at])));
        let half = |pairs: &[u64; LANES], second: bool| -> [u32; LANES] {
            lanes!(at => (pairs[at] >> if second == cfg!(target_endian = "little") { 32 } else { 0 }) as u32)
        };
        let corners = [half(&top, false), half(&top, true), half(&bottom, false), half(&bottom, true)];

        // Weights that add up to 256, so that red and blue can be summed side by side in one number.
        let both: [u32; LANES] = lanes!(at => ((x[at] & 255) * (y[at] & 255)) >> 8);
        let weights: [[u32; LANES]; 4] = [
            lanes!(at => 256 + both[at] - (x[at] & 255) - (y[at] & 255)),
            lanes!(at => (x[at] & 255) - both[at]),
            lanes!(at => (y[at] & 255) - both[at]),
            both,
        ];
        let (mut red_blue, mut green) = ([0u32; LANES], [0u32; LANES]);
        for (corner, weight) in corners.iter().zip(&weights) {
            red_blue = lanes!(at => red_blue[at] + (corner[at] & 0xff_00ff) * weight[at]);
            green = lanes!(at => green[at] + (corner[at] >> 8 & 255) * weight[at]);
        }
        [
            lanes!(at => (red_blue[at] & 0xffff) as i32 as f32 / 256.0),
            lanes!(at => green[at] as i32 as f32 / 256.0),
            lanes!(at => (red_blue[at] >> 16) as i32 as f32 / 256.0),
        ]
    }
}
