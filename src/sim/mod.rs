//! A fast stand-in for the DeepRacer simulator. It knows nothing of networks or scores, and only `world` reads files.
//!
//! Lengths are metres, z is up, and angles turn anticlockwise from +x. docs/validation.md says how well it agrees with
//! Gazebo, and what it leaves out.

pub mod builtin;
pub mod camera;
pub mod conditions;
pub mod episode;
pub mod lens;
mod lidar;
pub mod luck;
pub mod motion;
pub mod prop;
#[cfg(test)]
pub(crate) mod recordings;
pub mod render;
pub mod route;
pub mod scenery;
pub mod sections;
mod texture;
pub mod traffic;
pub mod vehicle;
pub mod world;

use glam::DVec2;

pub use self::lidar::Walls;
use self::render::Stage;
use self::route::Route;
use self::scenery::{Generation, Scenery};

/// Rises whenever a lap could come out differently, because saved laps can't then be compared with new ones.
pub const VERSION: u32 = 2;

/// A place on the floor and a direction.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Pose {
    pub(crate) at: DVec2,
    pub(crate) heading_rad: f64,
}

impl Pose {
    /// The unit vector that it faces along.
    pub(crate) fn ahead(self) -> DVec2 {
        DVec2::from_angle(self.heading_rad)
    }

    /// From −180 to 180.
    pub(crate) fn yaw_deg(self) -> f64 {
        (self.heading_rad.to_degrees() + 180.0).rem_euclid(360.0) - 180.0
    }

    /// The point that lies `ahead` and to the `left` of it.
    pub(crate) fn point(self, ahead: f64, left: f64) -> DVec2 {
        self.at + self.ahead().rotate(DVec2::new(ahead, left))
    }

    /// The pose at [`Pose::point`], turned left by `turn_rad`.
    pub(crate) fn moved(self, ahead: f64, left: f64, turn_rad: f64) -> Self {
        Self { at: self.point(ahead, left), heading_rad: self.heading_rad + turn_rad }
    }

    /// How far ahead and to the left of it a point lies.
    pub(crate) fn local(self, point: DVec2) -> DVec2 {
        DVec2::from_angle(-self.heading_rad).rotate(point - self.at)
    }
}

/// A track as one generation of the simulator has it. It never changes, so any number of cars can share it.
pub struct World {
    pub route: Route,
    pub stage: Stage,
    pub walls: Walls,
    /// The height of the surface that the car rests on.
    pub floor_m: f64,
    pub generation: Generation,
}

impl World {
    pub fn new(route: Route, scenery: &Scenery, generation: Generation) -> Self {
        let floor_m = scenery.floor_under(&route);
        Self {
            stage: Stage::new(scenery, &route, generation),
            walls: Walls::new(scenery, generation, floor_m),
            route,
            floor_m,
            generation,
        }
    }
}
