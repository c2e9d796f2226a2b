//! Scores driving policies on still camera frames, to choose a checkpoint and to see when overfitting begins.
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
//! Data flows one way: [`source`] → [`graph`] → [`engine`] → [`predict`] → [`metrics`] → [`output`].
//! [`run`] wires the stages together, and [`dialect`] holds all that is particular to a platform.

pub mod dialect;
pub mod engine;
mod error;
pub mod explain;
pub mod files;
pub mod frames;
pub mod graph;
pub mod metrics;
pub mod output;
pub mod policy;
pub mod predict;
pub mod run;
pub mod source;
mod table;
#[cfg(feature = "train")]
pub mod train;

pub use error::{Error, Problem, Result, count};
