use std::path::PathBuf;

use crate::frames::builtin;
use anyhow::Result;

use super::terminal;

/// Write the built-in frames as PNG files, with eval.csv
#[derive(clap::Args)]
#[command(after_help = "Example:\n  drceval frames --out frames")]
pub struct Args {
    /// The folder to write
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Write only the first N frames of each look
    #[arg(long, value_name = "N", default_value_t = builtin::FRAMES_PER_LOOK as u64,
          value_parser = clap::value_parser!(u64).range(1..=builtin::FRAMES_PER_LOOK as u64))]
    per_look: u64,
}

pub fn run(args: Args) -> Result<()> {
    let written = builtin::write(&args.out, args.per_look as usize)?;
    let table = args.out.join("eval.csv");
    terminal::print(format_args!(
        "Wrote {written} frames of set version {}, labelled by geometry: {}",
        builtin::VERSION,
        table.display()
    ))
}
