//! The files besides a network that it takes to submit a checkpoint, evaluate it or train from it.

use std::path::Path;

use super::{metrics_files, own_folders, settings};
use crate::source::{Checkpoint, Kind, ListedFile, Run, Source};

/// Their names in a model folder.
pub(crate) const REWARD: &str = "reward_function.py";
pub(crate) const HYPERPARAMETERS: &str = "ip/hyperparameters.json";
pub(crate) const TRAINING_PARAMS: &str = "training_params.yaml";
pub(crate) const CKPT_PARTS: [&str; 3] = ["index", "meta", "data-00000-of-00001"];

/// The `5_Step-900.ckpt` of `5_Step-900.ckpt.index`.
pub(crate) fn ckpt_name(file_name: &str) -> Option<&str> {
    let (name, part) = file_name.rsplit_once('.')?;
    (name.ends_with(".ckpt") && CKPT_PARTS.contains(&part)).then_some(name)
}

impl Run {
    /// A checkpoint's path or URL, or that of the archive that holds it alone, and whether its `.ckpt` files are there.
    pub(crate) fn whereabouts(&self, source: &Source, checkpoint: &Checkpoint) -> (String, bool) {
        let is_alone = source.kind() == Kind::Archive && self.present.len() == 1;
        let file = source.locate(if is_alone { Path::new("") } else { &checkpoint.file.key });
        (file, self.ckpt_files(checkpoint).len() == CKPT_PARTS.len())
    }

    /// A checkpoint's `.ckpt` files. If an earlier training left some of the same step, those nearest in time count.
    pub(crate) fn ckpt_files(&self, checkpoint: &Checkpoint) -> Vec<ListedFile> {
        let Some(start) = checkpoint.step.map(|step| format!("{step}_Step-")) else { return Vec::new() };
        let name_of =
            |file: &ListedFile| ckpt_name(&file.name()).filter(|name| name.starts_with(&start)).map(String::from);
        let own: Vec<(String, &ListedFile)> =
            self.files.iter().filter_map(|file| Some((name_of(file)?, file))).collect();
        let nearest = own.iter().min_by_key(|(_, file)| file.written_ns.abs_diff(checkpoint.file.written_ns));
        own.iter()
            .filter(|(name, _)| Some(name) == nearest.map(|found| &found.0))
            .map(|(_, file)| (*file).clone())
            .collect()
    }
}

/// A run's reward function, hyperparameters and settings, each with its name in a model folder.
pub(crate) fn training_files(source: &Source, folder: &Path) -> Vec<(String, ListedFile)> {
    let folders = own_folders(folder).flat_map(|root| [root.to_owned(), root.join("ip")]);
    let listed: Vec<ListedFile> = folders.flat_map(|folder| source.list(&folder).unwrap_or_default()).collect();
    let named = |name: &str| listed.iter().find(|file| Path::new(name).ends_with(file.name())).cloned();
    let found = [named(REWARD), named(HYPERPARAMETERS), settings::training_file(source, listed.clone())];
    [REWARD, HYPERPARAMETERS, TRAINING_PARAMS]
        .into_iter()
        .zip(found)
        .filter_map(|(name, file)| Some((name.into(), file?)))
        .collect()
}

/// The same for its training metrics.
pub(crate) fn training_metrics(source: &Source, run: &Run) -> Vec<(String, ListedFile)> {
    // DeepRacer on AWS puts colons in the names, which Windows does not take.
    let name = |file: &ListedFile| match file.name() {
        name if name.starts_with("TrainingMetrics") => format!("metrics/{name}"),
        name => format!("metrics/training/{}", name.replace(':', "-")),
    };
    let found = own_folders(&run.folder).find_map(|root| metrics_files(source, run, root));
    found.into_iter().flatten().map(|file| (name(&file), file)).collect()
}
