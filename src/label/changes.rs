//! Saves the page's changes into the file as it is now, whatever else has been done to it meanwhile.

use std::path::Path;

use serde::Deserialize;

use crate::frames::sheet::Sheet;
use crate::policy::Axis;
use crate::{Error, Result};

const ATTEMPTS: usize = 5;

#[derive(Deserialize)]
pub(super) struct Change {
    image: String,
    /// The label that the page was showing.
    was: Option<String>,
    label: Option<String>,
}

pub(super) fn open(table: &Path) -> Result<Sheet> {
    if !table.exists() {
        return Err(Error::input(table.display(), "is gone; put it back, or start drceval label again for a new one"));
    }
    Sheet::open(table)
}

/// Returns the frames that were left alone, because their row is gone or has been given another label by hand.
pub(super) fn save(table: &Path, changes: &[Change]) -> Result<Vec<String>> {
    for _ in 0..ATTEMPTS {
        let sheet = open(table)?;
        let (mut current, mut conflicts) =
            (Vec::from_iter(sheet.samples.iter().map(|sample| sample.steer)), Vec::new());
        for Change { image, was, label } in changes {
            let [was, label] = [was, label].map(|word| Axis::Steer.parse(word.as_deref()?));
            let rows = Vec::from_iter((0..current.len()).filter(|&at| sheet.samples[at].image == *image));
            match rows.first() {
                Some(&first) if [was, label].contains(&current[first]) => {
                    rows.iter().for_each(|&at| current[at] = label)
                }
                _ => conflicts.push(image.clone()),
            }
        }
        let edits =
            Vec::from_iter(current.into_iter().enumerate().filter(|&(at, label)| label != sheet.samples[at].steer));
        if edits.is_empty() || sheet.save(&edits, &[])? {
            return Ok(conflicts);
        }
    }
    Err(Error::input(table.display(), "keeps being changed by another program; close that"))
}
