//! Follows a run while it trains. Each look is one pass of a [`Session`] over what is new.

use std::collections::HashMap;

use super::session::Pass;
use super::{Describer, Observer, Outcome, Session};
use crate::dialect::Description;
use crate::source::{Checkpoint, Kind, Run, Source};
use crate::{Error, Result};

/// What one look at the source found.
pub enum Poll {
    /// There is nothing to score yet, or the source can't be read just now.
    Waiting(Error),
    /// The trainer has finished, and left no checkpoint.
    Over(Error),
    Found(Box<(Run, Describer)>),
}

pub struct Watcher<'a> {
    source: &'a Source,
    given: Option<Description>,
    run: Option<Run>,
    /// The last description, and the stamps of the files beside the models when it was read.
    describer: Option<(Describer, Vec<String>)>,
    /// Stamps by file name, as of the previous pass.
    seen: HashMap<String, String>,
    /// Files that are not a valid checkpoint, and are not read again until they change.
    rejected: HashMap<String, String>,
    wiped: bool,
    summarised: bool,
    pending: Vec<Option<u64>>,
}

impl<'a> Watcher<'a> {
    /// `given` replaces the description found with the models.
    pub fn new(source: &'a Source, given: Option<Description>) -> Self {
        let (seen, rejected) = (HashMap::new(), HashMap::new());
        Self {
            source,
            given,
            run: None,
            describer: None,
            seen,
            rejected,
            wiped: false,
            summarised: false,
            pending: Vec::new(),
        }
    }

    /// Lists the source. Only what waiting can't cure is an error.
    pub fn poll(&mut self) -> Result<Poll> {
        let listed = self.run.as_ref().map_or_else(|| self.source.find_run(), |run| self.source.refresh(run));
        let run = match listed {
            Ok(run) => run,
            Err(error @ Error::NoCheckpoints { finished: true, .. }) => return Ok(Poll::Over(error)),
            Err(error @ (Error::Input { .. } | Error::Denied { .. })) if self.run.is_none() => return Err(error),
            Err(error) => {
                self.wiped |= matches!(error, Error::NoCheckpoints { empty: true, .. } | Error::Missing { .. });
                return Ok(Poll::Waiting(error));
            }
        };

        // The description is read again only when there may be something to do with it.
        let beside = run.files.iter().filter(|entry| entry.is_description());
        let stamps: Vec<String> = beside.map(|entry| entry.stamp.clone()).collect();
        let unchanged =
            self.run.as_ref().is_some_and(|old| old.checkpoints == run.checkpoints) && self.rejected.is_empty();
        self.run = Some(run.clone());
        let old = self.describer.take();
        let describer = match old.clone().filter(|(_, old)| unchanged && *old == stamps) {
            Some((describer, _)) => describer,
            None => match Describer::find(self.source, &run, self.given.as_ref()) {
                Ok(describer) => describer,
                Err(error @ Error::Input { .. }) if run.is_finished() => return Err(error),
                Err(error) => return Ok(Poll::Waiting(error)),
            },
        };
        if old.is_some_and(|(old, _)| old != describer) {
            self.rejected.clear();
        }
        self.describer = Some((describer.clone(), stamps));
        Ok(Poll::Found(Box::new((run, describer))))
    }

    /// Scores what is new in a listing from [`Watcher::poll`].
    pub fn score(
        &mut self,
        session: &mut Session,
        run: &Run,
        describer: &Describer,
        observer: &dyn Observer,
    ) -> Result<Outcome> {
        let stamps = stamps(run);
        let holds = |old: &HashMap<String, String>, checkpoint: &Checkpoint| {
            old.get(&checkpoint.name()) == stamps.get(&checkpoint.name())
        };
        // An object in S3 appears whole. A local file is read once it has looked the same twice.
        let settled = |checkpoint: &Checkpoint| self.source.kind() == Kind::S3 || holds(&self.seen, checkpoint);
        self.pending = run
            .checkpoints
            .iter()
            .filter(|checkpoint| !settled(checkpoint))
            .map(|checkpoint| checkpoint.step)
            .collect();
        let pass = Pass {
            live: true,
            postponed: &|checkpoint| !settled(checkpoint) || holds(&self.rejected, checkpoint),
            always_summarise: !self.summarised || run.is_finished(),
            wiped: self.wiped,
        };
        let mut outcome = session.pass(self.source, run, describer, &pass, observer)?;

        self.seen = stamps;
        self.rejected.retain(|name, stamp| self.seen.get(name) == Some(stamp));
        for (checkpoint, error) in std::mem::take(&mut outcome.failed) {
            match error {
                Error::Missing { .. } => {
                    outcome.notes.push(format!("{} was deleted before it could be read.", checkpoint.name()));
                    continue;
                }
                Error::Unavailable { .. } => self.pending.push(checkpoint.step),
                _ => drop(self.rejected.insert(checkpoint.name(), self.seen[&checkpoint.name()].clone())),
            }
            outcome.failed.push((checkpoint, error));
        }
        if outcome.summary.is_some() {
            (self.summarised, self.wiped) = (true, false);
        }
        Ok(outcome)
    }

    /// The steps that the last pass had to leave, and that another could score.
    pub fn pending(&self) -> &[Option<u64>] {
        &self.pending
    }

    /// How many checkpoints are there but have no score.
    pub fn unscored(&self) -> usize {
        self.rejected.len() + self.pending.len()
    }
}

/// For each checkpoint, a stamp that also changes with a file of weights named after it.
fn stamps(run: &Run) -> HashMap<String, String> {
    let mut stamps: HashMap<String, String> =
        run.checkpoints.iter().map(|checkpoint| (checkpoint.name(), checkpoint.entry.stamp.clone())).collect();
    for entry in &run.files {
        let name = entry.name();
        if let Some(stamp) =
            name.strip_suffix(".data").or(name.strip_suffix("_data")).and_then(|model| stamps.get_mut(model))
        {
            stamp.push_str(&entry.stamp);
        }
    }
    stamps
}
