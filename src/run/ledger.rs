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
use crate::error::count;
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
    /// Files of the run before, which this one is overwriting in place and has not reached yet.
    pub leftovers: Vec<Entry>,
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
    /// Whether the run is being followed as it grows.
    pub live: bool,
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

    /// Adds a sighting to the run that it continues, or else starts a new one. Says so if that took an assumption.
    /// `twins` says whether two fingerprints are one network in two formats.
    pub fn record(
        &mut self,
        mut sighting: Sighting,
        twins: impl Fn(&str, &str) -> bool,
    ) -> (&mut SavedRun, Option<String>) {
        let origin = &sighting.run.origin;
        let latest = self.runs.iter().rposition(|run| run.origin == *origin);
        let link = |at: usize| Some((at, link(&self.runs[at], &sighting, Some(at) == latest, &twins)?));
        let (mut run, note) = match (0..self.runs.len()).rev().find_map(link) {
            Some((at, link)) => {
                let note = "None of the saved checkpoints is still there. These have higher numbers, so they were taken for the same run.";
                (self.runs.remove(at), (link == Link::Assumed).then(|| note.to_owned()))
            }
            None => {
                let leftovers =
                    latest.filter(|_| sighting.live).map(|at| leftovers(&self.runs[at], &sighting)).unwrap_or_default();
                sighting.entries.retain(|entry| !leftovers.contains(entry));
                let note = format!(
                    "A new run is overwriting an old one, so {} of the old one will be left out.",
                    count(leftovers.len(), "checkpoint")
                );
                let first = sighting.entries.first().map_or("", |entry| &entry.fingerprint);
                let id =
                    format!("{:016x}", XxHash3_64::oneshot(format!("{origin} {first} {}", self.runs.len()).as_bytes()));
                let (origin, setup, note) =
                    (origin.clone(), sighting.setup.clone(), (!leftovers.is_empty()).then_some(note));
                (SavedRun { id, origin, setup, entries: Vec::new(), simulated: Simulated::default(), leftovers }, note)
            }
        };
        let by_step: BTreeMap<_, _> =
            run.entries.into_iter().chain(sighting.entries).map(|entry| (entry.step, entry)).collect();
        (run.entries, run.origin, run.setup) =
            (by_step.into_values().collect(), origin.clone(), sighting.setup.clone());
        (self.runs.push_mut(run), note)
    }
}

#[derive(PartialEq)]
enum Link {
    /// They have a checkpoint in common.
    Shown,
    Assumed,
}

/// `None` unless the sighting continues `saved`.
fn link(saved: &SavedRun, sighting: &Sighting, latest_here: bool, twins: impl Fn(&str, &str) -> bool) -> Option<Link> {
    let mut shared = false;
    for entry in &sighting.entries {
        let Some(old) = saved.at(entry.step) else { continue };
        let other_format = Path::new(&old.name).extension() != Path::new(&entry.name).extension();
        if old.fingerprint != entry.fingerprint && !(other_format && twins(&old.fingerprint, &entry.fingerprint)) {
            return None;
        }
        shared = true;
    }
    if saved.origin != sighting.run.origin {
        return shared.then_some(Link::Shown);
    }

    let (present, saved_newest) = (&sighting.run.present, saved.entries.last().map(|entry| entry.step));
    let known = || present.iter().filter_map(|checkpoint| saved.at(checkpoint.step).map(|old| old.is(checkpoint)));
    let steps = || present.iter().map(|checkpoint| checkpoint.step);
    if known().any(|untouched| untouched) {
        return (shared || latest_here).then_some(Link::Shown);
    }
    // Every file has been written anew. A clone that is started again repeats its first checkpoint
    // exactly, so equal bytes show nothing if the run has gone backwards.
    if sighting.wiped || steps().max() < saved_newest {
        return None;
    }
    let went_on = latest_here && steps().min() > saved_newest && saved.setup.meaning == sighting.setup.meaning;
    if shared { Some(Link::Shown) } else { went_on.then_some(Link::Assumed) }
}

/// The old run's untouched files that come after the first one that has been replaced.
fn leftovers(old: &SavedRun, sighting: &Sighting) -> Vec<Entry> {
    let replaced = |entry: &&Entry| old.at(entry.step).is_some_and(|old| old.fingerprint != entry.fingerprint);
    let Some(first) = sighting.entries.iter().filter(replaced).map(|entry| entry.step).min() else { return Vec::new() };
    let untouched =
        |entry: &&Entry| entry.step > first && sighting.run.present.iter().any(|checkpoint| entry.is(checkpoint));
    old.entries.iter().chain(&old.leftovers).filter(untouched).cloned().collect()
}
