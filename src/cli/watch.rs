use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::atomic::Ordering;
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use clap::ValueEnum;
use drceval::dialect::Description;
use drceval::frames::FrameSet;
use drceval::metrics::Status;
use drceval::metrics::summary::Summary;
use drceval::output::publish::Publisher;
use drceval::output::{score_text, verdict};
use drceval::policy::Observation;
use drceval::run::{Describer, Job, Keep, Outcome, Poll, Session, Watcher, names, refuse_inside_model};
use drceval::source::{Kind, Run, Source};
use drceval::{count, files};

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
    let job = Job { keep: Keep { best: args.keep_best, all: args.keep.clone() }, ..args.scoring.job()? };
    let source = args.scoring.model.open(&model)?;
    if source.kind() == Kind::Archive || source.is_one_checkpoint() {
        bail!("{}: is one file, which will not grow; use drceval score, or watch the run's folder", model.display());
    }
    let until_crossover = args.until == Some(Until::Crossover);
    if until_crossover && !job.labels.is_labelled() {
        bail!(
            "{}: has no labels, so there can be no crossover; give labelled frames or drop --until",
            job.labels.name()
        );
    }
    if let Some(keep) = &args.keep {
        refuse_inside_model(&source, keep)?;
        std::fs::create_dir_all(keep)
            .map_err(|cause| anyhow!("can't write {}: {cause}; choose another folder", keep.display()))?;
    }
    let folder = args.scoring.out.as_deref().map(|out| named_folder(out, &source)).transpose()?;

    let mut watch = Watch {
        watcher: Watcher::new(&source, job.description.clone()),
        teller: Teller::default(),
        interrupts: interrupts()?,
        interval: Duration::from_secs_f64(args.interval),
        until_crossover,
    };
    let mut ending = Ending::Interrupted;
    if let Some(run) = watch.wait_for_run(&source, &job)? {
        let folder = folder.map_or_else(|| results_folder(None, &source, &run), Ok)?;
        let best = folder.path().join(names::BEST);
        if args.keep.as_ref().is_some_and(|keep| files::resolve(keep).starts_with(files::resolve(&best))) {
            bail!("{}: holds only the best few checkpoints; give --keep another folder", best.display());
        }
        if run.is_finished() {
            terminal::note("This run has already finished. To follow a new one, start it first.");
        }
        terminal::note(format_args!(
            "Watching {}. Results go to {}.",
            source.locate(&run.folder),
            folder.path().display()
        ));
        let mut session = Session::new(job, folder);
        ending = watch.follow(&mut session)?;
        if let Some(summary) = &watch.teller.latest {
            terminal::print("")?;
            print_verdict(summary, &[], session.folder())?;
        }
        if best.exists() {
            terminal::print(format_args!("Best checkpoints: {}", best.display()))?;
        }
    }
    match (ending, watch.watcher.unscored()) {
        (Ending::Finished, _) if until_crossover => bail!("the run finished without a confirmed crossover"),
        (Ending::Interrupted, _) if until_crossover => bail!("stopped before a crossover was confirmed"),
        (Ending::Finished, unscored @ 1..) => bail!("{} could not be scored", count(unscored, "checkpoint")),
        _ => Ok(()),
    }
}

enum Ending {
    Crossover,
    Finished,
    Interrupted,
}

struct Watch<'a> {
    watcher: Watcher<'a>,
    teller: Teller,
    interrupts: Receiver<()>,
    interval: Duration,
    until_crossover: bool,
}

impl Watch<'_> {
    /// `None` if interrupted first. Whatever can be found wrong already is reported now, and not hours later.
    fn wait_for_run(&mut self, source: &Source, job: &Job) -> Result<Option<Run>> {
        self.refuse_continuous(job.description.as_ref())?;
        let mut frames_checked = job.labels.path.is_none();
        loop {
            let reason = match self.watcher.poll()? {
                Poll::Found(found) => return Ok(Some(found.0)),
                Poll::Over(error) => return Err(error.into()),
                Poll::Waiting(reason) => reason,
            };
            if !std::mem::replace(&mut frames_checked, true) {
                FrameSet::load(&job.labels, &Observation { width: 4, height: 3, ..Observation::CAMERA })?;
            }
            if self.until_crossover && job.description.is_none() {
                self.refuse_continuous(Describer::expected(source).as_ref())?;
            }
            self.teller.waiting(&reason);
            if self.interrupts.recv_timeout(self.interval).is_ok() {
                return Ok(None);
            }
        }
    }

    fn follow(&mut self, session: &mut Session) -> Result<Ending> {
        let mut last_looks = 0;
        loop {
            let mut pause = self.interval;
            match self.watcher.poll()? {
                Poll::Over(_) => return Ok(Ending::Finished),
                Poll::Waiting(reason) => self.teller.waiting(&reason),
                Poll::Found(found) => {
                    let (run, describer) = *found;
                    self.refuse_continuous(describer.found())?;
                    let outcome = self.watcher.score(session, &run, &describer, &Progress::new())?;
                    self.teller.tell(session, outcome)?;

                    let pending = self.watcher.pending();
                    // A checkpoint that is still to be read could break a streak that lies after it, and
                    // saved rows say nothing of a trainer that has not reached them.
                    let reached = run.checkpoints.last().and_then(|checkpoint| checkpoint.step);
                    let confirmed = |summary: &Summary| {
                        let newest = summary.checkpoints.last().and_then(|row| row.step);
                        summary.crossover.status == Status::Confirmed
                            && reached >= newest
                            && pending.iter().all(|&step| step > newest)
                    };
                    if self.until_crossover && self.teller.latest.as_ref().is_some_and(confirmed) {
                        return Ok(Ending::Crossover);
                    }
                    last_looks = if run.is_finished() { last_looks + 1 } else { 0 };
                    if run.is_finished() && (pending.is_empty() || last_looks > LAST_LOOKS) {
                        return Ok(Ending::Finished);
                    }
                    if !pending.is_empty() {
                        pause = pause.min(SETTLE);
                    }
                }
            }
            if self.interrupts.recv_timeout(pause).is_ok() {
                return Ok(Ending::Interrupted);
            }
        }
    }

    fn refuse_continuous(&self, description: Option<&Description>) -> Result<()> {
        match description.filter(|description| self.until_crossover && description.is_continuous()) {
            Some(Description { source, .. }) => {
                bail!("{source}: a continuous model has no confidence, so it can have no crossover; drop --until")
            }
            None => Ok(()),
        }
    }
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
