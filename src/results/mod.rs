//! The results folder. Only this module reads or writes it.
//!
//! The ledger and the records in `.drceval/` are the truth. Everything else is rebuilt from them, so a process that
//! is killed at any moment neither loses nor repeats a row. A file is replaced, moved or deleted only if its bytes
//! show that drceval wrote it.

mod append;
mod contents;
mod copies;
mod folder;
mod format1;
mod format2;
mod keep;
mod lap_records;
pub mod laps_elsewhere;
mod ledger;
mod lineage;
pub mod location;
mod publish;
pub mod read_back;
mod record_file;
mod records;

pub use self::contents::{FramesUsed, Subject};
pub use self::copies::is_folder_of_copies;
pub use self::folder::ResultsFolder;
pub use self::keep::{Keep, Standings};
pub use self::ledger::{SavedCheckpoint, SavedRun};
pub use self::lineage::Listing;
pub use self::publish::{StillsTables, Tables};
pub use self::records::{StillsRecords, saved_predictions};

/// The names in a results folder.
pub mod names {
    pub const SCORES: &str = "scores.csv";
    pub const PREDICTIONS: &str = "predictions.csv";
    pub const GROUPS: &str = "groups.csv";
    pub const STRESS: &str = "stress.csv";
    pub const PLOT: &str = "scores.png";
    pub const STRESS_PLOT: &str = "stress.png";
    pub const SUMMARY: &str = "summary.json";
    pub const LAPS: &str = "laps.csv";
    pub const FINAL: &str = "final.csv";
    pub const TRACKS: &str = "tracks.csv";
    pub const REPLAY: &str = "replay.gif";
    /// A track map for each leader.
    pub const MAPS: &str = "maps";
    pub const TRACES: &str = "traces";
    /// Copies of the best checkpoints.
    pub const BEST: &str = "best";
    /// Results that can't share a table with the current ones.
    pub const EARLIER: &str = "earlier";
    /// One checkpoint's results on other frames or settings than its run's table has.
    pub const SINGLE: &str = "single";
}
