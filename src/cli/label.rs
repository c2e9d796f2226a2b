use std::path::PathBuf;

use anyhow::Result;

use super::terminal;
use crate::label::Desk;

/// Label frames by keyboard, in your browser
#[derive(clap::Args)]
#[command(after_help = "Example:\n  drceval label my-floor")]
pub(super) struct Args {
    /// A folder of frames, or its CSV of labels
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// The port to serve the page on, for this machine alone [default: any that is free]
    #[arg(long, value_name = "N")]
    port: Option<u16>,
    /// Only print the page's address
    #[arg(long)]
    no_open: bool,
}

pub(super) fn run(args: Args) -> Result<()> {
    let desk = Desk::open(&args.folder, args.port.unwrap_or(0))?;
    terminal::print(format_args!("Label at {}", desk.address()))?;
    terminal::print(format_args!("Each key is saved to {}. Press Ctrl-C here to stop.", desk.table().display()))?;
    if !args.no_open && open::that_detached(desk.address()).is_err() {
        terminal::note("No browser was found, so open that address yourself.");
    }
    desk.serve();
    Ok(())
}
