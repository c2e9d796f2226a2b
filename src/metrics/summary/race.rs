//! The parts of a summary that come from laps.

use serde::{Deserialize, Serialize};

use crate::sim::vehicle::Car;
use crate::source::{Direction, Sourced};

/// The question that a race answers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Purpose {
    /// Who is fastest on the tracks that the user or the run named?
    YourRace,
    /// The same, for a run whose own race has boxes or other cars, which are not simulated.
    EmptyTrack,
    /// Who copes best with an unknown track, or a physical race?
    AllRounder,
}

/// A track, the car that drives it, and which way.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Venue {
    /// The track's name.
    pub track: String,
    /// The car, which also sets the lighting.
    pub car: Car,
    /// A hash of the track's files, the car and the simulator's version.
    pub id: String,
    /// `None` stands for the race's.
    #[serde(default)]
    pub direction: Option<Direction>,
}

/// What a race was set to, each with where that came from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RaceSettings {
    /// Such as "reinvent_base".
    pub track: Sourced<String>,
    /// Such as "clockwise".
    pub direction: Sourced<String>,
    /// Such as "classic".
    pub car: Sourced<String>,
    /// In seconds.
    pub penalty: Sourced<f64>,
}

/// The laps that every checkpoint drives.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Race {
    /// What it is for.
    pub purpose: Purpose,
    /// Where.
    pub venues: Vec<Venue>,
    /// Which way round. It is `Both` if the venues differ.
    pub direction: Direction,
    /// Laps of the heats for each venue and direction.
    pub starts: usize,
    /// Seconds added for each reset.
    pub penalty: f64,
    /// From a frame to its command, if it was fixed.
    #[serde(default)]
    pub latency_ms: Option<u32>,
    /// `None` in a summary of release 0.2.0.
    #[serde(default)]
    pub settings: Option<RaceSettings>,
}

impl Race {
    pub(crate) fn tracks(&self) -> Vec<String> {
        crate::distinct(self.venues.iter().map(|venue| venue.track.clone()))
    }

    pub(crate) fn cars(&self) -> Vec<Car> {
        std::collections::BTreeSet::from_iter(self.venues.iter().map(|venue| venue.car)).into_iter().collect()
    }

    /// Whether both are on known tracks, or both for an all-rounder.
    pub(crate) fn asks_as(&self, other: &Self) -> bool {
        (self.purpose == Purpose::AllRounder) == (other.purpose == Purpose::AllRounder)
    }

    /// Equal only if the laps of two races can share a table.
    pub(crate) fn id(&self) -> String {
        let venue = |venue: &Venue| {
            format!("{} {} {}", venue.track, venue.id, venue.direction.unwrap_or(self.direction).name())
        };
        format!(
            "{}, {} starts, {} s",
            Vec::from_iter(self.venues.iter().map(venue)).join(", "),
            self.starts,
            self.penalty
        )
    }

    /// Such as "reinvent_base, clockwise, with the classic car".
    pub(crate) fn describe(&self) -> String {
        let (tracks, direction) = match &self.settings {
            Some(settings) => (settings.track.value.clone(), settings.direction.value.as_str()),
            None => (self.tracks().join(" and "), self.direction.name()),
        };
        let cars: Vec<&str> = self.cars().into_iter().map(Car::name).collect();
        format!("{tracks}, {direction}, with the {} car{}", cars.join(" and "), if cars.len() > 1 { "s" } else { "" })
    }
}

/// Why a race ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Settled {
    /// The pick is clearly ahead of every other.
    Parted,
    /// Others may be as fast, but not more than 1% faster.
    WithinOnePercent,
    /// The budget was spent first.
    OutOfLaps,
    /// It was cut short, and goes on the next time.
    Unfinished,
}

/// What happened after the heats.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Final {
    /// Why it ended.
    pub settled: Settled,
    /// How many were driven, in all.
    pub laps: usize,
    /// How many could be.
    pub budget: usize,
    /// If it is not settled, the share by which another could still be faster than the pick.
    pub could_lose: Option<f64>,
    /// About how many more laps it would then take.
    pub laps_to_settle: Option<usize>,
}

/// The columns of `scores.csv` that come from laps. All are `None` for a checkpoint that has not driven.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct LapScores {
    /// How many it drove, in the heats and after them.
    pub laps: Option<usize>,
    /// Their mean time in seconds, with penalties.
    pub race_time: Option<f64>,
    /// The low end of its 95% interval.
    pub race_time_low: Option<f64>,
    /// The high end.
    pub race_time_high: Option<f64>,
    /// The share of laps that were finished with no reset.
    pub clean_laps: Option<f64>,
    /// The mean time of those.
    pub lap_time: Option<f64>,
    /// The mean percentage driven before the first reset.
    pub progress: Option<f64>,
    /// The mean number of resets in a lap.
    pub resets: Option<f64>,
    /// The race time of the laps after the heats.
    pub final_time: Option<f64>,
    /// The car, or the cars with `+` between them.
    pub car: Option<String>,
}

/// Some of the [`LapScores`], on one of several tracks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TrackScores {
    /// Its name.
    pub track: String,
    /// As [`LapScores::laps`].
    pub laps: usize,
    /// As [`LapScores::race_time`].
    pub race_time: f64,
    /// As [`LapScores::clean_laps`].
    pub clean_laps: f64,
}
