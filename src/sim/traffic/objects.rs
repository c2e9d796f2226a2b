//! The objects of one trial, and the simulator's rules for crashing into them and for resets near them.

use std::sync::Arc;

use glam::DVec2;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::bot::Bot;
use super::{Kind, Layout, Traffic};
use crate::sim::Pose;
use crate::sim::episode::NOSE_M;
use crate::sim::route::Route;

/// The length and width that the crash rule gives every box, and a car.
const BOX_M: DVec2 = DVec2::new(0.5, 0.4);
const CAR_M: DVec2 = DVec2::new(0.323_52, 0.196_1);
/// A reset this near to a box, along the track, is made from the box.
const NEAR_BOX_M: f64 = 1.0;
/// The last object of a spread is this far before the start line.
const LAST_M: f64 = 1.0;
/// A car that starts away from the start line is at least this far from a bot, or past a box.
const ROOM_M: f64 = 0.45;

/// An object where it stands just now.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Thing {
    pub kind: Kind,
    pub pose: Pose,
    /// A bot that stands in for a box does not drive.
    pub drives: bool,
}

impl Thing {
    /// The corners of the rectangle that the crash rule gives it.
    pub fn corners(&self) -> [DVec2; 4] {
        corners(self.pose, self.size_m())
    }

    fn size_m(&self) -> DVec2 {
        if self.drives { CAR_M } else { BOX_M }
    }
}

fn corners(pose: Pose, size_m: DVec2) -> [DVec2; 4] {
    [(0.5, 0.5), (-0.5, 0.5), (-0.5, -0.5), (0.5, -0.5)]
        .map(|(ahead, left)| pose.point(ahead * size_m.x, left * size_m.y))
}

/// How the car touches an object, whose place in [`Objects::things`] it holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Contact {
    Box(usize),
    /// It has run into a bot.
    Bot(usize),
    /// A bot has run into it, which is not its fault.
    FromBehind,
}

pub struct Objects<'a> {
    route: &'a Route,
    pub traffic: &'a Traffic,
    /// The boxes, and then the bots. The simulator moves bots once a step, so they are a step late here.
    pub things: Arc<[Thing]>,
    /// Of each box, along the centre line.
    distances: Vec<f64>,
    bots: Vec<Bot>,
    /// How long the bots have driven, and how long they still have to stand.
    driven_s: f64,
    standing_s: f64,
    step_s: f64,
    /// The box of the last reset that was near one, and how many running have been there.
    last_box: usize,
    pub tries: u32,
}

/// Each one's distance from the start line, and its lane.
fn places(layout: &Layout, length: f64, random: &mut ChaCha8Rng) -> Vec<(f64, usize)> {
    let (count, apart_m, is_random) = match layout {
        Layout::Fixed(spots) => {
            return spots.iter().map(|spot| (spot.fraction * length, spot.is_outer.into())).collect();
        }
        &Layout::Spread { count, apart_m, is_random } => (count as usize, apart_m, is_random),
    };
    let (first, last) = (apart_m.min(length - LAST_M), length - LAST_M);
    let gap = (last - first) / (count.max(2) - 1) as f64;
    let mut places = Vec::from_iter((0..count).map(|at| (first + gap * at as f64, at % 2)));
    let mut order = Vec::from_iter((0..count).filter(|_| is_random));
    order.shuffle(random);
    for at in order {
        let low = at.checked_sub(1).map_or(first, |before| places[before].0 + apart_m);
        let high = places.get(at + 1).map_or(last, |next| next.0 - apart_m);
        places[at] =
            (if low < high { random.random_range(low..high) } else { places[at].0 }, random.random_range(0..2));
    }
    places
}

impl<'a> Objects<'a> {
    /// `seed` decides random layouts and lane changes, and `step_s` is the time between frames.
    pub fn new(route: &'a Route, traffic: &'a Traffic, seed: u64, step_s: f64) -> Self {
        let (mut random, length) = (ChaCha8Rng::seed_from_u64(seed), route.centre.length());
        // The car's own luck takes the first stream of the same seed.
        random.set_stream(1);
        let (mut boxes, mut bots) = (Vec::new(), Vec::new());
        if let Some(set) = &traffic.boxes {
            let thing = |(at, lane)| Thing { kind: set.kind, pose: route.beside(at, lane), drives: false };
            boxes.extend(places(&set.layout, length, &mut random).into_iter().map(thing));
        }
        for (at, lane) in
            traffic.bots.iter().flat_map(|set| places(&set.layout, length, &mut random)).collect::<Vec<_>>()
        {
            bots.push(Bot::new(at, lane, ChaCha8Rng::seed_from_u64(random.random())));
        }
        let distances = boxes.iter().map(|thing| route.centre.project(thing.pose.at)).collect();
        let mut objects = Self {
            route,
            traffic,
            things: boxes.into(),
            distances,
            bots,
            driven_s: 0.0,
            standing_s: 0.0,
            step_s,
            last_box: 0,
            tries: 0,
        };
        objects.pass(0.0);
        objects
    }

    /// Lets time pass.
    pub fn pass(&mut self, seconds: f64) {
        let Some(set) = &self.traffic.bots else { return };
        self.driven_s += (seconds - self.standing_s).max(0.0);
        self.standing_s = (self.standing_s - seconds).max(0.0);
        let (route, late_s) = (self.route, (self.driven_s - self.step_s).max(0.0));
        let bots =
            self.bots.iter_mut().map(|bot| Thing { kind: Kind::Bot, pose: bot.pose(route, set, late_s), drives: true });
        self.things = self.things[..self.distances.len()].iter().copied().chain(bots).collect();
    }

    /// The nearest start at or before `distance` that leaves a car room to get going. The start line stays as it is.
    pub fn clear_start(&self, distance: f64) -> f64 {
        let (centre, length) = (&self.route.centre, self.route.centre.length());
        let is_clear = |start: &f64| {
            self.things.iter().all(|thing| {
                let ahead = (centre.project(thing.pose.at) - start).rem_euclid(length);
                (if thing.drives { ROOM_M } else { NEAR_BOX_M }..length - ROOM_M).contains(&ahead)
            })
        };
        let earlier = (0..).map(|steps| distance - 0.1 * f64::from(steps)).take_while(|start| *start > 0.0);
        if self.route.closed { earlier.into_iter().find(is_clear).unwrap_or(0.0) } else { distance }
    }

    /// With the first object whose rectangle holds a corner of the car's. A bot that is to blame stops them all.
    pub fn contact(&mut self, car: Pose) -> Option<Contact> {
        let holds = |thing: &Thing| {
            let is_inside = |corner| thing.pose.local(corner).abs().cmplt(thing.size_m() / 2.0).all();
            thing.pose.at.distance_squared(car.at) < 1.0 && corners(car, CAR_M).into_iter().any(is_inside)
        };
        let at = self.things.iter().position(holds)?;
        let Some((set, bot)) = self.traffic.bots.as_ref().zip(at.checked_sub(self.distances.len())) else {
            return Some(Contact::Box(at));
        };
        let bot = self.bots[bot].pose(self.route, set, self.driven_s);
        let [ours, theirs] = [car, bot].map(|pose| self.route.centre.project(pose.point(NOSE_M, 0.0)));
        if ours < theirs {
            return Some(Contact::Bot(at));
        }
        if self.standing_s <= 0.0 {
            self.standing_s = set.pause_s;
        }
        Some(Contact::FromBehind)
    }

    /// Where a car whose nose is at `distance` is put back: in the other lane from a near box, or else in the lane
    /// that is nearer to `car`.
    pub fn reset(&mut self, distance: f64, car: DVec2) -> Pose {
        let (route, apart) = (self.route, |at: &usize| (self.distances[*at] - distance).abs());
        let nearest = (0..self.distances.len()).min_by(|a, b| apart(a).total_cmp(&apart(b)));
        let Some(at) = nearest.filter(|at| apart(at) < NEAR_BOX_M) else {
            let [a, b] = [0, 1].map(|lane| route.beside(distance, lane));
            return if a.at.distance(car) <= b.at.distance(car) { a } else { b };
        };
        self.tries = if std::mem::replace(&mut self.last_box, at) == at { self.tries + 1 } else { 1 };
        let mercy = self.traffic.mercy.filter(|mercy| self.tries.is_multiple_of(mercy.tries));
        let [inner, outer] = route.lanes.each_ref().map(|lane| lane.distance_to(self.things[at].pose.at));
        route.beside(
            self.distances[at] + mercy.map_or(-self.traffic.behind_m, |mercy| mercy.ahead_m),
            (inner < outer).into(),
        )
    }

    /// Tries at a box don't carry over to the next lap.
    pub fn begin_next_lap(&mut self) {
        self.tries = 0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sim::route::tests::circle;
    use crate::sim::traffic::{Bots, Boxes, Mercy};

    fn boxes(layout: &str) -> Traffic {
        Traffic { boxes: Some(Boxes { layout: layout.parse().unwrap(), kind: Kind::Box }), ..Traffic::default() }
    }

    #[test]
    fn random_places_keep_their_distance_and_their_ends_and_follow_from_the_seed() {
        let draw = |seed| places(&"6".parse().unwrap(), 20.0, &mut ChaCha8Rng::seed_from_u64(seed));
        for places in (0..200).map(draw) {
            assert!(places[0].0 >= 2.0 && places[5].0 <= 19.0);
            assert!(places.array_windows().all(|[a, b]| b.0 - a.0 >= 2.0 - 1e-9));
        }
        let outer = (0..200).flat_map(draw).filter(|place| place.1 == 1).count();
        assert!((540..660).contains(&outer) && draw(1) == draw(1) && draw(1) != draw(2), "{outer}");
        let spread = places(&Bots::spread(3).layout, 20.0, &mut ChaCha8Rng::seed_from_u64(0));
        assert_eq!(spread, [(2.0, 0), (10.5, 1), (19.0, 0)]);
    }

    #[test]
    fn a_crash_is_a_corner_of_the_car_inside_the_box_and_the_third_reset_has_mercy() {
        let (route, traffic) = (circle(3.0), Traffic { mercy: Some(Mercy::default()), ..boxes("0.25,1") });
        let mut objects = Objects::new(&route, &traffic, 0, 0.1);
        let centre = objects.things[0].pose;
        assert!(centre.at.distance(DVec2::new(0.0, 2.75)) < 1e-3);
        // Half of 0.5 and half of 0.32352.
        let touch = [0.4117, 0.4118].map(|behind| objects.contact(centre.moved(-behind, 0.0, 0.0)));
        assert_eq!(touch, [Some(Contact::Box(0)), None]);
        let quarter = route.centre.length() / 4.0;
        for along in [-1.0, -1.0, 1.0, -1.0] {
            let put = objects.reset(quarter - 0.3, centre.at).at;
            assert!(put.distance(3.25 * DVec2::from_angle((quarter + along) / 3.0)) < 0.01, "{along}");
        }
    }

    #[test]
    fn a_bot_that_runs_into_the_car_stops_them_all() {
        let (route, traffic) = (circle(3.0), Traffic { bots: Some(Bots::spread(2)), ..Traffic::default() });
        let mut objects = Objects::new(&route, &traffic, 0, 0.0);
        let [first, second] = [0, 1].map(|at| objects.things[at].pose);
        assert_eq!(objects.contact(first.moved(-0.2, 0.05, 0.0)), Some(Contact::Bot(0)));
        assert_eq!(objects.contact(first.moved(0.2, 0.05, 0.0)), Some(Contact::FromBehind));
        // They stand for 2 s, and drive 0.2 m of the centre line in the third.
        objects.pass(3.0);
        assert!((objects.things[1].pose.at.distance(second.at) - 0.2 * 3.25 / 3.0).abs() < 1e-3);
    }

    #[test]
    fn a_start_on_a_box_or_just_before_it_is_moved_back() {
        let (route, traffic) = (circle(3.0), boxes("0.5,1"));
        let (objects, half) = (Objects::new(&route, &traffic, 0, 0.1), route.centre.length() / 2.0);
        for (start, moved) in [(-2.0, -2.0), (-0.55, -1.05), (0.25, -1.05), (0.6, 0.6)] {
            assert!((objects.clear_start(half + start) - half - moved).abs() < 1e-6, "{start}");
        }
    }
}
