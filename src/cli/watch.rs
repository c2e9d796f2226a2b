use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::atomic::Ordering;
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use anyhow::{Result, bail};
use clap::ValueEnum;

use super::options::ScoringOptions;
use super::score::{print_verdict, reward_problem};
use super::terminal::{self, INTERRUPTED, Progress};
use super::values::within;
use crate::files::variable;
use crate::metrics::summary::Settled;
use crate::metrics::{Crossover, Settings, Status};
use crate::output::{score_text, verdict};
use crate::results::names;
use crate::run::{Ending, Event, Keep, LapMode, Listener, Observer, Outcome, Until, Watch};
use crate::{Error, count};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Rule {
    /// No checkpoint has clearly beaten the best race time for a while
    Plateau,
    /// Confidence has stayed above accuracy
    Crossover,
}

/// Score each checkpoint as training writes it, until the run finishes or you press Ctrl-C
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  drceval watch                                          In a DeepRacer-for-Cloud shell
  drceval watch --until plateau && dr-stop-training
  drceval watch --model my-run --labels eval.csv --keep all-checkpoints")]
pub(super) struct Args {
    /// A run's folder or s3://BUCKET/PREFIX [default: DeepRacer-for-Cloud's current run]
    #[arg(long, value_name = "PATH")]
    model: Option<PathBuf>,
    /// Keep a copy of every checkpoint here
    #[arg(long, value_name = "DIR")]
    keep: Option<PathBuf>,
    /// How many of the best checkpoints to keep in the results folder. Near-equals may take it to twice that
    #[arg(long, value_name = "N", default_value_t = 3)]
    keep_best: usize,
    /// The most that copies waiting to be raced may take on disk
    #[arg(long, value_name = "GB", default_value_t = Watch::default().max_backlog as f64 / 1e9, value_parser = within(1e-6..=1e6))]
    max_backlog: f64,
    /// Time between looks
    #[arg(long, value_name = "SECONDS", default_value_t = 10.0, value_parser = within(0.01..=86_400.0))]
    interval: f64,
    /// Exit with 0 once a checkpoint that arrives while watching confirms this, and with 1 if the watch ends first
    #[arg(long, value_enum)]
    until: Option<Rule>,
    /// End the watch when no checkpoint has come for this long
    #[arg(long, value_name = "SECONDS", value_parser = within(0.01..=1e9))]
    idle_timeout: Option<f64>,
    #[command(flatten)]
    scoring: ScoringOptions,
}

pub(super) fn run(args: Args) -> Result<()> {
    let current =
        || Some(format!("s3://{}/{}", variable("DR_LOCAL_S3_BUCKET")?, variable("DR_LOCAL_S3_MODEL_PREFIX")?).into());
    let Some(model) = args.model.clone().or_else(current) else {
        super::wrong_usage("give --model, or run this in a shell where DeepRacer-for-Cloud's DR_* variables are set");
    };
    let mut job = args.scoring.job(LapMode::IfPossible)?;
    job.keep = Keep { best: args.keep_best, all: args.keep.clone() };
    let (until, goal) = match args.until {
        Some(Rule::Plateau) => (Some(Until::Plateau), "plateau"),
        rule => (rule.map(|_| Until::Crossover), "crossover"),
    };
    if until == Some(Until::Plateau) {
        job.settings.patience = Settings::default().patience;
        job.laps.patience = args.scoring.patience;
        job.laps.mode = if job.laps.mode == LapMode::Off { LapMode::Off } else { LapMode::Required };
    }
    let source = args.scoring.model.open(&model)?;
    let watch = Watch {
        out: args.scoring.out.clone(),
        interval: Duration::from_secs_f64(args.interval),
        until,
        max_backlog: (args.max_backlog * 1e9) as u64,
        idle_timeout: args.idle_timeout.map(Duration::from_secs_f64),
    };
    let console = Console { progress: Progress::new(), interrupts: interrupts()?.into(), said: Mutex::default() };
    let watched = watch.run(&source, job, &console)?;

    if let Some(Outcome { summary: Some(summary), folder, .. }) = &watched.latest {
        terminal::print("")?;
        print_verdict(summary, &[], folder)?;
    }
    let silence = format!("no checkpoint came for {}", span(watch.idle_timeout.unwrap_or_default()));
    match (watched.ending, args.until) {
        (Ending::RuleMet, _) => return Ok(()),
        (Ending::Finished, Some(_)) => bail!("the run finished without a confirmed {goal} during the watch"),
        (Ending::Idle, Some(_)) => bail!("{silence}, and no {goal} was confirmed during the watch"),
        (Ending::Interrupted, Some(_)) => bail!("stopped before a {goal} was confirmed"),
        (Ending::Interrupted, None) => return Ok(()),
        (Ending::Idle, None) => terminal::note(format_args!("The watch has ended, because {silence}.")),
        (Ending::Finished, None) => {}
    }
    if watched.unscored > 0 {
        bail!("{} could not be scored", count(watched.unscored, "checkpoint"));
    }
    watched.latest.iter().flat_map(|latest| &latest.summary).try_for_each(reward_problem)?;
    watched.latest.and_then(|mut latest| latest.blocked.pop()).map_or(Ok(()), |blocked| Err(blocked.into()))
}

/// "40 seconds", "12 minutes".
fn span(time: Duration) -> String {
    let units = [(86_400.0, "day"), (3600.0, "hour"), (60.0, "minute")];
    let seconds = time.as_secs_f64();
    let (length, unit) = units.into_iter().find(|(length, _)| seconds >= 2.0 * length).unwrap_or((1.0, "second"));
    count((seconds / length).round().max(1.0) as usize, unit)
}

/// The first Ctrl-C lets the checkpoints in hand finish. A second ends the process, which is also safe.
fn interrupts() -> Result<Receiver<()>> {
    let (sender, receiver) = mpsc::channel();
    // The handler takes hang-ups too, which `nohup` has asked to be ignored.
    // SAFETY: ignoring a signal runs no code.
    #[cfg(unix)]
    let ignore_hang_ups = || unsafe { libc::signal(libc::SIGHUP, libc::SIG_IGN) };
    #[cfg(unix)]
    let under_nohup = ignore_hang_ups() == libc::SIG_IGN;
    ctrlc::set_handler(move || {
        if INTERRUPTED.swap(true, Ordering::Relaxed) {
            std::process::exit(1);
        }
        let _ = sender.send(());
    })?;
    #[cfg(unix)]
    if under_nohup {
        ignore_hang_ups();
    }
    Ok(receiver)
}

/// Prints a watch's events.
struct Console {
    progress: Progress,
    interrupts: Mutex<Receiver<()>>,
    said: Mutex<Said>,
}

/// What has been printed, so that nothing is repeated at every look.
#[derive(Default)]
struct Said {
    notes: HashSet<String>,
    waiting_for: Option<String>,
    crossover: Option<Crossover>,
    pick: Option<String>,
}

impl Observer for Console {
    fn begin(&self, frames: usize) {
        self.progress.begin(frames);
    }

    fn advance(&self, frames: usize) {
        self.progress.advance(frames);
    }

    fn stopped(&self) -> bool {
        self.progress.stopped()
    }
}

impl Listener for Console {
    fn event(&self, event: Event) -> crate::Result<()> {
        self.progress.clear();
        let mut said = self.said.lock().expect("no holder panics");
        match event {
            Event::Waiting(reason) => {
                if said.waiting_for.replace(reason.to_string()) != Some(reason.to_string()) {
                    terminal::note(format_args!("Waiting: {reason}"));
                }
            }
            Event::Started { location, results, finished } => {
                if finished {
                    terminal::note("This run has already finished. To follow a new one, start it first.");
                }
                terminal::note(format_args!(
                    "Watching {location}. Results go to {}, where {} is kept up to date.",
                    results.display(),
                    names::REPORT
                ));
            }
            Event::Restarted => {
                *said = Said::default();
                terminal::note("The results folder was deleted, and its copies with it. The table starts again.");
            }
            Event::Unproven => said.once(
                "The rule to stop is met, but only by checkpoints from before this watch. It waits for a new one, \
                 which shows that this is the run being trained. A plateau's count then starts afresh."
                    .into(),
            ),
            Event::Quiet { silence, usual } => terminal::note(format_args!(
                "No checkpoint has come for {}{}. Training may have ended, or this may be an earlier run. \
                 Press Ctrl-C to end the watch, or use --idle-timeout.",
                span(silence),
                usual.map(|usual| format!(", where {} is usual", span(usual))).unwrap_or_default()
            )),
            Event::Scored(outcome) => {
                let printed = said.lines(outcome).iter().try_for_each(terminal::print);
                return printed.map_err(|cause| Error::write("standard output".as_ref(), cause));
            }
        }
        Ok(())
    }

    fn pause(&self, time: Duration) {
        let _ = self.interrupts.lock().expect("no holder panics").recv_timeout(time);
    }
}

impl Said {
    fn once(&mut self, note: String) {
        if self.notes.insert(note.clone()) {
            terminal::note(note);
        }
    }

    /// Prints a pass's notes, and returns its lines of results.
    fn lines(&mut self, outcome: &Outcome) -> Vec<String> {
        self.waiting_for = None;
        let failures = outcome.failed.iter().map(|(_, error)| format!("Not scored yet: {error}"));
        let blocked = outcome.blocked.iter().map(|error| format!("{error}. It will be tried again."));
        let notes = outcome.summary.iter().flat_map(|summary| &summary.notes).chain(&outcome.notes).cloned();
        failures.chain(blocked).chain(notes).for_each(|note| self.once(note));
        let Some(summary) = &outcome.summary else { return Vec::new() };

        let fresh = summary
            .checkpoints
            .iter()
            .filter(|row| outcome.scored.iter().any(|checkpoint| checkpoint.step == row.step));
        let mut lines: Vec<String> = (fresh.map(|row| (row, &row.scores)))
            .map(|(row, scores)| {
                let [confidence, accuracy, balanced] =
                    [scores.confidence, scores.accuracy, scores.balanced_accuracy].map(score_text);
                let on_frames = format!("confidence {confidence}  accuracy {accuracy}");
                let Some((time, (laps, clean))) =
                    row.driven.ranked()[0].zip(row.driven.laps.zip(row.driven.clean_laps))
                else {
                    return format!("{}  {on_frames}  balanced {balanced}", row.checkpoint);
                };
                let count = match row.step.and_then(|step| outcome.counts.get(&step)) {
                    Some(Some(plateau)) => plateau.count(),
                    Some(None) => "no clean lap yet".into(),
                    None => "from an earlier training".into(),
                };
                let race = summary.race.as_ref();
                let measure = race.map(|race| race.measure().to_lowercase()).unwrap_or_default();
                let speed = race.filter(|race| race.speeds != [1.0]).zip(row.driven.speed);
                let speed = speed.map(|(race, speed)| format!(" at {}", race.speed_text(speed))).unwrap_or_default();
                let finished = row.driven.finished_text().filter(|_| row.driven.is_charged());
                let result = finished.map_or(format!("{measure} {time:.1} s"), |some| format!("{some} finished"));
                format!(
                    "{}  {result}{speed}  {:.0} of {laps} clean  {count}  {on_frames}",
                    row.checkpoint,
                    clean * laps as f64
                )
            })
            .collect();
        if let Some(pick) = &summary.recommended
            && summary.final_round.is_none_or(|last| last.settled != Settled::Unfinished)
            && self.pick.replace(pick.checkpoint.clone()).as_ref() != Some(&pick.checkpoint)
        {
            lines.push(format!("  best so far: step {}", pick.step.unwrap_or_default()));
        }
        if self.crossover.replace(summary.crossover) != Some(summary.crossover)
            && matches!(summary.crossover.status, Status::Confirmed | Status::FromStart)
        {
            lines.push(verdict::crossover(summary.crossover, summary.settings.patience));
        }
        lines
    }
}
