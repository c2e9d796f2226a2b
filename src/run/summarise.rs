//! Gathers a run's scorecards into its summary.

use std::collections::HashMap;
use std::hash::Hasher;

use twox_hash::XxHash3_64;

use super::context::{Card, Context};
use super::ledger::{Entry, SavedRun};
use crate::engine::Engine;
use crate::frames::{FrameSet, builtin};
use crate::metrics::curve::crossover_of;
use crate::metrics::summary::{
    Baseline, ByFrame, CheckpointDetail, FORMAT, FrameNote, FramesInfo, Recommended, Row, RunInfo, Summary,
};
use crate::metrics::{Scorecard, baseline, credit, recommend, rounded, tally};
use crate::policy::{Axis, Level};
use crate::source::{Kind, Run, Source};

const WORST_FRAMES: usize = 12;
const SUSPECT_FRAMES: usize = 24;
/// A frame is suspect when this share of at least three checkpoints gets it wrong.
const SUSPECT_SHARE: f64 = 0.9;

/// Checkpoints with no card were never scored on these frames, and are left out.
pub fn summarise(
    source: &Source,
    run: &Run,
    saved: &SavedRun,
    context: &Context,
    cards: &HashMap<String, Card>,
    engine: Engine,
) -> Summary {
    let (truth, settings, frames) = (&context.judge.truth, context.judge.settings, &context.frames);
    let scored: Vec<(&Entry, &Card)> =
        saved.entries.iter().filter_map(|entry| Some((entry, cards.get(&entry.fingerprint)?))).collect();
    let rows: Vec<Row> = scored.iter().map(|(entry, card)| row(entry, card, saved)).collect();
    let cards: Vec<&Scorecard> = scored.iter().map(|(_, card)| &card.0).collect();
    let labels = truth.steer.as_deref();
    let label_counts = labels.map(|labels| tally(labels.iter().copied()));

    let (frames_id, order) = identify(frames);

    let recommended = labels.and_then(|labels| {
        let choice = recommend(&cards, labels, &truth.units)?;
        let best = &rows[choice.best];
        Some(Recommended {
            checkpoint: best.checkpoint.clone(),
            step: best.step,
            tied: choice.tied.iter().map(|&at| rows[at].checkpoint.clone()).collect(),
            beats_constant: choice.beats_constant,
            worst_frames: worst_frames(context, best, labels).unwrap_or_default(),
            by_frame: ByFrame::new(
                order.iter().map(|&at| (cards[choice.best].answers[at], labels[at], truth.units[at])),
            ),
        })
    });
    let directions = label_counts.iter().flatten().filter(|&&count| count > 0).count();
    let mut suspect_frames = labels.map(|labels| suspects(frames, &cards, labels)).unwrap_or_default();
    let suspect_count = suspect_frames.len();
    suspect_frames.truncate(SUSPECT_FRAMES);

    let mut notes = [&context.setup.assumptions[..], &run.notes, &frames.labels.notes, &frames.notes].concat();
    if context.setup.spec.head_for(Axis::Accelerate).is_some() && truth.accelerate.is_none() {
        notes.push(
            "The labels have no `accelerate` column, so that head's accuracy and the total loss are empty.".into(),
        );
    }
    Summary {
        format: FORMAT,
        run: RunInfo {
            name: run.name.clone(),
            id: saved.id.clone(),
            location: if source.kind() == Kind::Archive { source.location() } else { source.locate(&run.folder) },
            description: serde_json::from_str(&context.setup.description).unwrap_or_default(),
            observation: frames.observation.clone(),
            trainer_best_step: saved.simulated.best_step,
            trainer_last_step: saved.simulated.last_step,
        },
        engine: engine.name().into(),
        frames: FramesInfo {
            id: frames_id,
            path: frames
                .labels
                .path
                .as_ref()
                .map(|path| std::path::absolute(path).unwrap_or(path.clone()).display().to_string()),
            builtin_version: frames.labels.path.is_none().then_some(builtin::VERSION),
            count: frames.len(),
            units: truth.units.iter().max().map_or(0, |last| last + 1),
            label_counts,
        },
        settings,
        baseline: labels.and_then(baseline).map(|(answer, accuracy)| Baseline {
            answer: Axis::Steer.name(answer).into(),
            accuracy,
            balanced_accuracy: rounded(1.0 / directions as f64),
        }),
        crossover: crossover_of(&rows, settings.patience),
        recommended,
        notes,
        details: scored
            .iter()
            .map(|(entry, card)| CheckpointDetail { checkpoint: entry.name.clone(), detail: card.0.detail.clone() })
            .collect(),
        checkpoints: rows,
        failed: Vec::new(),
        suspect_frames,
        suspect_count,
    }
}

fn row(entry: &Entry, (card, engine): &Card, saved: &SavedRun) -> Row {
    let simulated = &saved.simulated;
    let laps = entry.step.and_then(|step| simulated.completion.get(&step)).copied().unwrap_or_default();
    let marks = [("best", simulated.best_step), ("last", simulated.last_step)];
    let marks: Vec<&str> =
        marks.iter().filter(|(_, step)| step.is_some() && *step == entry.step).map(|mark| mark.0).collect();
    Row {
        checkpoint: entry.name.clone(),
        step: entry.step,
        scores: card.scores.clone(),
        training_completion: laps.training.map(rounded),
        evaluation_completion: laps.evaluation.map(rounded),
        trainer_mark: (!marks.is_empty()).then(|| marks.join(" ")),
        engine: engine.clone(),
        fingerprint: entry.fingerprint.clone(),
    }
}

/// The set's id and an order for its samples, neither of which depends on the order of the rows.
fn identify(frames: &FrameSet) -> (String, Vec<usize>) {
    let key = |at: usize| {
        let sample = &frames.samples()[at];
        (frames.hashes[at], [sample.steer, sample.accelerate].map(|label| label.map_or(3, |level| level.index() as u8)))
    };
    let (mut order, mut hasher) = ((0..frames.len()).collect::<Vec<_>>(), XxHash3_64::new());
    order.sort_by_key(|&at| key(at));
    for (hash, labels) in order.iter().map(|&at| key(at)) {
        hasher.write(&hash.to_le_bytes());
        hasher.write(&labels);
    }
    (format!("{:016x}", hasher.finish()), order)
}

fn note(frames: &FrameSet, sample: usize, predicted: Level, label: Level, strength: Option<f64>) -> FrameNote {
    FrameNote {
        image: frames.samples()[sample].image.clone(),
        hash: format!("{:016x}", frames.hashes[sample]),
        label: Axis::Steer.name(label).into(),
        predicted: Axis::Steer.name(predicted).into(),
        strength: strength.map(rounded),
    }
}

fn worst_frames(context: &Context, row: &Row, labels: &[Level]) -> Option<Vec<FrameNote>> {
    let spec = &context.setup.spec;
    let predictions = context.records.find(&row.fingerprint)?.predictions();
    let decisions = predictions.decisions(spec, spec.steering(), context.judge.settings.straight_within_deg);
    let mut wrong: Vec<usize> = (0..labels.len()).filter(|&at| decisions[at].level != labels[at]).collect();
    let badness = |at: usize| {
        let sureness = decisions[at].confidence().or(decisions[at].steering_deg().map(f64::abs));
        (-credit(decisions[at].level, labels[at]), sureness)
    };
    wrong.sort_by(|&a, &b| badness(b).partial_cmp(&badness(a)).unwrap_or(std::cmp::Ordering::Equal));
    let describe = |&at: &usize| note(&context.frames, at, decisions[at].level, labels[at], decisions[at].confidence());
    Some(wrong.iter().take(WORST_FRAMES).map(describe).collect())
}

/// Those on which the checkpoints agree most come first, since they are the likeliest to be mislabelled.
fn suspects(frames: &FrameSet, cards: &[&Scorecard], labels: &[Level]) -> Vec<FrameNote> {
    let suspect = |(sample, &label): (usize, &Level)| {
        let votes = tally(cards.iter().map(|card| card.answers[sample]));
        let wrong = 1.0 - votes[label.index()] as f64 / cards.len() as f64;
        let answer = Level::ALL.into_iter().max_by_key(|level| votes[level.index()])?;
        (cards.len() >= 3 && rounded(wrong) >= SUSPECT_SHARE)
            .then(|| (votes[answer.index()], note(frames, sample, answer, label, Some(wrong))))
    };
    let mut found: Vec<_> = labels.iter().enumerate().filter_map(suspect).collect();
    found.sort_by_key(|(votes, _)| std::cmp::Reverse(*votes));
    found.into_iter().map(|(_, note)| note).collect()
}
