//! The end of a pass: commit the ledger, sum up the shown run, keep its copies and publish.

use std::path::{Path, PathBuf};

use super::read::Look;
use super::summarise::{Remarks, summarise};
use super::{Outcome, Session};
use crate::metrics::Ranking;
use crate::metrics::summary::{Failure, Row, Summary};
use crate::model::fingerprint;
use crate::model::graph::MAX_MODEL_BYTES;
use crate::output::csv::PredictionRows;
use crate::results::{SavedCheckpoint, SavedRun, Standings, Tables, is_folder_of_copies, names};
use crate::{Error, Result, files};

impl Session {
    pub(super) fn conclude(&mut self, look: Option<Look>, outcome: &mut Outcome) -> Result<()> {
        let within = self.side_table(look).unwrap_or_default();
        let is_main = within == Path::new("");
        let (Some(stills), Some(run)) = (&mut self.stills, self.folder.shown_mut()) else { return Ok(()) };
        let mut remarks = Remarks::default();
        if is_main {
            (run.setup, run.described) = (stills.setup.clone(), look.and_then(|look| look.descriptions.hash()));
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
        let failure = |(checkpoint, error): &(crate::source::Checkpoint, Error)| Failure {
            checkpoint: checkpoint.name(),
            message: error.to_string(),
        };
        remarks.failed = outcome.failed.iter().map(failure).collect();
        let run = run.clone();
        self.folder.commit()?;

        let job = &self.job;
        let checkpoints: Vec<(&str, &str)> =
            run.checkpoints.iter().map(|saved| (saved.name.as_str(), saved.fingerprint.as_str())).collect();
        let saved: Vec<_> = checkpoints.iter().map(|&(name, print)| (name, print, stills.saved(name, print))).collect();
        let samples: Vec<_> =
            job.labels.samples.iter().map(|at| (&at.image, &at.group, &at.episode, at.steer, at.accelerate)).collect();
        let digest = files::digest(&(
            (env!("CARGO_PKG_VERSION"), job.engine.name(), job.settings, &remarks),
            (&run.id, &run.name, &run.location, run.trainer.findings(), &stills.setup, &saved),
            (
                files::resolve(Path::new(&job.labels.name())).to_string_lossy(),
                &job.labels.notes,
                samples,
                &stills.index,
            ),
        ));
        let published = self.folder.up_to_date(&within, digest);
        let is_published = published.is_some();
        let summary = published.unwrap_or_else(|| {
            stills.score(job, &checkpoints);
            summarise(job, &run, stills, remarks)
        });
        outcome.notes.extend(std::mem::take(&mut self.folder.notes).into_iter().chain(stills.take_faults()));
        if summary.checkpoints.is_empty() {
            return Ok(());
        }

        if is_main {
            self.keep_copies(look, &run, &summary, outcome)?;
        } else {
            outcome.notes.push(format!(
                "The run's table in {} is for other frames or settings, and was left as it is.",
                self.folder.path().display()
            ));
        }
        if !is_published {
            self.publish(&within, &summary, digest, outcome)?;
        }
        outcome.folder = if is_main { self.folder.path().into() } else { self.folder.path().join(within) };
        outcome.summary = Some(summary);
        Ok(())
    }

    /// Where one named checkpoint's results go, if they would otherwise displace its run's table.
    fn side_table(&self, look: Option<Look>) -> Option<PathBuf> {
        let named = look.filter(|look| look.source.is_one_checkpoint())?.run.checkpoints.first()?;
        let (table, stills) = (self.folder.published()?, self.stills.as_ref()?);
        let description = serde_json::from_str(&stills.setup.description).unwrap_or_default();
        let displaces = table.run.id == self.folder.runs().last()?.id
            && table.checkpoints.iter().any(|row| row.step != named.step)
            && table.differs_from(&stills.frames_id, self.job.settings, &description).is_some();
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
        let ranked = Ranking::of(&summary.checkpoints).order;
        let standings = Standings {
            ranking: files::digest(&(&run.id, summary.ranking_basis())),
            order: ranked.iter().filter_map(|&at| run.at(summary.checkpoints[at].step)).collect(),
            newcomers: &outcome.newcomers,
        };
        keeper.keep_best(keep.best, run, &standings, &fetch)?;
        keeper.finish(keep.best > 0 || keep.all.is_some())
    }

    fn publish(&mut self, within: &Path, summary: &Summary, digest: u64, outcome: &mut Outcome) -> Result<()> {
        let Some(stills) = &self.stills else { return Ok(()) };
        if within == Path::new("") {
            match self.folder.make_way_for(summary) {
                Err(blocked @ Error::Blocked { .. }) => {
                    outcome.blocked.push(blocked);
                    return Ok(());
                }
                moved => outcome.notes.extend(moved?),
            }
        }
        let layout = PredictionRows {
            spec: &stills.setup.spec,
            samples: &self.job.labels.samples,
            straight_within_deg: summary.settings.straight_within_deg,
        };
        let predictions = &|row: &Row| stills.predictions(&row.checkpoint, &row.fingerprint);
        outcome.blocked = self.folder.publish(within, &Tables { summary, digest, layout, predictions })?;
        Ok(())
    }
}

impl Outcome {
    /// Whether a file may be one of the run's checkpoints though it is not in the ledger.
    fn is_unread(&self, listed: &crate::source::Checkpoint, source: &crate::source::Source) -> bool {
        source.is_one_checkpoint() || self.failed.iter().any(|(failed, _)| failed == listed)
    }
}
