//! A race between any models, with no frames and no ledger.

use std::path::Path;
use std::sync::Arc;

use super::evaluate::SavedRace;
use super::lap_files::Laps;
use super::plan::Plan;
use super::summarise::{Entry, Raced, summarise};
use super::{Job, LapOptions, Observer, Outcome, ResultsFolder, saved_laps};
use crate::metrics::summary::{Failure, Row, RunInfo, Summary};
use crate::model::dialect::metadata::Metadata;
use crate::model::{Description, Descriptions, Model, ModelCache};
use crate::policy::CameraFormat;
use crate::race::{self, Entrant, Events, KnownLaps, Loader, Sheet, Worlds, drivable};
use crate::results::{SavedCheckpoint, Tables};
use crate::reward::Reward;
use crate::source::{Checkpoint, Kind, OwnTraffic, RunSettings, Source, archive};
use crate::{Error, Result, distinct, files};

/// Models that are to race each other, whether or not they are one run.
///
/// `examples/race_run.rs` shows it in use.
#[derive(Default)]
pub struct League {
    /// In the order that they were entered.
    pub entrants: Vec<Entrant<'static>>,
    /// The checkpoints that can't race, and why.
    pub failed: Vec<(Checkpoint, Error)>,
    /// One for each entrant.
    origins: Vec<Origin>,
    /// Archives are not held open, since they would all be in memory at once.
    cache: Arc<ModelCache>,
}

/// Where an entrant came from.
struct Origin {
    checkpoint: Checkpoint,
    /// What it is called unless another is too, and the folders above that, the outermost first.
    short_name: String,
    folders: Vec<String>,
    row: Row,
    /// Its file, and whether it has its `.ckpt` files.
    whereabouts: (String, bool),
    metadata: Metadata,
    description: Vec<u8>,
    run_name: String,
    location: String,
    settings: RunSettings,
}

impl League {
    /// Enters every checkpoint of the run in `source`. `given` replaces the description found with them.
    pub fn enter(&mut self, source: Source, given: Option<&Description>) -> Result<()> {
        let run = source.find_run()?;
        let (descriptions, settings) =
            (Descriptions::find(&source, &run, given)?, RunSettings::near(&source, &run.folder));
        let shared = Arc::new((source, descriptions));
        let (source, descriptions) = &*shared;
        for checkpoint in &run.checkpoints {
            let read = Model::load(source, checkpoint, descriptions).and_then(|model| {
                Ok((drivable(&model.description).map_err(|problem| model.blame(problem))?.clone(), model))
            });
            let Ok((metadata, model)) = read.map_err(|error| self.failed.push((checkpoint.clone(), error))) else {
                continue;
            };
            let (name, path) = match (source.kind(), run.checkpoints.len()) {
                (Kind::Archive, 1) => (files::name(Path::new(&source.location())), source.location()),
                _ => (format!("{}/{}", run.name, checkpoint.name()), source.locate(&run.folder)),
            };
            let above = Path::new(&path).iter().map(|part| part.to_string_lossy().into_owned());
            let own = name.split('/').next().unwrap_or_default();
            let mut folders = Vec::from_iter(above.filter(|part| part != "/"));
            folders.truncate(
                folders
                    .iter()
                    .rposition(|part| part == own || archive::is_archive(Path::new(part)) && part.starts_with(own))
                    .unwrap_or(folders.len()),
            );
            let loader: Loader = if source.kind() == Kind::Folder {
                let (shared, checkpoint) = (shared.clone(), checkpoint.clone());
                Arc::new(move || Model::load(&shared.0, &checkpoint, &shared.1))
            } else {
                let (cache, held) = (self.cache.clone(), self.cache.hold(&model)?);
                Arc::new(move || cache.load(&held))
            };
            let row = Row { checkpoint: name.clone(), step: checkpoint.step, ..SavedCheckpoint::of(&model).row() };
            let (run_name, location) = (run.name.clone(), source.locate(&run.folder));
            self.origins.push(Origin {
                checkpoint: checkpoint.clone(),
                short_name: name.clone(),
                folders,
                row,
                whereabouts: run.whereabouts(source, checkpoint),
                metadata,
                description: model.description.bytes.clone(),
                run_name,
                location,
                settings: settings.clone(),
            });
            let (controls, size) = (Entrant::controls_of(&model.binding.spec, &model.description), model.size());
            self.entrants.push(Entrant { name, fingerprint: model.fingerprint, controls, size, loader: Some(loader) });
        }
        self.tell_apart();
        Ok(())
    }

    /// Archives or runs of one name take as many of their folders' names as part them, or else a number.
    fn tell_apart(&mut self) {
        let head = |origin: &Origin| origin.short_name.split('/').next().map(String::from);
        let above =
            |origin: &Origin, depth: usize| origin.folders[origin.folders.len().saturating_sub(depth)..].to_vec();
        for at in 0..self.origins.len() {
            let own = &self.origins[at];
            let namesakes =
                || self.origins.iter().filter(|other| head(other) == head(own) && other.folders != own.folders);
            let is_parted = |depth: &usize| namesakes().all(|other| above(other, *depth) != above(own, *depth));
            let depth = (0..own.folders.len()).find(is_parted).unwrap_or(own.folders.len());
            let base = [above(own, depth), vec![own.short_name.clone()]].concat().join("/");
            let mut names = std::iter::once(base.clone()).chain((2..).map(|number| format!("{number}/{base}")));
            let name =
                names.find(|name| self.entrants[..at].iter().all(|other| other.name != *name)).unwrap_or_default();
            (self.entrants[at].name, self.origins[at].row.checkpoint) = (name.clone(), name);
        }
    }

    /// A plan for each entrant. They differ at most in the car, so a run's own setting counts only if all agree on it.
    fn plans(&self, options: &LapOptions) -> Result<Vec<Plan>> {
        let own = Vec::from_iter(
            self.origins.iter().map(|origin| origin.settings.clone().or(options.shell.settings(&origin.location))),
        );
        let mut shared = own.first().cloned().unwrap_or_default();
        shared.notes = distinct(own.iter().flat_map(|own| own.notes.clone()));
        let is_set = options.traffic.boxes.is_some() || options.traffic.bots.is_some();
        shared.traffic =
            OwnTraffic::shared(&Vec::from_iter(own.iter().map(|own| &own.traffic)), is_set, &mut shared.notes);
        if distinct(own.iter().map(|own| own.penalty_s.as_ref().map(|penalty| penalty.value))).len() > 1 {
            shared.penalty_s = None;
            if options.penalty.is_none() {
                shared.notes.push(
                    "The runs' evaluations differ in their penalty, so none is used. Set it with --penalty.".into(),
                );
            }
        }
        if distinct(own.iter().map(|own| own.continuous_laps.as_ref().map(|laps| laps.value))).len() > 1 {
            shared.continuous_laps = None;
        }
        if distinct(own.iter().map(|own| own.evaluated_on.as_ref().map(|track| &track.value))).len() > 1 {
            shared.evaluated_on = None;
        }
        if distinct(own.iter().map(|own| own.tracks.as_ref().map(|tracks| &tracks.value))).len() > 1 {
            shared.tracks = None;
            let trained = |(origin, own): (&Origin, &RunSettings)| {
                let track = own.tracks.as_ref()?.value.first()?;
                Some(format!("{} was trained on {}, {}", origin.run_name, track.world(), track.direction.name()))
            };
            if options.tracks.is_empty() || options.direction.is_none() {
                let each = distinct(self.origins.iter().zip(&own).filter_map(trained)).join("; ");
                shared.notes.push(format!(
                    "The runs share no race of their own, so set it with --track and --direction: {each}."
                ));
            }
        }
        let mut worlds = Worlds::default();
        let plan = |(origin, own): (&Origin, RunSettings)| {
            options.plan(&origin.metadata, &RunSettings { classic: own.classic, ..shared.clone() }, &mut worlds)
        };
        self.origins.iter().zip(own).map(plan).collect()
    }

    /// Races them, and gives each entrant's laps. Nothing is written.
    pub fn race(&self, options: &LapOptions, events: &dyn Events) -> Result<Vec<Sheet>> {
        let plans = self.plans(options)?;
        let Some(first) = plans.first() else { return Ok(Vec::new()) };
        let scenarios = Vec::from_iter(plans.iter().map(|plan| &plan.scenarios[..]));
        race::race_at_speeds(
            &self.entrants,
            &scenarios,
            &first.race.speeds,
            &first.schedule,
            &mut |_, _| KnownLaps::new(),
            events,
        )
    }

    /// Races them with the laps saved in `folder`, and publishes the leaderboard there.
    pub fn publish(self, job: &Job, folder: &mut ResultsFolder, observer: &dyn Observer) -> Result<Outcome> {
        let (plans, mut reward) = (self.plans(&job.laps)?, job.laps.reward.as_deref().map(Reward::open).transpose()?);
        let mut outcome = Outcome { folder: folder.path().into(), failed: self.failed, ..Outcome::default() };
        let Some(Plan { race, schedule, .. }) = plans.first() else { return Ok(outcome) };
        let scenarios = plans.iter().map(|plan| &plan.scenarios[..]).collect();
        let sheets;
        (sheets, outcome.notes) =
            SavedRace { entrants: &self.entrants, scenarios, speeds: &race.speeds, schedule: *schedule, time: None }
                .run(folder, observer)?;
        let mut entries = Vec::new();
        for (origin, sheet) in self.origins.iter().zip(&sheets) {
            outcome.failed.extend(sheet.withdrawn.clone().map(|error| (origin.checkpoint.clone(), error)));
            entries.extend(
                Some(Entry {
                    row: origin.row.clone(),
                    is_available: true,
                    sheet: Some(sheet),
                    space: &origin.metadata.space,
                })
                .filter(Entry::has_laps),
            );
        }
        if entries.is_empty() {
            return Ok(outcome);
        }

        let (mut race, mut notes) = (race.clone(), distinct(plans.iter().flat_map(|plan| plan.notes.clone())));
        race.venues = distinct(plans.iter().flat_map(|plan| plan.race.venues.clone()));
        let cars = Vec::from_iter(race.cars().into_iter().map(|car| car.name())).join(" and ");
        if let Some(settings) = race.settings.as_mut().filter(|settings| settings.car.value != cars) {
            (settings.car.value, settings.car.source) = (cars, Some("each model's own settings".into()));
            notes.push("Each model drove its own metadata's car. To race them all in one, add --car.".into());
        }
        let run = RunInfo {
            name: RunInfo::LEAGUE.into(),
            id: RunInfo::LEAGUE.into(),
            location: String::new(),
            description: serde_json::Value::Null,
            observation: CameraFormat::CAMERA,
            trainer_best_step: None,
            trainer_last_step: None,
        };
        let summary =
            summarise(job, run, &entries, Some(Raced { race: &race, schedule: *schedule, notes: &notes }), None);
        let mut summary = Summary { failed: outcome.failed.iter().map(Failure::of).collect(), ..summary };
        if let Some(pick) = &mut summary.recommended {
            let origin = self.origins.iter().find(|origin| origin.row.checkpoint == pick.checkpoint);
            (pick.file, pick.has_ckpt) = origin.map(|origin| origin.whereabouts.clone()).unzip();
        }
        let sheets = Vec::from_iter(entries.iter().filter_map(|entry| entry.sheet));
        let raced = self.origins.iter().filter(|origin| entries.iter().any(|entry| entry.row == origin.row));
        let descriptions = Vec::from_iter(raced.map(|origin| &origin.description[..]));
        let field = saved_laps::field(&summary, &sheets);
        let pick = field.first().and_then(|(name, _)| self.entrants.iter().find(|entrant| entrant.name == *name));
        summary.reward = reward.as_mut().zip(pick).map(|(reward, pick)| reward.judge(&field, pick));
        let reward = reward.as_ref();
        let extras = Laps { summary: &summary, sheets: &sheets, descriptions: &descriptions, reward }
            .files(folder, job.laps.traces)?;
        let tables = Tables { summary: &summary, digest: 0, stills: None, sheets: &sheets, reward, extras };
        outcome.blocked = folder.publish(Path::new(""), &tables, &mut outcome.notes)?;
        Ok(Outcome { summary: Some(summary), ..outcome })
    }
}
