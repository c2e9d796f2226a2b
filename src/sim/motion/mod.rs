//! How a car moves from one frame to the next, with Gazebo's slides and scatter.
//!
//! A small network, one for each car, gives the spread of the step's mean velocity from the last few steps and the
//! commands. `benches/motion/fit.py` fits it to recordings, and has the same arithmetic. Only operations that give the
//! same bits on every processor are used, since a lap is replayed from its commands.

#[cfg(test)]
mod real;

use std::array::from_fn;
use std::sync::LazyLock;

use glam::DVec2;

use crate::sim::Pose;
use crate::sim::vehicle::{Car, Command, TOP_COMMAND};

const WIDTHS: [usize; 5] = [47, 96, 96, 96, 15];
/// How many steps a car remembers.
const MOVES: usize = 5;
/// Each triple is forwards and leftwards in m/s, and the turn in rad/s.
const UNIT: [f64; 3] = [2.0, 0.3, 2.0];
const CHANGE_UNIT: [f64; 3] = [0.15, 0.08, 0.4];
const MOST: [f64; 3] = [5.0, 5.0, 40.0];
/// Degrees and m/s.
const COMMAND_UNIT: DVec2 = DVec2::new(20.0, 2.0);
/// The network sees the steering and the speed through four lags each, and the steering's kicks through one.
const LAGS_S: [f64; 9] = [0.03, 0.08, 0.2, 0.5, 0.03, 0.08, 0.2, 0.5, 0.5];
/// The most that the classic car's steering jumps at once when its command changes.
const KICK: f64 = 0.115;
const USUAL_STEP_S: f64 = 1.0 / 15.0;

/// Each layer's matrix by rows of inputs, and then its bias.
fn weights(car: Car) -> &'static [f32] {
    static ALL: LazyLock<[Vec<f32>; 3]> = LazyLock::new(|| {
        let files: [&[u8]; 3] =
            [include_bytes!("classic.bin"), include_bytes!("classic-v5.bin"), include_bytes!("harmonic.bin")];
        files.map(|bytes| bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect())
    });
    &ALL[car as usize]
}

/// Takes one layer off the front of `weights`, and applies it.
fn layer<const WIDTH: usize>(weights: &mut &[f32], inputs: &[f32]) -> [f32; WIDTH] {
    let (rows, _) = weights.as_chunks::<WIDTH>();
    let mut sums = rows[inputs.len()];
    for (row, input) in rows.iter().zip(inputs) {
        sums.iter_mut().zip(row).for_each(|(sum, weight)| *sum += weight * input);
    }
    *weights = &weights[(inputs.len() + 1) * WIDTH..];
    sums
}

fn network(car: Car, inputs: &[f32]) -> [f64; WIDTHS[4]] {
    let (weights, bend) = (&mut weights(car), |sum: f32| sum * (0.5 + 0.5 * sum / (1.0 + sum * sum).sqrt()));
    let first = layer::<{ WIDTHS[1] }>(weights, inputs).map(bend);
    let second = layer::<{ WIDTHS[2] }>(weights, &first).map(bend);
    let third = layer::<{ WIDTHS[3] }>(weights, &second).map(bend);
    layer(weights, &third).map(f64::from)
}

/// What chance decides about one step.
#[derive(Clone, Copy, Debug)]
pub struct Chance {
    /// From the frame until its command is sent. Until then the last one holds.
    pub latency_s: f64,
    /// From the frame to the next.
    pub step_s: f64,
    /// Standard normal. With zeros the car takes a middle course.
    pub scatter: [f64; 3],
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct State {
    /// Midway between the axles.
    pub pose: Pose,
    /// The mean velocity in each of the last steps, the newest first.
    moves: [[f64; 3]; MOVES],
    /// The last two, in [`COMMAND_UNIT`].
    commands: [DVec2; 2],
    lagged: [f64; LAGS_S.len()],
    last_step_s: f64,
}

impl State {
    pub fn at_rest(pose: Pose) -> Self {
        Self {
            pose,
            moves: Default::default(),
            commands: Default::default(),
            lagged: [0.0; _],
            last_step_s: USUAL_STEP_S,
        }
    }

    /// Over the last step.
    pub fn speed(&self) -> f64 {
        DVec2::from_slice(&self.moves[0]).length()
    }

    /// The lags at the end of a step.
    fn lag(&self, command: DVec2, Chance { latency_s, step_s, .. }: Chance) -> [f64; LAGS_S.len()] {
        let (last, kick) = (self.commands[0], 3.0 * (command.x - self.commands[0].x).clamp(-KICK, KICK));
        from_fn(|at| {
            let (held, new, jump) = if at < 8 { (last[at / 4], command[at / 4], 0.0) } else { (0.0, 0.0, kick) };
            let when_sent = held + (self.lagged[at] - held) * libm::exp(-latency_s / LAGS_S[at]) + jump;
            new + (when_sent - new) * libm::exp((latency_s - step_s) / LAGS_S[at])
        })
    }

    fn inputs(&self, command: DVec2, lagged: &[f64], Chance { latency_s, step_s, .. }: Chance) -> [f32; WIDTHS[0]] {
        let newest = (0..3).map(|at| self.moves[0][at] / UNIT[at]);
        let changes =
            self.moves.array_windows().flat_map(|[new, old]| (0..3).map(|at| (new[at] - old[at]) / CHANGE_UNIT[at]));
        // Harmonic's tyres grip best along the world's diagonals. The 1 says that this is no mirror image.
        let facing = DVec2::from_angle(4.0 * self.pose.heading_rad).extend(1.0) * 0.3;
        let [last, older] = self.commands;
        let commands = [command, last, older, command.lerp(last, latency_s / step_s)];
        let timing =
            [(latency_s - 0.03) * 50.0, (step_s - USUAL_STEP_S) * 80.0, (self.last_step_s - USUAL_STEP_S) * 80.0];
        let mut all = (newest.chain(changes).map(libm::asinh))
            .chain(facing.to_array())
            .chain(self.lagged)
            .chain(lagged.iter().zip(self.lagged).map(|(after, before)| 3.0 * (after - before)))
            .chain(commands.into_iter().flat_map(|command| command.to_array()))
            .chain(timing);
        from_fn(|_| all.next().expect("there is a value for each input") as f32)
    }

    /// One frame later with this share of its grip. Such a car takes the path of a faster one whose clock runs slow.
    pub fn step_with_grip(&self, grip: f64, command: Command, car: Car, chance: Chance) -> Self {
        let pace = grip.sqrt();
        let chance = Chance { latency_s: chance.latency_s * pace, step_s: chance.step_s * pace, ..chance };
        self.step(Command { speed: (command.speed / pace).min(TOP_COMMAND), ..command }, car, chance)
    }

    /// The state one frame later.
    pub fn step(&self, command: Command, car: Car, chance: Chance) -> Self {
        let command = DVec2::new(command.steering_deg, command.speed) / COMMAND_UNIT;
        let lagged = self.lag(command, chance);
        let outputs = network(car, &self.inputs(command, &lagged, chance));
        let [centre, scale, skew, tails, ties] = from_fn(|at| outputs.as_chunks::<3>().0[at]);
        let [ahead, left, turn] = from_fn(|at| {
            let bent = (libm::asinh(chance.scatter[at]) + libm::tanh(skew[at])) * (1.3 + 0.6 * libm::tanh(tails[at]));
            libm::exp(4.0 * libm::tanh(scale[at] / 4.0) - 2.0) * libm::sinh(bent)
        });
        let scatter = [ahead + ties[0] * turn + ties[1] * left, left + ties[2] * turn, turn];
        let mut moves = self.moves;
        moves.rotate_right(1);
        moves[0] =
            from_fn(|at| (self.moves[0][at] + (centre[at] + scatter[at]) * CHANGE_UNIT[at]).clamp(-MOST[at], MOST[at]));
        let [ahead, left, turn] = moves[0].map(|rate| rate * chance.step_s);
        let pose = self.pose.moved(0.0, 0.0, turn / 2.0).moved(ahead, left, turn / 2.0);
        Self { pose, moves, commands: [command, self.commands[0]], lagged, last_step_s: chance.step_s }
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;
    use crate::sim::luck::Luck;
    use crate::sim::vehicle::Body;

    const CARS: [Car; 3] = [Car::Classic, Car::ClassicV5, Car::Harmonic];

    /// The states of a car that is given these actions from rest.
    fn drive(car: Car, body: Body, seed: u64, actions: impl Iterator<Item = [f64; 2]>) -> impl Iterator<Item = State> {
        actions.scan(
            (State::at_rest(Pose::default()), Luck::new(seed, None)),
            move |(state, luck), [steering_deg, speed]| {
                *state = state.step(body.command(steering_deg, speed), car, luck.next_step(car));
                Some(*state)
            },
        )
    }

    /// The mean velocity once the car has settled on one action.
    fn settled(car: Car, version: f64, action: [f64; 2]) -> [f64; 3] {
        let moves = Vec::from_iter(drive(car, Body::of(version), 0, [action; 160].into_iter()).skip(60));
        from_fn(|part| moves.iter().map(|state| state.moves[0][part]).sum::<f64>() / 100.0)
    }

    #[test]
    fn each_car_goes_where_the_fitting_script_takes_it() {
        for car in CARS {
            let file = format!("{}/testdata/motion/{}.csv", env!("CARGO_MANIFEST_DIR"), car.name());
            let mut state = State::at_rest(Pose::default());
            for row in csv::Reader::from_path(file).unwrap().deserialize::<[f64; 10]>() {
                let [steering_deg, speed, latency_s, step_s, scatter @ .., x, y, yaw] = row.unwrap();
                state = state.step(Command { steering_deg, speed }, car, Chance { latency_s, step_s, scatter });
                assert!(
                    state.pose.at.distance(DVec2::new(x, y)) + (state.pose.heading_rad - yaw).abs() < 2e-4,
                    "{car:?}"
                );
            }
            assert!(state.speed() > 0.0);
        }
    }

    #[test]
    fn a_car_rolls_at_its_wheels_speed_and_positive_steering_turns_it_left() {
        for car in CARS {
            for (speed, rolls) in [(0.1, 0.103), (0.5, 0.515), (2.0, 2.06), (9.0, 3.6)] {
                let [ahead, ..] = settled(car, 4.0, [0.0, speed]);
                // In the recordings, Classic's wheels chatter, which adds up to 0.07 m/s at a crawl.
                let chatter = if car == Car::Harmonic { 0.0 } else { 0.07 };
                assert!((ahead - rolls).abs() < 0.01 + chatter + 0.03 * rolls, "{car:?}: {ahead} for {speed}");
            }
            assert!(settled(car, 4.0, [20.0, 0.7])[2] > 0.5 && settled(car, 4.0, [-20.0, 0.7])[2] < -0.5, "{car:?}");
        }
        // Wheels of 0.03 m, taken for 0.1 m and for 0.0277 m.
        for (version, speed, rolls) in [(1.0, 3.0, 0.9), (2.0, 1.0, 1.083), (2.0, 4.0, 3.0)] {
            assert!((settled(Car::Classic, version, [0.0, speed])[0] / rolls - 1.0).abs() < 0.06, "{version}");
        }
    }

    #[test]
    fn any_commands_leave_a_car_within_its_top_speed_and_able_to_recover() {
        let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(0);
        for (seed, car) in (0..90).zip(CARS.into_iter().cycle()) {
            let held = |_| [[random.random_range(-60.0..60.0), random.random_range(-1.0..6.0)]; 40];
            let wild = Vec::from_iter((0..10).map(held).flat_map(|held| held.into_iter().take(1 + seed as usize % 40)));
            let states = Vec::from_iter(drive(car, Body::default(), seed, wild.into_iter().chain([[0.0, 1.0]; 75])));
            assert!(states.iter().all(|state| state.speed() < 5.0), "{car:?}, seed {seed}");
            assert!((states[states.len() - 1].speed() - 1.03).abs() < 0.3, "{car:?}, seed {seed}");
        }
    }
}
