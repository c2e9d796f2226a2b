//! Keeps copies of checkpoints, since the one that turns out best has usually been deleted by then.
//!
//! A checkpoint is set down in a staging folder as it is read. Only once it is scored and its run is known does it
//! go to where the user will look for it. Any copy may be the only one, so each newcomer displaces at most one, and
//! only one that it has beaten in the ranking that the copy was kept for.

use std::fs;
use std::path::{Path, PathBuf};

use super::copies::{CopyFolder, read_verified};
use super::{ResultsFolder, SavedCheckpoint, SavedRun, names};
use crate::model::CheckpointFiles;
use crate::{Result, files};

const STAGED: &str = "staged";

/// Which checkpoints to keep copies of.
#[derive(Clone, Debug, Default)]
pub struct Keep {
    /// How many of the best go into the results folder's `best/`.
    pub best: usize,
    /// Where all of them go.
    pub all: Option<PathBuf>,
}

/// A run's checkpoints in order of merit.
pub(crate) struct Standings<'a> {
    /// Identifies the frames, settings and kind of ranking.
    pub ranking: u64,
    /// The best first.
    pub order: Vec<&'a SavedCheckpoint>,
    /// The fingerprints of those that have only just been scored.
    pub newcomers: &'a [String],
}

/// Fetches a checkpoint's files from its source, if they are still there.
type Fetch<'a> = &'a dyn Fn(&SavedCheckpoint) -> Option<CheckpointFiles>;

/// Every folder of copies that a results folder knows of.
pub(crate) struct Keeper {
    folders: Vec<CopyFolder>,
    results: PathBuf,
    staging: PathBuf,
    /// The folder being scored, which is never written to.
    source: Option<PathBuf>,
}

/// `root`, `root/run-2`, `root/run-3`…
fn numbered(root: &Path) -> impl Iterator<Item = PathBuf> {
    std::iter::once(root.to_owned()).chain((2..).map(move |number| root.join(format!("run-{number}"))))
}

impl ResultsFolder {
    /// Sets down a checkpoint's files, in case they are to be kept.
    pub(crate) fn stage(&self, fingerprint: &str, contents: &CheckpointFiles) -> Result<()> {
        let folder = self.state().join(STAGED).join(fingerprint);
        contents.iter().try_for_each(|(name, bytes)| files::write(&folder.join(name), bytes))
    }

    pub(crate) fn keeper(&mut self, keep: &Keep, source: Option<&Path>) -> Result<Keeper> {
        let results = files::resolve(self.path());
        if let Some(all) = keep.all.as_deref().map(files::resolve) {
            self.ledger.keep_folders.extend([files::relative(&all, &results), all]);
        }
        let earlier = files::children(&results.join(names::EARLIER)).into_iter().map(|folder| folder.join(names::BEST));
        let kept = self.ledger.keep_folders.iter().map(|folder| files::resolve(&results.join(folder)));
        let mut paths: Vec<PathBuf> = Vec::new();
        for root in std::iter::once(results.join(names::BEST)).chain(kept).chain(earlier) {
            let inner = files::children(&root).into_iter().filter(|path| files::name(path).starts_with("run-"));
            for path in std::iter::once(root).chain(inner) {
                if path.is_dir() && !paths.contains(&path) {
                    paths.push(path);
                }
            }
        }
        let folders = paths.iter().map(|path| CopyFolder::open(path, self.runs())).collect::<Result<_>>()?;
        Ok(Keeper { folders, results, staging: self.state().join(STAGED), source: source.map(Path::to_owned) })
    }

    /// Moves another run's copies out of `best/`, to lie with that run's results. Says so if it did.
    pub(crate) fn clear_best(&self, keeper: &mut Keeper, run: &SavedRun) -> Result<Option<String>> {
        let best = keeper.results.join(names::BEST);
        let mut note = None;
        for at in 0..keeper.folders.len() {
            let folder = &keeper.folders[at];
            if !folder.path.starts_with(&best) || !folder.lists_another_run(run) || keeper.is_source(at) {
                continue;
            }
            let root = files::resolve(&self.next_earlier()).join(names::BEST);
            for path in numbered(&root) {
                let target = keeper.folder(&path)?;
                let Ok([from, to]) = keeper.folders.get_disjoint_mut([at, target]) else { continue };
                if from.fits_into(to) {
                    from.move_to(to)?;
                    note = Some(format!("Another run's best checkpoints were moved to {}.", path.display()));
                    break;
                }
            }
        }
        Ok(note)
    }
}

impl Keeper {
    fn is_source(&self, at: usize) -> bool {
        self.source.as_ref() == Some(&self.folders[at].path)
    }

    fn folder(&mut self, path: &Path) -> Result<usize> {
        if let Some(at) = self.folders.iter().position(|folder| folder.path == path) {
            return Ok(at);
        }
        self.folders.push(CopyFolder::open(path, &[])?);
        Ok(self.folders.len() - 1)
    }

    /// The path of a whole copy of `checkpoint`.
    pub(crate) fn locate(&mut self, checkpoint: &SavedCheckpoint) -> Option<PathBuf> {
        let kept = |folder: &mut CopyFolder| {
            let name = folder.intact(&checkpoint.fingerprint)?.name.clone();
            Some(folder.path.join(name))
        };
        self.folders.iter_mut().find_map(kept)
    }

    fn contents(&mut self, checkpoint: &SavedCheckpoint, fetch: Fetch) -> Option<CheckpointFiles> {
        let (print, names) = (&checkpoint.fingerprint, std::iter::once(&checkpoint.name).chain(&checkpoint.sidecars));
        read_verified(&self.staging.join(print), names, print)
            .or_else(|| self.folders.iter_mut().find_map(|folder| folder.read(print)))
            .or_else(|| fetch(checkpoint))
    }

    /// Mends the run's copies that were cut short. Returns a sentence for each that was found wrong.
    pub(crate) fn check(&mut self, run: &SavedRun, fetch: Fetch) -> Result<Vec<String>> {
        let mut notes = Vec::new();
        for at in 0..self.folders.len() {
            for (number, copy) in self.folders[at].copies().to_vec().into_iter().enumerate() {
                let is_it = |saved: &&SavedCheckpoint| saved.fingerprint == copy.fingerprint && saved.name == copy.name;
                let Some(checkpoint) = run.checkpoints.iter().find(is_it) else { continue };
                if self.folders[at].verify(number) {
                    continue;
                }
                let mended = match self.contents(checkpoint, fetch) {
                    Some(contents) if !self.is_source(at) => self.folders[at].add(checkpoint, &contents)?,
                    _ => false,
                };
                let path = self.folders[at].path.join(&copy.name);
                notes.push(match mended {
                    true => format!("{} had been cut short, and was copied again.", path.display()),
                    false => format!(
                        "{} is damaged or is another file: it is not the checkpoint that was scored, so don't use it.",
                        path.display()
                    ),
                });
            }
        }
        Ok(notes)
    }

    /// Makes sure that `root`, or a numbered folder in it, has a copy. Returns that folder, or `None` if it is gone.
    fn keep_in(
        &mut self,
        root: &Path,
        usable: &mut dyn FnMut(&CopyFolder) -> bool,
        (run, checkpoint): (&SavedRun, &SavedCheckpoint),
        fetch: Fetch,
    ) -> Result<Option<usize>> {
        let mut contents = None;
        for path in numbered(root) {
            let at = self.folder(&path)?;
            if self.is_source(at) {
                return Ok(None);
            } else if !usable(&self.folders[at]) {
                continue;
            } else if self.folders[at].copy_of(checkpoint).is_some() {
                self.folders[at].describe(&run.setup)?;
                return Ok(Some(at));
            }
            contents = contents.or_else(|| self.contents(checkpoint, fetch));
            let Some(contents) = &contents else { return Ok(None) };
            if self.folders[at].describe(&run.setup)? && self.folders[at].add(checkpoint, contents)? {
                return Ok(Some(at));
            }
        }
        Ok(None)
    }

    /// Copies all of a run's checkpoints that can still be had. A folder with another run's files is passed over.
    pub(crate) fn keep_all(&mut self, root: &Path, run: &SavedRun, fetch: Fetch) -> Result<()> {
        let (root, mut verdicts) = (files::resolve(root), std::collections::HashMap::new());
        let mut usable = |folder: &CopyFolder| {
            *verdicts.entry(folder.path.clone()).or_insert_with(|| !folder.holds_another_run(run))
        };
        run.checkpoints.iter().try_for_each(|saved| self.keep_in(&root, &mut usable, (run, saved), fetch).map(drop))
    }

    /// Copies the best `most` that can still be had into `best/`, and drops those that newcomers have displaced.
    pub(crate) fn keep_best(&mut self, most: usize, run: &SavedRun, standings: &Standings, fetch: Fetch) -> Result<()> {
        let best = self.results.join(names::BEST);
        let (mut order, mut kept, mut arrivals) = (standings.order.iter(), 0, Vec::new());
        while kept < most
            && let Some(&checkpoint) = order.next()
        {
            let Some(at) = self.keep_in(&best, &mut |_| true, (run, checkpoint), fetch)? else { continue };
            kept += 1;
            let entered = self.folders[at].copy_of(checkpoint).is_some_and(|copy| copy.leads.insert(standings.ranking));
            if entered && standings.newcomers.contains(&checkpoint.fingerprint) {
                arrivals.push(checkpoint.step);
            }
        }
        arrivals.sort();
        for &beaten in order.rev() {
            let Some(victor) = arrivals.iter().position(|&step| step > beaten.step) else { continue };
            let mut folders = self.folders.iter_mut().filter(|folder| folder.path.starts_with(&best));
            if folders.any(|folder| folder.demote(beaten, standings.ranking)) {
                arrivals.remove(victor);
            }
        }
        Ok(())
    }

    /// Copies the trainer's own best into `best/`. The one that it replaces goes only if it was kept for nothing else.
    pub(crate) fn keep_trainers_best(&mut self, run: &SavedRun, fetch: Fetch) -> Result<()> {
        let Some(chosen) = run.trainer.best_step.and_then(|step| run.at(Some(step))) else { return Ok(()) };
        let (best, lead) = (self.results.join(names::BEST), files::digest(&(&run.id, "trainer")));
        let Some(at) = self.keep_in(&best, &mut |_| true, (run, chosen), fetch)? else { return Ok(()) };
        if !self.folders[at].copy_of(chosen).is_some_and(|copy| copy.leads.insert(lead)) {
            return Ok(());
        }
        for replaced in run.checkpoints.iter().filter(|saved| saved.step < chosen.step) {
            self.folders.iter_mut().filter(|folder| folder.path.starts_with(&best)).for_each(|folder| {
                folder.demote(replaced, lead);
            });
        }
        Ok(())
    }

    /// Saves what has been learnt of each folder. With `done`, what was staged is no longer needed.
    pub(crate) fn finish(mut self, done: bool) -> Result<()> {
        for at in 0..self.folders.len() {
            if !self.is_source(at) {
                self.folders[at].save()?;
            }
        }
        if done {
            let _ = fs::remove_dir_all(&self.staging);
        }
        Ok(())
    }
}
