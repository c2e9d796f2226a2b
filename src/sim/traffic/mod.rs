//! Boxes and bot cars: what a race is set to have, and where they are as it goes on.

mod bot;
mod curve;
mod objects;
#[cfg(test)]
mod real;

use serde::{Deserialize, Serialize};

pub(super) use self::curve::Curve;
pub use self::objects::{Contact, Objects, Thing};
use crate::error::Problem;

/// The most boxes in a race, and the most bots.
pub const MOST_OBJECTS: u32 = 100;

/// One of the simulator's models of an object.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "&str", try_from = "String")]
pub enum Kind {
    /// Plain brown.
    #[default]
    Box,
    /// With DeepRacer's logo.
    DeepracerBox,
    /// With Amazon's.
    AmazonBox,
    /// A dark grey car.
    Bot,
}

impl Kind {
    pub(crate) const ALL: [Self; 4] = [Self::Box, Self::DeepracerBox, Self::AmazonBox, Self::Bot];

    /// As `OBSTACLE_TYPE` spells it.
    pub fn name(self) -> &'static str {
        ["box_obstacle", "deepracer_box_obstacle", "amazon_box_obstacle", "bot_car"][self as usize]
    }
}

impl From<Kind> for &str {
    fn from(kind: Kind) -> Self {
        kind.name()
    }
}

impl TryFrom<String> for Kind {
    type Error = Problem;

    fn try_from(name: String) -> Result<Self, Problem> {
        let found = Self::ALL.into_iter().find(|kind| kind.name().eq_ignore_ascii_case(name.trim()));
        found.ok_or_else(|| format!("give one of {}", Self::ALL.map(Self::name).join(", ")))
    }
}

/// A place on a lane line.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Spot {
    /// Of the way round, in the direction driven.
    pub fraction: f64,
    /// Otherwise it is in the inner lane.
    pub is_outer: bool,
}

/// Where objects begin.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Layout {
    /// Just here.
    Fixed(Vec<Spot>),
    /// Evenly from `apart_m` after the start line to 1 m before it, in each lane by turns.
    Spread {
        /// How many.
        count: u32,
        /// The least distance between two that are drawn at random.
        apart_m: f64,
        /// Whether each trial then moves them at random, and tosses a coin for each one's lane.
        is_random: bool,
    },
}

impl Layout {
    /// As the simulator keeps objects apart unless it is told otherwise.
    pub(crate) const APART_M: f64 = 2.0;

    /// How many objects it places.
    pub fn count(&self) -> usize {
        match self {
            Self::Fixed(spots) => spots.len(),
            Self::Spread { count, .. } => *count as usize,
        }
    }

    /// Such as "3 fixed boxes".
    fn describe(&self, [one, several]: [&str; 2]) -> String {
        let how = match self {
            Self::Fixed(_) => "fixed",
            Self::Spread { is_random: true, .. } => "randomly placed",
            Self::Spread { .. } => "evenly spread",
        };
        format!("{} {how} {}", self.count(), if self.count() == 1 { one } else { several })
    }
}

/// A number of objects to place at random, or pairs as in `DR_OA_OBJECT_POSITIONS`.
impl std::str::FromStr for Layout {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        let spot = |pair: &str| {
            let (fraction, lane) = pair.split_once(',')?;
            let fraction = fraction.trim().parse().ok().filter(|fraction| (0.0..=1.0).contains(fraction))?;
            Some(Spot { fraction, is_outer: lane.trim().parse::<i32>().ok()? == -1 })
        };
        let text = text.trim().trim_matches(['"', '\'']);
        let pairs = text.split(';').filter(|pair| !pair.trim().is_empty());
        let layout = match text.parse() {
            Ok(count) => Some(Self::Spread { count, apart_m: Self::APART_M, is_random: true }),
            Err(_) => pairs.map(spot).collect::<Option<Vec<_>>>().filter(|spots| !spots.is_empty()).map(Self::Fixed),
        };
        layout.filter(|layout| layout.count() <= MOST_OBJECTS as usize).ok_or_else(|| {
            format!(
                "give a number of up to {MOST_OBJECTS}, or places such as \"0.14,1;0.43,-1\": each a share of the lap from \
                 0 to 1, and -1 for the outer lane or 1 for the inner"
            )
        })
    }
}

/// Objects that stand still.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Boxes {
    /// Where.
    pub layout: Layout,
    /// What they look like. It has no bearing on crashes.
    pub kind: Kind,
}

/// How bots change lanes.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct LaneChange {
    /// The least and the most time in one lane.
    pub after_s: [f64; 2],
    /// How far along the track a change takes.
    pub over_m: f64,
}

impl Default for LaneChange {
    fn default() -> Self {
        Self { after_s: [3.0, 5.0], over_m: 1.0 }
    }
}

/// Cars that follow a lane and heed nothing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bots {
    /// Where they begin.
    pub layout: Layout,
    /// Along the centre line, in m/s.
    pub speed: f64,
    /// `None` if they keep their lanes.
    pub lane_change: Option<LaneChange>,
    /// How long they all stand after one has run into the car.
    pub pause_s: f64,
}

impl Bots {
    /// The simulator's defaults.
    pub(crate) fn spread(count: u32) -> Self {
        let layout = Layout::Spread { count, apart_m: Layout::APART_M, is_random: false };
        Self { layout, speed: 0.2, lane_change: None, pause_s: 2.0 }
    }
}

/// Lets a car past a box that it keeps hitting.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mercy {
    /// Of this many resets running at one box, the last is beyond it.
    pub tries: u32,
    /// How far beyond.
    pub ahead_m: f64,
}

impl Default for Mercy {
    fn default() -> Self {
        Self { tries: 3, ahead_m: 1.0 }
    }
}

/// A race's objects, and the rules that come with them. The default is an empty track with no cap on resets.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Traffic {
    /// `None` if there are none.
    pub boxes: Option<Boxes>,
    /// `None` if there are none.
    pub bots: Option<Bots>,
    /// Seconds added for each crash.
    pub crash_penalty_s: f64,
    /// In one trial. The fault after the last ends it.
    pub max_resets: Option<u32>,
    /// How far before a box a car is put back.
    pub behind_m: f64,
    /// `None` if there is none.
    pub mercy: Option<Mercy>,
}

impl Default for Traffic {
    fn default() -> Self {
        Self { boxes: None, bots: None, crash_penalty_s: 5.0, max_resets: None, behind_m: 1.0, mercy: None }
    }
}

impl Traffic {
    /// Whether there is anything to crash into.
    pub fn has_objects(&self) -> bool {
        self.boxes.is_some() || self.bots.is_some()
    }

    pub(crate) fn kinds(&self) -> impl Iterator<Item = Kind> {
        self.boxes.iter().map(|boxes| boxes.kind).chain(self.bots.iter().map(|_| Kind::Bot))
    }

    /// Such as "3 fixed boxes and 1 evenly spread bot at 0.2 m/s".
    pub(crate) fn describe(&self) -> String {
        let boxes = self.boxes.iter().map(|boxes| match boxes.kind {
            Kind::Box => boxes.layout.describe(["box", "boxes"]),
            Kind::Bot => boxes.layout.describe(["parked bot", "parked bots"]),
            kind => format!("{} of the type {}", boxes.layout.describe(["box", "boxes"]), kind.name()),
        });
        let bots = self.bots.iter().map(|bots| {
            let changing = if bots.lane_change.is_some() { ", changing lanes" } else { "" };
            format!("{} at {} m/s{changing}", bots.layout.describe(["bot", "bots"]), bots.speed)
        });
        let all = Vec::from_iter(boxes.chain(bots));
        if all.is_empty() { "an empty track".into() } else { all.join(" and ") }
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn places_are_read_as_they_are_written_however_they_are_spaced() {
        let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(0);
        for _ in 0..200 {
            let spots = Vec::from_iter(
                (0..rng.random_range(1..9)).map(|_| Spot { fraction: rng.random(), is_outer: rng.random() }),
            );
            let gap = " ".repeat(rng.random_range(0..3));
            let pair = |spot: &Spot| format!("{},{gap}{};{gap}", spot.fraction, if spot.is_outer { -1 } else { 1 });
            assert_eq!(String::from_iter(spots.iter().map(pair)).parse(), Ok(Layout::Fixed(spots)));
        }
        for bad in ["", ";", "-1", "101", "0.5", "14,1", "0,14,1", "0.1,left", "nan,1", "0.1,1;0.2"] {
            assert!(bad.parse::<Layout>().is_err(), "{bad}");
        }
    }
}
