#[cfg(feature = "train")]
mod study;

use std::path::PathBuf;

#[cfg(feature = "train")]
pub(super) use self::study::run;
use super::values::{at_least_one, within};

/// Clone a policy from labelled frames, writing an ONNX checkpoint every epoch
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  drceval train --labels mine/labels.csv yours/labels.csv --out policy
  drceval train --labels recording/labels.csv --sizes 1000,4000,18000 --out study

Needs a build with the train feature: cargo install --path . --features train")]
pub(super) struct Args {
    /// One or more recordings: CSVs with image,episode,steer,accelerate. Plain labels train a steer-only policy
    #[arg(long, value_name = "PATH", required = true, num_args = 1..)]
    labels: Vec<PathBuf>,
    /// A new or empty folder
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = at_least_one, help = "Passes over the examples")]
    epochs: usize,
    /// The peak rate [default: found by a sweep]
    #[arg(long, value_name = "RATE", value_parser = within(1e-9..=1e9))]
    learning_rate: Option<f64>,
    /// Train on at most this many examples
    #[arg(long, value_name = "N", value_parser = at_least_one)]
    examples: Option<usize>,
    /// Train once for each of these numbers of examples, and plot validation scores against them
    #[arg(long, value_name = "N,N…", value_delimiter = ',', value_parser = at_least_one, conflicts_with = "examples")]
    sizes: Vec<usize>,
    /// Validate on this recording [default: some of the episodes in --labels]
    #[arg(long, value_name = "PATH")]
    validation: Option<PathBuf>,
    /// The share of episodes held out for validation
    #[arg(long, value_name = "SHARE", default_value_t = 0.15, value_parser = within(0.01..=0.9), conflicts_with = "validation")]
    validation_share: f64,
    /// The network's picture size [default: the frames' own, shrunk to fit 160x120]
    #[arg(long, value_name = "WxH", value_parser = size)]
    size: Option<(usize, usize)>,
    /// Frames in a stack [default: 5 for recordings, otherwise 1]
    #[arg(long, value_name = "N", value_parser = at_least_one)]
    history: Option<usize>,
    /// Examples in a batch
    #[arg(long, value_name = "N", default_value_t = 32, value_parser = clap::value_parser!(u16).range(2..=1024))]
    batch: u16,
    /// The width of each head's hidden layer
    #[arg(long, value_name = "N", default_value_t = 32, value_parser = clap::value_parser!(u16).range(1..=4096))]
    hidden: u16,
    /// The accelerate head's weight in the loss
    #[arg(long, value_name = "λ", default_value_t = 1.0, value_parser = within(0.0..=1000.0))]
    lambda: f64,
    /// Chooses the first weights, the split and the order of examples
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
}

fn size(text: &str) -> Result<(usize, usize), String> {
    let (width, height) = text.split_once(['x', 'X', '×']).ok_or("write it like 96x96")?;
    Ok((at_least_one(width)?, at_least_one(height)?))
}

#[cfg(not(feature = "train"))]
pub(super) fn run(_: Args) -> anyhow::Result<()> {
    anyhow::bail!("this build can't train; in drceval's source folder, run: cargo install --path . --features train")
}
