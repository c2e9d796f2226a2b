//! The inner loop of every convolution: patches of a picture, read in place, times a layer's weights.

use rten_simd::ops::{BitOps, NumOps};
use rten_simd::{Isa, Simd};

use crate::model::engine::rten::{PANEL, VECTORS};

/// The sums for this many patches, each `VECTORS` vectors wide, stay in registers.
const PATCHES: usize = 6;

/// A value for each of `PANEL` output channels, and zero past the layer's last.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct Line([f32; PANEL]);

/// Weights by panel of output channels, and then in a patch's order.
pub(super) struct Panels {
    lines: Vec<Line>,
    depth: usize,
    channels: usize,
}

/// Where the patches lie in the input.
pub(super) struct Patches {
    /// The first value of each.
    pub corners: Vec<usize>,
    /// From there to each of its values, in rising order.
    pub offsets: Vec<usize>,
}

/// What follows the sums in each channel: a bias, ReLU, and then a scale and a shift. All are padded to whole panels.
pub(super) struct Finish([Vec<f32>; 3]);

impl Finish {
    pub(super) fn new(parts: [&[f32]; 3]) -> Self {
        Self(parts.map(|part| [part, &[0.0; PANEL]].concat()))
    }

    #[inline(always)]
    pub(super) fn apply<I: Isa>(&self, isa: I, sum: I::F32, channel: usize) -> I::F32 {
        let (floats, [bias, scale, shift]) = (isa.f32(), &self.0);
        let sum = floats.add(sum, floats.load(&bias[channel..]));
        // Written so that a NaN survives, and is caught in the outputs.
        let rectified = floats.select(floats.zero(), sum, floats.lt(sum, floats.zero()));
        floats.mul_add(rectified, floats.load(&scale[channel..]), floats.load(&shift[channel..]))
    }
}

impl Panels {
    pub(super) fn zeros(depth: usize, channels: usize) -> Self {
        Self { lines: vec![Line([0.0; PANEL]); channels.div_ceil(PANEL) * depth], depth, channels }
    }

    /// Sets every channel's weight for the value at `place` in a patch.
    pub(super) fn set(&mut self, place: usize, weights: &[f32]) {
        for (panel, weights) in weights.chunks(PANEL).enumerate() {
            self.lines[panel * self.depth + place].0[..weights.len()].copy_from_slice(weights);
        }
    }

    /// Writes each patch's channels. Only code that is inlined gets the chosen instruction set, hence the plain loops.
    #[inline(always)]
    pub(super) fn multiply<I: Isa>(
        &self,
        isa: I,
        (input, patches): (&[f32], &Patches),
        finish: Option<&Finish>,
        output: &mut [f32],
    ) {
        let (Patches { corners, offsets }, to, floats) = (patches, self.channels, isa.f32());
        let (lanes, span) = (floats.len(), offsets[self.depth - 1] + 1);
        for (corners, output) in corners.chunks(PATCHES).zip(output.chunks_mut(PATCHES * to)) {
            // A last, short group repeats its last patch.
            let mut starts = [&[][..]; PATCHES];
            for (patch, values) in starts.iter_mut().enumerate() {
                *values = &input[corners[patch.min(corners.len() - 1)]..][..span];
            }
            for channel in (0..to).step_by(VECTORS * lanes) {
                let (panel, offset) = (&self.lines[channel / PANEL * self.depth..][..self.depth], channel % PANEL);
                let sums = accumulate(isa, (panel, offset), &starts, offsets);
                let is_whole = corners.len() == PATCHES && channel + VECTORS * lanes <= to;
                for (patch, sums) in sums.iter().enumerate() {
                    for (vector, &sum) in sums.iter().enumerate() {
                        let first = channel + vector * lanes;
                        let value = match finish {
                            Some(finish) => finish.apply(isa, sum, first),
                            None => sum,
                        };
                        if is_whole {
                            floats.store(value, &mut output[patch * to + first..]);
                        } else if patch < corners.len() && first < to {
                            let count = lanes.min(to - first);
                            output[patch * to + first..][..count].copy_from_slice(&value.to_array().as_ref()[..count]);
                        }
                    }
                }
            }
        }
    }
}

/// The sums of the patches at `starts`, for the channels of a panel from `offset` on.
#[inline(always)]
fn accumulate<I: Isa>(
    isa: I,
    (panel, offset): (&[Line], usize),
    starts: &[&[f32]; PATCHES],
    offsets: &[usize],
) -> [[I::F32; VECTORS]; PATCHES] {
    let floats = isa.f32();
    let mut sums = [[floats.zero(); VECTORS]; PATCHES];
    for (line, &at) in panel.iter().zip(offsets) {
        let vectors = floats.load_many::<VECTORS>(&line.0[offset..]);
        for (sums, values) in sums.iter_mut().zip(starts) {
            for (sum, vector) in sums.iter_mut().zip(vectors) {
                *sum = floats.mul_add(floats.splat(values[at]), vector, *sum);
            }
        }
    }
    sums
}
