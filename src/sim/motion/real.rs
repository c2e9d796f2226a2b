//! The cars in open loop, against recordings that they were not fitted to. `--nocapture` prints the published figures.

use glam::{DVec2, DVec3};
use rayon::prelude::*;

use super::State;
use crate::files;
use crate::sim::Pose;
use crate::sim::episode::NOSE_M;
use crate::sim::luck::Luck;
use crate::sim::recordings::{Row, data, read};
use crate::sim::vehicle::{Body, Car};

/// Steps in a second.
const SPAN: usize = 15;
/// The second lowest and second highest of this many hold 90% of further draws between them.
const DRAWS: u64 = 39;

/// Each second's move of the point `ahead_m`: forwards, leftwards, and the turn.
fn seconds(poses: &[Pose], ahead_m: f64) -> Vec<DVec3> {
    let turn = |[a, b]: &[Pose; 2]| a.ahead().angle_to(b.ahead());
    let moved =
        |some: &[Pose]| some[0].local(some[SPAN].point(ahead_m, 0.0)).extend(some.array_windows().map(turn).sum());
    poses.windows(SPAN + 1).map(moved).collect()
}

/// For each second of a drive from rest, our draws of each part of its move, in order. Only the commands are given.
fn ranges(car: Car, start: Pose, actions: &[[f64; 2]], latency_s: f64, ahead_m: f64) -> Vec<[Vec<f64>; 3]> {
    let draw = |seed: u64| {
        let mut luck = Luck::new(seed ^ start.at.x.to_bits(), Some(latency_s));
        let poses = actions.iter().scan(State::at_rest(start), |state, &[steering_deg, speed]| {
            let next = state.step(Body::default().command(steering_deg, speed), car, luck.next_step(car));
            Some(std::mem::replace(state, next).pose)
        });
        seconds(&Vec::from_iter(poses), ahead_m)
    };
    let draws: Vec<Vec<DVec3>> = (0..DRAWS).into_par_iter().map(draw).collect();
    let sorted = |second: usize, part: usize| {
        let mut values = Vec::from_iter(draws.iter().map(|draw| draw[second][part]));
        values.sort_by(f64::total_cmp);
        values
    };
    (0..draws[0].len()).map(|second| [0, 1, 2].map(|part| sorted(second, part))).collect()
}

#[test]
#[ignore = "needs real data"]
fn open_loop_the_cars_follow_racers_traces() {
    for (car, prefix, limits) in
        [(Car::Classic, "A-", [7.8, 20.0]), (Car::ClassicV5, "B-", [11.0, 28.0]), (Car::Harmonic, "C-", [8.0, 19.0])]
    {
        let traces = files::children(&data("traces/held-out")).into_iter();
        let rows =
            Vec::from_iter(traces.filter(|path| files::name(path).starts_with(prefix)).flat_map(|path| read(&path)));
        let mut errors = Vec::new();
        for drive in rows.split(|row| row.0["episode_status"] != "in_progress").filter(|drive| !drive.is_empty()) {
            let poses = Vec::from_iter(drive.iter().map(|row| row.pose(["X", "Y", "yaw"]).moved(-NOSE_M, 0.0, 0.0)));
            let actions = Vec::from_iter(drive.iter().map(|row| [row.number("steer"), row.number("throttle")]));
            // A trace's pose is read as its command is sent.
            let pairs = seconds(&poses, NOSE_M).into_iter().zip(ranges(car, poses[0], &actions, 0.0, NOSE_M));
            for ((real, [ahead, left, _]), rows) in pairs.zip(drive.windows(SPAN + 1)) {
                let lasted_s = rows[SPAN].number("tstamp") - rows[0].number("tstamp");
                if (lasted_s - SPAN as f64 * car.step_s()).abs() <= 0.045 {
                    errors.push(
                        100.0 * real.truncate().distance(DVec2::new(ahead[ahead.len() / 2], left[left.len() / 2])),
                    );
                }
            }
        }
        errors.sort_by(f64::total_cmp);
        let found = [errors[errors.len() / 2], errors[errors.len() * 9 / 10]];
        println!("{car:?}: median and 90th percentile {found:.1?} cm in {} windows", errors.len());
        // The limits are what a tyre model reaches that is fitted to other traces of the real simulator. On version
        // 5's, Gazebo itself is 10 and 33 cm out.
        let margin = if car == Car::ClassicV5 { 1.2 } else { 1.0 };
        assert!(found.iter().zip(limits).all(|(found, limit)| *found < limit * margin), "{car:?}");
    }
}

#[test]
#[ignore = "needs real data"]
fn open_loop_gazebo_stays_within_the_cars_scatter() {
    for (car, file) in [
        (Car::Classic, "fast/traces.csv"),
        (Car::ClassicV5, "fast-v6/flat-classic-v5.csv"),
        (Car::Harmonic, "fast-v6/traces.csv"),
    ] {
        let (rows, mut bands) = (read(&data("gazebo").join(file)), [const { Vec::new() }; 5]);
        let is_one_drive =
            |a: &Row, b: &Row| a.number("step") < b.number("step") && a.0.get("resets") == b.0.get("resets");
        let was_fitted_to = |row: &Row| car == Car::Classic && row.0["checkpoint"].ends_with(['1', '3', '5']);
        for drive in rows.chunk_by(is_one_drive).filter(|drive| !was_fitted_to(&drive[0])) {
            let poses = Vec::from_iter(drive.iter().map(|row| row.pose(["x", "y", "yaw_deg"])));
            let actions = Vec::from_iter(drive.iter().map(|row| [row.number("steering"), row.number("speed")]));
            let pairs = seconds(&poses, 0.0).into_iter().zip(ranges(car, poses[0], &actions, 0.03, 0.0));
            for ((real, ours), actions) in pairs.zip(actions.windows(SPAN)) {
                let speed = actions.iter().map(|action| action[1]).sum::<f64>() / SPAN as f64;
                let is_within = |part: usize| (ours[part][1]..=ours[part][DRAWS as usize - 2]).contains(&real[part]);
                bands[[2.0, 2.5, 3.0, 3.5].partition_point(|&top| top <= speed)].push([0, 1, 2].map(is_within));
            }
        }
        for (band, seconds) in
            ["under 2", "2-2.5", "2.5-3", "3-3.5", "over 3.5"].iter().zip(bands).filter(|band| band.1.len() > 300)
        {
            let shares =
                [0, 1, 2].map(|part| 100 * seconds.iter().filter(|second| second[part]).count() / seconds.len());
            println!("{car:?} at {band} m/s: ahead, left and turn within range in {shares:?}% of {}", seconds.len());
            assert!((82..=95).contains(&(shares.iter().sum::<usize>() / 3)), "{car:?} at {band} m/s");
        }
    }
}
