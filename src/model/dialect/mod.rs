//! Platform knowledge: a graph and its description go in, and a way to run it comes out.
//!
//! Nothing is guessed. Where the description and the graph disagree, that is an error.

mod deepracer;
pub mod for_car;
pub mod metadata;
pub mod policy_file;

use serde_json::Value;

use self::metadata::Metadata;
use self::policy_file::PolicyFile;
use super::Lidar;
use crate::error::Problem;
use crate::model::graph::{Ending, Graph, Port};
use crate::policy::{PolicySpec, Values};
use crate::{Error, Result, files};

/// The largest `model_metadata.json` or `policy.json`.
pub const MAX_DESCRIPTION_BYTES: u64 = 4 * files::MB;
/// The most values in one sample's input, which bounds what a description can make us allocate.
const MAX_INPUT_VALUES: usize = 1 << 22;
const MAX_FIXED_BATCH: usize = 1024;
/// Big enough to spread the cost of reading a dense layer.
const BATCH: usize = 40;
const NO_LOGITS: &str = "gives only the action that it chose or sampled, as Stable-Baselines3's guide exports it, and no \
     probabilities; export the logits of its action network instead";

/// What a model's inputs and outputs mean.
#[derive(Clone, Debug, PartialEq)]
pub struct Description {
    /// Where it came from, for messages.
    pub(crate) source: String,
    pub(crate) form: Form,
    /// The file as it was read.
    pub(crate) bytes: Vec<u8>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Form {
    DeepRacer(Metadata),
    Policy(PolicyFile),
}

impl Description {
    /// Reads a `model_metadata.json` or a `policy.json`, whichever `bytes` holds.
    pub fn parse(source: impl Into<String>, bytes: &[u8]) -> Result<Self> {
        let source = source.into();
        let parse = || {
            let json: Value = serde_json::from_str(&files::text(bytes))
                .map_err(|error| format!("is not valid JSON ({error}); fix that place, or copy the file again"))?;
            match json.get("heads") {
                Some(_) => PolicyFile::parse(&files::text(bytes)).map(Form::Policy),
                None => Metadata::parse(&json).map(Form::DeepRacer),
            }
        };
        let form = parse().map_err(|problem| Error::input(&source, problem))?;
        Ok(Self { source, form, bytes: bytes.into() })
    }

    /// Reads such a file from disk.
    pub fn read(path: &std::path::Path) -> Result<Self> {
        Self::parse(path.display().to_string(), &files::read(path, MAX_DESCRIPTION_BYTES)?)
    }

    /// Discrete actions from their steering angles in degrees, in output order.
    pub fn from_steering_angles(angles: &[f64]) -> Result<Self> {
        let actions: Vec<Value> = angles.iter().map(|angle| serde_json::json!({ "steering_angle": angle })).collect();
        Self::parse("--steering-angles", serde_json::json!({ "action_space": actions }).to_string().as_bytes())
    }

    /// The description inside an ONNX file, if it has one.
    pub(crate) fn embedded(graph: &Graph) -> Result<Option<Self>> {
        let parse = |text: &str| Self::parse("its embedded policy.json", text.as_bytes());
        graph.property(policy_file::NAME).map(parse).transpose()
    }

    /// The name that such a file usually has.
    pub(crate) fn file_name(&self) -> &'static str {
        match self.form {
            Form::DeepRacer(_) => metadata::NAME,
            Form::Policy(_) => policy_file::NAME,
        }
    }

    pub(crate) fn is_continuous(&self) -> bool {
        matches!(&self.form, Form::DeepRacer(metadata) if metadata.is_continuous())
    }

    /// Matches the description to a graph's inputs and outputs.
    #[doc(hidden)]
    pub fn bind(&self, graph: &Graph) -> Result<Binding, Problem> {
        if let Some(port) = graph.inputs().iter().find(|port| !port.float) {
            return Err(format!("its input `{}` is not float32; export it with float32 inputs", port.name));
        }
        let bound = match &self.form {
            Form::DeepRacer(metadata) => deepracer::bind(metadata, &self.source, graph),
            Form::Policy(policy) => policy.bind(&self.source, graph),
        };
        let heads = bound.iter().flat_map(|binding| &binding.outputs).map(|output| output.name.as_str());
        let used = if bound.is_ok() { &graph.cut(&[], &Vec::from_iter(heads)) } else { graph };
        let names_logits = graph.outputs().iter().any(|port| port.name.to_lowercase().contains("logit"));
        if used.gives_chosen_actions() && (bound.is_ok() || !names_logits) {
            return Err(NO_LOGITS.into());
        }
        let mut binding = bound?;
        let observation = &binding.spec.observation;
        let sizes = [observation.width, observation.height, observation.history, binding.camera.eyes];
        let camera = sizes.iter().fold(1usize, |product, &size| product.saturating_mul(size));
        let values = binding.lidars.iter().fold(camera, |sum, input| sum.saturating_add(input.width));
        let batch = binding.fixed_batch.unwrap_or(1);
        if values > MAX_INPUT_VALUES || batch > MAX_FIXED_BATCH || values * batch > 16 * MAX_INPUT_VALUES {
            return Err(format!(
                "takes batches of {batch} with {values} input values each, which is over the limit; \
                 export it with a free batch size and at most {MAX_INPUT_VALUES} values"
            ));
        }
        for (head, output) in binding.spec.heads.iter().zip(&binding.outputs) {
            let declared = graph.outputs().iter().find(|port| port.name == output.name).map(|port| &port.shape[..]);
            if let Some([_, Some(width)]) = declared {
                binding.check_width(head.width(), *width)?;
            }
        }
        binding.most_rows = binding.fixed_batch.unwrap_or((2 * MAX_INPUT_VALUES / camera.max(1)).clamp(1, BATCH));
        Ok(binding)
    }
}

/// How to feed one graph and read its answers.
#[derive(Clone, Debug)]
pub struct Binding {
    pub spec: PolicySpec,
    pub camera: CameraInput,
    pub lidars: Vec<LidarInput>,
    /// One for each head.
    pub outputs: Vec<HeadOutput>,
    pub fixed_batch: Option<usize>,
    /// How many observations go through the network together.
    pub most_rows: usize,
    /// What had to be assumed, as sentences for the user.
    pub assumptions: Vec<String>,
    /// The file or option that described the model.
    pub described_by: String,
}

impl Binding {
    /// Of the input `name`, for a batch of `rows`.
    pub fn shape_of(&self, name: &str, rows: usize) -> Vec<usize> {
        let (format, lidar) = (&self.spec.observation, self.lidars.iter().find(|lidar| lidar.name == name));
        let (height, width, channels) = (format.height, format.width, format.history * self.camera.eyes);
        match lidar {
            Some(lidar) => vec![rows, lidar.width],
            None if self.camera.channels_first => vec![rows, channels, height, width],
            None => vec![rows, height, width, channels],
        }
    }

    /// Refuses a head that the description and the network give different numbers of outputs.
    pub fn check_width(&self, described: usize, actual: usize) -> Result<(), Problem> {
        if described == actual {
            return Ok(());
        }
        Err(format!(
            "the network has {actual} outputs, but {} describes {described} actions; \
             use the metadata saved by the same training run",
            self.described_by
        ))
    }
}

#[derive(Clone, Debug)]
pub struct CameraInput {
    pub name: String,
    pub channels_first: bool,
    /// How many channels each frame fills: 2 for stereo.
    pub eyes: usize,
}

#[derive(Clone, Debug)]
pub struct LidarInput {
    pub sensor: &'static str,
    pub name: String,
    pub width: usize,
    pub encoding: Lidar,
}

#[derive(Clone, Debug)]
pub struct HeadOutput {
    pub name: String,
    pub values: Values,
    /// The tensor before any softmax.
    pub logits: String,
}

impl HeadOutput {
    fn trace(graph: &Graph, port: &Port) -> Result<Self, Problem> {
        let (values, logits) = match graph.ending(&port.name) {
            Ending::Softmax { logits } => (Values::Probabilities, logits),
            Ending::Linear { logits } => (Values::Linear, logits),
            Ending::Other(op) => {
                return Err(format!(
                    "its output `{}` comes from `{op}`, which does not show whether it holds probabilities or logits; \
                     end the network in a Softmax or a dense layer, or say which in a policy.json",
                    port.name
                ));
            }
        };
        Ok(Self { name: port.name.clone(), values, logits })
    }
}

/// "N×120×160×1".
fn shape_text(port: &Port) -> String {
    port.shape.iter().map(|size| size.map_or("N".into(), |size| size.to_string())).collect::<Vec<_>>().join("×")
}

fn names(ports: &[Port]) -> String {
    ports.iter().map(|port| format!("`{}`", port.name)).collect::<Vec<_>>().join(", ")
}
