//! Laps in the simulator's own forms, which racers' notebooks read: a sim-trace CSV and an evaluation's metrics.

use std::fmt::Write;

use serde_json::json;

use crate::race::{Ending, Fault, Params, Row, Stint};
use crate::reward::Reward;

const HEADER: &str = "episode,steps,X,Y,yaw,steer,throttle,action,reward,done,all_wheels_on_track,progress,\
                      closest_waypoint,track_len,tstamp,episode_status,pause_duration\n";

fn truth(value: bool) -> &'static str {
    if value { "True" } else { "False" }
}

/// As an evaluation's metrics spell it.
fn label(fault: Fault) -> &'static str {
    match fault {
        Fault::OffTrack => "Off track",
        Fault::Reversed => "Reversed",
        Fault::Immobilised => "Immobilized",
        Fault::Crashed(_) => "Crashed",
    }
}

/// Each lap is an episode. With no `reward` function, rewards are 0.
pub(crate) fn files(stint: &Stint, reward: Option<&Reward>) -> (Vec<u8>, Vec<u8>) {
    let (scenario, mut table, mut trials, mut ended_s) = (stint.scenario, String::from(HEADER), Vec::new(), 0.0);
    for (episode, ((lap, _), rows)) in stint.laps.iter().zip(stint.rows()).enumerate() {
        let mut rewards = reward.and_then(|reward| reward.of_steps(scenario, lap)).into_iter().flatten();
        for row @ Row { moment, chosen, status, pause_s, .. } in &rows {
            let Params {
                x,
                y,
                heading,
                steering_angle: steer,
                speed,
                steps,
                progress,
                track_length,
                all_wheels_on_track,
                ..
            } = Params::of(row, scenario);
            let action = chosen.action.map_or_else(|| format!("[{steer} {speed}]"), |action| action.to_string());
            let reward = if row.is_rewarded() { rewards.next().unwrap_or_default() } else { 0.0 };
            let (done, on_track) = (truth(row.is_last), truth(all_wheels_on_track));
            let (waypoint, clock_s) = (scenario.waypoints.nearest_number(moment.nose()), row.clock_s + moment.late_s);
            let _ = writeln!(
                table,
                "{episode},{steps:.1},{x:.4},{y:.4},{heading:.4},{steer:?},{speed:?},{action},{reward:?},{done},{on_track},\
                 {progress:.4},{waypoint},{track_length:.4},{clock_s:.3},{status},{pause_s:.3}"
            );
        }
        let (Some(first), Some(last)) = (rows.first(), rows.last()) else { continue };
        let started_s = if lap.is_flying(scenario) { ended_s } else { first.clock_s };
        ended_s = last.clock_s;
        let label = match (lap.ending, lap.ended_by()) {
            (Ending::Finished, _) if last.is_last => "Lap complete",
            (Ending::Finished, _) => "In progress",
            (_, Some(fault)) => label(fault),
            _ => "Time up",
        };
        let count = |fault: Fault| lap.incidents.iter().filter(|made| made.fault.name() == fault.name()).count();
        let milliseconds = |seconds: f64| (seconds * 1000.0).round() as u64;
        trials.push(json!({
            "completion_percentage": lap.ending.covered() as u32,
            "metric_time": milliseconds(ended_s),
            "start_time": milliseconds(started_s),
            "elapsed_time_in_milliseconds": milliseconds(ended_s - started_s),
            "episode_status": label,
            "crash_count": count(Fault::Crashed(0)),
            "immobilized_count": count(Fault::Immobilised),
            "off_track_count": count(Fault::OffTrack),
            "reversed_count": count(Fault::Reversed),
            "reset_count": lap.resets,
            "trial": episode + 1,
        }));
    }
    (table.into(), json!({ "metrics": trials }).to_string().into())
}
