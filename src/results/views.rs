//! Shows kept checkpoints in `best/` and in a `--keep` folder: each one's network, `.ckpt` files and metadata.
//!
//! Where a name is taken, or the metadata there is another, a checkpoint goes into `run-2/`, `run-3/` and so on.
//! A file is deleted only if its bytes are the ones on record.

use std::fs;
use std::path::{Path, PathBuf};

use super::store::{KeptFile, Role, Store, is_start_of};
use super::{SavedCheckpoint, SavedRun, names};
use crate::Result;
use crate::files::{self, Durability};
use crate::model::graph::MAX_MODEL_BYTES;
use crate::model::{CheckpointFiles, fingerprint};
use crate::source::{Format, Run};

/// Marks a folder of copies. The second did so in results of format 1.
pub(super) const MARKERS: [&str; 2] = [".drceval-copies", ".drceval-run"];
/// The reason for a copy that is never deleted: the user put it there, or why it was kept is not known.
pub(super) const FOR_GOOD: &str = "for good";

pub(crate) fn is_folder_of_copies(run: &Run) -> bool {
    run.files.iter().any(|file| MARKERS.contains(&file.name().as_str()))
}

/// A checkpoint's network from `folder`, provided that it is the right one.
pub(super) fn read_network(folder: &Path, checkpoint: &SavedCheckpoint) -> Option<CheckpointFiles> {
    let read = |name: &String| Some((name.clone(), files::read(&folder.join(name), MAX_MODEL_BYTES).ok()?.into()));
    // Format 1 did not record the files of weights.
    let beside = crate::source::weight_names(&checkpoint.name).into_iter().filter(|name| folder.join(name).exists());
    let is_it = |sidecars: &[String]| {
        let files = std::iter::once(&checkpoint.name).chain(sidecars).map(read).collect::<Option<CheckpointFiles>>()?;
        (fingerprint(&files) == checkpoint.fingerprint).then_some(files)
    };
    is_it(&checkpoint.sidecars).or_else(|| is_it(&Vec::from_iter(beside)))
}

fn is_shown(file: &KeptFile) -> bool {
    matches!(file.role, Role::Network | Role::Ckpt | Role::Description)
}

/// Whether the folder at the end of this way from the results folder is drceval's to tidy.
pub(super) fn is_best(way: &Path) -> bool {
    way.starts_with(names::BEST) || way.starts_with(names::EARLIER)
}

/// A large file is linked if both places are on one disk, and then takes no more room.
fn put(file: &KeptFile, from: &Path, to: &Path) -> Result<()> {
    let link = || fs::create_dir_all(to.with_file_name("")).and_then(|()| fs::hard_link(from, to));
    if file.is_bulk() && link().is_ok() {
        return Ok(());
    }
    files::write_with(to, Durability::Synced, |out| std::io::copy(&mut fs::File::open(from)?, out).map(drop))
}

impl Store {
    /// The ways to `folder` that are put on record.
    pub(super) fn ways_to(&self, folder: &Path) -> Vec<PathBuf> {
        let outside = (!folder.starts_with(&self.results)).then(|| folder.to_owned());
        std::iter::once(files::relative(folder, &self.results)).chain(outside).collect()
    }

    fn is_shown_in(&self, id: &str, folder: &Path) -> bool {
        self.kept.get(id).is_some_and(|kept| self.ways_to(folder).iter().any(|way| kept.shown_in.contains(way)))
    }

    /// Puts the files that are `wanted` into `folder`, unless it has something of that name. The network comes last.
    fn fill(&mut self, id: &str, folder: &Path, wanted: fn(&KeptFile) -> bool) -> Result<()> {
        let files = self.kept.get(id).map(|kept| kept.files.clone()).unwrap_or_default();
        for file in files.iter().rev().filter(|file| wanted(file) && !folder.join(&file.name).exists()) {
            self.find(id, &file.name).map_or(Ok(()), |from| put(file, &from, &folder.join(&file.name)))?;
        }
        Ok(())
    }

    /// Makes sure that its own folder has every file, so that it depends on no other.
    pub(crate) fn hold(&mut self, id: &str) -> Result<()> {
        self.fill(id, &self.home(id), |_| true)
    }

    /// Shows a checkpoint in `root`, or in a numbered folder in it. A folder that is not `usable` is passed over.
    pub(crate) fn show(&mut self, id: &str, root: &Path, usable: &mut dyn FnMut(&Self, &Path) -> bool) -> Result<()> {
        let numbered = std::iter::once(root.to_owned()).chain((2..).map(|number| root.join(format!("run-{number}"))));
        for folder in numbered {
            let (was_shown, ways) = (self.is_shown_in(id, &folder), self.ways_to(&folder));
            if !was_shown && !usable(self, &folder) {
                continue;
            }
            let Some(kept) = self.kept.get_mut(id) else { break };
            let mut shown = kept.files.iter_mut().filter(|file| is_shown(file));
            if shown.any(|file| folder.join(&file.name).symlink_metadata().is_ok() && !file.is_in(&folder)) {
                continue;
            }
            if !was_shown && is_best(&ways[0]) && folder.join(&kept.name).exists() {
                kept.reasons.insert(FOR_GOOD.into(), 0);
            }
            // The record is saved first, so a kill leaves no file that is not on it.
            kept.shown_in.extend(ways);
            if !was_shown {
                self.save()?;
            }
            if !folder.join(MARKERS[0]).exists() {
                files::write(&folder.join(MARKERS[0]), b"")?;
            }
            return self.fill(id, &folder, is_shown);
        }
        Ok(())
    }

    /// Whether `root`, or a folder in it, shows the checkpoint's network.
    pub(crate) fn shows(&self, id: &str, root: &Path) -> bool {
        let (ways, Some(kept)) = (self.ways_to(root), self.kept.get(id)) else { return false };
        let is_there = |way: &PathBuf| {
            ways.iter().any(|root| way.starts_with(root)) && self.results.join(way).join(&kept.name).exists()
        };
        kept.shown_in.iter().any(is_there)
    }

    /// Takes a checkpoint out of the folders whose way starts with `root`.
    pub(crate) fn hide(&mut self, id: &str, root: &str) {
        let ways = self.kept.get(id).into_iter().flat_map(|kept| &kept.shown_in).filter(|way| way.starts_with(root));
        for way in Vec::from_iter(ways.cloned()) {
            let is_last = self.kept.values().filter(|kept| kept.shown_in.contains(&way)).count() == 1;
            let (folder, Some(kept)) = (self.results.join(&way), self.kept.get_mut(id)) else { return };
            for file in kept.files.iter_mut().filter(|file| is_shown(file) && (is_last || file.is_bulk())) {
                if file.is_in(&folder) {
                    let _ = fs::remove_file(folder.join(&file.name));
                }
            }
            kept.shown_in.remove(&way);
            if is_last {
                let _ = MARKERS.map(|marker| fs::remove_file(folder.join(marker)));
                let _ = fs::remove_dir(folder);
            }
        }
    }

    /// Lets go of a checkpoint that is kept for nothing. A `--keep` folder goes on showing it.
    pub(crate) fn release(&mut self, id: &str) {
        [names::BEST, names::EARLIER].into_iter().for_each(|root| self.hide(id, root));
        self.delete(id);
    }

    /// Whether `folder` holds a model file that is none of this run's checkpoints, whoever put it there.
    pub(crate) fn holds_another_run(&self, folder: &Path, run: &SavedRun) -> bool {
        let is_ours = |name: &str| {
            let mut named = run.checkpoints.iter().filter(|saved| saved.name == name);
            named.any(|saved| self.is_shown_in(&saved.id(), folder) || read_network(folder, saved).is_some())
        };
        let names = files::children(folder)
            .into_iter()
            .filter(|path| Format::of(path).is_some())
            .map(|path| files::name(&path));
        names.into_iter().any(|name| !name.starts_with('.') && !is_ours(&name))
    }

    /// Copies again the files that were cut short. Returns a sentence for each that was found wrong.
    pub(crate) fn mend(&mut self, id: &str) -> Result<Vec<String>> {
        let mut notes = Vec::new();
        for folder in self.folders(id) {
            let Some(kept) = self.kept.get_mut(id) else { break };
            let wrong = |file: &mut KeptFile| {
                (file.is_bulk() && folder.join(&file.name).exists() && !file.is_in(&folder)).then(|| file.clone())
            };
            for file in Vec::from_iter(kept.files.iter_mut().filter_map(wrong)) {
                let (path, whole) = (files::resolve(&folder.join(&file.name)), self.find(id, &file.name));
                notes.push(match whole.filter(|whole| is_start_of(&path, whole)) {
                    Some(whole) => put(&file, &whole, &path)
                        .map(|()| format!("{} had been cut short, and was copied again.", path.display()))?,
                    None => format!(
                        "{} is damaged or is another file: it is not the one that was scored, so don't use it.",
                        path.display()
                    ),
                });
            }
        }
        Ok(notes)
    }
}
