//! Reading with a size limit, and writing so that a file is either whole or untouched.

use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Write};
use std::path::{Component, Path, PathBuf};

use crate::{Error, Result};

pub const MB: u64 = 1 << 20;
/// The working area in a results folder. What lies beside it is never mistaken for a run or for frames.
pub const RESULTS_MARKER: &str = ".drceval";
const PARTIAL_PREFIX: &str = ".drceval-partial-";

/// Refuses `size` bytes if they are more than `limit`.
pub fn check_size(file: impl std::fmt::Display, size: u64, limit: u64) -> Result<()> {
    if size <= limit {
        return Ok(());
    }
    let (size, limit) = (size.div_ceil(MB), limit / MB);
    Err(Error::input(file, format!("is {size} MB, over the limit of {limit} MB; check that it is the right file")))
}

/// Reads a regular file of at most `limit` bytes.
pub fn read(path: &Path, limit: u64) -> Result<Vec<u8>> {
    let failed = |cause| Error::read(path, cause);
    let about = fs::metadata(path).map_err(failed)?;
    if !about.is_file() {
        return Err(Error::input(path.display(), "is not a regular file; give the path of a file"));
    }
    check_size(path.display(), about.len(), limit)?;
    let mut bytes = Vec::with_capacity(about.len() as usize);
    File::open(path).and_then(|file| file.take(about.len()).read_to_end(&mut bytes)).map_err(failed)?;
    Ok(bytes)
}

/// UTF-8, or whichever Unicode form a byte-order mark names.
pub fn text(bytes: &[u8]) -> std::borrow::Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}

/// Whether a write waits for the disk.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Durability {
    /// Survives a power cut.
    Synced,
    /// Survives the process being killed.
    Cached,
}

/// Writes beside `path` and then renames, creating folders as needed.
pub fn write_with(
    path: &Path,
    durability: Durability,
    fill: impl FnOnce(&mut BufWriter<&File>) -> io::Result<()>,
) -> Result<()> {
    let attempt = || {
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        fs::create_dir_all(folder)?;
        // Opened by hand so that it gets the usual permissions, not a temporary file's private ones.
        let partial = tempfile::Builder::new().prefix(PARTIAL_PREFIX).make_in(folder, |name| File::create_new(name))?;
        let mut writer = BufWriter::new(partial.as_file());
        fill(&mut writer)?;
        writer.flush()?;
        drop(writer);
        if durability == Durability::Synced {
            partial.as_file().sync_data()?;
        }
        partial.persist(path).map(drop).map_err(|failure| failure.error)
    };
    attempt().map_err(|cause: io::Error| Error::write(path, cause))
}

/// [`write_with`] for bytes that are already in memory.
pub fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    write_with(path, Durability::Cached, |file| file.write_all(bytes))
}

/// Removes what a killed writer left in `folder`. Only the folder's one owner may call this.
pub fn sweep(folder: &Path) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if entry.file_name().to_string_lossy().starts_with(PARTIAL_PREFIX) {
            // A leftover that stays does no harm.
            let _ = fs::remove_file(entry.path());
        }
    }
}

/// The absolute path with links and `..` resolved, whether or not all of it exists yet.
pub fn resolve(path: &Path) -> PathBuf {
    let mut resolved = PathBuf::new();
    for part in std::path::absolute(path).unwrap_or_else(|_| path.into()).components() {
        if part == Component::ParentDir {
            resolved.pop();
        } else {
            resolved.push(part);
            resolved = resolved.canonicalize().unwrap_or(resolved);
        }
    }
    resolved
}

/// The last part of a path, as text.
pub fn name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// Whether `path` ends in one of `extensions`, in any letter case.
pub fn has_extension(path: impl AsRef<Path>, extensions: &[&str]) -> bool {
    path.as_ref().extension().is_some_and(|found| extensions.iter().any(|wanted| found.eq_ignore_ascii_case(wanted)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failed_write_leaves_the_old_file_and_no_litter() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("scores.csv");
        write(&path, b"old").unwrap();
        let error = write_with(&path, Durability::Synced, |file| {
            file.write_all(&[0; 100_000])?;
            Err(io::ErrorKind::StorageFull.into())
        });
        assert!(error.unwrap_err().to_string().contains("scores.csv"));
        assert_eq!(fs::read(&path).unwrap(), b"old");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }
}
