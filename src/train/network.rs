//! The network, and the same network written as ONNX.

use burn::module::{Param, RunningState};
use burn::nn::conv::{Conv2d, Conv2dConfig};
use burn::nn::{BatchNorm, BatchNormConfig, Linear, PaddingConfig2d};
use burn::prelude::*;
use burn::tensor::activation::relu;
use rand::RngExt;
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;

use super::Dataset;
use crate::model::dialect::policy_file::{self, HeadEntry, Input, PolicyFile};
use crate::model::graph::Port;
use crate::model::graph::build::Builder;
use crate::model::graph::build::Setting::{Float, Ints};
use crate::policy::{Axis, CameraFormat, Level};

/// Output channels and kernel size. Each has stride 2, and is padded so that the picture just halves.
const CONVOLUTIONS: [(usize, usize); 4] = [(16, 5), (32, 3), (32, 3), (16, 3)];
const INPUT: &str = "frames";

/// A head's classes in output order, with doing nothing first.
pub(super) fn classes(axis: Axis) -> [(&'static str, Level); 3] {
    match axis {
        Axis::Steer => [("NOTHING", Level::STRAIGHT), ("LEFT", Level::LEFT), ("RIGHT", Level::RIGHT)],
        Axis::Accelerate => [("NOTHING", Level::Neutral), ("ACCELERATE", Level::High), ("BRAKE", Level::Low)],
    }
}

/// What `score` needs to know about a network trained on `data`.
pub(super) fn describe(data: &Dataset) -> PolicyFile {
    let CameraFormat { width, height, history, grey_weights, white } = data.observation;
    let head = |&axis: &Axis| {
        let name = if axis == Axis::Steer { "steer" } else { "accelerate" };
        HeadEntry {
            output: name.into(),
            axis: name.into(),
            values: "logits".into(),
            classes: classes(axis).map(|class| class.0.into()).into(),
        }
    };
    let input = Input { name: INPUT.into(), width, height, history, layout: "NCHW".into(), grey_weights, white };
    PolicyFile { input, heads: data.axes.iter().map(head).collect() }
}

#[derive(Module, Debug)]
pub(super) struct Network {
    convolutions: Vec<Conv2d>,
    norms: Vec<BatchNorm>,
    /// A hidden layer and an output layer for each head.
    heads: Vec<(Linear, Linear)>,
}

impl Network {
    /// Weights are drawn here and not by burn, whose generator is shared by the whole process.
    pub(super) fn new(data: &Dataset, hidden: usize, rng: &mut ChaCha8Rng, device: &Device) -> Self {
        fn draw<const D: usize>(
            shape: [usize; D],
            fan_in: usize,
            rng: &mut ChaCha8Rng,
            device: &Device,
        ) -> Param<Tensor<D>> {
            let bound = (fan_in as f32).sqrt().recip();
            let values: Vec<f32> = (0..shape.iter().product()).map(|_| rng.random_range(-bound..bound)).collect();
            Param::from_tensor(Tensor::from_data(TensorData::new(values, shape), device))
        }
        let CameraFormat { mut width, mut height, history: mut from, .. } = data.observation;
        let (mut convolutions, mut norms) = (Vec::new(), Vec::new());
        for (to, kernel) in CONVOLUTIONS {
            let padding = PaddingConfig2d::Explicit(kernel / 2, kernel / 2, kernel / 2, kernel / 2);
            let mut convolution =
                Conv2dConfig::new([from, to], [kernel; 2]).with_stride([2, 2]).with_padding(padding).init(device);
            convolution.weight = draw([to, from, kernel, kernel], from * kernel * kernel, rng, device);
            convolution.bias = Some(draw([to], from * kernel * kernel, rng, device));
            convolutions.push(convolution);
            norms.push(BatchNormConfig::new(to).init(device));
            (from, width, height) = (to, width.div_ceil(2), height.div_ceil(2));
        }
        let mut dense = |from, to| Linear {
            weight: draw([from, to], from, rng, device),
            bias: Some(draw([to], from, rng, device)),
        };
        let heads = data.axes.iter().map(|_| (dense(from * width * height, hidden), dense(hidden, 3))).collect();
        Self { convolutions, norms, heads }
    }

    /// Logits for each head, from the result of [`patches`].
    pub(super) fn forward(&self, patches: Tensor<4>) -> Vec<Tensor<2>> {
        let ([samples, depth, height, width], first) = (patches.dims(), &self.convolutions[0]);
        let channels = CONVOLUTIONS[0].0;
        let product =
            first.weight.val().reshape([1, channels, depth]).matmul(patches.reshape([samples, depth, height * width]));
        let biased = first.bias.iter().fold(product, |x, bias| x + bias.val().reshape([1, channels, 1]));
        let mut x = self.norms[0].forward(relu(biased.reshape([samples, channels, height, width])));
        for (convolution, norm) in self.convolutions.iter().zip(&self.norms).skip(1) {
            x = norm.forward(relu(convolution.forward(x)));
        }
        let features = x.flatten::<2>(1, 3);
        self.heads.iter().map(|(hidden, output)| output.forward(relu(hidden.forward(features.clone())))).collect()
    }

    /// Makes batch number `at`, counted from 0, part of a plain mean of the normalising statistics.
    pub(super) fn measure(&mut self, at: usize, patches: Tensor<4>) {
        // burn holds a tracked pass's activations until its backward pass, and this one has none.
        let mut untracked = self.clone().no_grad();
        untracked.norms.iter_mut().for_each(|norm| norm.momentum = 1.0 / (at + 1) as f64);
        untracked.forward(patches);
        for (norm, measured) in self.norms.iter_mut().zip(untracked.norms) {
            norm.running_mean = RunningState::new(measured.running_mean.value_sync());
            norm.running_var = RunningState::new(measured.running_var.value_sync());
        }
    }

    /// An ONNX file that takes grey in 0–255 and carries its own `policy.json`.
    pub(super) fn to_onnx(&self, data: &Dataset) -> Vec<u8> {
        fn constant<const D: usize>(builder: &mut Builder, tensor: Tensor<D>) -> String {
            builder.floats(&tensor.dims().map(|size| size as i64), &values(tensor))
        }
        let (policy, mut builder) = (describe(data), Builder::default());
        let CameraFormat { width, height, history, .. } = data.observation;
        builder.input(&Port::new(INPUT, vec![None, Some(history), Some(height), Some(width)]));
        let (mean, spread) =
            (builder.floats(&[], &[data.mean_and_spread.0]), builder.floats(&[], &[data.mean_and_spread.1]));
        let centred = builder.node("Sub", &[INPUT, &mean], &[]);
        let mut x = builder.node("Div", &[&centred, &spread], &[]);

        for ((convolution, norm), (_, kernel)) in self.convolutions.iter().zip(&self.norms).zip(CONVOLUTIONS) {
            let (kernel, weight) = (kernel as i64, constant(&mut builder, convolution.weight.val()));
            let bias = convolution.bias.as_ref().map(|bias| constant(&mut builder, bias.val())).unwrap_or_default();
            let settings =
                [("kernel_shape", Ints(&[kernel; 2])), ("strides", Ints(&[2, 2])), ("pads", Ints(&[kernel / 2; 4]))];
            x = builder.node("Conv", &[&x, &weight, &bias], &settings);
            x = builder.node("Relu", &[&x], &[]);
            let parts =
                [norm.gamma.val(), norm.beta.val(), norm.running_mean.value_sync(), norm.running_var.value_sync()];
            let [scale, shift, mean, variance] = parts.map(|part| constant(&mut builder, part));
            x = builder.node(
                "BatchNormalization",
                &[&x, &scale, &shift, &mean, &variance],
                &[("epsilon", Float(norm.epsilon as f32))],
            );
        }
        let features = builder.node("Flatten", &[&x], &[]);
        let dense = |builder: &mut Builder, x: &str, layer: &Linear| {
            let weight = constant(builder, layer.weight.val());
            let bias = layer.bias.as_ref().map(|bias| constant(builder, bias.val())).unwrap_or_default();
            builder.node("Gemm", &[x, &weight, &bias], &[])
        };
        for ((hidden, output), head) in self.heads.iter().zip(&policy.heads) {
            x = dense(&mut builder, &features, hidden);
            x = builder.node("Relu", &[&x], &[]);
            x = dense(&mut builder, &x, output);
            builder.output(&x, &Port::new(&head.output, vec![None, Some(3)]));
        }
        builder.property(policy_file::NAME, serde_json::json!(policy).to_string());
        builder.encode()
    }
}

/// Normalises stacks of grey, and unfolds them into what each pixel of the first convolution sees.
///
/// That layer is half of the work and its input needs no gradient. Unfolded once, both of its passes
/// are plain matrix products, which burn runs several times faster than its strided convolution.
pub(super) fn patches(data: &Dataset, greys: &[f32], device: &Device) -> Tensor<4> {
    let (CameraFormat { width, height, history, .. }, (mean, spread)) =
        (data.observation.clone(), data.mean_and_spread);
    let (kernel, [rows, columns]) = (CONVOLUTIONS[0].1, [height, width].map(|size| size.div_ceil(2)));
    let (pad, each) = (kernel / 2, kernel * kernel * rows * columns);
    let mut patches = vec![0.0; greys.len() / (width * height) * each];
    patches.par_chunks_mut(each).zip(greys.par_chunks(width * height)).for_each(|(patches, plane)| {
        // Each padded row holds its even columns and then its odd ones, so that a stride of 2 is a plain copy.
        let half = columns + pad;
        let mut padded = vec![0.0; (height + 2 * pad) * 2 * half];
        for (padded, row) in padded.chunks_exact_mut(2 * half).skip(pad).zip(plane.chunks_exact(width)) {
            for (x, grey) in (pad..).zip(row) {
                padded[x % 2 * half + x / 2] = (grey - mean) / spread;
            }
        }
        for (tap, target) in patches.chunks_exact_mut(rows * columns).enumerate() {
            let (down, across) = (tap / kernel, tap % kernel);
            for (y, target) in target.chunks_exact_mut(columns).enumerate() {
                target
                    .copy_from_slice(&padded[(2 * y + down) * 2 * half + across % 2 * half + across / 2..][..columns]);
            }
        }
    });
    let shape = [greys.len() / (width * height * history), history * kernel * kernel, rows, columns];
    Tensor::from_data(TensorData::new(patches, shape), device)
}

pub(super) fn values<const D: usize>(tensor: Tensor<D>) -> Vec<f32> {
    tensor.into_data().iter::<f32>().collect()
}
