//! Trains one run, or one for each training-set size, and writes their files.

use std::path::Path;

use crate::files::{self, Durability};
use crate::frames::{Labels, Origin};
use crate::output::csv::{self, fields};
use crate::output::plot;
use crate::policy::Axis;
use crate::run::Observer;
use crate::train::{Dataset, Epoch, Options, Split, Trainer};
use anyhow::{Result, bail};
use serde_json::{Map, Value, json};

use super::Args;
use crate::cli::terminal::{self, Progress};

const VALIDATION: &str = "validation.csv";

pub(crate) fn run(args: Args) -> Result<()> {
    let out = &args.out;
    if std::fs::read_dir(out).is_ok_and(|mut entries| entries.next().is_some()) {
        bail!("{}: already has files in it, and a run is never overwritten; choose a new folder", out.display());
    }
    let recordings =
        args.labels.iter().chain(&args.validation).map(|path| Labels::read(path)).collect::<Result<Vec<_>, _>>()?;
    recordings.iter().flat_map(|labels| &labels.notes).for_each(terminal::note);
    let data = Dataset::pool(recordings, args.size, args.history)?;
    let split = data.split(args.validation_share, args.validation.as_ref().map(|_| args.labels.len()), args.seed)?;
    let first =
        |examples: usize| Split { training: split.training.iter().copied().take(examples).collect(), ..split.clone() };

    let mut sizes = args.sizes.clone();
    sizes.sort_unstable();
    sizes.dedup();
    if let Some(largest) = sizes.last().filter(|&&largest| largest > split.training.len()) {
        bail!(
            "--sizes asks for {largest} examples, but only {} are left after validation; record more",
            split.training.len()
        );
    }
    claim(out)?;
    write_validation(&out.join(VALIDATION), &data, &split)?;
    if sizes.is_empty() {
        train(&args, &data, first(args.examples.unwrap_or(usize::MAX)), out)?;
        return terminal::print(format_args!(
            "Next: drceval score --model {} --labels {}",
            out.display(),
            out.join(VALIDATION).display()
        ));
    }

    let (mut rows, mut points) = (Vec::new(), Vec::new());
    for examples in sizes {
        let epochs = train(&args, &data, first(examples), &out.join(format!("size-{examples}")))?;
        let Some(best) = epochs.iter().min_by(|a, b| a.validation_loss.total_cmp(&b.validation_loss)) else { continue };
        rows.push(fields(json!({ "examples": examples })).into_iter().chain(fields(best)).collect());
        points.push((examples, best.validation_loss, best.validation_accuracy));
        write_csv(&out.join("sizes.csv"), rows.iter().cloned())?;
        plot::sizes(&points).save(&out.join("sizes.png"))?;
    }
    terminal::print(format_args!(
        "Each size at its lowest validation loss: {} and sizes.png",
        out.join("sizes.csv").display()
    ))
}

fn write_csv(path: &Path, rows: impl Iterator<Item = Map<String, Value>> + Clone) -> crate::Result<()> {
    files::write_with(path, Durability::Synced, |file| csv::write(file, rows, &[]))
}

/// Of two trainers started on one folder, only one gets past this.
fn claim(out: &Path) -> Result<()> {
    let claimed = std::fs::create_dir_all(out).and_then(|()| std::fs::File::create_new(out.join(".ready")));
    claimed
        .map(drop)
        .map_err(|cause| anyhow::anyhow!("can't start a run in {}: {cause}; choose another folder", out.display()))
}

fn train(args: &Args, data: &Dataset, split: Split, out: &Path) -> Result<Vec<Epoch>> {
    let result = fit(args, data, split, out);
    // As with DeepRacer's trainer, this tells `watch` that the run is over, however it ended.
    files::write(&out.join(".finished"), b"")?;
    result
}

fn fit(args: &Args, data: &Dataset, split: Split, out: &Path) -> Result<Vec<Epoch>> {
    let examples = split.training.len();
    terminal::note(format_args!("Training on {examples} examples, and validating on {}.", split.validation.len()));
    let options = Options {
        epochs: args.epochs,
        batch: args.batch.into(),
        hidden: args.hidden.into(),
        lambda: args.lambda,
        seed: args.seed,
    };
    let mut trainer = Trainer::new(data, split, options);
    let progress = Progress::new();
    let rate = match args.learning_rate {
        Some(rate) => rate,
        None => {
            progress.begin(trainer.sweep_length());
            let sweep = trainer.find_rate(|done| progress.advance(done))?;
            progress.clear();
            plot::learning_rate(&sweep.losses, sweep.chosen).save(&out.join("learning-rate.png"))?;
            terminal::print(format_args!("learning rate {:.1e}, where the loss fell most steeply", sweep.chosen))?;
            sweep.chosen
        }
    };

    let mut epochs = Vec::new();

    for _ in 0..args.epochs {
        progress.begin(examples);
        let epoch = trainer.epoch(rate, |done| progress.advance(done))?;
        progress.clear();
        let (path, onnx) = (out.join(format!("model_{}.onnx", epoch.epoch)), trainer.checkpoint());
        files::write_with(&path, Durability::Synced, |file| std::io::Write::write_all(file, &onnx))?;
        terminal::print(format_args!(
            "epoch {}/{}  loss {:.3}  validation loss {:.3}  accuracy {:.3}  balanced {:.3}",
            epoch.epoch,
            args.epochs,
            epoch.training_loss,
            epoch.validation_loss,
            epoch.validation_accuracy,
            epoch.validation_balanced_accuracy
        ))?;
        epochs.push(epoch);
        write_csv(&out.join("training.csv"), epochs.iter().map(fields))?;
    }
    Ok(epochs)
}

/// The held-out frames as labels that `score` reads.
fn write_validation(path: &Path, data: &Dataset, split: &Split) -> Result<()> {
    let unit_of = data.unit_of();
    let row = |at: &usize| {
        let sample = &data.samples()[*at];
        let image = match &sample.origin {
            Origin::File(path) => path.display().to_string(),
            Origin::Builtin(_) => sample.image.clone(),
        };
        let name = |axis: Axis| sample.label(axis).map(|level| axis.name(level));
        let (steer, accelerate) = (name(Axis::Steer), name(Axis::Accelerate));
        fields(
            json!({ "image": image, "episode": sample.episode.as_ref().map(|_| unit_of[at]), "steer": steer, "accelerate": accelerate, "group": sample.group }),
        )
    };
    Ok(write_csv(path, split.validation.iter().map(row))?)
}
