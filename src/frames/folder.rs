//! Labels from a folder's layout.

use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::{Collection, Labels, MAX_SAMPLES, Sample, is_image, labels};
use crate::files::RESULTS_MARKER;
use crate::policy::Axis;
use crate::{Error, Result, files};

/// Pictures that people have, but that drceval does not read.
const OTHER_PICTURES: [&str; 7] = ["bmp", "gif", "heic", "heif", "tif", "tiff", "webp"];

/// Folders that a dataset's classes may lie in.
const SPLITS: [&str; 7] = ["train", "training", "valid", "val", "validation", "test", "images"];
/// Where CVAT puts the frames that have no class.
const UNLABELLED: &str = "no_label";
const MAY_HOLD_LABELS: [&str; 7] = ["csv", "tsv", "json", "jsonl", "xml", "xlsx", "ods"];

/// The folder's own CSV of labels.
pub(super) fn table_in(folder: &Path) -> Result<Option<PathBuf>> {
    let is_table = |path: &PathBuf| ["eval.csv", "labels.csv"].contains(&files::name(path).to_lowercase().as_str());
    match &Vec::from_iter(files::children(folder).into_iter().filter(is_table))[..] {
        [] => Ok(None),
        [table] => Ok(Some(table.clone())),
        _ => Err(Error::input(folder.display(), "has both eval.csv and labels.csv; name the one to use")),
    }
}

pub(super) fn read(folder: &Path) -> Result<Labels> {
    if let Some(table) = table_in(folder)? {
        return labels::read(&table);
    }
    let root = files::resolve(folder);
    // The plots and heat maps that drceval writes are not frames.
    let visible = |entry: &walkdir::DirEntry| {
        let ours = entry.file_type().is_dir()
            && [RESULTS_MARKER, "maps.json"].iter().any(|name| entry.path().join(name).exists());
        entry.depth() == 0 || !(ours || entry.file_name().to_string_lossy().starts_with('.'))
    };
    if root.join(RESULTS_MARKER).exists() {
        return Err(Error::input(folder.display(), "holds drceval's results; give a folder of frames, or a CSV"));
    }
    let walk = WalkDir::new(&root)
        .follow_links(true)
        .sort_by(|a, b| alphanumeric_sort::compare_os_str(a.file_name(), b.file_name()));
    let (mut samples, mut problems, mut others, mut unread) = (Vec::new(), Vec::new(), Vec::new(), None);
    for entry in walk.into_iter().filter_entry(visible).take(2 * MAX_SAMPLES) {
        let entry = entry
            .map_err(|cause| Error::Unavailable { file: folder.display().to_string(), cause: cause.to_string() })?;
        let inside = entry.path().strip_prefix(&root).unwrap_or(entry.path());
        let parts: Vec<_> = inside.iter().map(|part| part.to_string_lossy()).collect();
        let mut folders = parts[..parts.len().saturating_sub(1)].iter();
        let steer = folders
            .find(|name| !SPLITS.contains(&name.to_lowercase().as_str()))
            .and_then(|name| Axis::Steer.parse(name));
        if !entry.file_type().is_file() {
            continue;
        } else if steer.is_some() && files::has_extension(inside, &OTHER_PICTURES) {
            problems.push(format!("{}: only PNG and JPEG are read; convert it or move it away", parts.join("/")));
        } else if is_image(inside) && !files::is_our_picture(entry.path()) {
            // Unlabelled frames are a drive in name order, so each folder is an episode.
            let episode = steer.is_none().then(|| format!("/{}", parts[..parts.len() - 1].join("/")));
            samples.push(Sample { episode, steer, ..Sample::at(parts.join("/"), entry.path().into()) });
        } else if files::has_extension(inside, &OTHER_PICTURES)
            || !inside.ends_with("metadata.yaml") && crate::frames::recordings::is_recording(entry.path())
        {
            others.push(parts.join("/"));
        } else if files::has_extension(inside, &MAY_HOLD_LABELS) {
            unread.get_or_insert(parts.join("/"));
        }
    }
    if samples.iter().any(|sample| sample.steer.is_some()) {
        let mut strays: Vec<&str> = samples
            .iter()
            .filter(|sample| sample.steer.is_none() && sample.group != UNLABELLED)
            .filter_map(|sample| sample.image.split('/').find(|name| !SPLITS.contains(name)))
            .collect();
        strays.dedup();
        problems.extend(
            strays.iter().map(|name| format!("{name}: has no label; move it into left/, straight/ or right/, or away")),
        );
    }
    if !problems.is_empty() {
        return Err(Error::Labels { file: folder.display().to_string(), problems });
    }
    let left_out = others.first().map(|first| {
        let files = crate::count(others.len(), "file");
        format!("Left out {files} of other kinds, such as {first}. Convert pictures, and name each video or bag to `drceval import`.")
    });
    if samples.is_empty() {
        let advice =
            left_out.map_or("; put them in left/, straight/ and right/ inside it".into(), |note| format!(". {note}"));
        return Err(Error::input(folder.display(), format!("has no PNG or JPEG frames{advice}")));
    }
    let unread = unread.filter(|_| samples.iter().all(|sample| sample.steer.is_none())).map(|file| {
        format!("No labels were read from {file}. If it holds some, name that file in place of the folder.")
    });
    Ok(Labels {
        collection: Collection::Path(folder.into()),
        samples,
        notes: left_out.into_iter().chain(unread).collect(),
    })
}
