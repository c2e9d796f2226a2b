//! Behaviour cloning on burn: learns a policy from labelled frames, and writes a checkpoint every epoch.
//!
//! The recipe follows erasromani/car-racing.

mod data;
mod fit;
mod lr_finder;
mod network;

pub use self::data::{Dataset, Split};
pub use self::fit::{Epoch, Options, Trainer};
pub use self::lr_finder::Sweep;
