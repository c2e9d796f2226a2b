//! Options that several commands share.

use std::path::{Path, PathBuf};

use crate::files::variable;
use crate::frames::{Labels, builtin};
use crate::metrics::Settings;
use crate::metrics::curve::Curve;
use crate::model::Model;
use crate::model::dialect::Description;
use crate::model::engine::Engine;
use crate::policy::STRAIGHT_WITHIN_DEG;
use crate::results::laps_elsewhere;
use crate::run::{Job, LapMode};
use crate::source::{S3Options, Source, step_of};
use anyhow::{Result, bail};
use clap::{Args, ValueEnum};

use super::race_options::LapArgs;
use super::terminal;
use super::values::{at_least_one, within};

/// How to reach a model, and what its outputs mean.
#[derive(Args)]
#[command(next_help_heading = "Model")]
pub(super) struct ModelOptions {
    /// A model_metadata.json or policy.json [default: the one with the model]
    #[arg(long, value_name = "FILE")]
    metadata: Option<PathBuf>,
    /// Each output's steering angle in degrees, left positive, in place of metadata
    #[arg(long, value_name = "-30,0,30", value_delimiter = ',', allow_hyphen_values = true, conflicts_with = "metadata", value_parser = within(-180.0..=180.0))]
    steering_angles: Vec<f64>,
    /// An angle under this many degrees either way is STRAIGHT [default: 5, or enough for the smallest angles]
    #[arg(long, value_name = "DEGREES", value_parser = within(0.0..=90.0))]
    straight_within: Option<f64>,
    /// The S3 server, such as http://localhost:9000 for MinIO
    #[arg(long, value_name = "URL")]
    endpoint: Option<String>,
    /// The AWS profile whose keys to use
    #[arg(long, value_name = "NAME")]
    profile: Option<String>,
    /// Get keys from this EC2 instance's role
    #[arg(long, conflicts_with = "profile")]
    instance_role: bool,
}

// Which checkpoint to take, and at what speed. A doc comment here would become each command's help.
#[derive(clap::Args)]
pub(super) struct PickOptions {
    /// This step in place of the pick
    #[arg(long, value_name = "STEP")]
    pub checkpoint: Option<u64>,
    /// Multiply every speed in the metadata [default: the factor that the pick won at]
    #[arg(long, value_name = "FACTOR", value_parser = super::values::within(0.1..=4.0))]
    pub speed: Option<f64>,
}

impl ModelOptions {
    pub(super) fn straight_within(&self, model: &Model) -> Result<f64> {
        let (within_deg, adapt) = (self.straight_within.unwrap_or(STRAIGHT_WITHIN_DEG), self.straight_within.is_none());
        Ok(model.binding.spec.straight_within(within_deg, adapt).map_err(|problem| model.blame(problem))?)
    }

    /// With the built-in frames, and what these options say.
    pub(super) fn job(&self) -> Result<Job> {
        let straight_within_deg = self.straight_within.unwrap_or(STRAIGHT_WITHIN_DEG);
        Ok(Job {
            description: self.description()?,
            adapt_straight: self.straight_within.is_none(),
            settings: Settings { straight_within_deg, ..Settings::default() },
            ..Job::new(labels(None)?)
        })
    }

    pub(super) fn description(&self) -> Result<Option<Description>> {
        Ok(match (&self.metadata, &self.steering_angles[..]) {
            (Some(path), _) => Some(Description::read(path)?),
            (None, []) => None,
            (None, angles) => Some(Description::from_steering_angles(angles)?),
        })
    }

    pub(crate) fn open(&self, model: &Path) -> crate::Result<Source> {
        Source::open(model, &self.s3(model))
    }

    /// DeepRacer-for-Cloud's variables supply the server and keys for its own bucket.
    pub(super) fn s3(&self, model: &Path) -> S3Options {
        let mut s3 = S3Options {
            endpoint: self.endpoint.clone(),
            profile: self.profile.clone(),
            instance_role: self.instance_role,
            ..Default::default()
        };
        if variable("DR_LOCAL_S3_BUCKET").is_some_and(|bucket| model.starts_with(format!("s3://{bucket}"))) {
            s3.endpoint = s3.endpoint.or(variable("DR_LOCAL_S3_ENDPOINT_URL"));
            s3.region = variable("DR_AWS_APP_REGION");
            if s3.profile.is_none() && !s3.instance_role {
                s3.instance_role = variable("DR_LOCAL_S3_AUTH_MODE").as_deref() == Some("role");
                s3.keys = variable("DR_LOCAL_ACCESS_KEY_ID").zip(variable("DR_LOCAL_SECRET_ACCESS_KEY"));
                s3.profile = if s3.instance_role { None } else { variable("DR_LOCAL_S3_PROFILE") };
            }
        }
        s3
    }
}

#[derive(Clone, Copy, ValueEnum)]
enum EngineName {
    /// The built-in engine, or ONNX Runtime for a model that only it can run
    Auto,
    /// ONNX Runtime, from ORT_DYLIB_PATH or the system's libraries
    Ort,
    /// The built-in engine
    Rten,
}

#[derive(Args)]
pub(super) struct EngineOption {
    /// What runs the network
    #[arg(long, value_enum, default_value = "auto")]
    engine: EngineName,
}

impl EngineOption {
    pub(super) fn choose(&self) -> Result<Engine> {
        Ok(match self.engine {
            EngineName::Ort => Engine::ort()?,
            EngineName::Rten => Engine::Rten,
            EngineName::Auto => Engine::Auto,
        })
    }
}

pub(super) fn labels(path: Option<&Path>) -> Result<Labels> {
    Ok(path.map_or_else(|| Ok(builtin::labels(builtin::FRAMES_PER_LOOK)), Labels::read)?)
}

/// What `score` and `watch` have in common.
#[derive(Args)]
pub(super) struct ScoringOptions {
    /// A CSV of image,label, or a folder with left/, straight/ and right/ [default: the built-in frames]
    #[arg(long, value_name = "PATH")]
    labels: Option<PathBuf>,
    /// The results folder, which is added to [default: drceval-results/RUN]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Also score under changed light, blur, noise and a mirror. The frames may then be unlabelled
    #[arg(long)]
    stress: bool,
    /// Join these checkpoints to the saved run, where drceval can't tell that they belong to it
    #[arg(long)]
    same_run: bool,
    /// How many checkpoints confirm a crossover [default: 3], or with --until plateau, a plateau
    #[arg(long, value_name = "N", value_parser = at_least_one)]
    pub patience: Option<usize>,
    /// The accelerate head's weight in the loss
    #[arg(long, value_name = "λ", default_value_t = Settings::default().lambda, value_parser = within(0.0..=1000.0))]
    lambda: f64,
    /// Drive laps too [default, except for score with --labels]
    #[arg(long)]
    laps: bool,
    /// Judge by still frames alone
    #[arg(long, conflicts_with_all = ["laps", "track", "direction", "starts", "budget", "car", "penalty", "traces", "reward", "race", "speed", "physical", "boxes", "bots"])]
    no_laps: bool,
    #[command(flatten)]
    engine: EngineOption,
    #[command(flatten)]
    race: LapArgs,
    #[command(flatten)]
    pub model: ModelOptions,
}

impl ScoringOptions {
    /// `with_labels` is what happens to laps if `--labels` is given, and nothing is said of them.
    pub(super) fn job(&self, with_labels: LapMode) -> Result<Job> {
        let labels = labels(self.labels.as_deref())?;
        if !labels.is_labelled() && !self.stress {
            bail!(
                "{}: has frames but no labels; label them with `drceval label {}`, or add --stress, which needs none",
                labels.name(),
                crate::frames::quoted(labels.name().as_ref())
            );
        }
        let job = self.model.job()?;
        let settings =
            Settings { patience: self.patience.unwrap_or(job.settings.patience), lambda: self.lambda, ..job.settings };
        let mode = match () {
            () if self.no_laps => LapMode::Off,
            () if self.laps || self.race.are_given() => LapMode::Required,
            () if self.labels.is_some() => with_labels,
            () => LapMode::IfPossible,
        };
        let (laps, engine) = (self.race.options(mode), self.engine.choose()?);
        Ok(Job { labels, laps, engine, settings, stress: self.stress, same_run: self.same_run, ..job })
    }
}

/// What `plot` and `report` have in common.
#[derive(Args)]
pub(super) struct DrivingOption {
    /// Driving results to draw beside the scores: a CSV by step, or the simulator's evaluation JSON or sim-trace as
    /// STEP=FILE,STEP=FILE. With several runs, give one for each, in order
    #[arg(long, value_name = "FILE")]
    driving: Vec<PathBuf>,
}

/// The files that one `--driving` names, each with any step given for it.
fn driving_files(value: &Path) -> Vec<(Option<u64>, &Path)> {
    let with_step =
        |text| str::split_once(text, '=').and_then(|(step, path)| Some((Some(step_of(step)?), Path::new(path))));
    let listed = value.to_str().filter(|_| !value.exists()).and_then(|text| text.split(',').map(with_step).collect());
    listed.unwrap_or(vec![(None, value)])
}

impl DrivingOption {
    /// Attaches the driving results, and makes the runs' names differ.
    pub(super) fn prepare(&self, curves: &mut [Curve], paths: &[PathBuf]) -> Result<()> {
        if !self.driving.is_empty() && self.driving.len() != curves.len() && curves.len() > 1 {
            super::wrong_usage("give --driving once for each run, in the same order");
        }
        let each = (self.driving.len() / curves.len()).max(1);
        for (curve, values) in curves.iter_mut().zip(self.driving.chunks(each)) {
            let (path, steps) = (&values[0], Vec::from_iter(curve.rows.iter().filter_map(|row| row.step)));
            let driving =
                laps_elsewhere::read(&Vec::from_iter(values.iter().flat_map(|value| driving_files(value))), &steps)?;
            driving.notes().iter().filter(|_| !driving.points.is_empty()).for_each(terminal::note);
            curve.driving = Some(driving);
            if curve.correlations().is_empty() {
                bail!(
                    "{}: none of its steps was scored in {}; check that it belongs to that run",
                    path.display(),
                    curve.name
                );
            }
        }
        let names: Vec<String> = curves.iter().map(|curve| curve.name.clone()).collect();
        for (curve, path) in curves.iter_mut().zip(paths) {
            if names.iter().filter(|&name| *name == curve.name).count() > 1 {
                let parts: Vec<_> = path.iter().map(|part| part.to_string_lossy()).collect();
                curve.name = format!("{} ({})", curve.name, parts[parts.len().saturating_sub(2)..].join("/"));
            }
        }
        Ok(())
    }
}
