//! The `.tar.gz` that the car and the console use. Members are read into memory, never unpacked.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Component, Path, PathBuf};

use bytes::{Buf, Bytes};
use flate2::Compression;
use flate2::read::MultiGzDecoder;
use flate2::write::GzEncoder;
use twox_hash::XxHash3_64;

use super::{Depth, ListedFile, Store};
use crate::files::{self, MB};
use crate::{Error, Result};

/// The most that an archive may expand to.
const MAX_EXPANDED_BYTES: u64 = 4096 * MB;
const MAX_MEMBERS: usize = 200_000;
/// The largest archive that is fetched from S3, where it has to be held in memory.
pub(super) const MAX_DOWNLOAD_BYTES: u64 = 1024 * MB;
/// Members are kept from the first pass up to this much. Later ones are inflated again when read.
const CACHE_BYTES: u64 = 128 * MB;

pub fn is_archive(path: &Path) -> bool {
    files::has_extension(path, &["gz", "tgz"])
}

/// Writes the archive that the car loads.
pub fn write_for_car(out: impl Write, model: &[u8], metadata: &[u8]) -> io::Result<()> {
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

pub(super) enum Packed {
    File(PathBuf),
    Memory(Bytes),
}

impl Packed {
    fn inflate(&self) -> io::Result<impl Read> {
        let packed: Box<dyn Read> = match self {
            Self::File(path) => Box::new(File::open(path)?),
            Self::Memory(bytes) => Box::new(bytes.clone().reader()),
        };
        Ok(MultiGzDecoder::new(packed))
    }
}

struct Member {
    offset: u64,
    size: u64,
    stamp: String,
    written_ns: u64,
    bytes: Option<Bytes>,
}

pub(super) struct Archive {
    packed: Packed,
    location: String,
    members: BTreeMap<PathBuf, Member>,
}

fn damaged(location: &str, cause: io::Error) -> Error {
    let cause: String = cause.to_string().chars().take_while(|letter| !letter.is_control()).take(80).collect();
    Error::input(location, format!("is not a whole .tar.gz archive ({cause}); download it again"))
}

impl Archive {
    pub fn open(packed: Packed, location: String) -> Result<Self> {
        let failed = |cause| damaged(&location, cause);
        let too_big = || {
            let limit = MAX_EXPANDED_BYTES / MB;
            let problem =
                format!("expands past the limit of {limit} MB or {MAX_MEMBERS} files; unpack it and score the folder");
            Error::input(&location, problem)
        };
        let mut tar = tar::Archive::new(packed.inflate().map_err(failed)?.take(MAX_EXPANDED_BYTES + 1));
        let (mut members, mut cached) = (BTreeMap::new(), 0);
        for (number, entry) in tar.entries().map_err(failed)?.enumerate() {
            let mut entry = entry.map_err(failed)?;
            let (offset, size) = (entry.raw_file_position(), entry.size());
            if offset.saturating_add(size) > MAX_EXPANDED_BYTES || number >= MAX_MEMBERS {
                return Err(too_big());
            }
            if !entry.header().entry_type().is_file() {
                continue;
            }
            let path = entry.path().map_err(failed)?;
            let key: PathBuf = path.components().filter(|part| matches!(part, Component::Normal(_))).collect();
            if super::Format::of(&key).is_some() {
                files::check_size(format!("{location}/{}", key.display()), size, crate::model::graph::MAX_MODEL_BYTES)?;
            }
            let mut bytes = None;
            if files::has_extension(&key, &["pb", "onnx", "json"]) && cached + size <= CACHE_BYTES {
                cached += size;
                bytes = Some(read_exactly(&mut entry, size).map_err(failed)?);
            }
            // Times in an archive are often all the same, so they can't vouch for contents.
            let stamp = bytes.as_deref().map(|bytes| format!("{:x}", XxHash3_64::oneshot(bytes))).unwrap_or_default();
            let written_ns = entry.header().mtime().unwrap_or_default().saturating_mul(1_000_000_000);
            members.insert(key, Member { offset, size, stamp, written_ns, bytes });
        }
        // Reading to the end verifies the checksum, without which damaged weights would pass unseen.
        let mut rest = tar.into_inner();
        io::copy(&mut rest, &mut io::sink()).map_err(failed)?;
        if rest.limit() == 0 {
            return Err(too_big());
        }
        drop(rest);
        Ok(Self { packed, location, members })
    }
}

fn read_exactly(reader: &mut impl Read, size: u64) -> io::Result<Bytes> {
    let mut bytes = vec![0; size as usize];
    reader.read_exact(&mut bytes).map(|()| bytes.into())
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
        let inflate_again = || {
            let mut stream = self.packed.inflate()?;
            io::copy(&mut stream.by_ref().take(member.offset), &mut io::sink())?;
            read_exactly(&mut stream, member.size)
        };
        member.bytes.clone().map_or_else(inflate_again, Ok).map_err(|cause| damaged(&self.location, cause))
    }

    fn locate(&self, key: &Path) -> String {
        format!("{}/{}", self.location, key.display()).trim_end_matches('/').into()
    }
}
