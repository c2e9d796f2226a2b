//! Archives: tar, gzipped or not, and ZIP, told apart by their first bytes. Each is read once, and never unpacked.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Seek, Write};
use std::path::{Component, Path, PathBuf};

use bytes::Bytes;
use flate2::Compression;
use flate2::bufread::GzDecoder;
use flate2::write::GzEncoder;
use twox_hash::XxHash3_64;

use super::{Depth, ListedFile, Store};
use crate::files::{self, MB};
use crate::model::graph::MAX_MODEL_BYTES;
use crate::spool::{Held, Spool};
use crate::{Error, Result};

/// The most that an archive may expand to.
const MAX_EXPANDED_BYTES: u64 = 4096 * MB;
const MAX_MEMBERS: usize = 200_000;
/// The largest archive that is fetched from S3, where it has to be held in memory.
pub(super) const MAX_DOWNLOAD_BYTES: u64 = 1024 * MB;

#[derive(Clone, Copy)]
enum Packing {
    Gzip,
    Tar,
    Zip,
}

impl Packing {
    fn of(start: &[u8]) -> Option<Self> {
        match start {
            [0x1f, 0x8b, ..] => Some(Self::Gzip),
            [b'P', b'K', 3 | 5, 4 | 6, ..] => Some(Self::Zip),
            _ => (start.get(257..262) == Some(b"ustar")).then_some(Self::Tar),
        }
    }
}

/// By its name.
pub(crate) fn is_archive(path: &Path) -> bool {
    files::has_extension(path, &["gz", "tgz", "tar", "zip"])
}

/// By its first bytes.
pub(super) fn holds_archive(path: &Path) -> bool {
    let packing = |file| Packing::of(BufReader::new(file).fill_buf().ok()?);
    path.is_file() && std::fs::File::open(path).ok().and_then(packing).is_some()
}

/// Writes the archive that the car loads.
pub(crate) fn write_for_car(out: impl Write, model: &[u8], metadata: &[u8]) -> io::Result<()> {
    let mut archive = tar::Builder::new(GzEncoder::new(out, Compression::fast()));
    for (name, bytes) in [("agent/model.pb", model), ("model_metadata.json", metadata)] {
        let mut header = tar::Header::new_ustar();
        header.set_entry_type(tar::EntryType::Regular);
        header.set_size(bytes.len() as u64);
        header.set_mode(0o644);
        header.set_uid(0);
        header.set_gid(0);
        header.set_mtime(std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs());
        archive.append_data(&mut header, name, bytes)?;
    }
    archive.into_inner()?.finish().map(drop)
}

/// Gzip streams one after another, up to the end or to the zeros that some writers pad with.
struct Inflater<R>(Option<GzDecoder<R>>);

impl<R: BufRead> Read for Inflater<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(stream) = &mut self.0 {
            match stream.read(buffer)? {
                0 if !buffer.is_empty() => {
                    let goes_on = stream.get_mut().fill_buf()?.first().is_some_and(|&byte| byte != 0);
                    self.0 = self.0.take().filter(|_| goes_on).map(|done| GzDecoder::new(done.into_inner()));
                }
                count => return Ok(count),
            }
        }
        Ok(0)
    }
}

#[derive(Clone)]
struct Member {
    size: u64,
    stamp: String,
    written_ns: u64,
    /// `None` for a kind of file that is never read, or a link that leads nowhere.
    held: Option<Held>,
}

pub(super) struct Archive {
    location: String,
    members: BTreeMap<PathBuf, Member>,
    spool: Spool,
    expanded: u64,
    with_ckpt: bool,
}

/// A member's path, which can't lead out of the archive.
fn key_of(path: &Path) -> PathBuf {
    let mut key = PathBuf::new();
    for part in path.components() {
        match part {
            Component::Normal(name) => key.push(name),
            Component::ParentDir => drop(key.pop()),
            _ => {}
        }
    }
    key
}

impl Archive {
    pub(super) fn open(packed: impl Read + Seek, location: String, with_ckpt: bool) -> Result<Self> {
        let mut archive = Self { location, members: BTreeMap::new(), spool: Spool::default(), expanded: 0, with_ckpt };
        let mut packed = BufReader::with_capacity(1 << 18, packed);
        let start = packed.fill_buf().map_err(|cause| archive.damaged(cause))?;
        files::refuse_pointer(&archive.location, start)?;
        match Packing::of(start) {
            Some(Packing::Gzip) => archive.read_tar(Inflater(Some(GzDecoder::new(packed))))?,
            Some(Packing::Tar) => archive.read_tar(packed)?,
            Some(Packing::Zip) => archive.read_zip(packed)?,
            None => return Err(archive.damaged("it is not gzip, tar or ZIP")),
        }
        Ok(archive)
    }

    fn damaged(&self, cause: impl ToString) -> Error {
        let cause: String = cause.to_string().chars().take_while(|letter| !letter.is_control()).take(80).collect();
        Error::input(&self.location, format!("is not a whole archive ({cause}); download it again"))
    }

    fn too_big(&self) -> Error {
        let limit = MAX_EXPANDED_BYTES / MB;
        Error::input(
            &self.location,
            format!("expands past the limit of {limit} MB or {MAX_MEMBERS} files; unpack it and score the folder"),
        )
    }

    fn add(&mut self, key: PathBuf, size: u64, written_s: u64, contents: impl Read) -> Result<()> {
        self.expanded = self.expanded.saturating_add(size);
        if self.expanded > MAX_EXPANDED_BYTES || self.members.len() >= MAX_MEMBERS {
            return Err(self.too_big());
        }
        let mut member =
            Member { size, stamp: String::new(), written_ns: written_s.saturating_mul(1_000_000_000), held: None };
        // The first trace shows which simulator trained the run.
        let is_bulk = files::has_extension(&key, &["csv", "mp4", "pkl"]) && !key.ends_with("0-iteration.csv")
            || files::name(&key).contains(".ckpt.") && !self.with_ckpt;
        if size <= MAX_MODEL_BYTES && (!is_bulk || super::Format::of(&key).is_some()) {
            // Reading past its end has its checksum verified.
            let mut bytes = Vec::with_capacity(size as usize + 1);
            contents.take(size + 1).read_to_end(&mut bytes).map_err(|cause| self.damaged(cause))?;
            if bytes.len() as u64 != size {
                return Err(self.damaged("a file in it is cut short"));
            }
            // Times in an archive are often all the same, so they can't vouch for contents.
            member.stamp = format!("{:x}", XxHash3_64::oneshot(&bytes));
            member.held = Some(self.spool.put(bytes.into())?);
        }
        self.members.insert(key, member);
        Ok(())
    }

    fn read_tar(&mut self, stream: impl Read) -> Result<()> {
        let (mut tar, mut links) = (tar::Archive::new(stream.take(MAX_EXPANDED_BYTES + 1)), Vec::new());
        for entry in tar.entries().map_err(|cause| self.damaged(cause))? {
            let entry = entry.map_err(|cause| self.damaged(cause))?;
            let (key, kind) =
                (key_of(&entry.path().map_err(|cause| self.damaged(cause))?), entry.header().entry_type());
            match entry.link_name().ok().flatten() {
                _ if links.len() >= MAX_MEMBERS => return Err(self.too_big()),
                Some(target) if kind.is_hard_link() => links.push((key_of(&target), key)),
                Some(target) if kind.is_symlink() => links.push((key_of(&key.with_file_name("").join(target)), key)),
                _ if kind.is_file() || kind.is_gnu_sparse() || kind.is_contiguous() => {
                    self.add(key, entry.size(), entry.header().mtime().unwrap_or_default(), entry)?;
                }
                _ => {}
            }
        }
        // Reading to the end verifies the checksum, without which damaged weights would pass unseen.
        let mut rest = tar.into_inner();
        io::copy(&mut rest, &mut io::sink()).map_err(|cause| self.damaged(cause))?;
        for (target, key) in links {
            let broken = Member { size: 0, stamp: String::new(), written_ns: 0, held: None };
            self.members.insert(key, self.members.get(&target).cloned().unwrap_or(broken));
        }
        if rest.limit() == 0 { Err(self.too_big()) } else { Ok(()) }
    }

    fn read_zip(&mut self, packed: impl Read + Seek) -> Result<()> {
        let mut zip = zip::ZipArchive::new(packed).map_err(|cause| self.damaged(cause))?;
        for at in 0..zip.len() {
            let entry = zip.by_index(at).map_err(|cause| match cause {
                zip::result::ZipError::Io(cause) => self.damaged(cause),
                other => Error::input(
                    &self.location,
                    format!("is a ZIP file that can't be read here ({other}); unzip it and score the folder"),
                ),
            })?;
            if entry.is_file() {
                let name = String::from_utf8_lossy(entry.name_raw()).replace('\\', "/");
                self.add(key_of(name.as_ref()), entry.size(), 0, entry)?;
            }
        }
        Ok(())
    }
}

impl Store for Archive {
    fn list(&self, folder: &Path, depth: Depth) -> Result<Vec<ListedFile>> {
        let inside =
            |key: &Path| if depth == Depth::Tree { key.starts_with(folder) } else { key.parent() == Some(folder) };
        let entry = |(key, member): (&PathBuf, &Member)| ListedFile {
            key: key.clone(),
            size: member.size,
            stamp: member.stamp.clone(),
            identity: String::new(),
            written_ns: member.written_ns,
        };
        Ok(self.members.iter().filter(|(key, _)| inside(key)).map(entry).collect())
    }

    fn read(&self, key: &Path, limit: u64) -> Result<Bytes> {
        let member = self.members.get(key).ok_or_else(|| Error::Missing { file: self.locate(key) })?;
        files::check_size(self.locate(key), member.size, limit)?;
        self.spool.get(member.held.as_ref().ok_or_else(|| Error::Missing { file: self.locate(key) })?)
    }

    fn locate(&self, key: &Path) -> String {
        format!("{}/{}", self.location, key.display()).trim_end_matches('/').into()
    }
}
