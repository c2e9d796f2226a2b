//! Keeps copies of checkpoints, since the one that turns out best has usually been deleted by then.
//!
//! A checkpoint is set down in a staging folder as it is read. Only once it is scored and its run is
//! known does it move to where the user will look for it.

use std::cmp::Reverse;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use super::ledger::Setup;
use super::{Loaded, names};
use crate::files::{self, Durability};
use crate::metrics::summary::{Row, Summary};
use crate::metrics::{Scores, rank_key};
use crate::{Error, Result};

/// Says whose checkpoints a folder of copies holds.
const RUN_MARKER: &str = ".drceval-run";

/// Whether `folder` holds model files that are not copies of this run's.
pub fn holds_another_run(folder: &Path, run_id: &str) -> bool {
    let is_a_model_file = |name: String| files::has_extension(name, &["pb", "onnx", "json"]);
    !fs::read_to_string(folder.join(RUN_MARKER)).is_ok_and(|owner| owner == run_id)
        && names_in(folder).any(is_a_model_file)
}

#[derive(Clone, Debug, Default)]
pub struct Keep {
    /// How many of the best go into the results folder.
    pub best: usize,
    /// Where all of them go.
    pub all: Option<PathBuf>,
}

/// A staged checkpoint's rank, step and fingerprint.
type Contender = (Reverse<[i64; 2]>, Option<u64>, String);

pub struct Keeper<'a> {
    keep: &'a Keep,
    staging: PathBuf,
    contenders: Mutex<Vec<Contender>>,
}

impl<'a> Keeper<'a> {
    pub fn new(keep: &'a Keep, staging: PathBuf) -> Self {
        Self { keep, staging, contenders: Mutex::default() }
    }

    fn is_idle(&self) -> bool {
        self.keep.best == 0 && self.keep.all.is_none()
    }

    /// Sets down a loaded checkpoint's files, in case they are to be kept.
    pub fn stage(&self, loaded: &Loaded) -> Result<()> {
        let folder = self.staging.join(&loaded.network.fingerprint);
        // The checkpoint's own file is first in the list and written last, so that it vouches for the rest.
        let mut files = loaded.files.iter().rev().filter(|_| !self.is_idle());
        files.try_for_each(|(name, bytes)| files::write(&folder.join(name), bytes))
    }

    /// Drops staged checkpoints that can no longer be among the best, so that a long backlog does not fill the disk.
    pub fn rank(&self, scores: &Scores, step: Option<u64>, fingerprint: &str) {
        let (Ok(mut contenders), None) = (self.contenders.lock(), &self.keep.all) else { return };
        contenders.push((rank_key(scores), step, fingerprint.into()));
        contenders.sort();
        if contenders.len() > self.keep.best
            && let Some((.., loser)) = contenders.pop()
            && contenders.iter().all(|(.., other)| *other != loser)
        {
            let _ = fs::remove_dir_all(self.staging.join(loser));
        }
    }

    /// Puts copies in their places. `reload` fetches a row's checkpoint again, if it is still there.
    pub fn settle(
        &self,
        results: &Path,
        summary: &Summary,
        setup: &Setup,
        reload: impl Fn(&Row) -> Option<Loaded>,
    ) -> Result<()> {
        let place = |row: &Row, folder: &Path| {
            let staged = self.staging.join(&row.fingerprint);
            if folder.join(&row.checkpoint).exists() {
                return Ok(true);
            }
            if !staged.join(&row.checkpoint).exists() {
                let Some(loaded) = reload(row).filter(|loaded| loaded.network.fingerprint == row.fingerprint) else {
                    return Ok(false);
                };
                self.stage(&loaded)?;
            }
            let sidecars = names_in(&staged).filter(|name| crate::source::Format::of(Path::new(name)).is_none());
            for name in sidecars.chain([row.checkpoint.clone()]) {
                let copy = |file: &mut std::io::BufWriter<&fs::File>| {
                    std::io::copy(&mut fs::File::open(staged.join(&name))?, file).map(drop)
                };
                files::write_with(&folder.join(&name), Durability::Synced, copy)?;
            }
            Ok::<_, Error>(true)
        };
        let describe = |folder: &Path| {
            for (name, text) in [(RUN_MARKER, &summary.run.id), (&setup.description_name, &setup.description)] {
                if !fs::read(folder.join(name)).is_ok_and(|old| old == text.as_bytes()) {
                    files::write_with(&folder.join(name), Durability::Synced, |file| file.write_all(text.as_bytes()))?;
                }
            }
            Ok::<_, Error>(())
        };

        if let Some(root) = &self.keep.all {
            let folder = folder_for_run(root, &summary.run.id);
            describe(&folder)?;
            summary.checkpoints.iter().try_for_each(|row| place(row, &folder).map(drop))?;
        }
        if self.keep.best > 0 {
            let folder = results.join(names::BEST);
            describe(&folder)?;
            let mut ranked: Vec<&Row> = summary.checkpoints.iter().collect();
            ranked.sort_by_key(|row| rank_key(&row.scores));
            let mut kept = 0;
            for row in ranked {
                if kept < self.keep.best {
                    kept += usize::from(place(row, &folder)?);
                } else if fs::remove_file(folder.join(&row.checkpoint)).is_ok() {
                    let _ = fs::remove_file(folder.join(format!("{}.data", row.checkpoint)));
                }
            }
        }
        if !self.is_idle() {
            let _ = fs::remove_dir_all(&self.staging);
        }
        Ok(())
    }
}

fn names_in(folder: &Path) -> impl Iterator<Item = String> {
    let names = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| files::name(&entry.path()));
    names.filter(|name| !name.starts_with('.'))
}

/// `root` itself, unless it holds another run's files, whose numbers this run may reuse. Then `root/run-2`, and so on.
fn folder_for_run(root: &Path, run_id: &str) -> PathBuf {
    let (mut folder, mut number) = (root.to_owned(), 1);
    while holds_another_run(&folder, run_id) {
        number += 1;
        folder = root.join(format!("run-{number}"));
    }
    folder
}
