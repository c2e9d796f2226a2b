//! Everything about a lap but who drives it and from where.

use std::collections::HashMap;
use std::sync::Arc;

use rayon::prelude::*;
use twox_hash::XxHash3_64;

use super::{Rules, Start};
use crate::Result;
use crate::sim::conditions::Conditions;
use crate::sim::episode::Episode;
use crate::sim::luck::Luck;
use crate::sim::route::Route;
use crate::sim::scenery::Generation;
use crate::sim::vehicle::{Body, Car};
use crate::sim::world::Track;
use crate::sim::{self, World};

/// A track, a way round it, a car, a penalty and the rules.
#[derive(Clone)]
pub struct Scenario {
    /// The track's name.
    pub track: String,
    /// It also sets the lighting.
    pub car: Car,
    /// Whether it goes against the route's order.
    pub reverse: bool,
    /// Added for each reset.
    pub penalty_s: f64,
    /// The id of its course: the simulator's version, the track's files, the car and the rules. Laps are filed
    /// under it.
    pub course: String,
    /// With a lap's start, it decides that lap's luck. So every entrant has the same.
    seed: u64,
    /// How it is raced.
    pub rules: Rules,
    pub(crate) world: Arc<World>,
    /// In the order driven.
    pub(crate) route: Arc<Route>,
}

impl Scenario {
    pub(super) fn episode(&self, start: Start, body: Body) -> Episode<'_> {
        let which = u64::from(start.trial) << 1 | u64::from(start.reverse);
        let seed = XxHash3_64::oneshot_with_seed(self.seed ^ which, &start.fraction.to_le_bytes());
        let latency_s = self.rules.latency_ms.map(|ms| f64::from(ms) / 1000.0);
        let mut episode = Episode::new(&self.route, self.car, body, start.fraction, Luck::new(seed, latency_s));
        if let Some(drawn) = self.rules.physical.map(|condition| Conditions::draw(seed, condition)) {
            episode.conditions = Conditions { delay_s: drawn.delay_s.filter(|_| latency_s.is_none()), ..drawn };
        }
        episode
    }

    /// A total and a best lap are taken from the same laps, so they share a course.
    pub(crate) fn under(self, rules: Rules) -> Self {
        let Rules { format, speed, physical, latency_ms } = rules;
        let course = crate::files::digest(&(self.seed, format.continuous(), speed, physical, latency_ms));
        Self { course: format!("{course:016x}"), rules, ..self }
    }

    /// `forward` or `reverse`.
    pub(crate) fn direction(&self) -> &'static str {
        if self.reverse { "reverse" } else { "forward" }
    }

    /// Clockwise or anticlockwise. A route with two ends has only its direction.
    pub(crate) fn way_round(&self) -> &'static str {
        self.route
            .is_clockwise()
            .map_or(self.direction(), |clockwise| if clockwise { "clockwise" } else { "anticlockwise" })
    }
}

/// The worlds that have been loaded, by track and generation, each with a hash of its files.
#[derive(Default)]
pub(crate) struct Worlds(HashMap<(String, Generation), (Arc<World>, u64)>);

impl Worlds {
    /// Loads these side by side. An official world needs too much memory for that while it is read.
    pub(crate) fn load(&mut self, tracks: &[Track], generation: Generation) -> Result<()> {
        let missing = tracks.par_iter().filter(|track| !self.0.contains_key(&(track.name.clone(), generation)));
        let load = |track: &Track| {
            let (world, hash) = track.load(generation)?;
            Ok(((track.name.clone(), generation), (Arc::new(world), hash)))
        };
        self.0.extend(missing.map(load).collect::<Result<Vec<_>>>()?);
        Ok(())
    }

    pub(crate) fn scenario(&mut self, track: &Track, car: Car, reverse: bool, penalty_s: f64) -> Result<Scenario> {
        self.load(std::slice::from_ref(track), car.generation())?;
        let (world, hash) = self.0[&(track.name.clone(), car.generation())].clone();
        let seed = XxHash3_64::oneshot(format!("[{},{hash},\"{}\"]", sim::VERSION, car.name()).as_bytes());
        let route = Arc::new(if reverse { world.route.reversed() } else { world.route.clone() });
        let (track, course, rules) = (track.name.clone(), String::new(), Rules::default());
        Ok(Scenario { track, car, reverse, penalty_s, course, seed, rules, world, route }.under(rules))
    }
}
