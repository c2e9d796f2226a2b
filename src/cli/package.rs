use std::path::PathBuf;

use crate::Error;
use crate::files::{self, Durability};
use crate::model::dialect::for_car;
use crate::run::WholeCheckpoint;
use crate::source::{Format, archive};
use anyhow::{Result, bail};

use super::options::{ModelOptions, PickOptions};
use super::terminal;

/// Pack the pick, or one checkpoint, for the car
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  drceval package --model drceval-results/my-run --out car.tar.gz\n  drceval package --model my-run/model_15.pb --out my-run-15.tar.gz"
)]
pub(super) struct Args {
    /// A results folder, a run, or a .pb file. The network is packed unchanged
    #[arg(long, value_name = "PATH")]
    model: PathBuf,
    #[command(flatten)]
    pick: PickOptions,
    /// The archive to write
    #[arg(long, value_name = "FILE.tar.gz")]
    out: PathBuf,
    /// Replace the archive if it exists
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    options: ModelOptions,
}

pub(super) fn run(args: Args) -> Result<()> {
    let out = args.out.display();
    if !files::name(&args.out).ends_with(".tar.gz") {
        bail!("{out}: the car takes only archives whose name ends in .tar.gz");
    }
    if let Some(stem) =
        files::name(&args.out).strip_suffix(".tar.gz").filter(|stem| stem.contains('.') || stem.is_empty())
    {
        let better = stem.replace('.', "_");
        bail!(
            "{out}: the car cuts a name at its first dot, so one model could replace another; call it {better}.tar.gz"
        );
    }
    if args.out.exists() && !args.force {
        bail!(
            "{out}: already exists, and may be the only copy of another checkpoint; choose a new name or add --force"
        );
    }
    let found =
        WholeCheckpoint::find(&args.model, args.pick.checkpoint, args.options.description()?.as_ref(), &|path| {
            args.options.open(path)
        })?;
    if Format::of(found.name.as_ref()) != Some(Format::TensorFlow) {
        bail!("{}: the car needs one of the trainer's own checkpoints; name a model_N.pb file", found.name);
    }
    let found = found.at_speed(args.pick.speed);
    found.notes.iter().for_each(terminal::note);
    let loaded = found.load()?;
    let description = &loaded.description;
    let metadata =
        for_car::metadata(description, &loaded.graph).map_err(|problem| Error::input(&description.source, problem))?;
    if metadata != description.bytes {
        terminal::note("The metadata was packed in the spelling that the car needs. Its meaning is the same.");
    }
    files::write_with(&args.out, Durability::Synced, |file| {
        archive::write_for_car(file, &loaded.files[0].1, &metadata)
    })?;
    terminal::print(format_args!("Packed {} for the car: {out}", found.name))
}
