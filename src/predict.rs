//! Loads a checkpoint, and runs frames through it in batches.

use std::ops::Range;

use bytes::Bytes;
use ndarray::{Array2, ArrayD, ArrayViewD, s};
use twox_hash::XxHash3_128;

use crate::dialect::Binding;
use crate::engine::{Engine, Feed, Session};
use crate::error::Problem;
use crate::frames::FrameSet;
use crate::frames::perturb::Condition;
use crate::graph::Graph;
use crate::policy::{Predictions, Values};

/// Big enough to spread the cost of reading a dense layer, and small enough for a deep network's activations.
const BATCH: usize = 40;
/// Bounds a batch of unusually large pictures.
const MAX_BATCH_VALUES: usize = 1 << 23;

/// A network, and a hash of the files that it came from.
pub struct Network {
    pub graph: Graph,
    pub fingerprint: String,
}

impl Network {
    pub fn from_tensorflow(bytes: Bytes) -> Result<Self, Problem> {
        let fingerprint = format!("{:032x}", XxHash3_128::oneshot(not_empty(&bytes)?));
        Ok(Self { graph: Graph::from_tensorflow(bytes)?, fingerprint })
    }

    /// `neighbour` fetches a file of weights that the model names.
    pub fn from_onnx(bytes: Bytes, mut neighbour: impl FnMut(&str) -> Result<Bytes, Problem>) -> Result<Self, Problem> {
        let mut hash = XxHash3_128::oneshot(not_empty(&bytes)?);
        let graph = Graph::from_onnx(bytes, |name| {
            neighbour(name).inspect(|weights| hash = XxHash3_128::oneshot_with_seed(hash as u64, weights))
        })?;
        Ok(Self { graph, fingerprint: format!("{hash:032x}") })
    }
}

fn not_empty(bytes: &[u8]) -> Result<&[u8], Problem> {
    if bytes.is_empty() { Err("is empty; copy it again".into()) } else { Ok(bytes) }
}

/// The input tensors for some samples. Its buffers are reused from one fill to the next.
pub(crate) struct Batch<'a> {
    binding: &'a Binding,
    frames: &'a FrameSet,
    rows: usize,
    camera: Vec<f32>,
    /// One sample's frames, before they are laid out for the camera input.
    stack: Vec<f32>,
    constants: Vec<Vec<f32>>,
}

impl<'a> Batch<'a> {
    pub fn new(binding: &'a Binding, frames: &'a FrameSet) -> Self {
        let stack = vec![0.0; frames.observation.pixels() * frames.observation.history];
        Self { binding, frames, rows: 0, camera: Vec::new(), stack, constants: Vec::new() }
    }

    /// The most samples that one fill takes.
    pub fn capacity(&self) -> usize {
        self.binding.fixed_batch.unwrap_or((MAX_BATCH_VALUES / self.stack.len()).clamp(1, BATCH))
    }

    /// Makes room for `samples` rows, or for the model's fixed batch if that is more.
    pub fn resize(&mut self, samples: usize) {
        self.rows = self.binding.fixed_batch.unwrap_or(samples);
        self.camera.resize(self.rows * self.stack.len() * self.binding.camera.eyes, 0.0);
        self.constants =
            self.binding.constants.iter().map(|input| vec![input.value; self.rows * input.width]).collect();
    }

    pub fn fill(&mut self, samples: impl ExactSizeIterator<Item = (usize, Option<Condition>)>) {
        let (camera, pixels) = (&self.binding.camera, self.frames.observation.pixels());
        let channels = self.frames.observation.history * camera.eyes;
        self.resize(samples.len());
        for ((sample, condition), row) in samples.zip(self.camera.chunks_exact_mut(pixels * channels)) {
            if channels == 1 || (camera.channels_first && camera.eyes == 1) {
                self.frames.observe(sample, condition, row);
                continue;
            }
            self.frames.observe(sample, condition, &mut self.stack);
            for channel in 0..channels {
                let (first, stride) = if camera.channels_first { (channel * pixels, 1) } else { (channel, channels) };
                let plane = &self.stack[channel / camera.eyes * pixels..][..pixels];
                row[first..].iter_mut().step_by(stride).zip(plane).for_each(|(to, from)| *to = *from);
            }
        }
    }

    pub fn feeds(&self) -> Result<Vec<Feed<'_>>, Problem> {
        let (camera, observation) = (&self.binding.camera, &self.frames.observation);
        let (height, width, channels) = (observation.height, observation.width, observation.history * camera.eyes);
        let shape = if camera.channels_first {
            vec![self.rows, channels, height, width]
        } else {
            vec![self.rows, height, width, channels]
        };
        let constants = self.binding.constants.iter().zip(&self.constants);
        std::iter::once((&camera.name, shape, &self.camera))
            .chain(constants.map(|(input, values)| (&input.name, vec![self.rows, input.width], values)))
            .map(|(name, shape, values)| {
                Ok((name.as_str(), ArrayViewD::from_shape(shape, values).map_err(|error| error.to_string())?))
            })
            .collect()
    }

    /// Reads an output as one row for each row of this batch.
    pub fn table(&self, output: ArrayD<f32>) -> Result<Array2<f32>, Problem> {
        let (shape, rows) = (output.shape().to_vec(), self.rows);
        let fits = rows == 1 || shape.iter().find(|&&size| size != 1) == Some(&rows);
        let width = output.len() / rows;
        output.into_shape_with_order((rows, width)).ok().filter(|_| fits).ok_or_else(|| {
            format!("gives an output of shape {shape:?} for {rows} frames; export it with the batch as the first axis")
        })
    }
}

/// One checkpoint, ready to answer.
pub struct Predictor<'a> {
    session: Session,
    batch: Batch<'a>,
}

impl<'a> Predictor<'a> {
    /// `frames` must have been loaded for the binding's observation.
    pub fn new(
        graph: &Graph,
        binding: &'a Binding,
        frames: &'a FrameSet,
        engine: Engine,
        threads: usize,
    ) -> Result<Self, Problem> {
        let outputs: Vec<&str> = binding.outputs.iter().map(|output| output.name.as_str()).collect();
        Ok(Self { session: engine.load(&graph.cut(&[], &outputs), threads)?, batch: Batch::new(binding, frames) })
    }

    /// Runs every sample under each condition, and hands `each` the condition's place and its predictions.
    /// Batches span conditions, so a small set costs no more for each frame than a large one.
    pub fn run(
        &mut self,
        conditions: &[Option<Condition>],
        advance: impl Fn(usize),
        mut each: impl FnMut(usize, &Predictions),
    ) -> Result<(), Problem> {
        let (binding, samples) = (self.batch.binding, self.batch.frames.len());
        let values = binding.outputs.iter().map(|output| output.values).collect();
        let mut predictions = Predictions { outputs: Array2::zeros((samples, binding.spec.width())), values };
        let (total, capacity) = (samples * conditions.len(), self.batch.capacity());
        for start in (0..total).step_by(capacity) {
            let span = start..(start + capacity).min(total);
            self.batch.fill(span.clone().map(|at| (at % samples, conditions[at / samples])));
            let outputs = self.outputs(0..span.len())?;
            for (at, row) in span.clone().zip(outputs.rows()) {
                predictions.outputs.row_mut(at % samples).assign(&row);
                if at % samples == samples - 1 {
                    each(at / samples, &predictions);
                }
            }
            advance(span.len());
        }
        Ok(())
    }

    /// The predictions on the frames as they are.
    pub fn predict(&mut self) -> Result<Predictions, Problem> {
        let mut result = None;
        self.run(&[None], |_| {}, |_, predictions| result = Some(predictions.clone()))?;
        result.ok_or_else(|| "was given no frames".into())
    }

    fn outputs(&mut self, rows: Range<usize>) -> Result<Array2<f32>, Problem> {
        let binding = self.batch.binding;
        let mut joined = Array2::zeros((rows.len(), binding.spec.width()));
        let mut column = 0;
        let results = self.session.run(&self.batch.feeds()?)?;
        for ((result, head), output) in results.into_iter().zip(&binding.spec.heads).zip(&binding.outputs) {
            let table = self.batch.table(result)?;
            binding.check_width(head.width(), table.ncols())?;
            let table = table.slice(s![rows.clone(), ..]);
            if !table.iter().all(|value| value.is_finite()) {
                return Err(
                    "gives NaN or infinite outputs, so training had probably diverged; use an earlier checkpoint"
                        .into(),
                );
            }
            let is_distribution =
                |row: ndarray::ArrayView1<f32>| (row.sum() - 1.0).abs() < 0.01 && row.iter().all(|&share| share >= 0.0);
            if output.values == Values::Probabilities && !table.rows().into_iter().all(is_distribution) {
                return Err(format!(
                    "its output `{}` should be probabilities, but they do not add up to 1; check the softmax's axis",
                    output.name
                ));
            }
            joined.slice_mut(s![.., column..column + head.width()]).assign(&table);
            column += head.width();
        }
        Ok(joined)
    }
}
