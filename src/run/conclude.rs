//! The end of a pass: sum up the shown run, commit the ledger, keep its copies and publish.

use std::path::PathBuf;

use super::copy::lock;
use super::evaluate::Located;
use super::identify::Look;
use super::lap_files::Laps;
use super::plan::Plan;
use super::summarise::{Entry, Raced, summarise};
use super::{Outcome, Session, saved_laps};
use crate::metrics::plateau::Plateau;
use crate::metrics::summary::{Failure, Row, RunInfo, Summary};
use crate::model::Setup;
use crate::output::csv::PredictionRows;
use crate::race::Sheet;
use crate::results::{SavedCheckpoint, SavedRun, StillsTables, Tables, is_folder_of_copies};
use crate::source::Source;
use crate::{Result, files};

/// What a pass has learnt of the shown run.
pub(super) struct Findings<'a> {
    pub setup: Setup,
    pub field: Vec<Located<'a>>,
    /// With a sheet for each of the field.
    pub race: Option<(Plan, Vec<Sheet>)>,
    pub plateau: Option<Plateau>,
    pub notes: Vec<String>,
    /// The subfolder that these results go to, if they are not the run's table.
    pub side_table: Option<PathBuf>,
}

impl Session {
    /// `None` if there is no row to show.
    pub(super) fn conclude(
        &mut self,
        look: Option<&Look>,
        findings: &mut Findings,
        outcome: &mut Outcome,
    ) -> Result<Option<Summary>> {
        let Some(run) = self.commit(look, findings, outcome)? else { return Ok(None) };
        let has_report = findings.side_table.is_none() && (self.watching.is_some() || self.folder.has_report());
        let space = &findings.setup.spec.heads[findings.setup.spec.steering()].space;
        let (entries, outputs): (Vec<Entry>, Vec<_>) = (findings.field.iter().enumerate())
            .map(|(at, one)| {
                let outputs =
                    self.stills.as_ref().and_then(|stills| stills.saved(&one.saved.name, &one.saved.fingerprint));
                let sheet = findings.race.as_ref().map(|(_, sheets)| &sheets[at]);
                (Entry { row: run.row(&one.saved), is_available: one.is_available(), sheet, space }, outputs)
            })
            .filter(|(entry, outputs)| outputs.is_some() || entry.has_laps())
            .unzip();
        let raced = findings.race.as_ref().map(|(plan, _)| Raced {
            race: &plan.race,
            schedule: plan.schedule,
            notes: &plan.notes,
        });
        let failed: Vec<Failure> = outcome.failed.iter().map(Failure::of).collect();

        let (job, within) = (&self.job, findings.side_table.clone().unwrap_or_default());
        let rows = Vec::from_iter(entries.iter().map(|entry| {
            (
                &entry.row,
                entry.is_available,
                entry.sheet.map(|sheet| (sheet.scores(), sheet.by_speed(), sheet.by_condition())),
            )
        }));
        let digest = files::digest(&(
            (env!("CARGO_PKG_VERSION"), job.engine.name(), job.settings, &findings.notes, &failed),
            (&run.id, &run.name, &run.location, run.trainer.findings(), &findings.setup, rows, outputs),
            (&raced, job.laps.reward.is_some(), job.laps.traces, findings.plateau, has_report),
            self.stills.as_ref().map(|stills| stills.digest(job)),
        ));
        // What a reward function gives depends on more than its file, so it is always run.
        let published = if self.reward.is_some() { None } else { self.folder.up_to_date(&within, digest) };
        let published_pick = published.as_ref().map(|summary| summary.recommended.clone());
        let mut summary = published.unwrap_or_else(|| {
            if let Some(stills) = &mut self.stills {
                stills.score(job, &Vec::from_iter(entries.iter().map(|entry| &entry.row)));
            }
            let summary = summarise(job, run.info(&findings.setup), &entries, raced, self.stills.as_ref());
            Summary {
                notes: [&findings.notes[..], &summary.notes].concat(),
                plateau: findings.plateau,
                failed,
                ..summary
            }
        });
        outcome.notes.append(&mut self.folder.notes);
        outcome.notes.extend(self.stills.iter_mut().flat_map(|stills| stills.take_faults()));
        if summary.checkpoints.is_empty() {
            return Ok(None);
        }

        if findings.side_table.is_none() {
            self.clear_best(look, &run, outcome)?;
            if self.keeps_copies() {
                self.folder.prepare_for_copies()?;
                self.keep_copies(look, findings, &summary, outcome)?;
            }
        } else {
            let results = self.folder.path().display();
            outcome.notes.push(format!(
                "The run's table in {results} is for other frames, laps or settings, and was left as it is."
            ));
        }
        if let Some(pick) = &mut summary.recommended
            && let Some(one) = findings.field.iter().find(|one| one.saved.name == pick.checkpoint)
        {
            (pick.file, pick.has_ckpt) = self.whereabouts(one).unzip();
        }
        let sheets = Vec::from_iter(entries.iter().filter_map(|entry| entry.sheet));
        let field = saved_laps::field(&summary, &sheets);
        let pick = field.first().and_then(|(name, _)| findings.field.iter().find(|one| one.saved.name == *name));
        if let Some((reward, pick)) = self.reward.as_mut().zip(pick) {
            let found = reward.judge(&field, &pick.entrant(&findings.setup)?);
            summary.reward = Some(found);
        }
        if published_pick.as_ref() != Some(&summary.recommended) {
            let (job, stills) = (&self.job, self.stills.as_ref());
            let predictions = stills.map(|stills| |row: &Row| stills.predictions(&row.checkpoint, &row.fingerprint));
            let stills = predictions.as_ref().map(|predictions| {
                let straight_within_deg = summary.settings.straight_within_deg;
                let layout =
                    PredictionRows { spec: &findings.setup.spec, samples: &job.labels.samples, straight_within_deg };
                StillsTables { layout, predictions }
            });
            let (descriptions, reward) =
                (vec![findings.setup.description.as_bytes(); sheets.len()], self.reward.as_ref());
            let raced = Laps { summary: &summary, sheets: &sheets, descriptions: &descriptions, reward };
            let mut extras = raced.files(&self.folder, job.laps.traces)?;
            extras.extend(has_report.then(|| raced.live_report(self.folder.path())));
            let tables = Tables { summary: &summary, digest, stills, sheets: &sheets, reward, extras };
            outcome.blocked = self.folder.publish(&within, &tables, &mut outcome.notes)?;
        }
        outcome.folder =
            findings.side_table.as_ref().map_or(self.folder.path().into(), |side| self.folder.path().join(side));
        Ok(Some(summary))
    }

    /// Where a checkpoint's file is, and whether its `.ckpt` files can be had. `None` if it is gone.
    fn whereabouts(&self, one: &Located) -> Option<(String, bool)> {
        let (id, store) = (one.saved.id(), &mut *lock(&self.folder.store));
        let listed = one.listed.map(|(look, checkpoint)| look.run.whereabouts(look.source, checkpoint));
        let at_home = || {
            let source = Source::open(one.path.as_ref()?, &Default::default()).ok()?;
            source.find_run().ok().map(|run| run.whereabouts(&source, &run.checkpoints[0]))
        };
        match store.network(&id) {
            Some(path) => Some((
                files::resolve(&path).display().to_string(),
                store.has_ckpt(&id) || listed.is_some_and(|listed| listed.1),
            )),
            None => listed.or_else(at_home),
        }
    }

    /// Brings the shown run up to date, saves the ledger, and returns that run.
    fn commit(&mut self, look: Option<&Look>, findings: &mut Findings, outcome: &Outcome) -> Result<Option<SavedRun>> {
        let Some(run) = self.folder.shown_mut() else { return Ok(None) };
        if findings.side_table.is_none() {
            (run.setup, run.described) = (findings.setup.clone(), look.and_then(|look| look.descriptions.hash()));
        }
        if let Some(Look { source, run: listing, .. }) = look.filter(|look| !is_folder_of_copies(look.run)) {
            // A file that was not read may be one of the run's checkpoints too.
            let is_unread =
                |listed: &&_| source.is_one_checkpoint() || outcome.failed.iter().any(|(failed, _)| failed == *listed);
            let unread = listing.present.iter().filter(is_unread).map(|listed| listed.step);
            let mut steps: Vec<u64> = run.checkpoints.iter().map(|saved| saved.step).chain(unread).flatten().collect();
            steps.sort_unstable();
            findings.notes.extend(run.trainer.update(source, listing, &steps));
        }
        let run = run.clone();
        self.folder.commit()?;
        Ok(Some(run))
    }
}

impl SavedRun {
    fn info(&self, setup: &Setup) -> RunInfo {
        RunInfo {
            name: self.name.clone(),
            id: self.id.clone(),
            location: self.location.clone(),
            description: serde_json::from_str(&setup.description).unwrap_or_default(),
            observation: setup.spec.observation.clone(),
            trainer_best_step: self.trainer.best_step,
            trainer_last_step: self.trainer.last_step,
        }
    }

    /// With what the trainer said of the checkpoint.
    fn row(&self, saved: &SavedCheckpoint) -> Row {
        let completion = saved.step.and_then(|step| self.trainer.completion.get(&step)).copied().unwrap_or_default();
        let marks = [("best", self.trainer.best_step), ("last", self.trainer.last_step)];
        let marks =
            Vec::from_iter(marks.iter().filter(|(_, step)| step.is_some() && *step == saved.step).map(|mark| mark.0));
        Row {
            training_completion: completion.training.map(crate::metrics::rounded),
            evaluation_completion: completion.evaluation.map(crate::metrics::rounded),
            trainer_mark: (!marks.is_empty()).then(|| marks.join(" ")),
            ..saved.row()
        }
    }
}
