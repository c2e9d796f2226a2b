use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use super::options::ModelOptions;
use super::race_options::LapArgs;
use super::score::{print_coaching, report, score};
use super::terminal::{self, Progress};
use crate::metrics::summary::{RunInfo, Summary};
use crate::output::{table, verdict};
use crate::results::{location, names};
use crate::run::{Job, LapMode, League, Outcome, ResultsFolder};
use crate::source::{Source, archive};
use crate::{Error, count, files};

/// Race a checkpoint, a run, or several models against each other
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  drceval drive --model my-run --track reinvent_base
  drceval drive --model mine.tar.gz --model yours.tar.gz --track bean --direction both
  drceval drive --model my-run/model_15.pb --track garage.npy --traces")]
pub(super) struct Args {
    /// A .pb or .onnx file, a run's folder, a .tar.gz or a folder of them, or s3://BUCKET/PREFIX. May be repeated
    #[arg(long, value_name = "PATH", required = true)]
    model: Vec<PathBuf>,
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

pub(super) fn run(args: Args) -> Result<()> {
    let job = Job {
        stills: false,
        same_run: args.same_run,
        laps: args.laps.options(LapMode::Required),
        ..args.options.job()?
    };
    let models: Vec<PathBuf> = args.model.iter().flat_map(|path| entries(path, &args.options)).collect();
    let named = Vec::from_iter(models.iter().map(|path| files::name(path)));
    let (outcome, unread) = match &models[..] {
        [only] => (score(job, &args.options.open(only)?, args.out.as_deref())?.0, 0),
        _ => race_league(&args, &job, &models)?,
    };
    let raced = outcome
        .summary
        .iter()
        .filter(|summary| summary.race.is_some())
        .map(|summary| summary.checkpoints.len())
        .sum::<usize>();
    report(&outcome, raced + outcome.failed.len(), args.json, |summary| {
        print_leaderboard(summary, &named, &outcome.folder)
    })?;
    if unread > 0 {
        bail!("{} could not be read", count(unread, "model"));
    } else if raced == 0 {
        bail!("{}: no checkpoint is left to drive", args.model[0].display());
    }
    Ok(())
}

/// Also gives the number of `models` that could not be read at all.
fn race_league(args: &Args, job: &Job, models: &[PathBuf]) -> Result<(Outcome, usize)> {
    let folders = args.model.iter().filter(|path| path.is_dir()).map(|path| args.options.open(path));
    let folders: Vec<Source> = folders.collect::<Result<_, _>>()?;
    let out = args.out.clone().unwrap_or_else(|| location::default_parent(folders.first(), None).join(RunInfo::LEAGUE));
    folders.iter().try_for_each(|source| location::refuse_misplaced(&out, source, &job.labels))?;
    let (mut league, mut unread) = (League::default(), 0);
    for source in models.iter().map(|path| args.options.open(path)) {
        source.iter().try_for_each(|source| location::refuse_misplaced(&out, source, &job.labels))?;
        if let Err(error) = source.and_then(|source| league.enter(source, job.description.as_ref())) {
            terminal::error(error);
            unread += 1;
        }
    }
    Ok((league.publish(job, &mut ResultsFolder::open(&out)?, &Progress::new())?, unread))
}

fn print_leaderboard(summary: &Summary, named: &[String], folder: &Path) -> Result<()> {
    if summary.race.is_none() {
        return Ok(());
    }
    terminal::print(format_args!("{}\n", table::leaderboard(summary, named)))?;
    terminal::paragraphs(&verdict::laps(summary))?;
    print_coaching(summary)?;
    terminal::print(format_args!("\nLaps, maps and a replay: {}", folder.join(names::LAPS).display()))?;
    verdict::next_commands(summary, folder).iter().try_for_each(terminal::print)
}
