//! Runs still frames through a policy, and keeps its raw outputs so that they can be judged again later.

use ndarray::Array2;
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::frames::FrameSet;
use crate::frames::perturb::Condition;
use crate::metrics::{Judge, Scorecard, Stressed, Truth};
use crate::model::{Engine, Model, Observation, Policy};
use crate::policy::{PolicySpec, Predictions, Values};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct StillsRecord {
    pub engine: String,
    values: Vec<Values>,
    width: usize,
    outputs: Vec<f32>,
    /// For each stress condition, or for the mirror alone, the steering choice on each sample. It may be empty.
    pub stress: Vec<Vec<f32>>,
}

/// Batches span conditions, so a small set costs no more for each frame than a large one.
/// `advance` hears how many frames have just been run.
pub(crate) fn evaluate(
    model: &Model,
    frames: &FrameSet,
    stress: &[Condition],
    engine: Engine,
    threads: usize,
    advance: impl Fn(usize),
) -> Result<StillsRecord> {
    let mut policy = Policy::new(model, engine, threads)?;
    let spec = &model.binding.spec;
    let conditions: Vec<Option<Condition>> = std::iter::once(None).chain(stress.iter().copied().map(Some)).collect();
    let (samples, values) = (frames.len(), spec.observation.values());
    let mut record = StillsRecord { engine: policy.engine().name().into(), width: spec.width(), ..Default::default() };
    record.stress.resize(conditions.len() - 1, Vec::new());
    let (total, size) = (samples * conditions.len(), policy.batch_size());
    let mut greys = vec![0.0; size.min(total) * values];
    for start in (0..total).step_by(size) {
        let span = start..(start + size).min(total);
        for (at, grey) in span.clone().zip(greys.chunks_exact_mut(values)) {
            frames.observe(at % samples, conditions[at / samples], grey)?;
        }
        let observations: Vec<_> = greys.chunks_exact(values).take(span.len()).map(Observation::of).collect();
        let predictions = policy.predict(&observations)?;
        let decisions = predictions.decisions(spec, spec.steering(), 0.0);
        for ((at, outputs), decision) in span.clone().zip(predictions.outputs.rows()).zip(decisions) {
            match at / samples {
                0 => record.outputs.extend(outputs),
                condition => record.stress[condition - 1].push(decision.choice),
            }
        }
        record.values = predictions.values;
        advance(span.len());
    }
    Ok(record)
}

impl StillsRecord {
    pub(crate) fn predictions(&self) -> Predictions {
        let shape = (self.outputs.len() / self.width, self.width);
        let outputs = Array2::from_shape_fn(shape, |(row, column)| self.outputs[row * self.width + column]);
        Predictions { outputs, values: self.values.clone() }
    }

    /// The record that these of its samples alone would have given.
    pub(crate) fn select(self, samples: &[usize]) -> Self {
        let outputs = samples.iter().flat_map(|&at| &self.outputs[at * self.width..][..self.width]).copied().collect();
        let stress = self.stress.iter().map(|choices| samples.iter().map(|&at| choices[at]).collect()).collect();
        Self { outputs, stress, ..self }
    }

    /// `judge` knows the samples in `scored`. What stress shows without labels is taken from all of them.
    pub(crate) fn score(self, spec: &PolicySpec, judge: &Judge, scored: &[usize]) -> Scorecard {
        if scored.len() * self.width == self.outputs.len() {
            return self.judged(spec, judge);
        }
        let all = (!self.stress.is_empty()).then(|| self.judged(spec, &Judge::new(Truth::default(), judge.settings)));
        let card = self.select(scored).judged(spec, judge);
        all.into_iter().fold(card, Scorecard::with_consistency_of)
    }

    fn judged(&self, spec: &PolicySpec, judge: &Judge) -> Scorecard {
        let (head, within) = (&spec.heads[spec.steering()], judge.settings.straight_within_deg);
        let stressed = |(condition, choices): (Condition, &Vec<f32>)| {
            let answers = choices.iter().map(|&choice| Some(head.action_of(choice)?.level(within)));
            let answers = answers.collect::<Option<_>>()?;
            Some(Stressed { condition: condition.name(), mirrored: condition == Condition::MIRROR, answers })
        };
        let conditions = if self.stress.len() == 1 { vec![Condition::MIRROR] } else { Condition::all() };
        let stress: Vec<Stressed> = conditions.into_iter().zip(&self.stress).filter_map(stressed).collect();
        judge.score(spec, &self.predictions(), &stress)
    }
}
