//! Knows videos and bags by their names. They have to be imported before they are frames.

use std::path::{Path, PathBuf};

use crate::files;

pub(crate) fn is_recording(path: &Path) -> bool {
    is_video(path) || !bag_parts(path).is_empty()
}

pub(crate) fn is_video(path: &Path) -> bool {
    !path.is_dir()
        && files::has_extension(path, &["mp4", "mov", "avi", "mjpeg", "mjpg", "m4v", "mkv", "webm", "3gp", "ts", "mts"])
}

pub(crate) fn unzipped_name(file: &Path) -> PathBuf {
    if files::has_extension(file, &["zstd"]) { file.with_extension("") } else { file.into() }
}

/// The files of the bag at `path`, in order. A bag is a folder of them, which its `metadata.yaml` also stands for.
pub(crate) fn bag_parts(path: &Path) -> Vec<PathBuf> {
    let folder = if path.ends_with("metadata.yaml") { &Path::new(".").join(path.with_file_name("")) } else { path };
    let mut parts = if folder.is_dir() { files::children(folder) } else { vec![path.into()] };
    parts.retain(|file| {
        files::has_extension(unzipped_name(file), &["db3", "mcap"]) && !files::name(file).starts_with('.')
    });
    alphanumeric_sort::sort_path_slice(&mut parts);
    parts
}
