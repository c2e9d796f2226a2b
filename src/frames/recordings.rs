//! Knows videos and bags by their names. They have to be imported before they are frames.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::files;

pub(crate) fn is_recording(path: &Path) -> bool {
    is_video(path) || is_ros1_bag(path) || !bags(path).is_empty()
}

pub(crate) fn is_ros1_bag(path: &Path) -> bool {
    !path.is_dir() && files::has_extension(path, &["bag"])
}

pub(crate) fn is_video(path: &Path) -> bool {
    const KINDS: [&str; 20] = [
        "mp4", "mov", "avi", "mjpeg", "mjpg", "m4v", "mkv", "webm", "3gp", "ts", "mts", "m2ts", "h264", "h265", "hevc",
        "wmv", "flv", "mpg", "mpeg", "ogv",
    ];
    !path.is_dir() && files::has_extension(path, &KINDS)
}

pub(crate) fn unzipped_name(file: &Path) -> PathBuf {
    if files::has_extension(file, &["zstd"]) { file.with_extension("") } else { file.into() }
}

/// The files of each ROS 2 bag at `path`, in order, by the bag's name. The recorder calls them `NAME_0`, `NAME_1` and so
/// on, and puts them in a folder, which its `metadata.yaml` also stands for.
pub(crate) fn bags(path: &Path) -> BTreeMap<String, Vec<PathBuf>> {
    let folder = if path.ends_with("metadata.yaml") { &Path::new(".").join(path.with_file_name("")) } else { path };
    let mut parts = if folder.is_dir() { files::children(folder) } else { vec![path.into()] };
    parts.retain(|file| {
        files::has_extension(unzipped_name(file), &["db3", "mcap"]) && !files::name(file).starts_with('.')
    });
    alphanumeric_sort::sort_path_slice(&mut parts);
    // Playing a compressed bag leaves an inflated copy beside it.
    parts.dedup_by_key(|part| unzipped_name(part));
    let stem = |part: &PathBuf| files::name(&unzipped_name(part).with_extension(""));
    let (stems, mut bags) = (Vec::from_iter(parts.iter().map(stem)), BTreeMap::<_, Vec<_>>::new());
    for (part, stem) in parts.into_iter().zip(&stems) {
        let is_split = |(name, number): &(&str, &str)| {
            number.parse::<u16>().is_ok()
                && (stems.contains(&format!("{name}_0")) || folder.join("metadata.yaml").exists())
        };
        bags.entry(stem.rsplit_once('_').filter(is_split).map_or(&**stem, |(name, _)| name).to_owned())
            .or_default()
            .push(part);
    }
    bags
}
