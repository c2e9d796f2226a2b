use std::path::PathBuf;

use crate::Error;
use crate::files::{self, Durability};
use crate::model::dialect::for_car;
use crate::model::{Descriptions, Model};
use crate::source::{Format, archive};
use anyhow::{Result, bail};

use super::options::ModelOptions;
use super::terminal;

/// Pack one checkpoint for the car
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  drceval package --model drceval-results/my-run/best/model_15.pb --out my-run-15.tar.gz"
)]
pub(super) struct Args {
    /// The .pb file, which is packed unchanged
    #[arg(long, value_name = "FILE")]
    model: PathBuf,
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
    let (model, out) = (args.model.display(), args.out.display());
    if Format::of(&args.model) != Some(Format::TensorFlow) {
        bail!("{model}: the car needs one of the trainer's own checkpoints; name a model_N.pb file");
    }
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
    let source = args.options.open(&args.model)?;
    let run = source.find_run()?;
    // Loading it proves that the file is whole and that the metadata is its own.
    let loaded = Model::load(
        &source,
        &run.checkpoints[0],
        &Descriptions::find(&source, &run, args.options.description()?.as_ref())?,
    )?;
    let description = &loaded.description;
    let metadata =
        for_car::metadata(description, &loaded.graph).map_err(|problem| Error::input(&description.source, problem))?;
    if metadata != description.bytes {
        terminal::note("The metadata was packed in the spelling that the car needs. Its meaning is the same.");
    }
    files::write_with(&args.out, Durability::Synced, |file| {
        archive::write_for_car(file, &loaded.files[0].1, &metadata)
    })?;
    terminal::print(format_args!("Packed {} for the car: {out}", run.checkpoints[0].name()))
}
