//! The frames that a policy is scored on: reading labels, decoding pictures, and changing them for stress.

pub mod builtin;
mod datasets;
mod folder;
mod labels;
#[doc(hidden)]
pub mod perturb;
pub(crate) mod picture;
mod pursuit;
pub(crate) mod recordings;
pub mod render;
mod set;
pub(crate) mod sheet;
pub(crate) mod track;

use std::path::{Path, PathBuf};

#[doc(hidden)]
pub use self::picture::Picture;
pub(crate) use self::set::FrameIndex;
#[doc(hidden)]
pub use self::set::FrameSet;
use crate::policy::{Axis, Level};
use crate::{Error, Result};

/// The most rows in one set of labels.
const MAX_SAMPLES: usize = 2_000_000;

/// One labelled moment.
#[derive(Clone, Debug, PartialEq)]
pub struct Sample {
    /// As the labels spell it.
    pub image: String,
    /// Where its picture is.
    pub origin: Origin,
    /// Frames of one group are also scored apart.
    pub group: String,
    /// The recording that it is part of, if any.
    pub episode: Option<String>,
    /// `None` if it has not been labelled.
    pub steer: Option<Level>,
    /// The pedal's label, in a recording that has one.
    pub accelerate: Option<Level>,
    /// What the car's own network gave for it, if it is from a bag. This is never a label.
    pub car_outputs: Vec<f32>,
    /// In the labels file.
    pub line: Option<u64>,
}

impl Sample {
    /// With no label, in the group of its folder.
    pub(crate) fn at(image: impl Into<String>, path: PathBuf) -> Self {
        let (image, group, origin) = (image.into(), folder_name(&path), Origin::File(path));
        Self { image, origin, group, episode: None, steer: None, accelerate: None, car_outputs: Vec::new(), line: None }
    }

    pub(crate) fn label(&self, axis: Axis) -> Option<Level> {
        match axis {
            Axis::Steer => self.steer,
            Axis::Accelerate => self.accelerate,
        }
    }

    /// "line 7: kitchen/5.png", for messages.
    pub(crate) fn place(&self) -> String {
        self.line.map_or_else(|| self.image.clone(), |line| format!("line {line}: {}", self.image))
    }
}

/// Where a picture comes from.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Origin {
    /// A PNG or JPEG file.
    File(PathBuf),
    /// By its place in the built-in set.
    Builtin(usize),
}

impl Origin {
    /// Decodes or renders the picture at the size that a policy sees it.
    pub(crate) fn picture(&self, width: usize, height: usize) -> Result<Picture, crate::error::Problem> {
        match self {
            Self::File(path) => Picture::read(path, width, height),
            Self::Builtin(index) => Ok(Picture::resized(&builtin::render(*index), width, height)),
        }
    }
}

/// Where a set of frames comes from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Collection {
    /// The set that drceval renders itself.
    Builtin,
    /// A labels file or a folder of frames.
    Path(PathBuf),
}

/// A list of samples whose pictures have not been read yet.
#[derive(Clone, Debug)]
pub struct Labels {
    /// Where they come from.
    pub collection: Collection,
    /// In the order that they were listed.
    pub samples: Vec<Sample>,
    /// What had to be assumed in reading them, as sentences.
    pub notes: Vec<String>,
}

impl Labels {
    /// Reads a CSV, a folder with `left/`, `straight/` and `right/`, a folder of unlabelled frames, or another tool's
    /// dataset.
    pub fn read(path: &Path) -> Result<Self> {
        if recordings::is_recording(path) {
            let command = format!("drceval import {} --out frames", quoted(path));
            return Err(Error::input(
                path.display(),
                format!("is a recording with no labels; run `{command}`, and then `drceval label frames`"),
            ));
        }
        if path.is_file() && crate::source::archive::is_archive(path) {
            return Err(Error::input(path.display(), "is an archive; unpack it, and give its folder"));
        }
        let labels = match datasets::read(path)? {
            Some(labels) => labels,
            None if path.is_dir() => folder::read(path)?,
            None => labels::read(path)?,
        };
        if labels.samples.len() > MAX_SAMPLES {
            return Err(Error::input(path.display(), format!("has more than {MAX_SAMPLES} frames; use fewer")));
        }
        Ok(labels)
    }

    /// The path, or "the built-in frames".
    pub fn name(&self) -> String {
        match &self.collection {
            Collection::Builtin => "the built-in frames".into(),
            Collection::Path(path) => path.display().to_string(),
        }
    }

    /// The folders that hold the pictures: the one that was named, or else each that has any.
    pub(crate) fn folders(&self) -> Vec<PathBuf> {
        if let Collection::Path(path) = &self.collection
            && path.is_dir()
        {
            return vec![crate::files::resolve(path)];
        }
        let parents = self.samples.iter().filter_map(|sample| match &sample.origin {
            Origin::File(path) => path.parent(),
            Origin::Builtin(_) => None,
        });
        parents.collect::<std::collections::BTreeSet<_>>().into_iter().map(crate::files::resolve).collect()
    }

    /// Whether any sample has a direction.
    pub fn is_labelled(&self) -> bool {
        self.samples.iter().any(|sample| sample.steer.is_some())
    }

    /// For each sample, the first sample of its episode. A stack of `history` frames reaches back no further.
    pub(crate) fn episode_starts(&self, history: usize) -> Result<Vec<usize>> {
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
}

/// The samples in a stack that ends on `at`, oldest first. At an episode's `start` the first frame repeats.
pub(crate) fn stack(at: usize, start: usize, history: usize) -> impl Iterator<Item = usize> {
    (0..history).rev().map(move |back| at.saturating_sub(back).max(start))
}

pub(crate) fn is_image(path: impl AsRef<Path>) -> bool {
    crate::files::has_extension(path, &["png", "jpg", "jpeg"])
}

/// As one word of a shell's command.
pub(crate) fn quoted(path: &Path) -> String {
    let text = path.display().to_string();
    let is_plain = text.chars().all(|letter| letter.is_alphanumeric() || "/._-:".contains(letter));
    if is_plain { text } else { format!("'{}'", text.replace('\'', r"'\''")) }
}

/// A frame's group, where the labels give none.
fn folder_name(image: &Path) -> String {
    let folder = image.parent().unwrap_or(image);
    match folder.file_name() {
        Some(name) => name.to_string_lossy().into_owned(),
        None => crate::files::name(&crate::files::resolve(folder)),
    }
}
