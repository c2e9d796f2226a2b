//! One lap under the simulator's rules. The driver is outside: it looks at [`Episode::pose`] and gives a command.

use glam::DVec2;

use super::Pose;
use super::route::Route;
use super::vehicle::{self, Car, Command, State, WHEELS_M};

/// From a frame being taken to its command being sent. The real simulator does not record it, so it is assumed.
const LATENCY_S: f64 = 0.030;
/// Progress is measured at this point, ahead of the car's centre.
pub const NOSE_M: f64 = 0.14;
/// Steps in a row that make a car immobilised or reversed.
const PATIENCE: u32 = 15;
const IMMOBILE_M: f64 = 0.0003;
/// A lap runs out of time at this mean speed.
const SLOWEST_M_PER_S: f64 = 0.25;
/// On a route with two ends, the starts are spread over this much of it, and a lap is shorter by twice that.
const RUN_UP_M: f64 = 0.5;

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
}

impl Moment {
    pub fn nose(&self) -> DVec2 {
        self.pose.point(NOSE_M, 0.0)
    }
}

pub struct Episode<'a> {
    route: &'a Route,
    car: Car,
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

pub fn wheels_on_track(route: &Route, pose: Pose) -> impl Iterator<Item = bool> {
    WHEELS_M.into_iter().map(move |[ahead, left]| route.contains(pose.point(ahead, left)))
}

impl<'a> Episode<'a> {
    /// At rest on the centre line, `start` of the way round.
    pub fn new(route: &'a Route, car: Car, start: f64) -> Self {
        let length = route.centre.length();
        let (start_m, lap_m) =
            if route.closed { (start * length, length) } else { (start * RUN_UP_M, length - 2.0 * RUN_UP_M) };
        Self {
            route,
            car,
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

    pub fn pose(&self) -> Pose {
        self.state.pose
    }

    pub fn now(&self) -> Moment {
        Moment { pose: self.pose(), speed: self.state.velocity.length(), progress: self.progress, fault: None }
    }

    pub fn ending(&self) -> Option<Ending> {
        let is_late = f64::from(self.steps) * self.car.step_s() * SLOWEST_M_PER_S >= self.lap_m;
        (self.progress >= 100.0 || is_late).then(|| self.progress.into())
    }

    /// Drives for one frame, and then applies the rules. Finishing the lap outranks every other.
    pub fn step(&mut self, command: Command) -> Moment {
        let (before, progress_before) = (self.pose(), self.progress);
        self.state = vehicle::step(self.state, command, self.car, LATENCY_S);
        self.steps += 1;
        let mut gain =
            100.0 * (self.route.centre.project(self.now().nose()) - self.start_m) / self.lap_m - self.progress;
        if self.route.closed {
            gain = (gain + 50.0).rem_euclid(100.0) - 50.0;
        }
        self.progress = (self.progress + gain).min(100.0);
        self.backwards = if gain < 0.0 { self.backwards + 1 } else { 0 };
        self.immobile = if before.at.distance(self.pose().at) <= IMMOBILE_M { self.immobile + 1 } else { 0 };

        let fault = if self.progress >= 100.0 {
            None
        } else if !wheels_on_track(self.route, self.pose()).any(|on| on) {
            Some(Fault::OffTrack)
        } else if self.backwards >= PATIENCE {
            Some(Fault::Reversed)
        } else {
            (self.immobile >= PATIENCE).then_some(Fault::Immobilised)
        };
        let moment = Moment { fault, ..self.now() };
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
        (self.progress, self.backwards, self.immobile) = (progress, 0, 0);
        self.resets += 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sim::route::tests::circle;

    fn lap<'a>(route: &'a Route, start: f64, drive: impl Fn(Pose) -> Command) -> (Episode<'a>, Vec<Fault>) {
        let (mut episode, mut faults) = (Episode::new(route, Car::Harmonic, start), Vec::new());
        while episode.ending().is_none() {
            faults.extend(episode.step(drive(episode.pose())).fault);
        }
        (episode, faults)
    }

    fn follow(route: &Route, speed: f64) -> impl Fn(Pose) -> Command {
        move |pose| {
            let target = route.centre.pose((route.centre.project(pose.at) + 0.5) % route.centre.length()).at;
            Command::of(pose.local(target).to_angle().to_degrees(), speed, 6.0)
        }
    }

    #[test]
    fn a_clean_lap_takes_its_length_over_its_speed_from_any_start_either_way() {
        for (route, start) in [(circle(3.0), 0.0), (circle(3.0), 0.75), (circle(3.0).reversed(), 0.5)] {
            let (episode, faults) = lap(&route, start, follow(&route, 1.0));
            assert_eq!(
                (episode.ending(), faults, episode.progress_at_first_reset),
                (Some(Ending::Finished), vec![], None)
            );
            assert!((f64::from(episode.steps) * 0.066 - 18.85).abs() < 0.5, "{}", episode.steps);
        }
    }

    #[test]
    fn going_straight_leaves_a_circle_where_geometry_says_and_resumes_on_the_outer_lane() {
        let route = circle(3.0);
        let mut episode = Episode::new(&route, Car::Harmonic, 0.0);
        while episode.step(Command::of(-0.235, 0.3, 6.0)).fault.is_none() {}
        // The inner rear wheel is 3.5 m out after √(3.5² − 2.92²) + 0.082 = 2.01 m, with the nose 0.14 m further on.
        let expected = 100.0 * (2.15f64 / 3.0).atan() / std::f64::consts::TAU;
        assert!((episode.progress_at_first_reset.unwrap() - expected).abs() < 0.2);
        assert!((episode.pose().at.length() - 3.25).abs() < 1e-3 && episode.now().speed == 0.0);
    }

    #[test]
    fn each_other_rule_has_its_case() {
        let route = circle(3.0);
        let (crawl, faults) = lap(&route, 0.0, follow(&route, 0.1));
        assert_eq!((crawl.ending(), faults.len()), (Some(Ending::TimedOut(crawl.progress)), 0));
        assert!((crawl.progress - 41.0).abs() < 2.0, "{}", crawl.progress);
        assert_eq!(lap(&route, 0.0, |_| Command::default()).1[0], Fault::Immobilised);
        let wide = Route::along((0..=40).map(|at| Pose::default().moved(f64::from(at), 0.0, 0.0)), 4.0);
        assert_eq!(lap(&wide, 0.9, |_| Command::of(30.0, 0.5, 6.0)).1[0], Fault::Reversed);
    }
}
