//! Evaluations: a model goes in, and a record comes out. Nothing here knows of the results folder.

pub mod explain;
pub mod stills;
