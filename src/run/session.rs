//! Scores a run into a results folder, once or again and again.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use rayon::prelude::*;

use super::context::{Card, Context, conditions, found_hash, setup_of};
use super::keep::Keeper;
use super::ledger::{Entry, Setup, Sighting};
use super::records::Records;
use super::{Describer, Keep, Loaded, ResultsFolder, lanes, load, summarise};
use crate::dialect::Description;
use crate::engine::Engine;
use crate::frames::{FrameSet, Labels};
use crate::metrics::summary::{Failure, Row, Summary};
use crate::metrics::{Judge, Settings, Truth};
use crate::policy::{Axis, PolicySpec, Predictions};
use crate::source::{Checkpoint, Run, Source};
use crate::{Error, Result};

/// What to score on, and how.
pub struct Job {
    pub labels: Labels,
    /// Replaces the description found with the models.
    pub description: Option<Description>,
    pub engine: Engine,
    pub stress: bool,
    pub settings: Settings,
    pub keep: Keep,
}

impl Job {
    pub fn new(labels: Labels) -> Self {
        Self {
            labels,
            description: None,
            engine: Engine::best(),
            stress: false,
            settings: Settings::default(),
            keep: Keep::default(),
        }
    }
}

/// Follows long work, and may stop it.
pub trait Observer: Sync {
    /// About this many frames are about to go through networks.
    fn begin(&self, _frames: usize) {}
    fn advance(&self, _frames: usize) {}
    /// Once true, no further checkpoint is started. Those already scored are saved.
    fn stopped(&self) -> bool {
        false
    }
}

pub struct Silent;
impl Observer for Silent {}

#[derive(Default)]
pub struct Outcome {
    /// `None` if there was nothing new to say.
    pub summary: Option<Summary>,
    /// The checkpoints that were scored just now.
    pub scored: Vec<Checkpoint>,
    pub failed: Vec<(Checkpoint, Error)>,
    /// Sentences about this pass alone.
    pub notes: Vec<String>,
}

/// Which checkpoints a pass reads.
pub(super) struct Pass<'a> {
    /// Follows a growing run, and leaves alone the files that look untouched since they were scored.
    pub live: bool,
    /// Leaves these for a later pass.
    pub postponed: &'a dyn Fn(&Checkpoint) -> bool,
    /// Gives a summary even if nothing new was scored.
    pub always_summarise: bool,
    pub wiped: bool,
}

pub struct Session {
    job: Job,
    folder: ResultsFolder,
    context: Option<Context>,
    /// By fingerprint.
    cards: HashMap<String, Card>,
}

impl Session {
    pub fn new(job: Job, folder: ResultsFolder) -> Self {
        Self { job, folder, context: None, cards: HashMap::new() }
    }

    pub fn job(&self) -> &Job {
        &self.job
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// The frames and the policy behind the latest summary.
    pub fn scored_with(&self) -> Option<(&FrameSet, &PolicySpec)> {
        self.context.as_ref().map(|context| (&*context.frames, &context.setup.spec))
    }

    /// The raw outputs behind a row of the latest summary.
    pub fn predictions(&self, row: &Row) -> Option<Predictions> {
        Some(self.context.as_ref()?.records.find(&row.fingerprint)?.predictions())
    }

    /// Scores every checkpoint of `run`, and adds them to the saved ones.
    pub fn score(&mut self, source: &Source, run: &Run, observer: &dyn Observer) -> Result<Outcome> {
        let describer = Describer::find(source, run, self.job.description.as_ref())?;
        let pass = Pass { live: false, postponed: &|_| false, always_summarise: false, wiped: false };
        self.pass(source, run, &describer, &pass, observer)
    }

    pub(super) fn pass(
        &mut self,
        source: &Source,
        run: &Run,
        describer: &Describer,
        pass: &Pass,
        observer: &dyn Observer,
    ) -> Result<Outcome> {
        let mut entries = if pass.live { self.untouched(run, describer)? } else { Vec::new() };
        let is_known =
            |checkpoint: &Checkpoint| entries.binary_search_by_key(&checkpoint.step, |entry| entry.step).is_ok();
        let mut due: Vec<&Checkpoint> = run
            .checkpoints
            .iter()
            .filter(|checkpoint| !is_known(checkpoint) && !(pass.postponed)(checkpoint))
            .collect();
        // Steps that were saved before go first: they show whether this is the same run, even if the pass is stopped.
        let saved = self.folder.ledger.latest_at(&run.origin);
        due.sort_by_key(|checkpoint| saved.and_then(|saved| saved.at(checkpoint.step)).is_none());
        let leftovers = saved.filter(|_| pass.live).map_or(&[][..], |saved| &saved.leftovers);
        due.retain(|checkpoint| !leftovers.iter().any(|leftover| leftover.is(checkpoint)));

        // Unless saved checkpoints have settled it, the first one that loads says what the run is.
        let mut outcome = Outcome::default();
        let mut work: Vec<(&Checkpoint, Option<Loaded>)> = Vec::new();
        for checkpoint in due {
            if !(entries.is_empty() && work.is_empty()) {
                work.push((checkpoint, None));
                continue;
            }
            match load(source, checkpoint, describer) {
                Ok(loaded) => {
                    self.adopt(setup_of(&loaded, describer))?;
                    work.push((checkpoint, Some(loaded)));
                }
                Err(error) => outcome.failed.push((checkpoint.clone(), error)),
            }
        }

        for (checkpoint, result) in self.score_all(source, describer, work, observer) {
            match result {
                Ok((fingerprint, card)) => {
                    let (name, stamp) = (checkpoint.name(), checkpoint.entry.stamp.clone());
                    entries.push(Entry { name, step: checkpoint.step, stamp, fingerprint: fingerprint.clone() });
                    self.cards.insert(fingerprint, card);
                    outcome.scored.push(checkpoint.clone());
                }
                Err(error @ Error::Write { .. }) => return Err(error),
                Err(error) => outcome.failed.push((checkpoint.clone(), error)),
            }
        }
        outcome.scored.sort_by_key(|checkpoint| checkpoint.step);
        if !outcome.scored.is_empty() || (pass.always_summarise && !entries.is_empty()) {
            self.conclude(source, run, describer, pass, entries, &mut outcome)?;
        }
        Ok(outcome)
    }

    /// The run's checkpoints that are already scored as this job wants, and have not changed since.
    fn untouched(&mut self, run: &Run, describer: &Describer) -> Result<Vec<Entry>> {
        let saved =
            self.folder.ledger.latest_at(&run.origin).filter(|saved| saved.setup.found == found_hash(describer));
        let Some(saved) = saved else { return Ok(Vec::new()) };
        let same = |checkpoint: &Checkpoint| saved.at(checkpoint.step).filter(|entry| entry.is(checkpoint)).cloned();
        let mut entries: Vec<Entry> = run.checkpoints.iter().filter_map(same).collect();
        if !entries.is_empty() {
            self.adopt(saved.setup.clone())?;
            self.judge_saved(&entries);
        }
        let complete = |(card, _): &Card| !self.job.stress || !card.detail.stress.is_empty();
        entries.retain(|entry| self.cards.get(&entry.fingerprint).is_some_and(complete));
        Ok(entries)
    }

    fn adopt(&mut self, setup: Setup) -> Result<()> {
        if let Some(context) = self.context.as_mut().filter(|context| context.setup.meaning == setup.meaning) {
            context.setup = setup;
            return Ok(());
        }
        let labels = &self.job.labels;
        let frames = match self.context.take().filter(|old| old.frames.observation == setup.spec.observation) {
            Some(old) => old.frames,
            None => Arc::new(FrameSet::load(labels, &setup.spec.observation)?),
        };
        let along = |axis| labels.samples.iter().map(|sample| sample.label(axis)).collect();
        let groups = labels.samples.iter().map(|sample| sample.group.clone()).collect();
        let truth =
            Truth { steer: along(Axis::Steer), accelerate: along(Axis::Accelerate), groups, units: labels.units() };
        let records = Records::open(&self.folder.state("outputs"), &setup.meaning, &frames.hashes)?;
        self.context = Some(Context { setup, frames, judge: Judge::new(truth, self.job.settings), records });
        self.cards.clear();
        Ok(())
    }

    /// Makes the scorecards that are missing for `entries` from saved outputs, where there are any.
    fn judge_saved(&mut self, entries: &[Entry]) {
        let Some(context) = &self.context else { return };
        let missing: Vec<&String> =
            entries.iter().map(|entry| &entry.fingerprint).filter(|print| !self.cards.contains_key(*print)).collect();
        let judge = |print: &&String| Some(((*print).clone(), context.judge(&context.records.find(print)?)));
        let cards: Vec<_> = missing.par_iter().filter_map(judge).collect();
        self.cards.extend(cards);
    }

    fn score_all<'a>(
        &self,
        source: &Source,
        describer: &Describer,
        work: Vec<(&'a Checkpoint, Option<Loaded>)>,
        observer: &dyn Observer,
    ) -> Vec<(&'a Checkpoint, Result<(String, Card)>)> {
        let Some(context) = self.context.as_ref().filter(|_| !work.is_empty()) else { return Vec::new() };
        let size = |(checkpoint, loaded): &(&Checkpoint, Option<Loaded>)| match loaded {
            Some(loaded) => loaded.files.iter().map(|(_, bytes)| bytes.len() as u64).sum(),
            None => checkpoint.entry.size,
        };
        let (lanes, threads) =
            lanes::plan(work.len(), work.iter().map(size).max().unwrap_or(0), rayon::current_num_threads());
        observer.begin(work.len() * context.frames.len() * conditions(&self.job).len());
        let keeper = self.keeper();
        let score = |checkpoint: &Checkpoint, loaded: Option<Loaded>| {
            let loaded = loaded.map_or_else(|| load(source, checkpoint, describer), Ok)?;
            keeper.stage(&loaded)?;
            let card = context.score(&loaded, &self.job, threads, observer)?;
            keeper.rank(&card.0.scores, checkpoint.step, &loaded.network.fingerprint);
            Ok((loaded.network.fingerprint, card))
        };
        let results = lanes::map(lanes, work, |(checkpoint, loaded)| {
            (!observer.stopped()).then(|| (checkpoint, score(checkpoint, loaded)))
        });
        results.into_iter().flatten().collect()
    }

    fn keeper(&self) -> Keeper<'_> {
        Keeper::new(&self.job.keep, self.folder.state("staged"))
    }

    /// Commits what is known of the listed checkpoints, and sums up the run that they belong to.
    fn conclude(
        &mut self,
        source: &Source,
        run: &Run,
        describer: &Describer,
        pass: &Pass,
        entries: Vec<Entry>,
        outcome: &mut Outcome,
    ) -> Result<()> {
        let Some(Context { setup, records, .. }) = &self.context else { return Ok(()) };
        let twins = |a: &str, b: &str| records.find(a).zip(records.find(b)).is_some_and(|(a, b)| a.agrees_with(&b));
        let (saved, note) =
            self.folder.ledger.record(Sighting { run, setup, entries, wiped: pass.wiped, live: pass.live }, twins);
        outcome.notes.extend(note);
        let mut steps: Vec<u64> = saved
            .entries
            .iter()
            .map(|entry| entry.step)
            .chain(run.present.iter().map(|listed| listed.step))
            .flatten()
            .collect();
        steps.sort_unstable();
        let simulator_note = saved.simulated.update(source, run, &steps);
        let saved = saved.clone();
        self.folder.commit()?;
        self.judge_saved(&saved.entries);

        let Some(context) = &self.context else { return Ok(()) };
        let mut summary = summarise::summarise(source, run, &saved, context, &self.cards, self.job.engine);
        summary.notes.extend(simulator_note);
        let failure = |(checkpoint, error): &(Checkpoint, Error)| Failure {
            checkpoint: checkpoint.name(),
            message: error.to_string(),
        };
        summary.failed = outcome.failed.iter().map(failure).collect();
        outcome.notes.extend(self.folder.make_way_for(&summary)?);
        let reload = |row: &Row| {
            load(
                source,
                run.present.iter().find(|listed| listed.step == row.step && listed.name() == row.checkpoint)?,
                describer,
            )
            .ok()
        };
        self.keeper().settle(self.folder.path(), &summary, &context.setup, reload)?;
        outcome.summary = Some(summary);
        Ok(())
    }
}
