//! Runs a stack of plain convolutions one frame at a time.
//!
//! rten's own convolution first gathers every patch, which costs more than the arithmetic. With channels
//! last, a patch is a few contiguous runs that can be read in place, and a frame stays in the cache throughout.

use ndarray::{Array4, s};
use rayon::prelude::*;
use rten_simd::ops::{BitOps, NumOps};
use rten_simd::{Isa, Simd, SimdOp};
use rten_tensor::Tensor;
use rten_tensor::prelude::*;

use super::{Kernel, PANEL, VECTORS};
use crate::error::Problem;
use crate::model::graph::layers::Layer;

/// The sums for this many pixels, each `VECTORS` vectors wide, stay in registers.
const PIXELS: usize = 6;

/// Height, width and channels.
type Size = [usize; 3];

/// A value for each of `PANEL` output channels, and zero past the layer's last.
#[repr(align(64))]
struct Line([f32; PANEL]);

struct Panel {
    bias: Line,
    /// In a patch's order: by row, column and input channel.
    weights: Vec<Line>,
}

pub struct Convolver {
    layers: Vec<(Vec<Panel>, Layer)>,
}

impl Convolver {
    pub fn new(layers: Vec<Layer>) -> Self {
        Self { layers: layers.into_iter().map(|layer| (panels(&layer), layer)).collect() }
    }
}

fn panels(layer: &Layer) -> Vec<Panel> {
    let (_, from, rows, columns) = layer.kernel.dim();
    let panel = |(at, bias): (usize, &[f32])| {
        let mut by_patch = Array4::zeros((rows, columns, from, PANEL));
        let kernel = layer.kernel.slice(s![at * PANEL..at * PANEL + bias.len(), .., .., ..]);
        by_patch.slice_mut(s![.., .., .., ..bias.len()]).assign(&kernel.permuted_axes([2, 3, 1, 0]));
        let weights = by_patch.into_raw_vec_and_offset().0.as_chunks().0.iter().copied().map(Line).collect();
        Panel { bias: Line(std::array::from_fn(|at| bias.get(at).copied().unwrap_or(0.0))), weights }
    };
    layer.bias.chunks(PANEL).enumerate().map(panel).collect()
}

impl Kernel for Convolver {
    /// Pictures and features both have their channels first, though the features are laid out with them last.
    fn run(&self, pictures: Tensor) -> Result<Tensor, Problem> {
        let misfit = || format!("pictures of shape {:?} do not fit its convolutions", pictures.shape());
        let &[frames, channels, height, width] = pictures.shape() else { return Err(misfit()) };
        let (mut size, mut plans) = ([height, width, channels], Vec::new());
        for (panels, layer) in &self.layers {
            let plan = Plan::new(layer, panels, size).ok_or_else(misfit)?;
            size = plan.size;
            plans.push(plan);
        }
        let mut features = vec![0.0; frames * size.iter().product::<usize>()];

        let pictures = pictures.permuted(&[0, 2, 3, 1]);
        let pictures = pictures.to_slice();
        let work = features.par_chunks_mut(size.iter().product()).zip(pictures.par_chunks(height * width * channels));
        let (last, inner) = plans.split_last().ok_or_else(misfit)?;
        let buffers = || inner.iter().map(|plan| vec![0.0; plan.size.iter().product()]).collect::<Vec<_>>();
        work.for_each_init(buffers, |buffers, (features, mut input)| {
            for (plan, output) in inner.iter().zip(buffers) {
                Pass { plan, input, output }.dispatch();
                input = output;
            }
            Pass { plan: last, input, output: features }.dispatch();
        });
        let mut features = Tensor::from_data(&[frames, size[0], size[1], size[2]], features);
        features.permute(&[0, 3, 1, 2]);
        Ok(features)
    }
}

/// One layer, on inputs of one size.
struct Plan<'a> {
    panels: &'a [Panel],
    /// Of the output.
    size: Size,
    /// Where each output pixel's patch starts in the input.
    corners: Vec<usize>,
    /// The values in one row of a patch.
    run: usize,
    /// The values in one row of the input.
    stride: usize,
}

impl<'a> Plan<'a> {
    fn new(layer: &Layer, panels: &'a [Panel], [height, width, channels]: Size) -> Option<Self> {
        let ((to, from, rows, columns), [down, across]) = (layer.kernel.dim(), layer.strides);
        let size = [height.checked_sub(rows)? / down + 1, width.checked_sub(columns)? / across + 1, to];
        let corner = |pixel| (pixel / size[1] * down * width + pixel % size[1] * across) * from;
        let corners = (0..size[0] * size[1]).map(corner).collect();
        (from == channels).then_some(Self { panels, size, corners, run: columns * from, stride: width * from })
    }
}

/// One layer, on one frame.
struct Pass<'a> {
    plan: &'a Plan<'a>,
    input: &'a [f32],
    output: &'a mut [f32],
}

impl SimdOp for Pass<'_> {
    type Output = ();

    // Only code that is inlined gets the chosen instruction set, hence the plain loops.
    #[inline(always)]
    fn eval<I: Isa>(self, isa: I) {
        let Plan { panels, size: [.., to], ref corners, run, stride } = *self.plan;
        let floats = isa.f32();
        let (lanes, zero) = (floats.len(), floats.zero());
        for (corners, output) in corners.chunks(PIXELS).zip(self.output.chunks_mut(PIXELS * to)) {
            for channel in (0..to).step_by(VECTORS * lanes) {
                let (panel, offset) = (&panels[channel / PANEL], channel % PANEL);
                let mut sums = [floats.load_many::<VECTORS>(&panel.bias.0[offset..]); PIXELS];
                for (row, weights) in panel.weights.chunks_exact(run).enumerate() {
                    let mut runs = [&[][..]; PIXELS];
                    for (pixel, values) in runs.iter_mut().enumerate() {
                        // A last, short group repeats its last pixel.
                        *values = &self.input[corners[pixel.min(corners.len() - 1)] + row * stride..][..weights.len()];
                    }
                    for (at, line) in weights.iter().enumerate() {
                        let vectors = floats.load_many::<VECTORS>(&line.0[offset..]);
                        for (sums, values) in sums.iter_mut().zip(runs) {
                            for (sum, vector) in sums.iter_mut().zip(vectors) {
                                *sum = floats.mul_add(floats.splat(values[at]), vector, *sum);
                            }
                        }
                    }
                }
                for (sums, pixel) in sums.into_iter().zip(output.chunks_exact_mut(to)) {
                    for (sum, target) in sums.into_iter().zip(pixel[channel..].chunks_mut(lanes)) {
                        // Written so that a NaN survives, and is caught in the outputs.
                        let value = floats.select(zero, sum, floats.lt(sum, zero));
                        match target.len() == lanes {
                            true => floats.store(value, target),
                            false => target.copy_from_slice(&value.to_array().as_ref()[..target.len()]),
                        }
                    }
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use ndarray::Array3;
    use rand::{RngExt, SeedableRng};
    use rten_simd::isa::GenericIsa;

    use super::*;

    #[test]
    fn layers_match_the_definition_at_any_size_and_vector_width() {
        let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(0);
        for _ in 0..60 {
            let [rows, columns, down, across, from, height, width, to] =
                [1..5, 1..5, 1..4, 1..4, 1..6, 4..12, 4..12, 1..70].map(|range| rng.random_range(range));
            // Small whole numbers, so that every order of summing gives exactly the same.
            let mut small = || f32::from(rng.random_range(-9i8..=9));
            let picture = Array3::from_shape_simple_fn((from, height, width), &mut small);
            let kernel = Array4::from_shape_simple_fn((to, from, rows, columns), &mut small);
            let bias: Vec<f32> = (0..to).map(|_| small()).collect();
            let shape = (to, (height - rows) / down + 1, (width - columns) / across + 1);
            let expected = Array3::from_shape_fn(shape, |(channel, y, x)| {
                let patch = picture.slice(s![.., y * down..y * down + rows, x * across..x * across + columns]);
                ((&patch * &kernel.slice(s![channel, .., .., ..])).sum() + bias[channel]).max(0.0)
            });

            let convolver = Convolver::new(vec![Layer { kernel, bias, strides: [down, across] }]);
            let pictures = Tensor::from_data(&[1, from, height, width], picture.flatten().to_vec());
            assert_eq!(convolver.run(pictures).unwrap().to_vec(), expected.flatten().to_vec());

            let last = |values: Array3<f32>| values.permuted_axes([1, 2, 0]).flatten().to_vec();
            let (panels, layer) = &convolver.layers[0];
            let (plan, mut output) =
                (Plan::new(layer, panels, [height, width, from]).unwrap(), vec![0.0; expected.len()]);
            Pass { plan: &plan, input: &last(picture), output: &mut output }.eval(GenericIsa::new());
            assert_eq!(output, last(expected));
        }
    }

    #[test]
    fn a_nan_survives_relu() {
        let layer = Layer { kernel: Array4::ones((1, 1, 1, 1)), bias: vec![0.0], strides: [1, 1] };
        let pictures = Tensor::from_data(&[1, 1, 1, 3], vec![-1.0, 2.0, f32::NAN]);
        assert!(
            matches!(Convolver::new(vec![layer]).run(pictures).unwrap().to_vec()[..], [0.0, 2.0, nan] if nan.is_nan())
        );
    }
}
