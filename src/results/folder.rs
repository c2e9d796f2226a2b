//! An open results folder: its lock, its ledger and its records.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use super::ledger::{self, Ledger};
use super::lineage::{Listing, WeightSamples};
use super::publish::Publisher;
use super::store::{STAGED, Store};
use super::{SavedRun, StillsRecords, format1, format2, names, record_file};
use crate::files::RESULTS_MARKER;
use crate::frames::FrameIndex;
use crate::model::graph::WeightSample;
use crate::model::{Setup, Wiring};
use crate::{Error, Result, files};

const LOCK: &str = "lock";
const WEIGHTS: &str = "weights";
const FRAMES: &str = "frames";

/// A results folder that this process alone may write to.
pub struct ResultsFolder {
    path: PathBuf,
    pub(super) ledger: Ledger,
    /// The ledger as the disk has it.
    committed: Ledger,
    pub(super) publisher: Publisher,
    /// Shared with a watch's scout.
    pub(crate) store: Arc<Mutex<Store>>,
    samples: WeightSamples,
    /// What opening it found wrong, as sentences.
    pub(crate) notes: Vec<String>,
    /// Folders made by opening, innermost first.
    created: Vec<PathBuf>,
    lock: File,
}

/// Reads a folder's ledger, of any released format, without changing anything.
pub(super) fn read_ledger(results: &Path) -> Result<Ledger> {
    let state = results.join(RESULTS_MARKER);
    let path = state.join(ledger::NAME);
    let Some(json) = record_file::bytes_of(&path)? else { return Ok(Ledger::default()) };
    if record_file::format_of(&json) == Some(1) {
        return Ok(format1::read_ledger(&state)?.unwrap_or_default());
    }
    let mut ledger = record_file::parse_json(&path, &json)?;
    if record_file::format_of(&json) == Some(2) {
        format2::add_settings(&mut ledger, &json);
    }
    Ok(ledger)
}

fn read_store(results: &Path, ledger: &Ledger, notes: &mut Vec<String>) -> Store {
    let mut store = Store::read(results, notes);
    if !ledger.has_store {
        store.adopt_old_copies(ledger);
    }
    store
}

/// A results folder's table as it stands. It takes no lock, and nothing is written.
pub(crate) struct Snapshot {
    pub run: SavedRun,
    /// The steps of the pick, and of those that would follow it.
    pub ranking: Vec<Option<u64>>,
    /// The steps that did best with every speed multiplied, and by what.
    pub factors: Vec<(Option<u64>, f64)>,
    pub store: Store,
}

impl Snapshot {
    /// `None` if `results` is no results folder.
    pub(crate) fn read(results: &Path) -> Result<Option<Self>> {
        if !results.join(RESULTS_MARKER).is_dir() {
            return Ok(None);
        }
        let (contents, ledger) = (Publisher::read(results)?.contents, read_ledger(results)?);
        let store = read_store(results, &ledger, &mut Vec::new());
        let problem = "has no run's table; if it is a race between models, name the winner's own file or run";
        let shown = contents
            .and_then(|table| Some((ledger.runs.into_iter().find(|run| run.id == table.subject.run_id)?, table)));
        shown
            .map(|(run, table)| Some(Self { run, ranking: table.ranking, factors: table.factors, store }))
            .ok_or_else(|| Error::input(results.display(), problem))
    }
}

impl ResultsFolder {
    /// Creates the folder if need be, and upgrades one that an earlier release wrote.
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
        [path, &state, &state.join(WEIGHTS), &path.join(names::BEST)].into_iter().for_each(files::sweep);
        let mut notes = format1::upgrade(path)?;
        let committed = read_ledger(path)?;
        let mut store = read_store(path, &committed, &mut notes);
        store.save()?;
        // What lies in there under another name is a copy by an earlier release.
        let unfinished =
            files::children(&state.join(STAGED)).into_iter().filter(|folder| files::name(folder).starts_with('.'));
        unfinished.for_each(|folder| drop(fs::remove_dir_all(folder)));
        Ok(Self {
            path: path.into(),
            ledger: Ledger { has_store: true, ..committed.clone() },
            committed,
            store: Arc::new(store.into()),
            publisher: Publisher::open(path)?,
            samples: WeightSamples::new(),
            notes,
            created,
            lock,
        })
    }

    /// As it was given to [`ResultsFolder::open`].
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Makes the folder that copies are put together in. That is not made again if the results are deleted.
    pub(crate) fn prepare_for_copies(&self) -> Result<()> {
        fs::create_dir_all(self.state().join(STAGED)).map_err(|cause| Error::write(&self.path, cause))
    }

    /// Whether someone has deleted or moved it since it was opened.
    pub(crate) fn is_gone(&self) -> bool {
        let identity = |about: std::io::Result<fs::Metadata>| about.ok().map(|about| files::identity(&about));
        identity(fs::metadata(self.state().join(LOCK))) != identity(self.lock.metadata())
    }

    pub(super) fn state(&self) -> PathBuf {
        self.path.join(RESULTS_MARKER)
    }

    /// The most recently scored is last.
    pub(crate) fn runs(&self) -> &[SavedRun] {
        &self.ledger.runs
    }

    /// Makes run number `at` the one that is shown.
    pub(crate) fn show(&mut self, at: usize) {
        self.ledger.runs[at..].rotate_left(1);
    }

    /// The run that is shown. Changes to it are saved by [`ResultsFolder::commit`].
    pub(crate) fn shown_mut(&mut self) -> Option<&mut SavedRun> {
        self.ledger.runs.last_mut()
    }

    /// Puts every listed checkpoint in a run, and shows the one that they mainly speak of. Returns what to tell the
    /// user. `same_run` joins that run to the one that it may be part of.
    pub(crate) fn record(&mut self, listing: &Listing, setup: Option<&Setup>, same_run: bool) -> Result<Vec<String>> {
        let mut notes = Vec::new();
        if setup.is_some() || same_run {
            let saved = self.ledger.runs.iter().flat_map(|run| &run.checkpoints);
            for checkpoint in saved.chain(&listing.checkpoints) {
                if !self.samples.contains_key(&checkpoint.fingerprint) {
                    match record_file::read(&self.sample_path(&checkpoint.fingerprint)) {
                        Ok(found) => self.samples.extend(found.map(|found| (checkpoint.fingerprint.clone(), found))),
                        Err(error) => notes.push(format!("{error}, so {} can't vouch for its run.", checkpoint.name)),
                    }
                }
            }
        }
        let shown_before = self.ledger.runs.last().map(|run| run.id.clone());
        let mut ledger = self.ledger.clone();
        let mut left_out = ledger.record(listing, setup, &self.samples);
        if same_run {
            ledger.join(shown_before.as_deref(), &self.samples)?;
            left_out = ledger.record(listing, None, &self.samples);
        }
        notes.extend(left_out.into_iter().chain(ledger.doubt()));
        self.ledger = ledger;
        Ok(notes)
    }

    pub(crate) fn commit(&mut self) -> Result<()> {
        if self.ledger != self.committed {
            files::sync_names(&self.state().join(WEIGHTS));
            record_file::write_json(&self.state().join(ledger::NAME), &self.ledger)?;
            self.committed = self.ledger.clone();
        }
        Ok(())
    }

    fn sample_path(&self, fingerprint: &str) -> PathBuf {
        self.state().join(WEIGHTS).join(fingerprint)
    }

    pub(crate) fn has_weights(&self, fingerprint: &str) -> bool {
        self.samples.contains_key(fingerprint) || self.sample_path(fingerprint).exists()
    }

    pub(crate) fn save_weights(&self, fingerprint: &str, sample: &WeightSample) -> Result<()> {
        let path = self.sample_path(fingerprint);
        match record_file::read::<WeightSample>(&path) {
            Ok(Some(_)) => Ok(()),
            _ => record_file::write_one_of_many(&path, sample),
        }
    }

    pub(crate) fn stills(&self, wiring: &Wiring, hashes: &[u64]) -> Result<StillsRecords> {
        StillsRecords::open(&self.state(), wiring, hashes)
    }

    /// Only saves time, so one that is damaged is simply made again.
    pub(crate) fn frame_index(&self, key: u64) -> Option<FrameIndex> {
        record_file::read(&self.state().join(FRAMES).join(format!("{key:016x}"))).ok()?
    }

    pub(crate) fn save_frame_index(&self, key: u64, index: &FrameIndex) -> Result<()> {
        files::write(&self.state().join(FRAMES).join(format!("{key:016x}")), &record_file::encode(index))
    }
}

impl Drop for ResultsFolder {
    /// A command that scored nothing leaves nothing behind.
    fn drop(&mut self) {
        let has_copies = self.store.lock().is_ok_and(|store| !store.kept.is_empty());
        if self.committed.runs.is_empty() && !self.has_laps() && !has_copies && !self.created.is_empty() {
            let _ = fs::remove_dir_all(&self.created[0]);
            let _ = self.created[1..].iter().try_for_each(fs::remove_dir);
        }
    }
}
