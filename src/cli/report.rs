use std::path::PathBuf;

use crate::files;
use crate::metrics::curve::Curve;
use crate::output::html::{self, RunReport};
use crate::output::verdict;
use crate::results::read_back;
use crate::run::{Wanted, gather_evidence};
use anyhow::{Result, bail};

use super::options::{DrivingOption, EngineOption};
use super::terminal;

const MAX_RUNS: usize = 12;
/// Of the cameras in all replays, which keeps a page under 5 MB.
const MOST_VIEWS: usize = 800;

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
    /// Run this reward_function.py on the laps, with your own Python
    #[arg(long, value_name = "FILE")]
    reward: Option<PathBuf>,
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
    if args.out.exists() && !files::text(&files::read(&args.out, 512 * files::MB)?).contains(html::SIGNATURE) {
        bail!("{}: is not a report of drceval's, and would be lost; choose another name", args.out.display());
    }
    let engine = args.engine.choose()?;
    let summaries: Vec<_> = args.results.iter().map(|path| read_back::read_summary(path)).collect::<Result<_, _>>()?;
    let mut curves: Vec<Curve> = summaries.iter().map(Curve::of_summary).collect();
    args.driving.prepare(&mut curves, &args.results)?;
    let mut runs = Vec::new();
    let wanted = Wanted { engine, most_views: MOST_VIEWS / curves.len(), reward: args.reward.as_deref() };
    for ((mut summary, curve), path) in summaries.into_iter().zip(curves).zip(&args.results) {
        let evidence = gather_evidence(&read_back::folder_of(path), &mut summary, &wanted)?;
        evidence.left_out.iter().for_each(|sentence| terminal::note(format_args!("{}: {sentence}", curve.name)));
        runs.push(RunReport { summary, curve, evidence });
    }
    files::write(&args.out, html::report(&runs).as_bytes())?;

    let comparison = html::compare(&runs);
    terminal::paragraphs(&comparison.sentences)?;
    comparison.command.iter().try_for_each(terminal::print)?;
    let rewarded = || runs.iter().filter(|_| args.reward.is_some());
    rewarded().try_for_each(|run| terminal::paragraphs(&verdict::reward(&run.summary)))?;
    terminal::print(format_args!("Report: {}", args.out.display()))?;
    rewarded().try_for_each(|run| super::score::reward_problem(&run.summary))
}
