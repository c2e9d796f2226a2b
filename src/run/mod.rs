//! The pipeline: find what is new, evaluate it, commit it to a results folder, and publish.
//!
//! [`Session::score`] does that once, and [`Watch`] does it for as long as a run trains.

mod bench;
mod conclude;
mod drive_replay;
mod evidence;
mod field;
mod gallery;
mod job;
mod lanes;
mod plan;
mod poll;
mod racing;
mod read;
mod session;
mod stills;
mod stop;
mod summarise;
mod watch;
mod witness;

pub(crate) use self::evidence::gather_evidence;
pub use self::field::race;
pub use self::job::{Job, Observer, Outcome, Silent};
pub use self::plan::{LapMode, LapOptions};
pub use self::session::Session;
pub use self::stop::Until;
pub use self::watch::{Ending, Event, Listener, Watch, Watched};
pub use crate::results::{Keep, ResultsFolder};
pub use crate::sim::vehicle::Car;
