//! What still frames add to a summary: the baseline, ties among the best, and the frames that are answered wrongly.

use super::Job;
use super::stills::Stills;
use crate::frames::{Collection, builtin};
use crate::metrics::evidence::with_mirrors;
use crate::metrics::summary::{Baseline, ByFrame, FrameNote, FramesInfo, Row, Summary};
use crate::metrics::{Basis, Ranking, Scorecard, baseline, credit, rounded, tally, ties};
use crate::policy::{Axis, Level};

const WORST_FRAMES: usize = 12;
const SUSPECT_FRAMES: usize = 24;
/// A frame is suspect when this share of at least three checkpoints gets it wrong.
const SUSPECT_SHARE: f64 = 0.9;

pub struct Witness<'a> {
    pub job: &'a Job,
    pub stills: &'a Stills,
}

impl Witness<'_> {
    pub fn complete(&self, summary: &mut Summary, ranking: &Ranking) {
        let Self { job, stills } = *self;
        let (truth, rows) = (&stills.judge(job).truth, &summary.checkpoints);
        let card = |at: usize| stills.card(&rows[at].fingerprint).map(|(_, card)| card);
        let (places, cards): (Vec<usize>, Vec<&Scorecard>) =
            (0..rows.len()).filter_map(|at| Some((at, card(at)?))).unzip();
        for (&at, card) in places.iter().zip(&cards) {
            summary.details[at].detail = card.detail.clone();
        }
        let label_counts = truth.steer.as_ref().map(|labels| tally(labels.iter().copied()));
        summary.settings = stills.settings;
        summary.frames = FramesInfo {
            id: stills.frames_id.clone(),
            path: match &job.labels.collection {
                Collection::Path(path) => Some(std::path::absolute(path).unwrap_or(path.clone()).display().to_string()),
                Collection::Builtin => None,
            },
            builtin_version: (job.labels.collection == Collection::Builtin).then_some(builtin::VERSION),
            count: stills.scored.len(),
            units: truth.units.iter().max().map_or(0, |last| last + 1),
            label_counts,
        };
        summary.notes =
            [&stills.setup.assumptions[..], &summary.notes, &job.labels.notes, &stills.index.notes].concat();
        let unlabelled = job.labels.samples.len() - stills.scored.len();
        if unlabelled > 0 {
            let stressed = if job.stress { " Stress uses them too." } else { "" };
            summary
                .notes
                .push(format!("The scores leave out {} with no label.{stressed}", crate::count(unlabelled, "frame")));
        }
        if stills.settings != job.settings {
            summary.notes.push(format!(
                "No action steers less than {}°, so the smallest angles count as STRAIGHT. Change that with --straight-within.",
                job.settings.straight_within_deg
            ));
        }
        if stills.setup.spec.head_for(Axis::Accelerate).is_some() && truth.accelerate.is_none() {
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
            summary.suspect_frames = self.suspects(&cards, labels);
        }
        summary.suspect_count = summary.suspect_frames.len();
        summary.suspect_frames.truncate(SUSPECT_FRAMES);

        let picked = places.iter().position(|&at| Some(at) == ranking.best());
        let Some((pick, best)) = summary.recommended.as_mut().zip(picked) else { return };
        let company = if cards.iter().all(|card| !card.mirror_answers.is_empty()) {
            let both_ways = |card: &&Scorecard| Scorecard {
                answers: [&card.answers[..], &card.mirror_answers].concat(),
                ..Scorecard::default()
            };
            let cards: Vec<Scorecard> = cards.iter().map(both_ways).collect();
            ties::compare(&Vec::from_iter(&cards), best, &with_mirrors(labels), &truth.units.repeat(2))
        } else {
            ties::compare(&cards, best, labels, &truth.units)
        };
        if ranking.basis == Basis::Stills {
            pick.tied = company.tied.iter().map(|&at| rows[places[at]].checkpoint.clone()).collect();
        }
        pick.beats_constant = company.beats_constant;
        pick.worst_frames = self.worst_frames(&rows[places[best]], labels).unwrap_or_default();
        pick.by_frame =
            ByFrame::new(stills.order.iter().map(|&at| (cards[best].answers[at], labels[at], truth.units[at])));
    }

    fn note(&self, sample: usize, predicted: Level, label: Level, strength: Option<f64>) -> FrameNote {
        let sample = self.stills.scored[sample];
        FrameNote {
            image: self.job.labels.samples[sample].image.clone(),
            hash: format!("{:016x}", self.stills.index.hashes[sample]),
            label: Axis::Steer.name(label).into(),
            predicted: Axis::Steer.name(predicted).into(),
            strength: strength.map(rounded),
        }
    }

    fn worst_frames(&self, row: &Row, labels: &[Level]) -> Option<Vec<FrameNote>> {
        let spec = &self.stills.setup.spec;
        let predictions = self.stills.predictions(&row.checkpoint, &row.fingerprint).ok()?;
        let decisions = predictions.decisions(spec, spec.steering(), self.stills.settings.straight_within_deg);
        let decisions = Vec::from_iter(self.stills.scored.iter().map(|&at| &decisions[at]));
        let mut wrong: Vec<usize> = (0..labels.len()).filter(|&at| decisions[at].level != labels[at]).collect();
        let badness = |at: usize| {
            let sureness = decisions[at].confidence().or(decisions[at].steering_deg().map(f64::abs));
            (-credit(decisions[at].level, labels[at]), sureness)
        };
        wrong.sort_by(|&a, &b| badness(b).partial_cmp(&badness(a)).unwrap_or(std::cmp::Ordering::Equal));
        let describe = |&at: &usize| self.note(at, decisions[at].level, labels[at], decisions[at].confidence());
        Some(wrong.iter().take(WORST_FRAMES).map(describe).collect())
    }

    /// Those on which the checkpoints agree most come first, since they are the likeliest to be mislabelled.
    fn suspects(&self, cards: &[&Scorecard], labels: &[Level]) -> Vec<FrameNote> {
        let suspect = |(sample, &label): (usize, &Level)| {
            let votes = tally(cards.iter().map(|card| card.answers[sample]));
            let wrong = 1.0 - votes[label.index()] as f64 / cards.len() as f64;
            let answer = Level::ALL.into_iter().max_by_key(|level| votes[level.index()])?;
            (cards.len() >= 3 && rounded(wrong) >= SUSPECT_SHARE)
                .then(|| (votes[answer.index()], self.note(sample, answer, label, Some(wrong))))
        };
        let mut found: Vec<_> = labels.iter().enumerate().filter_map(suspect).collect();
        found.sort_by_key(|(votes, _)| std::cmp::Reverse(*votes));
        found.into_iter().map(|(_, note)| note).collect()
    }
}
