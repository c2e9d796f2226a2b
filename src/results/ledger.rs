//! Which checkpoints form which run. The file is replaced in one step.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::metrics::summary::Row;
use crate::model::{Engine, Model, Setup};
use crate::source::RunSettings;
use crate::source::trainer::TrainerLog;

pub(super) const NAME: &str = "ledger.json";
/// Enough for the run's own folder, an archive and a copy.
const MAX_STAMPS: usize = 4;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct SavedCheckpoint {
    pub name: String,
    pub step: Option<u64>,
    pub fingerprint: String,
    /// The files of weights that it names.
    pub sidecars: Vec<String>,
    /// Of files that were seen to hold it. While one is unchanged, it need not be read again.
    pub stamps: Vec<String>,
    /// When its file was written, by its source's clock.
    pub written_ns: u64,
    /// Whether the built-in engine can't run it.
    #[serde(default)]
    pub needs_ort: bool,
}

impl SavedCheckpoint {
    /// With only what follows from its contents.
    pub(crate) fn of(model: &Model) -> Self {
        let sidecars = model.files[1..].iter().map(|(name, _)| name.clone()).collect();
        let needs_ort = model.graph_for(Engine::Rten).is_err();
        Self { fingerprint: model.fingerprint.clone(), sidecars, needs_ort, ..Self::default() }
    }

    /// As yet with no scores.
    pub(crate) fn row(&self) -> Row {
        let engine = if self.needs_ort { Engine::Ort } else { Engine::Rten }.name().into();
        Row {
            checkpoint: self.name.clone(),
            step: self.step,
            fingerprint: self.fingerprint.clone(),
            engine,
            ..Row::default()
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct SavedRun {
    pub id: String,
    pub name: String,
    /// What to give `--model` to find it again.
    pub location: String,
    /// Everywhere that it has been seen, as [`location::places`](super::location::places) spells them.
    pub places: BTreeSet<String>,
    /// The identity of the description beside its checkpoints. A wiped folder gets another.
    pub description_identity: String,
    /// When the newest file in its folder had been written, at the last look.
    pub listed_until_ns: u64,
    pub setup: Setup,
    /// A hash of the description found outside the models when `setup` was made.
    pub described: Option<u64>,
    /// By step.
    pub checkpoints: Vec<SavedCheckpoint>,
    pub trainer: TrainerLog,
    /// The id of a run that this one may be part of. Only the user can say.
    pub may_continue: Option<String>,
    /// What its own files said of its race, when they were last seen.
    #[serde(default)]
    pub settings: RunSettings,
    #[serde(default)]
    pub training: Option<Training>,
}

/// The training that a watch last saw. Only its checkpoints count towards a plateau.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Training {
    /// A hash of its tracks, car, penalty and actions.
    pub race: u64,
    /// A hash of its reward function, hyperparameters and settings.
    pub settings: u64,
    /// The last step from before it.
    pub after_step: Option<u64>,
    /// Whether a watch has said to stop it.
    pub was_stopped: bool,
}

impl SavedRun {
    pub(crate) fn at(&self, step: Option<u64>) -> Option<&SavedCheckpoint> {
        self.checkpoints.binary_search_by_key(&step, |saved| saved.step).ok().map(|at| &self.checkpoints[at])
    }

    /// Its own entry for the same bytes. A file with no number, such as the car's `model.pb`, may be any step.
    pub(crate) fn find(&self, checkpoint: &SavedCheckpoint) -> Option<&SavedCheckpoint> {
        let same = |saved: &&SavedCheckpoint| saved.fingerprint == checkpoint.fingerprint;
        match checkpoint.step {
            Some(_) => self.at(checkpoint.step).filter(same),
            None => self.checkpoints.iter().find(same),
        }
    }

    /// Adds a checkpoint, or notes one more file that holds it.
    pub(super) fn insert(&mut self, checkpoint: &SavedCheckpoint) {
        match self.checkpoints.binary_search_by_key(&checkpoint.step, |saved| saved.step) {
            Err(at) => self.checkpoints.insert(at, checkpoint.clone()),
            Ok(at) if self.checkpoints[at].fingerprint != checkpoint.fingerprint => {
                self.checkpoints[at] = checkpoint.clone();
            }
            Ok(at) => {
                let saved = &mut self.checkpoints[at];
                (saved.sidecars, saved.needs_ort) = (checkpoint.sidecars.clone(), checkpoint.needs_ort);
                if checkpoint.stamps.iter().any(|stamp| !saved.stamps.contains(stamp)) {
                    saved.stamps.splice(0..0, checkpoint.stamps.clone());
                    saved.stamps.truncate(MAX_STAMPS);
                }
            }
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Ledger {
    /// The most recently scored is last.
    pub runs: Vec<SavedRun>,
    /// The `--keep` folders of formats 1 and 2, in full and as the way there from the results folder.
    pub keep_folders: BTreeSet<PathBuf>,
    /// Whether the copies in those, and in `best/`, have been taken into the store.
    #[serde(default)]
    pub has_store: bool,
}
