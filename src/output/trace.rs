//! Laps in the simulator's own forms, which racers' notebooks read: a sim-trace CSV and an evaluation's metrics.

use std::fmt::Write;

use serde_json::json;

use super::track::Stint;
use crate::race::{Incident, Lap};
use crate::sim::episode::{Ending, Fault, Moment};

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

/// Each lap is an episode, and a flying one goes on with the steps and the clock of the lap before.
/// As in the simulator, a row's action moves the car to the next row, a reset is followed by
/// `pause` rows for its penalty, and X and Y are the car's nose. No reward function is run, so rewards are 0.
pub(crate) fn files(stint: &Stint) -> (Vec<u8>, Vec<u8>) {
    let (route, step_s) = (stint.route(), stint.scenario.car.step_s());
    let (mut table, mut trials, mut clock_s, mut rows) = (String::from(HEADER), Vec::new(), 0.0, 0);
    for (episode, (lap, steps)) in stint.laps.iter().enumerate() {
        let is_flying = |lap: &Lap| lap.number > 0 && route.closed;
        let goes_on = stint.laps.get(episode + 1).is_some_and(|(next, _)| is_flying(next));
        let started_s = if is_flying(lap) { clock_s - step_s } else { clock_s };
        rows = if is_flying(lap) { rows } else { 0 };
        let [status, label] = match (lap.ending, lap.ended_by()) {
            (Ending::Finished, _) if goes_on => ["in_progress", "In progress"],
            (Ending::Finished, _) => ["lap_complete", "Lap complete"],
            (_, Some(fault)) => [fault.name(), label(fault)],
            _ => ["time_up", "Time up"],
        };
        let mut row = |moment: &Moment, step: usize, status: &str, pause_s: f64, lasts_s: f64| {
            let (chosen, nose) = (lap.chosen[step.min(lap.chosen.len() - 1)], moment.nose());
            let (steer, speed) = (chosen.steering_deg, chosen.speed);
            let action = chosen.action.map_or_else(|| format!("[{steer} {speed}]"), |action| action.to_string());
            let (waypoint, yaw) = (stint.scenario.waypoints.nearest_number(nose), moment.pose.yaw_deg());
            let (done, on_track) = (truth(step == steps.len() && !goes_on), truth(moment.wheels_on_track == 4));
            rows += 1;
            let _ = writeln!(
                table,
                "{episode},{rows}.0,{:.4},{:.4},{yaw:.4},{steer:?},{speed:?},{action},0.0,{done},{on_track},{:.4},{waypoint},{:.4},\
                 {:.3},{status},{pause_s:.3}",
                nose.x,
                nose.y,
                moment.progress,
                route.centre.length(),
                clock_s + moment.late_s
            );
            clock_s += lasts_s;
        };
        for (step, [before, after]) in steps.iter().enumerate() {
            if step > 0 || !is_flying(lap) {
                row(before, step, if step == 0 { "prepare" } else { "in_progress" }, 0.0, step_s);
            }
            let Some(Incident { fault, .. }) = lap.reset_for().find(|reset| reset.step as usize == step + 1) else {
                continue;
            };
            let (status, penalty_s) = (fault.name(), stint.scenario.circuit().penalty_for(*fault));
            let pauses = (penalty_s / step_s).round().max(1.0);
            row(after, step, status, penalty_s, penalty_s / pauses);
            for left in (1..pauses as u32).rev() {
                let waiting = steps.get(step + 1).map_or(after, |[next, _]| next);
                row(waiting, step, "pause", f64::from(left) * penalty_s / pauses, penalty_s / pauses);
            }
        }
        if let Some([_, end]) = steps.last() {
            row(end, steps.len(), status, 0.0, 0.0);
        }
        let count = |fault: Fault| lap.incidents.iter().filter(|made| made.fault.name() == fault.name()).count();
        let milliseconds = |seconds: f64| (seconds * 1000.0).round() as u64;
        trials.push(json!({
            "completion_percentage": lap.ending.covered() as u32,
            "metric_time": milliseconds(clock_s),
            "start_time": milliseconds(started_s),
            "elapsed_time_in_milliseconds": milliseconds(clock_s - started_s),
            "episode_status": label,
            "crash_count": count(Fault::Crashed(0)),
            "immobilized_count": count(Fault::Immobilised),
            "off_track_count": count(Fault::OffTrack),
            "reversed_count": count(Fault::Reversed),
            "reset_count": lap.resets,
            "trial": episode + 1,
        }));
        clock_s += step_s;
    }
    (table.into(), json!({ "metrics": trials }).to_string().into())
}
