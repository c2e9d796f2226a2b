//! One race as one kind of model drives it, with the laps saved so far.

use std::collections::HashMap;
use std::sync::Mutex;

use super::plan::Plan;
use super::{Job, Observer};
use crate::evaluate::laps::{Course, Lap, LapResult, Start, drive};
use crate::metrics::laps::{LapRow, LapSheet, race_time};
use crate::metrics::race::{Direction, Race};
use crate::metrics::rounded;
use crate::model::dialect::Form;
use crate::model::{Description, Model, Setup};
use crate::results::ResultsFolder;
use crate::{Result, files};

/// A lap takes about as long as this many still frames, for the progress bar.
const FRAMES_PER_LAP: usize = 400;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Round {
    Heats,
    /// Its starts lie midway between those of the heats.
    Decider,
}

pub struct Racing {
    pub race: Race,
    /// One for each venue, or none if the race is only being read back.
    pub courses: Vec<Course>,
    pub notes: Vec<String>,
    /// A hash of how the model's outputs move the car, and of how its sensors are fed.
    driver: u64,
    /// By fingerprint, and then for each venue.
    saved: Mutex<HashMap<String, Vec<Vec<LapResult>>>>,
    /// Records that could not be read, as sentences.
    faults: Mutex<Vec<String>>,
}

impl Racing {
    pub fn new(Plan { race, courses, notes }: Plan, setup: &Setup, description: &Description) -> Self {
        let wheels_and_lidar = match &description.form {
            Form::DeepRacer(metadata) => {
                Some((metadata.version.min(3.0), metadata.lidar_sectors, metadata.lidar_clipping_m))
            }
            Form::Policy(_) => None,
        };
        let driver = files::digest(&(&setup.spec, wheels_and_lidar));
        Self { race, courses, notes, driver, saved: Mutex::default(), faults: Mutex::default() }
    }

    /// Equal only for the same laps by the same checkpoint.
    pub fn digest(&self, fingerprint: &str) -> u64 {
        files::digest(&(&self.race, self.driver, fingerprint))
    }

    fn key(&self, venue: usize) -> String {
        format!("{}-{:016x}", self.race.venues[venue].id, self.driver)
    }

    /// Each lap's venue and start, in the order that they are reported.
    fn starts(&self, round: Round) -> Vec<(usize, Start)> {
        let Race { venues, direction, starts, .. } = &self.race;
        let fraction = |at: usize| (at as f64 + if round == Round::Decider { 0.5 } else { 0.0 }) / *starts as f64;
        let groups =
            (0..venues.len()).flat_map(|venue| direction.reversals().iter().map(move |&reverse| (venue, reverse)));
        groups
            .flat_map(|(venue, reverse)| (0..*starts).map(move |at| (venue, Start { reverse, fraction: fraction(at) })))
            .collect()
    }

    /// How many still frames a round is worth.
    pub fn work(&self) -> usize {
        self.starts(Round::Heats).len() * FRAMES_PER_LAP
    }

    fn read(&self, folder: &ResultsFolder, venue: usize, fingerprint: &str) -> Vec<Lap> {
        folder.laps(&self.key(venue), fingerprint).unwrap_or_else(|error| {
            let (note, mut faults) =
                (format!("{error}, so the laps in it can't be used."), self.faults.lock().expect("no holder panics"));
            if !faults.contains(&note) {
                faults.push(note);
            }
            Vec::new()
        })
    }

    pub fn take_faults(&self) -> Vec<String> {
        std::mem::take(&mut self.faults.lock().expect("no holder panics"))
    }

    /// The result of each of a round's laps, where there is one.
    fn results(
        &self,
        folder: &ResultsFolder,
        fingerprint: &str,
        round: Round,
    ) -> Vec<(usize, Start, Option<LapResult>)> {
        let mut saved = self.saved.lock().expect("no holder panics");
        let read = |venue| self.read(folder, venue, fingerprint).iter().map(|lap| lap.result).collect();
        let venues = saved.entry(fingerprint.into()).or_insert_with(|| (0..self.race.venues.len()).map(read).collect());
        let find = |(venue, start): (usize, Start)| {
            (venue, start, venues[venue].iter().find(|lap| lap.start == start).copied())
        };
        self.starts(round).into_iter().map(find).collect()
    }

    /// Whether the round is still to be driven, and can be.
    pub fn is_due(&self, folder: &ResultsFolder, fingerprint: &str, round: Round) -> bool {
        !self.courses.is_empty() && self.results(folder, fingerprint, round).iter().any(|(.., result)| result.is_none())
    }

    /// Drives whatever the round lacks, and saves it.
    pub fn drive(
        &self,
        (job, folder): (&Job, &ResultsFolder),
        model: &Model,
        (round, threads): (Round, usize),
        observer: &dyn Observer,
    ) -> Result<()> {
        if self.courses.is_empty() {
            return Ok(());
        }
        let (due, done): (Vec<_>, Vec<_>) =
            self.results(folder, &model.fingerprint, round).into_iter().partition(|lap| lap.2.is_none());
        observer.advance(done.len() * FRAMES_PER_LAP);
        if due.is_empty() {
            return Ok(());
        }
        let starts: Vec<(&Course, Start)> =
            due.iter().map(|&(venue, start, _)| (&self.courses[venue], start)).collect();
        let laps = drive(model, &starts, (job.engine, threads), &|| observer.advance(FRAMES_PER_LAP))?;
        let mut laps = laps.into_iter();
        for at_venue in due.chunk_by(|a, b| a.0 == b.0) {
            let mut all = self.read(folder, at_venue[0].0, &model.fingerprint);
            all.extend(laps.by_ref().take(at_venue.len()));
            folder.save_laps(&self.key(at_venue[0].0), &model.fingerprint, &all)?;
        }
        self.saved.lock().expect("no holder panics").remove(&model.fingerprint);
        Ok(())
    }

    /// A round counts only once all of it has been driven.
    pub fn sheet(&self, folder: &ResultsFolder, fingerprint: &str) -> LapSheet {
        let row = |(venue, start, result): (usize, Start, Option<LapResult>)| {
            let (LapResult { steps, resets, progress, covered, .. }, venue) = (result?, &self.race.venues[venue]);
            let seconds = rounded(f64::from(steps) * venue.car.step_s());
            Some(LapRow {
                track: venue.track.clone(),
                direction: Direction::name(start.reverse),
                start: rounded(start.fraction),
                progress: rounded(progress),
                resets,
                seconds,
                race_time: rounded(race_time(seconds, resets, self.race.penalty, covered)),
                status: if covered < 100.0 { "timed_out" } else { "finished" },
                car: venue.car.name(),
                steps,
            })
        };
        let [heats, decider] = [Round::Heats, Round::Decider].map(|round| {
            self.results(folder, fingerprint, round).into_iter().map(row).collect::<Option<_>>().unwrap_or_default()
        });
        LapSheet { heats, decider, starts: self.race.starts }
    }

    /// The heats in full, in groups of one venue and direction. `None` without all of them, or without the courses.
    pub fn heats(&self, folder: &ResultsFolder, fingerprint: &str) -> Option<Vec<crate::output::track::Stint<'_>>> {
        let saved: Vec<Vec<Lap>> =
            (0..self.race.venues.len()).map(|venue| self.read(folder, venue, fingerprint)).collect();
        let stint = |group: &[(usize, Start)]| {
            let (venue, Start { reverse, .. }) = group[0];
            let find =
                |(_, start): &(usize, Start)| saved[venue].iter().find(|lap| lap.result.start == *start).cloned();
            let laps = group.iter().map(find).collect::<Option<_>>()?;
            Some(crate::output::track::Stint::new(
                &self.race.venues[venue].track,
                self.courses.get(venue)?,
                reverse,
                laps,
            ))
        };
        self.starts(Round::Heats).chunks(self.race.starts).map(stint).collect()
    }
}
