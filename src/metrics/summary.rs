//! Everything that is known about one scored run. This is `summary.json`, and it feeds every other output.

use serde::{Deserialize, Serialize};

use super::bootstrap::{Bootstrap, Interval};
use super::{Crossover, Detail, Scores, Settings};
use crate::policy::{Axis, Level, Observation};

pub const FORMAT: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    pub format: u32,
    pub run: RunInfo,
    /// The engine that scored the newest results. Each row also names its own.
    pub engine: String,
    pub frames: FramesInfo,
    pub settings: Settings,
    pub baseline: Option<Baseline>,
    pub crossover: Crossover,
    pub recommended: Option<Recommended>,
    /// What had to be assumed or left out, as sentences.
    pub notes: Vec<String>,
    /// The rows of `scores.csv`, by step.
    pub checkpoints: Vec<Row>,
    /// One for each row.
    pub details: Vec<CheckpointDetail>,
    /// Checkpoints that were there but could not be scored.
    pub failed: Vec<Failure>,
    /// The first few frames that nearly every checkpoint gets wrong.
    pub suspect_frames: Vec<FrameNote>,
    /// How many such frames there are.
    pub suspect_count: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunInfo {
    pub name: String,
    /// Differs between runs that have used the same results folder.
    pub id: String,
    /// What to give `--model` to find the run again.
    pub location: String,
    /// The `model_metadata.json` or `policy.json` that it was scored with.
    pub description: serde_json::Value,
    pub observation: Observation,
    pub trainer_best_step: Option<u64>,
    pub trainer_last_step: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FramesInfo {
    /// Equal for the same pictures with the same labels, in any order.
    pub id: String,
    /// The labels file or folder. `None` for the built-in frames.
    pub path: Option<String>,
    pub builtin_version: Option<u32>,
    pub count: usize,
    /// Episodes, or distinct pictures.
    pub units: usize,
    /// How many are labelled left, straight and right.
    pub label_counts: Option<[usize; 3]>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Row {
    pub checkpoint: String,
    pub step: Option<u64>,
    #[serde(flatten)]
    pub scores: Scores,
    /// The simulator's mean lap completion, in percent.
    pub training_completion: Option<f64>,
    pub evaluation_completion: Option<f64>,
    /// `best`, `last` or `best last`, by the trainer's own account.
    pub trainer_mark: Option<String>,
    pub engine: String,
    /// A hash of the checkpoint's bytes.
    pub fingerprint: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CheckpointDetail {
    pub checkpoint: String,
    #[serde(flatten)]
    pub detail: Detail,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Baseline {
    pub answer: String,
    pub accuracy: f64,
    /// What any constant answer gets.
    pub balanced_accuracy: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Recommended {
    pub checkpoint: String,
    pub step: Option<u64>,
    /// The others that these frames can't tell apart from it.
    pub tied: Vec<String>,
    /// Whether its balanced accuracy is clearly above a constant answer's.
    pub beats_constant: bool,
    /// Its most confident wrong answers, the opposite turns first.
    pub worst_frames: Vec<FrameNote>,
    pub by_frame: ByFrame,
}

/// Enough to compare two runs' picks frame by frame, packed so that the file stays readable.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ByFrame {
    /// L, S or R for each frame, in an order that is fixed by their pixels.
    pub labels: String,
    pub answers: String,
    /// Each frame's unit, separated by spaces.
    pub units: String,
}

impl ByFrame {
    /// From each frame's answer, label and unit.
    pub fn new(frames: impl Iterator<Item = (Level, Level, usize)>) -> Self {
        let letter = |level| &Axis::Steer.name(level)[..1];
        let (answers, labels, units): (String, String, Vec<String>) =
            frames.map(|(answer, label, unit)| (letter(answer), letter(label), unit.to_string())).collect();
        Self { labels, answers, units: units.join(" ") }
    }

    /// How far this pick's balanced accuracy is above the other's, on the same frames. `None` with too few units.
    pub fn lead_over(&self, other: &Self) -> Option<(f64, Interval)> {
        let levels = |letters: &str| {
            letters.chars().map(|letter| Axis::Steer.parse(&letter.to_string())).collect::<Option<Vec<_>>>()
        };
        let (ours, theirs, labels) = (levels(&self.answers)?, levels(&other.answers)?, levels(&self.labels)?);
        let units: Vec<usize> = self
            .units
            .split(' ')
            .map(|unit| unit.parse().ok().filter(|&unit| unit < labels.len()))
            .collect::<Option<_>>()?;
        let aligned = [ours.len(), theirs.len(), units.len()] == [labels.len(); 3];
        Some(Bootstrap::new(&units).filter(|_| aligned)?.balanced_difference(&ours, &theirs, &labels))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FrameNote {
    pub image: String,
    /// Finds the same pixels again, however the labels have changed.
    pub hash: String,
    pub label: String,
    /// The answer given, or the commonest wrong one.
    pub predicted: String,
    /// The answer's confidence, or the share of checkpoints that were wrong.
    pub strength: Option<f64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Failure {
    pub checkpoint: String,
    pub message: String,
}

impl Summary {
    /// The recommended checkpoint's row and detail.
    pub fn pick(&self) -> Option<(&Row, &Detail)> {
        let name = &self.recommended.as_ref()?.checkpoint;
        let at = self.checkpoints.iter().position(|row| row.checkpoint == *name)?;
        Some((&self.checkpoints[at], &self.details.get(at)?.detail))
    }
}
