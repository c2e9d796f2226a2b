//! Upgrades a folder of format 1, which release 0.1.0 wrote.
//!
//! New files are written beside the old ones, and replacing the ledger is the one step that switches over. An upgrade
//! that is cut short therefore starts again from the old files, which are whole.

use std::fs;
use std::path::Path;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::ledger::{self, Ledger};
use super::publish::Publisher;
use super::{SavedCheckpoint, SavedRun, StillsRecords, names, read_back, record_file};
use crate::evaluate::stills::StillsRecord;
use crate::files::{self, RESULTS_MARKER};
use crate::model::dialect::policy_file::PolicyFile;
use crate::model::{Setup, Wiring};
use crate::output::csv;
use crate::policy::PolicySpec;
use crate::source::trainer::TrainerLog;
use crate::{Error, Result};

const OUTPUTS: &str = "outputs";
const INDEX: &str = "frames";

#[derive(Deserialize)]
struct OldLedger {
    runs: Vec<OldRun>,
}

#[derive(Deserialize)]
struct OldRun {
    id: String,
    /// Such as `/runs/a/model_#`.
    origin: String,
    setup: OldSetup,
    entries: Vec<OldCheckpoint>,
    simulated: TrainerLog,
}

#[derive(Deserialize)]
struct OldSetup {
    spec: PolicySpec,
    meaning: String,
    assumptions: Vec<String>,
    description: String,
    description_name: String,
    found: Option<u64>,
}

#[derive(Deserialize)]
struct OldCheckpoint {
    name: String,
    step: Option<u64>,
    /// The size and then the time of writing come first, except in an archive.
    stamp: String,
    fingerprint: String,
}

/// `meaning` is a JSON list of the spec, any `policy.json`, and some sentences.
fn wiring(meaning: &str) -> Option<Wiring> {
    let (spec, policy, _): (PolicySpec, Option<PolicyFile>, IgnoredAny) = serde_json::from_str(meaning).ok()?;
    Some(Wiring::new(&spec, policy.as_ref()))
}

fn convert(old: OldRun) -> Option<SavedRun> {
    let OldSetup { spec, meaning, assumptions, description, description_name, found } = old.setup;
    let checkpoint = |OldCheckpoint { name, step, stamp, fingerprint }| {
        let written_ns = stamp.split('-').nth(1).and_then(|time| time.parse().ok()).unwrap_or_default();
        SavedCheckpoint { name, step, fingerprint, written_ns, ..Default::default() }
    };
    let checkpoints: Vec<SavedCheckpoint> = old.entries.into_iter().map(checkpoint).collect();
    let folder = Path::new(&old.origin).parent()?;
    Some(SavedRun {
        id: old.id,
        name: crate::source::telling_name(folder).unwrap_or_default(),
        location: folder.display().to_string(),
        description_identity: String::new(),
        listed_until_ns: checkpoints.iter().map(|checkpoint| checkpoint.written_ns).max()?,
        setup: Setup { spec, wiring: wiring(&meaning)?, assumptions, description, description_name },
        places: [old.origin].into(),
        described: found,
        checkpoints,
        trainer: old.simulated,
        may_continue: None,
        settings: Default::default(),
        training: None,
    })
}

pub(super) fn is_old(results: &Path) -> bool {
    matches!(read_ledger(&results.join(RESULTS_MARKER)), Ok(Some(_)))
}

/// `None` unless the ledger is of format 1.
pub(super) fn read_ledger(state: &Path) -> Result<Option<Ledger>> {
    let path = state.join(ledger::NAME);
    let Some(json) = record_file::bytes_of(&path)?.filter(|json| record_file::format_of(json) == Some(1)) else {
        return Ok(None);
    };
    let old: Option<OldLedger> = serde_json::from_slice(&json).ok();
    let runs = old.and_then(|old| old.runs.into_iter().map(convert).collect());
    Ok(Some(Ledger { runs: runs.ok_or_else(|| record_file::unreadable(&path))?, ..Ledger::default() }))
}

/// Returns a sentence for each record that was damaged. Those stay where they are.
pub(super) fn upgrade(results: &Path) -> Result<Vec<String>> {
    let state = results.join(RESULTS_MARKER);
    let Some(ledger) = read_ledger(&state)? else { return Ok(Vec::new()) };
    let (mut converted, mut damaged) = (Vec::new(), Vec::new());
    for folder in files::children(&state.join(OUTPUTS)).into_iter().filter(|folder| folder.is_dir()) {
        files::sweep(&folder);
        let index = record_file::bytes_of(&folder.join(INDEX))?.unwrap_or_default();
        let index: Option<(String, Vec<u64>)> = record_file::decode_checked(&index);
        let Some((wiring, hashes)) = index.and_then(|(meaning, hashes)| Some((wiring(&meaning)?, hashes))) else {
            damaged.push(folder.join(INDEX));
            continue;
        };
        let records = StillsRecords::open(&state, &wiring, &hashes)?;
        for path in files::children(&folder).into_iter().filter(|path| !path.ends_with(INDEX)) {
            let bytes = record_file::bytes_of(&path)?.unwrap_or_default();
            let Some(record) = record_file::decode_checked::<StillsRecord>(&bytes) else {
                damaged.push(path);
                continue;
            };
            // Two descriptions may now share one record, and only one of them may have been stressed.
            let fingerprint = files::name(&path);
            if !record.stress.is_empty() || !matches!(records.find(&fingerprint), Ok(Some(_))) {
                records.save(&fingerprint, &record)?;
                records.sync();
            }
        }
        converted.push(folder);
    }
    Publisher::claim(results, &published(results))?;
    record_file::write_json(&state.join(ledger::NAME), &ledger)?;
    for folder in converted.iter().filter(|folder| !damaged.iter().any(|path| path.starts_with(folder))) {
        fs::remove_dir_all(folder).map_err(|cause| Error::write(folder, cause))?;
    }
    let _ = fs::remove_dir(state.join(OUTPUTS));
    Ok(damaged
        .iter()
        .map(|path| format!("{} is damaged, so its saved outputs can't be used.", path.display()))
        .collect())
}

/// Format 1 kept no list of what it had written. A table is taken for its own if the summary gives the same one.
fn published(results: &Path) -> Vec<&'static str> {
    let Ok(summary) = read_back::read_summary(results) else { return Vec::new() };
    let contents = |name: &str| fs::read(results.join(name)).unwrap_or_default();
    let is = |name: &str, write: &dyn Fn(&mut Vec<u8>) -> std::io::Result<()>| {
        let mut expected = Vec::new();
        write(&mut expected).is_ok() && contents(name) == expected
    };
    let predictions = contents(names::PREDICTIONS);
    let lines = ::csv::Reader::from_reader(&predictions[..]).byte_records().map_while(Result::ok).count();
    let ours = [
        (names::SUMMARY, true),
        (names::PLOT, true),
        (names::SCORES, is(names::SCORES, &|out| csv::scores(out, &summary))),
        (names::GROUPS, is(names::GROUPS, &|out| csv::details(out, &summary, |saved| &saved.detail.groups))),
        (names::STRESS, is(names::STRESS, &|out| csv::details(out, &summary, |saved| &saved.detail.stress))),
        (names::STRESS_PLOT, summary.details.iter().any(|saved| !saved.detail.stress.is_empty())),
        (names::PREDICTIONS, lines == summary.checkpoints.len() * summary.frames.count),
    ];
    ours.into_iter().filter(|(_, ours)| *ours).map(|(name, _)| name).collect()
}
