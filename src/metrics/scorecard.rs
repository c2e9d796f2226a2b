//! One checkpoint's scores.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::bootstrap::{Bootstrap, Interval};
use super::evidence::{is_one_sided, with_mirrors};
use super::{Confusion, Settings, credit, mean, rounded, spread, tally};
use crate::policy::{Axis, Decision, Level, PolicySpec, Predictions};

/// More groups than this are really a name for each frame, and are not scored apart.
const MAX_GROUPS: usize = 200;

/// What is known about each sample before any model runs.
#[derive(Clone, Debug, Default)]
pub(crate) struct Truth {
    pub steer: Option<Vec<Level>>,
    pub accelerate: Option<Vec<Level>>,
    pub groups: Vec<String>,
    /// Samples with the same number are not independent.
    pub units: Vec<usize>,
    /// Samples with the same number are the same picture, or nearly.
    pub pieces: Vec<usize>,
}

/// The columns of `scores.csv` that come from the frames. docs/reference.md defines them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Scores {
    /// How many were scored. 0, which is written as nothing, for a checkpoint that has only driven.
    #[serde(serialize_with = "write_count", deserialize_with = "read_count")]
    pub frames: usize,
    /// The mean of the top action's probability.
    pub confidence: Option<f64>,
    /// Its standard deviation over frames.
    pub confidence_sd: Option<f64>,
    /// The mean [`credit`].
    pub accuracy: Option<f64>,
    /// Its standard deviation over frames.
    pub accuracy_sd: Option<f64>,
    /// The mean recall of the directions that occur.
    pub balanced_accuracy: Option<f64>,
    /// The share of turns answered with the opposite turn.
    pub wrong_way: Option<f64>,
    /// The low end of confidence's 95% interval.
    pub confidence_low: Option<f64>,
    /// The high end.
    pub confidence_high: Option<f64>,
    /// The low end of accuracy's 95% interval.
    pub accuracy_low: Option<f64>,
    /// The high end.
    pub accuracy_high: Option<f64>,
    /// The low end of balanced accuracy's 95% interval.
    pub balanced_accuracy_low: Option<f64>,
    /// The high end.
    pub balanced_accuracy_high: Option<f64>,
    /// The share of left frames answered left.
    pub recall_left: Option<f64>,
    /// The same for straight.
    pub recall_straight: Option<f64>,
    /// The same for right.
    pub recall_right: Option<f64>,
    /// The share of all frames answered left.
    pub share_left: Option<f64>,
    /// The same for straight.
    pub share_straight: Option<f64>,
    /// The same for right.
    pub share_right: Option<f64>,
    /// Confidence with the probabilities summed by direction.
    pub direction_confidence: Option<f64>,
    /// Of the chosen actions, in m/s.
    pub mean_speed: Option<f64>,
    /// The share answered with exactly the label.
    pub steer_exact: Option<f64>,
    /// The cross-entropy of the labelled direction.
    pub steer_loss: Option<f64>,
    /// Confidence for the accelerate head.
    pub accelerate_confidence: Option<f64>,
    /// Its standard deviation over frames.
    pub accelerate_confidence_sd: Option<f64>,
    /// Accuracy for the accelerate head.
    pub accelerate_accuracy: Option<f64>,
    /// Its standard deviation over frames.
    pub accelerate_accuracy_sd: Option<f64>,
    /// The share of pedal answers that are exactly the label.
    pub accelerate_exact: Option<f64>,
    /// The cross-entropy of the labelled pedal.
    pub accelerate_loss: Option<f64>,
    /// `steer_loss` plus λ times `accelerate_loss`.
    pub loss: Option<f64>,
    /// The share of mirrored frames that get the mirrored answer.
    pub mirror_consistency: Option<f64>,
    /// The share of stressed frames whose direction holds.
    pub stress_consistency: Option<f64>,
    /// The mean balanced accuracy under stress.
    pub stress_balanced_accuracy: Option<f64>,
    /// Balanced accuracy on the frames and their mirror images together, where left or right is rare in them.
    pub mirrored_balanced_accuracy: Option<f64>,
}

fn write_count<S: serde::Serializer>(count: &usize, serializer: S) -> Result<S::Ok, S::Error> {
    std::num::NonZero::new(*count).serialize(serializer)
}

fn read_count<'a, D: serde::Deserializer<'a>>(deserializer: D) -> Result<usize, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

/// Some of the [`Scores`], on one group of frames.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GroupScores {
    /// Its name.
    pub group: String,
    /// How many it has.
    pub frames: usize,
    /// As [`Scores::confidence`].
    pub confidence: Option<f64>,
    /// As [`Scores::accuracy`].
    pub accuracy: Option<f64>,
    /// As [`Scores::balanced_accuracy`].
    pub balanced_accuracy: Option<f64>,
    /// As [`Scores::wrong_way`].
    pub wrong_way: Option<f64>,
}

/// Some of the [`Scores`], under one stress.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StressScores {
    /// Such as `blur-strong`.
    pub condition: String,
    /// As [`Scores::accuracy`].
    pub accuracy: Option<f64>,
    /// As [`Scores::balanced_accuracy`].
    pub balanced_accuracy: Option<f64>,
    /// The share of frames whose direction holds. A constant answer gets 1, so read it with the shares.
    pub consistency: f64,
    /// As [`Scores::share_left`].
    pub share_left: f64,
    /// As [`Scores::share_straight`].
    pub share_straight: f64,
    /// As [`Scores::share_right`].
    pub share_right: f64,
}

/// What does not fit in one row.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Detail {
    /// `None` without labels.
    pub confusion: Option<Confusion>,
    /// By name.
    pub groups: Vec<GroupScores>,
    /// Empty unless it was stressed.
    pub stress: Vec<StressScores>,
}

#[doc(hidden)]
#[derive(Clone, Debug, Default)]
pub struct Scorecard {
    pub scores: Scores,
    pub detail: Detail,
    /// The direction chosen on each sample, kept so that checkpoints can be compared frame by frame.
    pub answers: Vec<Level>,
    /// The same on their mirror images, if the ranking needs those.
    pub mirror_answers: Vec<Level>,
}

impl Scorecard {
    /// Takes all that needs no labels, of how it holds up under stress, from a card for more frames.
    pub(crate) fn with_consistency_of(mut self, all: Self) -> Self {
        (self.scores.mirror_consistency, self.scores.stress_consistency) =
            (all.scores.mirror_consistency, all.scores.stress_consistency);
        for (ours, theirs) in self.detail.stress.iter_mut().zip(all.detail.stress) {
            *ours = StressScores { accuracy: ours.accuracy, balanced_accuracy: ours.balanced_accuracy, ..theirs };
        }
        self
    }
}

/// The directions chosen under one stress condition.
pub(crate) struct Stressed {
    pub condition: String,
    /// Whether the right answer is the opposite of the plain frame's.
    pub mirrored: bool,
    pub answers: Vec<Level>,
}

/// One head's decisions beside its labels.
struct Marked<'a> {
    decisions: Vec<Decision>,
    labels: &'a [Level],
    confidences: Vec<f64>,
    credits: Vec<f64>,
    confusion: Confusion,
}

impl Marked<'_> {
    /// Cross-entropy of the labelled level. Undefined if some label has no probability at all.
    fn loss(&self) -> Option<f64> {
        let surprise = |(decision, label): (&Decision, &Level)| Some(-decision.by_level?[label.index()].ln());
        mean(self.decisions.iter().zip(self.labels).filter_map(surprise)).filter(|loss| loss.is_finite())
    }
}

/// Scores predictions against one set of labels.
pub(crate) struct Judge {
    pub truth: Truth,
    pub settings: Settings,
    bootstrap: Option<Bootstrap>,
}

impl Judge {
    pub(crate) fn new(truth: Truth, settings: Settings) -> Self {
        Self { bootstrap: Bootstrap::new(&truth.units).map(|drawn| drawn.with_pieces(&truth.pieces)), truth, settings }
    }

    fn mark(&self, spec: &PolicySpec, predictions: &Predictions, axis: Axis) -> Marked<'_> {
        let decide = |head| predictions.decisions(spec, head, self.settings.straight_within_deg);
        let decisions = spec.head_for(axis).map(decide).unwrap_or_default();
        let labels = if axis == Axis::Steer { &self.truth.steer } else { &self.truth.accelerate };
        let labels = labels.as_deref().unwrap_or_default();
        let pairs = || decisions.iter().map(|decision| decision.level).zip(labels.iter().copied());
        Marked {
            confidences: decisions.iter().filter_map(Decision::confidence).collect(),
            credits: pairs().map(|(predicted, label)| credit(predicted, label)).collect(),
            confusion: Confusion::of(pairs()),
            decisions,
            labels,
        }
    }

    pub(crate) fn score(&self, spec: &PolicySpec, predictions: &Predictions, stressed: &[Stressed]) -> Scorecard {
        let (steer, pedal) =
            (self.mark(spec, predictions, Axis::Steer), self.mark(spec, predictions, Axis::Accelerate));
        let answers: Vec<Level> = steer.decisions.iter().map(|decision| decision.level).collect();
        let stress: Vec<StressScores> =
            stressed.iter().map(|stressed| stress(stressed, &answers, steer.labels)).collect();
        let changed =
            || stress.iter().zip(stressed).filter(|(_, stressed)| !stressed.mirrored).map(|(scores, _)| scores);

        let round = |value: Option<f64>| value.map(rounded);
        let average = |values: &[f64]| round(mean(values.iter().copied()));
        let ends = |values: &[f64], find: &dyn Fn(&Bootstrap) -> Interval| {
            self.bootstrap
                .as_ref()
                .filter(|_| !values.is_empty())
                .map_or([None; 2], |bootstrap| find(bootstrap).map(|end| round(Some(end))))
        };
        let [confidence_low, confidence_high] =
            ends(&steer.confidences, &|bootstrap| bootstrap.mean(&steer.confidences));
        let [accuracy_low, accuracy_high] = ends(&steer.credits, &|bootstrap| bootstrap.accuracy(&steer.credits));
        let [balanced_accuracy_low, balanced_accuracy_high] =
            ends(&steer.credits, &|bootstrap| bootstrap.balanced_accuracy(&answers, steer.labels));
        let [recall_left, recall_straight, recall_right] = Level::ALL.map(|level| round(steer.confusion.recall(level)));
        let [share_left, share_straight, share_right] = shares(&answers).map(Some);
        let pedal_term =
            if pedal.decisions.is_empty() { Some(0.0) } else { pedal.loss().map(|loss| self.settings.lambda * loss) };
        let top_direction = |decision: &Decision| decision.by_level?.into_iter().reduce(f64::max);
        let mirror = stressed.iter().find(|stressed| stressed.mirrored && is_one_sided(steer.labels));
        let mirror_answers = mirror.map(|mirror| mirror.answers.clone()).unwrap_or_default();
        let both_ways = answers.iter().chain(&mirror_answers).copied().zip(with_mirrors(steer.labels));
        let scores = Scores {
            mirrored_balanced_accuracy: round(mirror.and(Confusion::of(both_ways).balanced_accuracy())),
            frames: answers.len(),
            confidence: average(&steer.confidences),
            confidence_sd: round(spread(&steer.confidences)),
            accuracy: average(&steer.credits),
            accuracy_sd: round(spread(&steer.credits)),
            balanced_accuracy: round(steer.confusion.balanced_accuracy()),
            wrong_way: round(steer.confusion.wrong_way()),
            confidence_low,
            confidence_high,
            accuracy_low,
            accuracy_high,
            balanced_accuracy_low,
            balanced_accuracy_high,
            recall_left,
            recall_straight,
            recall_right,
            share_left,
            share_straight,
            share_right,
            direction_confidence: round(mean(steer.decisions.iter().filter_map(top_direction))),
            mean_speed: round(mean(steer.decisions.iter().filter_map(Decision::speed))),
            steer_exact: round(steer.confusion.exact()),
            steer_loss: round(steer.loss()),
            accelerate_confidence: average(&pedal.confidences),
            accelerate_confidence_sd: round(spread(&pedal.confidences)),
            accelerate_accuracy: average(&pedal.credits),
            accelerate_accuracy_sd: round(spread(&pedal.credits)),
            accelerate_exact: round(pedal.confusion.exact()),
            accelerate_loss: round(pedal.loss()),
            loss: round(steer.loss().zip(pedal_term).map(|(steer, pedal)| steer + pedal)),
            mirror_consistency: stress
                .iter()
                .zip(stressed)
                .find(|(_, stressed)| stressed.mirrored)
                .map(|(scores, _)| scores.consistency),
            stress_consistency: round(mean(changed().map(|scores| scores.consistency))),
            stress_balanced_accuracy: round(mean(changed().filter_map(|scores| scores.balanced_accuracy))),
        };
        let confusion = self.truth.steer.is_some().then_some(steer.confusion);
        // The mirror alone is not a stress test.
        let stress = if stress.len() > 1 { stress } else { Vec::new() };
        Scorecard { scores, detail: Detail { confusion, groups: self.groups(&steer), stress }, answers, mirror_answers }
    }

    fn groups(&self, steer: &Marked) -> Vec<GroupScores> {
        let mut members: BTreeMap<&str, Vec<usize>> = BTreeMap::new();
        self.truth.groups.iter().enumerate().for_each(|(sample, group)| members.entry(group).or_default().push(sample));
        let score = |(group, samples): (&&str, &Vec<usize>)| {
            let confusion = Confusion::of(
                samples.iter().filter_map(|&at| Some((steer.decisions[at].level, *steer.labels.get(at)?))),
            );
            GroupScores {
                group: (*group).into(),
                frames: samples.len(),
                confidence: mean(samples.iter().filter_map(|&at| steer.decisions[at].confidence())).map(rounded),
                accuracy: confusion.accuracy().map(rounded),
                balanced_accuracy: confusion.balanced_accuracy().map(rounded),
                wrong_way: confusion.wrong_way().map(rounded),
            }
        };
        if members.len() <= MAX_GROUPS { members.iter().map(score).collect() } else { Vec::new() }
    }
}

fn shares(answers: &[Level]) -> [f64; 3] {
    tally(answers.iter().copied()).map(|count| rounded(count as f64 / answers.len() as f64))
}

fn stress(stressed: &Stressed, plain: &[Level], labels: &[Level]) -> StressScores {
    let against = |expected: &[Level]| {
        let turned = expected.iter().map(|&level| if stressed.mirrored { level.opposite() } else { level });
        Confusion::of(stressed.answers.iter().copied().zip(turned))
    };
    let (confusion, [share_left, share_straight, share_right]) = (against(labels), shares(&stressed.answers));
    StressScores {
        condition: stressed.condition.clone(),
        accuracy: confusion.accuracy().map(rounded),
        balanced_accuracy: confusion.balanced_accuracy().map(rounded),
        consistency: rounded(against(plain).exact().unwrap_or_default()),
        share_left,
        share_straight,
        share_right,
    }
}
