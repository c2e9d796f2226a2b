//! Holds models' files in bounded memory, so that one from a bucket or an archive is fetched only once.

use std::collections::HashMap;
use std::sync::Mutex;

use super::{Description, Descriptions, Model};
use crate::spool::{Held, Spool};
use crate::{Error, Result};

/// Past this many, [`ModelCache::get_or`] fetches again, which bounds the temporary file.
const MAX_MODELS: usize = 64;

#[derive(Clone)]
pub(crate) struct HeldModel {
    file: String,
    files: Vec<(String, Held)>,
    description: Description,
}

#[derive(Default)]
pub(crate) struct ModelCache {
    spool: Spool,
    by_name: Mutex<HashMap<String, HeldModel>>,
}

impl ModelCache {
    pub(crate) fn hold(&self, model: &Model) -> Result<HeldModel> {
        let files = model.files.iter().map(|(name, bytes)| Ok((name.clone(), self.spool.put(bytes.clone())?)));
        Ok(HeldModel {
            file: model.file.clone(),
            files: files.collect::<Result<_>>()?,
            description: model.description.clone(),
        })
    }

    pub(crate) fn load(&self, held: &HeldModel) -> Result<Model> {
        let read = |name: &str| {
            let found = held.files.iter().find(|(own, _)| own == name);
            self.spool.get(&found.ok_or_else(|| Error::Missing { file: name.into() })?.1)
        };
        Model::read(held.file.clone(), &held.files[0].0, &read, &Descriptions::given(held.description.clone()))
    }

    pub(crate) fn get_or(&self, name: &str, fetch: impl Fn() -> Result<Model>) -> Result<Model> {
        let by_name = || self.by_name.lock().expect("no holder panics");
        let held = by_name().get(name).cloned();
        if let Some(held) = held {
            return self.load(&held);
        }
        let model = fetch()?;
        if by_name().len() < MAX_MODELS {
            let held = self.hold(&model)?;
            by_name().insert(name.into(), held);
        }
        Ok(model)
    }
}
