use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::atomic::Ordering;
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use anyhow::{Result, bail};
use clap::ValueEnum;
use drceval::frames::FrameSet;
use drceval::metrics::Status;
use drceval::metrics::summary::Summary;
use drceval::output::publish::Publisher;
use drceval::output::{score_text, verdict};
use drceval::policy::Observation;
use drceval::run::{Describer, Keep, Outcome, Poll, Session, Watcher, names, refuse_inside_model};
use drceval::source::Kind;
use drceval::{count, frames};

use super::options::{ScoringOptions, variable, within};
use super::score::{named_folder, print_verdict, results_folder};
use super::terminal::{self, INTERRUPTED, Progress};

/// How soon to look again at a file that has only just appeared.
const SETTLE: Duration = Duration::from_millis(500);
/// How many more looks a finished run gets, while something in it still can't be read.
const LAST_LOOKS: usize = 5;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Until {
    Crossover,
}

/// Score each checkpoint as training writes it, until the run finishes or you press Ctrl-C
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  drceval watch                                          In a DeepRacer-for-Cloud shell
  drceval watch --until crossover && dr-stop-training
  drceval watch --model my-run --labels eval.csv --keep all-checkpoints")]
pub struct Args {
    /// A run's folder or s3://BUCKET/PREFIX [default: DeepRacer-for-Cloud's current run]
    #[arg(long, value_name = "PATH")]
    model: Option<PathBuf>,
    /// Keep a copy of every checkpoint here
    #[arg(long, value_name = "DIR")]
    keep: Option<PathBuf>,
    /// How many of the best checkpoints to keep in the results folder
    #[arg(long, value_name = "N", default_value_t = 3)]
    keep_best: usize,
    /// Time between looks
    #[arg(long, value_name = "SECONDS", default_value_t = 10.0, value_parser = within(0.01..=86_400.0))]
    interval: f64,
    /// Exit with 0 once the crossover is confirmed, and with 1 if the run ends first
    #[arg(long, value_enum)]
    until: Option<Until>,
    #[command(flatten)]
    scoring: ScoringOptions,
}

pub fn run(args: Args) -> Result<()> {
    let current =
        || Some(format!("s3://{}/{}", variable("DR_LOCAL_S3_BUCKET")?, variable("DR_LOCAL_S3_MODEL_PREFIX")?).into());
    let Some(model) = args.model.clone().or_else(current) else {
        super::wrong_usage("give --model, or run this in a shell where DeepRacer-for-Cloud's DR_* variables are set");
    };
    let mut job = args.scoring.job()?;
    job.keep = Keep { best: args.keep_best, all: args.keep.clone() };
    let source = args.scoring.model.open(&model)?;
    if source.kind() == Kind::Archive || source.is_one_checkpoint() {
        bail!("{}: is one file, which will not grow; use drceval score, or watch the run's folder", model.display());
    }
    if let Some(keep) = &args.keep {
        refuse_inside_model(&source, keep)?;
        std::fs::create_dir_all(keep)
            .map_err(|cause| anyhow::anyhow!("can't write {}: {cause}; choose another folder", keep.display()))?;
    }
    let until_crossover = args.until == Some(Until::Crossover);
    if until_crossover && !job.labels.is_labelled() {
        bail!(
            "{}: has no labels, so there can be no crossover; give labelled frames or drop --until",
            job.labels.name()
        );
    }
    let given = job.description.clone();
    let refuse_continuous = |description: Option<&drceval::dialect::Description>| match description {
        Some(description) if until_crossover && description.is_continuous() => {
            bail!(
                "{}: a continuous model has no confidence, so it can have no crossover; drop --until",
                description.source
            )
        }
        _ => Ok(()),
    };
    refuse_continuous(given.as_ref())?;
    let mut folder = args.scoring.out.as_deref().map(|out| named_folder(out, &source)).transpose()?;

    let interrupts = interrupts()?;
    let (mut watcher, mut teller) = (Watcher::new(&source), Teller::default());
    let (mut job, mut session, mut last_looks) = (Some(job), None, 0);
    let mut frames_checked = false;
    let ending = loop {
        let mut pause = Duration::from_secs_f64(args.interval);
        match watcher.poll(given.as_ref())? {
            Poll::Waiting(reason) => {
                if let Some(job) = job.as_ref().filter(|_| !std::mem::replace(&mut frames_checked, true)) {
                    check_frames(&job.labels)?;
                }
                if until_crossover && given.is_none() {
                    refuse_continuous(Describer::expected(&source).as_ref())?;
                }
                teller.waiting(&reason);
            }
            Poll::Found(found) => {
                let (run, describer) = *found;
                refuse_continuous(describer.found())?;
                if let Some(job) = job.take() {
                    let folder = folder.take().map_or_else(|| results_folder(None, &source, &run), Ok)?;
                    terminal::note(format_args!(
                        "Watching {}. Results go to {}.",
                        source.locate(&run.folder),
                        folder.path().display()
                    ));
                    session = Some(Session::new(job, folder));
                }
                let Some(session) = &mut session else { continue };
                let outcome = watcher.score(session, &run, &describer, &Progress::new())?;
                teller.tell(session, outcome)?;

                let confirmed =
                    teller.latest.as_ref().is_some_and(|summary| summary.crossover.status == Status::Confirmed);
                if until_crossover && confirmed && !watcher.has_unfinished_work() {
                    break Ending::Crossover;
                }
                last_looks = if run.is_finished() { last_looks + 1 } else { 0 };
                if run.is_finished() && (!watcher.has_unfinished_work() || last_looks > LAST_LOOKS) {
                    break Ending::Finished;
                }
                if watcher.has_unfinished_work() {
                    pause = pause.min(SETTLE);
                }
            }
        }
        if interrupts.recv_timeout(pause).is_ok() {
            break Ending::Interrupted;
        }
    };

    if let Some((summary, session)) = teller.latest.as_ref().zip(session.as_ref()) {
        terminal::print("")?;
        print_verdict(summary, &[], session.folder())?;
        if args.keep_best > 0 {
            terminal::print(format_args!("Best checkpoints: {}", session.folder().join(names::BEST).display()))?;
        }
    }
    match ending {
        Ending::Finished if until_crossover => bail!("the run finished without a confirmed crossover"),
        Ending::Interrupted if until_crossover => bail!("stopped before a crossover was confirmed"),
        Ending::Finished if watcher.rejected() > 0 => {
            bail!("{} could not be scored", count(watcher.rejected(), "checkpoint"))
        }
        Ending::Finished if watcher.has_unfinished_work() => {
            bail!("the run finished, but some of it could not be read; run drceval score on it")
        }
        _ => Ok(()),
    }
}

enum Ending {
    Crossover,
    Finished,
    Interrupted,
}

/// The first Ctrl-C lets the checkpoints in hand finish. A second ends the process, which is also safe.
fn interrupts() -> Result<Receiver<()>> {
    let (sender, receiver) = mpsc::channel();
    ctrlc::set_handler(move || {
        if INTERRUPTED.swap(true, Ordering::Relaxed) {
            std::process::exit(1);
        }
        let _ = sender.send(());
    })?;
    Ok(receiver)
}

/// A bad picture should be heard of now, and not when the first checkpoint arrives.
fn check_frames(labels: &frames::Labels) -> Result<()> {
    if labels.path.is_some() {
        FrameSet::load(labels, &Observation { width: 4, height: 3, ..Observation::CAMERA })?;
    }
    Ok(())
}

/// Publishes each outcome, and says each thing once.
#[derive(Default)]
struct Teller {
    publisher: Publisher,
    latest: Option<Summary>,
    said: HashSet<String>,
    waiting_for: Option<String>,
}

impl Teller {
    fn waiting(&mut self, reason: &drceval::Error) {
        let reason = reason.to_string();
        if self.waiting_for.as_ref() != Some(&reason) {
            terminal::note(format_args!("Waiting: {reason}"));
            self.waiting_for = Some(reason);
        }
    }

    fn tell(&mut self, session: &Session, outcome: Outcome) -> Result<()> {
        self.waiting_for = None;
        let failures = outcome.failed.iter().map(|(_, error)| format!("Not scored yet: {error}"));
        let notes = outcome.summary.iter().flat_map(|summary| summary.notes.clone());
        failures
            .chain(notes)
            .chain(outcome.notes)
            .filter(|note| self.said.insert(note.clone()))
            .for_each(terminal::note);
        let Some(summary) = outcome.summary else { return Ok(()) };
        let before = self.latest.take().map(|latest| latest.crossover);
        self.publisher.publish(session, &summary)?;

        let fresh = summary
            .checkpoints
            .iter()
            .filter(|row| outcome.scored.iter().any(|checkpoint| checkpoint.step == row.step));
        let mut lines: Vec<String> = (fresh.map(|row| (row, &row.scores)))
            .map(|(row, scores)| {
                let [confidence, accuracy, balanced] =
                    [scores.confidence, scores.accuracy, scores.balanced_accuracy].map(score_text);
                format!("{}  confidence {confidence}  accuracy {accuracy}  balanced {balanced}", row.checkpoint)
            })
            .collect();
        if let Some((line, pick)) = lines.last_mut().zip(summary.recommended.as_ref()) {
            *line += &format!("  best so far: step {}", pick.step.unwrap_or_default());
        }
        if before != Some(summary.crossover)
            && matches!(summary.crossover.status, Status::Confirmed | Status::FromStart)
        {
            lines.push(verdict::crossover(summary.crossover, summary.settings.patience));
        }
        self.latest = Some(summary);
        lines.iter().try_for_each(terminal::print)
    }
}
