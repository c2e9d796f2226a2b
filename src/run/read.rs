//! Reads checkpoints, several at a time, and saves all that is to be learnt from each while it is in hand.

use std::path::{Path, PathBuf};

use super::bench::Bench;
use super::racing::Round;
use super::{Job, Observer, lanes};
use crate::model::{Description, Descriptions, Model};
use crate::results::{ResultsFolder, SavedCheckpoint};
use crate::source::{Checkpoint, Run, S3Options, Source};
use crate::{Error, Result};

/// How many of a backlog are set down as they are read. A trainer leaves only a few, and deletes the oldest first.
const MAX_STAGED: usize = 16;

/// A source, with what one look at it found.
#[derive(Clone, Copy)]
pub struct Look<'a> {
    pub source: &'a Source,
    pub run: &'a Run,
    pub descriptions: &'a Descriptions,
}

impl Look<'_> {
    pub fn load(&self, checkpoint: &Checkpoint) -> Result<Model> {
        Model::load(self.source, checkpoint, self.descriptions)
    }

    /// The ledger's form of a listed checkpoint whose contents are known.
    pub fn entry(&self, checkpoint: &Checkpoint, fingerprint: &str, sidecars: Vec<String>) -> SavedCheckpoint {
        // A stamp covers only the files of weights that are named after the checkpoint.
        let covered = sidecars.iter().all(|name| crate::source::weight_names(&checkpoint.name()).contains(name));
        let stamp = self.run.stamp(checkpoint);
        SavedCheckpoint {
            name: checkpoint.name(),
            step: checkpoint.step,
            fingerprint: fingerprint.into(),
            sidecars,
            stamps: if covered && !stamp.is_empty() { vec![stamp] } else { Vec::new() },
            written_ns: checkpoint.file.written_ns,
        }
    }
}

/// Loads a checkpoint's file, or the member `name` of an archive, as its run describes it.
pub fn load_copy(path: &Path, name: Option<&str>, description: &str) -> Result<Model> {
    let description = Description::parse("the run's saved description", description.as_bytes())?;
    let source = Source::open(path, &S3Options::default())?;
    let run = source.find_run()?;
    let named = run.checkpoints.iter().find(|checkpoint| Some(checkpoint.name().as_str()) == name);
    Model::load(&source, named.unwrap_or(&run.checkpoints[0]), &Descriptions::given(description))
}

/// A checkpoint to be evaluated.
pub enum Due<'a> {
    Listed(Look<'a>, &'a Checkpoint, Option<Box<Model>>),
    Copy(PathBuf),
}

impl Due<'_> {
    fn size(&self) -> u64 {
        match self {
            Self::Listed(_, _, Some(model)) => model.files.iter().map(|(_, bytes)| bytes.len() as u64).sum(),
            Self::Listed(_, checkpoint, None) => checkpoint.file.size,
            Self::Copy(path) => std::fs::metadata(path).map_or(0, |about| about.len()),
        }
    }
}

pub struct Reader<'a> {
    pub job: &'a Job,
    pub folder: &'a ResultsFolder,
    pub bench: &'a Bench,
    pub round: Round,
    pub observer: &'a dyn Observer,
}

/// What reading gave.
#[derive(Default)]
pub struct Read {
    pub done: Vec<(Checkpoint, SavedCheckpoint)>,
    pub failed: Vec<(Checkpoint, Error)>,
    /// Sentences about kept copies that failed.
    pub notes: Vec<String>,
}

impl Reader<'_> {
    /// Fails only for a fault that is not one checkpoint's own.
    pub fn read(&self, due: Vec<Due>) -> Result<Read> {
        let mut read = Read::default();
        let Some(largest) = due.iter().map(Due::size).max() else { return Ok(read) };
        // Laps share out well within one checkpoint, so a few that would leave a core idle take turns instead.
        let cores = rayon::current_num_threads();
        let take_turns = self.bench.drives() && due.len() < 4 * cores && !due.len().is_multiple_of(cores);
        let (lanes, threads) = lanes::plan(if take_turns { 1 } else { due.len() }, largest, cores);
        self.observer.begin(due.len() * self.bench.work(self.round));
        let keep = &self.job.keep;
        let results = lanes::map(lanes, due.into_iter().enumerate().collect(), |(at, due)| match due {
            _ if self.observer.stopped() => None,
            Due::Copy(path) => {
                let model = load_copy(&path, None, &self.bench.setup.description);
                Some((None, model.and_then(|model| self.evaluate(&model, threads)).map(|()| None)))
            }
            Due::Listed(look, checkpoint, model) => {
                let evaluate = || {
                    let model = model.map_or_else(|| look.load(checkpoint), |model| Ok(*model))?;
                    if (keep.best > 0 || keep.all.is_some()) && at < MAX_STAGED {
                        self.folder.stage(&model.fingerprint, &model.files)?;
                    }
                    self.evaluate(&model, threads)?;
                    let sidecars = model.files[1..].iter().map(|(name, _)| name.clone()).collect();
                    Ok(Some(look.entry(checkpoint, &model.fingerprint, sidecars)))
                };
                Some((Some(checkpoint.clone()), evaluate()))
            }
        });
        for result in results.into_iter().flatten() {
            match result {
                (_, Err(error @ (Error::Write { .. } | Error::Labels { .. }))) => return Err(error),
                (Some(checkpoint), Err(error)) => read.failed.push((checkpoint, error)),
                (None, Err(error)) => read.notes.push(format!("A kept copy could not be scored. {error}")),
                (checkpoint, Ok(entry)) => read.done.extend(checkpoint.zip(entry)),
            }
        }
        Ok(read)
    }

    fn evaluate(&self, model: &Model, threads: usize) -> Result<()> {
        self.bench.evaluate((self.job, self.folder), model, (self.round, threads), self.observer)
    }
}
