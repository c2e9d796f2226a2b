//! Drives laps. The cars of one entrant go in step, so that its dense layer is read once for all of them.

use rayon::prelude::*;

use super::{Chosen, Ending, Incident, Lap, Scenario, Start, drivable};
use crate::Result;
use crate::model::{Engine, LIDAR_RAYS, Model, Observation, Policy};
use crate::policy::CameraFormat;
use crate::sim::camera::{Camera, STEREO_OFFSET_M};
use crate::sim::episode::Episode;
use crate::sim::render::Renderer;
use crate::sim::vehicle::Body;

struct Racer<'a> {
    /// Its place among the trials that were asked for.
    number: usize,
    scenario: &'a Scenario,
    start: Start,
    episode: Episode<'a>,
    chosen: Vec<Chosen>,
    incidents: Vec<Incident>,
    /// For each eye.
    greys: Vec<Vec<f32>>,
    lidar_m: Option<[f32; LIDAR_RAYS]>,
}

impl Racer<'_> {
    fn look(&mut self, format: &CameraFormat, has_lidar: bool) {
        // One for each thread, so that its buffers stay in that core's cache.
        thread_local!(static RENDERER: std::cell::RefCell<Renderer> = Default::default());
        let (world, pose, stereo) = (&self.scenario.world, self.episode.pose(), self.greys.len() == 2);
        let offsets = if stereo { [STEREO_OFFSET_M, -STEREO_OFFSET_M] } else { [0.0; 2] };
        let props = self.scenario.props.placed(&self.episode.objects.things);
        for (grey, left_m) in self.greys.iter_mut().zip(offsets) {
            let camera =
                Camera { width: format.width, height: format.height, left_m, ..self.episode.camera(world.floor_m) };
            RENDERER.with_borrow_mut(|renderer| renderer.draw(&world.stage, &props, &camera, pose).grey(stereo, grey));
            self.episode.conditions.lens.iter().for_each(|lens| lens.apply(grey, &camera, pose, world.floor_m));
        }
        self.lidar_m = has_lidar.then(|| world.walls.scan(&props, pose));
    }

    fn observation(&self) -> Observation<'_> {
        Observation {
            grey: &self.greys[0],
            right_eye: self.greys.get(1).map(Vec::as_slice),
            lidar_m: self.lidar_m.as_ref(),
        }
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
    let (format, has_lidar) = (&model.binding.spec.observation, !model.binding.lidars.is_empty());
    let mut waiting = trials.iter().enumerate().map(|(number, (scenario, start))| Racer {
        number,
        scenario,
        start: *start,
        episode: scenario.episode(*start, Body::of(version)),
        chosen: Vec::new(),
        incidents: Vec::new(),
        greys: vec![vec![0.0; format.values()]; model.binding.camera.eyes],
        lidar_m: None,
    });
    policy.on_its_threads(|policy| {
        let (mut racers, mut laps) = (Vec::new(), vec![Vec::new(); trials.len()]);
        loop {
            racers.extend(waiting.by_ref().take(policy.batch_size() - racers.len()));
            if racers.is_empty() {
                return Ok(laps);
            }
            racers.par_iter_mut().with_max_len(1).for_each(|racer| racer.look(format, has_lidar));
            let decisions = policy.act(&racers.iter().map(Racer::observation).collect::<Vec<_>>())?;
            for (racer, decision) in racers.iter_mut().zip(decisions) {
                let chosen = racer.scenario.rules.action(&decision, &metadata.space);
                let (after, step) = (chosen.drive(&mut racer.episode), racer.episode.steps);
                racer.incidents.extend(after.fault.map(|fault| Incident { fault, step, at: after.nose().into() }));
                racer.chosen.push(chosen);
            }
            racers.retain_mut(|racer| {
                racer.finish_lap(&mut laps[racer.number], version).inspect(|_| lap_done()) != Some(true)
            });
        }
    })
}
