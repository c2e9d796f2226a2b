//! Labels with their pictures decoded, each of them once.

use std::collections::HashMap;
use std::hash::{Hash, Hasher};

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;

use super::perturb::Condition;
use super::picture::Sketch;
use super::{Collection, Labels, Origin, Picture, Sample, builtin, stack};
use crate::error::count;
use crate::metrics::evidence::numbered;
use crate::policy::{CameraFormat, Level};
use crate::spool::{Held, Spool};
use crate::{Error, Result, files};

/// The most frames that are scored at once.
const MAX_FRAMES: usize = 50_000;
/// The most that their pictures may take, in memory and in a temporary file. 50,000 DeepRacer frames fit.
const MAX_BYTES: usize = 3 << 30;

/// A decoded picture that has been put away.
struct Stored {
    held: Held,
    hash: u64,
    sketch: Sketch,
    original_size: (u32, u32),
}

/// What decoding a set of frames reveals. With it, saved outputs can be found without decoding them again.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct FrameIndex {
    pub hashes: Vec<u64>,
    /// Samples with the same number are one piece of evidence.
    pub pieces: Vec<usize>,
    pub notes: Vec<String>,
}

impl FrameIndex {
    /// Changes whenever the index could: with any picture's file, with their order, or with the format.
    pub(crate) fn key(labels: &Labels, format: &CameraFormat) -> u64 {
        let mut hasher = XxHash3_64::new();
        (env!("CARGO_PKG_VERSION"), builtin::VERSION, format.width, format.height, format.history).hash(&mut hasher);
        for Sample { image, origin, episode, steer, .. } in &labels.samples {
            (image, origin, episode, steer.map(Level::index)).hash(&mut hasher);
            if let Origin::File(path) = origin {
                files::stamp_of(path).hash(&mut hasher);
            }
        }
        hasher.finish()
    }
}

/// Labels with their pictures decoded.
#[doc(hidden)]
pub struct FrameSet {
    pub labels: Labels,
    pub observation: CameraFormat,
    /// For each sample, a hash of what the network sees. Labels and file names play no part.
    pub hashes: Vec<u64>,
    pub notes: Vec<String>,
    pictures: Vec<Stored>,
    spool: Spool,
    /// For each sample, its place in `pictures`.
    picture_of: Vec<usize>,
    episode_starts: Vec<usize>,
}

impl FrameSet {
    /// Decodes every picture, and reports all that fail together.
    pub fn load(labels: &Labels, observation: &CameraFormat) -> Result<Self> {
        let CameraFormat { width, height, history, .. } = *observation;
        let samples = &labels.samples;
        let episode_starts = labels.episode_starts(history)?;
        if labels.collection == Collection::Builtin && width * 3 != height * 4 {
            let problem = format!(
                "are from DeepRacer's 4:3 camera, but the model takes {width}×{height}; give it its own frames with --labels"
            );
            return Err(Error::input(labels.name(), problem));
        }
        let (mut origins, mut places) = (Vec::new(), HashMap::new());
        let mut place = |origin| {
            *places.entry(origin).or_insert_with(|| {
                origins.push(origin);
                origins.len() - 1
            })
        };
        let picture_of: Vec<usize> = samples.iter().map(|sample| place(&sample.origin)).collect();
        let most = MAX_FRAMES.min(MAX_BYTES / (observation.pixels() * 3));
        if samples.len() > most {
            return Err(Error::input(
                labels.name(),
                format!("has {} frames, over the limit of {most} for scoring; use fewer", samples.len()),
            ));
        }

        let spool = Spool::default();
        let store = |picture: Picture| {
            let (hash, sketch, original_size) =
                (XxHash3_64::oneshot(&picture.planes), picture.sketch(), picture.original_size);
            Ok(Stored { held: spool.put(picture.planes)?, hash, sketch, original_size })
        };
        let decode = |origin: &&Origin| {
            origin.picture(width, height).map_or_else(|problem| Ok(Err(problem)), |picture| store(picture).map(Ok))
        };
        let decoded: Vec<_> = origins.par_iter().map(decode).collect::<Result<_>>()?;
        let problem =
            |(sample, &at): (&Sample, &usize)| Some(format!("{}: {}", sample.place(), decoded[at].as_ref().err()?));
        let problems: Vec<String> = samples.iter().zip(&picture_of).filter_map(problem).collect();
        if !problems.is_empty() {
            return Err(Error::Labels { file: labels.name(), problems });
        }
        let pictures: Vec<Stored> = decoded.into_iter().flatten().collect();

        let hash = |at: usize| {
            let mut hasher = XxHash3_64::new();
            stack(at, episode_starts[at], history)
                .for_each(|frame| hasher.write(&pictures[picture_of[frame]].hash.to_le_bytes()));
            hasher.finish()
        };
        let hashes = (0..samples.len()).map(hash).collect();
        let (labels, observation) = (labels.clone(), observation.clone());
        let mut set =
            Self { labels, observation, hashes, notes: Vec::new(), pictures, spool, picture_of, episode_starts };
        set.notes.extend(set.stretch_note());
        Ok(set)
    }

    pub(crate) fn index(&self) -> FrameIndex {
        // A piece is a picture, with its copies and with the frames that follow it while they hardly differ from it.
        let (mut first, mut pieces) = (0, HashMap::new());
        let piece = |at: usize| {
            let is_alike = self.samples()[at].steer == self.samples()[first].steer
                && self.stored(at).sketch.is_like(&self.stored(first).sketch);
            first = if is_alike { first } else { at };
            let piece = pieces.get(&self.hashes[first]).copied().unwrap_or(first);
            *pieces.entry(self.hashes[at]).or_insert(piece)
        };
        FrameIndex {
            hashes: self.hashes.clone(),
            pieces: numbered((0..self.len()).map(piece)),
            notes: self.notes.clone(),
        }
    }

    fn stretch_note(&self) -> Option<String> {
        let CameraFormat { width, height, .. } = self.observation;
        let stretched: Vec<usize> = (0..self.len())
            .filter(|&at| {
                let (across, down) = self.stored(at).original_size;
                (f64::from(across) * height as f64 / (f64::from(down) * width as f64) - 1.0).abs() > 0.02
            })
            .collect();
        let first = *stretched.first()?;
        let (across, down) = self.stored(first).original_size;
        let shape = if width * 3 == height * 4 { "4:3".into() } else { format!("{width}:{height}") };
        Some(format!(
            "Stretched {} that {} not {shape} like the camera, such as {} ({across}×{down}). For a fair score, crop them with drceval import.",
            count(stretched.len(), "frame"),
            if stretched.len() == 1 { "is" } else { "are" },
            self.samples()[first].image
        ))
    }

    pub fn samples(&self) -> &[Sample] {
        &self.labels.samples
    }

    pub fn len(&self) -> usize {
        self.hashes.len()
    }

    pub fn is_empty(&self) -> bool {
        self.hashes.is_empty()
    }

    fn stored(&self, sample: usize) -> &Stored {
        &self.pictures[self.picture_of[sample]]
    }

    /// The newest frame of a sample.
    pub fn picture(&self, sample: usize) -> Result<Picture> {
        let (Stored { held, original_size, .. }, CameraFormat { width, height, .. }) =
            (self.stored(sample), &self.observation);
        Ok(Picture {
            planes: self.spool.get(held)?,
            width: *width as u32,
            height: *height as u32,
            original_size: *original_size,
        })
    }

    /// A sample's stack, unchanged.
    pub fn grey(&self, sample: usize) -> Result<Vec<f32>> {
        let mut grey = vec![0.0; self.observation.values()];
        self.observe(sample, None, &mut grey).map(|()| grey)
    }

    /// Writes a sample's stack, oldest frame first, as grey from 0 to 255. A condition changes every frame alike.
    pub fn observe(&self, sample: usize, condition: Option<Condition>, out: &mut [f32]) -> Result<()> {
        let CameraFormat { width, history, grey_weights, .. } = self.observation;
        let frames = stack(sample, self.episode_starts[sample], history);
        for (frame, plane) in frames.zip(out.chunks_exact_mut(self.observation.pixels())) {
            match condition {
                Some(condition) => {
                    condition.apply(&self.picture(frame)?, grey_weights, self.hashes[sample], width, plane)
                }
                None => self.picture(frame)?.grey(grey_weights, [1.0; 3], plane),
            }
        }
        Ok(())
    }
}
