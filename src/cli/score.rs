use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use crate::metrics::curve::Curve;
use crate::metrics::summary::Summary;
use crate::output::{table, verdict};
use crate::results::{location, names};
use crate::run::{Job, Outcome, ResultsFolder, Session};
use crate::source::{Checkpoint, Source};
use crate::{Error, count};

use super::options::ScoringOptions;
use super::terminal::{self, Progress};

/// Score one checkpoint or a whole run, and recommend one
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  drceval score --model my-run
  drceval score --model model_15.onnx --labels eval.csv
  drceval score --model my-run --labels photos --stress
  drceval score --model s3://bucket/prefix --endpoint http://localhost:9000 --profile minio")]
pub struct Args {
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

pub fn run(args: Args) -> Result<()> {
    let job = args.scoring.job()?;
    let source = args.scoring.model.open(&args.model)?;
    let (outcome, listed) = score(job, &source, args.scoring.out.as_deref())?;

    outcome.failed.iter().map(|(_, error)| error).chain(&outcome.blocked).for_each(terminal::error);
    let notes = outcome.summary.iter().flat_map(|summary| &summary.notes);
    notes.chain(&outcome.notes).for_each(terminal::note);
    if let Some(summary) = &outcome.summary {
        if args.json {
            terminal::print_raw(summary.to_json().as_bytes())?;
        } else {
            print_verdict(summary, &listed, &outcome.folder)?;
        }
        let plot = outcome.folder.join(names::PLOT);
        if args.open && open::that_detached(&plot).is_err() {
            terminal::note(format_args!("No picture viewer was found. The plot is {}.", plot.display()));
        }
    }
    if !outcome.failed.is_empty() {
        bail!("{} of {} could not be scored", outcome.failed.len(), count(listed.len(), "checkpoint"));
    } else if outcome.summary.is_none() {
        bail!(
            "{}: no checkpoint is left to run on these frames; use frames that it was scored on",
            args.model.display()
        );
    } else if !outcome.blocked.is_empty() {
        bail!("the scores are saved, but {} could not be written", count(outcome.blocked.len(), "file"));
    }
    Ok(())
}

/// Also returns the checkpoints that the source has.
fn score(job: Job, source: &Source, out: Option<&Path>) -> Result<(Outcome, Vec<Checkpoint>)> {
    let open = |path: &Path| {
        location::refuse_misplaced(path, source, &job.labels)?;
        ResultsFolder::open(path)
    };
    match source.find_run() {
        Ok(run) => {
            let folder =
                open(&out.map_or_else(|| location::default_for(source, &run, Some(&job.labels)), Path::to_owned))?;
            Ok((Session::new(job, folder).score(source, &run, &Progress::new())?, run.checkpoints))
        }
        Err(gone @ (Error::NoCheckpoints { .. } | Error::Missing { .. })) if !source.is_one_checkpoint() => {
            let path = out.map(Path::to_owned).or_else(|| location::default_for_gone(source, &job.labels));
            let Some(path) = path.filter(|path| path.exists()) else { return Err(gone.into()) };
            let folder = open(&path)?;
            Ok((Session::new(job, folder).score_saved(source, &Progress::new())?.ok_or(gone)?, Vec::new()))
        }
        Err(error) => Err(error.into()),
    }
}

pub fn print_verdict(summary: &Summary, listed: &[Checkpoint], folder: &Path) -> Result<()> {
    let fresh: Vec<String> = listed.iter().map(Checkpoint::name).collect();
    let earlier = match summary.checkpoints.iter().filter(|row| !fresh.contains(&row.checkpoint)).count() {
        saved if saved > 0 && !fresh.is_empty() => format!(" ({saved} from earlier)"),
        _ => String::new(),
    };
    let (checkpoints, frames) = (count(summary.checkpoints.len(), "checkpoint"), Curve::of_summary(summary).caption);
    terminal::print(format_args!(
        "{}: {checkpoints}{earlier} on {frames}, engine {}\n",
        summary.run.name, summary.engine
    ))?;
    terminal::print(format_args!("{}\n", table::scores(summary, &fresh)))?;
    terminal::paragraphs(&verdict::sentences(summary))?;
    terminal::print(format_args!("\nPlot and tables: {}", folder.join(names::PLOT).display()))
}
