//! The first step of a pass: which checkpoints are there, and which run they are.
//!
//! A new file is read once. Its outputs on the still frames don't depend on its run, so they are saved while it is in
//! hand. Laps wait until the run is known, since that decides the race.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::copy::lock;
use super::{Observer, Outcome, Session};
use crate::model::graph::MAX_MODEL_BYTES;
use crate::model::{Description, Descriptions, Model, ModelCache, Setup};
use crate::results::location::places;
use crate::results::{Listing, SavedCheckpoint, SavedRun, is_folder_of_copies};
use crate::source::{Checkpoint, Kind, Run, S3Options, Source};
use crate::{Error, Result, lanes};

/// A source, with what one look at it found.
pub(super) struct Look<'a> {
    pub source: &'a Source,
    pub run: &'a Run,
    pub descriptions: &'a Descriptions,
    /// Leaves these files for a later pass.
    pub postponed: HashSet<String>,
    /// The files that were written during the watch.
    pub fresh: HashSet<String>,
    /// By name, the folders in the store that files are read from.
    pub copies: HashMap<String, PathBuf>,
    /// The place was seen empty since the last pass.
    pub wiped: bool,
    /// A race loads its leaders many times, which should not download them as often.
    pub cache: Option<ModelCache>,
}

impl<'a> Look<'a> {
    pub(super) fn new(source: &'a Source, run: &'a Run, descriptions: &'a Descriptions, drives: bool) -> Self {
        let cache = (drives && source.kind() == Kind::S3).then(ModelCache::default);
        Self {
            source,
            run,
            descriptions,
            postponed: HashSet::new(),
            fresh: HashSet::new(),
            copies: HashMap::new(),
            wiped: false,
            cache,
        }
    }

    pub(super) fn load(&self, checkpoint: &Checkpoint) -> Result<Model> {
        if let Some(folder) =
            self.copies.get(&checkpoint.name()).filter(|folder| folder.join(checkpoint.name()).exists())
        {
            let read = |name: &str| crate::files::read(&folder.join(name), MAX_MODEL_BYTES).map(Into::into);
            return Model::read(self.source.locate(&checkpoint.file.key), &checkpoint.name(), &read, self.descriptions);
        }
        let load = || Model::load(self.source, checkpoint, self.descriptions);
        self.cache.as_ref().map_or_else(load, |cache| cache.get_or(&checkpoint.name(), load))
    }

    /// What to call the run's description in a message.
    pub(super) fn description_name(&self) -> String {
        self.descriptions.found().map_or_else(|| self.source.named(), |found| found.source.clone())
    }

    /// The ledger's form of a listed checkpoint. `known` has what follows from its contents.
    fn entry(&self, checkpoint: &Checkpoint, known: SavedCheckpoint) -> SavedCheckpoint {
        // A stamp covers only the files of weights that are named after the checkpoint.
        let covered = known.sidecars.iter().all(|name| crate::source::weight_names(&checkpoint.name()).contains(name));
        let stamp = self.run.stamp(checkpoint);
        SavedCheckpoint {
            name: checkpoint.name(),
            step: checkpoint.step,
            stamps: if covered && !stamp.is_empty() { vec![stamp] } else { Vec::new() },
            written_ns: checkpoint.file.written_ns,
            ..known
        }
    }

    /// Takes checkpoints off the front of `queue` until one loads. It says what the run's models are.
    fn first_that_loads<'b>(
        &self,
        queue: &mut Vec<&'b Checkpoint>,
        outcome: &mut Outcome,
    ) -> Option<(&'b Checkpoint, Model)> {
        while !queue.is_empty() {
            let checkpoint = queue.remove(0);
            match self.load(checkpoint) {
                Ok(model) => return Some((checkpoint, model)),
                Err(error) => outcome.failed.push((checkpoint.clone(), error)),
            }
        }
        None
    }
}

/// Loads a checkpoint's file, or the member `name` of an archive, as its run describes it.
pub(super) fn load_copy(path: &Path, name: Option<&str>, description: &str) -> Result<Model> {
    let description = Description::parse("the run's saved description", description.as_bytes())?;
    let source = Source::open(path, &S3Options::default())?;
    let run = source.find_run()?;
    let named = run.checkpoints.iter().find(|checkpoint| Some(checkpoint.name().as_str()) == name);
    Model::load(&source, named.unwrap_or(&run.checkpoints[0]), &Descriptions::given(description))
}

/// The run that a pass is about. It is the results folder's shown run.
pub(super) struct Identified {
    pub setup: Setup,
    /// What to call its description in a message.
    pub described_in: String,
    /// Its checkpoints that are in the source.
    pub listed: Vec<SavedCheckpoint>,
}

impl Session {
    /// `None` if nothing that was asked for could be read.
    pub(super) fn identify(
        &mut self,
        look: &Look,
        observer: &dyn Observer,
        outcome: &mut Outcome,
    ) -> Result<Option<Identified>> {
        let (mut listing, unread) = self.recognise(look);
        let read_setup = self.read(look, unread, &mut listing, observer, outcome)?;
        let is_asked_for = |listed: &SavedCheckpoint| listing.named.as_ref().is_none_or(|name| *name == listed.name);
        if !listing.checkpoints.iter().any(is_asked_for) {
            return Ok(None);
        }
        let is_new = |listed: &&SavedCheckpoint| self.folder.runs().iter().all(|run| run.find(listed).is_none());
        outcome.newcomers = listing.checkpoints.iter().filter(is_new).map(|new| new.fingerprint.clone()).collect();
        if let Some(watch) = &mut self.watching {
            let arrived = listing.checkpoints.iter().filter(is_new).filter(|new| look.fresh.contains(&new.name));
            watch.arrivals.extend(arrived.map(|new| new.fingerprint.clone()));
        }
        if !outcome.newcomers.is_empty() {
            self.sample_copies()?;
        }
        outcome.notes.extend(self.folder.record(
            &listing,
            read_setup.as_ref(),
            std::mem::take(&mut self.job.same_run),
        )?);

        let Some(shown) = self.folder.runs().last() else { return Ok(None) };
        let listed: Vec<SavedCheckpoint> =
            listing.checkpoints.into_iter().filter(|listed| shown.find(listed).is_some()).collect();
        let names: HashSet<&String> = listed.iter().map(|listed| &listed.name).collect();
        outcome.scored.retain(|checkpoint| names.contains(&checkpoint.name()));
        let setup = match read_setup {
            Some(setup) if !outcome.scored.is_empty() => setup,
            _ if shown.described == look.descriptions.hash() => shown.setup.clone(),
            _ => {
                let mut own = look.run.checkpoints.iter().filter(|listed| names.contains(&listed.name())).collect();
                let Some((_, model)) = look.first_that_loads(&mut own, outcome) else { return Ok(None) };
                Setup::of(&model)
            }
        };
        Ok(Some(Identified { setup, described_in: look.description_name(), listed }))
    }

    /// The run that lay in `source` before all of its checkpoints went. `None` if the results folder knows of none.
    pub(super) fn identify_gone(&mut self, source: &Source) -> Result<Option<Identified>> {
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
        Ok(Some(Identified { setup, described_in: source.named(), listed: Vec::new() }))
    }

    /// Lists the checkpoints whose files are unchanged since they were read, and returns those that have to be.
    fn recognise<'a>(&self, look: &Look<'a>) -> (Listing, Vec<&'a Checkpoint>) {
        let (source, run) = (look.source, look.run);
        let saved = || self.folder.runs().iter().flat_map(|run| &run.checkpoints);
        let by_stamp: HashMap<(&str, &str), &SavedCheckpoint> = saved()
            .flat_map(|saved| saved.stamps.iter().map(move |stamp| ((saved.name.as_str(), stamp.as_str()), saved)))
            .collect();
        let postponed = |checkpoint: &Checkpoint| look.postponed.contains(&checkpoint.name());
        let named = source.is_one_checkpoint().then(|| &run.checkpoints[0]);
        // The files beside a named one are not read, but those that are known vouch for its run.
        let beside = run.present.iter().filter(|other| named.is_some_and(|named| named.step != other.step));
        let (mut checkpoints, mut unread) = (Vec::new(), Vec::new());
        for (at, checkpoint) in run.checkpoints.iter().chain(beside).enumerate() {
            match by_stamp.get(&(checkpoint.name().as_str(), run.stamp(checkpoint).as_str())) {
                Some(&saved) => checkpoints.push(look.entry(checkpoint, saved.clone())),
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
            wiped: look.wiped,
            is_copy: is_folder_of_copies(run),
            checkpoints,
            named: named.map(Checkpoint::name),
        };
        (listing, unread)
    }

    /// Reads files, several at a time, into `listing`. Returns the setup of the first, which the rest must share.
    fn read(
        &mut self,
        look: &Look,
        mut unread: Vec<&Checkpoint>,
        listing: &mut Listing,
        observer: &dyn Observer,
        outcome: &mut Outcome,
    ) -> Result<Option<Setup>> {
        let Some((first, model)) = look.first_that_loads(&mut unread, outcome) else { return Ok(None) };
        let (setup, largest) = (Setup::of(&model), model.size().max(first.file.size));
        self.prepare_stills(&setup, &look.description_name())?;
        let (job, folder, stills) = (&self.job, &self.folder, self.stills.as_ref());
        let queue =
            std::iter::once((first, Some(model))).chain(unread.into_iter().map(|checkpoint| (checkpoint, None)));
        let queue: Vec<_> = queue.collect();
        // In a long queue, a spare lane has the core while another waits for the disk or the network.
        let cores = rayon::current_num_threads();
        let (lanes, threads) = lanes::plan(queue.len(), largest, cores + usize::from(queue.len() > 8 * cores));
        observer.begin(queue.len() * stills.map_or(0, |stills| stills.work()));
        let read = |checkpoint: &Checkpoint, model: Option<Model>| {
            let model = setup.check(model.map_or_else(|| look.load(checkpoint), Ok)?)?;
            stills.map_or(Ok(()), |stills| stills.evaluate(job, &model, threads, observer))?;
            folder.save_weights(&model.fingerprint, &model.graph.weight_sample())?;
            Ok(look.entry(checkpoint, SavedCheckpoint::of(&model)))
        };
        let results = lanes::map(lanes, queue, |(checkpoint, model)| {
            (!observer.stopped()).then(|| (checkpoint, read(checkpoint, model)))
        });
        stills.inspect(|stills| stills.sync());
        for (checkpoint, result) in results.into_iter().flatten() {
            match result {
                Ok(entry) => {
                    listing.checkpoints.push(entry);
                    outcome.scored.push(checkpoint.clone());
                }
                Err(error) => outcome.failed.push((checkpoint.clone(), Error::unless_fatal(error)?)),
            }
        }
        listing.checkpoints.sort_by_key(|listed| listed.step);
        outcome.scored.sort_by_key(|checkpoint| checkpoint.step);
        Ok(Some(setup))
    }

    /// A run that was saved without samples of its weights can still be recognised by its newest kept copy.
    fn sample_copies(&self) -> Result<()> {
        let unsampled =
            |run: &&SavedRun| !run.checkpoints.iter().any(|saved| self.folder.has_weights(&saved.fingerprint));
        for run in self.folder.runs().iter().filter(unsampled) {
            let newest = run.checkpoints.iter().rev().find_map(|saved| lock(&self.folder.store).network(&saved.id()));
            if let Some(model) = newest.and_then(|path| load_copy(&path, None, &run.setup.description).ok()) {
                self.folder.save_weights(&model.fingerprint, &model.graph.weight_sample())?;
            }
        }
        Ok(())
    }
}
