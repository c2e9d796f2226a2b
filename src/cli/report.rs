use std::path::PathBuf;

use crate::files;
use crate::metrics::curve::Curve;
use crate::output::html::{self, RunReport};
use crate::results::read_back;
use crate::run::gather_evidence;
use anyhow::{Result, bail};

use super::options::{DrivingOption, EngineOption};
use super::terminal;

const MAX_RUNS: usize = 12;

/// Write one self-contained page about a run, or comparing several
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  drceval report drceval-results/my-run --out report.html
  drceval report drceval-results/slow drceval-results/fast --out compared.html")]
pub(super) struct Args {
    /// Results folders, as written by score or watch
    #[arg(required = true, value_name = "RESULTS")]
    results: Vec<PathBuf>,
    /// The page to write
    #[arg(long, value_name = "FILE.html")]
    out: PathBuf,
    #[command(flatten)]
    driving: DrivingOption,
    #[command(flatten)]
    engine: EngineOption,
}

pub(super) fn run(args: Args) -> Result<()> {
    if !files::has_extension(&args.out, &["html", "htm"]) {
        bail!("{}: the report is a web page; end its name in .html", args.out.display());
    }
    if args.results.len() > MAX_RUNS {
        bail!("{} runs are over the limit of {MAX_RUNS} for one report; use drceval plot for more", args.results.len());
    }
    let engine = args.engine.choose()?;
    let summaries: Vec<_> = args.results.iter().map(|path| read_back::read_summary(path)).collect::<Result<_, _>>()?;
    let mut curves: Vec<Curve> = summaries.iter().map(Curve::of_summary).collect();
    args.driving.prepare(&mut curves, &args.results)?;
    let runs: Vec<RunReport> = (summaries.into_iter().zip(curves).zip(&args.results))
        .map(|((summary, curve), path)| RunReport {
            evidence: gather_evidence(&read_back::folder_of(path), &summary, engine),
            summary,
            curve,
        })
        .collect();
    files::write(&args.out, html::report(&runs).as_bytes())?;

    for run in &runs {
        run.evidence
            .left_out
            .iter()
            .for_each(|sentence| terminal::note(format_args!("{}: {sentence}", run.curve.name)));
    }
    terminal::paragraphs(&html::comparisons(&runs))?;
    terminal::print(format_args!("Report: {}", args.out.display()))
}
