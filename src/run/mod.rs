//! Wires the stages together: find checkpoints, score them, and add them to what a results folder already holds.

mod context;
mod evidence;
mod folder;
mod keep;
mod lanes;
mod ledger;
mod load;
mod records;
pub mod saved;
mod session;
mod simulator;
mod summarise;
mod watch;

pub use self::evidence::Evidence;
pub use self::folder::{ResultsFolder, refuse_inside_model};
pub use self::keep::Keep;
pub use self::load::{Describer, Loaded, load};
pub use self::session::{Job, Observer, Outcome, Session, Silent};
pub use self::watch::{Poll, Watcher};

/// The names in a results folder.
pub mod names {
    pub const SCORES: &str = "scores.csv";
    pub const PREDICTIONS: &str = "predictions.csv";
    pub const GROUPS: &str = "groups.csv";
    pub const STRESS: &str = "stress.csv";
    pub const PLOT: &str = "scores.png";
    pub const STRESS_PLOT: &str = "stress.png";
    pub const SUMMARY: &str = "summary.json";
    /// Copies of the best checkpoints.
    pub const BEST: &str = "best";
    /// Results that can't share a table with the current ones.
    pub const EARLIER: &str = "earlier";
}
