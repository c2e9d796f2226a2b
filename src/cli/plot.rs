use std::path::PathBuf;

use crate::metrics::curve::{Curve, frames_differ};
use crate::output::{plot, score_text, table, verdict};
use crate::results::read_back;
use anyhow::{Result, bail};
use serde_json::json;

use super::options::DrivingOption;
use super::terminal;
use super::values::at_least_one;

/// Draw one run, or several together
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  drceval plot drceval-results/* --out runs.png
  drceval plot drceval-results/my-run --driving laps.csv --out my-run.svg")]
pub(super) struct Args {
    /// Results folders, or CSVs with step, confidence and accuracy
    #[arg(required = true, value_name = "RESULTS")]
    results: Vec<PathBuf>,
    /// A .png or .svg file [default: runs.png, or none with --json]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Print each run's crossover as JSON
    #[arg(long)]
    json: bool,
    /// How many checkpoints in a row confirm a crossover [default: as scored, or 3]
    #[arg(long, value_name = "N", value_parser = at_least_one)]
    patience: Option<usize>,
    #[command(flatten)]
    driving: DrivingOption,
}

pub(super) fn run(args: Args) -> Result<()> {
    if args.results.len() > plot::MAX_RUNS {
        bail!(
            "{} runs are over the limit of {} for one picture; plot fewer at a time",
            args.results.len(),
            plot::MAX_RUNS
        );
    }
    let mut curves: Vec<Curve> =
        args.results.iter().map(|path| read_back::read_curve(path, args.patience)).collect::<Result<_, _>>()?;
    args.driving.prepare(&mut curves, &args.results)?;
    if frames_differ(&curves) {
        terminal::note("These runs were scored on different frames, so compare them with care.");
    }
    let out = args.out.or((!args.json).then(default_out));
    if let Some(out) = &out {
        plot::runs(&curves, plot::WIDE).save(out)?;
    }
    if args.json {
        let run = |curve: &Curve| json!({ "name": curve.name, "crossover": curve.crossover, "driving": curve.driving, "correlations": curve.correlations() });
        return terminal::print(format_args!("{:#}", json!({ "runs": curves.iter().map(run).collect::<Vec<_>>() })));
    }
    for curve in &curves {
        terminal::print(format_args!("{}: {}", curve.name, verdict::crossover(curve.crossover, curve.patience)))?;
        if let Some(driving) = &curve.driving {
            let header = [
                "score".into(),
                "checkpoints".into(),
                format!("Spearman with {}", driving.measure),
                "95% interval".into(),
            ];
            let rows = curve.correlations().into_iter().map(|found| {
                let interval = found.interval.map_or("–".into(), |[low, high]| format!("{low:.2} to {high:.2}"));
                vec![found.score.into(), found.checkpoints.to_string(), score_text(found.spearman), interval]
            });
            terminal::print(format_args!("\n{}\n", table::aligned(header.into(), rows)))?;
        }
    }
    out.map_or(Ok(()), |out| terminal::print(format_args!("Plot: {}", out.display())))
}

/// `runs.png`, or a numbered name if that is someone else's picture.
fn default_out() -> PathBuf {
    let names = std::iter::once("runs.png".into()).chain((2..).map(|number| format!("runs-{number}.png")));
    names.map(PathBuf::from).find(|path| !path.exists() || crate::files::is_our_picture(path)).unwrap_or_default()
}
