//! The command line: a file for each command. This is the only code that prints or exits.

mod drive;
mod explain;
mod export;
mod frames;
mod import;
mod inspect;
mod label;
mod options;
mod package;
mod plot;
mod race_options;
mod report;
mod score;
mod terminal;
mod tracks;
mod train;
mod values;
mod watch;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

const EXAMPLES: &str = "\
Examples:
  drceval score --model my-run                      Race every checkpoint, and recommend one
  drceval score --model my-run --labels eval.csv    Score them on your own frames
  drceval drive --model my-run --track bean         A leaderboard for one track
  drceval watch --model s3://bucket/prefix          Score each checkpoint while it trains
  drceval export --model drceval-results/my-run --out pick
  drceval report drceval-results/my-run --out report.html

Exit status: 0 done, 1 bad input or some checkpoint not scored, 2 wrong usage.";

/// Tells you which DeepRacer checkpoint to put on the car, and when to stop training
#[derive(Parser)]
#[command(name = "drceval", version, after_help = EXAMPLES, max_term_width = 110)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Score(score::Args),
    Drive(drive::Args),
    Watch(watch::Args),
    Plot(plot::Args),
    Report(report::Args),
    Explain(explain::Args),
    Inspect(inspect::Args),
    Export(export::Args),
    Package(package::Args),
    Tracks(tracks::Args),
    Import(import::Args),
    Label(label::Args),
    Frames(frames::Args),
    Train(train::Args),
    /// Print a shell's completion script
    #[command(after_help = "Example:\n  drceval completions bash > ~/.local/share/bash-completion/completions/drceval")]
    Completions {
        shell: clap_complete::Shell,
    },
}

pub fn main() -> ExitCode {
    // An engine's panic on a malformed graph is caught, and reported with the file's name.
    let report_panic = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if !panic.location().is_some_and(|place| crate::model::engine::is_runtime_panic(place.file())) {
            report_panic(panic);
        }
    }));

    let result = match Cli::parse().command {
        Command::Score(args) => score::run(args),
        Command::Drive(args) => drive::run(args),
        Command::Watch(args) => watch::run(args),
        Command::Plot(args) => plot::run(args),
        Command::Report(args) => report::run(args),
        Command::Explain(args) => explain::run(args),
        Command::Inspect(args) => inspect::run(args),
        Command::Export(args) => export::run(args),
        Command::Package(args) => package::run(args),
        Command::Tracks(args) => tracks::run(args),
        Command::Import(args) => import::run(args),
        Command::Label(args) => label::run(args),
        Command::Frames(args) => frames::run(args),
        Command::Train(args) => train::run(args),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "drceval", &mut script);
            terminal::print_raw(&script)
        }
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            terminal::error(&error);
            ExitCode::FAILURE
        }
    }
}

/// Exits with status 2, as for any other wrong usage.
fn wrong_usage(message: &str) -> ! {
    Cli::command().error(clap::error::ErrorKind::MissingRequiredArgument, message).exit()
}
