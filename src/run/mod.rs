//! The pipeline: identify a run, plan its race, evaluate it, commit it to a results folder, and publish.
//!
//! [`Session::score`] does that once, and [`Watch`] does it for as long as a run trains. A [`League`] races any models.

mod conclude;
mod copy;
mod count;
mod drive_replay;
mod evaluate;
mod evidence;
mod export;
mod identify;
mod job;
mod keep;
mod lap_files;
mod league;
mod plan;
mod rules;
mod saved_laps;
mod scout;
mod session;
mod stills;
mod stills_summary;
mod stop;
mod summarise;
mod traffic;
mod watch;

pub(crate) use self::evidence::{Wanted, gather_evidence};
pub(crate) use self::export::WholeCheckpoint;
pub use self::job::{Job, Outcome};
pub use self::keep::Keep;
pub use self::league::League;
pub use self::plan::{LapMode, LapOptions};
pub use self::session::Session;
pub use self::stop::Until;
pub use self::traffic::TrafficOptions;
pub use self::watch::{Ending, Event, Listener, Watch, Watched};
pub use crate::progress::{Observer, Silent};
pub use crate::race::Format;
pub use crate::results::ResultsFolder;
pub use crate::sim::vehicle::Car;
