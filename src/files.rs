//! Reading with a size limit, and writing so that a file is either whole or untouched.

use std::fs::{self, File};
use std::hash::Hasher;
use std::io::{self, BufWriter, Read, Write};
use std::path::{Component, Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use twox_hash::XxHash3_64;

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
    refuse_pointer(path.display(), &bytes).map(|()| bytes)
}

pub fn refuse_pointer(file: impl std::fmt::Display, start: &[u8]) -> Result<()> {
    match start.starts_with(b"version https://git-lfs") {
        true => Err(Error::input(
            file,
            "is only a Git LFS pointer; get the real file with `git lfs pull` in its repository",
        )),
        false => Ok(()),
    }
}

/// An empty one counts as unset.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// The parser recurses, and reserves memory for every tag and attribute, so both are bounded first.
pub fn xml(text: &str) -> Result<roxmltree::Document<'_>, String> {
    const MAX_NESTING: i64 = 200;
    /// CVAT writes twelve for each frame.
    const MAX_MARKS: usize = 5_000_000;
    if text.bytes().filter(|byte| b"<=".contains(byte)).nth(MAX_MARKS).is_some() {
        return Err(format!(
            "has over {MAX_MARKS} tags and attributes, which is the limit; check that it is the right file"
        ));
    }
    let change = |tag: &str| match tag.as_bytes().first() {
        Some(b'/') => -1,
        Some(b'!' | b'?') => 0,
        _ => i64::from(!tag.trim_end().rsplit_once('>').is_some_and(|(inside, _)| inside.ends_with('/'))),
    };
    let nested = |depth: i64, tag: &str| Some((depth + change(tag)).max(0)).filter(|&depth| depth <= MAX_NESTING);
    text.split('<')
        .skip(1)
        .try_fold(0, nested)
        .ok_or(format!("is damaged (its tags are nested over {MAX_NESTING} deep); get it again"))?;
    roxmltree::Document::parse(text.trim_start()).map_err(|cause| format!("is damaged ({cause}); get it again"))
}

/// Parses JSON, in which a whole number may be written as `96.0`. A failure names its key.
pub fn json<T: serde::de::DeserializeOwned>(text: &str) -> Result<T, String> {
    fn make_whole(value: &mut serde_json::Value) {
        match value.as_f64().filter(|number| number.fract() == 0.0 && number.abs() < 1e15) {
            Some(number) => *value = (number as i64).into(),
            None if value.is_array() => value.as_array_mut().into_iter().flatten().for_each(make_whole),
            None => value.as_object_mut().into_iter().flat_map(|fields| fields.values_mut()).for_each(make_whole),
        }
    }
    serde_json::from_str(text).or_else(|_| {
        let mut value = serde_json::from_str(text).map_err(|error| error.to_string())?;
        make_whole(&mut value);
        serde_path_to_error::deserialize(value).map_err(|error| error.to_string())
    })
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

/// A whole file that is not yet in its place. It is removed if dropped.
pub struct Draft(tempfile::NamedTempFile);

impl Draft {
    /// Writes it beside `path`, creating folders as needed. It takes the permissions of the file that it will replace.
    pub fn new(
        path: &Path,
        durability: Durability,
        fill: impl FnOnce(&mut BufWriter<&File>) -> io::Result<()>,
    ) -> Result<Self> {
        let attempt = || {
            let folder = parent(path);
            fs::create_dir_all(folder)?;
            // Opened by hand so that it gets the usual permissions, not a temporary file's private ones.
            let partial =
                tempfile::Builder::new().prefix(PARTIAL_PREFIX).make_in(folder, |name| File::create_new(name))?;
            if let Ok(replaced) = fs::metadata(path) {
                // Not every kind of disk has permissions.
                let _ = partial.as_file().set_permissions(replaced.permissions());
            }
            let mut writer = BufWriter::new(partial.as_file());
            fill(&mut writer)?;
            writer.flush()?;
            drop(writer);
            if durability == Durability::Synced {
                partial.as_file().sync_data()?;
            }
            Ok(Self(partial))
        };
        attempt().map_err(|cause: io::Error| Error::write(path, cause))
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    /// Replaces `path` in one step.
    pub fn place(self, path: &Path) -> io::Result<()> {
        self.0.persist(path).map(drop).map_err(|failure| failure.error)
    }
}

fn parent(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Writes beside `path` and then renames, creating folders as needed.
pub fn write_with(
    path: &Path,
    durability: Durability,
    fill: impl FnOnce(&mut BufWriter<&File>) -> io::Result<()>,
) -> Result<()> {
    Draft::new(path, durability, fill)?.place(path).map_err(|cause| Error::write(path, cause))?;
    if durability == Durability::Synced {
        sync_names(parent(path));
    }
    Ok(())
}

/// Waits until the disk has the names of the files in `folder`. Windows and some shares can't do that.
pub fn sync_names(folder: &Path) {
    let _ = File::open(folder).and_then(|folder| folder.sync_all());
}

/// [`write()`], and wait for the disk.
pub fn write_synced(path: &Path, bytes: &[u8]) -> Result<()> {
    write_with(path, Durability::Synced, |file| file.write_all(bytes))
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

/// The way from the folder `base` to `path`. Both are absolute.
pub fn relative(path: &Path, base: &Path) -> PathBuf {
    let shared = path.components().zip(base.components()).take_while(|(a, b)| a == b).count();
    let up = base.components().skip(shared).map(|_| Component::ParentDir);
    up.chain(path.components().skip(shared)).collect()
}

/// Nanoseconds since 1970.
pub fn nanos(time: io::Result<SystemTime>) -> Option<u64> {
    Some(time.ok()?.duration_since(UNIX_EPOCH).ok()?.as_nanos() as u64)
}

/// Stays the same while a file is edited or renamed, and differs for one that is made anew.
pub fn identity(about: &fs::Metadata) -> String {
    #[cfg(unix)]
    let inode = std::os::unix::fs::MetadataExt::ino(about);
    #[cfg(not(unix))]
    let inode = 0;
    format!("{}-{inode}", nanos(about.created()).unwrap_or_default())
}

/// Changes whenever a file is written again, even by a copy that preserves its time.
pub fn stamp(about: &fs::Metadata) -> String {
    #[cfg(unix)]
    let changed = {
        use std::os::unix::fs::MetadataExt;
        format!("{}.{}", about.ctime(), about.ctime_nsec())
    };
    #[cfg(not(unix))]
    let changed = "";
    format!("{}-{}-{}-{changed}", about.len(), nanos(about.modified()).unwrap_or_default(), identity(about))
}

pub fn stamp_of(path: &Path) -> Option<String> {
    fs::metadata(path).ok().map(|about| stamp(&about))
}

/// Whether `path` is a plot or a heat map that drceval drew. Those name their software right after the header.
pub fn is_our_picture(path: &Path) -> bool {
    let (mut start, signature) = ([0; 96], b"tEXtSoftware\0drceval");
    has_extension(path, &["png"])
        && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && start.windows(signature.len()).any(|window| window == signature)
}

/// What a folder holds, in order. One that can't be read holds nothing.
pub fn children(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

/// The whole path of the folder that holds `file`, which may be a bare name.
pub fn folder_of(file: &Path) -> PathBuf {
    resolve(&Path::new(".").join(file.with_file_name("")))
}

/// `name`, and then `name-2`, `name-3` and so on.
pub fn numbered(name: &str) -> impl Iterator<Item = String> {
    std::iter::once(name.into()).chain((2..).map(move |number| format!("{name}-{number}")))
}

/// Hashes what is written to it.
pub struct Hashing(XxHash3_64);

impl Hashing {
    /// With all that `source` holds, and how much that was.
    pub fn of(source: impl Read) -> io::Result<(Self, u64)> {
        let mut hashing = Self(XxHash3_64::new());
        io::copy(&mut io::BufReader::with_capacity(1 << 16, source), &mut hashing).map(|length| (hashing, length))
    }

    pub fn hash(&self) -> u64 {
        self.0.finish()
    }
}

impl Write for Hashing {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A hash of a regular file's contents.
pub fn hash(path: &Path) -> io::Result<u64> {
    if !fs::metadata(path)?.is_file() {
        return Err(io::ErrorKind::InvalidInput.into());
    }
    Ok(Hashing::of(File::open(path)?)?.0.hash())
}

/// A hash of a value's JSON, which stays the same from one build to the next.
pub fn digest(value: &impl serde::Serialize) -> u64 {
    XxHash3_64::oneshot(&serde_json::to_vec(value).expect("the value has only text keys"))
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
