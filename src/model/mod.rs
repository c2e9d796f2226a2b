//! A checkpoint as something that acts. Nothing here knows where observations come from.
//!
//! [`Model::load`] reads a checkpoint and its description, and [`Policy::act`] turns observations into decisions.

mod batch;
mod cache;
#[doc(hidden)]
pub mod dialect;
#[doc(hidden)]
pub mod engine;
#[doc(hidden)]
pub mod graph;
mod lidar;
mod load;
mod policy;
mod setup;

pub(crate) use self::batch::Batch;
pub(crate) use self::cache::ModelCache;
pub use self::dialect::Description;
pub use self::engine::Engine;
pub use self::lidar::LIDAR_RAYS;
pub(crate) use self::lidar::Lidar;
pub(crate) use self::load::{CheckpointFiles, fingerprint};
pub use self::load::{Descriptions, Model};
pub use self::policy::{Observation, Policy};
pub(crate) use self::setup::{Setup, Wiring};
