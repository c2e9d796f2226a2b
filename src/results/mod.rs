//! The results folder. Only this module reads or writes it.
//!
//! The ledger and the records in `.drceval/` are the truth. Everything else is rebuilt from them, so a process that
//! is killed at any moment neither loses nor repeats a row. A file is replaced, moved or deleted only if its bytes
//! show that drceval wrote it.

mod append;
mod contents;
mod folder;
mod format1;
mod format2;
mod lap_records;
pub(crate) mod laps_elsewhere;
mod ledger;
mod lineage;
pub(crate) mod location;
mod old_copies;
mod publish;
pub(crate) mod read_back;
mod record_file;
mod records;
pub(crate) mod store;
mod views;

pub(crate) use self::contents::{FramesUsed, Subject};
pub use self::folder::ResultsFolder;
pub(crate) use self::folder::Snapshot;
pub(crate) use self::lap_records::saved_laps;
pub(crate) use self::ledger::{SavedCheckpoint, SavedRun, Training};
pub(crate) use self::lineage::Listing;
pub(crate) use self::publish::{StillsTables, Tables};
pub(crate) use self::records::{StillsRecords, saved_predictions, scored_frames};
pub(crate) use self::views::is_folder_of_copies;

/// The names in a results folder.
pub(crate) mod names {
    pub(crate) const SCORES: &str = "scores.csv";
    pub(crate) const PREDICTIONS: &str = "predictions.csv";
    pub(crate) const GROUPS: &str = "groups.csv";
    pub(crate) const STRESS: &str = "stress.csv";
    pub(crate) const PLOT: &str = "scores.png";
    pub(crate) const STRESS_PLOT: &str = "stress.png";
    pub(crate) const SUMMARY: &str = "summary.json";
    pub(crate) const LAPS: &str = "laps.csv";
    pub(crate) const FINAL: &str = "final.csv";
    pub(crate) const RESETS: &str = "resets.csv";
    pub(crate) const OBJECTS: &str = "objects.csv";
    pub(crate) const TRACKS: &str = "tracks.csv";
    pub(crate) const SPEEDS: &str = "speeds.csv";
    pub(crate) const SPEEDS_PLOT: &str = "speeds.png";
    pub(crate) const CONDITIONS: &str = "conditions.csv";
    pub(crate) const REPORT: &str = "report.html";
    pub(crate) const REPLAY: &str = "replay.gif";
    /// Lists the laps that a report draws.
    pub(crate) const FIELD: &str = ".laps.json";
    /// A track map for each leader.
    pub(crate) const MAPS: &str = "maps";
    pub(crate) const TRACES: &str = "traces";
    /// Copies of the best checkpoints.
    pub(crate) const BEST: &str = "best";
    /// Results that can't share a table with the current ones.
    pub(crate) const EARLIER: &str = "earlier";
    /// One checkpoint's results on other frames or settings than its run's table has.
    pub(crate) const SINGLE: &str = "single";
}
