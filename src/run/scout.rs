//! Looks at a growing run again and again, and copies each new checkpoint before the trainer can delete it.
//!
//! It goes on looking while a pass is under way. What it sees meanwhile is queued, so that the next pass has those
//! checkpoints too, with the metadata that they were saved with.

use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};
use std::sync::{Arc, Mutex};

use super::Outcome;
use super::copy::{Companions, lock};
use super::identify::Look;
use super::stop::Pace;
use crate::metrics::summary::Summary;
use crate::model::{Description, Descriptions, Model};
use crate::results::store::Store;
use crate::source::{CLOCK_SKEW_NS, Checkpoint, Kind, ListedFile, Run, Source, now_ns};
use crate::{Error, Result};

/// What one look at the source found.
pub(super) enum Looked {
    /// There is nothing to score yet, or the source can't be read just now.
    Waiting(Error),
    /// The trainer has finished, and left no checkpoint.
    Over(Error),
    Found,
}

/// By file name.
type Stamps = HashMap<String, String>;

/// A listing that a pass is to be made over.
#[derive(Clone)]
pub(super) struct Sighting {
    pub run: Run,
    pub descriptions: Descriptions,
    /// The files that have been copied and not yet judged, each with its id in the store. They may be gone by now.
    backlog: Vec<(ListedFile, String)>,
    /// Names of files that may still be being written.
    unsettled: HashSet<String>,
    /// How often the place had been seen empty.
    wipes: usize,
}

impl Sighting {
    /// The run with its backlog, as if the trainer had deleted none of that.
    pub(super) fn whole_run(&self, source: &Source) -> Run {
        self.run.with_files(source, self.backlog.iter().map(|(file, _)| file))
    }

    /// The same listing, once a pass has had its backlog.
    pub(super) fn judged(self) -> Self {
        Self { backlog: Vec::new(), ..self }
    }

    fn has_replaced(&self, copied: &ListedFile) -> bool {
        self.run.files.iter().any(|file| file.key == copied.key && file.stamp != copied.stamp)
    }
}

pub(super) struct Scout<'a> {
    source: &'a Source,
    given: Option<Description>,
    /// Where copies go, and the most that may wait there, in bytes.
    store: Option<(Arc<Mutex<Store>>, u64)>,
    /// The last look that found the run.
    pub latest: Option<Sighting>,
    queue: VecDeque<Sighting>,
    pub pace: Pace,
    /// When each file that was there at the start had been written. `None` until the source has been listed.
    at_start: Option<HashMap<String, u64>>,
    started_ns: u64,
    /// Each listed file that has been tried: its stamp, and its id in the store if it was copied.
    copied: HashMap<String, (String, Option<String>)>,
    /// Files that are not a valid checkpoint, and are not read again until they change.
    rejected: Stamps,
    wipes: usize,
    /// The number of wipes that the results folder has heard of.
    known_wipes: usize,
    /// The steps that the last pass had to leave for another.
    pending: Vec<Option<u64>>,
    /// Steps that were seen, and those of them that no copy or pass has had yet.
    seen: BTreeSet<u64>,
    unread: BTreeSet<u64>,
    missed: BTreeSet<u64>,
    was_full: bool,
}

impl<'a> Scout<'a> {
    /// `given` replaces the description found with the models.
    pub(super) fn new(source: &'a Source, given: Option<Description>) -> Self {
        Self {
            source,
            given,
            store: None,
            latest: None,
            queue: VecDeque::new(),
            pace: Pace::new(),
            at_start: None,
            started_ns: now_ns(),
            copied: HashMap::new(),
            rejected: Stamps::new(),
            wipes: 0,
            known_wipes: 0,
            pending: Vec::new(),
            seen: BTreeSet::new(),
            unread: BTreeSet::new(),
            missed: BTreeSet::new(),
            was_full: false,
        }
    }

    /// From now on it copies into `store`. Copies that an earlier watch did not get to are queued.
    pub(super) fn copy_into(&mut self, store: Arc<Mutex<Store>>, most_bytes: u64) {
        self.queue.clear();
        self.copied.clear();
        if let Some(latest) = &self.latest {
            let location = self.source.locate(&latest.run.folder);
            let waiting = |(id, kept): (&String, &crate::results::store::Kept)| {
                let file = kept
                    .waiting
                    .as_ref()
                    .filter(|from| from.location == location && !latest.has_replaced(&from.file))?
                    .file
                    .clone();
                Some((file, id.clone()))
            };
            self.queue.push_back(Sighting {
                backlog: lock(&store).kept.iter().filter_map(waiting).collect(),
                ..latest.clone()
            });
        }
        self.store = Some((store, most_bytes));
    }

    /// Lists the source, and copies what is new. Only what waiting can't cure is an error.
    pub(super) fn look(&mut self) -> Result<Looked> {
        let old = self.latest.as_ref();
        let run = match old.map_or_else(|| self.source.find_run(), |old| self.source.refresh(&old.run)) {
            Ok(run) => run,
            Err(error @ Error::NoCheckpoints { finished: true, .. }) => return Ok(Looked::Over(error)),
            Err(error @ (Error::Input { .. } | Error::Denied { .. })) if old.is_none() => return Err(error),
            Err(error) => {
                if matches!(error, Error::NoCheckpoints { .. } | Error::Missing { .. }) {
                    self.at_start.get_or_insert_default();
                }
                self.latest.iter_mut().for_each(|latest| latest.unsettled.clear());
                self.wipes +=
                    usize::from(matches!(error, Error::NoCheckpoints { empty: true, .. } | Error::Missing { .. }));
                return Ok(Looked::Waiting(error));
            }
        };
        self.at_start.get_or_insert_with(|| {
            run.checkpoints.iter().map(|listed| (listed.name(), listed.file.written_ns)).collect()
        });
        self.pace.see(&run);

        // The description is read again only when there may be something to do with it.
        let is_same = old.is_some_and(|old| old.run.telling_files().eq(run.telling_files()) && old.wipes == self.wipes);
        let descriptions = match old.filter(|_| is_same && self.rejected.is_empty()) {
            Some(old) => old.descriptions.clone(),
            None => match Descriptions::find(self.source, &run, self.given.as_ref()) {
                Ok(descriptions) => descriptions,
                Err(error @ Error::Input { .. }) if run.is_finished() => return Err(error),
                Err(error) => return Ok(Looked::Waiting(error)),
            },
        };
        let is_described_anew = old.is_none_or(|old| old.descriptions != descriptions);
        // An object in S3 appears whole. A local file is read once it has looked the same twice.
        let before: Stamps = old
            .iter()
            .flat_map(|old| old.run.checkpoints.iter().map(|listed| (listed.name(), old.run.stamp(listed))))
            .collect();
        let is_unsettled = |listed: &&Checkpoint| {
            self.source.kind() != Kind::S3 && before.get(&listed.name()) != Some(&run.stamp(listed))
        };
        let unsettled: HashSet<String> = run.checkpoints.iter().filter(is_unsettled).map(Checkpoint::name).collect();
        let has_settled = old.is_some_and(|old| old.unsettled != unsettled);
        if old.is_some_and(|old| old.wipes != self.wipes) {
            (self.seen, self.unread) = Default::default();
        }
        if is_described_anew {
            self.rejected.clear();
            self.copied.retain(|_, (_, id)| id.is_some());
        }

        let mut sighting = Sighting { run, descriptions, backlog: Vec::new(), unsettled, wipes: self.wipes };
        self.latest = Some(sighting.clone());
        self.copy(&mut sighting, !is_same || has_settled)?;
        if !is_same || is_described_anew || has_settled || !sighting.backlog.is_empty() {
            let fits = |last: &mut Sighting| {
                (last.wipes, &last.descriptions) == (sighting.wipes, &sighting.descriptions)
                    && !last.backlog.iter().any(|(file, _)| sighting.has_replaced(file))
            };
            // One that has nothing to judge is simply out of date.
            if let Some(last) = self.queue.pop_back_if(|last| last.backlog.is_empty() || fits(last)) {
                sighting.backlog.extend(last.backlog);
            }
            self.queue.push_back(sighting);
        }
        Ok(Looked::Found)
    }

    /// Copies the checkpoints that are new into the sighting's backlog. `has_changed` has older copies topped up.
    fn copy(
        &mut self,
        Sighting { run, descriptions, backlog, unsettled, .. }: &mut Sighting,
        has_changed: bool,
    ) -> Result<()> {
        let steps: BTreeSet<u64> = run.checkpoints.iter().filter_map(|listed| listed.step).collect();
        self.missed.extend(self.unread.extract_if(.., |step| !steps.contains(step)));
        self.unread.extend(steps.difference(&self.seen));
        self.seen.extend(steps);
        let stamps: Stamps = run.checkpoints.iter().map(|listed| (listed.name(), run.stamp(listed))).collect();
        self.copied.retain(|name, (stamp, _)| stamps.get(name) == Some(stamp));
        self.rejected.retain(|name, stamp| stamps.get(name) == Some(stamp));

        let (Some((store, most_bytes)), companions) = (&self.store, Companions::new(self.source, run)) else {
            return Ok(());
        };
        for listed in run.checkpoints.iter().filter(|listed| !unsettled.contains(&listed.name())) {
            match self.copied.get(&listed.name()) {
                Some((_, Some(id))) if has_changed => _ = companions.top_up(store, listed, id)?,
                Some(_) => {}
                // A trainer that has finished deletes nothing more.
                None if run.is_finished() => {}
                None if lock(store).backlog_bytes() >= *most_bytes => self.was_full = true,
                None => {
                    let id = match Model::load(self.source, listed, descriptions) {
                        Ok(model) => Some(companions.copy(store, listed, model, true)?),
                        Err(Error::Unavailable { .. } | Error::Missing { .. }) => continue,
                        Err(_) => None,
                    };
                    backlog.extend(id.clone().map(|id| (listed.file.clone(), id)));
                    self.unread.retain(|&step| Some(step) != listed.step);
                    self.copied.insert(listed.name(), (run.stamp(listed), id));
                }
            }
        }
        Ok(())
    }

    /// The next listing to make a pass over, if anything has changed.
    pub(super) fn next(&mut self) -> Option<Sighting> {
        self.queue.pop_front()
    }

    /// Whether a copy is waiting to be judged.
    pub(super) fn has_backlog(&self) -> bool {
        self.queue.iter().any(|sighting| !sighting.backlog.is_empty())
    }

    pub(super) fn has_next(&self) -> bool {
        !self.queue.is_empty()
    }

    /// What a pass over `run`, which is the sighting's whole run, has to know.
    pub(super) fn brief<'b>(&mut self, sighting: &'b Sighting, run: &'b Run) -> Look<'b>
    where
        'a: 'b,
    {
        let is_fresh = |listed: &&Checkpoint| {
            let before = self.at_start.as_ref().and_then(|times| times.get(&listed.name()));
            before != Some(&listed.file.written_ns) && listed.file.written_ns + CLOCK_SKEW_NS > self.started_ns
        };
        let is_rejected = |listed: &&Checkpoint| self.rejected.get(&listed.name()) == Some(&run.stamp(listed));
        let mut look = Look::new(self.source, run, &sighting.descriptions, false);
        look.fresh = run.checkpoints.iter().filter(is_fresh).map(Checkpoint::name).collect();
        look.wiped = sighting.wipes != self.known_wipes;
        if let Some((store, _)) = &self.store {
            look.copies = sighting.backlog.iter().map(|(file, id)| (file.name(), lock(store).home(id))).collect();
        }
        let unsettled = run
            .checkpoints
            .iter()
            .filter(|listed| sighting.unsettled.contains(&listed.name()) && !look.copies.contains_key(&listed.name()));
        self.pending = unsettled.clone().map(|listed| listed.step).collect();
        look.postponed = unsettled.chain(run.checkpoints.iter().filter(is_rejected)).map(Checkpoint::name).collect();
        self.unread.retain(|&step| {
            self.pending.contains(&Some(step)) || run.checkpoints.iter().all(|listed| listed.step != Some(step))
        });
        look
    }

    /// Learns from a pass over `run`, and adds to its outcome what was missed.
    pub(super) fn debrief(&mut self, sighting: &Sighting, run: &Run, outcome: &mut Outcome) {
        for (checkpoint, error) in std::mem::take(&mut outcome.failed) {
            match error {
                Error::Missing { .. } => {
                    outcome.notes.push(format!("{} was deleted before it could be read.", checkpoint.name()));
                    continue;
                }
                Error::Unavailable { .. } => self.pending.push(checkpoint.step),
                _ => {
                    self.rejected.insert(checkpoint.name(), run.stamp(&checkpoint));
                    let copy = sighting.backlog.iter().find(|(file, _)| *file == checkpoint.file);
                    copy.zip(self.store.as_ref()).into_iter().for_each(|((_, id), (store, _))| lock(store).discard(id));
                }
            }
            outcome.failed.push((checkpoint, error));
        }
        outcome.is_outdated |= run.checkpoints.len() > sighting.run.checkpoints.len();
        if let Some(summary) = &outcome.summary {
            if self.pending.is_empty() || !outcome.scored.is_empty() {
                self.known_wipes = sighting.wipes;
            }
            self.note_gaps(summary, &outcome.newcomers);
        }
        if let (true, Some((_, most_bytes))) = (std::mem::take(&mut self.was_full), &self.store) {
            outcome.notes.push(format!(
                "The copies that wait to be raced have reached the limit of {} GB. Until there is room, new checkpoints are \
                 read where they lie, and any that the trainer deletes first is lost.",
                *most_bytes as f64 / 1e9
            ));
        }
        if !self.missed.is_empty() {
            let steps = Vec::from_iter(std::mem::take(&mut self.missed));
            let span = |some: &[u64]| {
                if some.len() > 1 { format!("{} to {}", some[0], some[some.len() - 1]) } else { some[0].to_string() }
            };
            let spans = Vec::from_iter(steps.chunk_by(|a, b| a + 1 == *b).map(span)).join(", ");
            outcome.notes.push(format!(
                "Missed {}, which the trainer deleted before any copy was made: {spans}.",
                crate::count(steps.len(), "step")
            ));
        }
    }

    /// A trainer numbers its checkpoints one by one, so a gap before a new one was never seen.
    fn note_gaps(&mut self, summary: &Summary, newcomers: &[String]) {
        let rows = &summary.checkpoints;
        let pairs = || rows.array_windows().filter_map(|[a, b]| Some((a.step?, b.step?, &b.fingerprint)));
        let has_history = rows.iter().any(|row| !newcomers.contains(&row.fingerprint));
        if has_history && pairs().any(|(a, b, _)| a + 1 == b) {
            let gaps = pairs()
                .filter(|(a, b, later)| b - a < 10_000 && newcomers.contains(later))
                .flat_map(|(a, b, _)| a + 1..b);
            self.missed.extend(gaps.filter(|step| !self.seen.contains(step)));
        }
    }

    /// Whether no checkpoint before the summary's last is still to be scored.
    pub(super) fn is_complete(&self, summary: &Summary) -> bool {
        summary.checkpoints.last().is_some_and(|newest| self.pending.iter().all(|&step| step > newest.step))
    }

    /// Whether a checkpoint has had to be left that another pass could score.
    pub(super) fn has_pending(&self) -> bool {
        !self.pending.is_empty()
    }

    /// Whether a file that has only just appeared is waiting for a second look.
    pub(super) fn is_settling(&self) -> bool {
        self.latest.as_ref().is_some_and(|latest| !latest.unsettled.is_empty())
    }

    /// How many checkpoints are there but have no score.
    pub(super) fn unscored(&self) -> usize {
        self.rejected.len() + self.pending.len()
    }
}
