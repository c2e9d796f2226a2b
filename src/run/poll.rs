//! Looks at a growing run again and again, and knows which of its files are new, settled or no good.

use std::collections::{HashMap, HashSet};

use super::identify::Look;
use super::{Observer, Outcome, Session};
use crate::metrics::summary::{Settled, Summary};
use crate::model::{Description, Descriptions};
use crate::source::{CLOCK_SKEW_NS, Checkpoint, Kind, Run, Source, now_ns};
use crate::{Error, Result};

/// What one look at the source found.
pub(super) enum Poll {
    /// There is nothing to score yet, or the source can't be read just now.
    Waiting(Error),
    /// The trainer has finished, and left no checkpoint.
    Over(Error),
    Found(Box<(Run, Descriptions)>),
}

/// By file name.
type Stamps = HashMap<String, String>;

pub(super) struct Poller<'a> {
    source: &'a Source,
    given: Option<Description>,
    run: Option<Run>,
    /// The last description, and the stamps of the files beside the models when it was read.
    descriptions: Option<(Descriptions, Vec<String>)>,
    /// What was there when the watch began. `None` until the source has been listed.
    at_start: Option<Stamps>,
    started_ns: u64,
    /// As of the previous pass.
    seen: Stamps,
    /// Files that are not a valid checkpoint, and are not read again until they change.
    rejected: Stamps,
    /// The fingerprints of checkpoints that were written during the watch, and never seen before.
    arrivals: HashSet<String>,
    wiped: bool,
    /// Whether a pass is called for even if no checkpoint has changed.
    stale: bool,
    pending: Vec<Option<u64>>,
    /// Whether the last pass left its final unfinished.
    pub is_racing: bool,
}

fn stamps(run: &Run) -> Stamps {
    run.checkpoints.iter().map(|checkpoint| (checkpoint.name(), run.stamp(checkpoint))).collect()
}

impl<'a> Poller<'a> {
    /// `given` replaces the description found with the models.
    pub(super) fn new(source: &'a Source, given: Option<Description>) -> Self {
        Self {
            source,
            given,
            run: None,
            descriptions: None,
            at_start: None,
            started_ns: now_ns(),
            seen: Stamps::new(),
            rejected: Stamps::new(),
            arrivals: HashSet::new(),
            wiped: false,
            stale: true,
            pending: Vec::new(),
            is_racing: false,
        }
    }

    /// Lists the source. Only what waiting can't cure is an error.
    pub(super) fn poll(&mut self) -> Result<Poll> {
        let listed = self.run.as_ref().map_or_else(|| self.source.find_run(), |run| self.source.refresh(run));
        let run = match listed {
            Ok(run) => run,
            Err(error @ Error::NoCheckpoints { finished: true, .. }) => return Ok(Poll::Over(error)),
            Err(error @ (Error::Input { .. } | Error::Denied { .. })) if self.run.is_none() => return Err(error),
            Err(error) => {
                if matches!(error, Error::NoCheckpoints { .. } | Error::Missing { .. }) {
                    self.at_start.get_or_insert_default();
                }
                self.wiped |= matches!(error, Error::NoCheckpoints { empty: true, .. } | Error::Missing { .. });
                return Ok(Poll::Waiting(error));
            }
        };
        let written = |listed: &Checkpoint| (listed.name(), listed.file.written_ns.to_string());
        self.at_start.get_or_insert_with(|| run.checkpoints.iter().map(written).collect());

        // The description is read again only when there may be something to do with it.
        let beside = run.files.iter().filter(|file| file.is_description());
        let stamps: Vec<String> = beside.map(|file| file.stamp.clone()).collect();
        let unchanged =
            self.run.as_ref().is_some_and(|old| old.checkpoints == run.checkpoints) && self.rejected.is_empty();
        self.run = Some(run.clone());
        let old = self.descriptions.take();
        let descriptions = match old.clone().filter(|(_, old)| unchanged && *old == stamps) {
            Some((descriptions, _)) => descriptions,
            None => match Descriptions::find(self.source, &run, self.given.as_ref()) {
                Ok(descriptions) => descriptions,
                Err(error @ Error::Input { .. }) if run.is_finished() => return Err(error),
                Err(error) => return Ok(Poll::Waiting(error)),
            },
        };
        if old.is_none_or(|(old, _)| old != descriptions) {
            self.rejected.clear();
            self.stale = true;
        }
        self.descriptions = Some((descriptions.clone(), stamps));
        Ok(Poll::Found(Box::new((run, descriptions))))
    }

    /// Scores what is new in a listing from [`Poller::poll`]. `None` if nothing has changed.
    pub(super) fn score(
        &mut self,
        session: &mut Session,
        mut look: Look,
        observer: &dyn Observer,
    ) -> Result<Option<Outcome>> {
        let (run, stamps) = (look.run, stamps(look.run));
        let holds = |old: &Stamps, listed: &Checkpoint| old.get(&listed.name()) == stamps.get(&listed.name());
        // An object in S3 appears whole. A local file is read once it has looked the same twice.
        let settled = |checkpoint: &Checkpoint| self.source.kind() == Kind::S3 || holds(&self.seen, checkpoint);
        let changed = run.checkpoints.iter().any(|checkpoint| !holds(&self.seen, checkpoint));
        if !(changed || self.stale || !self.pending.is_empty() || run.is_finished()) {
            return Ok(None);
        }
        let unsettled = run.checkpoints.iter().filter(|checkpoint| !settled(checkpoint));
        self.pending = unsettled.map(|checkpoint| checkpoint.step).collect();
        let postponed = run.checkpoints.iter().filter(|listed| !settled(listed) || holds(&self.rejected, listed));
        (look.postponed, look.wiped) = (postponed.map(Checkpoint::name).collect(), self.wiped);
        let mut outcome = session.pass(&look, observer)?;
        // Hours may pass before the next checkpoint, and the pictures may have been moved by then.
        session.stills.iter().try_for_each(|stills| stills.frames(&session.job).map(drop))?;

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
        let ending = outcome.summary.as_ref().and_then(|summary| summary.final_round).map(|last| last.settled);
        self.is_racing = ending == Some(Settled::Unfinished);
        self.stale = !outcome.blocked.is_empty() || self.is_racing;
        if let Some(summary) = &outcome.summary {
            self.wiped &= !self.pending.is_empty() && outcome.scored.is_empty();
            self.note_arrivals(summary, &outcome);
        }
        Ok(Some(outcome))
    }

    fn note_arrivals(&mut self, summary: &Summary, outcome: &Outcome) {
        for checkpoint in &outcome.scored {
            let before = self.at_start.as_ref().and_then(|stamps| stamps.get(&checkpoint.name()));
            let row = summary.checkpoints.iter().find(|row| row.step == checkpoint.step);
            if let Some(row) = row.filter(|row| outcome.newcomers.contains(&row.fingerprint))
                && before != Some(&checkpoint.file.written_ns.to_string())
                && checkpoint.file.written_ns + CLOCK_SKEW_NS > self.started_ns
            {
                self.arrivals.insert(row.fingerprint.clone());
            }
        }
    }

    /// Whether the summary ends on a checkpoint that arrived during the watch, and lacks none from before it.
    pub(super) fn is_current(&self, summary: &Summary) -> bool {
        summary.checkpoints.last().is_some_and(|newest| {
            self.arrivals.contains(&newest.fingerprint) && self.pending.iter().all(|&step| step > newest.step)
        })
    }

    /// Whether the last pass had to leave a checkpoint that another could score.
    pub(super) fn has_pending(&self) -> bool {
        !self.pending.is_empty()
    }

    /// How many checkpoints are there but have no score.
    pub(super) fn unscored(&self) -> usize {
        self.rejected.len() + self.pending.len()
    }
}
