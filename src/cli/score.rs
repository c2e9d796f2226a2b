use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use drceval::count;
use drceval::metrics::curve::Curve;
use drceval::metrics::summary::Summary;
use drceval::output::publish::{Publisher, summary_json};
use drceval::output::{table, verdict};
use drceval::run::{ResultsFolder, Session, names, refuse_inside_model};
use drceval::source::{Checkpoint, Run, Source};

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
    let run = source.find_run()?;
    let mut session = Session::new(job, results_folder(args.scoring.out.as_deref(), &source, &run)?);
    let outcome = session.score(&source, &run, &Progress::new())?;

    outcome.failed.iter().for_each(|(_, error)| terminal::error(error));
    if let Some(summary) = &outcome.summary {
        Publisher::default().publish(&session, summary)?;
        summary.notes.iter().chain(&outcome.notes).for_each(terminal::note);
        if args.json {
            let mut json = Vec::new();
            summary_json(summary, &mut json)?;
            terminal::print_raw(&json)?;
        } else {
            print_verdict(summary, &outcome.scored, session.folder())?;
        }
        let plot = session.folder().join(names::PLOT);
        if args.open && open::that_detached(&plot).is_err() {
            terminal::note(format_args!("No picture viewer was found. The plot is {}.", plot.display()));
        }
    }
    match outcome.failed.len() {
        0 => Ok(()),
        failed => bail!("{failed} of {} could not be scored", count(run.checkpoints.len(), "checkpoint")),
    }
}

pub fn results_folder(out: Option<&Path>, source: &Source, run: &Run) -> Result<ResultsFolder> {
    match out {
        Some(out) => named_folder(out, source),
        None => Ok(ResultsFolder::open(&ResultsFolder::default_path(source, run))?),
    }
}

pub fn named_folder(out: &Path, source: &Source) -> Result<ResultsFolder> {
    refuse_inside_model(source, out)?;
    Ok(ResultsFolder::open(out)?)
}

pub fn print_verdict(summary: &Summary, scored: &[Checkpoint], folder: &Path) -> Result<()> {
    let fresh: Vec<String> = scored.iter().map(Checkpoint::name).collect();
    let earlier = match summary.checkpoints.len() - fresh.len() {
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
