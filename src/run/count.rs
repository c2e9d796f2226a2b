//! Counts towards a plateau, with only those checkpoints that this training made for this race.

use super::conclude::Findings;
use super::evaluate::Trials;
use super::identify::Look;
use super::{Observer, Outcome, Session};
use crate::metrics::plateau::{self, Entry, PATIENCE, Plateau, plateau};
use crate::metrics::summary::Race;
use crate::race::{Ending, Lap, Schedule, Sheet};
use crate::results::Training;
use crate::source::trainer::companions::training_files;
use crate::{Result, files};

/// A hash of a run's reward function, hyperparameters and settings, and when the last of them was written.
/// `None` if one can't be read just now.
fn training_settings(look: &Look) -> Option<(u64, u64)> {
    let listed = training_files(look.source, &look.run.folder);
    let read = |(_, file): &(_, crate::source::ListedFile)| {
        Some(files::digest(&&look.source.read(&file.key, files::MB).ok()?[..]))
    };
    let hashes: Vec<u64> = listed.iter().map(read).collect::<Option<_>>()?;
    Some((files::digest(&hashes), listed.iter().map(|(_, file)| file.written_ns).max().unwrap_or(0)))
}

/// Among objects, even a run that has learnt all that it will may never drive a clean lap.
fn keeps_to_the_road(lap: &Lap) -> bool {
    lap.ending == Ending::Finished && lap.crashes() == lap.resets as usize
}

impl Session {
    /// A watch drives the laps that the test needs. Otherwise saved ones are used, or else the heats.
    pub(super) fn count_plateau(
        &mut self,
        look: Option<&Look>,
        findings: &Findings,
        observer: &dyn Observer,
        outcome: &mut Outcome,
    ) -> Result<Option<Plateau>> {
        let (Some((plan, sheets)), Some(run)) = (&findings.race, self.folder.runs().last()) else { return Ok(None) };
        let Race { venues, penalty, format, traffic, .. } = &plan.race;
        let race = files::digest(&(venues, penalty, format, traffic, &findings.setup.spec));
        let mut training = run.training.clone().unwrap_or(Training { race, ..Training::default() });
        let is_new = |at: usize| {
            self.watching.as_ref().is_some_and(|watch| watch.arrivals.contains(&findings.field[at].saved.fingerprint))
        };
        let newest = |is_old: &dyn Fn(usize) -> bool| {
            (0..sheets.len()).rfind(|&at| is_old(at)).and_then(|at| findings.field[at].saved.step)
        };
        match look.filter(|_| self.watching.is_some()).and_then(training_settings) {
            Some((settings, written_ns))
                if run.training.is_none() || (training.race, training.settings) != (race, settings) =>
            {
                // Nothing shows which training made those that were saved before.
                let is_earlier = |at: usize| {
                    !outcome.newcomers.contains(&findings.field[at].saved.fingerprint)
                        || run.training.is_some() && !is_new(at)
                };
                let after_step = newest(&|at| is_earlier(at) || findings.field[at].saved.written_ns < written_ns);
                training = Training { race, settings, after_step, was_stopped: false };
            }
            _ if training.race != race => return Ok(None),
            _ => {}
        }

        let places =
            Vec::from_iter((0..sheets.len()).filter(|&at| findings.field[at].saved.step > training.after_step));
        let starts = plateau::LAPS.div_ceil(plan.scenarios.len());
        let counted = Vec::from_iter(places.iter().map(|&at| {
            if self.watching.is_some() { findings.field[at].clone() } else { findings.field[at].without_file() }
        }));
        let schedule = Schedule { starts, gives_up: true, budget: Some(0) };
        let (own, _) = self.race(
            &Vec::from_iter(&counted),
            &findings.setup,
            plan,
            Some(Trials { schedule, speeds: Vec::new() }),
            observer,
        )?;
        let entry = |(&at, own): (&usize, &Sheet)| {
            let sheet = if own.times.laps() > 0 { own } else { &sheets[at] };
            let (times, step) = (sheet.times.first(starts), findings.field[at].saved.step?);
            let is_clean =
                sheet.laps().take(times.laps() * plan.race.format.laps()).any(|(_, lap)| keeps_to_the_road(lap));
            (times.laps() > 0).then_some((Entry { step, times, is_clean }, is_new(at)))
        };
        let (mut entries, are_new): (Vec<Entry>, Vec<bool>) = places.iter().zip(&own).filter_map(entry).unzip();

        // Training that goes on after a plateau was started again on purpose, so it gets a count of its own.
        let patience = self.job.laps.patience.unwrap_or(PATIENCE);
        if let Some(first_new @ 1..) = are_new.iter().position(|&is_new| is_new)
            && (training.was_stopped || plateau(&entries[..first_new], patience).is_some_and(|old| old.is_reached()))
        {
            training = Training { after_step: Some(entries[first_new - 1].step), was_stopped: false, ..training };
            entries.drain(..first_new);
        }
        if let (Some(_), Some(run)) = (&self.watching, self.folder.shown_mut()) {
            run.training = Some(training);
            let is_scored =
                |at: &usize| outcome.scored.iter().any(|checkpoint| checkpoint.step == Some(entries[*at].step));
            outcome.counts = (0..entries.len())
                .filter(is_scored)
                .map(|at| (entries[at].step, plateau(&entries[..=at], patience)))
                .collect();
        }
        Ok(plateau(&entries, patience))
    }

    /// Notes that the watch has said to stop this training.
    pub(super) fn mark_stopped(&mut self) -> Result<()> {
        self.folder
            .shown_mut()
            .into_iter()
            .flat_map(|run| &mut run.training)
            .for_each(|training| training.was_stopped = true);
        self.folder.commit()
    }
}
