//! The options that say where and how to drive.

use std::path::PathBuf;

use clap::{Args, ValueEnum};

use super::options::{variable, within};
use crate::metrics::race::Direction;
use crate::run::{LapMode, LapOptions};
use crate::sim::vehicle::Car;
use crate::sim::world::Catalogue;
use crate::source::TrainingParams;

#[derive(Args)]
pub struct WorldsOption {
    /// A folder with the simulator's worlds/, models/, meshes/ and routes/ [default: $DRCEVAL_WORLDS]
    #[arg(long, value_name = "DIR", global = true)]
    worlds: Option<PathBuf>,
}

impl WorldsOption {
    pub fn folder(&self) -> Option<PathBuf> {
        self.worlds.clone().or_else(|| variable("DRCEVAL_WORLDS").map(PathBuf::from))
    }

    pub fn catalogue(&self) -> crate::Result<Catalogue> {
        Catalogue::new(self.folder().as_deref())
    }
}

#[derive(Clone, Copy, ValueEnum)]
pub enum CarName {
    /// Gazebo Classic, for metadata versions up to 4
    Classic,
    /// Gazebo Classic, for version 5
    ClassicV5,
    /// Gazebo Harmonic, for versions 5 and 6
    Harmonic,
}

impl From<CarName> for Car {
    fn from(name: CarName) -> Self {
        match name {
            CarName::Classic => Self::Classic,
            CarName::ClassicV5 => Self::ClassicV5,
            CarName::Harmonic => Self::Harmonic,
        }
    }
}

#[derive(Clone, Copy, ValueEnum)]
enum DirectionName {
    /// In the route's own order
    Forward,
    Reverse,
    Both,
}

#[derive(Args)]
#[command(next_help_heading = "Laps")]
pub struct LapArgs {
    /// A built-in track, an official world, or a route .npy. May be repeated [default: the run's own, or built-in ones]
    #[arg(long, value_name = "NAME")]
    track: Vec<String>,
    #[command(flatten)]
    worlds: WorldsOption,
    /// Which way round [default: forward on a named track]
    #[arg(long, value_enum, ignore_case = true)]
    direction: Option<DirectionName>,
    /// Laps for each track and direction, from starts spread evenly round it [default: up to 8]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1000))]
    starts: Option<u16>,
    /// The car, with its simulator's lighting [default: by the metadata's version]
    #[arg(long, value_enum, ignore_case = true)]
    car: Option<CarName>,
    /// Added for each reset [default: 3]
    #[arg(long, value_name = "SECONDS", value_parser = within(0.0..=600.0))]
    penalty: Option<f64>,
}

impl LapArgs {
    /// Whether any was given that only makes sense with laps.
    pub fn are_given(&self) -> bool {
        !self.track.is_empty()
            || self.direction.is_some()
            || self.starts.is_some()
            || self.car.is_some()
            || self.penalty.is_some()
    }

    pub fn options(&self, mode: LapMode) -> LapOptions {
        let usual = LapOptions::default();
        LapOptions {
            mode,
            tracks: self.track.clone(),
            worlds: self.worlds.folder(),
            direction: self.direction.map(|name| match name {
                DirectionName::Forward => Direction::Forward,
                DirectionName::Reverse => Direction::Reverse,
                DirectionName::Both => Direction::Both,
            }),
            starts: self.starts.map(usize::from),
            car: self.car.map(Car::from),
            penalty: self.penalty.unwrap_or(usual.penalty),
            shell: TrainingParams::from_variables(variable),
            ..usual
        }
    }
}
