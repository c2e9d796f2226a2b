//! Recordings, pooled. Only their labels stay in memory; pictures are read for each batch.

use std::collections::{HashMap, HashSet};

use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;

use crate::frames::{Labels, Picture, Sample, stack};
use crate::policy::{Axis, CameraFormat};
use crate::{Error, Result};

/// Frames in a stack, where the labels are a recording.
const RECORDING_HISTORY: usize = 5;
const MAX_INPUT_VALUES: usize = 1 << 19;

pub struct Dataset {
    pub observation: CameraFormat,
    /// A head for each.
    pub axes: Vec<Axis>,
    samples: Vec<Sample>,
    episode_starts: Vec<usize>,
    /// The samples of each episode, or of each lone picture, with the number of the recording that it is from.
    units: Vec<(usize, Vec<usize>)>,
    /// Of each plane of grey, for normalising.
    pub(super) mean_and_spread: (f32, f32),
}

/// Places in a [`Dataset`]. No episode is on both sides.
#[derive(Clone)]
pub struct Split {
    /// Whole episodes in a random order, so that any prefix is a smaller training set.
    pub training: Vec<usize>,
    pub validation: Vec<usize>,
}

fn read(sample: &Sample, width: usize, height: usize) -> Result<Picture, String> {
    sample.origin.picture(width, height).map_err(|problem| format!("{}: {problem}", sample.place()))
}

impl Dataset {
    /// Checks every picture once, so that a bad one is heard of before training and not during it.
    ///
    /// By default the size is the first frame's, shrunk to fit 160×120, and recordings are stacked five deep.
    pub fn pool(recordings: Vec<Labels>, size: Option<(usize, usize)>, history: Option<usize>) -> Result<Self> {
        let Some((first, sample)) = recordings.first().and_then(|first| Some((first, first.samples.first()?))) else {
            return Err(Error::Training("there are no frames to train on".into()));
        };
        let (width, height) = size.unwrap_or_else(|| {
            let (width, height) = read(sample, 1, 1).map_or((1, 1), |picture| picture.original_size);
            let shrink = (f64::from(width) / 160.0).max(f64::from(height) / 120.0).max(1.0);
            let fit = |size: u32| ((f64::from(size) / shrink).round() as usize).max(1);
            (fit(width), fit(height))
        });
        let history = history.unwrap_or(if sample.episode.is_some() { RECORDING_HISTORY } else { 1 });
        if width.saturating_mul(height).saturating_mul(history) > MAX_INPUT_VALUES {
            return Err(Error::Training(format!(
                "{history} frames of {width}×{height} are over the limit of {MAX_INPUT_VALUES} values; use a smaller --size or --history"
            )));
        }
        let axes: Vec<Axis> =
            [Axis::Steer, Axis::Accelerate].into_iter().filter(|&axis| sample.label(axis).is_some()).collect();
        let (first_name, has_pedal) = (first.name(), sample.accelerate.is_some());
        let observation = CameraFormat { width, height, history, ..CameraFormat::CAMERA };
        let mut set = Self {
            observation,
            axes,
            samples: Vec::new(),
            episode_starts: Vec::new(),
            units: Vec::new(),
            mean_and_spread: (0.0, 1.0),
        };

        let mut pictures = HashSet::new();
        for (number, labels) in recordings.into_iter().enumerate() {
            let refuse = |problem: String| Err(Error::input(labels.name(), problem));
            if labels.samples.iter().any(|sample| sample.steer.is_none()) {
                return refuse(
                    "has no labels for some or all of its frames; give the labels.csv of a recording".into(),
                );
            }
            if labels.samples.iter().any(|sample| sample.accelerate.is_some() != has_pedal) {
                return refuse(format!(
                    "differs from {first_name} in having an `accelerate` column; give it to both or neither"
                ));
            }
            if let Some(shared) = labels.samples.iter().find(|sample| pictures.contains(&sample.origin)) {
                return refuse(format!(
                    "{} is also in an earlier recording, and could leak into validation; give each once",
                    shared.place()
                ));
            }
            pictures.extend(labels.samples.iter().map(|sample| sample.origin.clone()));
            let problems: Vec<String> =
                labels.samples.par_iter().filter_map(|sample| read(sample, width, height).err()).collect();
            if !problems.is_empty() {
                return Err(Error::Labels { file: labels.name(), problems });
            }
            let (offset, first_unit) = (set.samples.len(), set.units.len());
            set.episode_starts.extend(labels.episode_starts(history)?.into_iter().map(|start| start + offset));
            let units = labels.samples.iter().map(|sample| sample.episode.as_ref().ok_or(&sample.origin));
            for (at, unit) in crate::metrics::evidence::numbered(units).into_iter().enumerate() {
                set.units.resize(set.units.len().max(first_unit + unit + 1), (number, Vec::new()));
                set.units[first_unit + unit].1.push(offset + at);
            }
            set.samples.extend(labels.samples);
        }
        set.mean_and_spread = set.measure()?;
        Ok(set)
    }

    fn measure(&self) -> Result<(f32, f32)> {
        let some: Vec<usize> = (0..self.samples.len()).step_by(self.samples.len().div_ceil(64)).collect();
        let greys = ndarray::Array1::from(self.inputs(&some)?).mapv(f64::from);
        Ok((greys.mean().unwrap_or_default() as f32, greys.std(0.0).max(1.0) as f32))
    }

    pub fn samples(&self) -> &[Sample] {
        &self.samples
    }

    /// The number of each sample's episode, or of its picture if it is in none.
    pub fn unit_of(&self) -> HashMap<usize, usize> {
        self.units
            .iter()
            .enumerate()
            .flat_map(|(unit, (_, samples))| samples.iter().map(move |&sample| (sample, unit)))
            .collect()
    }

    /// Holds out `share` of the episodes, or else all of recording number `held_out`.
    pub fn split(&self, share: f64, held_out: Option<usize>, seed: u64) -> Result<Split> {
        let mut units: Vec<&(usize, Vec<usize>)> = self.units.iter().collect();
        if units.len() < 2 {
            return Err(Error::Training(
                "the labels hold only one episode, and validation needs whole episodes of its own; record another, or give --validation".into(),
            ));
        }
        units.shuffle(&mut ChaCha8Rng::seed_from_u64(seed));
        let held = ((units.len() as f64 * share).round() as usize).clamp(1, units.len() - 1);
        let mut split = Split { training: Vec::new(), validation: Vec::new() };
        for (at, (recording, samples)) in units.into_iter().enumerate() {
            let validates = held_out.map_or(at < held, |held_out| held_out == *recording);
            if validates { &mut split.validation } else { &mut split.training }.extend(samples);
        }
        split.validation.sort_unstable();
        Ok(split)
    }

    /// The samples' stacks, channels first, exactly as scoring would feed them.
    pub(super) fn inputs(&self, samples: &[usize]) -> Result<Vec<f32>> {
        let CameraFormat { width, height, history, grey_weights, .. } = self.observation;
        let frames: Vec<usize> = samples.iter().flat_map(|&at| stack(at, self.episode_starts[at], history)).collect();
        let mut inputs = vec![0.0; frames.len() * width * height];
        let fill = |(plane, &frame): (&mut [f32], &usize)| {
            read(&self.samples[frame], width, height).map(|picture| picture.grey(grey_weights, [1.0; 3], plane))
        };
        inputs
            .par_chunks_mut(width * height)
            .zip(&frames)
            .try_for_each(fill)
            .map_err(|problem| Error::Training(format!("a frame changed during training: {problem}")))?;
        Ok(inputs)
    }
}
