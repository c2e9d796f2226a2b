//! Gathers a run's scorecards and laps into its summary.

use serde::Serialize;

use super::Job;
use super::racing::Racing;
use super::stills::Stills;
use super::witness::Witness;
use crate::metrics::curve::crossover_of;
use crate::metrics::laps::{LapSheet, Times};
use crate::metrics::plateau::plateau;
use crate::metrics::race::Race;
use crate::metrics::summary::{CheckpointDetail, FORMAT, Failure, OtherPick, Recommended, Row, RunInfo, Summary};
use crate::metrics::{Basis, Ranking, rounded};
use crate::model::Setup;
use crate::policy::CameraFormat;
use crate::results::SavedRun;

/// A checkpoint that may get a row.
#[derive(Serialize)]
pub struct Entrant {
    pub name: String,
    pub step: Option<u64>,
    pub fingerprint: String,
    pub laps: LapSheet,
}

/// What one pass has to add to a summary.
#[derive(Default, Serialize)]
pub struct Remarks {
    pub run_notes: Vec<String>,
    pub trainer_note: Option<String>,
    pub failed: Vec<Failure>,
}

/// What is known of a run's checkpoints.
pub struct Findings<'a> {
    pub setup: &'a Setup,
    pub stills: Option<&'a Stills>,
    pub racing: Option<&'a Racing>,
    /// Those with still-frame scores or laps, by step.
    pub entrants: &'a [Entrant],
    /// The run's saved race for the other purpose, and each entrant's laps in it.
    pub other_race: Option<(Race, Vec<LapSheet>)>,
}

fn row(entrant: &Entrant) -> Row {
    let Entrant { name, step, fingerprint, laps } = entrant;
    let engine = crate::model::Engine::Rten.name().into();
    Row {
        checkpoint: name.clone(),
        step: *step,
        driven: laps.scores(),
        engine,
        fingerprint: fingerprint.clone(),
        ..Row::default()
    }
}

/// A summary with everything that laps decide, and nothing yet of still frames but what the rows hold.
fn ranked(job: &Job, run: RunInfo, rows: Vec<Row>, times: &[Times], race: Option<Race>) -> (Summary, Ranking) {
    let starts = race.as_ref().map_or(1, |race| race.starts);
    let ranking = Ranking::by_laps(&rows, times, starts, job.has_own_frames());
    let race = race.filter(|_| ranking.basis == Basis::Laps);
    let names = |places: &[usize]| places.iter().map(|&at| rows[at].checkpoint.clone()).collect::<Vec<_>>();
    let has_score = |&at: &usize| race.is_some() || rows[at].scores.balanced_accuracy.is_some();
    let recommended = ranking.best().filter(has_score).map(|at| Recommended {
        checkpoint: rows[at].checkpoint.clone(),
        step: rows[at].step,
        basis: ranking.basis,
        tracks: race.as_ref().map(Race::tracks).unwrap_or_default(),
        cars: race.as_ref().map(Race::cars).unwrap_or_default(),
        tied: names(&ranking.tied),
        tie_break: ranking.tie_break,
        ..Recommended::default()
    });
    let summary = Summary {
        format: FORMAT,
        run,
        engine: rows.last().map(|row| row.engine.clone()).unwrap_or_default(),
        frames: Default::default(),
        settings: job.settings,
        baseline: None,
        crossover: crossover_of(&rows, job.settings.patience),
        recommended,
        race,
        other_pick: None,
        plateau: None,
        ranking: names(&ranking.order),
        notes: Vec::new(),
        details: rows
            .iter()
            .map(|row| CheckpointDetail { checkpoint: row.checkpoint.clone(), detail: Default::default() })
            .collect(),
        checkpoints: rows,
        failed: Vec::new(),
        suspect_frames: Vec::new(),
        suspect_count: 0,
    };
    (summary, ranking)
}

pub fn summarise(job: &Job, saved: &SavedRun, findings: Findings, remarks: Remarks) -> Summary {
    let Findings { setup, stills, racing, entrants, other_race } = findings;
    let full_row = |entrant: &Entrant| {
        let (trainer, mut row) = (&saved.trainer, row(entrant));
        if let Some((outputs, card)) = stills.and_then(|stills| stills.card(&entrant.fingerprint)) {
            (row.scores, row.engine) = (card.scores.clone(), outputs.engine.clone());
        }
        let completion = entrant.step.and_then(|step| trainer.completion.get(&step)).copied().unwrap_or_default();
        (row.training_completion, row.evaluation_completion) =
            (completion.training.map(rounded), completion.evaluation.map(rounded));
        let marks = [("best", trainer.best_step), ("last", trainer.last_step)];
        let marks: Vec<&str> =
            marks.iter().filter(|(_, step)| step.is_some() && *step == entrant.step).map(|mark| mark.0).collect();
        Row { trainer_mark: (!marks.is_empty()).then(|| marks.join(" ")), ..row }
    };
    let run = RunInfo {
        name: saved.name.clone(),
        id: saved.id.clone(),
        location: saved.location.clone(),
        description: serde_json::from_str(&setup.description).unwrap_or_default(),
        observation: setup.spec.observation.clone(),
        trainer_best_step: saved.trainer.best_step,
        trainer_last_step: saved.trainer.last_step,
    };
    let times: Vec<Times> = entrants.iter().map(|entrant| entrant.laps.times()).collect();
    let race = racing.map(|racing| racing.race.clone());
    let (mut summary, ranking) = ranked(job, run, entrants.iter().map(full_row).collect(), &times, race);

    summary.notes = remarks.run_notes;
    if let Some(stills) = stills {
        Witness { job, stills }.complete(&mut summary, &ranking);
    }
    if let Some((race, racing)) = summary.race.as_ref().zip(racing) {
        let rows = &summary.checkpoints;
        let driven = rows
            .iter()
            .zip(&times)
            .filter_map(|(row, times)| Some((row.step?, &times.heats[..], row.driven.clean_laps? > 0.0)));
        summary.plateau = plateau(&driven.collect::<Vec<_>>(), race.starts, job.laps.patience);
        summary.notes.extend(racing.notes.iter().cloned());
        let absent = times.iter().filter(|times| times.heats.is_empty()).count();
        if absent > 0 {
            let advice = if job.laps.drives() { "their files are gone" } else { "add --laps to drive them" };
            let absent = crate::count(absent, "checkpoint");
            summary.notes.push(format!("The pick leaves out {absent} with no laps in this race: {advice}."));
        }
        if let Some((race, sheets)) = other_race {
            let times: Vec<Times> = sheets.iter().map(LapSheet::times).collect();
            let other = Ranking::by_laps(rows, &times, race.starts, job.has_own_frames());
            let differs = other.best().filter(|&at| other.basis == Basis::Laps && Some(at) != ranking.best());
            summary.other_pick = differs.map(|at| OtherPick { checkpoint: rows[at].checkpoint.clone(), race });
        }
    }
    summary.notes.extend(remarks.trainer_note);
    summary.failed = remarks.failed;
    summary
}

/// `racings` has one for each entrant. They differ at most in their cars.
pub fn summarise_field(job: &Job, entrants: &[Entrant], racings: &[Racing], failed: Vec<Failure>) -> Summary {
    let (mut race, mut notes) = (racings[0].race.clone(), Vec::new());
    for racing in racings {
        race.venues.extend(
            racing.race.venues.iter().filter(|venue| !race.venues.contains(venue)).cloned().collect::<Vec<_>>(),
        );
        notes.extend(racing.notes.iter().filter(|note| !notes.contains(*note)).cloned().collect::<Vec<_>>());
    }
    if racings.iter().any(|racing| racing.race.cars() != race.cars()) {
        notes.push("Each model drove its own metadata's car. To race them all in one, add --car.".into());
    }
    let run = RunInfo {
        name: RunInfo::FIELD.into(),
        id: RunInfo::FIELD.into(),
        location: String::new(),
        description: serde_json::Value::Null,
        observation: CameraFormat::CAMERA,
        trainer_best_step: None,
        trainer_last_step: None,
    };
    let times: Vec<Times> =
        entrants.iter().map(|entrant| Times { decider: Vec::new(), ..entrant.laps.times() }).collect();
    Summary { notes, failed, ..ranked(job, run, entrants.iter().map(row).collect(), &times, Some(race)).0 }
}
