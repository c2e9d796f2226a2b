//! Drives laps. The cars of one entrant go in step, so that its dense layer is read once for all of them.

use rayon::prelude::*;

use super::{Chosen, Ending, Incident, Lap, Scenario, Senses, Start, TrailPoint, drivable};
use crate::Result;
use crate::model::{Engine, Model, Policy};
use crate::sim::episode::Episode;
use crate::sim::vehicle::Body;

struct Racer<'a> {
    /// Its place among the trials that were asked for.
    number: usize,
    scenario: &'a Scenario,
    start: Start,
    episode: Episode<'a>,
    chosen: Vec<Chosen>,
    incidents: Vec<Incident>,
    trail: Vec<TrailPoint>,
    senses: Senses,
}

impl Racer<'_> {
    fn look(&mut self) {
        self.senses.look(self.scenario, &self.episode, self.episode.pose(), &self.episode.objects.things);
    }

    fn drive(&mut self, chosen: Chosen) {
        let (after, step) = (chosen.drive(&mut self.episode), self.episode.steps);
        self.incidents.extend(after.fault.map(|fault| Incident { fault, step, at: after.nose().into() }));
        self.trail.push(TrailPoint { along_m: after.along_m as f32, speed: after.speed as f32 });
        self.chosen.push(chosen);
    }

    /// Adds its lap to `laps` if that has ended. Whether its trial is over, as it also is with a lap that is not finished.
    fn finish_lap(&mut self, laps: &mut Vec<Lap>, metadata_version: f64) -> Option<bool> {
        let (Episode { steps, resets, progress_at_first_reset, .. }, ending) = (&self.episode, self.episode.ending()?);
        let (progress, chosen) =
            (progress_at_first_reset.unwrap_or(ending.covered()), std::mem::take(&mut self.chosen).into());
        let (start, number, incidents) = (self.start, laps.len() as u32, std::mem::take(&mut self.incidents));
        laps.push(Lap {
            start,
            number,
            steps: *steps,
            resets: *resets,
            incidents,
            progress,
            ending,
            metadata_version,
            chosen,
            trail: std::mem::take(&mut self.trail).into(),
        });
        self.episode.begin_next_lap();
        Some(laps.len() == self.scenario.rules.format.laps() || ending != Ending::Finished)
    }
}

/// Drives the laps of each trial. They are the same on any number of threads. `lap_done` hears of each.
///
/// The built-in engine runs the network if it can, since it is the faster on a few frames and repeats itself exactly.
pub(super) fn drive(
    mut model: Model,
    trials: &[(Scenario, Start)],
    threads: usize,
    lap_done: &(dyn Fn() + Sync),
) -> Result<Vec<Vec<Lap>>> {
    let mut metadata = drivable(&model.description).map_err(|problem| model.blame(problem))?.clone();
    if trials.iter().any(|(scenario, _)| scenario.rules.physical.is_some()) {
        // There is one physical car, whatever the metadata's version.
        metadata.version = metadata.version.max(3.0);
        model.binding.spec.heads.iter_mut().for_each(|head| *head = head.as_on_the_car());
    }
    let (version, mut policy) = (metadata.version, Policy::new(&model, Engine::Auto, threads)?);
    let mut waiting = trials.iter().enumerate().map(|(number, (scenario, start))| Racer {
        number,
        scenario,
        start: *start,
        episode: scenario.episode(*start, Body::of(version)),
        chosen: Vec::new(),
        incidents: Vec::new(),
        trail: Vec::new(),
        senses: Senses::of(&model),
    });
    policy.on_its_threads(|policy| {
        let (mut racers, mut laps) = (Vec::new(), vec![Vec::new(); trials.len()]);
        loop {
            racers.extend(waiting.by_ref().take(policy.batch_size() - racers.len()));
            if racers.is_empty() {
                return Ok(laps);
            }
            racers.par_iter_mut().with_max_len(1).for_each(Racer::look);
            let decisions = policy.act(&racers.iter().map(|racer| racer.senses.observation()).collect::<Vec<_>>())?;
            for (racer, decision) in racers.iter_mut().zip(decisions) {
                racer.drive(racer.scenario.rules.action(&decision, &metadata.space));
            }
            racers.retain_mut(|racer| {
                racer.finish_lap(&mut laps[racer.number], version).inspect(|_| lap_done()) != Some(true)
            });
        }
    })
}
