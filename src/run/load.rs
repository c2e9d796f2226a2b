//! Fetches one checkpoint and pairs it with its description.

use std::path::Path;

use bytes::Bytes;

use crate::dialect::{Binding, Description, MAX_DESCRIPTION_BYTES, metadata, policy_file};
use crate::graph::{Graph, MAX_MODEL_BYTES};
use crate::predict::Network;
use crate::source::{Checkpoint, Format, Run, Source};
use crate::{Error, Result};

const NO_DESCRIPTION: &str = "has no model_metadata.json beside it or one level up, and directions are never guessed; \
     give --metadata FILE, or list the angles in output order with --steering-angles";

/// Knows where a run's description comes from.
#[derive(Clone, Debug, PartialEq)]
pub struct Describer {
    found: Option<Description>,
    /// Whether `found` outranks a description embedded in a model.
    overrides: bool,
}

impl Describer {
    /// In order: what the user gave, a `policy.json` beside the models, an embedded one, and the nearest metadata.
    pub fn find(source: &Source, run: &Run, given: Option<&Description>) -> Result<Self> {
        if given.is_some() {
            return Ok(Self { found: given.cloned(), overrides: true });
        }
        let onnx = run.checkpoints.iter().any(|checkpoint| checkpoint.format == Format::Onnx);
        let names = &[metadata::NAME, policy_file::NAME][..if onnx { 2 } else { 1 }];
        // DeepRacer on AWS has one more level than every other layout.
        let levels = if run.folder.ends_with("sagemaker-artifacts/model") { 3 } else { 2 };
        for (level, folder) in run.folder.ancestors().take(levels).enumerate() {
            for name in names.iter().rev() {
                let key = folder.join(name);
                if level == 0 && !run.files.iter().any(|entry| entry.key == key) {
                    continue;
                }
                if let Some(bytes) = source.read_optional(&key, MAX_DESCRIPTION_BYTES)? {
                    let overrides = level == 0 && *name == policy_file::NAME;
                    return Ok(Self { found: Some(Description::parse(source.locate(&key), &bytes)?), overrides });
                }
            }
        }
        if onnx { Ok(Self { found: None, overrides: false }) } else { Err(undescribed(source, &run.checkpoints[0])) }
    }

    /// The metadata that a trainer has written ahead of its first checkpoint, if any.
    pub fn expected(source: &Source) -> Option<Description> {
        [source.root().join("model"), source.root().into()].iter().find_map(|folder| {
            let key = folder.join(metadata::NAME);
            Description::parse(source.locate(&key), &source.read(&key, MAX_DESCRIPTION_BYTES).ok()?).ok()
        })
    }

    /// The description that is known without reading a model.
    pub fn found(&self) -> Option<&Description> {
        self.found.as_ref()
    }

    fn describe(&self, graph: &Graph) -> Result<Option<Description>> {
        let embedded = if self.overrides { None } else { Description::embedded(graph)? };
        Ok(embedded.or_else(|| self.found.clone()))
    }
}

fn undescribed(source: &Source, checkpoint: &Checkpoint) -> Error {
    Error::input(source.locate(&checkpoint.entry.key), NO_DESCRIPTION)
}

pub struct Loaded {
    /// Its path or URL.
    pub file: String,
    pub network: Network,
    pub description: Description,
    pub binding: Binding,
    /// The checkpoint's file and any files of weights, by name.
    pub files: Vec<(String, Bytes)>,
}

impl Loaded {
    /// Puts the checkpoint's name on a problem met while running it.
    pub fn blame(&self, problem: crate::Problem) -> Error {
        Error::input(&self.file, problem)
    }
}

pub fn load(source: &Source, checkpoint: &Checkpoint, describer: &Describer) -> Result<Loaded> {
    let key = &checkpoint.entry.key;
    let file = source.locate(key);
    let bytes = source.read(key, MAX_MODEL_BYTES)?;
    let mut files = vec![(checkpoint.name(), bytes.clone())];
    let network = match checkpoint.format {
        Format::TensorFlow => Network::from_tensorflow(bytes),
        Format::Onnx => Network::from_onnx(bytes, |name| {
            let weights = source.read(&key.parent().unwrap_or(Path::new("")).join(name), MAX_MODEL_BYTES);
            let weights = weights.map_err(|error| format!("keeps its weights in another file, but {error}"))?;
            files.push((name.into(), weights.clone()));
            Ok(weights)
        }),
    };
    let network = network.map_err(|problem| Error::input(&file, problem))?;
    let description = describer.describe(&network.graph).map_err(|error| Error::input(&file, error.to_string()))?;
    let description = description.ok_or_else(|| undescribed(source, checkpoint))?;
    let binding = description.bind(&network.graph).map_err(|problem| Error::input(&file, problem))?;
    Ok(Loaded { file, network, description, binding, files })
}
