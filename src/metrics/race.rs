//! Which laps a ranking is about.

use serde::{Deserialize, Serialize};

use crate::sim::vehicle::Car;

/// Which way round a track is driven.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Direction {
    /// In the order of its route.
    Forward,
    /// Against it.
    Reverse,
    /// Each in turn.
    Both,
}

impl Direction {
    /// Whether each of its ways round is the reverse.
    pub(crate) fn reversals(self) -> &'static [bool] {
        match self {
            Self::Forward => &[false],
            Self::Reverse => &[true],
            Self::Both => &[false, true],
        }
    }

    pub(crate) fn name(reverse: bool) -> &'static str {
        if reverse { "reverse" } else { "forward" }
    }
}

/// The question that a race answers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Purpose {
    /// Who is fastest on the tracks that the user or the run named?
    YourRace,
    /// Who copes best with an unknown track, or a physical race?
    AllRounder,
}

/// A track and the car that drives it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Venue {
    /// The track's name.
    pub track: String,
    /// The car, which also sets the lighting.
    pub car: Car,
    /// A hash of the track's files, the car and the simulator's version.
    pub id: String,
}

/// The laps that every checkpoint drives.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Race {
    /// What it is for.
    pub purpose: Purpose,
    /// Where.
    pub venues: Vec<Venue>,
    /// Which way round.
    pub direction: Direction,
    /// Laps for each venue and direction.
    pub starts: usize,
    /// Seconds added for each reset.
    pub penalty: f64,
}

impl Race {
    pub(crate) fn tracks(&self) -> Vec<String> {
        let mut tracks: Vec<String> = Vec::new();
        for venue in &self.venues {
            if !tracks.contains(&venue.track) {
                tracks.push(venue.track.clone());
            }
        }
        tracks
    }

    pub(crate) fn cars(&self) -> Vec<Car> {
        std::collections::BTreeSet::from_iter(self.venues.iter().map(|venue| venue.car)).into_iter().collect()
    }

    /// Such as "reinvent_base, forward, with the classic car".
    pub(crate) fn describe(&self) -> String {
        let tracks = match self.purpose {
            Purpose::YourRace => self.tracks().join(" and "),
            Purpose::AllRounder => format!("the {} built-in tracks", self.tracks().len()),
        };
        let direction = match self.direction {
            Direction::Forward => "forward",
            Direction::Reverse => "in reverse",
            Direction::Both => "both ways",
        };
        let cars: Vec<&str> = self.cars().into_iter().map(Car::name).collect();
        format!("{tracks}, {direction}, with the {} car{}", cars.join(" and "), if cars.len() > 1 { "s" } else { "" })
    }
}
