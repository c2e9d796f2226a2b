//! One pass over a run: recognise or read each checkpoint, settle which run it is, and fill in what that run lacks.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use super::bench::Bench;
use super::plan::Worlds;
use super::racing::Round;
use super::read::{Due, Look, Read, Reader, load_copy};
use super::{Job, Observer, Outcome};
use crate::metrics::Ranking;
use crate::model::{Descriptions, Model, Setup};
use crate::results::location::{places, refuse_misplaced};
use crate::results::{Listing, ResultsFolder, SavedCheckpoint, SavedRun, is_folder_of_copies};
use crate::source::{Checkpoint, Kind, Run, Source, TrainingParams};
use crate::{Error, Result};

/// What a watcher knows that one listing does not show.
pub(super) struct Live<'a> {
    /// Leaves these for a later pass.
    pub postponed: &'a dyn Fn(&Checkpoint) -> bool,
    /// The place was seen empty since the last pass.
    pub wiped: bool,
}

/// Scores runs into one results folder, and publishes its tables and plots.
pub struct Session {
    pub(super) job: Job,
    pub(super) folder: ResultsFolder,
    pub(super) bench: Option<Bench>,
    worlds: Worlds,
}

impl Outcome {
    /// Returns the ledger's form of the checkpoints that were read.
    fn absorb(&mut self, read: Read) -> Vec<SavedCheckpoint> {
        self.failed.extend(read.failed);
        self.notes.extend(read.notes);
        let (listed, entries): (Vec<_>, _) = read.done.into_iter().unzip();
        self.scored.extend(listed);
        entries
    }
}

impl Session {
    /// Nothing is read until it is asked to score.
    pub fn new(job: Job, folder: ResultsFolder) -> Self {
        Self { job, folder, bench: None, worlds: Worlds::default() }
    }

    /// The results folder.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Adds the checkpoints of `run` to the saved ones. Outputs that are already saved are not worked out again.
    pub fn score(&mut self, source: &Source, run: &Run, observer: &dyn Observer) -> Result<Outcome> {
        self.job.laps.check()?;
        let descriptions = Descriptions::find(source, run, self.job.description.as_ref())?;
        self.pass(Look { source, run, descriptions: &descriptions }, None, observer)
    }

    /// Scores the run that lay in `source`, from its saved outputs and kept copies alone.
    /// `None` if the results folder knows of no run there.
    pub fn score_saved(&mut self, source: &Source, observer: &dyn Observer) -> Result<Option<Outcome>> {
        refuse_misplaced(self.folder.path(), source, &self.job.labels)?;
        let Some(at) = self.folder.runs().iter().rposition(|run| run.lay_in(source, self.folder.path())) else {
            return Ok(None);
        };
        let mut setup = self.folder.runs()[at].setup.clone();
        if let Some(given) = &self.job.description {
            let unfit = || Error::input(&given.source, "does not fit the saved run's outputs; use its own metadata");
            setup = setup.described_by(given).ok_or_else(unfit)?;
        } else if let Some(edited) = Descriptions::expected(source).and_then(|found| setup.described_by(&found))
            && edited.spec.steers_like(&setup.spec)
        {
            setup = edited;
        }
        self.folder.show(at);
        self.prepare(&source.named(), setup, self.folder.runs().last().and_then(|run| run.params.clone()))?;
        let mut outcome = Outcome::default();
        outcome.notes.push(format!("No checkpoint is left in {}, so these are its saved ones.", source.location()));
        self.complete(None, &[], observer, &mut outcome)?;
        self.conclude(None, &mut outcome)?;
        Ok(Some(outcome))
    }

    pub(super) fn pass(&mut self, look: Look, live: Option<&Live>, observer: &dyn Observer) -> Result<Outcome> {
        refuse_misplaced(self.folder.path(), look.source, &self.job.labels)?;
        let mut outcome = Outcome { folder: self.folder.path().into(), ..Outcome::default() };
        let (mut listing, mut unread) = self.recognise(look, live);
        let own = if self.job.laps.drives() { TrainingParams::near(look.source, &look.run.folder) } else { None };
        let own = own.and_then(|own| {
            own.map_err(|problem| outcome.notes.push(format!("{problem}, so it names no track."))).ok()
        });
        let name = look.descriptions.found().map_or_else(|| look.source.named(), |found| found.source.clone());
        let setup = match first_that_loads(look, &mut unread, &mut outcome) {
            Some((first, model)) => {
                let setup = Setup::of(&model);
                let known = self.folder.runs().iter().rev().find(|run| run.lay_in(look.source, self.folder.path()));
                self.prepare(&name, setup.clone(), own.clone().or_else(|| known?.params.clone()))?;
                let rest = unread.into_iter().map(|checkpoint| Due::Listed(look, checkpoint, None));
                let due = std::iter::once(Due::Listed(look, first, Some(Box::new(model)))).chain(rest).collect();
                listing.checkpoints.extend(outcome.absorb(self.read(due, Round::Heats, observer)?));
                listing.checkpoints.sort_by_key(|listed| listed.step);
                Some(setup)
            }
            None => None,
        };
        let is_asked_for = |listed: &SavedCheckpoint| listing.named.as_ref().is_none_or(|name| *name == listed.name);
        if !listing.checkpoints.iter().any(is_asked_for) {
            return Ok(outcome);
        }

        let is_new = |listed: &&SavedCheckpoint| self.folder.runs().iter().all(|run| run.find(listed).is_none());
        outcome.newcomers = listing.checkpoints.iter().filter(is_new).map(|new| new.fingerprint.clone()).collect();
        if !outcome.newcomers.is_empty() {
            self.sample_copies(look.source)?;
        }
        outcome.notes.extend(self.folder.record(&listing, setup.as_ref(), std::mem::take(&mut self.job.same_run))?);

        let Some(shown) = self.folder.runs().last() else { return Ok(outcome) };
        listing.checkpoints.retain(|listed| shown.find(listed).is_some() && is_asked_for(listed));
        let names: HashSet<&String> = listing.checkpoints.iter().map(|listed| &listed.name).collect();
        outcome.scored.retain(|checkpoint| names.contains(&checkpoint.name()));
        let setup = match setup {
            Some(setup) if !outcome.scored.is_empty() => setup,
            _ if shown.described == look.descriptions.hash() => shown.setup.clone(),
            _ => {
                let mut own = look.run.checkpoints.iter().filter(|listed| names.contains(&listed.name())).collect();
                let Some((_, model)) = first_that_loads(look, &mut own, &mut outcome) else { return Ok(outcome) };
                Setup::of(&model)
            }
        };
        let own = own.or_else(|| shown.params.clone());
        self.prepare(&name, setup, own.clone())?;
        self.folder.shown_mut().into_iter().for_each(|run| run.params = own.clone());
        if let (Some(Bench { stills: Some(stills), .. }), Some(_)) = (&self.bench, live) {
            // Hours may pass before the next checkpoint, and the pictures may have been moved by then.
            stills.frames(&self.job)?;
        }
        self.complete(Some(look), &listing.checkpoints, observer, &mut outcome)?;
        outcome.scored.sort_by_key(|checkpoint| checkpoint.step);
        self.conclude(Some(look), &mut outcome)?;
        Ok(outcome)
    }

    /// Lists the checkpoints whose files are unchanged since they were read, and returns those that have to be.
    fn recognise<'a>(&self, look: Look<'a>, live: Option<&Live>) -> (Listing, Vec<&'a Checkpoint>) {
        let (Look { source, run, .. }, runs) = (look, self.folder.runs());
        let saved = || runs.iter().flat_map(|run| &run.checkpoints);
        let by_stamp: HashMap<(&str, &str), &SavedCheckpoint> = saved()
            .flat_map(|saved| saved.stamps.iter().map(move |stamp| ((saved.name.as_str(), stamp.as_str()), saved)))
            .collect();
        let postponed = |checkpoint: &Checkpoint| live.is_some_and(|live| (live.postponed)(checkpoint));
        let named = source.is_one_checkpoint().then(|| &run.checkpoints[0]);
        // The files beside a named one are not read, but those that are known vouch for its run.
        let beside = run.present.iter().filter(|other| named.is_some_and(|named| named.step != other.step));
        let (mut checkpoints, mut unread) = (Vec::new(), Vec::new());
        for (at, checkpoint) in run.checkpoints.iter().chain(beside).enumerate() {
            match by_stamp.get(&(checkpoint.name().as_str(), run.stamp(checkpoint).as_str())) {
                Some(saved) => checkpoints.push(look.entry(checkpoint, &saved.fingerprint, saved.sidecars.clone())),
                None if at < run.checkpoints.len() && !postponed(checkpoint) => unread.push(checkpoint),
                None => {}
            }
        }
        checkpoints.sort_by_key(|listed| listed.step);
        // Steps that were saved before go first: they show whether this is the same run, even if the pass is stopped.
        let steps: HashSet<_> = saved().map(|saved| saved.step).collect();
        unread.sort_by_key(|checkpoint| !steps.contains(&checkpoint.step));
        let waiting = |checkpoint: &&Checkpoint| {
            postponed(checkpoint) && !checkpoints.iter().any(|known| known.step == checkpoint.step)
        };
        let written = run.present.iter().filter(|listed| !waiting(listed)).map(|listed| listed.file.written_ns);
        let descriptions = run.files.iter().filter(|file| file.is_description());
        let listing = Listing {
            name: run.name.clone(),
            location: if source.kind() == Kind::Archive { source.location() } else { source.locate(&run.folder) },
            places: places(&run.origin, self.folder.path()),
            description_identity: run.description_identity(),
            description_written_ns: descriptions.map(|file| file.written_ns).max().unwrap_or_default(),
            listed_until_ns: written.max().unwrap_or_default(),
            wiped: live.is_some_and(|live| live.wiped),
            is_copy: is_folder_of_copies(run),
            checkpoints,
            named: named.map(Checkpoint::name),
        };
        (listing, unread)
    }

    /// `name` is what to call the run in a message, and `own` is what its settings say of its track.
    fn prepare(&mut self, name: &str, setup: Setup, own: Option<TrainingParams>) -> Result<()> {
        let params = self.job.laps.params(own.as_ref());
        if self.bench.as_ref().is_none_or(|bench| (&bench.setup, &bench.params) != (&setup, &params)) {
            let previous = self.bench.take();
            self.bench =
                Some(Bench::new((&self.job, &self.folder), (name, setup, params), &mut self.worlds, previous)?);
        }
        Ok(())
    }

    fn read(&self, due: Vec<Due>, round: Round, observer: &dyn Observer) -> Result<Read> {
        let Some(bench) = &self.bench else { return Ok(Read::default()) };
        Reader { job: &self.job, folder: &self.folder, bench, round, observer }.read(due)
    }

    /// A run that was saved without samples of its weights can still be recognised by its newest kept copy.
    fn sample_copies(&mut self, source: &Source) -> Result<()> {
        let unsampled =
            |run: &&SavedRun| !run.checkpoints.iter().any(|saved| self.folder.has_weights(&saved.fingerprint));
        let runs: Vec<SavedRun> = self.folder.runs().iter().filter(unsampled).cloned().collect();
        for run in runs {
            let mut keeper = self.folder.keeper(&self.job.keep, source.local_folder())?;
            let newest = run.checkpoints.iter().rev().find_map(|saved| keeper.locate(saved));
            if let Some(model) = newest.and_then(|path| load_copy(&path, None, &run.setup.description).ok()) {
                self.folder.save_weights(&model.fingerprint, &model.graph.weight_sample())?;
            }
        }
        Ok(())
    }

    /// Evaluates whatever the shown run still lacks, from the `listed` files or else from kept copies.
    fn complete(
        &mut self,
        look: Option<Look>,
        listed: &[SavedCheckpoint],
        observer: &dyn Observer,
        outcome: &mut Outcome,
    ) -> Result<()> {
        let mut keeper = self.folder.keeper(&self.job.keep, look.and_then(|look| look.source.local_folder()))?;
        let (Some(shown), Some(bench)) = (self.folder.runs().last(), &self.bench) else { return Ok(()) };
        let only_one = look.is_some_and(|look| look.source.is_one_checkpoint());
        let mut run_round = |round: Round, entered: Vec<&SavedCheckpoint>, outcome: &mut Outcome| {
            let is_due = |saved: &&SavedCheckpoint| {
                bench.is_due((&self.job, &self.folder), (&saved.name, &saved.fingerprint), round)
            };
            let find = |saved: &SavedCheckpoint| {
                let name =
                    listed.iter().find(|listed| listed.fingerprint == saved.fingerprint).map(|listed| &listed.name);
                let file = look.and_then(|look| look.run.checkpoints.iter().find(|file| Some(&file.name()) == name));
                match look.zip(file) {
                    Some((look, file)) => Some(Due::Listed(look, file, None)),
                    None if only_one => None,
                    None => keeper.locate(saved).map(Due::Copy),
                }
            };
            let mut read = self.read(entered.into_iter().filter(is_due).filter_map(find).collect(), round, observer)?;
            read.done.retain(|(checkpoint, _)| round == Round::Heats && !outcome.scored.contains(checkpoint));
            outcome.absorb(read);
            Ok::<_, Error>(())
        };
        run_round(Round::Heats, shown.checkpoints.iter().collect(), outcome)?;
        if let Some(racing) = bench.racing.as_ref().filter(|_| shown.checkpoints.len() > 1) {
            let times: Vec<_> =
                shown.checkpoints.iter().map(|saved| racing.sheet(&self.folder, &saved.fingerprint).times()).collect();
            let finalists = Ranking::finalists(&times, racing.race.starts);
            run_round(Round::Decider, finalists.into_iter().map(|at| &shown.checkpoints[at]).collect(), outcome)?;
        }
        Ok(())
    }
}

/// Takes checkpoints off the front of `queue` until one loads. It says what the run's models are.
fn first_that_loads<'a>(
    look: Look,
    queue: &mut Vec<&'a Checkpoint>,
    outcome: &mut Outcome,
) -> Option<(&'a Checkpoint, Model)> {
    while !queue.is_empty() {
        let checkpoint = queue.remove(0);
        match look.load(checkpoint) {
            Ok(model) => return Some((checkpoint, model)),
            Err(error) => outcome.failed.push((checkpoint.clone(), error)),
        }
    }
    None
}
