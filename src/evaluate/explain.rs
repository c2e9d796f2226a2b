//! Grad-CAM: which parts of a frame spoke for the action that was chosen.
//!
//! A channel's weight is the mean gradient of the chosen logit over that channel. That is also the
//! logit's slope as the whole channel shifts, so no autodiff is needed: the graph is cut at the
//! last convolution, and the slopes come from central differences through the rest.

use ndarray::{Array2, Array4, ArrayD, ArrayView3, Axis, Ix4};

use crate::Result;
use crate::error::Problem;
use crate::model::engine::{Engine, Runner};
use crate::model::graph::Port;
use crate::model::{Batch, Model, Observation};
use crate::policy::Decision;

/// The shift, as a share of the typical activation. Larger crosses ReLU corners; smaller drowns in rounding.
const SHIFT: f32 = 0.0005;
/// Bounds the shifted copies of a feature map that exist at once.
const MAX_SHIFTED_VALUES: usize = 1 << 22;

pub(crate) struct Explanation {
    /// What the steering head did.
    pub decision: Decision,
    /// At the convolution's own resolution. Never negative, and all zero where nothing spoke for the action.
    pub map: Array2<f32>,
}

pub(crate) struct Explainer<'a> {
    model: &'a Model,
    batch: Batch,
    /// From frames to the feature map and the steering head.
    front: Runner,
    /// From the feature map to the steering logits.
    back: Runner,
    /// Whether `back` also reads the frame itself, through a skip connection.
    back_sees_frames: bool,
    features: String,
    straight_within_deg: f64,
}

impl<'a> Explainer<'a> {
    pub(crate) fn new(model: &'a Model, engine: Engine, straight_within_deg: f64) -> Result<Self> {
        engine.attempt(|engine| Self::cut(model, engine, straight_within_deg)).map_err(|problem| model.blame(problem))
    }

    fn cut(model: &'a Model, engine: Engine, straight_within_deg: f64) -> Result<Self, Problem> {
        let (graph, binding) = (model.graph_for(engine)?, &model.binding);
        let head = &binding.outputs[binding.spec.steering()];
        let features = (graph.cut(&[], &[&head.logits]).last_feature_map())
            .ok_or("has no convolution before its steering output, so there is no map to draw")?;
        let threads = rayon::current_num_threads();
        let back = graph.cut(&[Port::new(&features, vec![None; 4])], &[&head.logits]);
        Ok(Self {
            model,
            batch: Batch::new(binding),
            front: engine.load(&graph.cut(&[], &[&features, &head.name]), threads)?,
            back_sees_frames: back.inputs().iter().any(|port| port.name == binding.camera.name),
            back: engine.load(&back, threads)?,
            features,
            straight_within_deg,
        })
    }

    pub(crate) fn engine(&self) -> Engine {
        self.front.engine()
    }

    /// For a continuous model, the map shows what pushed the steering output the way that it went.
    pub(crate) fn explain(&mut self, seen: Observation) -> Result<Explanation> {
        self.map(seen).map_err(|problem| self.model.blame(problem))
    }

    fn map(&mut self, seen: Observation) -> Result<Explanation, Problem> {
        self.batch.fill(&[seen]);
        let [features, outputs]: [ArrayD<f32>; 2] =
            self.front.run(&self.batch.feeds()?)?.try_into().map_err(|_| "the engine lost an output")?;
        let features =
            features.into_dimensionality::<Ix4>().map_err(|_| "its last convolution is not two-dimensional")?;
        let features = features.index_axis(Axis(0), 0);
        let raw: Vec<f64> = self.batch.table(outputs)?.row(0).iter().map(|&value| value.into()).collect();
        let steering = self.model.binding.spec.steering();
        let head = &self.model.binding.spec.heads[steering];
        self.model.binding.check_width(head.width(), raw.len())?;
        let decision = head.decide(&raw, self.model.binding.outputs[steering].values, self.straight_within_deg);

        // Right is negative, and the evidence for a right turn is what lowers the output.
        let rightwards = decision.probabilities.is_empty() && decision.steering_deg().is_some_and(|angle| angle < 0.0);
        let cells = features.len() / features.dim().0;
        let scale = if rightwards { -1.0 } else { 1.0 } / cells as f32;
        let mut map = Array2::zeros((features.dim().1, features.dim().2));
        for (slope, channel) in self.slopes(seen, features, decision.output)?.into_iter().zip(features.outer_iter()) {
            map.scaled_add(slope * scale, &channel);
        }
        if !(map.iter().all(|value| value.is_finite()) && head.can_decide(raw.iter().copied())) {
            return Err(
                "gives NaN or infinite outputs, so training had probably diverged; use an earlier checkpoint".into()
            );
        }
        Ok(Explanation { decision, map: map.mapv(|value: f32| if value > 0.0 { value } else { 0.0 }) })
    }

    /// How fast logit number `output` changes as each channel shifts.
    fn slopes(&mut self, seen: Observation, features: ArrayView3<f32>, output: usize) -> Result<Vec<f32>, Problem> {
        let (channels, height, width) = features.dim();
        let typical = (features.iter().map(|value| value * value).sum::<f32>() / features.len() as f32).sqrt();
        if typical == 0.0 {
            return Ok(vec![0.0; channels]);
        }
        let shift = SHIFT * typical;
        let affordable = (MAX_SHIFTED_VALUES / features.len()).clamp(1, self.model.binding.most_rows);
        let most = self.model.binding.fixed_batch.unwrap_or(affordable);
        // Probe 2c raises channel c, and probe 2c + 1 lowers it.
        let probes: Vec<usize> = (0..2 * channels).collect();
        let mut logits = Vec::new();
        for probes in probes.chunks(most) {
            let rows = self.model.binding.fixed_batch.unwrap_or(probes.len());
            let mut shifted = Array4::zeros((rows, channels, height, width));
            for (probe, mut row) in probes.iter().zip(shifted.outer_iter_mut()) {
                row.assign(&features);
                let step = if probe % 2 == 0 { shift } else { -shift };
                row.index_axis_mut(Axis(0), probe / 2).mapv_inplace(|value| value + step);
            }
            match self.back_sees_frames {
                true => self.batch.fill(&vec![seen; probes.len()]),
                false => self.batch.fill_lidars(&vec![seen; probes.len()]),
            }
            let mut feeds = self.batch.feeds()?;
            feeds.push((&self.features, shifted.view().into_dyn()));
            let table = self.batch.table(self.back.run(&feeds)?.swap_remove(0))?;
            self.model.binding.check_width(
                self.model.binding.spec.heads[self.model.binding.spec.steering()].width(),
                table.ncols(),
            )?;
            let top = table.row(0).iter().copied().fold(f32::MIN, f32::max);
            if self.model.binding.spec.has_confidence() && table[[0, output]] < top - 0.05 {
                return Err("reorders its outputs after the softmax, so an action's logit can't be found; export it without that step".into());
            }
            logits.extend(table.column(output).iter().take(probes.len()));
        }
        Ok(logits.as_chunks().0.iter().map(|[raised, lowered]: &[f32; 2]| (raised - lowered) / (2.0 * shift)).collect())
    }
}
