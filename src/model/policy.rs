//! Observations in, decisions out.

use ndarray::{Array2, ArrayView1, ArrayViewMut2, Axis, s};

use super::engine::Runner;
use super::{Batch, Engine, LIDAR_RAYS, Model};
use crate::error::Problem;
use crate::policy::{Decision, PolicySpec, Predictions, STRAIGHT_WITHIN_DEG, Values};
use crate::{Error, Result};

/// What the car senses at one moment.
#[derive(Clone, Copy, Debug)]
pub struct Observation<'a> {
    /// Grey from 0 to 255, row by row, in the policy's [`CameraFormat`](crate::policy::CameraFormat).
    /// A stack of frames has its oldest first. Of a stereo pair, this is the left.
    pub grey: &'a [f32],
    /// The right picture of a stereo pair. Without it, both cameras see `grey`.
    pub right_eye: Option<&'a [f32]>,
    /// The lidar's ranges in metres. Without them, nothing is in range.
    pub lidar_m: Option<&'a [f32; LIDAR_RAYS]>,
}

impl<'a> Observation<'a> {
    /// One camera's view, and nothing else.
    pub fn of(grey: &'a [f32]) -> Self {
        Self { grey, right_eye: None, lidar_m: None }
    }
}

/// One checkpoint, ready to act.
///
/// ```
/// use drceval::model::{Descriptions, Engine, Model, Observation, Policy};
/// use drceval::source::{S3Options, Source};
///
/// # fn main() -> drceval::Result<()> {
/// let source = Source::open("testdata/kinds/stereo/model_1.pb".as_ref(), &S3Options::default())?;
/// let run = source.find_run()?;
/// let model = Model::load(&source, &run.checkpoints[0], &Descriptions::find(&source, &run, None)?)?;
/// let mut policy = Policy::new(&model, Engine::Rten, 1)?;
///
/// let (left, right) = (vec![40.0; 160 * 120], vec![200.0; 160 * 120]);
/// let pair = Observation { right_eye: Some(&right), ..Observation::of(&left) };
/// let decisions = policy.act(&[pair, Observation::of(&left)])?;
/// assert_ne!(decisions[0].probabilities, decisions[1].probabilities);
/// # Ok(())
/// # }
/// ```
pub struct Policy {
    file: String,
    runner: Runner,
    batch: Batch,
}

impl Policy {
    /// Prepares `model` to run on `threads` threads.
    pub fn new(model: &Model, engine: Engine, threads: usize) -> Result<Self> {
        let outputs: Vec<&str> = model.binding.outputs.iter().map(|output| output.name.as_str()).collect();
        let load = |engine: Engine| engine.load(&model.graph_for(engine)?.cut(&[], &outputs), threads);
        let runner = engine.attempt(load).map_err(|problem| model.blame(problem))?;
        Ok(Self { file: model.file.clone(), runner, batch: Batch::new(&model.binding) })
    }

    /// What it sees, and what its outputs mean.
    pub fn spec(&self) -> &PolicySpec {
        &self.batch.binding.spec
    }

    /// The engine that runs it, which is never [`Engine::Auto`].
    pub fn engine(&self) -> Engine {
        self.runner.engine()
    }

    /// How many observations go through the network together. More may be given at once.
    pub fn batch_size(&self) -> usize {
        self.batch.binding.most_rows
    }

    /// Does `work` on the network's own threads, so that no thread has to be woken between the two.
    pub(crate) fn on_its_threads<T: Send>(&mut self, work: impl FnOnce(&mut Self) -> T + Send) -> T {
        match self.runner.pool() {
            Some(pool) => pool.run(|| work(self)),
            None => work(self),
        }
    }

    /// The steering head's decision on each observation. For DeepRacer that includes the speed.
    pub fn act(&mut self, observations: &[Observation]) -> Result<Vec<Decision>> {
        let predictions = self.predict(observations)?;
        Ok(predictions.decisions(self.spec(), self.spec().steering(), STRAIGHT_WITHIN_DEG))
    }

    /// Every head's raw outputs on each observation.
    pub fn predict(&mut self, observations: &[Observation]) -> Result<Predictions> {
        let wanted = self.spec().observation.values();
        let mut pictures = observations.iter().flat_map(|seen| [Some(seen.grey), seen.right_eye]).flatten();
        if let Some(wrong) = pictures.find(|picture| picture.len() != wanted) {
            return Err(Error::input(&self.file, format!("takes {wanted} grey values, but was given {}", wrong.len())));
        }
        let mut outputs = Array2::zeros((observations.len(), self.spec().width()));
        let size = self.batch_size();
        for (some, rows) in observations.chunks(size).zip(outputs.axis_chunks_iter_mut(Axis(0), size)) {
            self.batch.fill(some);
            self.run(rows).map_err(|problem| Error::input(&self.file, problem))?;
        }
        Ok(Predictions { outputs, values: self.batch.binding.outputs.iter().map(|output| output.values).collect() })
    }

    fn run(&mut self, mut rows: ArrayViewMut2<f32>) -> Result<(), Problem> {
        let binding = &self.batch.binding;
        let mut column = 0;
        let results = self.runner.run(&self.batch.feeds()?)?;
        for ((result, head), output) in results.into_iter().zip(&binding.spec.heads).zip(&binding.outputs) {
            let table = self.batch.table(result)?;
            binding.check_width(head.width(), table.ncols())?;
            let table = table.slice(s![..rows.nrows(), ..]);
            if !table.rows().into_iter().all(|row| head.can_decide(row.iter().map(|&value| value.into()))) {
                return Err(
                    "gives NaN or infinite outputs, so training had probably diverged; use an earlier checkpoint"
                        .into(),
                );
            }
            let is_distribution =
                |row: ArrayView1<f32>| (row.sum() - 1.0).abs() < 0.01 && row.iter().all(|&share| share >= 0.0);
            if output.values == Values::Probabilities && !table.rows().into_iter().all(is_distribution) {
                return Err(format!(
                    "its output `{}` should be probabilities, but they do not add up to 1; check the softmax's axis",
                    output.name
                ));
            }
            rows.slice_mut(s![.., column..column + head.width()]).assign(&table);
            column += head.width();
        }
        Ok(())
    }
}
