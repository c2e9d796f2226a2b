//! The frames that a policy is scored on: reading labels, decoding pictures, and changing them for stress.

pub mod builtin;
mod folder;
mod labels;
pub mod perturb;
mod picture;
pub mod render;
mod set;

use std::path::{Path, PathBuf};

pub use self::picture::Picture;
pub use self::set::FrameSet;
use crate::policy::{Axis, Level};
use crate::{Error, Result};

/// The most rows in one set of labels.
pub const MAX_SAMPLES: usize = 2_000_000;

/// One labelled moment.
#[derive(Clone, Debug, PartialEq)]
pub struct Sample {
    /// As the labels spell it.
    pub image: String,
    pub origin: Origin,
    pub group: String,
    pub episode: Option<String>,
    /// `None` in a folder of unlabelled frames.
    pub steer: Option<Level>,
    pub accelerate: Option<Level>,
    /// In the labels file.
    pub line: Option<u64>,
}

impl Sample {
    pub fn label(&self, axis: Axis) -> Option<Level> {
        match axis {
            Axis::Steer => self.steer,
            Axis::Accelerate => self.accelerate,
        }
    }

    /// "line 7: kitchen/5.png", for messages.
    pub fn place(&self) -> String {
        self.line.map_or_else(|| self.image.clone(), |line| format!("line {line}: {}", self.image))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Origin {
    File(PathBuf),
    /// By its place in the built-in set.
    Builtin(usize),
}

/// A list of samples whose pictures have not been read yet.
#[derive(Clone, Debug)]
pub struct Labels {
    /// The file or folder. `None` for the built-in set.
    pub path: Option<PathBuf>,
    pub samples: Vec<Sample>,
    pub notes: Vec<String>,
}

impl Labels {
    /// Reads a CSV, a folder with `left/`, `straight/` and `right/`, or a folder of unlabelled frames.
    pub fn read(path: &Path) -> Result<Self> {
        let labels = if path.is_dir() { folder::read(path)? } else { labels::read(path)? };
        if labels.samples.len() > MAX_SAMPLES {
            return Err(Error::input(path.display(), format!("has more than {MAX_SAMPLES} frames; use fewer")));
        }
        Ok(labels)
    }

    pub fn name(&self) -> String {
        self.path.as_ref().map_or("the built-in frames".into(), |path| path.display().to_string())
    }

    pub fn is_labelled(&self) -> bool {
        self.samples.iter().all(|sample| sample.steer.is_some())
    }

    /// For each sample, the first sample of its episode. A stack of `history` frames reaches back no further.
    pub fn episode_starts(&self, history: usize) -> Result<Vec<usize>> {
        if history == 1 {
            return Ok((0..self.samples.len()).collect());
        }
        let refuse = |problem: String| {
            Error::input(self.name(), format!("the model looks at the last {history} frames, but {problem}"))
        };
        let mut seen = std::collections::HashSet::new();
        let mut starts: Vec<usize> = Vec::with_capacity(self.samples.len());
        for (at, sample) in self.samples.iter().enumerate() {
            let Some(episode) = &sample.episode else {
                return Err(refuse(
                    "these are not a recording; give --labels a CSV with an `episode` column and rows in time order"
                        .into(),
                ));
            };
            if at > 0 && self.samples[at - 1].episode == sample.episode {
                starts.push(starts[at - 1]);
            } else if seen.insert(episode) {
                starts.push(at);
            } else {
                let place = sample.place();
                return Err(refuse(format!(
                    "episode `{episode}` starts again at {place}; keep an episode's rows together, under a name of its own"
                )));
            }
        }
        Ok(starts)
    }

    /// Numbers the samples' independent units from 0: an episode, or else a picture.
    pub fn units(&self) -> Vec<usize> {
        let mut known = std::collections::HashMap::new();
        let unit = |sample| {
            let Sample { episode, origin, .. }: &Sample = sample;
            let next = known.len();
            *known.entry(episode.as_ref().ok_or(origin)).or_insert(next)
        };
        self.samples.iter().map(unit).collect()
    }
}

/// The samples in a stack that ends on `at`, oldest first. At an episode's `start` the first frame repeats.
pub fn stack(at: usize, start: usize, history: usize) -> impl Iterator<Item = usize> {
    (0..history).rev().map(move |back| at.saturating_sub(back).max(start))
}

fn is_image(path: impl AsRef<Path>) -> bool {
    crate::files::has_extension(path, &["png", "jpg", "jpeg"])
}

/// A frame's group, where the labels give none.
fn folder_name(image: &Path) -> String {
    let folder = image.parent().unwrap_or(image);
    match folder.file_name() {
        Some(name) => name.to_string_lossy().into_owned(),
        None => crate::files::name(&crate::files::resolve(folder)),
    }
}
