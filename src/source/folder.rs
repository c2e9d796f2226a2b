//! Files on this machine.

use std::io::ErrorKind;
use std::path::Path;

use bytes::Bytes;
use walkdir::WalkDir;

use super::{Depth, Format, ListedFile, Store, layout};
use crate::{Error, Result, files};

/// Deep enough for `data/minio/bucket/prefix/model/model_5.pb/xl.meta`.
const MAX_DEPTH: usize = 8;
const MAX_FILES: usize = 500_000;

pub(super) struct Folder;

impl Store for Folder {
    fn list(&self, folder: &Path, depth: Depth) -> Result<Vec<ListedFile>> {
        let depth = if depth == Depth::Tree { MAX_DEPTH } else { 1 };
        let mut entries = Vec::new();
        // A time in the future says nothing of when a file was written.
        let is_past = |time: &u64| *time < super::now_ns() + super::CLOCK_SKEW_NS;
        for found in WalkDir::new(folder).min_depth(1).max_depth(depth).follow_links(true) {
            let found = match found {
                Ok(found) => found,
                Err(error)
                    if error.depth() == 0
                        && error.io_error().is_some_and(|cause| cause.kind() != ErrorKind::NotFound) =>
                {
                    return Err(Error::Unavailable { file: self.locate(folder), cause: error.to_string() });
                }
                // A broken link that is named like a checkpoint must fail when it is read, not go unnoticed.
                Err(error) => {
                    let link = error.path().filter(|path| path.is_symlink() && Format::of(path).is_some());
                    entries.extend(link.map(|path| ListedFile { key: path.into(), ..Default::default() }));
                    continue;
                }
            };
            // The trainer may delete a file at any moment.
            if let Ok(about) = std::fs::metadata(found.path())
                && about.is_file()
            {
                entries.push(ListedFile {
                    key: found.into_path(),
                    size: about.len(),
                    stamp: files::stamp(&about),
                    identity: files::identity(&about),
                    written_ns: files::nanos(about.modified()).filter(is_past).unwrap_or_default(),
                });
            }
            if entries.len() > MAX_FILES {
                let problem = format!("holds more than {MAX_FILES} files; give the run's own folder");
                return Err(Error::input(folder.display(), problem));
            }
        }
        entries.sort_by(|a, b| a.key.as_os_str().cmp(b.key.as_os_str()));
        Ok(entries)
    }

    fn read(&self, key: &Path, limit: u64) -> Result<Bytes> {
        files::read(key, limit).map(Bytes::from)
    }

    fn locate(&self, key: &Path) -> String {
        key.display().to_string()
    }
}

pub(super) fn refuse_minio_object(path: &Path) -> Result<()> {
    match Format::of(path).is_some() && path.join("xl.meta").exists() {
        true => Err(Error::input(path.display(), layout::MINIO_ADVICE)),
        false => Ok(()),
    }
}
