//! What a car's cameras and lidar give its network.

use image::RgbImage;

use super::Scenario;
use crate::model::{LIDAR_RAYS, Model, Observation};
use crate::sim::Pose;
use crate::sim::camera::{Camera, STEREO_OFFSET_M};
use crate::sim::episode::{Episode, Moment};
use crate::sim::render::RENDERER;
use crate::sim::traffic::Thing;

pub(crate) struct Senses {
    size: [usize; 2],
    /// For each eye.
    greys: Vec<Vec<f32>>,
    lidar_m: Option<[f32; LIDAR_RAYS]>,
}

impl Senses {
    pub(crate) fn of(Model { binding, .. }: &Model) -> Self {
        let format = &binding.spec.observation;
        Self {
            size: [format.width, format.height],
            greys: vec![vec![0.0; format.values()]; binding.camera.eyes],
            lidar_m: (!binding.lidars.is_empty()).then_some([0.0; LIDAR_RAYS]),
        }
    }

    /// From `pose` among `things`, with the camera and the conditions of `episode`.
    pub(crate) fn look(&mut self, scenario: &Scenario, episode: &Episode, pose: Pose, things: &[Thing]) {
        let (world, props, stereo) = (&scenario.world, scenario.props.placed(things), self.greys.len() == 2);
        let ([width, height], offsets) =
            (self.size, if stereo { [STEREO_OFFSET_M, -STEREO_OFFSET_M] } else { [0.0; 2] });
        for (grey, left_m) in self.greys.iter_mut().zip(offsets) {
            let camera = Camera { width, height, left_m, ..episode.camera(world.floor_m) };
            RENDERER.with_borrow_mut(|renderer| renderer.draw(&world.stage, &props, &camera, pose).grey(stereo, grey));
            episode.conditions.lens.iter().for_each(|lens| lens.apply(grey, &camera, pose, world.floor_m));
        }
        self.lidar_m = self.lidar_m.map(|_| world.walls.scan(&props, pose));
    }

    pub(crate) fn observation(&self) -> Observation<'_> {
        Observation {
            grey: &self.greys[0],
            right_eye: self.greys.get(1).map(Vec::as_slice),
            lidar_m: self.lidar_m.as_ref(),
        }
    }
}

/// The camera's view at a `moment` of `episode`, in colour.
pub(crate) fn view(scenario: &Scenario, episode: &Episode, Moment { pose, things, .. }: &Moment) -> RgbImage {
    let (world, props) = (&scenario.world, scenario.props.placed(things));
    let camera = episode.camera(world.floor_m);
    let mut image = RENDERER.with_borrow_mut(|renderer| renderer.draw(&world.stage, &props, &camera, *pose).image());
    episode.conditions.lens.iter().for_each(|lens| lens.apply_to(&mut image, &camera, *pose, world.floor_m));
    image
}
