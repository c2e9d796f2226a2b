//! Labels from a folder's layout.

use std::path::Path;

use walkdir::WalkDir;

use super::{Collection, Labels, MAX_SAMPLES, Origin, Sample, folder_name, is_image, labels};
use crate::files::RESULTS_MARKER;
use crate::policy::Axis;
use crate::{Error, Result, files};

/// Pictures that people have, but that drceval does not read.
const OTHER_PICTURES: [&str; 7] = ["bmp", "gif", "heic", "heif", "tif", "tiff", "webp"];

pub fn read(folder: &Path) -> Result<Labels> {
    let root = files::resolve(folder);
    // The plots and heat maps that drceval writes are not frames.
    let visible = |entry: &walkdir::DirEntry| {
        let ours = entry.file_type().is_dir()
            && [RESULTS_MARKER, "maps.json"].iter().any(|name| entry.path().join(name).exists());
        entry.depth() == 0 || !(ours || entry.file_name().to_string_lossy().starts_with('.'))
    };
    if root.join(RESULTS_MARKER).exists() && !root.join("eval.csv").exists() && !root.join("labels.csv").exists() {
        return Err(Error::input(folder.display(), "holds drceval's results; give a folder of frames, or a CSV"));
    }
    let walk = WalkDir::new(&root)
        .follow_links(true)
        .sort_by(|a, b| alphanumeric_sort::compare_os_str(a.file_name(), b.file_name()));
    let (mut samples, mut tables, mut problems) = (Vec::new(), Vec::new(), Vec::new());
    for entry in walk.into_iter().filter_entry(visible).take(2 * MAX_SAMPLES) {
        let entry = entry
            .map_err(|cause| Error::Unavailable { file: folder.display().to_string(), cause: cause.to_string() })?;
        let inside = entry.path().strip_prefix(&root).unwrap_or(entry.path());
        let parts: Vec<_> = inside.iter().map(|part| part.to_string_lossy()).collect();
        let steer = parts.first().filter(|_| parts.len() > 1).and_then(|name| Axis::Steer.parse(name));
        if !entry.file_type().is_file() {
            continue;
        } else if parts.len() == 1 && ["eval.csv", "labels.csv"].contains(&parts[0].to_lowercase().as_str()) {
            tables.push(folder.join(inside));
        } else if steer.is_some() && files::has_extension(inside, &OTHER_PICTURES) {
            problems.push(format!("{}: only PNG and JPEG are read; convert it or move it away", parts.join("/")));
        } else if is_image(inside) && !files::is_our_picture(entry.path()) {
            // Unlabelled frames are a drive in name order, so each folder is an episode.
            let episode = steer.is_none().then(|| format!("/{}", parts[..parts.len() - 1].join("/")));
            let (origin, group) = (Origin::File(entry.path().into()), folder_name(entry.path()));
            samples.push(Sample {
                image: parts.join("/"),
                origin,
                group,
                episode,
                steer,
                accelerate: None,
                line: None,
            });
        }
    }
    match &tables[..] {
        [] => {}
        [table] => return labels::read(table),
        _ => return Err(Error::input(folder.display(), "has both eval.csv and labels.csv; name the one to use")),
    }
    if samples.iter().any(|sample| sample.steer.is_some()) {
        let mut strays: Vec<&str> = samples
            .iter()
            .filter(|sample| sample.steer.is_none())
            .filter_map(|sample| sample.image.split('/').next())
            .collect();
        strays.dedup();
        problems.extend(
            strays.iter().map(|name| format!("{name}: has no label; move it into left/, straight/ or right/, or away")),
        );
    }
    if !problems.is_empty() {
        return Err(Error::Labels { file: folder.display().to_string(), problems });
    }
    if samples.is_empty() {
        return Err(Error::input(
            folder.display(),
            "has no PNG or JPEG frames; put them in left/, straight/ and right/ inside it",
        ));
    }
    Ok(Labels { collection: Collection::Path(folder.into()), samples, notes: Vec::new() })
}
