//! What is asked of the pipeline, and what it gives back.

use std::collections::HashMap;
use std::path::PathBuf;

use super::{Keep, LapOptions};
use crate::Error;
use crate::frames::{Collection, Labels};
use crate::metrics::Settings;
use crate::metrics::plateau::Plateau;
use crate::metrics::summary::Summary;
use crate::model::{Description, Engine};
use crate::source::Checkpoint;

/// What to score on, and how.
pub struct Job {
    /// The still frames.
    pub labels: Labels,
    /// Whether to score them. Without, only laps count, and the results folder's table keeps the frames that it has.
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
    /// Which checkpoints to keep copies of. A watch makes them before it races.
    pub keep: Keep,
    /// The user's word that these checkpoints belong to the saved run, where nothing else can show it.
    pub same_run: bool,
}

impl Job {
    /// Scores on `labels` with the default settings. It drives no laps, and keeps no copies.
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
        self.labels.collection != Collection::Builtin
    }
}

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
    /// An [`Error::Blocked`] for each table or plot that could not be brought up to date.
    pub blocked: Vec<Error>,
    /// Sentences about this pass alone.
    pub notes: Vec<String>,
    /// In a watch, how far the plateau's count had got at each step that was just scored and that counts.
    pub counts: HashMap<u64, Option<Plateau>>,
    /// Whether a copy was let go that the summary still counts on, so that another pass is called for.
    pub(super) is_outdated: bool,
}
