//! Remembers which checkpoints belong to which run, so that two runs never share a curve.
//!
//! This file is the truth in a results folder. It is replaced in one step, and the tables and plots
//! are rebuilt from it, so a process killed at any moment neither loses nor repeats a row.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;

use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;

use super::simulator::Simulated;
use crate::files::{self, Durability, MB};
use crate::policy::PolicySpec;
use crate::source::{Checkpoint, Run};
use crate::{Error, Result};

const FORMAT: u32 = 1;

/// What a run's outputs mean.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Setup {
    pub spec: PolicySpec,
    /// Equal exactly when saved outputs can be read the same way.
    pub meaning: String,
    pub assumptions: Vec<String>,
    /// The description that was used, and its usual file name.
    pub description: String,
    pub description_name: String,
    /// A hash of the description found outside the models, if any.
    pub found: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub name: String,
    pub step: Option<u64>,
    pub stamp: String,
    pub fingerprint: String,
}

impl Entry {
    /// Whether the listed file is this one, untouched since it was read.
    pub fn is(&self, checkpoint: &Checkpoint) -> bool {
        self.step == checkpoint.step
            && !self.stamp.is_empty()
            && self.stamp == checkpoint.entry.stamp
            && self.name == checkpoint.name()
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SavedRun {
    pub id: String,
    pub origin: String,
    pub setup: Setup,
    /// By step.
    pub entries: Vec<Entry>,
    pub simulated: Simulated,
}

impl SavedRun {
    pub fn at(&self, step: Option<u64>) -> Option<&Entry> {
        self.entries.binary_search_by_key(&step, |entry| entry.step).ok().map(|at| &self.entries[at])
    }
}

/// What has just been seen of a run.
pub struct Sighting<'a> {
    pub run: &'a Run,
    pub setup: &'a Setup,
    /// The checkpoints whose contents are known.
    pub entries: Vec<Entry>,
    /// Whether the run's place was seen empty since it was last scored.
    pub wiped: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Ledger {
    format: u32,
    /// The most recently scored is last.
    runs: Vec<SavedRun>,
}

impl Ledger {
    pub fn read(path: &Path) -> Result<Self> {
        let bytes = match files::read(path, 512 * MB) {
            Err(Error::Missing { .. }) => return Ok(Self { format: FORMAT, runs: Vec::new() }),
            other => other?,
        };
        serde_json::from_slice(&bytes).ok().filter(|ledger: &Self| ledger.format == FORMAT).ok_or_else(|| {
            Error::input(
                path.display(),
                "is damaged or from a newer drceval; nothing was changed, so choose another folder with --out",
            )
        })
    }

    pub fn write(&self, path: &Path) -> Result<()> {
        files::write_with(path, Durability::Synced, |file| {
            serde_json::to_writer(&mut *file, self).map_err(Into::into).and_then(|()| writeln!(file))
        })
    }

    pub fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }

    /// The run that was last seen at `origin`.
    pub fn latest_at(&self, origin: &str) -> Option<&SavedRun> {
        self.runs.iter().rfind(|run| run.origin == origin)
    }

    /// Adds a sighting to the run that it continues, or else starts a new one.
    /// `twins` says whether two fingerprints are one network in two formats.
    pub fn record(&mut self, sighting: Sighting, twins: impl Fn(&str, &str) -> bool) -> &mut SavedRun {
        let origin = &sighting.run.origin;
        let latest = self.runs.iter().rposition(|run| run.origin == *origin);
        let found = (0..self.runs.len()).rfind(|&at| continues(&self.runs[at], &sighting, Some(at) == latest, &twins));
        let (id, old, simulated) = match found.map(|at| self.runs.remove(at)) {
            Some(run) => (run.id, run.entries, run.simulated),
            None => {
                let first = sighting.entries.first().map_or("", |entry| &entry.fingerprint);
                let id = XxHash3_64::oneshot(format!("{origin} {first} {}", self.runs.len()).as_bytes());
                (format!("{id:016x}"), Vec::new(), Simulated::default())
            }
        };
        let by_step: BTreeMap<_, _> =
            old.into_iter().chain(sighting.entries).map(|entry| (entry.step, entry)).collect();
        let entries = by_step.into_values().collect();
        self.runs.push_mut(SavedRun { id, origin: origin.clone(), setup: sighting.setup.clone(), entries, simulated })
    }
}

fn continues(saved: &SavedRun, sighting: &Sighting, latest_here: bool, twins: impl Fn(&str, &str) -> bool) -> bool {
    let mut shares_a_checkpoint = false;
    for entry in &sighting.entries {
        let Some(old) = saved.at(entry.step) else { continue };
        let other_format = Path::new(&old.name).extension() != Path::new(&entry.name).extension();
        if old.fingerprint != entry.fingerprint && !(other_format && twins(&old.fingerprint, &entry.fingerprint)) {
            return false;
        }
        shares_a_checkpoint = true;
    }
    if shares_a_checkpoint || !latest_here {
        return shares_a_checkpoint;
    }
    // Nothing that was read is shared. Files that were only listed can still speak.
    let present = &sighting.run.present;
    let known = || present.iter().filter_map(|checkpoint| saved.at(checkpoint.step).map(|old| old.is(checkpoint)));
    if known().next().is_some() {
        return known().any(|untouched| untouched);
    }
    // Every saved checkpoint is gone. A run that went on has only higher numbers; one that began again has not.
    let newest = present.iter().map(|checkpoint| checkpoint.step).max();
    !sighting.wiped
        && saved.setup.meaning == sighting.setup.meaning
        && newest > saved.entries.last().map(|entry| entry.step)
}
