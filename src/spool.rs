//! Holds many blocks of bytes in bounded memory. Those that don't fit go to a file that has no name.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::sync::Mutex;

use bytes::Bytes;

use crate::files::MB;
use crate::{Error, Result};

const MEMORY_BYTES: u64 = 128 * MB;

#[derive(Clone)]
pub(crate) enum Held {
    InMemory(Bytes),
    OnDisk { offset: u64, size: usize },
}

/// How much is in memory, and the file with the rest.
#[derive(Default)]
pub(crate) struct Spool(Mutex<(u64, Option<File>)>);

fn failed(cause: io::Error) -> Error {
    let file = format!("a temporary file in {} (set by TMPDIR)", std::env::temp_dir().display());
    Error::Write { file, cause: cause.to_string() }
}

impl Spool {
    pub(crate) fn put(&self, bytes: Bytes) -> Result<Held> {
        let (in_memory, file) = &mut *self.0.lock().expect("no holder panics");
        if *in_memory + bytes.len() as u64 <= MEMORY_BYTES {
            *in_memory += bytes.len() as u64;
            return Ok(Held::InMemory(bytes));
        }
        let file = match file {
            Some(file) => file,
            None => file.insert(tempfile::tempfile().map_err(failed)?),
        };
        let offset = file.seek(SeekFrom::End(0)).map_err(failed)?;
        file.write_all(&bytes).map_err(failed)?;
        Ok(Held::OnDisk { offset, size: bytes.len() })
    }

    pub(crate) fn get(&self, held: &Held) -> Result<Bytes> {
        let (offset, size) = match *held {
            Held::InMemory(ref bytes) => return Ok(bytes.clone()),
            Held::OnDisk { offset, size } => (offset, size),
        };
        let (mut bytes, state) = (Vec::with_capacity(size), self.0.lock().expect("no holder panics"));
        if let Some(mut file) = state.1.as_ref() {
            file.seek(SeekFrom::Start(offset))
                .and_then(|_| file.take(size as u64).read_to_end(&mut bytes))
                .map_err(failed)?;
        }
        Ok(bytes.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_come_back_from_memory_and_from_disk_in_any_order() {
        let (spool, block) =
            (Spool::default(), |number: u8| Bytes::from(vec![number; 30 * MB as usize + usize::from(number)]));
        let held: Vec<Held> = (0..7).map(|number| spool.put(block(number)).unwrap()).collect();
        assert!(matches!(held[3..5], [Held::InMemory(_), Held::OnDisk { .. }]));
        assert!([6, 0, 4, 5].iter().all(|&number| spool.get(&held[usize::from(number)]).unwrap() == block(number)));
    }
}
