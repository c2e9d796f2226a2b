//! Finds the trainer's metrics files around a run.

mod metrics;
pub mod params;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::metrics::{Completion, Marks, Metrics};
use crate::error::Problem;
use crate::files::{self, MB};
use crate::source::{ListedFile, Run, Source};

const MAX_METRICS_BYTES: u64 = 256 * MB;

/// What the simulator has said so far. It is saved, so that it outlives the files that it came from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TrainerLog {
    pub completion: BTreeMap<u64, Completion>,
    pub best_step: Option<u64>,
    pub last_step: Option<u64>,
    /// The time of the first row in the metrics file that was read last, and its number of rows.
    #[serde(default)]
    extent: Option<(f64, usize)>,
    /// The last step that came from an earlier metrics file. A continued run starts a new one.
    #[serde(default)]
    closed_at: Option<u64>,
}

impl TrainerLog {
    /// All that results show of it.
    pub fn findings(&self) -> impl Serialize {
        (&self.completion, self.best_step, self.last_step)
    }

    /// Takes in whatever can be read now. Returns a sentence if something had to be left out.
    pub fn update(&mut self, source: &Source, run: &Run, steps: &[u64]) -> Option<String> {
        let listed = run.files.iter().find(|file| file.name() == "deepracer_checkpoints.json");
        let marks = Marks(listed.and_then(|file| json(source, &file.key).ok()).unwrap_or_default());
        self.best_step = marks.step(Marks::BEST).or(self.best_step);
        self.last_step = marks.step(Marks::LAST).or(self.last_step);
        let left_out =
            |problem| Some(format!("The simulator's lap completion is not up to date or is left out: {problem}."));
        self.read_laps(source, run, &marks, steps).unwrap_or_else(left_out)
    }

    /// Whether `found` can't come from the file that the saved figures did. The last of those may have been partial.
    fn disagrees(&self, found: &BTreeMap<u64, Completion>) -> bool {
        self.completion.iter().rev().skip(1).any(|(step, saved)| found.get(step) != Some(saved))
    }

    fn read_laps(
        &mut self,
        source: &Source,
        run: &Run,
        marks: &Marks,
        steps: &[u64],
    ) -> Result<Option<String>, Problem> {
        let found = own_folders(&run.folder).find_map(|root| Some((root, metrics_files(source, run, root)?)));
        let Some((root, mut keys)) = found.filter(|_| !steps.is_empty()) else { return Ok(None) };

        keys.sort_by_key(|key| worker_number(key));
        if !keys.iter().map(|key| worker_number(key)).eq(0..keys.len()) {
            return Err(format!(
                "the files in {} are not one for each worker",
                source.locate(keys[0].parent().unwrap_or(root))
            ));
        }
        let mut workers: Vec<Metrics> = keys.iter().map(|key| json(source, key)).collect::<Result<_, _>>()?;
        let places = [
            root.join("ip/hyperparameters.json"),
            root.join("hyperparameters.json"),
            keys[0].with_file_name("hyperparameters.json"),
        ];
        let episodes = (places.iter().filter(|_| workers.len() > 1))
            .find_map(|key| json::<Value>(source, key).ok()?["num_episodes_between_training"].as_u64());
        let mut note = None;
        if metrics::shares(&workers, episodes).is_none() {
            workers.truncate(1);
            note = Some("Training lap completion is from the first worker only: no hyperparameters.json says how they shared the episodes.".into());
        }
        let shares = metrics::shares(&workers, episodes).unwrap_or_default();
        let Some((started, rows)) = workers[0].extent() else { return Ok(note) };
        let restarted = match self.extent {
            Some((old_start, old_rows)) => started != old_start || rows < old_rows,
            None => self.disagrees(&metrics::completion(&workers, &shares, marks, steps, false).unwrap_or_default()),
        };
        if restarted {
            self.closed_at = self.completion.keys().next_back().copied();
        }
        self.extent = Some((started, rows));
        let open = &steps[steps.partition_point(|&step| Some(step) <= self.closed_at)..];
        let found = metrics::completion(&workers, &shares, marks, open, self.closed_at.is_some())?;
        self.completion.extend(found.into_iter().filter(|(step, _)| Some(*step) > self.closed_at));
        Ok(note)
    }
}

/// A folder of checkpoints and those above it that belong to its run. Only the trainer's own names show that they do.
fn own_folders(folder: &Path) -> impl Iterator<Item = &Path> {
    let levels = match () {
        () if folder.ends_with("sagemaker-artifacts/model") => 3,
        () if folder.ends_with("model") => 2,
        () => 1,
    };
    folder.ancestors().take(levels)
}

/// The training metrics under `root`, in DeepRacer-for-Cloud's layout or the console's.
fn metrics_files(source: &Source, run: &Run, root: &Path) -> Option<Vec<PathBuf>> {
    let find = |(folder, prefix): (PathBuf, &str)| {
        let entries = if folder == run.folder { run.files.clone() } else { source.list(&folder).ok()? };
        let wanted = |file: &ListedFile| {
            let name = file.name();
            name.starts_with(prefix)
                && name.ends_with(".json")
                && !name.starts_with('.')
                && name != "hyperparameters.json"
        };
        let keys: Vec<PathBuf> = entries.into_iter().filter(wanted).map(|file| file.key).collect();
        (!keys.is_empty()).then_some(keys)
    };
    [(root.join("metrics"), "TrainingMetrics"), (root.join("metrics/training"), ""), (root.into(), "TrainingMetrics")]
        .into_iter()
        .find_map(find)
}

/// The N of `TrainingMetrics_N.json`. The first worker's file has none.
fn worker_number(key: &Path) -> usize {
    let stem = key.file_stem().unwrap_or_default().to_string_lossy();
    stem.rsplit_once('_')
        .filter(|(_, number)| number.len() <= 2)
        .and_then(|(_, number)| number.parse().ok())
        .unwrap_or(0)
}

fn json<T: DeserializeOwned>(source: &Source, key: &Path) -> Result<T, Problem> {
    let bytes = source.read(key, MAX_METRICS_BYTES).map_err(|error| error.to_string())?;
    serde_json::from_str(&files::text(&bytes))
        .map_err(|error| format!("{} can't be read ({error})", source.locate(key)))
}
