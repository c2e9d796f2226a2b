use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use crate::metrics::curve::Curve;
use crate::metrics::summary::Summary;
use crate::output::{table, verdict};
use crate::results::{location, names};
use crate::run::{Job, LapMode, Outcome, ResultsFolder, Session};
use crate::source::{Checkpoint, Source};
use crate::{Error, count};

use super::options::ScoringOptions;
use super::terminal::{self, Progress};

/// Score one checkpoint or a whole run, and recommend one
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  drceval score --model my-run
  drceval score --model my-run --track reinvent_base
  drceval score --model model_15.onnx --labels eval.csv
  drceval score --model my-run --labels photos --stress
  drceval score --model s3://bucket/prefix --endpoint http://localhost:9000 --profile minio")]
pub(super) struct Args {
    /// A .pb or .onnx file, a run's folder, a .tar.gz, or s3://BUCKET/PREFIX
    #[arg(long, value_name = "PATH")]
    model: PathBuf,
    /// Print summary.json and nothing else
    #[arg(long)]
    json: bool,
    /// Show the plot in the system's picture viewer
    #[arg(long)]
    open: bool,
    #[command(flatten)]
    scoring: ScoringOptions,
}

pub(super) fn run(args: Args) -> Result<()> {
    let job = args.scoring.job(LapMode::Off)?;
    let source = args.scoring.model.open(&args.model)?;
    let (outcome, listed) = score(job, &source, args.scoring.out.as_deref())?;
    let plot = outcome.folder.join(names::PLOT);
    if args.open && outcome.summary.is_some() && open::that_detached(&plot).is_err() {
        terminal::note(format_args!("No picture viewer was found. The plot is {}.", plot.display()));
    }
    report(&outcome, listed.len(), args.json, |summary| print_verdict(summary, &listed, &outcome.folder))?;
    if outcome.summary.is_none() {
        bail!(
            "{}: no checkpoint is left to run on these frames; use frames that it was scored on",
            args.model.display()
        );
    }
    Ok(())
}

/// Prints what a pass over `entered` checkpoints found, and fails if anything did.
pub(super) fn report(
    outcome: &Outcome,
    entered: usize,
    json: bool,
    print: impl Fn(&Summary) -> Result<()>,
) -> Result<()> {
    outcome.failed.iter().map(|(_, error)| error).chain(&outcome.blocked).for_each(terminal::error);
    let notes = outcome.summary.iter().flat_map(|summary| &summary.notes);
    notes.chain(&outcome.notes).for_each(terminal::note);
    match &outcome.summary {
        Some(summary) if json => terminal::print_raw(summary.to_json().as_bytes())?,
        Some(summary) => print(summary)?,
        None => {}
    }
    if !outcome.failed.is_empty() {
        bail!("{} of {} could not be scored", outcome.failed.len(), count(entered, "checkpoint"));
    } else if !outcome.blocked.is_empty() {
        bail!("the scores are saved, but {} could not be written", count(outcome.blocked.len(), "file"));
    }
    outcome.summary.iter().try_for_each(reward_problem)
}

/// Fails if a reward function did.
pub(super) fn reward_problem(summary: &Summary) -> Result<()> {
    match summary.reward.as_ref().and_then(|found| Some((&found.file, found.problem.as_ref()?))) {
        Some((file, problem)) => bail!("{file}: {problem}. The laps are kept, without rewards."),
        None => Ok(()),
    }
}

/// What follows the verdict of a race: the worst corner, and what a reward function makes of the laps.
pub(super) fn print_coaching(summary: &Summary) -> Result<()> {
    terminal::paragraphs(&Vec::from_iter(verdict::worst_section(summary)))?;
    let reward = verdict::reward(summary);
    if reward.is_empty() { Ok(()) } else { terminal::paragraphs(&[vec![String::new()], reward].concat()) }
}

/// Also returns the checkpoints that the source has.
pub(super) fn score(job: Job, source: &Source, out: Option<&Path>) -> Result<(Outcome, Vec<Checkpoint>)> {
    let run = source.find_run();
    let path = match &run {
        Ok(run) => out.map_or_else(|| location::default_for(source, run, Some(&job.labels)), Path::to_owned),
        Err(gone @ (Error::NoCheckpoints { .. } | Error::Missing { .. })) if !source.is_one_checkpoint() => {
            let path = out.map(Path::to_owned).or_else(|| location::default_for_gone(source, Some(&job.labels)));
            path.filter(|path| path.exists()).ok_or_else(|| gone.clone())?
        }
        Err(error) => return Err(error.clone().into()),
    };
    location::refuse_misplaced(&path, source, &job.labels)?;
    let mut session = Session::new(job, ResultsFolder::open(&path)?);
    Ok(match run {
        Ok(run) => (session.score(source, &run, &Progress::new())?, run.checkpoints),
        Err(gone) => (session.score_saved(source, &Progress::new())?.ok_or(gone)?, Vec::new()),
    })
}

pub(super) fn print_verdict(summary: &Summary, listed: &[Checkpoint], folder: &Path) -> Result<()> {
    let fresh: Vec<String> = listed.iter().map(Checkpoint::name).collect();
    let earlier = match summary.checkpoints.iter().filter(|row| !fresh.contains(&row.checkpoint)).count() {
        saved if saved > 0 && !fresh.is_empty() => format!(" ({saved} from earlier)"),
        _ => String::new(),
    };
    let (checkpoints, frames) = (count(summary.checkpoints.len(), "checkpoint"), Curve::of_summary(summary).caption);
    let heading = format!("{}: {checkpoints}{earlier} on {frames}, engine {}", summary.run.name, summary.engine);
    terminal::paragraphs(&[heading, String::new()])?;
    terminal::print(format_args!("{}\n", table::scores(summary, &fresh)))?;
    terminal::paragraphs(&verdict::sentences(summary))?;
    print_coaching(summary)?;
    let written = if summary.race.is_some() { "Plot, tables, maps and a replay" } else { "Plot and tables" };
    terminal::print(format_args!("\n{written}: {}", folder.join(names::PLOT).display()))?;
    if folder.join(names::BEST).exists() {
        terminal::print(format_args!("Best checkpoints: {}", folder.join(names::BEST).display()))?;
    }
    verdict::next_commands(summary, folder).iter().try_for_each(terminal::print)
}
