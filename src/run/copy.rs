//! Copies a whole checkpoint from its source into the store.

use std::sync::{Mutex, MutexGuard, OnceLock};

use crate::Result;
use crate::model::Model;
use crate::results::store::{Arrival, MAX_FILE_BYTES, Role, Staged, Store, id_of};
use crate::source::trainer::companions::{training_files, training_metrics};
use crate::source::{Checkpoint, ListedFile, Run, Source};

pub(super) fn lock(store: &Mutex<Store>) -> MutexGuard<'_, Store> {
    store.lock().expect("no holder panics")
}

/// A run's files besides its networks, as one look found them.
pub(super) struct Companions<'a> {
    source: &'a Source,
    run: &'a Run,
    /// Those that all of its checkpoints share. They are listed only when they are needed.
    shared: OnceLock<Vec<(String, Role, ListedFile)>>,
}

impl<'a> Companions<'a> {
    pub(super) fn new(source: &'a Source, run: &'a Run) -> Self {
        Self { source, run, shared: OnceLock::new() }
    }

    /// Each with its name in the store. The trainer deletes the `.ckpt` files, so those come first.
    pub(super) fn of(&self, checkpoint: &Checkpoint) -> impl Iterator<Item = (String, Role, ListedFile)> {
        let list = || {
            let settings = training_files(self.source, &self.run.folder)
                .into_iter()
                .map(|(name, file)| (name, Role::Setting, file));
            settings
                .chain(
                    training_metrics(self.source, self.run).into_iter().map(|(name, file)| (name, Role::Metrics, file)),
                )
                .collect()
        };
        let ckpt = self.run.ckpt_files(checkpoint).into_iter().map(|file| (file.name(), Role::Ckpt, file));
        ckpt.chain(std::iter::once_with(move || self.shared.get_or_init(list).clone()).flatten())
    }

    /// Copies `model`, which was read from `checkpoint`, with all that belongs to it. Returns its id in the store.
    /// `is_waiting` marks it as not yet judged.
    pub(super) fn copy(
        &self,
        store: &Mutex<Store>,
        checkpoint: &Checkpoint,
        model: Model,
        is_waiting: bool,
    ) -> Result<String> {
        let (id, results) = (id_of(&model.fingerprint, &checkpoint.name()), lock(store).results.clone());
        let mut staged = Staged::new(&results, &checkpoint.name(), &model.fingerprint)?;
        model.files.iter().try_for_each(|(name, bytes)| staged.add(name, Role::Network, bytes))?;
        staged.add(model.description.file_name(), Role::Description, &model.description.bytes)?;
        drop(model);
        let location = self.source.locate(&self.run.folder);
        staged.kept.waiting = is_waiting.then(|| Arrival { location, file: checkpoint.file.clone() });
        self.add_to(&mut staged, store, checkpoint)?;
        lock(store).admit(staged).map(|()| id)
    }

    /// Adds to a kept checkpoint the files that came after it was copied. Whether there were any.
    pub(super) fn top_up(&self, store: &Mutex<Store>, checkpoint: &Checkpoint, id: &str) -> Result<bool> {
        let found = {
            let store = lock(store);
            store
                .kept
                .get(id)
                .filter(|kept| kept.waiting.is_some() || !kept.reasons.is_empty() || self.is_short(kept, checkpoint))
                .map(|kept| (store.results.clone(), kept.fingerprint.clone()))
        };
        let Some((results, fingerprint)) = found else { return Ok(false) };
        let mut staged = Staged::new(&results, &checkpoint.name(), &fingerprint)?;
        self.add_to(&mut staged, store, checkpoint)?;
        let mut store = lock(store);
        let is_wanted = !staged.kept.files.is_empty() && store.kept.contains_key(id);
        if is_wanted { store.admit(staged).map(|()| true) } else { Ok(false) }
    }

    fn is_short(&self, kept: &crate::results::store::Kept, checkpoint: &Checkpoint) -> bool {
        let has =
            |listed: &ListedFile| kept.files.iter().any(|file| file.name == listed.name() && file.size >= listed.size);
        !self.run.ckpt_files(checkpoint).iter().all(has)
    }

    /// A file that can't be read just now is left for a later look.
    fn add_to(&self, staged: &mut Staged, store: &Mutex<Store>, checkpoint: &Checkpoint) -> Result<()> {
        for (name, role, file) in self.of(checkpoint) {
            let could_use = lock(store).could_use(&staged.kept.id(), &name, role, file.size);
            if could_use && let Ok(bytes) = self.source.read(&file.key, MAX_FILE_BYTES) {
                staged.add(&name, role, &bytes)?;
            }
        }
        Ok(())
    }
}
