//! When to stop training, and when to stop waiting for it.
//!
//! A wrong stop kills hours of work. So a rule fires only on a run that is seen to be training: its newest
//! checkpoint must have arrived during the watch.

use std::time::{Duration, Instant, SystemTime};

use super::Job;
use crate::metrics::Status;
use crate::metrics::summary::{Purpose, Summary};
use crate::model::Description;
use crate::race::drivable;
use crate::source::{Run, RunSettings, Source};
use crate::{Error, Result};

/// Silence is remarked on once it has lasted this many usual gaps.
const QUIET_GAPS: u32 = 4;
/// Files that were copied in have gaps of milliseconds, which say nothing of a trainer.
const MIN_QUIET: Duration = Duration::from_secs(3);
/// What counts as long before any gap has been seen.
const QUIET_AT_FIRST: Duration = Duration::from_secs(3600);

/// A reason to stop training.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Until {
    /// Confidence has stayed above accuracy for [`Settings::patience`](crate::metrics::Settings) checkpoints.
    Crossover,
    /// No checkpoint has clearly beaten the best race time for [`LapOptions::patience`](super::LapOptions) of them.
    Plateau,
}

impl Until {
    /// Refuses a job on which the rule could never fire.
    pub(super) fn check(self, job: &Job, description: Option<&Description>) -> Result<()> {
        if self == Self::Plateau {
            return match description.map(|description| (description, drivable(description))) {
                _ if !job.laps.drives() => Err(Error::input("--until plateau", "needs laps; drop --no-laps")),
                Some((description, Err(problem))) => Err(Error::input(&description.source, problem)),
                _ => Ok(()),
            };
        }
        if !job.labels.is_labelled() {
            let problem = "has no labels, so there can be no crossover; give labelled frames or drop --until";
            return Err(Error::input(job.labels.name(), problem));
        }
        match description {
            Some(description) if description.is_continuous() => Err(Error::input(
                &description.source,
                "a continuous model has no confidence, so it can have no crossover; use --until plateau",
            )),
            _ => Ok(()),
        }
    }

    /// A plateau in another race than the one being learnt says nothing, so that one has to be at hand.
    pub(super) fn check_track(self, job: &Job, source: &Source) -> Result<()> {
        if self != Self::Plateau {
            return Ok(());
        }
        let folder = source.find_run().map_or_else(|_| source.root().join("model"), |run| run.folder);
        let own = RunSettings::near(source, &folder).or(job.laps.shell.settings(&source.location()));
        let refuse = |problem: String| Err(Error::input(source.location(), problem));
        let (traffic, _) = job.laps.traffic.plan(&own.traffic)?;
        match own.tracks.filter(|tracks| !tracks.guess) {
            _ if !job.laps.tracks.is_empty() => Ok(()),
            Some(tracks) => tracks.value.iter().try_for_each(|track| job.laps.find_own(track, &traffic).map(drop)),
            None => refuse(format!(
                "a plateau needs the track that the run trains on, which no training_params.yaml or DR_WORLD_NAME names; \
                 get it with `drceval tracks fetch NAME`, and add --track NAME{}",
                String::from_iter(own.notes.iter().map(|note| format!(". {}", note.trim_end_matches('.'))))
            )),
        }
    }

    pub(super) fn is_met(self, summary: &Summary) -> bool {
        if self == Self::Plateau {
            let on_its_track =
                summary.race.as_ref().is_some_and(|race| race.purpose == Purpose::YourRace || race.is_physical());
            return on_its_track && summary.plateau.is_some_and(|plateau| plateau.is_reached());
        }
        let still_above = summary.checkpoints.last().is_some_and(|row| row.scores.confidence > row.scores.accuracy);
        summary.crossover.status == Status::Confirmed && still_above
    }
}

/// How long it has been since a checkpoint came, and how long that usually takes.
pub(super) struct Pace {
    last_arrival: Instant,
    /// How old the newest file already was at `last_arrival`.
    age: Duration,
    /// When each checkpoint that has been listed was written.
    written_ns: std::collections::BTreeSet<u64>,
    remarked: bool,
}

impl Pace {
    pub(super) fn new() -> Self {
        Self { last_arrival: Instant::now(), age: Duration::ZERO, written_ns: Default::default(), remarked: false }
    }

    pub(super) fn see(&mut self, run: &Run) {
        let (before, is_first) = (self.written_ns.len(), self.written_ns.is_empty());
        self.written_ns.extend(run.checkpoints.iter().map(|checkpoint| checkpoint.file.written_ns));
        if self.written_ns.len() > before {
            let newest = SystemTime::UNIX_EPOCH + Duration::from_nanos(self.written_ns.last().copied().unwrap_or(0));
            self.age = if is_first { newest.elapsed().unwrap_or_default() } else { Duration::ZERO };
            (self.last_arrival, self.remarked) = (Instant::now(), false);
        }
    }

    /// Since the watch began or last saw a checkpoint arrive.
    pub(super) fn idle(&self) -> Duration {
        self.last_arrival.elapsed()
    }

    /// The length of an unusual silence and of the usual gap, once for each silence.
    pub(super) fn remark(&mut self) -> Option<(Duration, Option<Duration>)> {
        let times: Vec<u64> = self.written_ns.iter().copied().collect();
        let mut gaps: Vec<u64> = times.array_windows().map(|[earlier, later]| later - earlier).collect();
        gaps.sort_unstable();
        let median = gaps.get(gaps.len().saturating_sub(1) / 2).map(|&gap| Duration::from_nanos(gap));
        let usual = median.filter(|&gap| gap >= Duration::from_millis(100));
        let long = usual.map_or(QUIET_AT_FIRST, |usual| (usual * QUIET_GAPS).max(MIN_QUIET));
        let silence = self.idle() + self.age;
        (silence > long && !std::mem::replace(&mut self.remarked, true)).then_some((silence, usual))
    }
}
