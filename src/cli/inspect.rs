use std::path::PathBuf;

use crate::count;
use crate::model::dialect::Form;
use crate::model::dialect::metadata::Sensor;
use crate::model::{Descriptions, Model};
use crate::policy::{ActionSpace, Axis, Head, Level, Squash};
use crate::source::Run;
use anyhow::Result;

use super::options::ModelOptions;
use super::terminal;

/// Say what a model is: its sensors, its actions and their directions, and its checkpoints
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  drceval inspect my-run\n  drceval inspect model.tar.gz")]
pub(super) struct Args {
    /// A .pb or .onnx file, a run's folder, a .tar.gz, or s3://BUCKET/PREFIX
    path: PathBuf,
    #[command(flatten)]
    options: ModelOptions,
}

pub(super) fn run(args: Args) -> Result<()> {
    let source = args.options.open(&args.path)?;
    let run = source.find_run()?;
    run.notes.iter().for_each(terminal::note);
    line("Run", format!("{} ({})", run.name, source.locate(&run.folder)))?;
    line("Checkpoints", checkpoints(&run))?;

    // The newest may still be being written, so the one before it is as good a witness.
    let descriptions = Descriptions::find(&source, &run, args.options.description()?.as_ref())?;
    let attempt = |from_end: usize| {
        Model::load(&source, &run.checkpoints[run.checkpoints.len().saturating_sub(from_end)], &descriptions)
    };
    let model = attempt(1).or_else(|error| attempt(2).map_err(|_| error))?;
    let Model { description, binding, .. } = &model;
    line("Described by", &description.source)?;
    let observation = &binding.spec.observation;
    let picture = format!("{}×{} grey, 0–{}", observation.width, observation.height, observation.white);
    match &description.form {
        Form::DeepRacer(metadata) => {
            let network = metadata.network.as_deref().unwrap_or("network not stated");
            line(
                "Trainer",
                format!(
                    "{}, {network}, metadata version {}",
                    if metadata.sac { "sac" } else { "clipped_ppo" },
                    metadata.version
                ),
            )?;
            let camera = if binding.camera.eyes == 2 { Sensor::Stereo } else { Sensor::Camera };
            let lidars = binding.lidars.iter().map(|input| format!(", {} ({} values)", input.sensor, input.width));
            line("Sensors", format!("{} ({picture}){}", camera.name(), lidars.collect::<String>()))?;
        }
        Form::Policy(_) => line("Input", format!("{} of {picture}", count(observation.history, "frame")))?,
    }
    let straight_within_deg = args.options.straight_within(&model)?;
    binding.spec.heads.iter().try_for_each(|head| actions(head, straight_within_deg))?;
    binding.assumptions.iter().try_for_each(|assumption| line("Assumes", assumption))
}

fn line(name: &str, text: impl std::fmt::Display) -> Result<()> {
    terminal::print(format_args!("{name:<13} {text}"))
}

fn checkpoints(run: &Run) -> String {
    let names: Vec<String> = run.checkpoints.iter().map(|checkpoint| checkpoint.name()).collect();
    let listed = match &names[..] {
        [first, _, _, _, _, .., last] => format!("{first} … {last}"),
        all => all.join(", "),
    };
    let megabytes = run.checkpoints.iter().map(|checkpoint| checkpoint.file.size).max().unwrap_or(0) as f64 / 1e6;
    format!("{}: {listed} ({megabytes:.1} MB each){}", names.len(), if run.is_finished() { ", finished" } else { "" })
}

fn actions(head: &Head, straight_within_deg: f64) -> Result<()> {
    match &head.space {
        ActionSpace::Discrete(actions) => {
            line(
                if head.axis == Axis::Steer { "Actions" } else { "Accelerate" },
                format!("{} discrete, by output number", actions.len()),
            )?;
            Level::ALL.into_iter().try_for_each(|level| {
                let members =
                    actions.iter().enumerate().filter(|(_, action)| action.level(straight_within_deg) == level);
                let members: Vec<String> =
                    members.map(|(at, action)| format!("#{at} {}", action.describe(head.axis))).collect();
                line(
                    &format!("  {}", head.axis.name(level)),
                    if members.is_empty() { "none".into() } else { members.join(", ") },
                )
            })
        }
        ActionSpace::Continuous { squash, steering_deg, speed } => {
            let squash = if *squash == Squash::Tanh { "through tanh" } else { "clamped" };
            line(
                "Actions",
                format!(
                    "continuous, {squash}: steering {}° to {}°, speed {} to {} m/s",
                    steering_deg.low, steering_deg.high, speed.low, speed.high
                ),
            )?;
            line(
                "Directions",
                format!("LEFT from +{straight_within_deg}°, RIGHT from -{straight_within_deg}°, STRAIGHT between"),
            )?;
            line("Confidence", "none, because a frozen continuous model has no probabilities")
        }
    }
}
