//! Everything that is known about one scored run. This is `summary.json`, and it feeds every other output.

mod coaching;
mod race;

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

pub use self::coaching::{ActionUse, CircuitScores, Coaching, RewardFindings, RewardedLap, SectionScores, Trouble};
pub use self::race::{
    ConditionScores, Final, LapScores, Purpose, Race, RaceSettings, Settled, SpeedScores, TrackScores, TrafficSettings,
    Venue,
};
use super::bootstrap::{Bootstrap, Interval};
use super::plateau::Plateau;
use super::{Basis, Crossover, Detail, Scores, Settings, order_on_frames};
use crate::policy::{Axis, CameraFormat, Level};
use crate::sim::vehicle::Car;

pub(crate) const FORMAT: u32 = 1;

/// One run's scores and verdict.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    /// Rises only if a documented key is removed.
    pub format: u32,
    /// Which run.
    pub run: RunInfo,
    /// The engine that scored the newest results. Each row also names its own.
    pub engine: String,
    /// Which frames.
    pub frames: FramesInfo,
    /// How they were scored.
    pub settings: Settings,
    /// `None` without labels.
    pub baseline: Option<Baseline>,
    /// Where overfitting probably began.
    pub crossover: Crossover,
    /// `None` if there is nothing to rank by.
    pub recommended: Option<Recommended>,
    /// The laps that decided it, if any did.
    #[serde(default)]
    pub race: Option<Race>,
    /// What happened after the heats. `None` with no race, or nobody to race against.
    #[serde(default, rename = "final")]
    pub final_round: Option<Final>,
    /// Where the pick's time goes. `None` with no race.
    #[serde(default)]
    pub coaching: Option<Coaching>,
    /// What a reward function makes of the laps, if one was named.
    #[serde(default)]
    pub reward: Option<RewardFindings>,
    /// The day, in UTC, that it was last worked out.
    #[serde(default)]
    pub scored_on: Option<String>,
    /// How long the run has gone without getting faster. `None` until it has driven a clean lap.
    #[serde(default)]
    pub plateau: Option<Plateau>,
    /// The checkpoints' names, the best first.
    #[serde(default)]
    pub ranking: Vec<String>,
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

/// Which run a summary is of.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunInfo {
    /// After its folder.
    pub name: String,
    /// Differs between runs that have used the same results folder.
    pub id: String,
    /// What to give `--model` to find the run again.
    pub location: String,
    /// The `model_metadata.json` or `policy.json` that it was scored with.
    pub description: serde_json::Value,
    /// How its networks take pictures.
    pub observation: CameraFormat,
    /// The checkpoint that the trainer itself rates best.
    pub trainer_best_step: Option<u64>,
    /// The last one that the trainer evaluated.
    pub trainer_last_step: Option<u64>,
}

impl RunInfo {
    /// The name and id of a race between models that are not one run.
    pub(crate) const LEAGUE: &str = "race";
}

/// Which frames a summary is of. Their count is 0 if only laps were driven.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FramesInfo {
    /// Equal for the same pictures with the same labels, in any order.
    pub id: String,
    /// The labels file or folder. `None` for the built-in frames.
    pub path: Option<String>,
    /// The version of the built-in set, if that was used.
    pub builtin_version: Option<u32>,
    /// How many there are.
    pub count: usize,
    /// Episodes, or pictures that are not alike.
    pub units: usize,
    /// How many are labelled left, straight and right.
    pub label_counts: Option<[usize; 3]>,
}

/// One checkpoint's line in `scores.csv`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Row {
    /// Its file name.
    pub checkpoint: String,
    /// The number in that name.
    pub step: Option<u64>,
    /// On still frames.
    #[serde(flatten)]
    pub scores: Scores,
    /// The simulator's mean lap completion, in percent.
    pub training_completion: Option<f64>,
    /// The same in the trainer's evaluations.
    pub evaluation_completion: Option<f64>,
    /// `best`, `last` or `best last`, by the trainer's own account.
    pub trainer_mark: Option<String>,
    /// The engine that gave its outputs.
    pub engine: String,
    /// A hash of the checkpoint's bytes.
    pub fingerprint: String,
    /// Whether its file can still be had.
    #[serde(default)]
    pub available: Option<bool>,
    /// In laps.
    #[serde(flatten)]
    pub driven: LapScores,
}

/// What does not fit in a checkpoint's row.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CheckpointDetail {
    /// Its file name.
    pub checkpoint: String,
    /// Its confusion matrix, groups and stress.
    #[serde(flatten)]
    pub detail: Detail,
    /// Its laps on each track, if there are several.
    #[serde(default)]
    pub tracks: Vec<TrackScores>,
    /// Its laps at each speed, if it raced at several.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub speeds: Vec<SpeedScores>,
    /// Its laps under each condition, if it won a physical race.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<ConditionScores>,
}

/// The best that a policy can do without looking.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Baseline {
    /// The constant answer with the highest accuracy.
    pub answer: String,
    /// That accuracy.
    pub accuracy: f64,
    /// What any constant answer gets.
    pub balanced_accuracy: f64,
}

/// The pick.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Recommended {
    /// Its file name.
    pub checkpoint: String,
    /// The number in that name.
    pub step: Option<u64>,
    /// The path or URL of its file, or of the archive that holds it alone. `None` if it is gone.
    #[serde(default)]
    pub file: Option<String>,
    /// Whether its `.ckpt` files can be had too, which everything but the physical car needs.
    #[serde(default)]
    pub has_ckpt: Option<bool>,
    /// The kind of evidence that chose it.
    #[serde(default)]
    pub basis: Basis,
    /// The tracks that it raced on.
    #[serde(default)]
    pub tracks: Vec<String>,
    /// The cars that it raced in.
    #[serde(default)]
    pub cars: Vec<Car>,
    /// The factor on every speed, or the physical car's top speed, that it won at.
    #[serde(default)]
    pub speed: Option<f64>,
    /// Its own other speeds that the laps can't tell apart from that one.
    #[serde(default)]
    pub tied_speeds: Vec<f64>,
    /// The others that this evidence can't tell apart from it.
    pub tied: Vec<String>,
    /// Whether its balanced accuracy is clearly above a constant answer's.
    pub beats_constant: bool,
    /// Its most confident wrong answers, the opposite turns first.
    pub worst_frames: Vec<FrameNote>,
    /// Its answers, for comparing it with another run's pick.
    pub by_frame: ByFrame,
}

/// Enough to compare two runs' picks frame by frame, packed so that the file stays readable.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ByFrame {
    /// L, S or R for each frame, in an order that is fixed by their pixels.
    pub labels: String,
    /// The same for its answers.
    pub answers: String,
    /// Each frame's unit, separated by spaces.
    pub units: String,
}

impl ByFrame {
    /// From each frame's answer, label and unit.
    pub(crate) fn new(frames: impl Iterator<Item = (Level, Level, usize)>) -> Self {
        let letter = |level| &Axis::Steer.name(level)[..1];
        let (answers, labels, units): (String, String, Vec<String>) =
            frames.map(|(answer, label, unit)| (letter(answer), letter(label), unit.to_string())).collect();
        Self { labels, answers, units: units.join(" ") }
    }

    /// How far this pick's balanced accuracy is above the other's, on the same frames. `None` with too few units.
    pub(crate) fn lead_over(&self, other: &Self) -> Option<(f64, Interval)> {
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
        if aligned { Some(Bootstrap::new(&units)?.balanced_difference(&ours, &theirs, &labels)) } else { None }
    }
}

/// A frame that was answered wrongly.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FrameNote {
    /// As the labels spell it.
    pub image: String,
    /// Finds the same pixels again, however the labels have changed.
    pub hash: String,
    /// The right answer.
    pub label: String,
    /// The answer given, or the commonest wrong one.
    pub predicted: String,
    /// The answer's confidence, or the share of checkpoints that were wrong.
    pub strength: Option<f64>,
}

/// A checkpoint that could not be scored.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Failure {
    /// Its file name.
    pub checkpoint: String,
    /// Why.
    pub message: String,
}

impl Failure {
    pub(crate) fn of((checkpoint, error): &(crate::source::Checkpoint, crate::Error)) -> Self {
        Self { checkpoint: checkpoint.name(), message: error.to_string() }
    }
}

impl Summary {
    /// As `summary.json` holds it.
    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).expect("a summary has only text keys") + "\n"
    }

    /// The rows' places, the best first.
    pub(crate) fn order(&self) -> Vec<usize> {
        let places: HashMap<&String, usize> = self.checkpoints.iter().map(|row| &row.checkpoint).zip(0..).collect();
        let order: Vec<usize> = self.ranking.iter().filter_map(|name| places.get(name).copied()).collect();
        // Format 1 did not always store it.
        if order.len() == self.checkpoints.len() { order } else { order_on_frames(&self.checkpoints) }
    }

    /// The best three of those that raced at several speeds.
    pub(crate) fn at_several_speeds(&self) -> Vec<&CheckpointDetail> {
        self.order()
            .into_iter()
            .filter_map(|at| self.details.get(at))
            .filter(|one| !one.speeds.is_empty())
            .take(3)
            .collect()
    }

    /// The laps of a physical race's winner under each condition.
    pub(crate) fn conditions(&self) -> &[ConditionScores] {
        self.details.iter().find(|one| !one.conditions.is_empty()).map_or(&[], |one| &one.conditions)
    }

    /// The recommended checkpoint's row and detail.
    pub fn pick(&self) -> Option<(&Row, &Detail)> {
        let name = &self.recommended.as_ref()?.checkpoint;
        let at = self.checkpoints.iter().position(|row| row.checkpoint == *name)?;
        Some((&self.checkpoints[at], &self.details.get(at)?.detail))
    }
}
