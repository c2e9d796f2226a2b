//! Finds the trainer's metrics files around a run.

pub(crate) mod companions;
mod logs;
mod metrics;
pub(crate) mod settings;
pub(crate) mod traffic;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::logs::Log;
use self::metrics::{Completion, Marks, Metrics};
use crate::error::Problem;
use crate::files::{self, MB};
use crate::source::{ListedFile, Run, Source};

const MAX_METRICS_BYTES: u64 = 256 * MB;

/// What the simulator has said so far. It is saved, so that it outlives the files that it came from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct TrainerLog {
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
    pub(crate) fn findings(&self) -> impl Serialize {
        (&self.completion, self.best_step, self.last_step)
    }

    /// Takes in whatever can be read now. Returns a sentence if something had to be left out.
    pub(crate) fn update(&mut self, source: &Source, run: &Run, steps: &[u64]) -> Option<String> {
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
        let Some((root, listed)) = found else {
            self.read_logs(source, run);
            return Ok(None);
        };

        let mut keys = Vec::from_iter(listed.into_iter().map(|file| file.key));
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
        let mut firsts = metrics::marked_firsts(marks, &workers[0], shares[0]);
        if firsts.is_empty() {
            let fits = |log: &Log| {
                log.sample.is_none_or(|(episode, reward)| workers.iter().any(|worker| worker.allows(episode, reward)))
            };
            firsts.extend(logs(source, run).into_iter().filter(fits).filter_map(|log| log.first).map(i128::from));
        }
        let restarted = match self.extent {
            Some((old_start, old_rows)) => started != old_start || rows < old_rows,
            None => self.disagrees(
                &first_checkpoint(&firsts, steps, None)
                    .map(|first| metrics::completion(&workers, &shares, first))
                    .unwrap_or_default(),
            ),
        };
        if restarted {
            self.closed_at = self.completion.keys().next_back().copied();
        }
        self.extent = Some((started, rows));
        let open = &steps[steps.partition_point(|&step| Some(step) <= self.closed_at)..];
        if !open.is_empty() {
            let found = metrics::completion(&workers, &shares, first_checkpoint(&firsts, open, self.closed_at)?);
            self.completion.extend(found.into_iter().filter(|(step, _)| Some(*step) > self.closed_at));
        }
        Ok(note)
    }

    /// With no metrics file, the simulators' own logs say the same.
    fn read_logs(&mut self, source: &Source, run: &Run) {
        let mut laps: BTreeMap<u64, [Vec<f64>; 2]> = BTreeMap::new();
        for (step, found) in logs(source, run).into_iter().flat_map(|log| log.laps) {
            laps.entry(step).or_default().iter_mut().zip(found).for_each(|(all, found)| all.extend(found));
        }
        self.completion.extend(metrics::means(&laps));
    }
}

/// Only a mark, a log or a checkpoint 0 shows where the metrics begin: any other numbers would also fit some clone.
/// `steps` are those that the metrics may speak of, and `closed_at` is the last that an earlier metrics file did.
fn first_checkpoint(firsts: &[i128], steps: &[u64], closed_at: Option<u64>) -> Result<u64, Problem> {
    let oldest = steps.first().copied().unwrap_or(u64::MAX);
    let is_recent = |first: &i128| closed_at.is_none_or(|closed| *first >= closed.into());
    match Vec::from_iter(BTreeSet::from_iter(firsts.iter().copied().filter(is_recent)))[..] {
        [first] if (0..=i128::from(oldest)).contains(&first) => Ok(first as u64),
        [] if closed_at.is_some() => {
            Err("the metrics start anew, and no deepracer_checkpoints.json or log tells from which checkpoint".into())
        }
        [] if oldest == 0 => Ok(0),
        [] => Err("the run may be a clone, and no deepracer_checkpoints.json or log tells its first checkpoint".into()),
        _ => Err("the trainer's files disagree about the run's first checkpoint".into()),
    }
}

/// The training logs in the run's `logs/`, `logs/training/` or own folder.
fn logs(source: &Source, run: &Run) -> Vec<Log> {
    let folders =
        own_folders(&run.folder).flat_map(|root| [root.join("logs/training"), root.join("logs"), root.into()]);
    let listed = folders.flat_map(|folder| source.list(&folder).unwrap_or_default());
    let read = |file: ListedFile| Some(Log::parse(&files::text(&source.read(&file.key, MAX_METRICS_BYTES).ok()?)));
    listed
        .filter(|file| files::has_extension(&file.key, &["log"]))
        .filter_map(read)
        .filter(|log| log.first.is_some())
        .collect()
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
fn metrics_files(source: &Source, run: &Run, root: &Path) -> Option<Vec<ListedFile>> {
    let find = |(folder, prefix): (PathBuf, &str)| {
        let entries = if folder == run.folder { run.files.clone() } else { source.list(&folder).ok()? };
        let wanted = |file: &ListedFile| {
            let name = file.name();
            name.starts_with(prefix)
                && name.ends_with(".json")
                && !name.starts_with('.')
                && name != "hyperparameters.json"
        };
        Some(Vec::from_iter(entries.into_iter().filter(wanted))).filter(|found| !found.is_empty())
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
    files::json(&files::text(&bytes)).map_err(|error| format!("{} can't be read ({error})", source.locate(key)))
}
