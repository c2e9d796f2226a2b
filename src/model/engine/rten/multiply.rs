//! Multiplies a batch by a big dense layer, reading the weights once and where they lie in the file.
//!
//! A general matrix product first aligns and repacks the weights. For a batch of a few dozen frames,
//! that costs more than the arithmetic.

use rayon::prelude::*;
use rten_simd::ops::{BitOps, NumOps};
use rten_simd::{Isa, Simd, SimdOp};
use rten_tensor::Tensor;
use rten_tensor::prelude::*;

use super::{Kernel, PANEL, VECTORS};
use crate::error::Problem;
use crate::model::graph::Weights;

/// The rows of weights that are read together.
const DEPTH: usize = 8;
/// A tile of weights, this many rows by `VECTORS` vectors, stays in registers while every frame passes it.
const TILE: usize = 4;
/// The rows of weights that are summed apart. That keeps rounding small, and the same on any number of threads.
const SLAB: usize = 512;

pub(super) struct Multiplier {
    weights: Weights,
    from: usize,
    to: usize,
}

impl Multiplier {
    /// `None` unless the weights are whole tiles, as DeepRacer's are, in this machine's byte order.
    pub(super) fn new(weights: Weights) -> Option<Self> {
        let &[from, to] = weights.shape() else { return None };
        let fits = cfg!(target_endian = "little") && from % DEPTH == 0 && to % PANEL == 0;
        fits.then_some(Self { weights, from, to })
    }
}

impl Kernel for Multiplier {
    fn run(&self, input: Tensor) -> Result<Tensor, Problem> {
        let Self { from, to, .. } = *self;
        let shape = match input.shape() {
            [leading @ .., last] if *last == from && !input.is_empty() => [leading, &[to]].concat(),
            shape => return Err(format!("values of shape {shape:?} do not fit a dense layer with {from} inputs")),
        };
        let input = input.to_slice();
        let slabs = self.weights.raw().par_chunks(SLAB * to * 4).enumerate();
        let parts: Vec<Vec<f32>> =
            slabs.map(|(at, weights)| Slab { input: &input, weights, first: at * SLAB, from, to }.dispatch()).collect();
        let mut sums = vec![0.0; input.len() / from * to];
        for part in parts {
            sums.iter_mut().zip(part).for_each(|(sum, value)| *sum += value);
        }
        Ok(Tensor::from_data(&shape, sums))
    }
}

/// The part of the product that comes from the rows of weights from `first` on.
struct Slab<'a> {
    input: &'a [f32],
    weights: &'a [u8],
    first: usize,
    from: usize,
    to: usize,
}

impl SimdOp for Slab<'_> {
    type Output = Vec<f32>;

    // Only code that is inlined gets the chosen instruction set, hence the plain loops.
    #[inline(always)]
    fn eval<I: Isa>(self, isa: I) -> Vec<f32> {
        let Self { input, weights, first, from, to } = self;
        let (floats, bytes) = (isa.f32(), isa.u8());
        let (lanes, frames) = (floats.len(), input.len() / from);
        // By tile and then by frame, which is the order that they are used in.
        let mut sums = vec![[floats.zero(); VECTORS]; to / (VECTORS * lanes) * frames];
        let mut factors = vec![[0.0; DEPTH]; frames];
        for (at, block) in weights.chunks_exact(DEPTH * to * 4).enumerate() {
            for (factors, frame) in factors.iter_mut().zip(input.chunks_exact(from)) {
                factors.copy_from_slice(&frame[first + at * DEPTH..][..DEPTH]);
            }
            let mut ahead = block.as_ptr_range().end;
            for (column, sums) in (0..to).step_by(VECTORS * lanes).zip(sums.chunks_exact_mut(frames)) {
                for part in 0..DEPTH / TILE {
                    let mut tile = [[floats.zero(); VECTORS]; TILE];
                    for (row, vectors) in tile.iter_mut().enumerate() {
                        let weights = &block[((part * TILE + row) * to + column) * 4..][..VECTORS * lanes * 4];
                        for (place, vector) in vectors.iter_mut().enumerate() {
                            *vector = bytes.load(&weights[place * lanes * 4..]).reinterpret_cast();
                            if (place * lanes).is_multiple_of(16) {
                                bytes.prefetch(ahead);
                            }
                            ahead = ahead.wrapping_add(lanes * 4);
                        }
                    }
                    for (sums, factors) in sums.iter_mut().zip(&factors) {
                        let mut running = *sums;
                        for (&factor, vectors) in factors[part * TILE..].iter().zip(&tile) {
                            for (sum, &vector) in running.iter_mut().zip(vectors) {
                                *sum = floats.mul_add(floats.splat(factor), vector, *sum);
                            }
                        }
                        *sums = running;
                    }
                }
            }
        }
        let mut product = vec![0.0; frames * to];
        for (at, vectors) in sums.iter().enumerate() {
            for (place, &vector) in vectors.iter().enumerate() {
                floats.store(vector, &mut product[at % frames * to + (at / frames * VECTORS + place) * lanes..]);
            }
        }
        product
    }
}

#[cfg(test)]
mod tests {
    use bytes::Bytes;
    use ndarray::Array2;
    use rand::{RngExt, SeedableRng};
    use rten_simd::isa::GenericIsa;

    use super::*;

    fn multiplier(matrix: &Array2<f32>, offset: usize) -> Option<Multiplier> {
        let file: Bytes = std::iter::repeat_n(0, offset).chain(matrix.iter().flat_map(|v| v.to_le_bytes())).collect();
        Multiplier::new(Weights::new(&[matrix.nrows() as i64, matrix.ncols() as i64], file.slice(offset..)).unwrap())
    }

    #[test]
    fn products_match_ndarray_at_any_size_alignment_and_vector_width() {
        let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(0);
        for offset in 0..24 {
            let (frames, from, to) =
                (rng.random_range(1..45), 8 * rng.random_range(1..200), 32 * rng.random_range(1..4));
            // Small whole numbers, so that every order of summing gives exactly the same.
            let mut random = |shape| Array2::from_shape_fn(shape, |_| f32::from(rng.random_range(-9i8..=9)));
            let (input, matrix) = (random((frames, from)), random((from, to)));
            let (expected, multiplier) = (input.dot(&matrix), multiplier(&matrix, offset).unwrap());
            let (input, expected) = (input.as_slice().unwrap(), expected.as_slice().unwrap());

            let product = multiplier.run(Tensor::from_data(&[1, frames, from], input.to_vec())).unwrap();
            assert_eq!((product.shape(), &product.to_vec()[..]), (&[1, frames, to][..], expected));
            let whole = Slab { input, weights: multiplier.weights.raw(), first: 0, from, to };
            assert_eq!(whole.eval(GenericIsa::new()), expected);
        }
    }

    #[test]
    fn what_does_not_fit_is_declined() {
        assert!(multiplier(&Array2::zeros((12, 32)), 0).is_none() && multiplier(&Array2::zeros((8, 48)), 0).is_none());
        let multiplier = multiplier(&Array2::zeros((8, 32)), 0).unwrap();
        for shape in [&[2, 16][..], &[0, 8], &[]] {
            assert!(multiplier.run(Tensor::zeros(shape)).is_err(), "{shape:?}");
        }
    }
}
