//! Finds a run's checkpoints and fetches them, from a folder, an archive or S3. Nothing here writes to a source.

pub(crate) mod archive;
mod folder;
mod layout;
mod s3;
pub(crate) mod trainer;

use std::path::{Path, PathBuf};

use bytes::Bytes;

pub use self::layout::{Checkpoint, Run};
pub(crate) use self::layout::{Format, step_of, weight_names};
pub use self::s3::S3Options;
pub use self::trainer::settings::{Direction, Origin, Shell, Sourced};
pub(crate) use self::trainer::settings::{OwnTrack, RunSettings};
pub(crate) use self::trainer::traffic::{OwnObjects, OwnTraffic};
use crate::{Error, Result, files};

/// A file in a [`Store`].
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub(crate) struct ListedFile {
    pub key: PathBuf,
    pub size: u64,
    /// Changes whenever the file is written again.
    pub stamp: String,
    /// Differs for a file that was deleted and made anew. Empty in an archive.
    pub identity: String,
    /// When it was last written, in nanoseconds since 1970 by its own store's clock.
    pub written_ns: u64,
}

impl ListedFile {
    pub(crate) fn name(&self) -> String {
        files::name(&self.key)
    }

    /// Whether it is the kind of file that says what a run's outputs mean.
    pub(crate) fn is_description(&self) -> bool {
        ["model_metadata.json", "policy.json"].contains(&self.name().as_str())
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Depth {
    Children,
    Tree,
}

trait Store: Send + Sync {
    /// The files in `folder`. A folder that is not there has none.
    fn list(&self, folder: &Path, depth: Depth) -> Result<Vec<ListedFile>>;

    /// Fails with [`Error::Missing`] if there is no such file.
    fn read(&self, key: &Path, limit: u64) -> Result<Bytes>;

    /// The full path or URL, as a user would write it.
    fn locate(&self, key: &Path) -> String;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Folder,
    Archive,
    S3,
}

/// What the user named with `--model`.
pub struct Source {
    store: Box<dyn Store>,
    kind: Kind,
    /// The folder to search.
    root: PathBuf,
    /// Set when one checkpoint was named.
    file: Option<PathBuf>,
    /// Names a run that lies at the top of an archive or a bucket.
    title: String,
}

impl Source {
    /// Opens a checkpoint, a folder, an archive, a path inside one, or an `s3://` address. A folder need not exist yet.
    pub fn open(location: &Path, s3: &S3Options) -> Result<Self> {
        Self::open_with(location, s3, false)
    }

    /// The same, but an archive's `.ckpt` files can be read too, which takes room.
    pub(crate) fn open_whole(location: &Path, s3: &S3Options) -> Result<Self> {
        Self::open_with(location, s3, true)
    }

    fn open_with(location: &Path, s3: &S3Options, with_ckpt: bool) -> Result<Self> {
        if let Some(address) = location.to_str().and_then(|text| text.strip_prefix("s3://")) {
            let (bucket, prefix) = address.split_once('/').unwrap_or((address, ""));
            let (store, key) = (s3::S3::connect(bucket, s3)?, PathBuf::from(prefix.trim_matches('/')));
            if let Some(outer) = key.ancestors().filter(|outer| archive::is_archive(outer)).last() {
                let packed = std::io::Cursor::new(store.read(outer, archive::MAX_DOWNLOAD_BYTES)?);
                return Ok(Self::archive(archive::Archive::open(packed, store.locate(outer), with_ckpt)?, outer, &key));
            }
            let is_file = Format::of(&key).is_some();
            return Ok(Self::new(Box::new(store), Kind::S3, key, is_file, bucket.into()));
        }
        let is_packed = |path: &&Path| path.is_file() && archive::is_archive(path) || archive::holds_archive(path);
        if let Some(outer) = location.ancestors().find(is_packed).filter(|outer| Format::of(outer).is_none()) {
            let packed = std::fs::File::open(outer).map_err(|cause| Error::read(outer, cause))?;
            return Ok(Self::archive(
                archive::Archive::open(packed, resolve_folder(outer).display().to_string(), with_ckpt)?,
                outer,
                location,
            ));
        }
        if location.is_dir() || !location.exists() && Format::of(location).is_none() && !archive::is_archive(location) {
            folder::refuse_minio_object(location)?;
            return Ok(Self::new(
                Box::new(folder::Folder),
                Kind::Folder,
                files::resolve(location),
                false,
                "run".into(),
            ));
        }
        std::fs::metadata(location).map_err(|cause| Error::read(location, cause))?;
        let path = resolve_folder(location);
        if Format::of(&path).is_none() {
            let problem = match files::name(&path).contains(".ckpt") {
                true => layout::CKPT_ADVICE,
                false => {
                    "is not a model that drceval reads; give a .pb or .onnx file, an archive, a folder or an s3:// address"
                }
            };
            return Err(Error::input(location.display(), problem));
        }
        Ok(Self::new(Box::new(folder::Folder), Kind::Folder, path, true, "run".into()))
    }

    fn new(store: Box<dyn Store>, kind: Kind, key: PathBuf, is_file: bool, title: String) -> Self {
        match key.parent() {
            Some(folder) if is_file => Self { store, kind, root: folder.into(), file: Some(key), title },
            _ => Self { store, kind, root: key, file: None, title },
        }
    }

    /// `named` is the archive's `path`, or a path that goes on inside it.
    fn archive(archive: archive::Archive, path: &Path, named: &Path) -> Self {
        let title = [".zip", ".tgz", ".gz", ".tar"]
            .iter()
            .fold(files::name(path), |name, ending| name.trim_end_matches(ending).into());
        let inside = named.strip_prefix(path).unwrap_or(named).to_owned();
        let is_file = Format::of(&inside).is_some();
        Self::new(Box::new(archive), Kind::Archive, inside, is_file, title)
    }

    pub(crate) fn kind(&self) -> Kind {
        self.kind
    }

    pub(crate) fn is_one_checkpoint(&self) -> bool {
        self.file.is_some()
    }

    /// The folder on this machine that was named, or that holds the named checkpoint.
    pub(crate) fn local_folder(&self) -> Option<&Path> {
        (self.kind == Kind::Folder).then_some(&self.root)
    }

    pub(crate) fn locate(&self, key: &Path) -> String {
        self.store.locate(key)
    }

    /// The key of the folder that is searched.
    pub(crate) fn root(&self) -> &Path {
        &self.root
    }

    /// The folder that is searched, as a path or URL.
    pub(crate) fn location(&self) -> String {
        self.locate(&self.root)
    }

    pub(crate) fn read(&self, key: &Path, limit: u64) -> Result<Bytes> {
        let bytes = self.store.read(key, limit)?;
        files::refuse_pointer(self.locate(key), &bytes).map(|()| bytes)
    }

    /// The files directly inside `folder`.
    pub(crate) fn list(&self, folder: &Path) -> Result<Vec<ListedFile>> {
        self.store.list(folder, Depth::Children)
    }

    /// Finds the one run that is there now.
    pub fn find_run(&self) -> Result<Run> {
        let top = self.list(&self.root)?;
        if let Some(named) = &self.file {
            return Run::of_file(self, named, top);
        }
        if layout::is_numbered(&top) {
            return Run::in_folder(self, &self.root, top);
        }
        if self.local_folder().is_some_and(|folder| !folder.exists()) {
            return Err(Error::Missing { file: self.location() });
        }
        Run::in_tree(self, self.store.list(&self.root, Depth::Tree)?)
    }

    /// Looks again at a run found earlier. While it stays where it was, this lists only its own folder.
    pub(crate) fn refresh(&self, run: &Run) -> Result<Run> {
        match Run::in_folder(self, &run.folder, self.list(&run.folder)?) {
            Err(Error::NoCheckpoints { .. }) => self.find_run(),
            found => found,
        }
    }

    /// Names the run that is, or will be, in `folder`, after the nearest folder whose name says something.
    pub(crate) fn name_of(&self, folder: &Path) -> String {
        telling_name(folder).unwrap_or_else(|| self.title.clone())
    }

    /// The file or folder that was named, as a path or URL.
    pub(crate) fn named(&self) -> String {
        self.locate(self.file.as_ref().unwrap_or(&self.root))
    }
}

/// The file's own name is left alone, since a link's may be what carries the step.
fn resolve_folder(file: &Path) -> PathBuf {
    files::folder_of(file).join(file.file_name().unwrap_or_default())
}

/// The name of the nearest folder that is not called what every run's is.
pub(crate) fn telling_name(folder: &Path) -> Option<String> {
    let generic = ["model", "agent", "sagemaker-artifacts"];
    folder.ancestors().map(files::name).find(|name| !name.is_empty() && !generic.contains(&name.as_str()))
}

/// The most that a store's clock is taken to differ from this machine's. S3 itself allows no more.
pub(crate) const CLOCK_SKEW_NS: u64 = 15 * 60 * 1_000_000_000;

pub(crate) fn now_ns() -> u64 {
    files::nanos(Ok(std::time::SystemTime::now())).unwrap_or_default()
}
