//! Each checkpoint's laps, filed by its bytes, its actions, the track, the car and the simulator's version.

use std::path::{Path, PathBuf};

use super::{ResultsFolder, record_file};
use crate::Result;
use crate::race::{Entrant, KnownLaps, Lap, Scenario};

const LAPS: &str = "laps";
const PICTURES: &str = "pictures";

fn laps_path(state: &Path, course: &str, controls: u64, fingerprint: &str) -> PathBuf {
    state.join(LAPS).join(format!("{course}-{controls:016x}")).join(fingerprint)
}

/// From the results folder that holds the summary in `table`. Nothing is written.
pub(crate) fn saved_laps(table: &Path, course: &str, controls: u64, fingerprint: &str) -> Result<Vec<Lap>> {
    let state = super::records::results_above(table).unwrap_or(table.into()).join(crate::files::RESULTS_MARKER);
    Ok(record_file::read(&laps_path(&state, course, controls, fingerprint))?.unwrap_or_default())
}

impl ResultsFolder {
    fn laps_path(&self, entrant: &Entrant, course: &str) -> PathBuf {
        laps_path(&self.state(), course, entrant.controls, &entrant.fingerprint)
    }

    /// A record that is damaged gets a sentence in `notes`.
    pub(crate) fn known_laps(&self, entrant: &Entrant, scenarios: &[Scenario], notes: &mut Vec<String>) -> KnownLaps {
        let mut known = KnownLaps::new();
        for course in crate::distinct(scenarios.iter().map(|scenario| &scenario.course)) {
            match record_file::read(&self.laps_path(entrant, course)) {
                Ok(laps) => known.extend(laps.map(|laps| (course.clone(), laps))),
                Err(error) => notes.push(format!("{error}, so the laps in it can't be used.")),
            }
        }
        known
    }

    pub(crate) fn save_laps(&self, entrant: &Entrant, course: &str, laps: &[Lap]) -> Result<()> {
        record_file::write(&self.laps_path(entrant, course), &laps)
    }

    pub(super) fn has_laps(&self) -> bool {
        self.state().join(LAPS).exists()
    }

    /// A map or replay that was drawn before, or else what `draw` gives.
    pub(crate) fn picture(&self, key: u64, draw: impl FnOnce() -> Option<Vec<u8>>) -> Result<Option<Vec<u8>>> {
        let path = self.state().join(PICTURES).join(format!("{key:016x}"));
        if let Some(saved) = record_file::bytes_of(&path)? {
            return Ok(Some(saved));
        }
        draw().map(|picture| crate::files::write_synced(&path, &picture).map(|()| picture)).transpose()
    }

    /// Deletes the pictures of checkpoints that no longer lead. They can be drawn again from the laps.
    pub(crate) fn keep_pictures(&self, keys: &[u64]) {
        for path in crate::files::children(&self.state().join(PICTURES)) {
            if !keys.iter().any(|key| path.ends_with(format!("{key:016x}"))) {
                let _ = std::fs::remove_file(path);
            }
        }
    }
}
