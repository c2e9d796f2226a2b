//! Lets a report have a race's laps again. It keeps a list of them, and the laps themselves are in the results folder.

use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::frames::quoted;
use crate::metrics::summary::Summary;
use crate::race::{SavedSheet, Sheet, Worlds};
use crate::results::{names, saved_laps};
use crate::{Error, Result, distinct, files};

/// Beside the two leaders, this many are listed from all down the ranking, for a reward function to be tried on.
const OTHERS: usize = 6;

#[derive(Serialize, Deserialize)]
struct SavedEntrant {
    name: String,
    fingerprint: String,
    sheet: SavedSheet,
}

#[derive(Serialize, Deserialize)]
pub(super) struct SavedField {
    /// The pick's metadata.
    pub description: String,
    /// The pick first, then any runner-up, and then others and the leaders' other speeds.
    entrants: Vec<SavedEntrant>,
}

/// The places of the rows that have laps, the best first. `sheets` has one for each row.
pub(super) fn driven(summary: &Summary, sheets: &[&Sheet]) -> Vec<usize> {
    summary.order().into_iter().filter(|&at| sheets.get(at).is_some_and(|sheet| sheet.times.laps() > 0)).collect()
}

/// Their names and sheets.
pub(super) fn field<'a>(summary: &'a Summary, sheets: &[&'a Sheet]) -> Vec<(&'a str, &'a Sheet)> {
    driven(summary, sheets).into_iter().map(|at| (summary.checkpoints[at].checkpoint.as_str(), sheets[at])).collect()
}

impl SavedField {
    /// The file's name and contents. `descriptions` has each row's metadata.
    pub(super) fn file(summary: &Summary, sheets: &[&Sheet], descriptions: &[&[u8]]) -> Option<(String, Vec<u8>)> {
        let driven = driven(summary, sheets);
        let (leaders, rest) = driven.split_at(driven.len().min(2));
        let listed =
            leaders.iter().chain(rest.iter().step_by(rest.len().div_ceil(OTHERS).max(1))).map(|&at| (at, sheets[at]));
        let other_speeds = leaders.iter().flat_map(|&at| sheets[at].other_speeds.iter().map(move |sheet| (at, sheet)));
        let entrant = |(at, sheet): (usize, &Sheet)| {
            let row = &summary.checkpoints[at];
            SavedEntrant {
                name: row.checkpoint.clone(),
                fingerprint: row.fingerprint.clone(),
                sheet: SavedSheet::of(sheet),
            }
        };
        let description = files::text(descriptions[*driven.first()?]).into();
        let saved = Self { description, entrants: listed.chain(other_speeds).map(entrant).collect() };
        Some((names::FIELD.into(), serde_json::to_vec(&saved).ok()?))
    }

    /// From beside the `summary` in `folder`.
    pub(super) fn read(folder: &Path, summary: &Summary) -> Result<Self> {
        let path = folder.join(names::FIELD);
        let saved =
            files::read(&path, 64 * files::MB).ok().and_then(|bytes| serde_json::from_slice::<Self>(&bytes).ok());
        let is_picks =
            |first: &SavedEntrant| summary.pick().is_some_and(|(row, _)| row.fingerprint == first.fingerprint);
        let problem = "has no list of this table's laps; run the race again, which drives no lap that it has saved";
        saved
            .filter(|saved| saved.entrants.first().is_some_and(is_picks))
            .ok_or_else(|| Error::input(folder.display(), problem))
    }

    /// The first `most` entrants' names and sheets.
    pub(super) fn sheets(&self, folder: &Path, most: usize) -> Result<Vec<(&str, Sheet)>> {
        let mut worlds = Worlds::default();
        let mut open = |SavedEntrant { fingerprint, sheet, .. }: &SavedEntrant| {
            sheet.open(&mut worlds, |course| saved_laps(folder, course, sheet.controls, fingerprint))
        };
        self.entrants.iter().take(most).map(|entrant| Ok((entrant.name.as_str(), open(entrant)?))).collect()
    }

    /// The options that name the race's tracks again.
    pub(super) fn track_options(&self) -> Vec<String> {
        let addresses = || self.entrants[0].sheet.addresses();
        let tracks = addresses().map(|address| format!("--track {}", quoted(address.wanted.as_ref())));
        let worlds =
            addresses().filter_map(|address| Some(format!("--worlds {}", quoted(address.worlds.as_ref()?.as_ref()))));
        distinct(tracks.chain(worlds))
    }
}
