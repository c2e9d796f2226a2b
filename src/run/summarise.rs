//! Gathers scorecards and laps into a summary.

use serde::Serialize;

use super::Job;
use super::stills::Stills;
use crate::metrics::curve::crossover_of;
use crate::metrics::summary::{CheckpointDetail, FORMAT, Race, Recommended, Row, RunInfo, Summary};
use crate::metrics::{Basis, order_on_frames};
use crate::policy::ActionSpace;
use crate::race::{Schedule, Sheet, coaching};

/// A checkpoint that gets a row.
pub(super) struct Entry<'a> {
    /// As yet with no scores.
    pub row: Row,
    /// Whether its file can still be had.
    pub is_available: bool,
    pub sheet: Option<&'a Sheet>,
    /// What it steers by.
    pub space: &'a ActionSpace,
}

impl Entry<'_> {
    pub(super) fn has_laps(&self) -> bool {
        self.sheet.is_some_and(|sheet| sheet.times.laps() > 0)
    }
}

/// The race that the entries' sheets are from.
#[derive(Serialize)]
pub(super) struct Raced<'a> {
    pub race: &'a Race,
    pub schedule: Schedule,
    pub notes: &'a [String],
}

/// Laps decide the pick if there are any, and otherwise the frames do.
pub(super) fn summarise(
    job: &Job,
    run: RunInfo,
    entries: &[Entry],
    raced: Option<Raced>,
    stills: Option<&Stills>,
) -> Summary {
    let row = |entry: &Entry| {
        let mut row = Row { driven: entry.sheet.map(Sheet::scores).unwrap_or_default(), ..entry.row.clone() };
        if let Some((outputs, card)) = stills.and_then(|stills| stills.card(&row.fingerprint)) {
            (row.scores, row.engine) = (card.scores.clone(), outputs.engine.clone());
        }
        row.available = Some(entry.is_available && entry.sheet.is_none_or(Sheet::is_present));
        row
    };
    let detail = |entry: &Entry| CheckpointDetail {
        checkpoint: entry.row.checkpoint.clone(),
        detail: Default::default(),
        tracks: entry.sheet.map(Sheet::by_track).unwrap_or_default(),
        speeds: entry.sheet.map(Sheet::by_speed).unwrap_or_default(),
        conditions: entry.sheet.map(Sheet::by_condition).unwrap_or_default(),
    };
    let rows: Vec<Row> = entries.iter().map(row).collect();
    let mut summary = Summary {
        format: FORMAT,
        run,
        engine: rows.last().map(|row| row.engine.clone()).unwrap_or_default(),
        frames: Default::default(),
        settings: job.settings,
        baseline: None,
        crossover: crossover_of(&rows, job.settings.patience),
        recommended: None,
        race: None,
        final_round: None,
        coaching: None,
        reward: None,
        scored_on: Some(time::UtcDateTime::from(std::time::SystemTime::now()).date().to_string()),
        plateau: None,
        ranking: Vec::new(),
        notes: Vec::new(),
        details: entries.iter().map(detail).collect(),
        checkpoints: rows,
        failed: Vec::new(),
        suspect_frames: Vec::new(),
        suspect_count: 0,
    };
    match raced {
        Some(raced) if entries.iter().any(Entry::has_laps) => summary.rank_by_laps(entries, &raced),
        _ => {
            let mut order = order_on_frames(&summary.checkpoints);
            order.sort_by_key(|&at| !entries[at].is_available);
            summary.rank(order, Basis::Stills);
        }
    }
    if let Some(stills) = stills {
        stills.add_to(&mut summary, job);
    }
    summary
}

impl Summary {
    fn names(&self, places: &[usize]) -> Vec<String> {
        places.iter().map(|&at| self.checkpoints[at].checkpoint.clone()).collect()
    }

    fn rank(&mut self, order: Vec<usize>, basis: Basis) {
        self.ranking = self.names(&order);
        let first = order.first().map(|&at| &self.checkpoints[at]);
        self.recommended =
            first.filter(|row| basis == Basis::Laps || row.scores.balanced_accuracy.is_some()).map(|row| Recommended {
                checkpoint: row.checkpoint.clone(),
                step: row.step,
                basis,
                ..Recommended::default()
            });
    }

    /// Those that can still be had come first, then those that are gone, and then those with no laps.
    fn rank_by_laps(&mut self, entries: &[Entry], raced: &Raced) {
        let Raced { race, schedule, notes } = *raced;
        // Each speed of a checkpoint has raced as an entrant of its own.
        let sheets = || entries.iter().enumerate().filter_map(|(at, entry)| Some((at, entry.sheet?)));
        let mut all =
            Vec::from_iter(sheets().flat_map(|(at, own)| own.other_speeds.iter().map(move |sheet| (at, sheet))));
        all.extend(sheets());
        let times = |present: bool| {
            Vec::from_iter(all.iter().map(|(_, sheet)| (sheet.is_present() == present).then_some(&sheet.times)))
        };
        let owners = |places: &[usize]| crate::distinct(places.iter().map(|&place| all[place].0));
        let [present, gone] = [true, false].map(|present| schedule.standings(&times(present)));
        let unraced =
            Vec::from_iter(order_on_frames(&self.checkpoints).into_iter().filter(|&at| !entries[at].has_laps()));
        let order = owners(&[&present.order[..], &gone.order].concat());
        let tied = if present.order.is_empty() { &gone.tied } else { &present.tied };
        let (own, others): (Vec<usize>, Vec<usize>) = tied.iter().partition(|&&place| all[place].0 == order[0]);
        let (tied, speed) = (self.names(&owners(&others)), self.checkpoints[order[0]].driven.speed);
        let leader = |place: usize| {
            order.get(place).and_then(|&at| Some((entries[at].row.checkpoint.as_str(), entries[at].sheet?)))
        };
        self.coaching = leader(0).map(|(_, sheet)| coaching(sheet, entries[order[0]].space, leader(1)));
        self.rank([order, unraced].concat(), Basis::Laps);
        if let Some(pick) = &mut self.recommended {
            (pick.tracks, pick.cars, pick.tied, pick.speed) = (race.tracks(), race.cars(), tied, speed);
            pick.tied_speeds = own.iter().map(|&place| all[place].1.rules().speed).collect();
            pick.tied_speeds.sort_by(f64::total_cmp);
        }
        (self.race, self.final_round, self.notes) = (Some(race.clone()), schedule.outcome(&times(true)), notes.into());
    }
}
