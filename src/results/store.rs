//! The one store of kept checkpoints, any of which may be the only copy. `best/` and `--keep` only show them.
//!
//! Each has a folder, named by its fingerprint, with its files and a record of their hashes. It is put together in
//! `staged/` and moved into place in one step. A file is never replaced by other contents, so a checkpoint keeps the
//! settings that it was saved with.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;

use super::{SavedCheckpoint, record_file};
use crate::files::{self, RESULTS_MARKER};
use crate::source::ListedFile;
use crate::source::trainer::companions::{CKPT_PARTS, ckpt_name};
use crate::{Error, Result};

const STORE: &str = "store";
pub(super) const STAGED: &str = "staged";
const RECORD: &str = "kept.json";
/// The most that one file may be.
pub(crate) const MAX_FILE_BYTES: u64 = 2048 * files::MB;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Role {
    /// The `.pb` or `.onnx` file, or weights that it names.
    Network,
    Ckpt,
    /// The metadata.
    Description,
    /// The reward function, the hyperparameters or the training's settings.
    Setting,
    Metrics,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct KeptFile {
    pub name: String,
    pub role: Role,
    pub size: u64,
    hash: u64,
    /// The times of files that were found to be right, which need not be read again while they have them.
    verified_ns: Vec<u64>,
}

impl KeptFile {
    pub(super) fn new(name: &str, role: Role, bytes: &[u8]) -> Self {
        Self {
            name: name.into(),
            role,
            size: bytes.len() as u64,
            hash: XxHash3_64::oneshot(bytes),
            verified_ns: Vec::new(),
        }
    }

    pub(super) fn is_in(&mut self, folder: &Path) -> bool {
        let path = folder.join(&self.name);
        let about = fs::metadata(&path).ok().filter(|about| about.len() == self.size);
        let Some(time) = about.and_then(|about| files::nanos(about.modified())) else { return false };
        if !self.verified_ns.contains(&time) && files::hash(&path).is_ok_and(|hash| hash == self.hash) {
            self.verified_ns.insert(0, time);
            self.verified_ns.truncate(4);
        }
        self.verified_ns.contains(&time)
    }

    /// Whether it is large, and so is shared by a link where that can be done.
    pub(super) fn is_bulk(&self) -> bool {
        matches!(self.role, Role::Network | Role::Ckpt | Role::Metrics)
    }
}

/// Where a copy that has not been judged yet came from.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Arrival {
    pub location: String,
    pub file: ListedFile,
}

/// One kept checkpoint.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Kept {
    pub name: String,
    pub fingerprint: String,
    /// The network's own file comes first.
    pub files: Vec<KeptFile>,
    /// What it is kept for, each with how many must be clearly ahead of it there before it goes.
    pub reasons: BTreeMap<String, usize>,
    pub waiting: Option<Arrival>,
    /// The folders that show it, as the way there from the results folder, and in full if they lie outside it.
    pub(super) shown_in: BTreeSet<PathBuf>,
}

/// Two steps may have the same bytes, as a clone's first has its parent's, and yet other `.ckpt` files.
pub(crate) fn id_of(fingerprint: &str, name: &str) -> String {
    format!("{fingerprint}-{}", crate::source::step_of(name).unwrap_or_default())
}

impl SavedCheckpoint {
    pub(crate) fn id(&self) -> String {
        id_of(&self.fingerprint, &self.name)
    }
}

impl Kept {
    pub(crate) fn id(&self) -> String {
        id_of(&self.fingerprint, &self.name)
    }
}

/// Files on their way into the store. Writing them takes no lock.
pub(crate) struct Staged {
    folder: tempfile::TempDir,
    pub kept: Kept,
}

impl Staged {
    pub(crate) fn new(results: &Path, name: &str, fingerprint: &str) -> Result<Self> {
        let parent = results.join(RESULTS_MARKER).join(STAGED);
        let folder = tempfile::tempdir_in(&parent).map_err(|cause| Error::write(&parent, cause))?;
        Ok(Self { folder, kept: Kept { name: name.into(), fingerprint: fingerprint.into(), ..Kept::default() } })
    }

    pub(crate) fn add(&mut self, name: &str, role: Role, bytes: &[u8]) -> Result<()> {
        self.kept.files.push(KeptFile::new(name, role, bytes));
        files::write_synced(&self.folder.path().join(name), bytes)
    }
}

pub(crate) struct Store {
    /// In full.
    pub results: PathBuf,
    /// By id.
    pub kept: BTreeMap<String, Kept>,
    /// As the disk has them.
    saved: BTreeMap<String, Kept>,
}

impl Store {
    /// Nothing is written. `notes` hears of each record that is damaged.
    pub(super) fn read(results: &Path, notes: &mut Vec<String>) -> Self {
        let mut kept = BTreeMap::new();
        for folder in files::children(&results.join(RESULTS_MARKER).join(STORE)) {
            match record_file::read_json::<Kept>(&folder.join(RECORD)) {
                Ok(found) => kept.extend(found.map(|found| (found.id(), found))),
                Err(_) => notes
                    .push(format!("The record in {} is damaged. The files beside it stay, unused.", folder.display())),
            }
        }
        Self { results: files::resolve(results), saved: kept.clone(), kept }
    }

    pub(crate) fn home(&self, id: &str) -> PathBuf {
        self.results.join(RESULTS_MARKER).join(STORE).join(id)
    }

    /// Writes the records that have changed.
    pub(crate) fn save(&mut self) -> Result<()> {
        let changed: Vec<String> =
            self.kept.keys().filter(|id| self.saved.get(*id) != self.kept.get(*id)).cloned().collect();
        for id in changed {
            record_file::write_json(&self.home(&id).join(RECORD), &self.kept[&id])?;
            self.saved.insert(id.clone(), self.kept[&id].clone());
        }
        Ok(())
    }

    /// Everywhere that a checkpoint's files may be, its own folder last.
    pub(super) fn folders(&self, id: &str) -> Vec<PathBuf> {
        let shown = self.kept.get(id).into_iter().flat_map(|kept| &kept.shown_in);
        shown.map(|way| self.results.join(way)).chain([self.home(id)]).collect()
    }

    /// The path of a whole copy of one of its files.
    pub(super) fn find(&mut self, id: &str, name: &str) -> Option<PathBuf> {
        let folders = self.folders(id);
        let file = self.kept.get_mut(id)?.files.iter_mut().find(|file| file.name == name)?;
        folders.into_iter().rev().find(|folder| file.is_in(folder)).map(|folder| folder.join(name))
    }

    /// The path of its network, with any weights beside it. One in `best/` comes first.
    pub(crate) fn network(&mut self, id: &str) -> Option<PathBuf> {
        let mut folders = self.folders(id);
        folders.sort_by_key(|folder| !folder.starts_with(self.results.join(super::names::BEST)));
        let kept = self.kept.get_mut(id)?;
        let has_all =
            |folder: &PathBuf| kept.files.iter_mut().all(|file| file.role != Role::Network || file.is_in(folder));
        folders.into_iter().find(has_all).map(|folder| folder.join(&kept.name))
    }

    /// Whether all of its `.ckpt` files are there.
    pub(crate) fn has_ckpt(&mut self, id: &str) -> bool {
        let files = self.kept.get(id).map(|kept| kept.files.clone()).unwrap_or_default();
        files.iter().filter(|file| file.role == Role::Ckpt && self.find(id, &file.name).is_some()).count()
            == CKPT_PARTS.len()
    }

    /// Every file of it that is right, read in full.
    pub(crate) fn contents(&self, id: &str) -> Vec<(String, Role, Bytes)> {
        let read = |file: &KeptFile| {
            let mut copies = self
                .folders(id)
                .into_iter()
                .filter_map(|folder| files::read(&folder.join(&file.name), MAX_FILE_BYTES).ok());
            Some((file.name.clone(), file.role, copies.find(|bytes| XxHash3_64::oneshot(bytes) == file.hash)?.into()))
        };
        self.kept.get(id).into_iter().flat_map(|kept| &kept.files).filter_map(read).collect()
    }

    /// Whether a file of this name and size could add to a kept checkpoint.
    pub(crate) fn could_use(&mut self, id: &str, name: &str, role: Role, size: u64) -> bool {
        let Some(kept) = self.kept.get(id) else { return true };
        let is_another_set =
            |file: &KeptFile| file.role == Role::Ckpt && role == Role::Ckpt && ckpt_name(&file.name) != ckpt_name(name);
        match kept.files.iter().find(|file| file.name == name) {
            None => !kept.files.iter().any(is_another_set),
            // It may have been copied while it was still being written.
            Some(file) => role == Role::Ckpt && size > file.size || size == file.size && self.find(id, name).is_none(),
        }
    }

    /// Takes a checkpoint in, or adds whatever one that is already there lacks.
    pub(crate) fn admit(&mut self, Staged { folder, kept: new }: Staged) -> Result<()> {
        let (id, home) = (new.id(), self.home(&new.id()));
        let failed = |cause| Error::write(&home, cause);
        if !self.kept.contains_key(&id) && !home.exists() {
            record_file::write_json(&folder.path().join(RECORD), &new)?;
            fs::create_dir_all(home.with_file_name(""))
                .and_then(|()| fs::rename(folder.path(), &home))
                .map_err(failed)?;
            self.saved.insert(id.clone(), new.clone());
            self.kept.insert(id, new);
            return Ok(());
        }
        self.kept.entry(id.clone()).or_insert(Kept { files: Vec::new(), ..new.clone() });
        for file in new.files {
            let (from, old) = (folder.path().join(&file.name), self.find(&id, &file.name));
            let has_grown = || file.role == Role::Ckpt && old.as_ref().is_some_and(|old| is_start_of(old, &from));
            let files = &mut self.kept.get_mut(&id).expect("it was just entered").files;
            match files.iter_mut().find(|known| known.name == file.name) {
                None => files.push(file.clone()),
                Some(known) if known.hash == file.hash && old.is_none() => {}
                Some(known) if has_grown() => *known = file.clone(),
                Some(_) => continue,
            }
            let to = home.join(&file.name);
            fs::create_dir_all(to.with_file_name("")).and_then(|()| fs::rename(from, to)).map_err(failed)?;
        }
        self.kept.entry(id).and_modify(|kept| kept.waiting = new.waiting.or(kept.waiting.take()));
        self.save()
    }

    /// Deletes a checkpoint's own folder. While another folder shows it, only the bulk goes, so that it can still
    /// be found and exported.
    pub(super) fn delete(&mut self, id: &str) {
        let (home, mut folders) = (self.home(id), self.folders(id));
        folders.pop();
        let Some(kept) = self.kept.get_mut(id) else { return };
        // A file that is in use can't be deleted on Windows. It then stays, which does no harm.
        if folders.iter().any(|folder| folder.join(&kept.name).exists()) {
            for file in kept.files.iter_mut().filter(|file| file.is_bulk()) {
                if file.role == Role::Metrics || folders.iter().any(|folder| file.is_in(folder)) {
                    let _ = fs::remove_file(home.join(&file.name));
                }
            }
        } else {
            kept.files.iter().for_each(|file| drop(fs::remove_file(home.join(&file.name))));
            let _ = fs::remove_dir_all(home);
            self.kept.remove(id);
            self.saved.remove(id);
        }
    }

    /// Lets go of a waiting copy that has turned out to be of no use.
    pub(crate) fn discard(&mut self, id: &str) {
        if self.kept.get_mut(id).is_some_and(|kept| kept.waiting.take().is_some() && kept.reasons.is_empty()) {
            self.delete(id);
        }
    }

    pub(crate) fn has_metrics(&self, id: &str) -> bool {
        self.home(id).join("metrics").exists() && self.kept.get(id).is_some_and(|kept| !kept.reasons.is_empty())
    }

    /// The size of the copies that are waiting to be judged.
    pub(crate) fn backlog_bytes(&self) -> u64 {
        self.kept
            .values()
            .filter(|kept| kept.waiting.is_some())
            .flat_map(|kept| &kept.files)
            .map(|file| file.size)
            .sum()
    }
}

/// Whether the file `part` is the start of the longer file `whole`.
pub(super) fn is_start_of(part: &Path, whole: &Path) -> bool {
    let start =
        |size: u64| Some(files::Hashing::of(std::io::Read::take(fs::File::open(whole).ok()?, size)).ok()?.0.hash());
    let size = |path: &Path| fs::metadata(path).map_or(0, |about| about.len());
    size(part) < size(whole) && start(size(part)).is_some_and(|start| files::hash(part).is_ok_and(|hash| hash == start))
}
