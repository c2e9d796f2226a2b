//! Times a training step of the cloning network on candle and on burn, using each one's stock layers.

use std::time::Instant;

const BATCH: usize = 64;
const STEPS: usize = 20;
/// Input channels, output channels and kernel size.
const LAYERS: [(usize, usize, usize); 4] = [(5, 16, 5), (16, 32, 3), (32, 32, 3), (32, 16, 3)];

fn time(name: &str, mut step: impl FnMut()) {
    step();
    let start = Instant::now();
    (0..STEPS).for_each(|_| step());
    let ms = start.elapsed().as_secs_f64() * 1e3 / (STEPS * BATCH) as f64;
    println!("{name}: {ms:.2} ms an example");
}

fn on_candle() -> candle_core::Result<()> {
    use candle_core::{DType, Device, Tensor};
    use candle_nn::{self as nn, ModuleT, Optimizer};

    let vars = nn::VarMap::new();
    let root = nn::VarBuilder::from_varmap(&vars, DType::F32, &Device::Cpu);
    let mut blocks = Vec::new();
    for (i, (from, to, kernel)) in LAYERS.into_iter().enumerate() {
        let config = nn::Conv2dConfig { padding: kernel / 2, stride: 2, ..Default::default() };
        let conv = nn::conv2d_no_bias(from, to, kernel, config, root.pp(format!("conv{i}")))?;
        blocks.push((conv, nn::batch_norm(to, 1e-5, root.pp(format!("norm{i}")))?));
    }
    let (hidden, out) = (nn::linear(576, 64, root.pp("hidden"))?, nn::linear(64, 6, root.pp("out"))?);
    let mut adam = nn::AdamW::new_lr(vars.all_vars(), 1e-3)?;
    let frames = Tensor::randn(0f32, 1f32, (BATCH, 5, 96, 96), &Device::Cpu)?;
    let mut step = || {
        let mut x = frames.clone();
        for (conv, norm) in &blocks {
            x = norm.forward_t(&x.apply(conv)?.relu()?, true)?;
        }
        adam.backward_step(&x.flatten_from(1)?.apply(&hidden)?.relu()?.apply(&out)?.sqr()?.mean_all()?)
    };
    time("candle", || step().expect("the shapes are fixed"));
    Ok(())
}

mod on_burn {
    use burn::nn::conv::{Conv2d, Conv2dConfig};
    use burn::nn::{BatchNorm, BatchNormConfig, Linear, LinearConfig, PaddingConfig2d};
    use burn::optim::{AdamConfig, GradientsParams};
    use burn::prelude::*;
    use burn::tensor::{Distribution, activation::relu};

    #[derive(Module, Debug)]
    struct Network {
        convs: Vec<Conv2d>,
        norms: Vec<BatchNorm>,
        hidden: Linear,
        out: Linear,
    }

    pub fn run() {
        let device = Device::flex().autodiff();
        let conv = |(from, to, k): (usize, usize, usize)| {
            Conv2dConfig::new([from, to], [k, k])
                .with_stride([2, 2])
                .with_bias(false)
                .with_padding(PaddingConfig2d::Explicit(k / 2, k / 2, k / 2, k / 2))
                .init(&device)
        };
        let mut network = Network {
            convs: super::LAYERS.map(conv).into(),
            norms: super::LAYERS.map(|(_, to, _)| BatchNormConfig::new(to).init(&device)).into(),
            hidden: LinearConfig::new(576, 64).init(&device),
            out: LinearConfig::new(64, 6).init(&device),
        };
        let mut adam = AdamConfig::new().init();
        let frames = Tensor::<4>::random([super::BATCH, 5, 96, 96], Distribution::Default, &device);
        super::time("burn", || {
            let mut x = frames.clone();
            for (conv, norm) in network.convs.iter().zip(&network.norms) {
                x = norm.forward(relu(conv.forward(x)));
            }
            let y = network.out.forward(relu(network.hidden.forward(x.flatten::<2>(1, 3))));
            let gradients = GradientsParams::from_grads(y.square().mean().backward(), &network);
            network = adam.step(1e-3, network.clone(), gradients);
        });
    }
}

fn main() -> candle_core::Result<()> {
    on_candle()?;
    on_burn::run();
    Ok(())
}
