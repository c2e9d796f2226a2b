//! The two forms of a file in `.drceval/`. Both name their format, and are on the disk once written.

use std::io::Write;
use std::path::Path;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;

use crate::files::{self, Draft, Durability, MB};
use crate::{Error, Result};

/// Of the JSON files. Those of format 2 differ only in the keys that `format2` reads.
const FORMAT: u8 = 3;
const BINARY_FORMAT: u8 = 2;
const MAX_BYTES: u64 = 4096 * MB;

pub(super) fn bytes_of(path: &Path) -> Result<Option<Vec<u8>>> {
    match files::read(path, MAX_BYTES) {
        Err(Error::Missing { .. }) => Ok(None),
        other => other.map(Some),
    }
}

/// The format, a checksum, and the value in postcard's encoding.
pub(super) fn encode(value: &impl Serialize) -> Vec<u8> {
    let body = postcard::to_stdvec(value).expect("a record has only lists of known length");
    [&[BINARY_FORMAT][..], &XxHash3_64::oneshot(&body).to_le_bytes(), &body].concat()
}

pub(super) fn write(path: &Path, value: &impl Serialize) -> Result<()> {
    files::write_synced(path, &encode(value))
}

/// For one of many in a folder. Its name is on the disk only after [`files::sync_names`].
pub(super) fn write_one_of_many(path: &Path, value: &impl Serialize) -> Result<()> {
    let draft = Draft::new(path, Durability::Synced, |file| file.write_all(&encode(value)))?;
    draft.place(path).map_err(|cause| Error::write(path, cause))
}

/// A checksum and then a value. `None` if it is cut short or changed.
pub(super) fn decode_checked<T: DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    let (checksum, body) = bytes.split_first_chunk()?;
    (u64::from_le_bytes(*checksum) == XxHash3_64::oneshot(body)).then(|| postcard::from_bytes(body).ok())?
}

/// `None` only if there is no such file.
pub(super) fn read<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let Some(bytes) = bytes_of(path)? else { return Ok(None) };
    let value = bytes.strip_prefix(&[BINARY_FORMAT]).and_then(decode_checked);
    value.map(Some).ok_or_else(|| Error::input(path.display(), "is damaged"))
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    format: u8,
    #[serde(flatten)]
    value: T,
}

pub(super) fn write_json(path: &Path, value: &impl Serialize) -> Result<()> {
    let json = serde_json::to_vec(&Versioned { format: FORMAT, value }).map_err(|cause| Error::write(path, cause))?;
    files::write_synced(path, &json)
}

pub(super) fn format_of(json: &[u8]) -> Option<u8> {
    #[derive(Deserialize)]
    struct Header {
        format: u8,
    }
    serde_json::from_slice::<Header>(json).ok().map(|header| header.format)
}

pub(super) fn unreadable(path: &Path) -> Error {
    let problem = "is damaged or from a newer drceval; nothing was changed, so restore it or choose another folder";
    Error::input(path.display(), problem)
}

/// `None` only if there is no such file.
pub(super) fn read_json<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    bytes_of(path)?.map(|json| parse_json(path, &json)).transpose()
}

pub(super) fn parse_json<T: DeserializeOwned>(path: &Path, json: &[u8]) -> Result<T> {
    match (format_of(json), serde_json::from_slice(json)) {
        (Some(2..=FORMAT), Ok(value)) => Ok(value),
        _ => Err(unreadable(path)),
    }
}
