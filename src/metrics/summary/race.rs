//! The parts of a summary that come from laps.

use serde::{Deserialize, Serialize};

use crate::race::{Format, Traffic};
use crate::sim::conditions::Condition;
use crate::sim::vehicle::Car;
use crate::source::{Direction, Sourced};

/// The question that a race answers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Purpose {
    /// Who is fastest on the tracks that the user or the run named?
    YourRace,
    /// Who copes best with an unknown track?
    AllRounder,
    /// Who is fastest with the physical car's controls, under varied light, floors, grip and delay?
    Physical,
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
    /// What counts.
    pub format: Sourced<Format>,
    /// `None` on an empty track with no cap on resets.
    #[serde(default)]
    pub traffic: Option<TrafficSettings>,
}

/// The same for its objects and their rules.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TrafficSettings {
    /// Such as "3 fixed boxes".
    pub objects: Sourced<String>,
    /// In seconds.
    pub crash_penalty: Sourced<f64>,
    /// In one trial.
    pub max_resets: Sourced<u32>,
    /// Whether a car that keeps hitting a box is put beyond it.
    pub mercy: Sourced<bool>,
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
    /// What counts.
    #[serde(default)]
    pub format: Format,
    /// The factors on every speed that were raced, or the physical car's top speeds.
    #[serde(default)]
    pub speeds: Vec<f64>,
    /// Trials of the heats for each venue and direction.
    pub starts: usize,
    /// Seconds added for each reset.
    pub penalty: f64,
    /// Its boxes and bots, and its cap on resets.
    #[serde(default)]
    pub traffic: Traffic,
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

    pub(crate) fn is_physical(&self) -> bool {
        self.purpose == Purpose::Physical
    }

    /// What the metadata's speeds have to be multiplied by to race at `speed`, if anything. The physical car ignores them.
    pub(crate) fn factor(&self, speed: f64) -> Option<f64> {
        (speed != 1.0 && !self.is_physical()).then_some(speed)
    }

    /// What it is ranked on.
    pub(crate) fn measure(&self) -> &'static str {
        match self.format {
            Format::Mean => "Race time",
            Format::Total(_) => "Total",
            Format::Best(_) => "Best lap",
        }
    }

    /// Such as "1.1×", or "1.5 m/s" for the physical car.
    pub(crate) fn speed_text(&self, speed: f64) -> String {
        format!("{speed}{}", if self.is_physical() { " m/s" } else { "×" })
    }

    /// Equal only if the times of two races can be compared.
    pub(crate) fn terms(&self) -> String {
        let venues = self.venues.iter().map(|venue| (&venue.id, venue.direction.unwrap_or(self.direction)));
        format!("{:?}", (Vec::from_iter(venues), self.penalty, self.traffic.crash_penalty_s, self.format))
    }

    /// What [`Race::describe`] says, with its format and its penalty.
    pub(crate) fn in_full(&self) -> String {
        let physical = if self.is_physical() { ", as a physical race" } else { "" };
        let speeds = Vec::from_iter(self.speeds.iter().map(|&speed| self.speed_text(speed))).join(" or ");
        let speeds = if ["", "1×"].contains(&speeds.as_str()) { String::new() } else { format!(", at {speeds}") };
        let latency = self.latency_ms.map(|ms| format!(" and a latency of {ms} ms")).unwrap_or_default();
        format!(
            "{}{physical}{speeds}, in the format {} with {} s a reset{latency}",
            self.describe(),
            String::from(self.format),
            self.penalty
        )
    }

    /// Equal only if the laps of two races can share a table.
    pub(crate) fn id(&self) -> String {
        let venue = |venue: &Venue| {
            format!("{} {} {}", venue.track, venue.id, venue.direction.unwrap_or(self.direction).name())
        };
        format!(
            "{}, {} starts, {} s and {} s, {:?} at {:?}",
            Vec::from_iter(self.venues.iter().map(venue)).join(", "),
            self.starts,
            self.penalty,
            self.traffic.crash_penalty_s,
            self.format,
            self.speeds
        )
    }

    /// Such as "reinvent_base, clockwise, with the classic car".
    pub(crate) fn describe(&self) -> String {
        let (tracks, direction) = match &self.settings {
            Some(settings) => (settings.track.value.clone(), settings.direction.value.as_str()),
            None => (self.tracks().join(" and "), self.direction.name()),
        };
        let cars: Vec<&str> = self.cars().into_iter().map(Car::name).collect();
        let plural = if cars.len() > 1 { "s" } else { "" };
        let among =
            if self.traffic.has_objects() { format!(", among {}", self.traffic.describe()) } else { String::new() };
        format!("{tracks}, {direction}, with the {} car{plural}{among}", cars.join(" and "))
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
    /// Among boxes or bots, how many of those are crashes.
    pub crashes: Option<f64>,
    /// Among them, the share of laps that ended in a crash with no reset left.
    pub ended_by_crash: Option<f64>,
    /// With a cap on resets, the share of trials that were finished.
    pub finished: Option<f64>,
    /// With that cap, the mean percentage of a trial that was driven in all.
    pub covered: Option<f64>,
    /// With that cap, whether the time that it is ranked on holds a charge for a trial that was not finished.
    pub charged: Option<bool>,
    /// The race time of the laps after the heats.
    pub final_time: Option<f64>,
    /// The car, or the cars with `+` between them.
    pub car: Option<String>,
    /// With continuous laps, how many sets of them it began.
    pub trials: Option<usize>,
    /// Its best speed, which all these figures are for.
    pub speed: Option<f64>,
    /// In a race for a total, the mean of those.
    pub total_time: Option<f64>,
    /// The low end of its 95% interval.
    pub total_time_low: Option<f64>,
    /// The high end.
    pub total_time_high: Option<f64>,
    /// The standard deviation of one total.
    pub total_time_sd: Option<f64>,
    /// What the best of ten totals would be, on average.
    pub total_time_best_of_ten: Option<f64>,
    /// In a race for the best lap, the mean of those.
    pub best_lap: Option<f64>,
    /// The low end of its 95% interval.
    pub best_lap_low: Option<f64>,
    /// The high end.
    pub best_lap_high: Option<f64>,
}

impl LapScores {
    /// Whether its time is no real one, and only ranks it.
    pub fn is_charged(&self) -> bool {
        self.charged == Some(true)
    }

    /// Such as "3 of 8".
    pub(crate) fn clean_text(&self) -> Option<String> {
        Some(format!("{:.0} of {}", self.clean_laps? * self.laps? as f64, self.laps?))
    }

    /// The same for the trials that it finished.
    pub(crate) fn finished_text(&self) -> Option<String> {
        let trials = self.trials.or(self.laps)?;
        Some(format!("{:.0} of {trials}", self.finished? * trials as f64))
    }

    /// Its [ranked](Self::ranked) time, unless that [is charged](Self::is_charged).
    pub(crate) fn real_time(&self) -> Option<f64> {
        if self.is_charged() { None } else { self.ranked()[0] }
    }

    /// The time that its race is ranked on, and the ends of its interval.
    pub fn ranked(&self) -> [Option<f64>; 3] {
        match (self.best_lap, self.total_time) {
            (Some(_), _) => [self.best_lap, self.best_lap_low, self.best_lap_high],
            (_, Some(_)) => [self.total_time, self.total_time_low, self.total_time_high],
            _ => [self.race_time, self.race_time_low, self.race_time_high],
        }
    }
}

/// A leader's laps at one of several speeds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SpeedScores {
    /// A factor, or the physical car's top speed.
    pub speed: f64,
    /// As [`LapScores::laps`].
    pub laps: usize,
    /// The time that the race is ranked on.
    pub time: f64,
    /// Whether that holds a charge for a trial that was not finished.
    #[serde(default)]
    pub charged: Option<bool>,
    /// As [`LapScores::clean_laps`].
    pub clean_laps: f64,
}

/// The winner's single laps under one condition of a physical race.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ConditionScores {
    /// Which.
    pub condition: Condition,
    /// The top speed, in m/s.
    pub speed: f64,
    /// As [`LapScores::laps`].
    pub laps: usize,
    /// As [`LapScores::clean_laps`].
    pub clean_laps: f64,
    /// How far that is below the share with no condition.
    pub cost: f64,
    /// As [`LapScores::race_time`].
    pub race_time: f64,
    /// Whether that holds a charge for a trial that was not finished.
    #[serde(default)]
    pub charged: Option<bool>,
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
    /// Whether that holds a charge for a trial that was not finished.
    #[serde(default)]
    pub charged: Option<bool>,
    /// As [`LapScores::clean_laps`].
    pub clean_laps: f64,
}
