//! Runs the real binary as a user would. Tests that need outside data, a library or a server are
//! ignored here and turned on by `.ci/run`.

mod bad_input;
mod coaching;
mod common;
mod datasets;
mod driving_results;
mod explain;
mod export;
mod formats;
mod frames;
mod keep;
mod laps;
mod limits;
mod lineage;
mod models;
mod operators;
mod own_race;
mod picks;
mod places;
mod plateau;
mod real;
mod released;
mod report;
mod results;
mod reward;
mod s3;
mod sequences;
mod statistics;
mod traffic;
mod train;
mod trainer;
mod valid_files;
mod watch;
