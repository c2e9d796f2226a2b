//! Drives laps. The cars of one checkpoint go in step, so that its dense layer is read once for all of them.

use std::sync::Arc;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::error::Problem;
use crate::model::dialect::Form;
use crate::model::{Description, Engine, LIDAR_RAYS, Model, Observation, Policy};
use crate::policy::CameraFormat;
use crate::sim::World;
use crate::sim::camera::{Camera, STEREO_OFFSET_M};
use crate::sim::episode::{Ending, Episode, Moment};
use crate::sim::render::Renderer;
use crate::sim::route::Route;
use crate::sim::vehicle::{Car, Command};

/// A world as one car meets it.
pub struct Course {
    pub car: Car,
    pub world: Arc<World>,
    reversed: Route,
}

impl Course {
    pub fn new(world: Arc<World>, car: Car) -> Self {
        Self { car, reversed: world.route.reversed(), world }
    }

    pub fn route(&self, reverse: bool) -> &Route {
        if reverse { &self.reversed } else { &self.world.route }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Start {
    pub reverse: bool,
    /// Of the way round, in the direction driven.
    pub fraction: f64,
}

/// What the policy chose at one step.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Chosen {
    pub steering_deg: f32,
    pub speed: f32,
    /// `None` for a continuous policy.
    pub action: Option<u32>,
}

impl Chosen {
    fn command(self, metadata_version: f64) -> Command {
        Command::of(self.steering_deg.into(), self.speed.into(), metadata_version)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct LapResult {
    pub start: Start,
    pub steps: u32,
    pub resets: u32,
    /// The percentage driven before the first reset, and in all.
    pub progress: f64,
    pub covered: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Lap {
    pub result: LapResult,
    metadata_version: f64,
    /// The car's motion follows from these alone, so the lap can be replayed without the network.
    pub chosen: Vec<Chosen>,
}

impl Lap {
    /// For each step, where the car stood when its frame was taken, and where the step left it.
    pub fn replay(&self, course: &Course) -> Vec<[Moment; 2]> {
        let Start { reverse, fraction } = self.result.start;
        let mut episode = Episode::new(course.route(reverse), course.car, fraction);
        self.chosen.iter().map(|chosen| [episode.now(), episode.step(chosen.command(self.metadata_version))]).collect()
    }
}

/// The metadata's version, or why such a model can't drive.
pub fn licence(description: &Description) -> Result<f64, Problem> {
    match &description.form {
        Form::DeepRacer(metadata) if metadata.has_speeds() => Ok(metadata.version),
        Form::DeepRacer(_) => Err(
            "its actions have no speeds, so it can't drive; give the run's whole model_metadata.json with --metadata"
                .into(),
        ),
        Form::Policy(_) => {
            Err("a policy.json names directions but no angles or speeds, so it can't drive a DeepRacer track; \
             a CarRacing policy drives in examples/carracing"
                .into())
        }
    }
}

struct Racer<'a> {
    /// Its place among the laps that were asked for.
    number: usize,
    course: &'a Course,
    start: Start,
    episode: Episode<'a>,
    chosen: Vec<Chosen>,
    /// For each eye.
    greys: Vec<Vec<f32>>,
    lidar_m: Option<[f32; LIDAR_RAYS]>,
}

impl Racer<'_> {
    fn look(&mut self, format: &CameraFormat, has_lidar: bool) {
        // One for each thread, so that its buffers stay in that core's cache.
        thread_local!(static RENDERER: std::cell::RefCell<Renderer> = Default::default());
        let (world, pose, stereo) = (&self.course.world, self.episode.pose(), self.greys.len() == 2);
        let offsets = if stereo { [STEREO_OFFSET_M, -STEREO_OFFSET_M] } else { [0.0; 2] };
        for (grey, left_m) in self.greys.iter_mut().zip(offsets) {
            let camera = Camera { width: format.width, height: format.height, left_m, ..Camera::above(world.floor_m) };
            RENDERER.with_borrow_mut(|renderer| renderer.draw(&world.stage, &camera, pose).grey(stereo, grey));
        }
        self.lidar_m = has_lidar.then(|| world.walls.scan(pose));
    }

    fn observation(&self) -> Observation<'_> {
        Observation {
            grey: &self.greys[0],
            right_eye: self.greys.get(1).map(Vec::as_slice),
            lidar_m: self.lidar_m.as_ref(),
        }
    }

    fn into_lap(self, metadata_version: f64) -> (usize, Lap) {
        let Episode { steps, resets, progress, progress_at_first_reset, .. } = self.episode;
        let covered = if self.episode.ending() == Some(Ending::Finished) { 100.0 } else { progress.max(0.0) };
        let result = LapResult {
            start: self.start,
            steps,
            resets,
            progress: progress_at_first_reset.unwrap_or(covered),
            covered,
        };
        (self.number, Lap { result, metadata_version, chosen: self.chosen })
    }
}

/// Drives one lap from each start. The laps are the same on any number of threads. `finished` hears of each.
///
/// The built-in engine runs the network, since it is the faster on a few frames and repeats itself exactly.
/// `fallback` runs one that it can't.
pub fn drive(
    model: &Model,
    starts: &[(&Course, Start)],
    (fallback, threads): (Engine, usize),
    finished: &(dyn Fn() + Sync),
) -> Result<Vec<Lap>> {
    let version = licence(&model.description).map_err(|problem| model.blame(problem))?;
    let mut policy = Policy::new(model, Engine::Rten, threads).or_else(|_| Policy::new(model, fallback, threads))?;
    let (format, has_lidar) = (&model.binding.spec.observation, !model.binding.lidars.is_empty());
    let mut waiting = starts.iter().enumerate().map(|(number, &(course, start))| Racer {
        number,
        course,
        start,
        episode: Episode::new(course.route(start.reverse), course.car, start.fraction),
        chosen: Vec::new(),
        greys: vec![vec![0.0; format.values()]; model.binding.camera.eyes],
        lidar_m: None,
    });
    policy.on_its_threads(|policy| {
        let (mut racers, mut laps) = (Vec::new(), Vec::new());
        loop {
            racers.extend(waiting.by_ref().take(policy.batch_size() - racers.len()));
            if racers.is_empty() {
                laps.sort_by_key(|(number, _)| *number);
                return Ok(laps.into_iter().map(|(_, lap)| lap).collect());
            }
            racers.par_iter_mut().with_max_len(1).for_each(|racer| racer.look(format, has_lidar));
            let decisions = policy.act(&racers.iter().map(Racer::observation).collect::<Vec<_>>())?;
            for (racer, decision) in racers.iter_mut().zip(decisions) {
                let chosen = Chosen {
                    steering_deg: decision.steering_deg().unwrap_or_default() as f32,
                    speed: decision.speed().unwrap_or_default() as f32,
                    action: decision.confidence().map(|_| decision.output as u32),
                };
                racer.episode.step(chosen.command(version));
                racer.chosen.push(chosen);
            }
            for racer in racers.extract_if(.., |racer| racer.episode.ending().is_some()) {
                laps.push(racer.into_lap(version));
                finished();
            }
        }
    })
}
