//! Races driving policies and scores them on still frames, to choose a checkpoint and to see when to stop training.
//!
//! ```
//! use std::path::Path;
//!
//! use drceval::frames::Labels;
//! use drceval::run::{Job, ResultsFolder, Session, Silent};
//! use drceval::source::{S3Options, Source};
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let results = tempfile::tempdir()?;
//! let source = Source::open(Path::new("testdata/example-run"), &S3Options::default())?;
//! let job = Job::new(Labels::read(Path::new("labels/eval.csv"))?);
//! let mut session = Session::new(job, ResultsFolder::open(results.path())?);
//! let summary = session.score(&source, &source.find_run()?, &Silent)?.summary.ok_or("nothing was scored")?;
//! assert!(summary.recommended.is_some());
//! # Ok(())
//! # }
//! ```
//!
//! [`run`] is the pipeline behind `drceval score` and `drceval watch`, and writes the same files as they do.
//! [`race`] is the race within it, which [`run::League`] offers with no frames and no results folder.
//! [`model`] turns a checkpoint into a policy that anything can call.

#![warn(missing_docs, unreachable_pub)]

#[doc(hidden)]
pub mod cli;
mod error;
mod evaluate;
#[doc(hidden)]
pub mod files;
pub mod frames;
mod http;
mod import;
mod label;
mod lanes;
pub mod metrics;
pub mod model;
pub mod output;
pub mod policy;
mod progress;
pub mod race;
mod results;
mod reward;
pub mod run;
#[doc(hidden)]
pub mod sim;
pub mod source;
mod spool;
mod table;
#[cfg(feature = "train")]
#[doc(hidden)]
pub mod train;

pub(crate) use error::count;
pub use error::{Error, Result};

/// The items without repeats, in the order that they first come.
fn distinct<T: PartialEq>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut found = Vec::new();
    for item in items {
        if !found.contains(&item) {
            found.push(item);
        }
    }
    found
}
