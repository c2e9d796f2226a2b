//! Laps under the simulator's rules. The driver is outside: it looks at [`Episode::pose`] and gives an action.

use std::sync::Arc;

use glam::DVec2;
use serde::{Deserialize, Serialize};

use super::Pose;
use super::camera::Camera;
use super::conditions::Conditions;
use super::luck::Luck;
use super::motion::State;
use super::route::Route;
use super::traffic::{Contact, Objects, Thing, Traffic};
use super::vehicle::{Body, Car, Command};

/// Progress is measured at this point, ahead of the car's centre.
pub const NOSE_M: f64 = 0.14;
/// Steps in a row that make a car immobilised or reversed.
const PATIENCE: u32 = 15;
const IMMOBILE_M: f64 = 0.0003;
/// A lap runs out of time at this mean speed.
const SLOWEST_M_PER_S: f64 = 0.25;
/// On a route with two ends, the starts are spread over this much of it, and a lap is shorter by twice that.
pub const RUN_UP_M: f64 = 0.5;
/// A car that has been put back at one box this many times running is out of resets, however many the race allows.
const MOST_TRIES: u32 = 100;

/// Why a car was put back on the track.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Fault {
    /// No wheel was on the track.
    OffTrack,
    /// It went backwards for a second.
    Reversed,
    /// It stood for a second.
    Immobilised,
    /// It hit the object with this number, counted from 0 with the boxes first.
    Crashed(u32),
}

impl Fault {
    /// As the simulator's traces spell it.
    pub fn name(self) -> &'static str {
        match self {
            Self::OffTrack => "off_track",
            Self::Reversed => "reversed",
            Self::Immobilised => "immobilized",
            Self::Crashed(_) => "crashed",
        }
    }

    /// Whether it hit a box or a bot.
    pub fn is_crash(self) -> bool {
        matches!(self, Self::Crashed(_))
    }
}

/// How a lap ended.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Ending {
    /// All of it was driven.
    Finished,
    /// It ran out of time, this many percent of the way round.
    TimedOut(f64),
    /// It made a fault with no reset left, as far round.
    OutOfResets(f64),
}

impl Ending {
    /// In percent.
    pub fn covered(self) -> f64 {
        match self {
            Self::Finished => 100.0,
            Self::TimedOut(covered) | Self::OutOfResets(covered) => covered,
        }
    }

    /// As `laps.csv` spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Finished => "finished",
            Self::TimedOut(_) => "timed_out",
            Self::OutOfResets(_) => "out_of_resets",
        }
    }
}

/// Where a step left the car, before any reset.
#[derive(Clone, Debug)]
pub struct Moment {
    pub pose: Pose,
    pub speed: f64,
    /// In percent.
    pub progress: f64,
    /// The same, as the distance from the start line.
    pub along_m: f64,
    pub fault: Option<Fault>,
    pub wheels_on_track: usize,
    /// How far behind a steady clock its frame is.
    pub late_s: f64,
    pub things: Arc<[Thing]>,
}

impl Moment {
    pub fn nose(&self) -> DVec2 {
        self.pose.point(NOSE_M, 0.0)
    }
}

/// Where and under what rules a car drives.
#[derive(Clone, Copy)]
pub struct Circuit<'a> {
    pub route: &'a Route,
    pub traffic: &'a Traffic,
    /// For each reset but a crash's. Bots drive on meanwhile.
    pub penalty_s: f64,
}

impl Circuit<'_> {
    pub fn penalty_for(&self, fault: Fault) -> f64 {
        if fault.is_crash() { self.traffic.crash_penalty_s } else { self.penalty_s }
    }

    fn lap_m(&self) -> f64 {
        self.route.centre.length() - if self.route.closed { 0.0 } else { 2.0 * RUN_UP_M }
    }

    /// A lap with this many resets runs out of time after driving for so long. Near a box, each reset loses ground.
    pub fn time_limit_s(&self, resets: u32) -> f64 {
        let lost_m = if self.traffic.boxes.is_some() { f64::from(resets) * self.traffic.behind_m } else { 0.0 };
        // To follow a bot without passing it is slow, but no fault.
        let following = self.traffic.bots.as_ref().map_or(SLOWEST_M_PER_S, |bots| 0.75 * bots.speed);
        (self.lap_m() + lost_m) / following.clamp(0.1, SLOWEST_M_PER_S)
    }
}

pub struct Episode<'a> {
    circuit: Circuit<'a>,
    pub objects: Objects<'a>,
    car: Car,
    body: Body,
    pub conditions: Conditions,
    /// The last command, for a delay of over a step.
    held: Command,
    luck: Luck,
    state: State,
    /// Along the centre line.
    start_m: f64,
    lap_m: f64,
    /// Steps in a row.
    backwards: u32,
    immobile: u32,
    /// In percent.
    pub progress: f64,
    pub progress_at_first_reset: Option<f64>,
    pub steps: u32,
    pub resets: u32,
    /// Of the whole trial. `None` if there is no cap.
    resets_left: Option<u32>,
    is_out_of_resets: bool,
}

impl<'a> Episode<'a> {
    /// At rest on the centre line, `start` of the way round, or as little before that as gives it room.
    pub fn new(circuit: Circuit<'a>, car: Car, body: Body, start: f64, luck: Luck) -> Self {
        let (route, lap_m) = (circuit.route, circuit.lap_m());
        let objects = Objects::new(route, circuit.traffic, luck.seed, car.step_s());
        let start_m = objects.clear_start(start * if route.closed { lap_m } else { RUN_UP_M });
        Self {
            circuit,
            objects,
            car,
            body,
            conditions: Conditions::default(),
            held: Command::default(),
            luck,
            state: State::at_rest(route.centre.pose(start_m)),
            start_m,
            lap_m,
            backwards: 0,
            immobile: 0,
            progress: 100.0 * NOSE_M / lap_m,
            progress_at_first_reset: None,
            steps: 0,
            resets: 0,
            resets_left: circuit.traffic.max_resets,
            is_out_of_resets: false,
        }
    }

    /// Goes on round a loop without stopping. A route with two ends is begun again.
    pub fn begin_next_lap(&mut self) {
        if !self.circuit.route.closed {
            (self.state, self.held) =
                (State::at_rest(self.circuit.route.centre.pose(self.start_m)), Command::default());
        }
        (self.progress, self.progress_at_first_reset, self.steps, self.resets) = (0.0, None, 0, 0);
        self.objects.begin_next_lap();
    }

    /// On a floor at this height.
    pub fn camera(&self, floor_m: f64) -> Camera {
        let camera = self.body.camera(floor_m);
        Camera { pitch_down_deg: camera.pitch_down_deg + self.conditions.pitch_down_deg, ..camera }
    }

    pub fn pose(&self) -> Pose {
        self.state.pose
    }

    pub fn now(&self) -> Moment {
        self.at(self.pose())
    }

    fn along_m(&self) -> f64 {
        self.start_m + self.progress / 100.0 * self.lap_m
    }

    /// As if the car stood at `pose`.
    pub fn at(&self, pose: Pose) -> Moment {
        let is_on_track = |[ahead, left]: &[f64; 2]| self.circuit.route.contains(pose.point(*ahead, *left));
        let wheels_on_track = self.body.wheels_m().into_iter().filter(is_on_track).count();
        Moment {
            pose,
            speed: self.state.speed() * (1.0 - self.conditions.grip_lost).sqrt(),
            progress: self.progress,
            along_m: self.along_m(),
            fault: None,
            wheels_on_track,
            late_s: self.luck.late_s,
            things: self.objects.things.clone(),
        }
    }

    pub fn ending(&self) -> Option<Ending> {
        let is_late = f64::from(self.steps) * self.car.step_s() >= self.circuit.time_limit_s(self.resets);
        match self.progress.max(0.0) {
            100.0.. => Some(Ending::Finished),
            covered if self.is_out_of_resets => Some(Ending::OutOfResets(covered)),
            covered => is_late.then_some(Ending::TimedOut(covered)),
        }
    }

    /// Drives for one frame, with this action.
    pub fn step(&mut self, steering_deg: f64, speed: f64) -> Moment {
        let (Conditions { trim_deg, grip_lost, delay_s, .. }, mut chance) =
            (self.conditions, self.luck.next_step(self.car));
        let mut command = self.body.command(steering_deg + trim_deg, speed);
        if let Some(delay_s) = delay_s {
            chance.latency_s = (delay_s % self.car.step_s()).min(chance.step_s);
            if delay_s >= self.car.step_s() {
                command = std::mem::replace(&mut self.held, command);
            }
        }
        self.judge(self.state.step_with_grip(1.0 - grip_lost, command, self.car, chance))
    }

    /// Applies the rules to where a step has left the car. Finishing the lap outranks a crash, and that every other.
    fn judge(&mut self, state: State) -> Moment {
        let (before, progress_before) = (std::mem::replace(&mut self.state, state).pose, self.progress);
        self.steps += 1;
        self.objects.pass(self.car.step_s());
        let now = self.now();
        let mut gain =
            100.0 * (self.circuit.route.centre.project(now.nose()) - self.start_m) / self.lap_m - self.progress;
        if self.circuit.route.closed {
            gain = (gain + 50.0).rem_euclid(100.0) - 50.0;
        }
        self.progress = (self.progress + gain).min(100.0);
        self.backwards = if gain < 0.0 { self.backwards + 1 } else { 0 };
        self.immobile = if before.at.distance(self.pose().at) <= IMMOBILE_M { self.immobile + 1 } else { 0 };

        let contact = self.objects.contact(now.pose);
        let fault = match contact {
            _ if self.progress >= 100.0 => None,
            Some(Contact::Box(at) | Contact::Bot(at)) => Some(Fault::Crashed(at as u32)),
            Some(Contact::FromBehind) => None,
            None if now.wheels_on_track == 0 => Some(Fault::OffTrack),
            None if self.backwards >= PATIENCE => Some(Fault::Reversed),
            None => (self.immobile >= PATIENCE).then_some(Fault::Immobilised),
        };
        let moment = Moment { fault, progress: self.progress, along_m: self.along_m(), ..now };
        let Some(fault) = fault else { return moment };
        self.progress_at_first_reset.get_or_insert(self.progress.max(0.0));
        self.is_out_of_resets = self.resets_left == Some(0) || self.objects.tries >= MOST_TRIES;
        if !self.is_out_of_resets {
            self.progress = if fault.is_crash() { self.progress } else { progress_before };
            self.reset(matches!(contact, Some(Contact::Bot(_))));
            self.objects.pass(self.circuit.penalty_for(fault));
        }
        moment
    }

    /// Puts the car at rest. One that has run into a bot `stays` where it is.
    fn reset(&mut self, stays: bool) {
        let (route, distance) = (self.circuit.route, self.along_m());
        let distance = if route.closed { distance.rem_euclid(self.lap_m) } else { distance };
        self.state = State::at_rest(if stays { self.pose() } else { self.objects.reset(distance, self.pose().at) });
        (self.backwards, self.immobile, self.held) = (0, 0, Command::default());
        (self.resets, self.resets_left) = (self.resets + 1, self.resets_left.map(|left| left - 1));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sim::route::tests::circle;

    fn at_start(route: &Route, start: f64) -> Episode<'_> {
        static EMPTY: std::sync::LazyLock<Traffic> = std::sync::LazyLock::new(Traffic::default);
        among(route, &EMPTY, start)
    }

    fn among<'a>(route: &'a Route, traffic: &'a Traffic, start: f64) -> Episode<'a> {
        let circuit = Circuit { route, traffic, penalty_s: 3.0 };
        Episode::new(circuit, Car::Harmonic, Body::default(), start, Luck::new(0, None))
    }

    fn lap<'a>(route: &'a Route, start: f64, speed: f64, steer: impl Fn(Pose) -> f64) -> (Episode<'a>, Vec<Fault>) {
        let (mut episode, mut faults) = (at_start(route, start), Vec::new());
        while episode.ending().is_none() {
            faults.extend(episode.step(steer(episode.pose()), speed).fault);
        }
        (episode, faults)
    }

    fn follow(route: &Route) -> impl Fn(Pose) -> f64 {
        move |pose| {
            let target = route.centre.pose((route.centre.project(pose.at) + 0.5) % route.centre.length()).at;
            pose.local(target).to_angle().to_degrees()
        }
    }

    /// Moves the car straight on by this much, with no motion of its own.
    fn push(episode: &mut Episode, metres: f64) -> Option<Fault> {
        episode.judge(State::at_rest(episode.pose().moved(metres, 0.0, 0.0))).fault
    }

    #[test]
    fn a_clean_lap_takes_its_length_over_its_speed_from_any_start_either_way() {
        for (route, start) in [(circle(3.0), 0.0), (circle(3.0), 0.75), (circle(3.0).reversed(), 0.5)] {
            let (episode, faults) = lap(&route, start, 1.0, follow(&route));
            assert_eq!(
                (episode.ending(), faults, episode.progress_at_first_reset),
                (Some(Ending::Finished), vec![], None)
            );
            // The car rolls 3% faster than it is told to.
            assert!((f64::from(episode.steps) * 0.066 - 18.85 / 1.03).abs() < 0.5, "{}", episode.steps);
        }
    }

    #[test]
    fn going_straight_leaves_a_circle_where_geometry_says_and_resumes_on_the_outer_lane() {
        let route = circle(3.0);
        let mut episode = at_start(&route, 0.0);
        while push(&mut episode, 0.02).is_none() {}
        // The inner rear wheel is 3.5 m out after √(3.5² − 2.92²) + 0.082 = 2.01 m, with the nose 0.14 m further on.
        let expected = 100.0 * (2.15f64 / 3.0).atan() / std::f64::consts::TAU;
        assert!((episode.progress_at_first_reset.unwrap() - expected).abs() < 0.2);
        assert!((episode.pose().at.length() - 3.25).abs() < 1e-3 && episode.now().speed == 0.0);
    }

    #[test]
    fn a_car_that_keeps_hitting_a_box_runs_out_of_resets_however_many_there_are() {
        let route = circle(3.0);
        let boxes = Some(crate::sim::traffic::Boxes { layout: "0.25,1".parse().unwrap(), kind: Default::default() });
        for (allowed, used) in [(0, 0), (10, 10), (10_000, MOST_TRIES)] {
            let traffic = Traffic { boxes: boxes.clone(), max_resets: Some(allowed), ..Traffic::default() };
            let mut episode = among(&route, &traffic, 0.0);
            let behind_box = State::at_rest(episode.objects.things[0].pose.moved(-0.4, 0.0, 0.0));
            while episode.ending().is_none() {
                assert_eq!(episode.judge(behind_box).fault, Some(Fault::Crashed(0)));
            }
            // The nose is 0.26 m before the box, on a lane of radius 2.75.
            let Some(Ending::OutOfResets(covered)) = episode.ending() else { panic!("{:?}", episode.ending()) };
            assert!((covered - 23.5).abs() < 0.1 && episode.resets == used, "{covered}");
        }
    }

    #[test]
    fn each_other_rule_has_its_case() {
        let route = circle(3.0);
        let (crawl, faults) = lap(&route, 0.0, 0.1, follow(&route));
        assert_eq!((crawl.ending(), faults.len()), (Some(Ending::TimedOut(crawl.progress)), 0));
        assert!((crawl.progress - 41.0).abs() < 2.0, "{}", crawl.progress);
        let mut stuck = at_start(&route, 0.0);
        assert_eq!((0..15).map(|_| push(&mut stuck, 0.0002)).last(), Some(Some(Fault::Immobilised)));
        let wide = Route::along((0..=40).map(|at| Pose::default().moved(f64::from(at), 0.0, 0.0)), 4.0);
        assert_eq!(lap(&wide, 0.9, 0.5, |_| 30.0).1[0], Fault::Reversed);
    }
}
