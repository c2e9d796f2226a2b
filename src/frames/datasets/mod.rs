//! Other tools' datasets, read as they are.

mod driving;
mod exports;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use super::{Collection, Labels, MAX_SAMPLES, Sample, folder, is_image};
use crate::error::Problem;
use crate::{Error, Result, files};

/// Samples, and what there is to say about them.
type Found = (Vec<Sample>, Vec<String>);
type Reader = fn(&Path) -> Result<Option<Found>>;

/// `None` if `path` is no such dataset. A folder's own `eval.csv` outranks whatever else it holds.
pub(super) fn read(path: &Path) -> Result<Option<Labels>> {
    if path.is_dir() && folder::table_in(path)?.is_some() {
        return Ok(None);
    }
    let readers: [Reader; 5] =
        [driving::tub, driving::udacity, exports::roboflow, exports::cvat, exports::label_studio];
    for reader in readers {
        match reader(path)? {
            Some((samples, _)) if samples.is_empty() => {
                return Err(Error::input(path.display(), "lists no frames; check that it is the right one"));
            }
            Some((samples, notes)) => {
                return Ok(Some(Labels { collection: Collection::Path(path.into()), samples, notes }));
            }
            None => {}
        }
    }
    Ok(None)
}

/// `path` if it is a file, and otherwise the files in it and in the folders directly below.
fn candidates(path: &Path) -> Vec<PathBuf> {
    let inner = files::children(path)
        .into_iter()
        .flat_map(|child| if child.is_dir() { files::children(&child) } else { vec![child] });
    if path.is_dir() { inner.filter(|file| !files::name(file).starts_with('.')).collect() } else { vec![path.into()] }
}

/// Finds the pictures that a file names by their paths on another machine.
struct Finder {
    folder: PathBuf,
    by_name: HashMap<String, Vec<PathBuf>>,
    /// By what a tool may have made of the name.
    by_alias: HashMap<String, Vec<PathBuf>>,
}

/// Label Studio stores an upload under Django's idea of a safe name.
fn as_uploaded(name: &str) -> String {
    name.trim().replace(' ', "_").replace(|letter: char| !letter.is_alphanumeric() && !"-_.".contains(letter), "")
}

impl Finder {
    /// Among those in or below the folder that holds `file`.
    fn beside(file: &Path) -> Self {
        let (folder, mut by_name, mut by_alias) =
            (files::folder_of(file), HashMap::<_, Vec<_>>::new(), HashMap::<_, Vec<_>>::new());
        for entry in
            walkdir::WalkDir::new(&folder).follow_links(true).max_depth(6).into_iter().take(MAX_SAMPLES).flatten()
        {
            if is_image(entry.path()) {
                let name = files::name(entry.path());
                // CVAT names a video's frames without an extension.
                for alias in [files::name(&entry.path().with_extension("")), as_uploaded(&name)] {
                    by_alias.entry(alias).or_default().push(entry.path().to_owned());
                }
                by_name.entry(name).or_default().push(entry.into_path());
            }
        }
        Self { folder, by_name, by_alias }
    }

    /// The picture whose path ends most like `named`. One that is not there gets the path where it was expected.
    fn sample(&self, named: &str) -> Result<Sample, Problem> {
        let named = PathBuf::from(named.replace('\\', "/"));
        let name = files::name(&named);
        // Label Studio puts eight hexadecimal digits before the name of an upload.
        let original = name.split_once('-').filter(|(digits, _)| digits.len() == 8).map(|(_, original)| original);
        let called = |name: &str| self.by_name.get(name).or(self.by_alias.get(name));
        let found = called(&name).or_else(|| called(original?)).map_or(&[][..], Vec::as_slice);
        let likeness =
            |path: &&PathBuf| path.iter().rev().zip(named.iter().rev()).skip(1).take_while(|(a, b)| a == b).count();
        let most = found.iter().map(|path| likeness(&path)).max();
        let path = match Vec::from_iter(found.iter().filter(|path| Some(likeness(path)) == most))[..] {
            [] => self.folder.join(&name),
            [only] => only.clone(),
            [a, b, ..] => {
                return Err(format!("names {name}, which could be {} or {}; move one away", a.display(), b.display()));
            }
        };
        let image = path.strip_prefix(&self.folder).unwrap_or(&path).to_string_lossy().replace('\\', "/");
        Ok(Sample::at(image, path))
    }
}
