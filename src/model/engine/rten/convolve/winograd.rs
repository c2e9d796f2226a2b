//! Winograd's convolution, which takes 16 products for a tile of outputs where the plain one takes 36.
//!
//! A 3×3 kernel gives 2×2 outputs from 4×4 inputs. A 4×4 kernel of stride 2 is a 2×2 kernel on four times the channels,
//! and gives 3×3. Both interpolate at 0, 1, −1 and ∞, which loses next to no precision.

use rten_simd::Isa;
use rten_simd::ops::{BitOps, NumOps};

use super::Size;
use super::product::{Finish, Panels, Patches};
use crate::model::graph::layers::Layer;

/// The widest vector. Channels must fill whole ones.
const LANES: usize = 16;

pub(super) struct Winograd {
    /// The transformed weights at each of the 4×4 points.
    points: Vec<Panels>,
    stride: usize,
    /// Outputs along one side of a tile.
    tile: usize,
}

impl Winograd {
    /// `None` if it does not suit the layer.
    pub(super) fn new(layer: &Layer) -> Option<Self> {
        let (rows, columns, from, to) = layer.kernel.dim();
        let (stride, blend): (usize, &[[f32; 4]]) = match (rows, columns, layer.strides) {
            _ if from % LANES != 0 || to % LANES != 0 => return None,
            (3, 3, [1, 1]) => (1, &[[1.0, 0.5, 0.5, 0.0], [0.0, 0.5, -0.5, 0.0], [0.0, 0.5, 0.5, 1.0]]),
            (4, 4, [2, 2]) => (2, &[[1.0, 0.5, 0.5, 0.0], [0.0, 0.5, -0.5, 1.0]]),
            _ => return None,
        };
        let (kernel, mut sums) = (layer.kernel.as_slice()?, vec![0.0; from * to]);
        let point = |point: usize| {
            let mut panels = Panels::zeros(stride * stride * from, to);
            for phase in 0..stride * stride {
                sums.fill(0.0);
                for (y, x) in (0..blend.len()).flat_map(|y| (0..blend.len()).map(move |x| (y, x))) {
                    let tap = (y * stride + phase / stride) * columns + x * stride + phase % stride;
                    let (share, weights) = (blend[y][point / 4] * blend[x][point % 4], &kernel[tap * from * to..]);
                    if share != 0.0 {
                        sums.iter_mut().zip(weights).for_each(|(sum, weight)| *sum += share * weight);
                    }
                }
                sums.chunks(to).enumerate().for_each(|(channel, weights)| panels.set(phase * from + channel, weights));
            }
            panels
        };
        Some(Self { points: (0..16).map(point).collect(), stride, tile: 5 - blend.len() })
    }

    /// The height and width that the input must be padded to, for whole tiles.
    pub(super) fn reach(&self, [height, width, _]: Size) -> [usize; 2] {
        [height, width].map(|size| (size.next_multiple_of(self.tile) + 4 - self.tile) * self.stride)
    }

    /// Works on a few tiles at a time, so that they stay in the cache.
    #[inline(always)]
    pub(super) fn run<I: Isa>(
        &self,
        isa: I,
        (input, [_, input_width, from]): (&[f32], Size),
        (finish, [spread, products]): (&Finish, &mut [Vec<f32>; 2]),
        (output, [height, width, to]): (&mut [f32], Size),
    ) {
        const TILES: usize = 48;
        let (&Self { stride, tile, .. }, floats) = (self, isa.f32());
        let (across, depth, lanes) = (width.div_ceil(tile), stride * stride * from, floats.len());
        // The spare vector keeps the sixteen points out of one another's cache lines.
        let (spread_step, product_step) = (TILES * depth + LANES, TILES * to + LANES);
        spread.resize(spread.len().max(16 * spread_step), 0.0);
        products.resize(products.len().max(16 * product_step), 0.0);
        let (spread, products) = (&mut spread[..16 * spread_step], &mut products[..16 * product_step]);
        let all = across * height.div_ceil(tile);
        for first in (0..all).step_by(TILES) {
            let count = TILES.min(all - first);
            for at in 0..count {
                let (top, left) = ((first + at) / across * tile * stride, (first + at) % across * tile * stride);
                for phase in 0..stride {
                    let corner = ((top + phase) * input_width + left) * from;
                    for channel in (0..stride * from).step_by(lanes) {
                        let mut rows = [[floats.zero(); 4]; 4];
                        for (y, row) in rows.iter_mut().enumerate() {
                            for (x, value) in row.iter_mut().enumerate() {
                                *value = floats
                                    .load(&input[corner + (y * input_width + x) * stride * from + channel..][..lanes]);
                            }
                            *row = spread_out(isa, *row);
                        }
                        #[expect(clippy::needless_range_loop, reason = "x picks a column")]
                        for x in 0..4 {
                            let column = spread_out(isa, [rows[0][x], rows[1][x], rows[2][x], rows[3][x]]);
                            for (y, value) in column.into_iter().enumerate() {
                                let place = (4 * y + x) * spread_step + at * depth + phase * stride * from + channel;
                                floats.store(value, &mut spread[place..][..lanes]);
                            }
                        }
                    }
                }
            }
            let patches = Patches { corners: (0..count).map(|at| at * depth).collect(), offsets: (0..depth).collect() };
            for (point, panels) in self.points.iter().enumerate() {
                panels.multiply(
                    isa,
                    (&spread[point * spread_step..], &patches),
                    None,
                    &mut products[point * product_step..],
                );
            }
            for at in 0..count {
                let (top, left) = ((first + at) / across * tile, (first + at) % across * tile);
                for channel in (0..to).step_by(lanes) {
                    let mut rows = [[floats.zero(); 3]; 4];
                    for (y, row) in rows.iter_mut().enumerate() {
                        let mut points = [floats.zero(); 4];
                        for (x, point) in points.iter_mut().enumerate() {
                            *point = floats.load(&products[(4 * y + x) * product_step + at * to + channel..][..lanes]);
                        }
                        *row = gather_in(isa, points, tile);
                    }
                    #[expect(clippy::needless_range_loop, reason = "x picks a column")]
                    for x in 0..3 {
                        let column = gather_in(isa, [rows[0][x], rows[1][x], rows[2][x], rows[3][x]], tile);
                        for (y, value) in column.into_iter().enumerate() {
                            if x < tile && y < tile && top + y < height && left + x < width {
                                let place = ((top + y) * width + left + x) * to + channel;
                                floats.store(finish.apply(isa, value, channel), &mut output[place..][..lanes]);
                            }
                        }
                    }
                }
            }
        }
    }
}

/// Four inputs in a line, at the four points.
#[inline(always)]
fn spread_out<I: Isa>(isa: I, [a, b, c, d]: [I::F32; 4]) -> [I::F32; 4] {
    let floats = isa.f32();
    [floats.sub(a, c), floats.add(b, c), floats.sub(c, b), floats.sub(b, d)]
}

/// The outputs in a line, from the products at the four points. A tile of 2 ignores the last.
#[inline(always)]
fn gather_in<I: Isa>(isa: I, [a, b, c, d]: [I::F32; 4], tile: usize) -> [I::F32; 3] {
    let floats = isa.f32();
    let (sum, difference) = (floats.add(b, c), floats.sub(b, c));
    [floats.add(a, sum), if tile == 2 { floats.sub(difference, d) } else { difference }, floats.sub(sum, d)]
}
