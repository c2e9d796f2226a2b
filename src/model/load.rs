//! Fetches one checkpoint and pairs it with its description.

use bytes::Bytes;
use twox_hash::{XxHash3_64, XxHash3_128};

use super::Engine;
use super::dialect::{Binding, Description, MAX_DESCRIPTION_BYTES, metadata, policy_file};
use super::graph::{Graph, MAX_MODEL_BYTES, Obstacle};
use crate::error::Problem;
use crate::source::{Checkpoint, Format, Run, Source};
use crate::{Error, Result};

const NO_DESCRIPTION: &str = "has no model_metadata.json beside it or one level up, and directions are never guessed; \
     give --metadata FILE, or list the angles in output order with --steering-angles";

/// Knows where a run's description comes from.
#[derive(Clone, Debug, PartialEq)]
pub struct Descriptions {
    found: Option<Description>,
    /// Whether `found` outranks a description embedded in a model.
    overrides: bool,
}

impl Descriptions {
    /// In order: what the user gave, a `policy.json` beside the models, an embedded one, and the nearest metadata.
    pub fn find(source: &Source, run: &Run, given: Option<&Description>) -> Result<Self> {
        if let Some(given) = given {
            return Ok(Self::given(given.clone()));
        }
        let onnx = run.checkpoints.iter().any(|checkpoint| checkpoint.format == Format::Onnx);
        let names = &[metadata::NAME, policy_file::NAME][..if onnx { 2 } else { 1 }];
        // DeepRacer on AWS has one more level than every other layout.
        let levels = if run.folder.ends_with("sagemaker-artifacts/model") { 3 } else { 2 };
        let mut denied = None;
        for (level, folder) in run.folder.ancestors().take(levels).enumerate() {
            for name in names.iter().rev() {
                let key = folder.join(name);
                if level == 0 && !run.files.iter().any(|entry| entry.key == key) {
                    continue;
                }
                match source.read(&key, MAX_DESCRIPTION_BYTES) {
                    Ok(bytes) => {
                        let overrides = level == 0 && *name == policy_file::NAME;
                        return Ok(Self { found: Some(Description::parse(source.locate(&key), &bytes)?), overrides });
                    }
                    Err(Error::Missing { .. }) => {}
                    Err(Error::Denied { file, answer }) => {
                        let advice = "the models can be listed, so allow these keys to read it too, or give a copy with --metadata";
                        let error = Error::input(file, format!("{answer}; {advice}"));
                        // Keys that are limited to one prefix are denied what lies above it, whether or not it is there.
                        denied = if level == 0 { return Err(error) } else { Some(error) };
                    }
                    Err(error) => return Err(error),
                }
            }
        }
        if onnx {
            Ok(Self { found: None, overrides: false })
        } else {
            Err(denied.unwrap_or_else(|| Error::input(source.locate(&run.checkpoints[0].file.key), NO_DESCRIPTION)))
        }
    }

    /// Describes every checkpoint by `description`.
    pub(crate) fn given(description: Description) -> Self {
        Self { found: Some(description), overrides: true }
    }

    /// The metadata that a trainer has written ahead of its first checkpoint, if any.
    pub(crate) fn expected(source: &Source) -> Option<Description> {
        [source.root().join("model"), source.root().into()].iter().find_map(|folder| {
            let key = folder.join(metadata::NAME);
            Description::parse(source.locate(&key), &source.read(&key, MAX_DESCRIPTION_BYTES).ok()?).ok()
        })
    }

    /// The description that is known without reading a model.
    pub fn found(&self) -> Option<&Description> {
        self.found.as_ref()
    }

    /// Changes whenever the description that is known without reading a model does.
    pub(crate) fn hash(&self) -> Option<u64> {
        self.found.as_ref().map(|description| XxHash3_64::oneshot(&description.bytes))
    }

    fn describe(&self, graph: &Graph) -> Result<Option<Description>> {
        let embedded = if self.overrides { None } else { Description::embedded(graph)? };
        Ok(embedded.or_else(|| self.found.clone()))
    }
}

/// A checkpoint's own file, and then any files of weights that it names, each with its name.
pub(crate) type CheckpointFiles = Vec<(String, Bytes)>;

/// Identifies a checkpoint by the contents of its [`CheckpointFiles`].
pub(crate) fn fingerprint(files: &CheckpointFiles) -> String {
    let hash = files.iter().fold(0, |hash: u128, (_, bytes)| XxHash3_128::oneshot_with_seed(hash as u64, bytes));
    format!("{hash:032x}")
}

/// A checkpoint's network, matched to its description.
pub struct Model {
    /// Its path or URL.
    pub(crate) file: String,
    pub(crate) fingerprint: String,
    pub(crate) files: CheckpointFiles,
    pub(crate) graph: Graph,
    /// The same in the forms that the built-in engine gets right, or why there are none.
    plain: Result<Graph, Problem>,
    pub(crate) description: Description,
    pub(crate) binding: Binding,
}

impl Model {
    /// Fetches a checkpoint, and checks that it is whole and fits its description.
    pub fn load(source: &Source, checkpoint: &Checkpoint, descriptions: &Descriptions) -> Result<Self> {
        let key = &checkpoint.file.key;
        let read = |name: &str| {
            source
                .read(&if name == checkpoint.name() { key.clone() } else { key.with_file_name(name) }, MAX_MODEL_BYTES)
        };
        Self::read(source.locate(key), &checkpoint.name(), &read, descriptions)
    }

    /// `read` gives the file called `name`, and any beside it. `file` is what to call it in a message.
    pub(crate) fn read(
        file: String,
        name: &str,
        read: &dyn Fn(&str) -> Result<Bytes>,
        descriptions: &Descriptions,
    ) -> Result<Self> {
        let bytes = read(name)?;
        let mut files = vec![(name.into(), bytes.clone())];
        let graph = match Format::of(name.as_ref()) {
            _ if bytes.is_empty() => Err("is empty; copy it again".into()),
            Some(Format::TensorFlow) => Graph::from_tensorflow(bytes),
            _ => Graph::from_onnx(bytes, |name| {
                let weights = read(name);
                let weights = weights.map_err(|error| format!("keeps its weights in another file, but {error}"))?;
                files.push((name.into(), weights.clone()));
                Ok(weights)
            }),
        };
        let graph = graph.map_err(|problem| Error::input(&file, problem))?;
        let description = descriptions.describe(&graph).map_err(|error| Error::input(&file, error.to_string()))?;
        let description = description.ok_or_else(|| Error::input(&file, NO_DESCRIPTION))?;
        let mut binding = description.bind(&graph).map_err(|problem| Error::input(&file, problem))?;
        let plain = survey(&graph, &mut binding).map_err(|problem| Error::input(&file, problem))?;
        Ok(Self { file, fingerprint: fingerprint(&files), files, graph, plain, description, binding })
    }

    /// Of its files, in bytes.
    pub(crate) fn size(&self) -> u64 {
        self.files.iter().map(|(_, bytes)| bytes.len() as u64).sum()
    }

    pub(crate) fn graph_for(&self, engine: Engine) -> Result<&Graph, Problem> {
        if engine == Engine::Ort {
            Ok(&self.graph)
        } else {
            self.plain.as_ref().map_err(|problem| engine.refusal(problem))
        }
    }

    /// Puts the checkpoint's name on a problem met while running it.
    pub(crate) fn blame(&self, problem: impl Into<Problem>) -> Error {
        Error::input(&self.file, problem)
    }
}

/// Lowers the batch size until the graph fits, and fails if it never does. Gives [`Model::plain`].
fn survey(graph: &Graph, binding: &mut Binding) -> Result<Result<Graph, Problem>, Problem> {
    let needed = graph.cut(&[], &Vec::from_iter(binding.outputs.iter().map(|output| output.name.as_str())));
    if binding.fixed_batch.is_none() && needed.may_mix_rows() {
        binding.most_rows = 1;
    }
    loop {
        let shapes = Vec::from_iter(needed.inputs().iter().map(|port| binding.shape_of(&port.name, binding.most_rows)));
        match Engine::survey(&needed, &shapes) {
            Ok(plain) => return Ok(Ok(plain)),
            Err(Obstacle::TooLarge(_) | Obstacle::Misfit(_))
                if binding.fixed_batch.is_none() && binding.most_rows > 1 =>
            {
                binding.most_rows /= 2;
            }
            Err(Obstacle::TooLarge(problem)) => return Err(problem),
            Err(Obstacle::Misfit(problem) | Obstacle::Unsupported(problem)) => return Ok(Err(problem)),
        }
    }
}
