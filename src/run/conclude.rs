//! The end of a pass: commit the ledger, sum up the shown run, keep its copies and publish.

use std::path::{Path, PathBuf};

use super::gallery::lap_files;
use super::racing::Racing;
use super::read::Look;
use super::summarise::{Entrant, Findings, Remarks, summarise};
use super::{LapMode, Outcome, Session};
use crate::metrics::summary::{Failure, Row, Summary};
use crate::model::fingerprint;
use crate::model::graph::MAX_MODEL_BYTES;
use crate::output::csv::PredictionRows;
use crate::results::{SavedCheckpoint, SavedRun, Standings, StillsTables, Tables, is_folder_of_copies, names};
use crate::{Error, Result, files};

impl Session {
    pub(super) fn conclude(&mut self, look: Option<Look>, outcome: &mut Outcome) -> Result<()> {
        let within = self.side_table(look).unwrap_or_default();
        let is_main = within == Path::new("");
        let Some((run, remarks)) = self.commit(look, is_main, outcome)? else { return Ok(()) };
        let (job, Some(bench)) = (&self.job, &mut self.bench) else { return Ok(()) };
        let saved_race = run.races.last().filter(|_| job.laps.mode == LapMode::Saved).map(|race| bench.read_back(race));
        let purpose = bench.racing.as_ref().or(saved_race.as_ref()).map(|racing| racing.race.purpose);
        let other = run.races.iter().find(|race| purpose.is_some_and(|shown| shown != race.purpose));
        let other = other.map(|race| bench.read_back(race));
        let racing = bench.racing.as_ref().or(saved_race.as_ref());

        let (mut entrants, mut outputs) = (Vec::new(), Vec::new());
        for SavedCheckpoint { name, step, fingerprint, .. } in &run.checkpoints {
            let laps = racing.map(|racing| racing.sheet(&self.folder, fingerprint)).unwrap_or_default();
            let saved = bench.stills.as_ref().and_then(|stills| stills.saved(name, fingerprint));
            if saved.is_some() || !laps.heats.is_empty() {
                entrants.push(Entrant { name: name.clone(), step: *step, fingerprint: fingerprint.clone(), laps });
                outputs.push(saved);
            }
        }
        let sheets = |racing: &Racing| {
            Vec::from_iter(entrants.iter().map(|entrant| racing.sheet(&self.folder, &entrant.fingerprint)))
        };
        let other_race = other.map(|other| (other.race.clone(), sheets(&other)));
        let digest = files::digest(&(
            (env!("CARGO_PKG_VERSION"), job.engine.name(), job.settings, &remarks),
            (&run.id, &run.name, &run.location, run.trainer.findings(), &bench.setup, &entrants, outputs),
            (racing.map(|racing| (&racing.race, &racing.notes)), &other_race, job.laps.traces, job.laps.patience),
            bench.stills.as_ref().map(|stills| stills.digest(job)),
        ));
        let published = self.folder.up_to_date(&within, digest);
        let is_published = published.is_some();
        if let Some(stills) = bench.stills.as_mut().filter(|_| !is_published) {
            stills.score(
                job,
                &Vec::from_iter(entrants.iter().map(|entrant| (entrant.name.as_str(), entrant.fingerprint.as_str()))),
            );
        }
        let findings =
            Findings { setup: &bench.setup, stills: bench.stills.as_ref(), racing, entrants: &entrants, other_race };
        let summary = published.unwrap_or_else(|| summarise(job, &run, findings, remarks));
        outcome.notes.extend(std::mem::take(&mut self.folder.notes));
        outcome.notes.extend(bench.stills.iter_mut().flat_map(|stills| stills.take_faults()));
        outcome.notes.extend(racing.into_iter().flat_map(Racing::take_faults));
        if summary.checkpoints.is_empty() {
            return Ok(());
        }

        if is_main {
            self.keep_copies(look, &run, &summary, outcome)?;
        } else {
            outcome.notes.push(format!(
                "The run's table in {} is for other frames, laps or settings, and was left as it is.",
                self.folder.path().display()
            ));
        }
        if !is_published {
            self.publish(&within, (&summary, digest), (&entrants, saved_race.as_ref()), outcome)?;
        }
        outcome.folder = if is_main { self.folder.path().into() } else { self.folder.path().join(within) };
        outcome.summary = Some(summary);
        Ok(())
    }

    /// Brings the shown run up to date and saves the ledger. Returns that run, and what this pass has to say of it.
    fn commit(&mut self, look: Option<Look>, is_main: bool, outcome: &Outcome) -> Result<Option<(SavedRun, Remarks)>> {
        let (Some(bench), Some(run)) = (&self.bench, self.folder.shown_mut()) else { return Ok(None) };
        let mut remarks = Remarks::default();
        if is_main {
            (run.setup, run.described) = (bench.setup.clone(), look.and_then(|look| look.descriptions.hash()));
            if let Some(Racing { race, .. }) = &bench.racing {
                run.races.retain(|saved| saved.purpose != race.purpose);
                run.races.push(race.clone());
            }
        }
        if let Some(Look { source, run: listing, .. }) = look {
            remarks.run_notes = listing.notes.clone();
            if !is_folder_of_copies(listing) {
                let unread = listing.present.iter().filter(|listed| outcome.is_unread(listed, source));
                let steps = run.checkpoints.iter().map(|saved| saved.step).chain(unread.map(|listed| listed.step));
                let mut steps: Vec<u64> = steps.flatten().collect();
                steps.sort_unstable();
                remarks.trainer_note = run.trainer.update(source, listing, &steps);
            }
        }
        remarks.run_notes.extend(bench.notes.iter().cloned());
        remarks.failed = outcome.failed.iter().map(Failure::of).collect();
        let run = run.clone();
        self.folder.commit()?;
        Ok(Some((run, remarks)))
    }

    /// Where one named checkpoint's results go, if they would otherwise displace its run's table.
    fn side_table(&self, look: Option<Look>) -> Option<PathBuf> {
        let named = look.filter(|look| look.source.is_one_checkpoint())?.run.checkpoints.first()?;
        let (table, bench) = (self.folder.published()?, self.bench.as_ref()?);
        let description = serde_json::from_str(&bench.setup.description).unwrap_or_default();
        let (frames_id, settings) =
            bench.stills.as_ref().map_or(("", self.job.settings), |stills| (&stills.frames_id, stills.settings));
        let other_race = bench.racing.as_ref().is_some_and(|racing| table.race.as_ref() != Some(&racing.race));
        let displaces = table.run.id == self.folder.runs().last()?.id
            && table.checkpoints.iter().any(|row| row.step != named.step)
            && (other_race || table.differs_from(frames_id, settings, &description).is_some());
        displaces.then(|| Path::new(names::SINGLE).join(named.file.key.file_stem().unwrap_or_default()))
    }

    fn keep_copies(
        &mut self,
        look: Option<Look>,
        run: &SavedRun,
        summary: &Summary,
        outcome: &mut Outcome,
    ) -> Result<()> {
        let fetch = |saved: &SavedCheckpoint| {
            let Look { source, run, .. } = look?;
            let listed = run.present.iter().find(|listed| listed.name() == saved.name)?;
            let contents = run.read_files(source, listed, &saved.sidecars, MAX_MODEL_BYTES)?;
            (fingerprint(&contents) == saved.fingerprint).then_some(contents)
        };
        let keep = &self.job.keep;
        let mut keeper = self.folder.keeper(keep, look.and_then(|look| look.source.local_folder()))?;
        outcome.notes.extend(self.folder.clear_best(&mut keeper, run)?);
        outcome.notes.extend(keeper.check(run, &fetch)?);
        if let Some(root) = &keep.all {
            let has_newcomer = |other: &&SavedRun| {
                other.id != run.id
                    && other.checkpoints.iter().any(|saved| outcome.newcomers.contains(&saved.fingerprint))
            };
            for run in self.folder.runs().iter().filter(has_newcomer).chain([run]) {
                keeper.keep_all(root, run, &fetch)?;
            }
        }
        let ranked = summary.order();
        let standings = Standings {
            ranking: files::digest(&(&run.id, summary.ranking_basis())),
            order: ranked.iter().filter_map(|&at| run.at(summary.checkpoints[at].step)).collect(),
            newcomers: &outcome.newcomers,
        };
        keeper.keep_best(keep.best, run, &standings, &fetch)?;
        if keep.best > 0 {
            keeper.keep_trainers_best(run, &fetch)?;
        }
        keeper.finish(keep.best > 0 || keep.all.is_some())
    }

    fn publish(
        &mut self,
        within: &Path,
        (summary, digest): (&Summary, u64),
        (entrants, saved_race): (&[Entrant], Option<&Racing>),
        outcome: &mut Outcome,
    ) -> Result<()> {
        let Some(bench) = &self.bench else { return Ok(()) };
        if within == Path::new("") {
            match self.folder.make_way_for(summary) {
                Err(blocked @ Error::Blocked { .. }) => {
                    outcome.blocked.push(blocked);
                    return Ok(());
                }
                moved => outcome.notes.extend(moved?),
            }
        }
        let predictions =
            bench.stills.as_ref().map(|stills| |row: &Row| stills.predictions(&row.checkpoint, &row.fingerprint));
        let stills = predictions.as_ref().map(|predictions| {
            let (spec, samples) = (&bench.setup.spec, &self.job.labels.samples);
            let layout = PredictionRows { spec, samples, straight_within_deg: summary.settings.straight_within_deg };
            StillsTables { layout, predictions }
        });
        let extras = match bench.racing.as_ref().or(saved_race) {
            Some(racing) => lap_files(&self.folder, summary, &|_| racing, self.job.laps.traces)?,
            None => Vec::new(),
        };
        let sheets = &Vec::from_iter(entrants.iter().map(|entrant| &entrant.laps));
        outcome.blocked = self.folder.publish(within, &Tables { summary, digest, stills, sheets, extras })?;
        Ok(())
    }
}

impl Outcome {
    /// Whether a file may be one of the run's checkpoints though it is not in the ledger.
    fn is_unread(&self, listed: &crate::source::Checkpoint, source: &crate::source::Source) -> bool {
        source.is_one_checkpoint() || self.failed.iter().any(|(failed, _)| failed == listed)
    }
}
