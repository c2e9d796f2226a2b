//! Laps driven again from their actions, and the rows that the simulator would log for them.

use super::{Chosen, Ending, Lap, Scenario};
use crate::sim::episode::Moment;

/// Some laps of one scenario.
pub(crate) struct Stint<'a> {
    pub scenario: &'a Scenario,
    /// Each with, for every step, where the car stood when its frame was taken, and where the step left it.
    pub laps: Vec<(&'a Lap, Vec<[Moment; 2]>)>,
}

/// A row of the simulator's trace. Its action moves the car to the next row.
pub(crate) struct Row<'a> {
    pub moment: &'a Moment,
    pub chosen: Chosen,
    /// Rows so far in its episode, with this one.
    pub steps: u32,
    pub status: &'static str,
    pub is_last: bool,
    /// What is left of a penalty.
    pub pause_s: f64,
    pub clock_s: f64,
}

impl Row<'_> {
    /// Whether the simulator calls the reward function for it.
    pub(crate) fn is_rewarded(&self) -> bool {
        !["prepare", "pause"].contains(&self.status)
    }
}

impl<'a> Stint<'a> {
    /// `laps` are whole trials, one after another.
    pub(crate) fn of(scenario: &'a Scenario, laps: impl IntoIterator<Item = &'a Lap>) -> Self {
        let mut episode = None;
        let replay = |lap: &'a Lap| {
            episode.take_if(|_| lap.number == 0);
            let episode = episode.get_or_insert_with(|| lap.episode(scenario));
            let steps = lap.chosen.iter().map(|chosen| [episode.now(), chosen.drive(episode)]).collect();
            episode.begin_next_lap();
            (lap, steps)
        };
        Self { scenario, laps: laps.into_iter().map(replay).collect() }
    }

    pub(crate) fn title(&self) -> String {
        format!("{}, {}, {}", self.scenario.track, self.scenario.way_round(), self.scenario.car.name())
    }

    /// For each lap. A flying one goes on with the steps of the lap before, and a reset is followed by `pause` rows.
    pub(crate) fn rows(&self) -> Vec<Vec<Row<'_>>> {
        let (scenario, step_s) = (self.scenario, self.scenario.car.step_s());
        let (mut all, mut clock_s, mut count) = (Vec::new(), 0.0, 0);
        for (at, (lap, steps)) in self.laps.iter().enumerate() {
            let goes_on = self.laps.get(at + 1).is_some_and(|(next, _)| next.is_flying(scenario));
            count = if lap.is_flying(scenario) { count } else { 0 };
            let mut rows = Vec::new();
            let mut add = |moment, step: usize, status, pause_s: f64, lasts_s: f64| {
                let (chosen, is_last) = (lap.chosen[step.min(lap.chosen.len() - 1)], step == steps.len() && !goes_on);
                count += 1;
                rows.push(Row { moment, chosen, steps: count, status, is_last, pause_s, clock_s });
                clock_s += lasts_s;
            };
            for (step, [before, after]) in steps.iter().enumerate() {
                if step > 0 || !lap.is_flying(scenario) {
                    add(before, step, if step == 0 { "prepare" } else { "in_progress" }, 0.0, step_s);
                }
                let Some(reset) = lap.reset_for().find(|reset| reset.step as usize == step + 1) else { continue };
                let penalty_s = scenario.circuit().penalty_for(reset.fault);
                let pauses = (penalty_s / step_s).round().max(1.0);
                add(after, step, reset.fault.name(), penalty_s, penalty_s / pauses);
                for left in (1..pauses as u32).rev() {
                    let waiting = steps.get(step + 1).map_or(after, |[next, _]| next);
                    add(waiting, step, "pause", f64::from(left) * penalty_s / pauses, penalty_s / pauses);
                }
            }
            let status = match (lap.ending, lap.ended_by()) {
                (Ending::Finished, _) if goes_on => "in_progress",
                (Ending::Finished, _) => "lap_complete",
                (_, Some(fault)) => fault.name(),
                _ => "time_up",
            };
            steps.last().into_iter().for_each(|[_, end]| add(end, steps.len(), status, 0.0, step_s));
            all.push(rows);
        }
        all
    }
}
