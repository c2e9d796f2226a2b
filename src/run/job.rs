//! What is asked of the pipeline, and what it gives back.

use std::path::PathBuf;

use super::{Keep, LapOptions};
use crate::Error;
use crate::frames::{Collection, Labels};
use crate::metrics::Settings;
use crate::metrics::summary::Summary;
use crate::model::{Description, Engine};
use crate::source::Checkpoint;

/// What to score on, and how.
pub struct Job {
    /// The still frames.
    pub labels: Labels,
    /// Whether to score them. Without, only laps count.
    pub stills: bool,
    /// Where and whether to drive.
    pub laps: LapOptions,
    /// Replaces the description found with the models.
    pub description: Option<Description>,
    /// What runs the networks.
    pub engine: Engine,
    /// Whether to score under changed light, blur, noise and a mirror too.
    pub stress: bool,
    /// The choices that change a score.
    pub settings: Settings,
    /// Whether a list of actions with no straight one has its smallest angles counted as straight.
    pub adapt_straight: bool,
    /// Which checkpoints to keep copies of.
    pub keep: Keep,
    /// The user's word that these checkpoints belong to the saved run, where nothing else can show it.
    pub same_run: bool,
}

impl Job {
    /// Scores on `labels` with the default settings. It drives no new laps, and keeps no copies.
    pub fn new(labels: Labels) -> Self {
        Self {
            labels,
            stills: true,
            laps: LapOptions::default(),
            adapt_straight: true,
            description: None,
            engine: Engine::Auto,
            stress: false,
            settings: Settings::default(),
            keep: Keep::default(),
            same_run: false,
        }
    }

    pub(super) fn has_own_frames(&self) -> bool {
        self.stills && self.labels.collection != Collection::Builtin
    }
}

/// Follows long work, and may stop it.
pub trait Observer: Sync {
    /// About this many frames are about to go through networks.
    fn begin(&self, _frames: usize) {}
    /// This many more have.
    fn advance(&self, _frames: usize) {}
    /// Once true, no further checkpoint is started. Those already scored are saved.
    fn stopped(&self) -> bool {
        false
    }
}

/// An [`Observer`] that does nothing.
pub struct Silent;
impl Observer for Silent {}

/// What one pass over a run did.
#[derive(Default)]
#[non_exhaustive]
pub struct Outcome {
    /// `None` if no checkpoint could be scored.
    pub summary: Option<Summary>,
    /// Where its tables and plots are.
    pub folder: PathBuf,
    /// The listed checkpoints that were read just now, and are in the summary.
    pub scored: Vec<Checkpoint>,
    /// The fingerprints of those that the results folder had never seen.
    pub newcomers: Vec<String>,
    /// The checkpoints that could not be scored.
    pub failed: Vec<(Checkpoint, Error)>,
    /// In a race between several sources, why any of them could not be read at all.
    pub unread: Vec<Error>,
    /// An [`Error::Blocked`] for each table or plot that could not be brought up to date.
    pub blocked: Vec<Error>,
    /// Sentences about this pass alone.
    pub notes: Vec<String>,
}
