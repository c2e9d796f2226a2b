//! Runs a stack of plain convolutions one frame at a time, on rten's matrix kernels.
//!
//! rten's own convolution gathers each patch value by value, which costs more than the arithmetic.
//! With channels last, a patch is a few contiguous runs, and a frame stays in the cache from layer to layer.

use rayon::prelude::*;
use rten_gemm::{BiasVector, GemmExecutor, GemmInputA, GemmInputB, GemmOptions, PackedBMatrix};
use rten_tensor::prelude::*;
use rten_tensor::{NdTensorView, Tensor};

use super::Kernel;
use crate::engine::text;
use crate::error::Problem;
use crate::graph::layers::Layer;

/// Patches are gathered about this many values at a time, so that they stay in the cache.
const PATCH_BLOCK: usize = 1 << 15;

/// Height, width and channels.
type Size = [usize; 3];

pub struct Convolver {
    layers: Vec<(Layer, PackedBMatrix<f32>)>,
}

impl Convolver {
    pub fn new(layers: Vec<Layer>) -> Self {
        let gemm = GemmExecutor::<f32, f32, f32>::new();
        let pack = |layer: Layer| {
            let (to, from, rows, columns) = layer.kernel.dim();
            let kernel = layer.kernel.as_slice().expect("weights are in standard layout");
            let by_patch = NdTensorView::from_data([to, from, rows, columns], kernel).permuted([2, 3, 1, 0]).to_vec();
            (layer, gemm.prepack_b(NdTensorView::from_data([rows * columns * from, to], &by_patch[..])))
        };
        Self { layers: layers.into_iter().map(pack).collect() }
    }
}

impl Kernel for Convolver {
    /// Pictures and features both have their channels first, though the features are laid out with them last.
    fn run(&self, pictures: Tensor<f32>) -> Result<Tensor<f32>, Problem> {
        let misfit = || format!("pictures of shape {:?} do not fit its convolutions", pictures.shape());
        let &[frames, channels, height, width] = pictures.shape() else { return Err(misfit()) };
        let mut sizes = vec![[height, width, channels]];
        for (at, (layer, _)) in self.layers.iter().enumerate() {
            sizes.push(output_size(layer, sizes[at]).ok_or_else(misfit)?);
        }
        let [last_height, last_width, last_channels] = sizes[self.layers.len()];
        let each = last_height * last_width * last_channels;
        let mut features = vec![0.0; frames * each];

        let pictures = pictures.permuted(&[0, 2, 3, 1]);
        let pictures = pictures.to_slice();
        let scratch = || (Vec::new(), Vec::new(), Vec::new());
        let work = features.par_chunks_mut(each).zip(pictures.par_chunks(height * width * channels));
        work.try_for_each_init(scratch, |(patches, from, to), (features, picture)| {
            for (at, (layer, weights)) in self.layers.iter().enumerate() {
                let input = if at == 0 { picture } else { &from[..] };
                convolve(layer, weights, [sizes[at], sizes[at + 1]], input, patches, to)?;
                std::mem::swap(from, to);
            }
            features.copy_from_slice(&from[..each]);
            Ok::<_, Problem>(())
        })?;
        let mut features = Tensor::from_data(&[frames, last_height, last_width, last_channels], features);
        features.permute(&[0, 3, 1, 2]);
        Ok(features)
    }
}

fn output_size(layer: &Layer, [height, width, channels]: Size) -> Option<Size> {
    let ((to, from, rows, columns), [down, across]) = (layer.kernel.dim(), layer.strides);
    (from == channels).then_some([height.checked_sub(rows)? / down + 1, width.checked_sub(columns)? / across + 1, to])
}

/// Writes the result at the start of `output`, which only ever grows.
fn convolve(
    layer: &Layer,
    weights: &PackedBMatrix<f32>,
    [[_, input_width, from], [height, width, to]]: [Size; 2],
    input: &[f32],
    patches: &mut Vec<f32>,
    output: &mut Vec<f32>,
) -> Result<(), Problem> {
    let ((.., rows, columns), [down, across]) = (layer.kernel.dim(), layer.strides);
    let (run, gemm) = (columns * from, GemmExecutor::<f32, f32, f32>::new());
    // A multiple of the kernels' tile heights.
    let block = (PATCH_BLOCK / (rows * run)).max(1).next_multiple_of(12);
    patches.resize(patches.len().max(block * rows * run), 0.0);
    output.resize(output.len().max(height * width * to), 0.0);
    for (number, results) in output[..height * width * to].chunks_mut(block * to).enumerate() {
        let count = results.len() / to;
        let patches = &mut patches[..count * rows * run];
        for (pixel, patch) in (number * block..).zip(patches.chunks_exact_mut(rows * run)) {
            let corner = (pixel / width * down * input_width + pixel % width * across) * from;
            for (row, target) in patch.chunks_exact_mut(run).enumerate() {
                let source = &input[corner + row * input_width * from..][..run];
                // The first layer's runs are 8 long, and a copy of known length needs no call.
                match (<&mut [f32; 8]>::try_from(&mut *target), <&[f32; 8]>::try_from(source)) {
                    (Ok(target), Ok(source)) => *target = *source,
                    _ => target.copy_from_slice(source),
                }
            }
        }
        let patches = GemmInputA::Unpacked(NdTensorView::from_data([count, rows * run], &*patches));
        let options = GemmOptions { bias: Some(BiasVector::Row(&layer.bias)), ..Default::default() };
        gemm.gemm(results, patches, GemmInputB::Packed(weights), options).map_err(text)?;
        // Written so that a NaN survives, and is caught in the outputs.
        results.iter_mut().for_each(|value| *value = if *value < 0.0 { 0.0 } else { *value });
    }
    Ok(())
}
