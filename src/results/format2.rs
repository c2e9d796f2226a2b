//! Reads what is different in a folder of format 2, which release 0.2.0 wrote.
//!
//! Each file names its own format, and is upgraded when it is next written. So an upgrade has no moment at which a
//! kill could leave the folder unreadable.

use std::path::Path;

use serde::Deserialize;

use super::contents::Contents;
use super::ledger::Ledger;
use super::{names, read_back};
use crate::source::{Direction, Origin, OwnTrack, Sourced};

#[derive(Deserialize)]
struct OldLedger {
    runs: Vec<OldRun>,
}

#[derive(Deserialize)]
struct OldRun {
    params: Option<OldSettings>,
}

#[derive(Deserialize)]
struct OldSettings {
    source: String,
    world: Option<String>,
    reverse: bool,
    alternate: bool,
    classic: Option<bool>,
}

/// Fills in each run's settings, from the `json` that `ledger` was read from.
pub(super) fn add_settings(ledger: &mut Ledger, json: &[u8]) {
    let old = serde_json::from_slice::<OldLedger>(json).map(|old| old.runs).unwrap_or_default();
    for (run, old) in ledger.runs.iter_mut().zip(old).filter_map(|(run, old)| Some((run, old.params?))) {
        let direction = [Direction::Forward, Direction::Reverse, Direction::Both]
            [if old.alternate { 2 } else { old.reverse.into() }];
        let from_file = Sourced::new((), Origin::Run, Some(&old.source));
        run.settings.tracks = old.world.map(|name| from_file.with(vec![OwnTrack { name, clockwise: None, direction }]));
        run.settings.classic = old.classic.map(|classic| from_file.with(classic));
    }
}

/// What its table holds was not on record, so it is taken from the table.
pub(super) fn contents(results: &Path) -> Option<Contents> {
    let summary = read_back::read_summary(&results.join(names::SUMMARY)).ok()?;
    Some(Contents::of(&summary))
}
