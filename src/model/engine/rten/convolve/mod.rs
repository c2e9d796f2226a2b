//! Runs a stack of convolutions one frame at a time.
//!
//! rten's own convolution first gathers every patch, which costs more than the arithmetic. With channels
//! last, a patch is a few contiguous runs that can be read in place, and a frame stays in the cache throughout.

mod product;
mod winograd;

use std::cell::RefCell;

use rayon::prelude::*;
use rten_simd::{Isa, SimdOp};
use rten_tensor::Tensor;
use rten_tensor::prelude::*;

use self::product::{Finish, Panels, Patches};
use self::winograd::Winograd;
use super::Kernel;
use crate::error::Problem;
use crate::model::graph::layers::Layer;

/// Height, width and channels.
type Size = [usize; 3];

enum Method {
    Plain(Panels),
    Winograd(Winograd),
}

pub(super) struct Convolver {
    layers: Vec<(Layer, Method, Finish)>,
}

/// What one thread works in.
#[derive(Default)]
struct Buffers {
    /// The layers write to these in turn.
    results: [Vec<f32>; 2],
    padded: Vec<f32>,
    tiles: [Vec<f32>; 2],
}

impl Convolver {
    pub(super) fn new(layers: Vec<Layer>) -> Self {
        let prepare = |layer: Layer| {
            let plain = || {
                let (to, kernel) = (layer.bias.len(), layer.kernel.as_slice().unwrap_or_default());
                let mut panels = Panels::zeros(kernel.len() / to, to);
                kernel.chunks(to).enumerate().for_each(|(place, weights)| panels.set(place, weights));
                Method::Plain(panels)
            };
            let method = Winograd::new(&layer).map_or_else(plain, Method::Winograd);
            let finish = Finish::new([&layer.bias, &layer.scale, &layer.shift]);
            (layer, method, finish)
        };
        Self { layers: layers.into_iter().map(prepare).collect() }
    }

    fn plans(&self, mut size: Size) -> Option<Vec<Plan<'_>>> {
        self.layers
            .iter()
            .map(|(layer, method, finish)| Plan::new(layer, method, finish, size).inspect(|plan| size = plan.output))
            .collect()
    }
}

impl Kernel for Convolver {
    /// Pictures and features both have their channels first, though the features are laid out with them last.
    fn run(&self, pictures: Tensor) -> Result<Tensor, Problem> {
        thread_local!(static BUFFERS: RefCell<Buffers> = RefCell::default());
        let misfit = || format!("pictures of shape {:?} do not fit its convolutions", pictures.shape());
        let &[frames, channels, height, width] = pictures.shape() else { return Err(misfit()) };
        let plans = &self.plans([height, width, channels]).ok_or_else(misfit)?;
        let size = plans.last().ok_or_else(misfit)?.output;
        let mut features = vec![0.0; frames * size.iter().product::<usize>()];

        let pictures = pictures.permuted(&[0, 2, 3, 1]);
        let pictures = pictures.to_slice();
        let work = features.par_chunks_mut(size.iter().product()).zip(pictures.par_chunks(height * width * channels));
        work.for_each(|(features, picture)| {
            BUFFERS.with_borrow_mut(|buffers| Frame { plans, picture, buffers, features }.dispatch())
        });
        let mut features = Tensor::from_data(&[frames, size[0], size[1], size[2]], features);
        features.permute(&[0, 3, 1, 2]);
        Ok(features)
    }
}

/// One layer, on inputs of one size.
struct Plan<'a> {
    method: &'a Method,
    finish: &'a Finish,
    input: Size,
    padded: Size,
    /// Rows above the input, and columns to its left.
    margins: [usize; 2],
    output: Size,
    patches: Patches,
}

impl<'a> Plan<'a> {
    fn new(layer: &Layer, method: &'a Method, finish: &'a Finish, input: Size) -> Option<Self> {
        let ((rows, columns, from, to), [down, across], [top, left, bottom, right]) =
            (layer.kernel.dim(), layer.strides, layer.pads);
        let (mut height, mut width) = (top + input[0] + bottom, left + input[1] + right);
        let output = [height.checked_sub(rows)? / down + 1, width.checked_sub(columns)? / across + 1, to];
        if let Method::Winograd(winograd) = method {
            let reach = winograd.reach(output);
            (height, width) = (height.max(reach[0]), width.max(reach[1]));
        }
        let corners = (0..output[0]).flat_map(|y| (0..output[1]).map(move |x| (y * down * width + x * across) * from));
        let offsets = (0..rows).flat_map(|y| y * width * from..(y * width + columns) * from);
        let patches = Patches { corners: corners.collect(), offsets: offsets.collect() };
        (from == input[2]).then_some(Self {
            method,
            finish,
            input,
            padded: [height, width, from],
            margins: [top, left],
            output,
            patches,
        })
    }

    fn pad<'b>(&self, input: &'b [f32], padded: &'b mut Vec<f32>) -> &'b [f32] {
        if self.padded == self.input {
            return input;
        }
        let ([height, width, channels], [top, left]) = (self.input, self.margins);
        padded.clear();
        for (y, row) in input.chunks_exact(width * channels).take(height).enumerate() {
            padded.resize(((top + y) * self.padded[1] + left) * channels, 0.0);
            padded.extend_from_slice(row);
        }
        padded.resize(self.padded.iter().product(), 0.0);
        padded
    }
}

/// Every layer, on one frame.
struct Frame<'a> {
    plans: &'a [Plan<'a>],
    picture: &'a [f32],
    buffers: &'a mut Buffers,
    features: &'a mut [f32],
}

impl SimdOp for Frame<'_> {
    type Output = ();

    #[inline(always)]
    fn eval<I: Isa>(self, isa: I) {
        let Buffers { results: [before, after], padded, tiles } = self.buffers;
        for (at, plan) in self.plans.iter().enumerate() {
            let input = plan.pad(if at == 0 { self.picture } else { before }, padded);
            after.resize(after.len().max(plan.output.iter().product()), 0.0);
            let output = if at + 1 == self.plans.len() { &mut *self.features } else { &mut after[..] };
            match plan.method {
                Method::Plain(panels) => panels.multiply(isa, (input, &plan.patches), Some(plan.finish), output),
                Method::Winograd(winograd) => {
                    winograd.run(isa, (input, plan.padded), (plan.finish, tiles), (output, plan.output))
                }
            }
            std::mem::swap(before, after);
        }
    }
}

#[cfg(test)]
mod tests {
    use ndarray::{Array3, Array4, s};
    use rand::{RngExt, SeedableRng};
    use rten_simd::isa::GenericIsa;

    use super::*;

    #[test]
    fn layers_match_the_definition_at_any_size_and_vector_width() {
        let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(0);
        for case in 0..90 {
            let [mut rows, mut columns, mut down, mut across, mut from, height, width, mut to] =
                [1..5, 1..5, 1..4, 1..4, 1..6, 4..24, 4..24, 1..70].map(|range| rng.random_range(range));
            if case % 3 > 0 {
                [rows, columns, down, across] = if case % 3 == 1 { [3, 3, 1, 1] } else { [4, 4, 2, 2] };
                (from, to) = (16 * (1 + from % 2), 16 * (1 + to % 3));
            }
            let pads @ [top, left, bottom, right] = [(); 4].map(|()| rng.random_range(0..=case % 2 * 2));
            // Small whole numbers, so that every order of summing gives exactly the same.
            let mut small = || f32::from(rng.random_range(-9i8..=9));
            let picture = Array3::from_shape_simple_fn((height, width, from), &mut small);
            let kernel = Array4::from_shape_simple_fn((rows, columns, from, to), &mut small);
            let [bias, scale, shift]: [Vec<f32>; 3] = [(); 3].map(|()| (0..to).map(|_| small()).collect());
            let mut padded = Array3::zeros((top + height + bottom, left + width + right, from));
            padded.slice_mut(s![top..top + height, left..left + width, ..]).assign(&picture);
            let shape = ((padded.dim().0 - rows) / down + 1, (padded.dim().1 - columns) / across + 1, to);
            let expected = Array3::from_shape_fn(shape, |(y, x, channel)| {
                let patch = padded.slice(s![y * down..y * down + rows, x * across..x * across + columns, ..]);
                let sum: f32 = (&patch * &kernel.slice(s![.., .., .., channel])).sum();
                (sum + bias[channel]).max(0.0) * scale[channel] + shift[channel]
            });

            let convolver = Convolver::new(vec![Layer { kernel, bias, scale, shift, strides: [down, across], pads }]);
            assert_eq!(matches!(convolver.layers[0].1, Method::Winograd(_)), case % 3 > 0);
            let first = |values: &Array3<f32>| values.view().permuted_axes([2, 0, 1]).flatten().to_vec();
            let pictures = Tensor::from_data(&[1, from, height, width], first(&picture));
            assert_eq!(convolver.run(pictures).unwrap().to_vec(), first(&expected));

            let (plans, features) = (&convolver.plans([height, width, from]).unwrap(), &mut vec![0.0; expected.len()]);
            Frame { plans, picture: picture.as_slice().unwrap(), buffers: &mut Buffers::default(), features }
                .eval(GenericIsa::new());
            assert_eq!(features, expected.as_slice().unwrap());
        }
    }

    #[test]
    fn a_nan_survives_relu() {
        let (kernel, [bias, scale, shift]) = (Array4::ones((1, 1, 1, 1)), [0.0, 1.0, 0.0].map(|value| vec![value]));
        let convolver = Convolver::new(vec![Layer { kernel, bias, scale, shift, strides: [1, 1], pads: [0; 4] }]);
        let pictures = Tensor::from_data(&[1, 1, 1, 3], vec![-1.0, 2.0, f32::NAN]);
        assert!(matches!(convolver.run(pictures).unwrap().to_vec()[..], [0.0, 2.0, nan] if nan.is_nan()));
    }
}
