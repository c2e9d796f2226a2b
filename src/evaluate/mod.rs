//! Evaluations: a model goes in, and a record comes out. Nothing here knows of the results folder.

pub(crate) mod explain;
pub(crate) mod stills;
