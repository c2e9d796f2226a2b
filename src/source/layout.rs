//! Picks one run's checkpoints out of a listing, amid whatever else lies there.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};

use super::{ListedFile, Source};
use crate::error::count;
use crate::files::RESULTS_MARKER;
use crate::{Error, Result, files};

pub(super) const CKPT_ADVICE: &str = "TensorFlow .ckpt files hold weights for resuming training, not a network that can be run; \
     use the model_N.pb files that the trainer wrote beside them, or the car's .tar.gz";
pub(super) const MINIO_ADVICE: &str = "this is MinIO's own data folder, where each model_N.pb is a directory in MinIO's format; \
     start MinIO and use --model s3://BUCKET/PREFIX --endpoint http://localhost:9000";
/// The trainer's own file names, with `#` for the step.
const TRAINER_SERIES: &str = "model_#";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Format {
    TensorFlow,
    Onnx,
}

impl Format {
    pub(crate) fn of(path: &Path) -> Option<Self> {
        [("pb", Self::TensorFlow), ("onnx", Self::Onnx)]
            .into_iter()
            .find_map(|(extension, format)| files::has_extension(path, &[extension]).then_some(format))
    }
}

/// A model file in a listing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Checkpoint {
    pub(crate) file: ListedFile,
    pub(crate) format: Format,
    /// The N of `model_N`, or else the last number in its name.
    pub step: Option<u64>,
    /// Its name without the extension, and with `#` for the step.
    series: String,
}

/// Words that say what the number after them is.
const COUNTERS: [&str; 4] = ["step", "epoch", "iter", "iteration"];
const MEASURES: [&str; 6] = ["loss", "acc", "accuracy", "reward", "score", "mse"];

/// Where each number lies, with any decimals.
fn numbers(stem: &str) -> Vec<Range<usize>> {
    let (bytes, mut found) = (stem.as_bytes(), Vec::<Range<usize>>::new());
    for at in (0..bytes.len()).filter(|&at| bytes[at].is_ascii_digit()) {
        match found.last_mut() {
            Some(last) if last.end == at => last.end += 1,
            Some(last) if &bytes[last.end..at] == b"." && !stem[last.clone()].contains('.') => last.end = at + 1,
            _ => found.push(at..at + 1),
        }
    }
    found
}

/// Splits a file name into its series and its step. Figures that change with the step, such as a loss, are no part of
/// the series.
fn split(path: &Path) -> (String, Option<u64>) {
    let stem = path.file_stem().unwrap_or_default().to_string_lossy().to_lowercase();
    let all = numbers(&stem);
    let follows = |number: &Range<usize>, words: &[&str]| {
        words.iter().any(|word| stem[..number.start].trim_end_matches(['_', '-', '=', '.', ' ']).ends_with(word))
    };
    let whole = || all.iter().filter(|number| !stem[(*number).clone()].contains('.') && !follows(number, &MEASURES));
    // A converter's suffix, as in model_3_fp32, is not the step, and nor is the count in the trainer's 3_Step-6300.
    let trainers = whole().find(|number| {
        &stem[..number.start] == "model_" || number.start == 0 && stem[number.end..].starts_with("_step-")
    });
    let chosen = trainers.or(whole().rfind(|number| follows(number, &COUNTERS))).or(whole().next_back()).cloned();
    let last_digits = || {
        all.last().map(|last| stem[..last.end].trim_end_matches(|letter: char| letter.is_ascii_digit()).len()..last.end)
    };
    let Some((place, step)) =
        chosen.or_else(last_digits).and_then(|place| Some((place.clone(), stem[place].parse().ok()?)))
    else {
        return (stem, None);
    };
    let varies = |number: &&Range<usize>| {
        let is_later_decimal = number.start > place.start && stem[(*number).clone()].contains('.');
        !number.contains(&place.start) && (is_later_decimal || follows(number, &COUNTERS) || follows(number, &MEASURES))
    };
    let mut marks: Vec<(&Range<usize>, &str)> =
        all.iter().filter(varies).map(|number| (number, "~")).chain([(&place, "#")]).collect();
    marks.sort_by_key(|(range, _)| std::cmp::Reverse(range.start));
    let mut series = stem.clone();
    marks.into_iter().for_each(|(range, mark)| series.replace_range(range.clone(), mark));
    (series, Some(step))
}

/// The step in a checkpoint's file name.
pub(crate) fn step_of(name: &str) -> Option<u64> {
    split(Path::new(name)).1
}

impl Checkpoint {
    /// Hidden files are not checkpoints: macOS leaves a `._model_5.pb` beside each real one.
    fn of(file: &ListedFile) -> Option<Self> {
        let format = if file.name().starts_with('.') { return None } else { Format::of(&file.key)? };
        let (series, step) = split(&file.key);
        Some(Self { file: file.clone(), format, step, series })
    }

    /// Its file name.
    pub fn name(&self) -> String {
        self.file.name()
    }
}

/// What exporters call a file of weights that belongs to a checkpoint.
pub(crate) fn weight_names(checkpoint: &str) -> [String; 2] {
    [".data", "_data"].map(|ending| format!("{checkpoint}{ending}"))
}

pub(super) fn is_numbered(entries: &[ListedFile]) -> bool {
    entries.iter().filter_map(Checkpoint::of).any(|checkpoint| checkpoint.step.is_some())
}

/// One training run, as it was when listed.
#[derive(Clone, Debug)]
pub struct Run {
    /// After the nearest folder whose name says something.
    pub name: String,
    /// Where it lies and how its files are named, such as `/runs/a/model_#`.
    pub(crate) origin: String,
    /// The folder that holds its checkpoints.
    pub(crate) folder: PathBuf,
    /// The checkpoints that were asked for, by step.
    pub checkpoints: Vec<Checkpoint>,
    /// All of the run's checkpoints in the folder, whether asked for or not.
    pub(crate) present: Vec<Checkpoint>,
    /// Everything in the folder.
    pub(crate) files: Vec<ListedFile>,
    pub(crate) notes: Vec<String>,
}

impl Run {
    /// Whether the trainer has said that it is done.
    pub fn is_finished(&self) -> bool {
        self.files.iter().any(|file| file.name() == ".finished")
    }

    /// Changes whenever a checkpoint's file does, or a file of weights that is named after it.
    pub(crate) fn stamp(&self, checkpoint: &Checkpoint) -> String {
        let mut stamp = checkpoint.file.stamp.clone();
        if checkpoint.format == Format::Onnx {
            let weights = weight_names(&checkpoint.name()).map(|name| checkpoint.file.key.with_file_name(name));
            let found = self.files.iter().filter(|file| weights.iter().any(|key| key.as_os_str() == file.key));
            for file in found {
                if file.stamp.is_empty() {
                    return String::new();
                }
                stamp += &file.stamp;
            }
        }
        stamp
    }

    /// The files that a change to is news: not the metrics, which change with every episode.
    pub(crate) fn telling_files(&self) -> impl Iterator<Item = &ListedFile> {
        self.files
            .iter()
            .filter(|file| !file.name().starts_with("TrainingMetrics") && !file.name().starts_with(".lock"))
    }

    /// The run as it would be listed if these files, which have been deleted, were still there.
    pub(crate) fn with_files<'a>(&self, source: &Source, more: impl Iterator<Item = &'a ListedFile>) -> Self {
        let mut files = self.files.clone();
        for file in more {
            if files.iter().all(|listed| listed.key != file.key) {
                files.push(file.clone());
            }
        }
        Self::in_folder(source, &self.folder, files).unwrap_or_else(|_| self.clone())
    }

    /// Identifies the very file that describes the checkpoints, if it lies beside them.
    pub(crate) fn description_identity(&self) -> String {
        self.files.iter().filter(|file| file.is_description()).map(|file| file.identity.as_str()).collect()
    }

    /// Reads a checkpoint's file, and then the named files of weights beside it.
    pub(crate) fn read_files(
        &self,
        source: &Source,
        checkpoint: &Checkpoint,
        sidecars: &[String],
        limit: u64,
    ) -> Option<Vec<(String, bytes::Bytes)>> {
        let read = |name: &String| Some((name.clone(), source.read(&self.folder.join(name), limit).ok()?));
        std::iter::once(&checkpoint.name()).chain(sidecars).map(read).collect()
    }

    pub(super) fn of_file(source: &Source, key: &Path, files: Vec<ListedFile>) -> Result<Self> {
        let named = files.iter().find(|file| file.key == key).and_then(Checkpoint::of);
        let named = named.ok_or_else(|| Error::Missing { file: source.locate(key) })?;
        let present = files.iter().filter_map(Checkpoint::of).filter(|other| other.series == named.series).collect();
        Ok(Self { present, ..Self::new(source, &source.root, vec![named], files, Vec::new()) })
    }

    pub(super) fn in_tree(source: &Source, entries: Vec<ListedFile>) -> Result<Self> {
        let results: Vec<&Path> = (entries.iter().flat_map(|file| file.key.ancestors()))
            .filter(|folder| folder.ends_with(RESULTS_MARKER))
            .filter_map(Path::parent)
            .filter(|folder| folder.starts_with(&source.root))
            .collect();
        let hidden = |folder: &Path| {
            let inside = folder.strip_prefix(&source.root).unwrap_or(folder);
            inside.iter().any(|part| part.to_string_lossy().starts_with('.') || part == "__MACOSX")
        };
        let mut folders: BTreeMap<&Path, Vec<ListedFile>> = BTreeMap::new();
        for file in &entries {
            folders.entry(file.key.parent().unwrap_or(Path::new(""))).or_default().push(file.clone());
        }
        folders.retain(|folder, files| {
            files.iter().any(|file| Checkpoint::of(file).is_some())
                && !hidden(folder)
                && !results.iter().any(|results| folder.starts_with(results))
        });
        // An unpacked car archive often lies beside the run that it came from.
        if folders.values().any(|files| is_numbered(files)) {
            folders.retain(|_, files| is_numbered(files));
        }
        if folders.len() > 1 {
            let shown: Vec<String> = folders.keys().take(10).map(|folder| source.locate(folder)).collect();
            let problem = format!(
                "holds {} runs, which can't share one curve; name one of them:\n  {}",
                folders.len(),
                shown.join("\n  ")
            );
            return Err(Error::input(source.location(), problem));
        }
        match folders.pop_first() {
            Some((folder, files)) => Self::in_folder(source, folder, files),
            None => Err(nothing_in(source, &entries)),
        }
    }

    pub(super) fn in_folder(source: &Source, folder: &Path, files: Vec<ListedFile>) -> Result<Self> {
        let mut series: BTreeMap<String, Vec<Checkpoint>> = BTreeMap::new();
        for checkpoint in files.iter().filter_map(Checkpoint::of) {
            series.entry(checkpoint.series.clone()).or_default().push(checkpoint);
        }
        let numbered: Vec<&String> = series.keys().filter(|name| series[*name][0].step.is_some()).collect();
        let examples = |series: &mut dyn Iterator<Item = &Vec<Checkpoint>>| {
            series.take(5).map(|checkpoints| checkpoints[0].name()).collect::<Vec<_>>().join(", ")
        };
        let chosen = match (&numbered[..], series.keys().next()) {
            (_, None) => return Err(nothing_in(source, &files)),
            ([only], _) => (*only).clone(),
            ([], Some(only)) if series.len() == 1 => only.clone(),
            _ if series.contains_key(TRAINER_SERIES) => TRAINER_SERIES.into(),
            _ => {
                let problem = format!(
                    "holds models that are not named as one run ({}); name one file, or give each run its own \
                     folder with names like model_15.onnx",
                    examples(&mut series.values())
                );
                return Err(Error::input(source.locate(folder), problem));
            }
        };
        let mut checkpoints = series.remove(&chosen).unwrap_or_default();
        let mut notes = Vec::new();
        if !series.is_empty() {
            let others = count(series.values().map(Vec::len).sum(), "model file");
            notes.push(format!(
                "Left out {others} not named like the rest of the run: {}.",
                examples(&mut series.values())
            ));
        }
        // Of a step in both forms, the .pb counts, since that is what goes on the car.
        checkpoints.sort_by_key(|checkpoint| (checkpoint.step, checkpoint.format));
        if let Some([a, b]) = checkpoints.array_windows().find(|[a, b]| (a.step, a.format) == (b.step, b.format)) {
            let problem = format!("has both {} and {} for one step; move one of them away", a.name(), b.name());
            return Err(Error::input(source.locate(folder), problem));
        }
        let present = checkpoints.clone();
        checkpoints.dedup_by_key(|checkpoint| checkpoint.step);
        Ok(Self { present, ..Self::new(source, folder, checkpoints, files, notes) })
    }

    fn new(
        source: &Source,
        folder: &Path,
        checkpoints: Vec<Checkpoint>,
        files: Vec<ListedFile>,
        notes: Vec<String>,
    ) -> Self {
        let first = &checkpoints[0];
        let name = match first.step.is_none() && first.series != "model" {
            true => first.file.key.file_stem().unwrap_or_default().to_string_lossy().into_owned(),
            false => source.name_of(folder),
        };
        let origin = source.locate(&folder.join(&first.series));
        Self { name, origin, folder: folder.into(), checkpoints, present: Vec::new(), files, notes }
    }
}

/// Says what a place holds instead of checkpoints.
fn nothing_in(source: &Source, entries: &[ListedFile]) -> Error {
    let minio_object = |file: &ListedFile| file.name() == "xl.meta" && file.key.parent().and_then(Format::of).is_some();
    if entries.iter().any(minio_object) {
        return Error::input(source.location(), MINIO_ADVICE);
    }
    let hint = if let Some(archive) = entries.iter().find(|file| super::archive::is_archive(&file.key)) {
        format!("it does hold an archive, so try --model {}", source.locate(&archive.key))
    } else if entries.iter().any(|file| file.name().contains(".ckpt")) {
        CKPT_ADVICE.into()
    } else {
        "no model_N.pb or .onnx file was found in it or below it; give the run's own folder".into()
    };
    let finished = entries.iter().any(|file| file.name() == ".finished");
    let empty = !entries.iter().any(ListedFile::is_description);
    Error::NoCheckpoints { location: source.location(), hint, empty, finished }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_step_comes_from_the_name() {
        for (name, series, step) in [
            ("model_15.pb", "model_#", Some(15)),
            ("MODEL_007.ONNX", "model_#", Some(7)),
            ("run2-é3-final.onnx", "run2-é#-final", Some(3)),
            ("model_3_fp32.onnx", "model_#_fp32", Some(3)),
            ("3_Step-6300.ckpt", "#_step-~", Some(3)),
            ("epoch=05-val_loss=0.32.onnx", "epoch=#-val_loss=~", Some(5)),
            ("weights.12-0.45.onnx", "weights.#-~", Some(12)),
            ("loss_1.5_epoch_7_fp16.onnx", "loss_~_epoch_#_fp16", Some(7)),
            ("epoch=3-step=1200.onnx", "epoch=~-step=#", Some(1200)),
            ("lr0.001-15.onnx", "lr0.001-#", Some(15)),
            ("v1.5.onnx", "v1.#", Some(5)),
            ("model.pb", "model", None),
            ("99999999999999999999999.pb", "99999999999999999999999", None),
        ] {
            assert_eq!(split(Path::new(name)), (series.into(), step), "{name}");
        }
    }
}
