//! Follows a run while it trains, and says when to stop it.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::identify::Look;
use super::poll::{Poll, Poller};
use super::stop::Pace;
use super::{Job, Observer, Outcome, ResultsFolder, Session, Until};
use crate::frames::{Collection, FrameSet};
use crate::metrics::summary::Summary;
use crate::model::{Description, Descriptions};
use crate::policy::CameraFormat;
use crate::results::location::{default_for, refuse_misplaced};
use crate::results::names;
use crate::source::{Kind, Run, Source};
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
    /// Ends the watch when no checkpoint has come for this long.
    pub idle_timeout: Option<Duration>,
}

impl Default for Watch {
    fn default() -> Self {
        Self { out: None, interval: Duration::from_secs(10), until: None, idle_timeout: None }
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
    pub fn run(&self, source: &Source, job: Job, listener: &dyn Listener) -> Result<Watched> {
        self.check(source, &job)?;
        let named = self.out.as_deref().map(ResultsFolder::open).transpose()?;
        let (mut poller, mut pace) = (Poller::new(source, job.description.clone()), Pace::new());
        let run = match self.wait_for_run(source, &job, (&mut poller, &mut pace), listener)? {
            Ok(run) => run,
            Err(ending) => return Ok(Watched { ending, latest: None, unscored: 0 }),
        };
        let folder = named.map_or_else(|| ResultsFolder::open(&default_for(source, &run, Some(&job.labels))), Ok)?;
        let best = folder.path().join(names::BEST);
        if job.keep.all.as_ref().is_some_and(|all| files::resolve(all).starts_with(files::resolve(&best))) {
            return Err(Error::input(
                best.display(),
                "holds only the best few checkpoints; give --keep another folder",
            ));
        }
        self.until.map_or(Ok(()), |rule| rule.check_track(&job, source))?;
        let location = &source.locate(&run.folder);
        listener.event(Event::Started { location, results: folder.path(), finished: run.is_finished() })?;

        let mut session = Session::new(job, folder);
        session.final_time = Some(self.interval.max(SPELL));
        let (mut latest, mut last_looks) = (None::<Outcome>, 0);
        let ending = loop {
            let mut pause = self.interval;
            match poller.poll()? {
                Poll::Over(_) => break Ending::Finished,
                Poll::Waiting(reason) => listener.event(Event::Waiting(&reason))?,
                Poll::Found(found) => {
                    let (run, descriptions) = &*found;
                    self.check_rule(&session.job, descriptions.found())?;
                    pace.see(run);
                    let look = Look::new(source, run, descriptions, session.job.laps.drives());
                    if let Some(outcome) = poller.score(&mut session, look, listener)? {
                        listener.event(Event::Scored(&outcome))?;
                        if outcome.summary.is_some() {
                            latest = Some(outcome);
                        }
                    }
                    if poller.is_racing && !listener.stopped() {
                        continue;
                    }
                    let is_met = |summary: &&Summary| self.until.is_some_and(|rule| rule.is_met(summary));
                    match latest.as_ref().and_then(|latest| latest.summary.as_ref()).filter(is_met) {
                        Some(summary) if poller.is_current(summary) => break Ending::RuleMet,
                        Some(_) if !poller.has_pending() => listener.event(Event::Unproven)?,
                        _ => {}
                    }
                    let blocked = latest.as_ref().is_some_and(|latest| !latest.blocked.is_empty());
                    last_looks = if run.is_finished() { last_looks + 1 } else { 0 };
                    if run.is_finished() && (!(poller.has_pending() || blocked) || last_looks > LAST_LOOKS) {
                        break Ending::Finished;
                    }
                    if poller.has_pending() {
                        pause = pause.min(SETTLE);
                    }
                }
            }
            if let Some(ending) = self.wait(pause, &mut pace, listener)? {
                break ending;
            }
        };
        Ok(Watched { ending, latest, unscored: poller.unscored() })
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

    /// The run, or the ending that came first.
    fn wait_for_run(
        &self,
        source: &Source,
        job: &Job,
        (poller, pace): (&mut Poller, &mut Pace),
        listener: &dyn Listener,
    ) -> Result<Result<Run, Ending>> {
        let mut frames_checked = job.labels.collection == Collection::Builtin;
        loop {
            let reason = match poller.poll()? {
                Poll::Found(found) => return Ok(Ok(found.0)),
                Poll::Over(error) => return Err(error),
                Poll::Waiting(reason) => reason,
            };
            if !std::mem::replace(&mut frames_checked, true) {
                FrameSet::load(&job.labels, &CameraFormat { width: 4, height: 3, ..CameraFormat::CAMERA })?;
            }
            if self.until.is_some() && job.description.is_none() {
                self.check_rule(job, Descriptions::expected(source).as_ref())?;
            }
            listener.event(Event::Waiting(&reason))?;
            if let Some(ending) = self.wait(self.interval, pace, listener)? {
                return Ok(Err(ending));
            }
        }
    }

    fn wait(&self, pause: Duration, pace: &mut Pace, listener: &dyn Listener) -> Result<Option<Ending>> {
        if let Some((silence, usual)) = pace.remark() {
            listener.event(Event::Quiet { silence, usual })?;
        }
        let left = self.idle_timeout.map(|timeout| timeout.saturating_sub(pace.idle()));
        if left == Some(Duration::ZERO) {
            return Ok(Some(Ending::Idle));
        }
        listener.pause(left.map_or(pause, |left| left.min(pause)));
        Ok(listener.stopped().then_some(Ending::Interrupted))
    }
}
