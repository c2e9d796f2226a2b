//! The training loop: Adam on the heads' summed cross-entropy, with a rate that falls along half a cosine.

use burn::optim::{AdamConfig, GradientsParams, ModuleOptimizer};
use burn::prelude::*;
use burn::tensor::activation::log_softmax;
use ndarray::Array2;
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;
use serde::Serialize;

use super::lr_finder::{self, Sweep};
use super::network::{Network, classes, describe, patches, values};
use super::{Dataset, Split};
use crate::metrics::{Judge, Settings, Truth};
use crate::policy::{Axis, Predictions, Values};
use crate::{Error, Result};

/// A loss this many times that of guessing has diverged, whether or not it is still finite.
const DIVERGED: f64 = 100.0;
/// How many batches a checkpoint's normalising statistics are measured on.
const MEASURED_BATCHES: usize = 32;

#[derive(Clone, Copy, Debug)]
pub struct Options {
    pub epochs: usize,
    pub batch: usize,
    /// The width of each head's hidden layer.
    pub hidden: usize,
    /// The accelerate head's weight in the loss.
    pub lambda: f64,
    pub seed: u64,
}

/// A row of `training.csv`.
#[derive(Clone, Debug, Serialize)]
pub struct Epoch {
    pub epoch: usize,
    pub training_loss: f64,
    pub validation_loss: f64,
    pub validation_accuracy: f64,
    pub validation_balanced_accuracy: f64,
    pub validation_accelerate_accuracy: Option<f64>,
}

pub struct Trainer<'a> {
    data: &'a Dataset,
    split: Split,
    options: Options,
    device: Device,
    network: Network,
    optimiser: ModuleOptimizer,
    rng: ChaCha8Rng,
    epochs_done: usize,
}

impl<'a> Trainer<'a> {
    pub fn new(data: &'a Dataset, split: Split, options: Options) -> Self {
        let (device, mut rng) = (Device::flex().autodiff(), ChaCha8Rng::seed_from_u64(options.seed));
        let network = Network::new(data, options.hidden, &mut rng, &device);
        Self { data, split, options, device, network, optimiser: AdamConfig::new().init(), rng, epochs_done: 0 }
    }

    /// How many examples [`Trainer::find_rate`] goes through at most.
    pub fn sweep_length(&self) -> usize {
        lr_finder::STEPS * self.options.batch.min(self.split.training.len())
    }

    /// Sweeps on a twin with the same seed, so that this trainer's weights stay as they began.
    pub fn find_rate(&self, advance: impl Fn(usize)) -> Result<Sweep> {
        let mut twin = Self::new(self.data, self.split.clone(), self.options);
        let mut order = self.split.training.clone();
        lr_finder::sweep(|rate| {
            let (batch, _) = order.partial_shuffle(&mut twin.rng, self.options.batch);
            advance(batch.len());
            twin.step(batch, rate)
        })
    }

    /// Trains for one more epoch, and validates.
    pub fn epoch(&mut self, peak_rate: f64, advance: impl Fn(usize)) -> Result<Epoch> {
        let mut order = self.split.training.clone();
        order.shuffle(&mut self.rng);
        // Even batches, since batch normalisation learns little from a last one of two or three.
        let batches = order.len().div_ceil(self.options.batch);
        let batch = |at: usize| &order[at * order.len() / batches..(at + 1) * order.len() / batches];
        let guessing = 3f64.ln() * (1.0 + self.options.lambda);
        let epoch = self.epochs_done + 1;
        let check = |loss: Option<f64>| {
            loss.filter(|loss| *loss < DIVERGED * guessing).ok_or_else(|| {
                Error::Training(format!("the loss diverged in epoch {epoch}, so training stopped; start a new run with a --learning-rate below {peak_rate:.1e}"))
            })
        };
        let mut total = 0.0;
        for at in 0..batches {
            let batch = batch(at);
            let done = (self.epochs_done as f64 + at as f64 / batches as f64) / self.options.epochs as f64;
            let rate = peak_rate * (1.0 + (std::f64::consts::PI * done).cos()) / 2.0;
            total += check(Some(self.step(batch, rate)?))? * batch.len() as f64;
            advance(batch.len());
        }
        self.epochs_done = epoch;
        // Running averages trail the weights by dozens of steps. Exported as they are, they would make
        // a short run's confidence seem to climb, so they are measured again for the weights as they stand.
        for at in 0..batches.min(MEASURED_BATCHES) {
            self.network.measure(at, self.inputs(batch(at), &self.device)?);
        }

        let along = |axis| self.split.validation.iter().map(|&at| self.data.samples()[at].label(axis)).collect();
        let truth = Truth { steer: along(Axis::Steer), accelerate: along(Axis::Accelerate), ..Truth::default() };
        let spec = describe(self.data).spec().map_err(Error::Training)?;
        let judge = Judge::new(truth, Settings { lambda: self.options.lambda, ..Settings::default() });
        let scores = judge.score(&spec, &self.predict(&self.split.validation)?, &[]).scores;
        Ok(Epoch {
            epoch,
            training_loss: total / order.len() as f64,
            validation_loss: check(scores.loss)?,
            validation_accuracy: scores.accuracy.unwrap_or_default(),
            validation_balanced_accuracy: scores.balanced_accuracy.unwrap_or_default(),
            validation_accelerate_accuracy: scores.accelerate_accuracy,
        })
    }

    /// The network as it stands, as the bytes of an `.onnx` file.
    pub fn checkpoint(&self) -> Vec<u8> {
        self.network.valid().to_onnx(self.data)
    }

    /// The trainer's own logits for samples of its dataset.
    pub fn predict(&self, samples: &[usize]) -> Result<Predictions> {
        let (network, device) = (self.network.valid(), self.device.clone().without_autodiff());
        let mut logits = Vec::new();
        for batch in samples.chunks(self.options.batch) {
            logits.extend(values(Tensor::cat(network.forward(self.inputs(batch, &device)?), 1)));
        }
        let outputs = Array2::from_shape_vec((samples.len(), 3 * self.data.axes.len()), logits);
        Ok(Predictions {
            outputs: outputs.map_err(|error| Error::Training(error.to_string()))?,
            values: vec![Values::Linear; self.data.axes.len()],
        })
    }

    fn inputs(&self, samples: &[usize], device: &Device) -> Result<Tensor<4>> {
        Ok(patches(self.data, &self.data.inputs(samples)?, device))
    }

    /// Returns the batch's loss before the update.
    fn step(&mut self, samples: &[usize], rate: f64) -> Result<f64> {
        // One-hot labels, weighted so that their product with the log-probabilities sums to the loss.
        let weights = samples.iter().flat_map(|&at| {
            self.data.axes.iter().flat_map(move |&axis| classes(axis).map(|(_, level)| (axis, level, at)))
        });
        let weight = |(axis, level, at): (Axis, _, usize)| {
            let share = if axis == Axis::Steer { 1.0 } else { self.options.lambda } / samples.len() as f64;
            if self.data.samples()[at].label(axis) == Some(level) { -share as f32 } else { 0.0 }
        };
        let weights =
            TensorData::new(weights.map(weight).collect::<Vec<f32>>(), [samples.len(), 3 * self.data.axes.len()]);

        let heads = self.network.forward(self.inputs(samples, &self.device)?);
        let log_probabilities = Tensor::cat(heads.into_iter().map(|logits| log_softmax(logits, 1)).collect(), 1);
        let loss = (log_probabilities * Tensor::<2>::from_data(weights, &self.device)).sum();
        let gradients = GradientsParams::from_grads(loss.backward(), &self.network);
        self.network = self.optimiser.step(rate, self.network.clone(), gradients);
        Ok(values(loss)[0].into())
    }
}
