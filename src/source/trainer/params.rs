//! The track that a run was trained on, where its files or the shell say.

use std::path::Path;

use serde::{Deserialize, Serialize};
use yaml_rust2::{Yaml, YamlLoader};

use crate::files::{self, MB};
use crate::source::Source;

/// What a run's own settings say about its race.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TrainingParams {
    /// The file or variable that they came from.
    pub source: String,
    /// The official world's name.
    pub world: Option<String>,
    /// Whether it drove against the route's order.
    pub reverse: bool,
    /// Whether it drove each way in turn.
    pub alternate: bool,
    /// Whether its simulator was Gazebo Classic, if that is known.
    pub classic: Option<bool>,
}

impl TrainingParams {
    /// From DeepRacer-for-Cloud's variables, which `variable` looks up by name.
    pub fn from_variables(variable: impl Fn(&str) -> Option<String>) -> Self {
        let keys = [
            "DR_WORLD_NAME",
            "DR_TRAIN_REVERSE_DIRECTION",
            "DR_TRAIN_ALTERNATE_DRIVING_DIRECTION",
            "DR_SIMAPP_VERSION",
        ];
        Self::new(keys[0].into(), keys.map(variable))
    }

    fn new(source: String, [world, reverse, alternate, version]: [Option<String>; 4]) -> Self {
        let is_set = |value: Option<String>| value.is_some_and(|value| value.trim().eq_ignore_ascii_case("true"));
        let major =
            |version: String| version.trim().trim_start_matches('v').split(['.', '-']).next()?.parse::<u32>().ok();
        let classic = version.and_then(major).map(|major| major < 6);
        Self { source, world, reverse: is_set(reverse), alternate: is_set(alternate), classic }
    }

    /// From a `training_params*.yaml` in a folder of checkpoints, or above their `model/`. An error is a sentence.
    pub(crate) fn near(source: &Source, folder: &Path) -> Option<Result<Self, String>> {
        let is_it = |name: &str| name.starts_with("training_params") && files::has_extension(name, &["yaml", "yml"]);
        let newest = |folder: &Path| {
            let listed = source.list(folder).ok()?;
            listed.into_iter().filter(|file| is_it(&file.name())).max_by_key(|file| file.written_ns)
        };
        let file = super::own_folders(folder).find_map(newest)?;
        let location = source.locate(&file.key);
        let read = || {
            let bytes = source.read(&file.key, MB).map_err(|error| error.to_string())?;
            let yaml = YamlLoader::load_from_str(&files::text(&bytes))
                .map_err(|cause| format!("{location} is not valid YAML ({cause})"))?;
            let text = |key: &str| match &yaml.first()?[key] {
                Yaml::String(text) | Yaml::Real(text) => Some(text.clone()),
                Yaml::Boolean(truth) => Some(truth.to_string()),
                Yaml::Integer(number) => Some(number.to_string()),
                _ => None,
            };
            let params = Self::new(
                file.name(),
                ["WORLD_NAME", "REVERSE_DIR", "ALTERNATE_DRIVING_DIRECTION", "SIMAPP_VERSION"].map(text),
            );
            // Only AWS's console, which ran Gazebo Classic, puts a job's id in the name.
            let from_console = file.name().len() > "training_params_00.yaml".len();
            Ok(Self { classic: params.classic.or(from_console.then_some(true)), ..params })
        };
        Some(read())
    }
}
