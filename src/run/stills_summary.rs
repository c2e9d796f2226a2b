//! What still frames add to a summary: the baseline, ties among the best, and the frames that are answered wrongly.

use super::Job;
use super::stills::Stills;
use crate::frames::{Collection, builtin};
use crate::metrics::evidence::with_mirrors;
use crate::metrics::summary::{Baseline, ByFrame, FrameNote, FramesInfo, Row, Summary};
use crate::metrics::{Basis, Scorecard, baseline, credit, rounded, tally, ties};
use crate::policy::{Axis, Level};

const WORST_FRAMES: usize = 12;
const SUSPECT_FRAMES: usize = 24;
/// A frame is suspect when this share of at least three checkpoints gets it wrong.
const SUSPECT_SHARE: f64 = 0.9;

impl Stills {
    pub(super) fn add_to(&self, summary: &mut Summary, job: &Job) {
        let (truth, rows) = (&self.judge(job).truth, &summary.checkpoints);
        let card = |at: usize| self.card(&rows[at].fingerprint).map(|(_, card)| card);
        let (places, cards): (Vec<usize>, Vec<&Scorecard>) =
            (0..rows.len()).filter_map(|at| Some((at, card(at)?))).unzip();
        for (&at, card) in places.iter().zip(&cards) {
            summary.details[at].detail = card.detail.clone();
        }
        let label_counts = truth.steer.as_ref().map(|labels| tally(labels.iter().copied()));
        summary.settings = self.settings;
        summary.frames = FramesInfo {
            id: self.frames_id.clone(),
            path: match &job.labels.collection {
                Collection::Path(path) => Some(std::path::absolute(path).unwrap_or(path.clone()).display().to_string()),
                Collection::Builtin => None,
            },
            builtin_version: (job.labels.collection == Collection::Builtin).then_some(builtin::VERSION),
            count: self.scored.len(),
            units: truth.units.iter().max().map_or(0, |last| last + 1),
            label_counts,
        };
        summary.notes = [&self.setup.assumptions[..], &summary.notes, &job.labels.notes, &self.index.notes].concat();
        let unlabelled = job.labels.samples.len() - self.scored.len();
        if unlabelled > 0 {
            let stressed = if job.stress { " Stress uses them too." } else { "" };
            summary
                .notes
                .push(format!("The scores leave out {} with no label.{stressed}", crate::count(unlabelled, "frame")));
        }
        if self.settings != job.settings {
            summary.notes.push(format!(
                "No action steers less than {}°, so the smallest angles count as STRAIGHT. Change that with --straight-within.",
                job.settings.straight_within_deg
            ));
        }
        if self.setup.spec.head_for(Axis::Accelerate).is_some() && truth.accelerate.is_none() {
            summary.notes.push(
                "The labels have no `accelerate` column, so that head's accuracy and the total loss are empty.".into(),
            );
        }

        let Some(labels) = truth.steer.as_deref() else { return };
        let directions = label_counts.iter().flatten().filter(|&&count| count > 0).count();
        summary.baseline = baseline(labels).map(|(answer, accuracy)| Baseline {
            answer: Axis::Steer.name(answer).into(),
            accuracy,
            balanced_accuracy: rounded(1.0 / directions as f64),
        });
        // The built-in labels come from geometry, so there is nothing in them to check.
        if job.has_own_frames() {
            summary.suspect_frames = self.suspects(job, &cards, labels);
        }
        summary.suspect_count = summary.suspect_frames.len();
        summary.suspect_frames.truncate(SUSPECT_FRAMES);

        let picked = places.iter().position(|&at| summary.ranking.first() == Some(&rows[at].checkpoint));
        let Some((pick, best)) = summary.recommended.as_mut().zip(picked) else { return };
        let level = if cards.iter().all(|card| !card.mirror_answers.is_empty()) {
            let both_ways = |card: &&Scorecard| Scorecard {
                answers: [&card.answers[..], &card.mirror_answers].concat(),
                ..Scorecard::default()
            };
            let cards: Vec<Scorecard> = cards.iter().map(both_ways).collect();
            ties::compare(&Vec::from_iter(&cards), best, &with_mirrors(labels), &truth.units.repeat(2))
        } else {
            ties::compare(&cards, best, labels, &truth.units)
        };
        if pick.basis == Basis::Stills {
            pick.tied = level.tied.iter().map(|&at| rows[places[at]].checkpoint.clone()).collect();
        }
        pick.beats_constant = level.beats_constant;
        pick.worst_frames = self.worst_frames(job, &rows[places[best]], labels).unwrap_or_default();
        pick.by_frame =
            ByFrame::new(self.order.iter().map(|&at| (cards[best].answers[at], labels[at], truth.units[at])));
    }

    fn note(&self, job: &Job, sample: usize, predicted: Level, label: Level, strength: Option<f64>) -> FrameNote {
        let sample = self.scored[sample];
        FrameNote {
            image: job.labels.samples[sample].image.clone(),
            hash: format!("{:016x}", self.index.hashes[sample]),
            label: Axis::Steer.name(label).into(),
            predicted: Axis::Steer.name(predicted).into(),
            strength: strength.map(rounded),
        }
    }

    fn worst_frames(&self, job: &Job, row: &Row, labels: &[Level]) -> Option<Vec<FrameNote>> {
        let spec = &self.setup.spec;
        let predictions = self.predictions(&row.checkpoint, &row.fingerprint).ok()?;
        let decisions = predictions.decisions(spec, spec.steering(), self.settings.straight_within_deg);
        let decisions = Vec::from_iter(self.scored.iter().map(|&at| &decisions[at]));
        let mut wrong: Vec<usize> = (0..labels.len()).filter(|&at| decisions[at].level != labels[at]).collect();
        let badness = |at: usize| {
            let sureness = decisions[at].confidence().or(decisions[at].steering_deg().map(f64::abs));
            (-credit(decisions[at].level, labels[at]), sureness)
        };
        wrong.sort_by(|&a, &b| badness(b).partial_cmp(&badness(a)).unwrap_or(std::cmp::Ordering::Equal));
        let describe = |&at: &usize| self.note(job, at, decisions[at].level, labels[at], decisions[at].confidence());
        Some(wrong.iter().take(WORST_FRAMES).map(describe).collect())
    }

    /// Those on which the checkpoints agree most come first, since they are the likeliest to be mislabelled.
    fn suspects(&self, job: &Job, cards: &[&Scorecard], labels: &[Level]) -> Vec<FrameNote> {
        let suspect = |(sample, &label): (usize, &Level)| {
            let votes = tally(cards.iter().map(|card| card.answers[sample]));
            let wrong = 1.0 - votes[label.index()] as f64 / cards.len() as f64;
            let answer = Level::ALL.into_iter().max_by_key(|level| votes[level.index()])?;
            (cards.len() >= 3 && rounded(wrong) >= SUSPECT_SHARE)
                .then(|| (votes[answer.index()], self.note(job, sample, answer, label, Some(wrong))))
        };
        let mut found: Vec<_> = labels.iter().enumerate().filter_map(suspect).collect();
        found.sort_by_key(|(votes, _)| std::cmp::Reverse(*votes));
        found.into_iter().map(|(_, note)| note).collect()
    }
}
