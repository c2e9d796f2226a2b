//! A race between models that are not one run. Their laps are saved like any others, but they have no ledger.

use std::collections::HashSet;
use std::path::Path;

use super::gallery::lap_files;
use super::plan::Worlds;
use super::racing::{Racing, Round};
use super::summarise::{Entrant, summarise_field};
use super::{Job, Observer, Outcome, ResultsFolder};
use crate::evaluate::laps::licence;
use crate::metrics::summary::Failure;
use crate::model::{Descriptions, Model, Setup};
use crate::results::Tables;
use crate::results::location::refuse_misplaced;
use crate::source::{Checkpoint, Kind, Run, Source, TrainingParams};
use crate::{Error, Result, files};

/// What to call a checkpoint among strangers.
fn label(source: &Source, run: &Run, checkpoint: &Checkpoint) -> String {
    match (source.kind(), run.checkpoints.len()) {
        (Kind::Archive, 1) => files::name(Path::new(&source.location())),
        _ => format!("{}/{}", run.name, checkpoint.name()),
    }
}

/// Races every checkpoint of every source against the others, and publishes the leaderboard in `folder`.
/// A source is opened only when its turn comes, so that archives are not all in memory at once.
pub fn race(
    job: &Job,
    sources: &[&dyn Fn() -> Result<Source>],
    mut folder: ResultsFolder,
    observer: &dyn Observer,
) -> Result<Outcome> {
    job.laps.check()?;
    let (mut worlds, mut racings, mut entrants) = (Worlds::default(), Vec::<Racing>::new(), Vec::new());
    let (mut names, mut outcome) = (HashSet::new(), Outcome { folder: folder.path().into(), ..Outcome::default() });
    for open in sources {
        let read = || {
            let source = open()?;
            let run = source.find_run()?;
            Ok((Descriptions::find(&source, &run, job.description.as_ref())?, source, run))
        };
        let Ok((descriptions, source, run)) = read().map_err(|error| outcome.unread.push(error)) else { continue };
        refuse_misplaced(folder.path(), &source, &job.labels)?;
        // Runs may name different tracks, and a race needs one.
        let own = TrainingParams::near(&source, &run.folder).and_then(std::result::Result::ok);
        if let Some(world) = own.as_ref().and_then(|own| own.world.as_ref()).filter(|_| job.laps.tracks.is_empty()) {
            outcome
                .notes
                .push(format!("{} was trained on {world}. To race them all there, add --track {world}.", run.name));
        }
        let params = job.laps.params(own.map(|own| TrainingParams { world: None, ..own }).as_ref());
        for checkpoint in run.checkpoints.iter().take_while(|_| !observer.stopped()) {
            let mut enter = || {
                let model = Model::load(&source, checkpoint, &descriptions)?;
                let version = licence(&model.description).map_err(|problem| model.blame(problem))?;
                let racing =
                    Racing::new(job.laps.plan(version, &params, &mut worlds)?, &Setup::of(&model), &model.description);
                observer.begin(racing.work());
                racing.drive(
                    (job, &folder),
                    &model,
                    (Round::Heats, super::lanes::plan(1, 0, rayon::current_num_threads()).1),
                    observer,
                )?;
                Ok((racing, model.fingerprint))
            };
            match enter() {
                Ok((racing, fingerprint)) => {
                    let base = label(&source, &run, checkpoint);
                    let numbered = (2..).map(|number| format!("{number}/{base}"));
                    let name = std::iter::once(base.clone())
                        .chain(numbered)
                        .find(|name| names.insert(name.clone()))
                        .unwrap_or(base);
                    let laps = racing.sheet(&folder, &fingerprint);
                    entrants.push(Entrant { name, step: checkpoint.step, fingerprint, laps });
                    outcome.notes.extend(racing.take_faults());
                    racings.push(racing);
                }
                Err(error @ Error::Input { .. })
                    if error.to_string().starts_with(&source.locate(&checkpoint.file.key)) =>
                {
                    outcome.failed.push((checkpoint.clone(), error));
                }
                Err(error) => return Err(error),
            }
        }
    }
    if entrants.is_empty() {
        return Ok(outcome);
    }
    let summary = summarise_field(job, &entrants, &racings, outcome.failed.iter().map(Failure::of).collect());
    let extras = lap_files(&folder, &summary, &|at| &racings[at], job.laps.traces)?;
    let sheets: Vec<_> = entrants.iter().map(|entrant| &entrant.laps).collect();
    outcome.notes.extend(folder.make_way_for(&summary)?);
    outcome.blocked = folder
        .publish(Path::new(""), &Tables { summary: &summary, digest: 0, stills: None, sheets: &sheets, extras })?;
    outcome.summary = Some(summary);
    Ok(outcome)
}
