//! Picks one run's checkpoints out of a listing, amid whatever else lies there.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::{Entry, Source};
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
pub enum Format {
    TensorFlow,
    Onnx,
}

impl Format {
    pub fn of(path: &Path) -> Option<Self> {
        [("pb", Self::TensorFlow), ("onnx", Self::Onnx)]
            .into_iter()
            .find_map(|(extension, format)| files::has_extension(path, &[extension]).then_some(format))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Checkpoint {
    pub entry: Entry,
    pub format: Format,
    /// The N of `model_N`, or else the last number in its name.
    pub step: Option<u64>,
    /// Its name without the extension, and with `#` for the step.
    series: String,
}

/// Splits a file name into its series and its step.
fn split(path: &Path) -> (String, Option<u64>) {
    let stem = path.file_stem().unwrap_or_default().to_string_lossy().to_lowercase();
    let is_digit = |letter: char| letter.is_ascii_digit();
    // A converter's suffix, as in model_3_fp32, is not the step.
    let after_model = stem.strip_prefix("model_").filter(|rest| rest.starts_with(is_digit));
    let end = after_model
        .map(|rest| stem.len() - rest.trim_start_matches(is_digit).len())
        .or(stem.rfind(is_digit).map(|last| last + 1));
    let numbered = end.and_then(|end| {
        let head = stem[..end].trim_end_matches(is_digit);
        Some((format!("{head}#{}", &stem[end..]), Some(stem[head.len()..end].parse().ok()?)))
    });
    numbered.unwrap_or((stem, None))
}

/// The step in a checkpoint's file name.
pub fn step_of(name: &str) -> Option<u64> {
    split(Path::new(name)).1
}

impl Checkpoint {
    /// Hidden files are not checkpoints: macOS leaves a `._model_5.pb` beside each real one.
    fn of(entry: &Entry) -> Option<Self> {
        let format = Format::of(&entry.key).filter(|_| !entry.name().starts_with('.'))?;
        let (series, step) = split(&entry.key);
        Some(Self { entry: entry.clone(), format, step, series })
    }

    pub fn name(&self) -> String {
        self.entry.name()
    }
}

pub(super) fn is_numbered(entries: &[Entry]) -> bool {
    entries.iter().filter_map(Checkpoint::of).any(|checkpoint| checkpoint.step.is_some())
}

/// One training run, as it was when listed.
#[derive(Clone, Debug)]
pub struct Run {
    pub name: String,
    /// Where it lies and how its files are named, such as `/runs/a/model_#`.
    pub origin: String,
    /// The folder that holds its checkpoints.
    pub folder: PathBuf,
    /// The checkpoints that were asked for, by step.
    pub checkpoints: Vec<Checkpoint>,
    /// All of the run's checkpoints in the folder, whether asked for or not.
    pub present: Vec<Checkpoint>,
    /// Everything in the folder.
    pub files: Vec<Entry>,
    pub notes: Vec<String>,
}

impl Run {
    /// Whether the trainer has said that it is done.
    pub fn is_finished(&self) -> bool {
        self.files.iter().any(|entry| entry.name() == ".finished")
    }

    pub(super) fn of_file(source: &Source, file: &Path, files: Vec<Entry>) -> Result<Self> {
        let named = files.iter().find(|entry| entry.key == file).and_then(Checkpoint::of);
        let named = named.ok_or_else(|| Error::Missing { file: source.locate(file) })?;
        let present = files.iter().filter_map(Checkpoint::of).filter(|other| other.series == named.series).collect();
        Ok(Self { present, ..Self::new(source, &source.root, vec![named], files, Vec::new()) })
    }

    pub(super) fn in_tree(source: &Source, entries: Vec<Entry>) -> Result<Self> {
        let results: Vec<&Path> = (entries.iter().flat_map(|entry| entry.key.ancestors()))
            .filter(|folder| folder.ends_with(RESULTS_MARKER))
            .filter_map(Path::parent)
            .filter(|folder| folder.starts_with(&source.root))
            .collect();
        let hidden = |folder: &Path| {
            let inside = folder.strip_prefix(&source.root).unwrap_or(folder);
            inside.iter().any(|part| part.to_string_lossy().starts_with('.') || part == "__MACOSX")
        };
        let mut folders: BTreeMap<&Path, Vec<Entry>> = BTreeMap::new();
        for entry in &entries {
            folders.entry(entry.key.parent().unwrap_or(Path::new(""))).or_default().push(entry.clone());
        }
        folders.retain(|folder, files| {
            files.iter().any(|entry| Checkpoint::of(entry).is_some())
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

    pub(super) fn in_folder(source: &Source, folder: &Path, files: Vec<Entry>) -> Result<Self> {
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
        files: Vec<Entry>,
        notes: Vec<String>,
    ) -> Self {
        let first = &checkpoints[0];
        let name = match first.step.is_none() && first.series != "model" {
            true => first.entry.key.file_stem().unwrap_or_default().to_string_lossy().into_owned(),
            false => source.name_of(folder),
        };
        let origin = source.locate(&folder.join(&first.series));
        Self { name, origin, folder: folder.into(), checkpoints, present: Vec::new(), files, notes }
    }
}

/// Says what a place holds instead of checkpoints.
fn nothing_in(source: &Source, entries: &[Entry]) -> Error {
    let minio_object = |entry: &Entry| entry.name() == "xl.meta" && entry.key.parent().and_then(Format::of).is_some();
    if entries.iter().any(minio_object) {
        return Error::input(source.location(), MINIO_ADVICE);
    }
    let hint = if let Some(archive) = entries.iter().find(|entry| super::archive::is_archive(&entry.key)) {
        format!("it does hold an archive, so try --model {}", source.locate(&archive.key))
    } else if entries.iter().any(|entry| entry.name().contains(".ckpt")) {
        CKPT_ADVICE.into()
    } else {
        "no model_N.pb or .onnx file was found in it or below it; give the run's own folder".into()
    };
    let finished = entries.iter().any(|entry| entry.name() == ".finished");
    let empty = !entries.iter().any(Entry::is_description);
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
            ("model.pb", "model", None),
            ("99999999999999999999999.pb", "99999999999999999999999", None),
        ] {
            assert_eq!(split(Path::new(name)), (series.into(), step), "{name}");
        }
    }
}
