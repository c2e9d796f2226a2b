//! Everything about a lap but who drives it and from where.

use std::collections::HashMap;
use std::sync::Arc;

use rayon::prelude::*;
use twox_hash::XxHash3_64;

use super::{Rules, Start};
use crate::Result;
use crate::sim::conditions::Conditions;
use crate::sim::episode::{Circuit, Episode};
use crate::sim::luck::Luck;
use crate::sim::prop::Props;
use crate::sim::route::{Line, Route};
use crate::sim::scenery::Generation;
use crate::sim::traffic::{Kind, Traffic};
use crate::sim::vehicle::{Body, Car};
use crate::sim::world::{Address, Catalogue, Track};
use crate::sim::{self, World};

/// No lap that is finished comes near this many resets, though a race may allow more.
const MOST_CHARGED_RESETS: u32 = 1000;

/// A track, a way round it, a car, a penalty, the traffic and the rules.
#[derive(Clone)]
pub struct Scenario {
    /// The track's name.
    pub track: String,
    /// How to find it again.
    pub(super) address: Address,
    /// It also sets the lighting.
    pub car: Car,
    /// Whether it goes against the route's order.
    pub reverse: bool,
    /// Added for each reset but a crash's.
    pub penalty_s: f64,
    /// The id of its course: the simulator's version, the track's files, the car, the traffic and the rules. Laps
    /// are filed under it.
    pub course: String,
    /// With a lap's start, it decides that lap's luck. So every entrant has the same.
    seed: u64,
    /// How it is raced.
    pub rules: Rules,
    /// What is on the track.
    pub traffic: Arc<Traffic>,
    pub(crate) world: Arc<World>,
    /// What that looks like, and a hash of its files.
    pub(crate) props: Arc<Props>,
    props_hash: u64,
    /// In the order driven.
    pub(crate) route: Arc<Route>,
    /// Numbered as this car's simulator does.
    pub(crate) waypoints: Arc<Line>,
}

impl Scenario {
    pub(crate) fn circuit(&self) -> Circuit<'_> {
        Circuit { route: &self.route, traffic: &self.traffic, penalty_s: self.penalty_s }
    }

    pub(super) fn worst_penalty_s(&self) -> f64 {
        self.penalty_s.max(if self.traffic.has_objects() { self.traffic.crash_penalty_s } else { 0.0 })
    }

    /// With a cap on resets, what a lap that is not finished counts as. It is more than a finished one can take, and
    /// falls with the share of it that was covered.
    pub(crate) fn unfinished_s(&self, covered: f64) -> Option<f64> {
        let resets = self.traffic.max_resets?.min(MOST_CHARGED_RESETS);
        let slowest_s = self.circuit().time_limit_s(resets) + f64::from(resets) * self.worst_penalty_s();
        Some((slowest_s + 1.0) * (2.0 - covered))
    }

    pub(super) fn episode(&self, start: Start, body: Body) -> Episode<'_> {
        let which = u64::from(start.trial) << 1 | u64::from(start.reverse);
        let seed = XxHash3_64::oneshot_with_seed(self.seed ^ which, &start.fraction.to_le_bytes());
        let latency_s = self.rules.latency_ms.map(|ms| f64::from(ms) / 1000.0);
        let mut episode = Episode::new(self.circuit(), self.car, body, start.fraction, Luck::new(seed, latency_s));
        if let Some(drawn) = self.rules.physical.map(|condition| Conditions::draw(seed, condition)) {
            episode.conditions = Conditions { delay_s: drawn.delay_s.filter(|_| latency_s.is_none()), ..drawn };
        }
        episode
    }

    /// A total and a best lap are taken from the same laps, so they share a course.
    pub(crate) fn under(self, rules: Rules) -> Self {
        let Rules { format, speed, physical, latency_ms } = rules;
        // Penalties change the laps themselves only where bots drive on through them.
        let penalties = self.traffic.bots.as_ref().map(|_| [self.penalty_s, self.traffic.crash_penalty_s]);
        let traffic = (Traffic { crash_penalty_s: 0.0, ..Traffic::clone(&self.traffic) }, penalties, self.props_hash);
        let course = crate::files::digest(&(self.seed, format.continuous(), speed, physical, latency_ms, traffic));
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

/// A track's name, and whose simulator it is lit as.
type WorldKey = (String, Generation);

/// The worlds and objects that have been loaded, each with a hash of its files.
#[derive(Default)]
pub(crate) struct Worlds {
    loaded: HashMap<WorldKey, (Arc<World>, u64)>,
    props: HashMap<(WorldKey, Vec<Kind>), (Arc<Props>, u64)>,
}

impl Worlds {
    /// Loads these side by side. An official world needs too much memory for that while it is read.
    pub(crate) fn load(&mut self, tracks: &[Track], generation: Generation) -> Result<()> {
        let missing = tracks.par_iter().filter(|track| !self.loaded.contains_key(&(track.name.clone(), generation)));
        let load = |track: &Track| {
            let (world, hash) = track.load(generation)?;
            Ok(((track.name.clone(), generation), (Arc::new(world), hash)))
        };
        self.loaded.extend(missing.map(load).collect::<Result<Vec<_>>>()?);
        Ok(())
    }

    /// On an empty track.
    pub(crate) fn scenario(&mut self, track: &Track, car: Car, reverse: bool, penalty_s: f64) -> Result<Scenario> {
        self.load(std::slice::from_ref(track), car.generation())?;
        let (world, hash) = self.loaded[&(track.name.clone(), car.generation())].clone();
        let seed = XxHash3_64::oneshot(format!("[{},{hash},\"{}\"]", sim::VERSION, car.name()).as_bytes());
        let route = Arc::new(if reverse { world.route.reversed() } else { world.route.clone() });
        let (track, course, rules) = (track.name.clone(), String::new(), Rules::default());
        let (waypoints, (traffic, props, props_hash)) =
            (Arc::new(route.waypoints(car.generation())), Default::default());
        let scenario = Scenario {
            track,
            address: Address::default(),
            car,
            reverse,
            penalty_s,
            course,
            seed,
            rules,
            traffic,
            world,
            props,
            props_hash,
            route,
            waypoints,
        };
        Ok(scenario.under(rules))
    }

    /// Puts `traffic` on the `track` of a scenario.
    pub(crate) fn among(
        &mut self,
        empty: Scenario,
        traffic: Traffic,
        track: &Track,
        catalogue: &Catalogue,
    ) -> Result<Scenario> {
        let key = ((track.name.clone(), empty.car.generation()), crate::distinct(traffic.kinds()));
        if !self.props.contains_key(&key) {
            let (props, hash) = catalogue.props(&key.1, track, &empty.world)?;
            self.props.insert(key.clone(), (Arc::new(props), hash));
        }
        let ((props, props_hash), rules) = (self.props[&key].clone(), empty.rules);
        Ok(Scenario { address: catalogue.address(track), traffic: Arc::new(traffic), props, props_hash, ..empty }
            .under(rules))
    }
}
