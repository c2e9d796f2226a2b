use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use super::laps::LapArgs;
use super::options::{ModelOptions, labels};
use super::score::{report, score};
use super::terminal::{self, Progress};
use crate::metrics::summary::{RunInfo, Summary};
use crate::output::{table, verdict};
use crate::results::{import, location, names};
use crate::run::{Job, LapMode, LapOptions, ResultsFolder, race};
use crate::source::{Source, archive};
use crate::{Error, count, files};

/// Race a checkpoint, a run, or several models against each other
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  drceval drive --model my-run --track reinvent_base
  drceval drive --model mine.tar.gz --model yours.tar.gz --track bean --direction both
  drceval drive --model my-run/model_15.pb --track garage.npy --traces")]
pub struct Args {
    /// A .pb or .onnx file, a run's folder, a .tar.gz or a folder of them, or s3://BUCKET/PREFIX. May be repeated
    #[arg(long, value_name = "PATH", required = true)]
    model: Vec<PathBuf>,
    /// Also write the simulator's sim-trace CSVs and evaluation JSON
    #[arg(long)]
    traces: bool,
    /// The results folder, which is added to [default: drceval-results/RUN, or drceval-results/race]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Print summary.json and nothing else
    #[arg(long)]
    json: bool,
    /// Join these checkpoints to the saved run, where drceval can't tell that they belong to it
    #[arg(long)]
    same_run: bool,
    #[command(flatten)]
    laps: LapArgs,
    #[command(flatten)]
    options: ModelOptions,
}

/// The archives in a folder that holds no run of its own, or else the path itself.
fn entries(path: &Path, options: &ModelOptions) -> Vec<PathBuf> {
    let is_archive = |file: &PathBuf| archive::is_archive(file) && !files::name(file).starts_with('.');
    let archives: Vec<PathBuf> = files::children(path).into_iter().filter(is_archive).collect();
    let has_no_run =
        || options.open(path).is_ok_and(|source| matches!(source.find_run(), Err(Error::NoCheckpoints { .. })));
    if archives.is_empty() {
        return vec![path.into()];
    } else if has_no_run() {
        return archives;
    }
    let (path_name, left_out) = (path.display(), count(archives.len(), "archive"));
    terminal::note(format_args!(
        "{path_name} has loose checkpoints, so its {left_out} will not race. Give each with --model."
    ));
    vec![path.into()]
}

pub fn run(args: Args) -> Result<()> {
    let job = Job {
        description: args.options.description()?,
        stills: false,
        same_run: args.same_run,
        laps: LapOptions { traces: args.traces, ..args.laps.options(LapMode::Required) },
        ..Job::new(labels(None)?)
    };
    let models: Vec<PathBuf> = args.model.iter().flat_map(|path| entries(path, &args.options)).collect();
    let (outcome, entered) = if let [only] = &models[..] {
        let source = args.options.open(only)?;
        let (outcome, listed) = score(job, &source, args.out.as_deref(), keep_frames)?;
        (outcome, listed.len())
    } else {
        let folders: Vec<Source> = args
            .model
            .iter()
            .filter(|path| path.is_dir())
            .map(|path| args.options.open(path))
            .collect::<Result<_, _>>()?;
        let out =
            args.out.clone().unwrap_or_else(|| location::default_parent(folders.first(), None).join(RunInfo::FIELD));
        folders.iter().try_for_each(|source| location::refuse_misplaced(&out, source, &job.labels))?;
        let openers: Vec<_> = models.iter().map(|path| || args.options.open(path)).collect();
        let openers: Vec<&dyn Fn() -> crate::Result<Source>> = openers.iter().map(|open| open as _).collect();
        let outcome = race(&job, &openers, ResultsFolder::open(&out)?, &Progress::new())?;
        let entered = outcome.failed.len() + outcome.summary.as_ref().map_or(0, |summary| summary.checkpoints.len());
        (outcome, entered)
    };
    if outcome.failed.is_empty()
        && outcome.unread.is_empty()
        && outcome.summary.as_ref().is_none_or(|summary| summary.race.is_none())
    {
        bail!("{}: no checkpoint is left to drive", args.model[0].display());
    }
    report(&outcome, entered, args.json, |summary| print_leaderboard(summary, &outcome.folder))
}

/// A table that has still-frame scores goes on having them.
fn keep_frames(job: &mut Job, results: &Path) {
    let Some(table) = import::read_summary(results).ok().filter(|table| table.frames.count > 0) else { return };
    if let Ok(labels) = labels(table.frames.path.as_deref().map(Path::new)) {
        (job.labels, job.settings, job.stills) = (labels, table.settings, true);
        job.adapt_straight = table.settings.straight_within_deg == crate::policy::STRAIGHT_WITHIN_DEG;
    }
}

fn print_leaderboard(summary: &Summary, folder: &Path) -> Result<()> {
    let Some(race) = &summary.race else { return Ok(()) };
    let laps = summary.checkpoints.iter().filter_map(|row| row.driven.laps).max().unwrap_or_default();
    let heading = format!("{} each on {}. A reset adds {} s.", count(laps, "lap"), race.describe(), race.penalty);
    terminal::paragraphs(&[heading, String::new()])?;
    terminal::print(format_args!("{}\n", table::leaderboard(summary)))?;
    terminal::paragraphs(&verdict::laps(summary))?;
    terminal::print(format_args!("\nLaps, maps and a replay: {}", folder.join(names::LAPS).display()))
}
