//! Runs the real binary as a user would. Tests that need outside data, a library or a server are
//! ignored here and turned on by `.ci/run`.

mod bad_input;
mod common;
mod explain;
mod frames;
mod keep;
mod laps;
mod lineage;
mod models;
mod places;
mod plateau;
mod real;
mod released;
mod report;
mod results;
mod s3;
mod sequences;
mod statistics;
mod train;
mod watch;
