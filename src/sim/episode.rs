//! Laps under the simulator's rules. The driver is outside: it looks at [`Episode::pose`] and gives an action.

use glam::DVec2;

use super::Pose;
use super::camera::Camera;
use super::conditions::Conditions;
use super::luck::Luck;
use super::motion::State;
use super::route::Route;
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

/// Why a car was put back on the track.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    OffTrack,
    Reversed,
    Immobilised,
}

/// How a lap ended. As a number, and when it is stored, it is the percentage that was covered.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(from = "f64", into = "f64")]
pub enum Ending {
    /// All of it was driven.
    Finished,
    /// It ran out of time, this many percent of the way round.
    TimedOut(f64),
}

impl From<f64> for Ending {
    fn from(covered: f64) -> Self {
        if covered >= 100.0 { Self::Finished } else { Self::TimedOut(covered.max(0.0)) }
    }
}

impl From<Ending> for f64 {
    fn from(ending: Ending) -> Self {
        if let Ending::TimedOut(covered) = ending { covered } else { 100.0 }
    }
}

/// Where a step left the car, before any reset.
#[derive(Clone, Copy, Debug)]
pub struct Moment {
    pub pose: Pose,
    pub speed: f64,
    /// In percent.
    pub progress: f64,
    pub fault: Option<Fault>,
    pub wheels_on_track: usize,
    /// How far behind a steady clock its frame is.
    pub late_s: f64,
}

impl Moment {
    pub fn nose(&self) -> DVec2 {
        self.pose.point(NOSE_M, 0.0)
    }
}

pub struct Episode<'a> {
    route: &'a Route,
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
}

impl<'a> Episode<'a> {
    /// At rest on the centre line, `start` of the way round.
    pub fn new(route: &'a Route, car: Car, body: Body, start: f64, luck: Luck) -> Self {
        let length = route.centre.length();
        let (start_m, lap_m) =
            if route.closed { (start * length, length) } else { (start * RUN_UP_M, length - 2.0 * RUN_UP_M) };
        Self {
            route,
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
        }
    }

    /// Goes on round a loop without stopping. A route with two ends is begun again.
    pub fn begin_next_lap(&mut self) {
        if !self.route.closed {
            (self.state, self.held) = (State::at_rest(self.route.centre.pose(self.start_m)), Command::default());
        }
        (self.progress, self.progress_at_first_reset, self.steps, self.resets) = (0.0, None, 0, 0);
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
        let (pose, late_s) = (self.pose(), self.luck.late_s);
        let is_on_track = |[ahead, left]: &[f64; 2]| self.route.contains(pose.point(*ahead, *left));
        let wheels_on_track = self.body.wheels_m().into_iter().filter(is_on_track).count();
        Moment {
            pose,
            speed: self.state.speed() * (1.0 - self.conditions.grip_lost).sqrt(),
            progress: self.progress,
            fault: None,
            wheels_on_track,
            late_s,
        }
    }

    pub fn ending(&self) -> Option<Ending> {
        let is_late = f64::from(self.steps) * self.car.step_s() * SLOWEST_M_PER_S >= self.lap_m;
        (self.progress >= 100.0 || is_late).then(|| self.progress.into())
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

    /// Applies the rules to where a step has left the car. Finishing the lap outranks every other.
    fn judge(&mut self, state: State) -> Moment {
        let (before, progress_before) = (std::mem::replace(&mut self.state, state).pose, self.progress);
        self.steps += 1;
        let now = self.now();
        let mut gain = 100.0 * (self.route.centre.project(now.nose()) - self.start_m) / self.lap_m - self.progress;
        if self.route.closed {
            gain = (gain + 50.0).rem_euclid(100.0) - 50.0;
        }
        self.progress = (self.progress + gain).min(100.0);
        self.backwards = if gain < 0.0 { self.backwards + 1 } else { 0 };
        self.immobile = if before.at.distance(self.pose().at) <= IMMOBILE_M { self.immobile + 1 } else { 0 };

        let fault = if self.progress >= 100.0 {
            None
        } else if now.wheels_on_track == 0 {
            Some(Fault::OffTrack)
        } else if self.backwards >= PATIENCE {
            Some(Fault::Reversed)
        } else {
            (self.immobile >= PATIENCE).then_some(Fault::Immobilised)
        };
        let moment = Moment { fault, progress: self.progress, ..now };
        if fault.is_some() {
            self.progress_at_first_reset.get_or_insert(self.progress.max(0.0));
            self.reset(progress_before);
        }
        moment
    }

    /// Puts the car at rest on the nearer lane line.
    fn reset(&mut self, progress: f64) {
        let (centre, distance) = (&self.route.centre, self.start_m + progress / 100.0 * self.lap_m);
        let spot = centre.pose(if self.route.closed { distance.rem_euclid(centre.length()) } else { distance }).at;
        let [a, b] = self.route.lanes.each_ref().map(|lane| lane.pose(lane.project(spot)));
        let car = self.pose().at;
        self.state = State::at_rest(if a.at.distance(car) <= b.at.distance(car) { a } else { b });
        (self.progress, self.backwards, self.immobile, self.held) = (progress, 0, 0, Command::default());
        self.resets += 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sim::route::tests::circle;

    fn at_start(route: &Route, start: f64) -> Episode<'_> {
        Episode::new(route, Car::Harmonic, Body::default(), start, Luck::new(0, None))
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
