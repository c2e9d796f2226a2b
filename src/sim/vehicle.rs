//! The car's motion: four tyres that scrub, since both front wheels steer alike and all get one speed.
//!
//! The constants are curve fits to the real simulator's traces, and not physical values.

use glam::DVec2;
use serde::{Deserialize, Serialize};

use super::Pose;
use super::scenery::Generation;

const SUBSTEPS: u32 = 16;
/// Ahead and to the left of the car's centre.
pub const WHEELS_M: [[f64; 2]; 4] = [[0.082, 0.08], [0.082, -0.08], [-0.082, 0.08], [-0.082, -0.08]];
/// The wheels' limit of 100 rad/s.
const TOP_SPEED: f64 = 3.5;
const WHEEL_RADIUS_M: f64 = 0.035;

/// One of the simulator's three cars, with that simulator's lighting.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Car {
    /// Gazebo Classic's car for metadata versions up to 4.
    Classic,
    /// Gazebo Classic's car for version 5.
    ClassicV5,
    /// Gazebo Harmonic's car, for versions 5 and 6.
    Harmonic,
}

/// Where two values are given, they are for the front and the rear.
struct Fit {
    /// Substeps before a command takes effect.
    delay: u32,
    steering_lag_s: f64,
    /// The most that the steering jumps at once when its command changes.
    kick_rad: f64,
    steering_bias_rad: f64,
    /// The speed that a wheel rolls at, for each unit commanded.
    gain: [f64; 2],
    /// The most acceleration that the tyres give along and across themselves, in m/s².
    grip_along: f64,
    grip_across: [f64; 2],
    /// The slip at which grip begins to level off, along and across, in m/s.
    slip: [f64; 2],
    gyration_m: f64,
}

impl Car {
    /// As `--car` spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Classic => "classic",
            Self::ClassicV5 => "classic-v5",
            Self::Harmonic => "harmonic",
        }
    }

    pub(crate) fn generation(self) -> Generation {
        if self == Self::Harmonic { Generation::Harmonic } else { Generation::Classic }
    }

    /// The time between frames.
    pub(crate) fn step_s(self) -> f64 {
        if self == Self::Harmonic { 0.066 } else { 1.0 / 15.0 }
    }

    fn fit(self) -> Fit {
        match self {
            Self::Classic => Fit {
                delay: 2,
                steering_lag_s: 0.484,
                kick_rad: 0.040,
                steering_bias_rad: 0.0125,
                gain: [0.954, 1.11],
                grip_along: 3.66,
                grip_across: [3.41, 10.3],
                slip: [0.452, 0.097],
                gyration_m: 0.110,
            },
            Self::ClassicV5 => Fit {
                delay: 4,
                steering_lag_s: 0.0,
                kick_rad: 0.0,
                steering_bias_rad: 0.0038,
                gain: [0.967, 1.10],
                grip_along: 3.58,
                grip_across: [3.96, 7.25],
                slip: [0.365, 0.302],
                gyration_m: 0.135,
            },
            Self::Harmonic => Fit {
                delay: 2,
                steering_lag_s: 0.155,
                kick_rad: 0.0,
                steering_bias_rad: 0.0041,
                gain: [1.05, 0.974],
                grip_along: 12.6,
                grip_across: [11.9, 20.6],
                slip: [0.247, 0.190],
                gyration_m: 0.155,
            },
        }
    }
}

/// What the wheels are told.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Command {
    pub steering_rad: f64,
    pub speed: f64,
}

impl Command {
    /// Limits an action as the simulator does. For metadata versions 1 and 2 it assumes wheels of another size.
    pub fn of(steering_deg: f64, speed: f64, metadata_version: f64) -> Self {
        let assumed_radius_m = match metadata_version {
            ..2.0 => 0.1,
            ..3.0 => 0.0277,
            _ => WHEEL_RADIUS_M,
        };
        let speed = speed.clamp(0.1, 4.0) * WHEEL_RADIUS_M / assumed_radius_m;
        Self { steering_rad: steering_deg.clamp(-30.0, 30.0).to_radians(), speed }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct State {
    /// Midway between the axles.
    pub pose: Pose,
    /// Forwards and leftwards.
    pub velocity: DVec2,
    turn_rate: f64,
    steering_rad: f64,
    command: Command,
}

impl State {
    pub fn at_rest(pose: Pose) -> Self {
        Self { pose, ..Self::default() }
    }
}

/// The state one frame later. The command is sent `latency_s` into the step, and until then the last one holds.
pub fn step(mut state: State, command: Command, car: Car, latency_s: f64) -> State {
    let (fit, time) = (car.fit(), car.step_s() / f64::from(SUBSTEPS));
    let sent = (latency_s / time).round() as u32;
    let closing = 1.0 - libm::exp(-time / fit.steering_lag_s);
    let saturate = |slip: f64| slip / (1.0 + slip * slip).sqrt();
    for substep in 0..SUBSTEPS {
        if substep == sent {
            state.steering_rad +=
                (command.steering_rad - state.command.steering_rad).clamp(-fit.kick_rad, fit.kick_rad);
        }
        if substep == sent + fit.delay {
            state.command = command;
        }
        state.steering_rad += (state.command.steering_rad - state.steering_rad) * closing;
        let front = DVec2::from_angle(state.steering_rad + fit.steering_bias_rad);
        let (mut force, mut torque) = (DVec2::ZERO, 0.0);
        for wheel in WHEELS_M.map(DVec2::from) {
            let (axle, facing) = if wheel.x > 0.0 { (0, front) } else { (1, DVec2::X) };
            let velocity = state.velocity + state.turn_rate * wheel.perp();
            let rolling = fit.gain[axle] * state.command.speed.min(TOP_SPEED);
            let along = -fit.grip_along * saturate((velocity.dot(facing) - rolling) / fit.slip[0]);
            let across = -fit.grip_across[axle] * saturate(velocity.dot(facing.perp()) / fit.slip[1]);
            let push = facing.rotate(DVec2::new(along, across)) / 4.0;
            force += push;
            torque += wheel.perp_dot(push);
        }
        state.velocity += time * (force - state.turn_rate * state.velocity.perp());
        state.turn_rate += time * torque / fit.gyration_m.powi(2);
        state.pose = state.pose.moved(time * state.velocity.x, time * state.velocity.y, time * state.turn_rate);
    }
    state
}

#[cfg(test)]
mod tests {
    use super::*;

    const CARS: [Car; 3] = [Car::Classic, Car::ClassicV5, Car::Harmonic];

    fn after(steps: usize, command: Command, car: Car) -> State {
        (0..steps).fold(State::default(), |state, _| step(state, command, car, 0.03))
    }

    #[test]
    fn a_car_stays_at_rest_and_settles_midway_between_its_axles_speeds() {
        for car in CARS {
            assert_eq!(after(10, Command::default(), car), State::default());
            let (speed, [front, rear]) = (after(60, Command::of(0.0, 2.0, 3.0), car).velocity.x, car.fit().gain);
            assert!((speed - (front + rear)).abs() < 0.01, "{car:?}: {speed}");
        }
    }

    #[test]
    fn positive_steering_turns_left_and_speed_widens_the_turn() {
        for car in CARS {
            let [slow, fast] = [0.5, 3.0].map(|speed| after(60, Command::of(20.0, speed, 3.0), car));
            let radius = |state: State| state.velocity.length() / state.turn_rate;
            assert!(0.4 < radius(slow) && radius(slow) < radius(fast), "{car:?}");
        }
    }

    #[test]
    fn commands_are_limited_and_old_versions_assume_other_wheels() {
        assert_eq!(Command::of(45.0, 9.0, 4.0), Command { steering_rad: 30f64.to_radians(), speed: 4.0 });
        assert!((Command::of(0.0, 2.0, 1.0).speed - 0.7).abs() < 1e-12);
        assert!((Command::of(0.0, 2.77, 2.0).speed - 3.5).abs() < 1e-12);
    }
}

#[cfg(test)]
mod real {
    use std::collections::HashMap;

    use super::*;
    use crate::sim::episode::NOSE_M;

    /// The position errors in centimetres after each 15 steps of a trace, from its commands since the car last stood.
    fn errors(rows: &[HashMap<String, String>], car: Car) -> Vec<f64> {
        let number = |at: usize, key: &str| rows[at][key].parse::<f64>().unwrap();
        let pose = |at: usize| {
            let nose = DVec2::new(number(at, "X"), number(at, "Y"));
            Pose { at: nose, heading_rad: number(at, "yaw").to_radians() }.moved(-NOSE_M, 0.0, 0.0)
        };
        let drives = |at: usize| rows[at]["episode_status"] == "in_progress";
        let drive =
            |state, at: usize| step(state, Command::of(number(at, "steer"), number(at, "throttle"), 3.0), car, 0.0);
        let (mut state, mut errors) = (State::default(), Vec::new());
        for first in 0..rows.len() - 15 {
            let is_timely =
                (number(first + 15, "tstamp") - number(first, "tstamp") - 15.0 * car.step_s()).abs() <= 0.045;
            if (first..first + 15).all(drives) && is_timely {
                let end = (first..first + 15).fold(State { pose: pose(first), ..state }, drive).pose;
                errors.push(100.0 * end.point(NOSE_M, 0.0).distance(pose(first + 15).point(NOSE_M, 0.0)));
            }
            state = if drives(first) { drive(state, first) } else { State::default() };
        }
        errors
    }

    #[test]
    #[ignore = "needs real data"]
    fn open_loop_the_cars_follow_held_out_traces() {
        let data = std::path::PathBuf::from(std::env::var_os("DRCEVAL_DATA").expect("DRCEVAL_DATA names the data"));
        for (car, prefix, limits) in [
            (Car::Classic, "A-", [7.8, 20.0]),
            (Car::ClassicV5, "B-", [11.0, 28.0]),
            (Car::Harmonic, "C-", [8.0, 19.0]),
        ] {
            let mut all = Vec::new();
            for path in crate::files::children(&data.join("traces/held-out"))
                .iter()
                .filter(|path| crate::files::name(path).starts_with(prefix))
            {
                let rows: Vec<_> = csv::Reader::from_path(path).unwrap().deserialize().map(Result::unwrap).collect();
                all.extend(errors(&rows, car));
            }
            all.sort_by(f64::total_cmp);
            let found = [all[all.len() / 2], all[all.len() * 9 / 10]];
            println!("{car:?}: median and 90th percentile {found:.2?} cm in {} windows", all.len());
            // The figures published with the fit have two digits, and come from slightly different windows.
            assert!(found.iter().zip(limits).all(|(found, limit)| *found < 1.03 * limit), "{car:?}");
        }
    }
}
