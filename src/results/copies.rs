//! One folder of kept checkpoints. A list inside it says which files drceval put there, and what their bytes were.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;

use super::{SavedCheckpoint, SavedRun, record_file};
use crate::model::graph::MAX_MODEL_BYTES;
use crate::model::{CheckpointFiles, Setup, fingerprint};
use crate::source::{Format, Run};
use crate::{Error, Result, files};

const LIST: &str = ".drceval-copies";
/// Holds only a run's id, in results of format 1.
const FORMAT_1_MARKER: &str = ".drceval-run";

pub(crate) fn is_folder_of_copies(run: &Run) -> bool {
    run.files.iter().any(|file| [LIST, FORMAT_1_MARKER].contains(&file.name().as_str()))
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct KeptCopy {
    pub name: String,
    pub fingerprint: String,
    sidecars: Vec<String>,
    /// Of its files when they were last seen to be right.
    stamp: String,
    /// The rankings in which it is among the best. It is deleted only once it has been beaten in every one.
    pub leads: BTreeSet<u64>,
    /// It was there before its ranking was recorded, or the user put it there.
    pub permanent: bool,
    written_by_us: bool,
}

impl KeptCopy {
    fn names(&self) -> impl DoubleEndedIterator<Item = &String> {
        std::iter::once(&self.name).chain(&self.sidecars)
    }
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct List {
    copies: Vec<KeptCopy>,
    /// Hashes of the descriptions that drceval has written here.
    descriptions: BTreeSet<u64>,
}

pub(super) struct CopyFolder {
    pub path: PathBuf,
    list: List,
    saved: List,
}

/// Reads a checkpoint's files from `folder`, provided that they are the right ones.
pub(super) fn read_verified<'a>(
    folder: &Path,
    names: impl Iterator<Item = &'a String>,
    expected: &str,
) -> Option<CheckpointFiles> {
    let read = |name: &String| Some((name.clone(), files::read(&folder.join(name), MAX_MODEL_BYTES).ok()?.into()));
    names.map(read).collect::<Option<_>>().filter(|files| fingerprint(files) == expected)
}

impl CopyFolder {
    /// The folder need not exist. Copies that the user has deleted are forgotten.
    pub(super) fn open(path: &Path, runs: &[SavedRun]) -> Result<Self> {
        let listed: Option<List> = record_file::read_json(&path.join(LIST))?;
        let mut list = listed.unwrap_or_else(|| format_1_list(path, runs).unwrap_or_default());
        list.copies.retain(|copy| path.join(&copy.name).exists());
        Ok(Self { path: path.into(), saved: list.clone(), list })
    }

    pub(super) fn save(&mut self) -> Result<()> {
        if self.list != self.saved {
            record_file::write_json(&self.path.join(LIST), &self.list)?;
            let _ = fs::remove_file(self.path.join(FORMAT_1_MARKER));
            self.saved = self.list.clone();
        }
        Ok(())
    }

    pub(super) fn copies(&self) -> &[KeptCopy] {
        &self.list.copies
    }

    fn stamp(&self, copy: &KeptCopy) -> String {
        copy.names().map(|name| files::stamp_of(&self.path.join(name)).unwrap_or("absent".into())).collect()
    }

    /// The copy of these bytes, if it is whole.
    pub(super) fn intact(&mut self, fingerprint: &str) -> Option<&mut KeptCopy> {
        let listed: Vec<usize> =
            (0..self.copies().len()).filter(|&at| self.copies()[at].fingerprint == fingerprint).collect();
        let at = listed.into_iter().find(|&at| self.verify(at))?;
        Some(&mut self.list.copies[at])
    }

    /// The whole copy of `checkpoint` under its own name.
    pub(super) fn copy_of(&mut self, checkpoint: &SavedCheckpoint) -> Option<&mut KeptCopy> {
        let same = |copy: &KeptCopy| copy.name == checkpoint.name && copy.fingerprint == checkpoint.fingerprint;
        let at = self.copies().iter().position(same)?;
        self.verify(at).then(|| &mut self.list.copies[at])
    }

    pub(super) fn verify(&mut self, at: usize) -> bool {
        let (stamp, copy) = (self.stamp(&self.list.copies[at]), &mut self.list.copies[at]);
        if copy.stamp != stamp && read_verified(&self.path, copy.names(), &copy.fingerprint).is_some() {
            copy.stamp = stamp.clone();
        }
        copy.stamp == stamp
    }

    pub(super) fn read(&mut self, fingerprint: &str) -> Option<CheckpointFiles> {
        let copy = self.intact(fingerprint)?.clone();
        read_verified(&self.path, copy.names(), fingerprint)
    }

    /// Whether it lists a copy that is none of this run's checkpoints.
    pub(super) fn lists_another_run(&self, run: &SavedRun) -> bool {
        let ours: BTreeSet<&String> = run.checkpoints.iter().map(|saved| &saved.fingerprint).collect();
        self.copies().iter().any(|copy| !ours.contains(&copy.fingerprint))
    }

    /// Whether it holds a model file that is none of this run's checkpoints, whoever put it there.
    pub(super) fn holds_another_run(&self, run: &SavedRun) -> bool {
        let listed: BTreeSet<&String> = self.copies().iter().map(|copy| &copy.name).collect();
        let is_foreign = |path: &PathBuf| {
            let name = files::name(path);
            let is_ours = |saved: &SavedCheckpoint| {
                let names = std::iter::once(&saved.name).chain(&saved.sidecars);
                saved.name == name && read_verified(&self.path, names, &saved.fingerprint).is_some()
            };
            let is_model = Format::of(path).is_some() && !name.starts_with('.');
            is_model && !listed.contains(&name) && !run.checkpoints.iter().any(is_ours)
        };
        self.lists_another_run(run) || files::children(&self.path).iter().any(is_foreign)
    }

    fn wrote_description(&self, name: &str) -> bool {
        files::hash(&self.path.join(name)).is_ok_and(|hash| self.list.descriptions.contains(&hash))
    }

    /// Brings the description up to date. `false` if someone else's would describe the first copy to arrive.
    pub(super) fn describe(&mut self, setup: &Setup) -> Result<bool> {
        let (path, text) = (self.path.join(&setup.description_name), setup.description.as_bytes());
        match fs::read(&path) {
            Ok(old) if old == text => return Ok(true),
            Ok(_) if !self.wrote_description(&setup.description_name) => return Ok(!self.copies().is_empty()),
            _ => {}
        }
        self.list.descriptions.insert(XxHash3_64::oneshot(text));
        self.save()?;
        files::write_synced(&path, text).map(|()| true)
    }

    /// `false` if other files have its names. A copy of ours that was cut short is written again.
    pub(super) fn add(&mut self, checkpoint: &SavedCheckpoint, contents: &CheckpointFiles) -> Result<bool> {
        let name = &checkpoint.name;
        let listed = self.copies().iter().position(|copy| copy.name == *name);
        if listed.is_some_and(|at| self.copies()[at].fingerprint != checkpoint.fingerprint) {
            return Ok(false);
        }
        let mut copy = KeptCopy {
            name: name.clone(),
            fingerprint: checkpoint.fingerprint.clone(),
            sidecars: contents[1..].iter().map(|(name, _)| name.clone()).collect(),
            stamp: String::new(),
            leads: BTreeSet::new(),
            permanent: false,
            written_by_us: !self.path.join(name).exists(),
        };
        let mut due = Vec::new();
        for (name, (_, bytes)) in copy.names().zip(contents) {
            let path = self.path.join(name);
            match files::read(&path, MAX_MODEL_BYTES) {
                Err(Error::Missing { .. }) => due.push((path, bytes)),
                Ok(old) if old == *bytes => {}
                Ok(old) if listed.is_some() && bytes.starts_with(&old) => due.push((path, bytes)),
                _ => return Ok(false),
            }
        }
        // The list is saved first, and the checkpoint's own file is written last, so a kill leaves no unlisted copy.
        if listed.is_none() {
            copy.permanent = !copy.written_by_us;
            self.list.copies.push(copy);
            self.save()?;
        }
        due.iter().rev().try_for_each(|(path, bytes)| files::write_synced(path, bytes))?;
        let at = listed.unwrap_or(self.copies().len() - 1);
        self.list.copies[at].stamp = self.stamp(&self.list.copies[at]);
        Ok(true)
    }

    /// Takes a copy out of one ranking's leaders, and deletes it if it leads no other. Whether it was among them.
    pub(super) fn demote(&mut self, checkpoint: &SavedCheckpoint, ranking: u64) -> bool {
        let Some(copy) = self.copy_of(checkpoint) else { return false };
        let led = copy.leads.remove(&ranking);
        if led && copy.leads.is_empty() && !copy.permanent {
            self.remove(checkpoint);
        }
        led
    }

    /// Deletes the whole copy of `checkpoint`.
    fn remove(&mut self, checkpoint: &SavedCheckpoint) {
        let Some(copy) = self.copy_of(checkpoint).cloned() else { return };
        // One that is in use can't be deleted on Windows. It then stays, which does no harm.
        if copy.names().try_for_each(|name| fs::remove_file(self.path.join(name))).is_ok() {
            self.list.copies.retain(|other| other.name != copy.name);
        }
    }

    /// Whether `other` could take all of this folder's copies.
    pub(super) fn fits_into(&self, other: &Self) -> bool {
        let resumes = |theirs: &KeptCopy| self.saved_lists(&theirs.fingerprint);
        other.copies().iter().all(resumes)
            && self.copies().iter().flat_map(KeptCopy::names).all(|name| !other.path.join(name).exists())
    }

    fn saved_lists(&self, fingerprint: &str) -> bool {
        let on_disk: Option<List> = record_file::read_json(&self.path.join(LIST)).ok().flatten();
        on_disk.is_some_and(|list| list.copies.iter().any(|copy| copy.fingerprint == fingerprint))
    }

    /// Moves every whole copy that drceval wrote, and their description, and forgets the rest.
    pub(super) fn move_to(&mut self, other: &mut Self) -> Result<()> {
        let whole: Vec<usize> = (0..self.copies().len()).filter(|&at| self.verify(at)).collect();
        let moving: Vec<KeptCopy> =
            whole.into_iter().map(|at| self.copies()[at].clone()).filter(|copy| copy.written_by_us).collect();
        other.list.copies.extend(moving.iter().cloned());
        other.list.descriptions.extend(&self.list.descriptions);
        other.save()?;
        let described = files::children(&self.path).iter().map(|path| files::name(path)).collect::<Vec<_>>();
        let described = described.iter().filter(|name| name.ends_with(".json") && self.wrote_description(name));
        for name in described.chain(moving.iter().flat_map(|copy| copy.names().rev())) {
            let target = other.path.join(name);
            if !target.exists() {
                fs::rename(self.path.join(name), &target).map_err(|cause| Error::write(&target, cause))?;
            }
        }
        self.list.copies.clear();
        self.save()
    }
}

/// Format 1 knew its copies only by their names. Why each was kept is not known, so none is ever dropped.
fn format_1_list(path: &Path, runs: &[SavedRun]) -> Option<List> {
    let id = fs::read_to_string(path.join(FORMAT_1_MARKER)).ok()?;
    let run = runs.iter().find(|run| run.id == id)?;
    let copy = |saved: &SavedCheckpoint| KeptCopy {
        name: saved.name.clone(),
        fingerprint: saved.fingerprint.clone(),
        sidecars: crate::source::weight_names(&saved.name)
            .into_iter()
            .filter(|name| path.join(name).exists())
            .collect(),
        stamp: String::new(),
        leads: BTreeSet::new(),
        permanent: true,
        written_by_us: true,
    };
    let descriptions = [XxHash3_64::oneshot(run.setup.description.as_bytes())].into();
    Some(List { copies: run.checkpoints.iter().map(copy).collect(), descriptions })
}
