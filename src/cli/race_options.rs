//! The options that say where and how to drive.

use std::path::PathBuf;

use clap::{Args, ValueEnum};

use super::values::within;
use crate::files::variable;
use crate::run::{Format, LapMode, LapOptions, TrafficOptions};
use crate::sim::traffic::{Kind, Layout, MOST_OBJECTS};
use crate::sim::vehicle::Car;
use crate::sim::world::Catalogue;
use crate::source::{Direction, Shell};

#[derive(Args)]
pub(super) struct WorldsOption {
    /// A folder with the simulator's worlds/, models/, meshes/ and routes/ [default: $DRCEVAL_WORLDS]
    #[arg(long, value_name = "DIR", global = true)]
    worlds: Option<PathBuf>,
}

impl WorldsOption {
    pub(super) fn folder(&self) -> Option<PathBuf> {
        self.worlds.clone().or_else(|| variable("DRCEVAL_WORLDS").map(PathBuf::from))
    }

    pub(super) fn catalogue(&self) -> crate::Result<Catalogue> {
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
pub(super) struct LapArgs {
    /// A built-in track, an official world, or a route .npy. May be repeated [default: the run's own, or built-in ones]
    #[arg(long, value_name = "NAME")]
    track: Vec<String>,
    #[command(flatten)]
    worlds: WorldsOption,
    /// Which way round [default: as the run trained, or else forward]
    #[arg(long, value_enum, ignore_case = true)]
    direction: Option<DirectionName>,
    /// mean (single laps from rest), total:N or best:N (of N continuous laps) [default: the run's evaluation's, or mean]
    #[arg(long, value_name = "FORMAT", value_parser = |text: &str| Format::try_from(text.to_owned()))]
    race: Option<Format>,
    /// Race the leaders with every speed multiplied by each of these. With --physical, top speeds in m/s
    #[arg(long, value_name = "F,F,...", value_delimiter = ',', value_parser = within(0.1..=4.0))]
    speed: Vec<f64>,
    /// Use the physical car's steering and throttle, under varied light, floors, grip and delay
    #[arg(long)]
    physical: bool,
    /// Trials of the heats for each track and direction: single laps, or sets of continuous ones [default: about 8 laps]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1000))]
    starts: Option<u16>,
    /// The most laps, in all, that the leaders drive after the heats. 0 ranks on the heats alone [default: a few hundred]
    #[arg(long, value_name = "LAPS", value_parser = clap::value_parser!(u32).range(0..=100_000))]
    budget: Option<u32>,
    /// The car, with its simulator's lighting [default: by the metadata's version]
    #[arg(long, value_enum, ignore_case = true)]
    car: Option<CarName>,
    /// Added for each reset but a crash's [default: as the run's evaluation has it, or else 3]
    #[arg(long, value_name = "SECONDS", value_parser = within(0.0..=600.0))]
    penalty: Option<f64>,
    /// Fix the time from a frame to its command, and take frames evenly [default: each lap draws 10 to 50]
    #[arg(long, value_name = "MS", value_parser = clap::value_parser!(u32).range(0..=66))]
    latency: Option<u32>,
    /// Also write the heats as the simulator's sim-trace CSVs and evaluation JSON
    #[arg(long)]
    traces: bool,
    /// Run this reward_function.py on the laps, with your own Python, and say whether it pays for speed
    #[arg(long, value_name = "FILE")]
    reward: Option<PathBuf>,
    #[command(flatten)]
    traffic: TrafficArgs,
}

#[derive(Args)]
#[command(next_help_heading = "Boxes and bots")]
struct TrafficArgs {
    /// N boxes placed anew for each trial, or fixed places as in --boxes="0.14,1;0.43,-1" [default: the run's own]
    #[arg(long, value_name = "N|PLACES")]
    boxes: Option<Layout>,
    /// box_obstacle, deepracer_box_obstacle, amazon_box_obstacle or bot_car [default: the run's own, or the first]
    #[arg(long, value_name = "NAME", value_parser = |text: &str| Kind::try_from(text.to_owned()))]
    box_model: Option<Kind>,
    /// Bot cars, spread round the track [default: the run's own]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(0..=i64::from(MOST_OBJECTS)))]
    bots: Option<u32>,
    /// [default: the run's own, or 0.2]
    #[arg(long, value_name = "M_PER_S", value_parser = within(0.01..=6.0))]
    bot_speed: Option<f64>,
    /// Make the bots change lanes every 3 to 5 s
    #[arg(long)]
    lane_change: bool,
    /// Added for each crash [default: as the run's evaluation has it, or else 5]
    #[arg(long, value_name = "SECONDS", value_parser = within(0.0..=600.0))]
    crash_penalty: Option<f64>,
    /// The most resets in a trial [default: among boxes or bots, as the run's evaluation has it, or else 100]
    #[arg(long, value_name = "N")]
    max_resets: Option<u32>,
    /// Put the car beyond a box at every third reset running there
    #[arg(long)]
    mercy: bool,
}

impl TrafficArgs {
    fn options(&self) -> TrafficOptions {
        let Self { ref boxes, box_model, bots, bot_speed, lane_change, crash_penalty, max_resets, mercy } = *self;
        TrafficOptions {
            boxes: boxes.clone(),
            box_model,
            bots,
            bot_speed,
            lane_change,
            crash_penalty,
            max_resets,
            mercy,
        }
    }
}

impl LapArgs {
    /// Whether any was given that only makes sense with laps.
    pub(super) fn are_given(&self) -> bool {
        !self.track.is_empty()
            || self.direction.is_some()
            || self.starts.is_some()
            || self.budget.is_some()
            || self.traces
            || self.reward.is_some()
            || self.race.is_some()
            || !self.speed.is_empty()
            || self.physical
            || self.car.is_some()
            || self.penalty.is_some()
            || self.latency.is_some()
            || self.traffic.options() != TrafficOptions::default()
    }

    pub(super) fn options(&self, mode: LapMode) -> LapOptions {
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
            budget: self.budget.map(|laps| laps as usize),
            penalty: self.penalty,
            traffic: self.traffic.options(),
            format: self.race,
            speeds: self.speed.clone(),
            physical: self.physical,
            latency_ms: self.latency,
            shell: Shell::new(
                std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok())),
            ),
            traces: self.traces,
            reward: self.reward.clone(),
            patience: None,
        }
    }
}
