use std::path::PathBuf;

use anyhow::Result;

use super::options::{ModelOptions, PickOptions};
use super::terminal;
use crate::frames::quoted;
use crate::run::WholeCheckpoint;

/// Write the pick as a whole model folder, to submit, evaluate or train from
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  drceval export --model drceval-results/my-run --out pick
  drceval export --model my-run --checkpoint 48 --out step-48")]
pub(crate) struct Args {
    /// A results folder, or a run
    #[arg(long, value_name = "PATH")]
    model: PathBuf,
    #[command(flatten)]
    pick: PickOptions,
    /// A new or empty folder
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    #[command(flatten)]
    options: ModelOptions,
}

pub(crate) fn run(args: Args) -> Result<()> {
    let open = |path: &_| crate::source::Source::open_whole(path, &args.options.s3(path));
    let found = WholeCheckpoint::find(&args.model, args.pick.checkpoint, args.options.description()?.as_ref(), &open)?;
    let found = found.at_speed(args.pick.speed);
    found.write(&args.out)?;
    found.notes.iter().for_each(terminal::note);
    if let lacking @ [_, ..] = &found.lacks()[..] {
        terminal::note(format_args!(
            "It lacks {}. It can be evaluated and trained from, but add those before you upload it.",
            lacking.join(", ")
        ));
    }
    let step = crate::source::step_of(&found.name).unwrap_or_default();
    // dr-increment-training raises the last number, which must not be the step.
    let prefix =
        format!("{}-step{step}-1", found.run_name).replace(|letter: char| !letter.is_ascii_alphanumeric(), "-");
    let out = quoted(&std::path::Path::new(".").join(&args.out));
    terminal::print(format_args!(
        "Exported {} to {out}.

DeepRacer on AWS: choose Import Model, and then that folder.

DeepRacer-for-Cloud: copy it to a new prefix,
  aws $DR_LOCAL_PROFILE_ENDPOINT_URL s3 sync {out} s3://$DR_LOCAL_S3_BUCKET/{prefix}
To evaluate or upload it, set DR_LOCAL_S3_MODEL_PREFIX={prefix} in run.env:
  dr-update && dr-start-evaluation
  dr-update && dr-upload-model
To train from it, set that too, and put its model_metadata.json in custom_files/:
  dr-update && dr-increment-training && dr-upload-custom-files && dr-start-training",
        found.name
    ))
}
