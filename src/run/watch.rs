//! Follows a run while it trains, and says when to stop it.

use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use super::scout::{Looked, Scout, Sighting};
use super::session::Watching;
use super::{Job, Observer, Outcome, ResultsFolder, Session, Until};
use crate::frames::{Collection, FrameSet};
use crate::metrics::summary::{Settled, Summary};
use crate::model::{Description, Descriptions};
use crate::policy::CameraFormat;
use crate::results::location::{default_for, refuse_misplaced};
use crate::results::names;
use crate::source::{Kind, Source};
use crate::{Error, Result, files};

/// How soon to look again at a file that has only just appeared.
const SETTLE: Duration = Duration::from_millis(500);
/// A final is driven in spells of at least this long, with a look for new checkpoints between them.
const SPELL: Duration = Duration::from_secs(2);
/// How many more looks a finished run gets, while something in it still can't be read or written.
const LAST_LOOKS: usize = 5;

/// How to follow a run.
#[derive(Clone, Debug)]
pub struct Watch {
    /// The results folder. By default, the run's own in `drceval-results`.
    pub out: Option<PathBuf>,
    /// Time between looks.
    pub interval: Duration,
    /// Ends the watch when it is time to stop training.
    pub until: Option<Until>,
    /// Ends the watch when no checkpoint has come for this long, not counting the time spent racing.
    pub idle_timeout: Option<Duration>,
    /// The most bytes of copies that may wait to be raced.
    pub max_backlog: u64,
}

impl Default for Watch {
    fn default() -> Self {
        Self {
            out: None,
            interval: Duration::from_secs(10),
            until: None,
            idle_timeout: None,
            max_backlog: 8_000_000_000,
        }
    }
}

/// Something that happened during a watch.
#[non_exhaustive]
pub enum Event<'a> {
    /// There is nothing to score yet, or the source can't be read just now, for this reason.
    Waiting(&'a Error),
    /// The run was found.
    Started {
        /// Where it is.
        location: &'a str,
        /// Where its results go.
        results: &'a Path,
        /// Whether its trainer has already said that it is done.
        finished: bool,
    },
    /// The results folder was deleted, so it is made anew.
    Restarted,
    /// A pass was made over it.
    Scored(&'a Outcome),
    /// The stopping rule is met, but only by checkpoints from before the watch began.
    Unproven,
    /// No checkpoint has come for much longer than usual.
    Quiet {
        /// For how long.
        silence: Duration,
        /// The usual gap, if it is known.
        usual: Option<Duration>,
    },
}

/// Hears of a watch's events, and does its waiting.
pub trait Listener: Observer {
    /// An error from this ends the watch.
    fn event(&self, _event: Event) -> Result<()> {
        Ok(())
    }

    /// Waits between looks. It may return early once [`Observer::stopped`] is true.
    fn pause(&self, time: Duration) {
        std::thread::sleep(time);
    }
}

impl Listener for super::Silent {}

/// Why a watch ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Ending {
    /// The rule in [`Watch::until`] fired. This alone means that training should be stopped.
    RuleMet,
    /// The trainer said that it is done.
    Finished,
    /// [`Watch::idle_timeout`] passed.
    Idle,
    /// The listener asked for it.
    Interrupted,
}

/// How a watch ended.
#[non_exhaustive]
pub struct Watched {
    /// Why.
    pub ending: Ending,
    /// The last pass that gave a summary.
    pub latest: Option<Outcome>,
    /// How many checkpoints are there but have no score.
    pub unscored: usize,
}

impl Watch {
    /// Scores each checkpoint of `source` as it appears, until there is a reason to end.
    pub fn run(&self, source: &Source, mut job: Job, listener: &dyn Listener) -> Result<Watched> {
        self.check(source, &job)?;
        let mut opened = self.out.as_deref().map(ResultsFolder::open).transpose()?;
        let mut scout = Scout::new(source, job.description.clone());
        let run = match self.wait_for_run(source, &job, &mut scout, listener)? {
            Ok(sighting) => sighting.run,
            Err(ending) => return Ok(Watched { ending, latest: None, unscored: 0 }),
        };
        let results = self.out.clone().unwrap_or_else(|| default_for(source, &run, Some(&job.labels)));
        let best = results.join(names::BEST);
        if job.keep.all.as_ref().is_some_and(|all| files::resolve(all).starts_with(files::resolve(&best))) {
            return Err(Error::input(
                best.display(),
                "holds only the best few checkpoints; give --keep another folder",
            ));
        }
        self.until.map_or(Ok(()), |rule| rule.check_track(&job, source))?;
        let location = &source.locate(&run.folder);
        listener.event(Event::Started { location, results: &results, finished: run.is_finished() })?;
        loop {
            let folder =
                opened.take().filter(|folder| !folder.is_gone()).map_or_else(|| ResultsFolder::open(&results), Ok)?;
            folder.prepare_for_copies()?;
            scout.copy_into(folder.store.clone(), self.max_backlog);
            let mut session = Session::new(job, folder);
            session.watching =
                Some(Watching { final_time: Some(self.interval.max(SPELL)), arrivals: Default::default() });
            match self.follow(source, &mut scout, &mut session, listener) {
                Err(_) if session.folder.is_gone() => listener.event(Event::Restarted)?,
                watched => return watched,
            }
            job = session.job;
        }
    }

    fn follow(
        &self,
        source: &Source,
        scout: &mut Scout,
        session: &mut Session,
        listener: &dyn Listener,
    ) -> Result<Watched> {
        let (mut latest, mut last_looks, mut rested) = (None::<Outcome>, 0, Instant::now());
        // Whether the last pass left work for another, and whether nothing new is to be taken in any more.
        let (mut has_work, mut ending) = (false, None);
        let mut last = None::<Sighting>;
        // How many checkpoints there were when a stop was put off.
        let mut put_off_at = None;
        let ending = loop {
            if session.folder.is_gone() {
                return Err(Error::Missing { file: session.folder.path().display().to_string() });
            }
            let looked = if ending.is_none() { scout.look()? } else { Looked::Found };
            let is_blocked = latest.as_ref().is_some_and(|latest| !latest.blocked.is_empty());
            let is_found = matches!(looked, Looked::Found);
            let again = has_work || is_found && (is_blocked || scout.has_pending());
            let next = if ending.is_none() { scout.next() } else { None };
            if let Some(sighting) = next.or_else(|| if again { last.take() } else { None }) {
                self.check_rule(&session.job, sighting.descriptions.found())?;
                let outcome = self.pass(source, &sighting, scout, session, listener)?;
                listener.event(Event::Scored(&outcome))?;
                let settled = outcome.summary.as_ref().and_then(|summary| summary.final_round).map(|last| last.settled);
                let has_raced = has_work || !outcome.scored.is_empty();
                (has_work, last) =
                    (outcome.is_outdated || settled == Some(Settled::Unfinished), Some(sighting.judged()));
                if has_raced {
                    rested = Instant::now();
                }
                if outcome.summary.is_some() {
                    latest = Some(outcome);
                }
            }

            let is_met = |summary: &&Summary| self.until.is_some_and(|rule| rule.is_met(summary));
            if let Some(summary) = latest.as_ref().and_then(|latest| latest.summary.as_ref()).filter(is_met) {
                let has_arrived = |watch: &Watching| {
                    summary.checkpoints.last().is_some_and(|row| watch.arrivals.contains(&row.fingerprint))
                };
                if session.watching.as_ref().is_some_and(has_arrived) && scout.is_complete(summary) {
                    // Those that came meanwhile are judged first. Only once, or a fast trainer would never be stopped.
                    let judged = summary.checkpoints.len();
                    let waits = scout.has_backlog() && *put_off_at.get_or_insert(judged) == judged;
                    ending = (!waits).then_some(Ending::RuleMet);
                } else if !scout.has_pending() {
                    listener.event(Event::Unproven)?;
                }
            } else {
                put_off_at = None;
            }
            match ending {
                _ if listener.stopped() => break Ending::Interrupted,
                _ if has_work || ending.is_none() && scout.has_next() => continue,
                Some(ending) => break ending,
                None => {}
            }
            let is_finished = is_found && scout.latest.as_ref().is_some_and(|latest| latest.run.is_finished());
            let is_done = !scout.has_pending() && latest.as_ref().is_none_or(|latest| latest.blocked.is_empty());
            last_looks = if is_finished { last_looks + 1 } else { 0 };
            let idle = scout.pace.idle().min(rested.elapsed());
            ending = match looked {
                Looked::Over(_) => break Ending::Finished,
                Looked::Found if is_finished && (is_done || last_looks > LAST_LOOKS) => Some(Ending::Finished),
                Looked::Found => self.wait(scout, idle, listener)?,
                Looked::Waiting(reason) => {
                    listener.event(Event::Waiting(&reason)).and_then(|()| self.wait(scout, idle, listener))?
                }
            };
            // The trainer's last metrics may have come since the last pass.
            has_work = is_found && matches!(ending, Some(Ending::Finished | Ending::Idle));
            if let (Some(ending), false) = (ending, has_work && last.is_some()) {
                break ending;
            }
        };
        if ending == Ending::RuleMet && self.until == Some(Until::Plateau) {
            session.mark_stopped()?;
        }
        Ok(Watched { ending, latest, unscored: scout.unscored() })
    }

    /// Makes a pass, while the scout goes on looking and copying on a thread of its own.
    fn pass(
        &self,
        source: &Source,
        sighting: &Sighting,
        scout: &mut Scout,
        session: &mut Session,
        listener: &dyn Listener,
    ) -> Result<Outcome> {
        let run = sighting.whole_run(source);
        let look = scout.brief(sighting, &run);
        let mut outcome = std::thread::scope(|scope| {
            let (working, done) = mpsc::channel::<()>();
            let scout = &mut *scout;
            let looking = scope.spawn(move || {
                while done.recv_timeout(self.pause(scout)) == Err(RecvTimeoutError::Timeout) {
                    scout.look()?;
                }
                Ok(())
            });
            let outcome = session.pass(&look, listener);
            drop(working);
            looking.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)).and(outcome)
        })?;
        // Hours may pass before the next checkpoint, and the pictures may have been moved by then.
        session.stills.iter().try_for_each(|stills| stills.frames(&session.job).map(drop))?;
        scout.debrief(sighting, &run, &mut outcome);
        Ok(outcome)
    }

    /// Whatever can be found wrong already is reported now, and not hours later.
    fn check(&self, source: &Source, job: &Job) -> Result<()> {
        if source.kind() == Kind::Archive || source.is_one_checkpoint() {
            let problem = "is one file, which will not grow; use drceval score, or watch the run's folder";
            return Err(Error::input(source.named(), problem));
        }
        if job.laps.drives() {
            job.laps.named_tracks()?;
        }
        self.check_rule(job, job.description.as_ref())?;
        self.until.map_or(Ok(()), |rule| rule.check_track(job, source))?;
        self.out.iter().chain(&job.keep.all).try_for_each(|path| refuse_misplaced(path, source, &job.labels))?;
        job.keep.all.iter().try_for_each(|all| std::fs::create_dir_all(all).map_err(|cause| Error::write(all, cause)))
    }

    fn check_rule(&self, job: &Job, description: Option<&Description>) -> Result<()> {
        self.until.map_or(Ok(()), |rule| rule.check(job, description))
    }

    /// The first sight of the run, or the ending that came first.
    fn wait_for_run(
        &self,
        source: &Source,
        job: &Job,
        scout: &mut Scout,
        listener: &dyn Listener,
    ) -> Result<Result<Sighting, Ending>> {
        let mut frames_checked = job.labels.collection == Collection::Builtin;
        loop {
            let reason = match scout.look()? {
                Looked::Found => return Ok(scout.latest.clone().ok_or(Ending::Finished)),
                Looked::Over(error) => return Err(error),
                Looked::Waiting(reason) => reason,
            };
            if !std::mem::replace(&mut frames_checked, true) {
                FrameSet::load(&job.labels, &CameraFormat { width: 4, height: 3, ..CameraFormat::CAMERA })?;
            }
            if self.until.is_some() && job.description.is_none() {
                self.check_rule(job, Descriptions::expected(source).as_ref())?;
            }
            listener.event(Event::Waiting(&reason))?;
            if let Some(ending) = self.wait(scout, scout.pace.idle(), listener)? {
                return Ok(Err(ending));
            }
        }
    }

    /// Until the next look.
    fn pause(&self, scout: &Scout) -> Duration {
        if scout.has_pending() || scout.is_settling() { self.interval.min(SETTLE) } else { self.interval }
    }

    /// `idle` is how long there had been nothing to do at the last look.
    fn wait(&self, scout: &mut Scout, idle: Duration, listener: &dyn Listener) -> Result<Option<Ending>> {
        if let Some((silence, usual)) = scout.pace.remark() {
            listener.event(Event::Quiet { silence, usual })?;
        }
        let (pause, left) = (self.pause(scout), self.idle_timeout.map(|timeout| timeout.saturating_sub(idle)));
        match left {
            Some(Duration::ZERO) if !scout.is_settling() => return Ok(Some(Ending::Idle)),
            Some(left) if !scout.is_settling() => listener.pause(left.min(pause)),
            _ => listener.pause(pause),
        }
        Ok(listener.stopped().then_some(Ending::Interrupted))
    }
}
