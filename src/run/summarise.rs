//! Gathers a run's scorecards into its summary.

use serde::Serialize;

use super::Job;
use super::stills::{Saved, Stills};
use crate::frames::{Collection, builtin};
use crate::metrics::curve::crossover_of;
use crate::metrics::summary::{
    Baseline, ByFrame, CheckpointDetail, FORMAT, Failure, FrameNote, FramesInfo, Recommended, Row, RunInfo, Summary,
};
use crate::metrics::{Ranking, Scorecard, baseline, credit, rounded, tally, ties};
use crate::policy::{Axis, Level};
use crate::results::{SavedCheckpoint, SavedRun};

const WORST_FRAMES: usize = 12;
const SUSPECT_FRAMES: usize = 24;
/// A frame is suspect when this share of at least three checkpoints gets it wrong.
const SUSPECT_SHARE: f64 = 0.9;

/// What one pass has to add to a summary.
#[derive(Default, Serialize)]
pub struct Remarks {
    pub run_notes: Vec<String>,
    pub trainer_note: Option<String>,
    pub failed: Vec<Failure>,
}

/// Checkpoints with no card were never scored on these frames, and are left out.
pub fn summarise(job: &Job, saved: &SavedRun, stills: &Stills, remarks: Remarks) -> Summary {
    let (truth, settings, frames) = (&stills.judge(job).truth, job.settings, Frames { job, stills });
    let scored: Vec<(&SavedCheckpoint, &(Saved, Scorecard))> =
        saved.checkpoints.iter().filter_map(|entry| Some((entry, stills.card(&entry.fingerprint)?))).collect();
    let rows: Vec<Row> = scored.iter().map(|(entry, card)| row(entry, card, saved)).collect();
    let cards: Vec<&Scorecard> = scored.iter().map(|(_, card)| &card.1).collect();
    let labels = truth.steer.as_deref();
    let label_counts = labels.map(|labels| tally(labels.iter().copied()));

    let recommended = labels.and_then(|labels| {
        let first = Ranking::of(&rows).best()?;
        let (best, choice) = (&rows[first], ties::compare(&cards, first, labels, &truth.units));
        Some(Recommended {
            checkpoint: best.checkpoint.clone(),
            step: best.step,
            tied: choice.tied.iter().map(|&at| rows[at].checkpoint.clone()).collect(),
            beats_constant: choice.beats_constant,
            worst_frames: worst_frames(frames, best, labels).unwrap_or_default(),
            by_frame: ByFrame::new(
                stills.order.iter().map(|&at| (cards[first].answers[at], labels[at], truth.units[at])),
            ),
        })
    });
    let directions = label_counts.iter().flatten().filter(|&&count| count > 0).count();
    let mut suspect_frames = labels.map(|labels| suspects(frames, &cards, labels)).unwrap_or_default();
    let suspect_count = suspect_frames.len();
    suspect_frames.truncate(SUSPECT_FRAMES);

    let mut notes =
        [&stills.setup.assumptions[..], &remarks.run_notes, &job.labels.notes, &stills.index.notes].concat();
    if stills.setup.spec.head_for(Axis::Accelerate).is_some() && truth.accelerate.is_none() {
        notes.push(
            "The labels have no `accelerate` column, so that head's accuracy and the total loss are empty.".into(),
        );
    }
    notes.extend(remarks.trainer_note);
    Summary {
        format: FORMAT,
        run: RunInfo {
            name: saved.name.clone(),
            id: saved.id.clone(),
            location: saved.location.clone(),
            description: serde_json::from_str(&stills.setup.description).unwrap_or_default(),
            observation: stills.setup.spec.observation.clone(),
            trainer_best_step: saved.trainer.best_step,
            trainer_last_step: saved.trainer.last_step,
        },
        engine: job.engine.name().into(),
        frames: FramesInfo {
            id: stills.frames_id.clone(),
            path: match &job.labels.collection {
                Collection::Path(path) => Some(std::path::absolute(path).unwrap_or(path.clone()).display().to_string()),
                Collection::Builtin => None,
            },
            builtin_version: (job.labels.collection == Collection::Builtin).then_some(builtin::VERSION),
            count: job.labels.samples.len(),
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
            .map(|(entry, card)| CheckpointDetail { checkpoint: entry.name.clone(), detail: card.1.detail.clone() })
            .collect(),
        checkpoints: rows,
        failed: remarks.failed,
        suspect_frames,
        suspect_count,
    }
}

fn row(entry: &SavedCheckpoint, (outputs, card): &(Saved, Scorecard), saved: &SavedRun) -> Row {
    let simulated = &saved.trainer;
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
        engine: outputs.engine.clone(),
        fingerprint: entry.fingerprint.clone(),
    }
}

/// The frames' names and hashes.
#[derive(Clone, Copy)]
struct Frames<'a> {
    job: &'a Job,
    stills: &'a Stills,
}

fn note(frames: Frames, sample: usize, predicted: Level, label: Level, strength: Option<f64>) -> FrameNote {
    FrameNote {
        image: frames.job.labels.samples[sample].image.clone(),
        hash: format!("{:016x}", frames.stills.index.hashes[sample]),
        label: Axis::Steer.name(label).into(),
        predicted: Axis::Steer.name(predicted).into(),
        strength: strength.map(rounded),
    }
}

fn worst_frames(frames: Frames, row: &Row, labels: &[Level]) -> Option<Vec<FrameNote>> {
    let spec = &frames.stills.setup.spec;
    let predictions = frames.stills.predictions(&row.checkpoint, &row.fingerprint).ok()?;
    let decisions = predictions.decisions(spec, spec.steering(), frames.job.settings.straight_within_deg);
    let mut wrong: Vec<usize> = (0..labels.len()).filter(|&at| decisions[at].level != labels[at]).collect();
    let badness = |at: usize| {
        let sureness = decisions[at].confidence().or(decisions[at].steering_deg().map(f64::abs));
        (-credit(decisions[at].level, labels[at]), sureness)
    };
    wrong.sort_by(|&a, &b| badness(b).partial_cmp(&badness(a)).unwrap_or(std::cmp::Ordering::Equal));
    let describe = |&at: &usize| note(frames, at, decisions[at].level, labels[at], decisions[at].confidence());
    Some(wrong.iter().take(WORST_FRAMES).map(describe).collect())
}

/// Those on which the checkpoints agree most come first, since they are the likeliest to be mislabelled.
fn suspects(frames: Frames, cards: &[&Scorecard], labels: &[Level]) -> Vec<FrameNote> {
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
