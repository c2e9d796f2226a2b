//! Who drives.

use crate::error::Problem;
use crate::model::dialect::Form;
use crate::model::dialect::metadata::Metadata;
use crate::model::{Description, Model};
use crate::policy::PolicySpec;
use crate::{Error, Result, files};

/// Fetches a network each time that it has laps to drive, so that a large field is never in memory at once.
pub(crate) type Loader<'a> = std::sync::Arc<dyn Fn() -> Result<Model> + Send + Sync + 'a>;

/// One network with one list of actions.
#[derive(Clone)]
pub struct Entrant<'a> {
    /// What to call it.
    pub name: String,
    /// A hash of its checkpoint's bytes.
    pub fingerprint: String,
    /// A hash of how its outputs move the car, and of how its sensors are fed.
    pub(crate) controls: u64,
    /// Of its checkpoint, in bytes.
    pub(crate) size: u64,
    /// `None` if its file is gone.
    pub(crate) loader: Option<Loader<'a>>,
}

impl Entrant<'_> {
    /// Saved laps are filed under this, so it has to come out the same in every release.
    pub(crate) fn controls_of(spec: &PolicySpec, description: &Description) -> u64 {
        let wheels_and_lidar = match &description.form {
            Form::DeepRacer(metadata) => {
                Some((metadata.version.min(3.0), metadata.lidar_sectors, metadata.lidar_clipping_m))
            }
            Form::Policy(_) => None,
        };
        files::digest(&(spec, wheels_and_lidar))
    }

    pub(super) fn load(&self) -> Result<Model> {
        let model = self.loader.as_ref().ok_or_else(|| Error::Missing { file: self.name.clone() })?()?;
        if model.fingerprint != self.fingerprint {
            return Err(model.blame("was written again during the race; race it once it is whole"));
        }
        Ok(model)
    }
}

/// The metadata, or else why such a model can't drive.
pub(crate) fn drivable(description: &Description) -> Result<&Metadata, Problem> {
    match &description.form {
        Form::DeepRacer(metadata) if metadata.has_speeds() => Ok(metadata),
        Form::DeepRacer(_) => {
            Err("its actions have no speeds, so it can't drive; use the run's whole model_metadata.json".into())
        }
        Form::Policy(_) => Err("a policy.json names directions but no angles or speeds, so it can't drive a \
                                DeepRacer track; a CarRacing policy drives in examples/carracing"
            .into()),
    }
}
