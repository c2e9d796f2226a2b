//! What is remembered about a run's models, so that saved outputs can be read once the models are gone.

use serde::{Deserialize, Serialize};

use super::dialect::Form;
use super::dialect::policy_file::PolicyFile;
use super::{Description, Model};
use crate::files;
use crate::policy::{ActionSpace, CameraFormat, PolicySpec};

/// Everything but the checkpoint and the pictures that decides a network's raw outputs.
/// What the actions mean plays no part, so it can be corrected later.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Wiring {
    camera: CameraFormat,
    /// Each head's number of actions. `None` for a continuous one.
    actions: Vec<Option<usize>>,
    steering_head: usize,
    /// Whatever a `policy.json` chose: the input, its layout, and each head's output and kind of values.
    ports: Vec<String>,
}

impl Wiring {
    pub(crate) fn new(spec: &PolicySpec, policy: Option<&PolicyFile>) -> Self {
        let word = |text: &str| text.trim().to_lowercase();
        let ports = policy.iter().flat_map(|policy| {
            let heads = policy.heads.iter().flat_map(|head| [head.output.clone(), word(&head.values)]);
            [policy.input.name.clone(), word(&policy.input.layout)].into_iter().chain(heads)
        });
        let actions = spec.heads.iter().map(|head| match &head.space {
            ActionSpace::Discrete(actions) => Some(actions.len()),
            ActionSpace::Continuous { .. } => None,
        });
        Self {
            camera: spec.observation.clone(),
            actions: actions.collect(),
            steering_head: spec.steering(),
            ports: ports.collect(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Setup {
    pub spec: PolicySpec,
    pub wiring: Wiring,
    /// What still frames can't supply, as sentences for the user.
    pub assumptions: Vec<String>,
    /// The description that was used, and its usual file name.
    pub description: String,
    pub description_name: String,
}

impl Setup {
    pub(crate) fn of(model: &Model) -> Self {
        let policy = match &model.description.form {
            Form::Policy(policy) => Some(policy),
            Form::DeepRacer(_) => None,
        };
        Self {
            spec: model.binding.spec.clone(),
            wiring: Wiring::new(&model.binding.spec, policy),
            assumptions: model.binding.assumptions.clone(),
            description: files::text(&model.description.bytes).into_owned(),
            description_name: model.description.file_name().into(),
        }
    }

    /// Gives `model` back if it is one of these.
    pub(crate) fn check(&self, model: Model) -> crate::Result<Model> {
        let theirs = Self::of(&model);
        if (&theirs.spec, &theirs.wiring, &theirs.assumptions) != (&self.spec, &self.wiring, &self.assumptions) {
            return Err(
                model.blame("has other inputs or actions than the rest of the run; score it from a folder of its own")
            );
        }
        Ok(model)
    }

    /// The same networks under another description. `None` if it does not fit their outputs.
    pub(crate) fn described_by(&self, description: &Description) -> Option<Self> {
        let mut spec = self.spec.clone();
        let wiring = match &description.form {
            Form::DeepRacer(metadata) => {
                spec.heads[0].space = metadata.space.clone();
                Wiring::new(&spec, None)
            }
            Form::Policy(policy) => {
                spec = policy.spec().ok()?;
                Wiring::new(&spec, Some(policy))
            }
        };
        let description = files::text(&description.bytes).into_owned();
        (wiring == self.wiring).then(|| Self { spec, description, ..self.clone() })
    }
}
