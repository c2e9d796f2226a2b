//! The middle of a pass: find each checkpoint's file, run the frames that it has not seen, and race.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use super::copy::lock;
use super::identify::{Identified, Look, load_copy};
use super::plan::Plan;
use super::{Observer, Outcome, ResultsFolder, Session};
use crate::model::{Description, Model, Setup};
use crate::race::{self, Entrant, Events, Lap, Loader, Rules, Scenario, Schedule, Sheet};
use crate::results::SavedCheckpoint;
use crate::source::Checkpoint;
use crate::{Error, Result, files, lanes};

/// A saved checkpoint, and where its file can still be had.
#[derive(Clone)]
pub(super) struct Located<'a> {
    pub saved: SavedCheckpoint,
    /// In the source.
    pub listed: Option<(&'a Look<'a>, &'a Checkpoint)>,
    /// On this machine: a kept copy, or the run's own file while a copy is being scored.
    pub path: Option<PathBuf>,
}

impl Located<'_> {
    pub(super) fn is_available(&self) -> bool {
        self.listed.is_some() || self.path.is_some()
    }

    pub(crate) fn without_file(&self) -> Self {
        Self { saved: self.saved.clone(), listed: None, path: None }
    }

    fn size(&self) -> u64 {
        let on_disk = || Some(std::fs::metadata(self.path.as_ref()?).ok()?.len());
        self.listed.map(|(_, checkpoint)| checkpoint.file.size).or_else(on_disk).unwrap_or_default()
    }

    fn load(&self, setup: &Setup) -> Result<Model> {
        setup.check(match (&self.path, self.listed) {
            (Some(path), listed) if listed.is_none() || path.exists() => load_copy(path, None, &setup.description)?,
            (_, Some((look, checkpoint))) => look.load(checkpoint)?,
            (_, None) => return Err(Error::Missing { file: self.saved.name.clone() }),
        })
    }

    pub(super) fn entrant<'a>(&'a self, setup: &'a Setup) -> Result<Entrant<'a>> {
        Ok(Entrant {
            name: self.saved.name.clone(),
            fingerprint: self.saved.fingerprint.clone(),
            controls: Entrant::controls_of(&setup.spec, &Description::parse("", setup.description.as_bytes())?),
            size: self.size(),
            loader: self.is_available().then(|| std::sync::Arc::new(|| self.load(setup)) as Loader),
        })
    }

    /// A file in the source that fails is a failure of the pass. One that has only just gone, or a copy, gets a note.
    pub(crate) fn report(&self, error: Error, outcome: &mut Outcome) {
        match (self.listed, error) {
            (_, Error::Missing { .. }) => {
                outcome.notes.push(format!("{} was deleted while it was in use.", self.saved.name))
            }
            (Some((_, checkpoint)), error) => outcome.failed.push((checkpoint.clone(), error)),
            (None, error) => outcome.notes.push(format!("A kept copy could not be scored. {error}")),
        }
    }
}

/// Saves laps as they are driven.
struct Recorder<'a> {
    folder: &'a ResultsFolder,
    observer: &'a dyn Observer,
    /// How long the final may go on, and when it began.
    time: Option<Duration>,
    started: OnceLock<Instant>,
}

impl Events for Recorder<'_> {
    fn observer(&self) -> &dyn Observer {
        self.observer
    }

    fn drove(&self, entrant: &Entrant, course: &str, laps: &[Lap]) -> Result<()> {
        self.folder.save_laps(entrant, course, laps)
    }

    fn has_time(&self) -> bool {
        self.time.is_none_or(|time| self.started.get_or_init(Instant::now).elapsed() < time)
    }
}

/// A race whose laps are kept in a results folder.
pub(super) struct SavedRace<'a> {
    pub entrants: &'a [Entrant<'a>],
    pub scenarios: Vec<&'a [Scenario]>,
    pub speeds: &'a [f64],
    pub schedule: Schedule,
    /// How long its final may go on for now.
    pub time: Option<Duration>,
}

impl SavedRace<'_> {
    /// Also gives a sentence for each saved record that is damaged.
    pub(super) fn run(&self, folder: &ResultsFolder, observer: &dyn Observer) -> Result<(Vec<Sheet>, Vec<String>)> {
        let mut notes = Vec::new();
        let recall = &mut |entrant: &Entrant, own: &[Scenario]| folder.known_laps(entrant, own, &mut notes);
        let recorder = Recorder { folder, observer, time: self.time, started: OnceLock::new() };
        Ok((
            race::race_at_speeds(self.entrants, &self.scenarios, self.speeds, &self.schedule, recall, &recorder)?,
            notes,
        ))
    }
}

/// Laps that are not the race's own.
pub(super) struct Trials {
    pub schedule: Schedule,
    /// One for each of the field. With none, all drive at the speed of the heats.
    pub speeds: Vec<f64>,
}

impl Session {
    /// The shown run's checkpoints, by step.
    pub(super) fn locate<'a>(&self, look: Option<&'a Look<'a>>, run: &Identified) -> Vec<Located<'a>> {
        let Some(shown) = self.folder.runs().last() else { return Vec::new() };
        let in_source = |saved: &SavedCheckpoint| {
            let (look, known) = (look?, run.listed.iter().find(|listed| listed.fingerprint == saved.fingerprint));
            // The files beside a named one have not been read. Loading one shows whether it is the same.
            let name = known.or(look.source.is_one_checkpoint().then_some(saved)).map(|entry| &entry.name)?;
            Some((look, look.run.present.iter().find(|file| file.name() == *name)?))
        };
        let at_home = |saved: &SavedCheckpoint| {
            let path = Path::new(&shown.location).join(&saved.name);
            saved.stamps.contains(&files::stamp_of(&path)?).then_some(path)
        };
        let locate = |saved: &SavedCheckpoint| {
            let listed = in_source(saved);
            let path = lock(&self.folder.store)
                .network(&saved.id())
                .or_else(|| if listed.is_none() { at_home(saved) } else { None });
            Located { saved: saved.clone(), listed, path }
        };
        shown.checkpoints.iter().map(locate).collect()
    }

    /// Runs the still frames through those that have not seen them.
    pub(super) fn fill_stills(
        &self,
        field: &mut [Located],
        setup: &Setup,
        observer: &dyn Observer,
        outcome: &mut Outcome,
    ) -> Result<()> {
        let (job, Some(stills)) = (&self.job, &self.stills) else { return Ok(()) };
        let is_lacking =
            |one: &&Located| one.is_available() && !stills.is_done(job, &one.saved.name, &one.saved.fingerprint);
        let lacking: Vec<&Located> = field.iter().filter(is_lacking).collect();
        let Some(largest) = lacking.iter().map(|one| one.size()).max() else { return Ok(()) };
        let (lanes, threads) = lanes::plan(lacking.len(), largest, rayon::current_num_threads());
        observer.begin(lacking.len() * stills.work());
        let evaluate = |one: &Located| stills.evaluate(job, &one.load(setup)?, threads, observer);
        let results = lanes::map(lanes, lacking, |one| (!observer.stopped()).then(|| (one.clone(), evaluate(one))));
        stills.sync();
        for (one, result) in results.into_iter().flatten() {
            match result {
                Ok(()) => outcome.scored.extend(one.listed.map(|(_, checkpoint)| checkpoint.clone())),
                Err(error) => {
                    one.report(Error::unless_fatal(error)?, outcome);
                    field
                        .iter_mut()
                        .filter(|other| other.saved == one.saved)
                        .for_each(|failed| *failed = one.without_file());
                }
            }
        }
        Ok(())
    }

    /// Gives a sheet for each of `field`, and a sentence for each saved record that is damaged. `trials` asks for
    /// those laps alone, in place of the plan's race.
    pub(super) fn race(
        &self,
        field: &[&Located],
        setup: &Setup,
        plan: &Plan,
        trials: Option<Trials>,
        observer: &dyn Observer,
    ) -> Result<(Vec<Sheet>, Vec<String>)> {
        let entrants: Vec<Entrant> = field.iter().map(|one| one.entrant(setup)).collect::<Result<_>>()?;
        let at_own_speed = |at: usize| {
            let speed = trials.as_ref().and_then(|trials| trials.speeds.get(at).copied());
            race::under(&plan.scenarios, |rules| Rules { speed: speed.unwrap_or(rules.speed), ..rules })
        };
        let own = Vec::from_iter((0..entrants.len()).map(at_own_speed));
        let (scenarios, time) =
            (own.iter().map(Vec::as_slice).collect(), self.watching.as_ref().and_then(|watch| watch.final_time));
        let (speeds, schedule) = trials.map_or((&plan.race.speeds[..], plan.schedule), |trials| (&[], trials.schedule));
        SavedRace { entrants: &entrants, scenarios, speeds, schedule, time }.run(&self.folder, observer)
    }
}
