//! Runs the real binary as a user would. Tests that need outside data, a library or a server are
//! ignored here and turned on by `.ci/run`.

mod bad_input;
mod common;
mod explain;
mod frames;
mod models;
mod places;
mod real;
mod report;
mod results;
mod s3;
mod statistics;
mod train;
mod watch;
