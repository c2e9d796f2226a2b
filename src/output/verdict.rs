//! The verdict in plain sentences, for the terminal and the report alike.

use crate::error::count;
use crate::metrics::bootstrap::MIN_UNITS;
use crate::metrics::summary::{Recommended, Row, Summary};
use crate::metrics::{Crossover, Status};
use crate::policy::{Axis, Level};

/// With fewer frames of a direction than this, one frame moves its recall by more than five points.
const FEW_FRAMES: usize = 20;
/// Labels are lopsided when one direction has this many times the frames of another.
const LOPSIDED_RATIO: usize = 4;
const NAMED_TIES: usize = 5;

fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}

/// The recommendation comes first.
pub fn sentences(summary: &Summary) -> Vec<String> {
    let mut sentences = match summary.recommended.as_ref().zip(summary.pick()) {
        Some((recommended, (row, _))) => vec![recommendation(summary, recommended, row)],
        None => vec!["These frames have no labels, so there is no accuracy and no recommendation.".into()],
    };
    sentences.extend(baseline(summary));
    sentences.extend(crossover_of(summary));
    sentences.extend(stress(summary));
    sentences.extend(labels(summary));
    sentences
}

fn recommendation(summary: &Summary, recommended: &Recommended, row: &Row) -> String {
    let (name, scores) = (&row.checkpoint, &row.scores);
    let interval = scores
        .balanced_accuracy_low
        .zip(scores.balanced_accuracy_high)
        .map(|(low, high)| format!(" (95% interval {low:.2}–{high:.2})"));
    let score = format!("{:.3}{}", scores.balanced_accuracy.unwrap_or_default(), interval.unwrap_or_default());
    if summary.checkpoints.len() == 1 {
        return format!("{name} has a balanced accuracy of {score}.");
    }
    let tied = &recommended.tied;
    let company = match tied.len() {
        0 => "It is clearly ahead of every other.".into(),
        1..=NAMED_TIES => format!("These frames can't tell it apart from {}.", tied.join(", ")),
        many => format!("These frames can't tell it apart from {many} others, listed in summary.json."),
    };
    format!("Recommended: {name}, for the highest balanced accuracy, {score}. {company}")
}

fn baseline(summary: &Summary) -> Option<String> {
    let (baseline, recommended, (pick, _)) =
        (summary.baseline.as_ref()?, summary.recommended.as_ref()?, summary.pick()?);
    let above = summary.checkpoints.iter().filter(|row| row.scores.accuracy > Some(baseline.accuracy)).count();
    let beaten = match above {
        0 => "no checkpoint beats that".into(),
        _ => format!("{above} of {} beat{} that", summary.checkpoints.len(), if above == 1 { "s" } else { "" }),
    };
    let chance = baseline.balanced_accuracy;
    let balanced = match pick.scores.balanced_accuracy > Some(chance) {
        false => {
            format!(" None beats a constant answer on balanced accuracy ({chance:.2}), so don't rely on any of them.")
        }
        true if !recommended.beats_constant => {
            format!(" On balanced accuracy, none is clearly above a constant answer ({chance:.2}).")
        }
        true => String::new(),
    };
    Some(format!(
        "Baseline: always answering {} has accuracy {:.2}, and {beaten}.{balanced}",
        baseline.answer, baseline.accuracy
    ))
}

fn crossover_of(summary: &Summary) -> Option<String> {
    if summary.checkpoints.iter().all(|row| row.scores.confidence.is_none()) {
        return Some("A continuous model gives no probabilities, so it has no confidence and no crossover.".into());
    }
    summary.baseline.is_some().then(|| crossover(summary.crossover, summary.settings.patience))
}

/// One sentence on a crossover that takes `patience` checkpoints to confirm.
pub fn crossover(crossover: Crossover, patience: usize) -> String {
    let step = crossover.step.unwrap_or_default();
    match crossover.status {
        Status::Confirmed => format!(
            "Crossover at step {step}: confidence stays above accuracy for {} from there. As a rule of thumb, overfitting has begun.",
            count(patience, "checkpoint")
        ),
        Status::Tentative => format!(
            "Tentative crossover at step {step}: confidence is above accuracy, but not yet for {patience} checkpoints in a row."
        ),
        Status::FromStart => {
            format!("Confidence is above accuracy from the start (step {step}), so any crossover came earlier.")
        }
        Status::None => "No crossover: confidence has not stayed above accuracy.".into(),
        Status::Undefined => "A crossover needs at least two checkpoints with a confidence and an accuracy.".into(),
    }
}

fn stress(summary: &Summary) -> Option<String> {
    let (row, detail) =
        summary.pick().or(summary.checkpoints.last().zip(summary.details.last().map(|saved| &saved.detail)))?;
    let weakest = detail
        .stress
        .iter()
        .filter(|scores| scores.condition != "mirror")
        .min_by(|a, b| a.consistency.total_cmp(&b.consistency))?;
    let scores = &row.scores;
    let shares = [scores.share_left?, scores.share_straight?, scores.share_right?];
    let lazy = Level::ALL.into_iter().find(|level| shares[level.index()] >= 0.8);
    let caution = lazy.map(|level| {
        format!(
            " But it answers {} on {} of frames, which makes it look steady.",
            Axis::Steer.name(level),
            percent(shares[level.index()])
        )
    });
    Some(format!(
        "Under stress, {} keeps its direction on {} of frames, and least under {} ({}). Mirror consistency is {:.2}.{}",
        row.checkpoint,
        percent(scores.stress_consistency?),
        weakest.condition,
        percent(weakest.consistency),
        scores.mirror_consistency?,
        caution.unwrap_or_default()
    ))
}

fn labels(summary: &Summary) -> Option<String> {
    let counts @ [left, straight, right] = summary.frames.label_counts?;
    let (fewest, most) = (counts.into_iter().min()?, counts.into_iter().max()?);
    let (few, lopsided) = (fewest < FEW_FRAMES, most >= LOPSIDED_RATIO * fewest);
    let mut faults = Vec::new();
    if few || lopsided {
        let fault = if few && lopsided {
            "too few and lopsided"
        } else if few {
            "too few"
        } else {
            "lopsided"
        };
        faults.push(format!(
            "The labels are {fault} ({left} LEFT, {straight} STRAIGHT, {right} RIGHT); aim for similar numbers, at least {FEW_FRAMES} of each."
        ));
    }
    if summary.frames.units < MIN_UNITS {
        let units = summary.frames.units;
        faults.push(format!(
            "Intervals and a clear winner need at least {MIN_UNITS} episodes or separate frames; {units} is too few."
        ));
    }
    (!faults.is_empty()).then(|| faults.join(" "))
}
