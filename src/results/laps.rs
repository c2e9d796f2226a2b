//! Each checkpoint's laps, filed by its bytes, its actions, the track, the car and the simulator's version.

use std::path::PathBuf;

use super::{ResultsFolder, record_file};
use crate::Result;
use crate::evaluate::laps::Lap;

const LAPS: &str = "laps";
const PICTURES: &str = "pictures";

impl ResultsFolder {
    fn laps_path(&self, key: &str, fingerprint: &str) -> PathBuf {
        self.state().join(LAPS).join(key).join(fingerprint)
    }

    /// `key` stands for all that decides a lap but the checkpoint and its start.
    pub(crate) fn laps(&self, key: &str, fingerprint: &str) -> Result<Vec<Lap>> {
        Ok(record_file::read(&self.laps_path(key, fingerprint))?.unwrap_or_default())
    }

    pub(crate) fn save_laps(&self, key: &str, fingerprint: &str, laps: &[Lap]) -> Result<()> {
        record_file::write(&self.laps_path(key, fingerprint), &laps)
    }

    pub(super) fn has_laps(&self) -> bool {
        self.state().join(LAPS).exists()
    }

    /// A map or replay that was drawn before, or else what `draw` gives. Drawing needs the world, which may be gone.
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
