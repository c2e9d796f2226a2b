//! Adds to the end of a published file, in a way that can be taken back if the process is killed half-way.

use std::fs::{File, OpenOptions};
use std::io::{self, Read, Write};
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::files::Hashing;

/// A file as it was, and how long it is to become.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Append {
    hash: u64,
    from: u64,
    to: u64,
}

impl Append {
    /// Also gives the hash that the file will have. `None` unless it has `hash` now.
    pub(super) fn plan(path: &Path, hash: u64, added: &[u8]) -> Option<(Self, u64)> {
        let (mut hashing, from) = Hashing::of(File::open(path).ok()?).ok().filter(|(found, _)| found.hash() == hash)?;
        hashing.write_all(added).ok()?;
        Some((Self { hash, from, to: from + added.len() as u64 }, hashing.hash()))
    }

    pub(super) fn append(self, path: &Path, added: &[u8]) -> io::Result<()> {
        let mut file = OpenOptions::new().append(true).open(path)?;
        file.write_all(added).and_then(|()| file.sync_data()).inspect_err(|_| self.undo_if_torn(path))
    }

    /// If that fails, the file is later found not to be as it was written, and the user is told.
    pub(super) fn undo_if_torn(self, path: &Path) {
        let Ok(file) = OpenOptions::new().read(true).write(true).open(path) else { return };
        let is_torn = file.metadata().is_ok_and(|about| (self.from + 1..self.to).contains(&about.len()));
        if is_torn && Hashing::of((&file).take(self.from)).is_ok_and(|(found, _)| found.hash() == self.hash) {
            let _ = file.set_len(self.from);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_half_finished_addition_is_taken_back() {
        let folder = tempfile::tempdir().unwrap();
        let path = &folder.path().join("table");
        std::fs::write(path, "a\n").unwrap();
        let (append, after) = Append::plan(path, crate::files::hash(path).unwrap(), b"bcd\n").unwrap();
        append.append(path, b"bcd\n").unwrap();
        assert_eq!(crate::files::hash(path).unwrap(), after);
        for (found, left) in [("a\nbcd\n", "a\nbcd\n"), ("a\nbc", "a\n"), ("x\nbc", "x\nbc")] {
            std::fs::write(path, found).unwrap();
            append.undo_if_torn(path);
            assert_eq!(std::fs::read_to_string(path).unwrap(), left);
        }
    }
}
