//! A results folder: where it goes, who owns it, and how older results are set aside.

use std::collections::HashSet;
use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

use super::ledger::Ledger;
use super::{keep, names, saved};
use crate::error::count;
use crate::files::RESULTS_MARKER;
use crate::metrics::summary::Summary;
use crate::source::{Run, Source};
use crate::{Error, Result, files};

const DEFAULT_PARENT: &str = "drceval-results";
const LEDGER: &str = "ledger.json";
const LOCK: &str = "lock";
/// With the summary last.
const PUBLISHED: [&str; 7] =
    [names::PREDICTIONS, names::GROUPS, names::STRESS, names::PLOT, names::STRESS_PLOT, names::SCORES, names::SUMMARY];

/// Refuses to put `path` in the folder that `--model` named, or directly beside a named checkpoint.
pub fn refuse_inside_model(source: &Source, path: &Path) -> Result<()> {
    let target = files::resolve(path);
    match source.local_folder() {
        Some(folder) if target == folder || (!source.is_one_checkpoint() && target.starts_with(folder)) => {
            Err(Error::input(
                path.display(),
                "is in the model's folder, where drceval never writes; choose a place outside it",
            ))
        }
        _ => Ok(()),
    }
}

/// A results folder that this process alone may write to.
pub struct ResultsFolder {
    path: PathBuf,
    pub(super) ledger: Ledger,
    /// Folders made by opening, innermost first.
    created: Vec<PathBuf>,
    _lock: File,
}

impl ResultsFolder {
    /// `drceval-results/NAME` in the working folder, or beside the model's folder when that is where we stand.
    /// A number is added if another run has the name.
    pub fn default_path(source: &Source, run: &Run) -> PathBuf {
        let inside = |folder: &&Path| {
            files::resolve(Path::new(".")).starts_with(folder) && std::env::home_dir().as_deref() != Some(*folder)
        };
        let parent =
            source.local_folder().filter(inside).and_then(Path::parent).unwrap_or(Path::new("")).join(DEFAULT_PARENT);
        let name = run.name.trim_start_matches('.').replace(['/', '\\', ':'], "-");
        let is_ours = |path: &Path| {
            Ledger::read(&path.join(RESULTS_MARKER).join(LEDGER))
                .map_or(true, |ledger| ledger.is_empty() || ledger.latest_at(&run.origin).is_some())
        };
        let (mut path, mut number) = (parent.join(&name), 1);
        while !is_ours(&path) {
            number += 1;
            path = parent.join(format!("{name}-{number}"));
        }
        path
    }

    pub fn open(path: &Path) -> Result<Self> {
        let state = path.join(RESULTS_MARKER);
        let created = state.ancestors().take_while(|folder| !folder.exists()).map(Path::to_owned).collect();
        let failed = |cause: std::io::Error| Error::write(path, cause);
        fs::create_dir_all(&state).map_err(failed)?;
        let lock = File::create(state.join(LOCK)).map_err(failed)?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => Error::input(
                path.display(),
                "is in use by another drceval; wait for it, or choose another folder with --out",
            ),
            TryLockError::Error(cause) => failed(cause),
        })?;
        [path, &state, &path.join(names::BEST)].into_iter().for_each(files::sweep);
        Ok(Self { path: path.into(), ledger: Ledger::read(&state.join(LEDGER))?, created, _lock: lock })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// A place in the folder's own working area.
    pub(super) fn state(&self, name: &str) -> PathBuf {
        self.path.join(RESULTS_MARKER).join(name)
    }

    pub(super) fn commit(&self) -> Result<()> {
        self.ledger.write(&self.state(LEDGER))
    }

    /// Moves the published files to `earlier/N` unless `new` carries all of their rows on. Says so if it did.
    pub(super) fn make_way_for(&self, new: &Summary) -> Result<Option<String>> {
        let old = saved::read_summary(&self.path).ok();
        let kept: HashSet<_> = new.checkpoints.iter().map(|row| row.step).collect();
        let lost = old.iter().flat_map(|old| &old.checkpoints).filter(|row| !kept.contains(&row.step)).count();
        let other_best = keep::holds_another_run(&self.path.join(names::BEST), &new.run.id);
        let other_run = old.as_ref().is_some_and(|old| old.run.id != new.run.id);
        let meaning = |summary: &Summary| {
            (summary.settings.straight_within_deg, summary.settings.lambda, summary.run.description.clone())
        };
        let reason = match &old {
            None if PUBLISHED.iter().any(|name| self.path.join(name).exists()) => "can't be added to",
            Some(_) if other_run => "are from another run",
            Some(old) if old.frames.id != new.frames.id => "were scored on other frames or labels",
            Some(old) if meaning(old) != meaning(new) => "were scored with other settings",
            Some(_) if lost > 0 => "have rows that can't be rebuilt",
            _ if other_best => "hold another run's checkpoints",
            _ => return Ok(None),
        };

        // The summary moves last, so a move that was interrupted resumes in the same folder.
        let mut number = 1;
        let target = loop {
            let folder = self.path.join(names::EARLIER).join(number.to_string());
            let taken = |name: &str| folder.join(name).exists();
            let in_use = taken(names::SUMMARY)
                || PUBLISHED.iter().chain([&names::BEST]).any(|name| taken(name) && self.path.join(name).exists());
            if !in_use {
                break folder;
            }
            number += 1;
        };
        fs::create_dir_all(&target).map_err(|cause| Error::write(&target, cause))?;
        for name in
            other_best.then_some(names::BEST).into_iter().chain(PUBLISHED).filter(|name| self.path.join(name).exists())
        {
            fs::rename(self.path.join(name), target.join(name)).map_err(|cause| Error::write(&target, cause))?;
        }
        let missing = match lost {
            _ if other_run || lost == 0 => String::new(),
            _ => format!(" {} in them could not be scored again, and appear only there.", count(lost, "checkpoint")),
        };
        Ok(Some(format!(
            "The results already in {} {reason}, so they were moved to {}.{missing}",
            self.path.display(),
            target.display()
        )))
    }
}

impl Drop for ResultsFolder {
    /// A command that scored nothing leaves nothing behind.
    fn drop(&mut self) {
        if self.ledger.is_empty() && !self.created.is_empty() {
            let _ = fs::remove_dir_all(&self.created[0]);
            let _ = self.created[1..].iter().try_for_each(fs::remove_dir);
        }
    }
}
