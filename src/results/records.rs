//! Each checkpoint's raw outputs on still frames, so that it can be judged again after its file is gone.
//!
//! Outputs are filed by the checkpoint's bytes, by how it was fed and by the pixels that it saw. Names, labels and
//! the meaning of actions play no part, so changing those loses nothing.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;

use super::folder::read_ledger;
use super::record_file;
use crate::evaluate::stills::StillsRecord;
use crate::files::RESULTS_MARKER;
use crate::model::{Setup, Wiring};
use crate::policy::Predictions;
use crate::{Error, Result, files};

pub(super) const FOLDER: &str = "stills";
const INDEX: &str = "index";

/// Says what the records in one folder were made from.
#[derive(PartialEq, Serialize, Deserialize)]
struct Index {
    wiring: Wiring,
    hashes: Vec<u64>,
}

/// The records that are valid for one wiring and one list of frames.
pub(crate) struct StillsRecords {
    /// Folders that cover every frame, with where each frame is in them. The first is the one written to.
    folders: Vec<(PathBuf, Vec<usize>)>,
    /// Folders that could not be searched.
    pub faults: Vec<Error>,
}

impl StillsRecords {
    pub(super) fn open(state: &Path, wiring: &Wiring, hashes: &[u64]) -> Result<Self> {
        let index = record_file::encode(&Index { wiring: wiring.clone(), hashes: hashes.into() });
        let own = state.join(FOLDER).join(format!("{:016x}", XxHash3_64::oneshot(&index)));
        if record_file::bytes_of(&own.join(INDEX))?.as_ref() != Some(&index) {
            files::write_synced(&own.join(INDEX), &index)?;
        }
        files::sweep(&own);

        let mut records = Self::search(state, wiring, hashes);
        records.folders.sort_by_key(|(folder, _)| *folder != own);
        Ok(records)
    }

    fn search(state: &Path, wiring: &Wiring, hashes: &[u64]) -> Self {
        let mut records = Self { folders: Vec::new(), faults: Vec::new() };
        for folder in files::children(&state.join(FOLDER)).into_iter().filter(|folder| folder.is_dir()) {
            match record_file::read::<Index>(&folder.join(INDEX)) {
                Ok(Some(index)) if index.wiring == *wiring && index.hashes == hashes => {
                    records.folders.push((folder, (0..hashes.len()).collect()));
                }
                Ok(Some(index)) if index.wiring == *wiring => {
                    let places: HashMap<u64, usize> = index.hashes.into_iter().zip(0..).collect();
                    let samples: Option<Vec<usize>> = hashes.iter().map(|hash| places.get(hash).copied()).collect();
                    records.folders.extend(samples.map(|samples| (folder, samples)));
                }
                Ok(_) => {}
                Err(fault) => records.faults.push(fault),
            }
        }
        records
    }

    pub(crate) fn save(&self, fingerprint: &str, record: &StillsRecord) -> Result<()> {
        record_file::write_one_of_many(&self.folders[0].0.join(fingerprint), record)
    }

    /// Waits until what has been saved would survive a power cut.
    pub(crate) fn sync(&self) {
        files::sync_names(&self.folders[0].0);
    }

    /// Prefers a record that was stressed. It fails if the only ones are damaged.
    pub(crate) fn find(&self, fingerprint: &str) -> Result<Option<StillsRecord>> {
        let (mut found, mut fault) = (None::<StillsRecord>, None);
        for (folder, samples) in &self.folders {
            match (record_file::read::<StillsRecord>(&folder.join(fingerprint)), &mut found) {
                (Ok(Some(record)), None) => found = Some(record.select(samples)),
                (Ok(Some(record)), Some(first)) if record.stress.len() > first.stress.len() => {
                    first.stress = record.select(samples).stress;
                }
                (Ok(_), _) => {}
                (Err(error), _) => fault = Some(error),
            }
            if found.as_ref().is_some_and(|record| record.stress.len() > 1) {
                break;
            }
        }
        match fault {
            Some(error) if found.is_none() => Err(error),
            _ => Ok(found),
        }
    }
}

/// The results folder that holds the summary in `table`, which may have been set aside.
pub(super) fn results_above(table: &Path) -> Option<PathBuf> {
    files::resolve(table).ancestors().take(3).find(|folder| folder.join(RESULTS_MARKER).exists()).map(Path::to_owned)
}

/// Of the sets of frames that these checkpoints have all seen, the hashes of the one that has most of `hashes`.
pub(crate) fn scored_frames(table: &Path, fingerprints: &[&str], hashes: &[u64]) -> HashSet<u64> {
    let sets = results_above(table).map(|results| files::children(&results.join(RESULTS_MARKER).join(FOLDER)));
    let seen = sets.into_iter().flatten().filter(|set| fingerprints.iter().all(|name| set.join(name).exists()));
    let sets =
        seen.filter_map(|set| Some(HashSet::from_iter(record_file::read::<Index>(&set.join(INDEX)).ok()??.hashes)));
    sets.max_by_key(|set| hashes.iter().filter(|hash| set.contains(hash)).count()).unwrap_or_default()
}

/// Each of these checkpoints' saved outputs on the frames with these hashes, and what the outputs mean. `table` is
/// the folder of a summary, which may have been set aside. Nothing is written.
pub(crate) fn saved_predictions(
    table: &Path,
    run_id: &str,
    fingerprints: &[&str],
    hashes: &[u64],
) -> Option<(Setup, Vec<Predictions>)> {
    let results = results_above(table)?;
    let setup = read_ledger(&results).ok()?.runs.into_iter().find(|run| run.id == run_id)?.setup;
    let records = StillsRecords::search(&results.join(RESULTS_MARKER), &setup.wiring, hashes);
    let found = fingerprints.iter().map(|fingerprint| Some(records.find(fingerprint).ok()??.predictions()));
    Some((setup, found.collect::<Option<_>>()?))
}
