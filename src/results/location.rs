//! Where results go, and where they never do.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use super::folder::read_ledger;
use super::{ResultsFolder, SavedRun, is_folder_of_copies};
use crate::files::RESULTS_MARKER;
use crate::frames::{Collection, Labels};
use crate::model::fingerprint;
use crate::model::graph::MAX_MODEL_BYTES;
use crate::policy::Axis;
use crate::source::{Checkpoint, Format, Kind, Run, Source};
use crate::{Error, Result, files};

const DEFAULT_PARENT: &str = "drceval-results";

/// A path or URL in full, and a path also as the way there from the results folder, which holds if both are moved.
pub(crate) fn places(place: &str, results: &Path) -> Vec<String> {
    let way = Path::new(place).is_absolute().then(|| files::relative(Path::new(place), &files::resolve(results)));
    std::iter::once(place.into()).chain(way.map(|way| way.display().to_string())).collect()
}

/// Refuses to put `path` in the model's folder or among frames.
pub(crate) fn refuse_misplaced(path: &Path, source: &Source, labels: &Labels) -> Result<()> {
    let (target, working) = (files::resolve(path), files::resolve(Path::new(".")));
    let refuse = |place: &str| {
        Err(Error::input(
            path.display(),
            format!("is in {place}, where drceval never writes; choose a place outside it"),
        ))
    };
    if let Some(folder) = source.local_folder()
        && (target == folder || (!source.is_one_checkpoint() && target.starts_with(folder)))
    {
        return refuse("the model's folder");
    }
    // Pictures that a CSV lists may lie in a project's own folder, whose subfolders are not theirs.
    let named = matches!(&labels.collection, Collection::Path(path) if path.is_dir());
    let holds =
        |folder: &PathBuf| target == *folder || (target.starts_with(folder) && (named || !working.starts_with(folder)));
    let is_sorted = |folder: &Path| {
        let is_direction = files::name(folder).len() > 1 && Axis::Steer.parse(&files::name(folder)).is_some();
        is_direction && files::children(folder).iter().any(crate::frames::is_image)
    };
    let looks_labelled = !target.join(RESULTS_MARKER).exists()
        && (is_sorted(&target) || files::children(&target).iter().any(|child| is_sorted(child)));
    if labels.folders().iter().any(holds) || looks_labelled { refuse("a folder of frames") } else { Ok(()) }
}

impl SavedRun {
    fn has_left(&self) -> bool {
        Path::new(&self.location).is_absolute() && !Path::new(&self.location).exists()
    }

    /// Whether it was last seen in or below the folder that `source` names, which may since have been moved whole.
    pub(crate) fn lay_in(&self, source: &Source, results: &Path) -> bool {
        let inside = |root: &String| self.places.iter().any(|place| Path::new(place).starts_with(root));
        let namesake = source.local_folder().is_some_and(|folder| source.name_of(folder) == self.name);
        places(&source.location(), results).iter().any(inside) || (namesake && self.has_left())
    }
}

/// The folder that default results folders go in: here, unless that is among the models or the frames.
pub(crate) fn default_parent(source: Option<&Source>, labels: Option<&Labels>) -> PathBuf {
    let working = files::resolve(Path::new("."));
    let frames = labels.and_then(|labels| match &labels.collection {
        Collection::Path(path) if path.is_dir() => Some(files::resolve(path)),
        _ => None,
    });
    let around = source.and_then(Source::local_folder).into_iter().chain(frames.as_deref());
    let outermost = around
        .filter(|folder| working.starts_with(folder) && std::env::home_dir().as_deref() != Some(folder))
        .min_by_key(|folder| folder.components().count());
    outermost.and_then(Path::parent).unwrap_or(Path::new("")).join(DEFAULT_PARENT)
}

/// The results folders in `parent`, each with its runs.
fn existing(parent: &Path) -> Vec<(PathBuf, Vec<SavedRun>)> {
    let read = |folder: PathBuf| Some((folder.clone(), read_ledger(&folder).ok()?.runs));
    files::children(parent).into_iter().filter_map(read).filter(|(_, runs)| !runs.is_empty()).collect()
}

/// The default results folder of a run that has no checkpoint left.
pub(crate) fn default_for_gone(source: &Source, labels: Option<&Labels>) -> Option<PathBuf> {
    let mut folders = existing(&default_parent(Some(source), labels));
    folders.retain(|(folder, runs)| runs.iter().any(|run| run.lay_in(source, folder)));
    (folders.len() == 1).then(|| folders.remove(0).0)
}

/// The folder in `drceval-results` that already has the run, or else a new one named after it.
pub(crate) fn default_for(source: &Source, run: &Run, labels: Option<&Labels>) -> PathBuf {
    let parent = default_parent(Some(source), labels);
    let name = run.name.trim_start_matches('.').replace(['/', '\\', ':'], "-");
    let mut folders = existing(&parent);
    folders.sort_by_key(|(folder, _)| !folder.ends_with(&name));
    let seen_here = |(folder, runs): &&(PathBuf, Vec<SavedRun>)| {
        places(&run.origin, folder).iter().any(|place| runs.iter().any(|saved| saved.places.contains(place)))
    };
    let mut fingerprints = HashMap::new();
    let mut came_here = |saved: &SavedRun| has_moved_here(saved, source, run, &mut fingerprints);
    if let Some((folder, _)) =
        folders.iter().find(seen_here).or_else(|| folders.iter().find(|(_, runs)| runs.iter().any(&mut came_here)))
    {
        return folder.clone();
    }
    files::numbered(&name)
        .map(|name| parent.join(name))
        .find(|path| folders.iter().all(|(taken, _)| taken != path))
        .unwrap_or_default()
}

/// Whether `run` is `saved` under another name. While the original is still in place, a copy that could be trained on
/// is a run of its own. `fingerprints` caches them by file name.
fn has_moved_here(
    saved: &SavedRun,
    source: &Source,
    run: &Run,
    fingerprints: &mut HashMap<String, Option<String>>,
) -> bool {
    let identity = run.description_identity();
    if !identity.is_empty() && identity == saved.description_identity {
        return true;
    }
    let numbered = run.checkpoints.iter().filter(|listed| listed.step.is_some());
    let shared: Vec<&Checkpoint> = numbered.filter(|listed| saved.at(listed.step).is_some()).collect();
    let original = Path::new(&saved.location);
    let is_emptied = original.is_dir() && !files::children(original).iter().any(|file| Format::of(file).is_some());
    let may_be_it = saved.has_left() || is_emptied || source.kind() == Kind::Archive || is_folder_of_copies(run);
    let is_saved = |listed: &&Checkpoint| {
        let read = || {
            let files = run.read_files(source, listed, &saved.at(listed.step)?.sidecars, MAX_MODEL_BYTES)?;
            Some(fingerprint(&files))
        };
        let found = fingerprints.entry(listed.name()).or_insert_with(read);
        found.as_ref() == saved.at(listed.step).map(|saved| &saved.fingerprint)
    };
    may_be_it && shared.last().is_some_and(is_saved)
}

impl ResultsFolder {
    /// The folder in `drceval-results` that already has the run, or else a new one named after it.
    /// That lies in the working folder, or beside the model's folder when that is where we stand.
    pub fn default_path(source: &Source, run: &Run) -> PathBuf {
        default_for(source, run, None)
    }
}
