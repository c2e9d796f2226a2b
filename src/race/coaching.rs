//! Where an entrant's time goes, from the trails of its laps.

use super::lap::GETTING_GOING;
use super::{Incident, Lap, Scenario, Sheet};
use crate::metrics::summary::{ActionUse, CircuitScores, Coaching, SectionScores, Trouble};
use crate::metrics::{mean, median, rounded};
use crate::policy::{Action, ActionSpace};
use crate::sim::sections::{Section, sections};

const TROUBLE_M: f64 = 0.5;
/// The steering that leads to a reset is that of this many steps.
const LEAD_UP: usize = 5;

/// How far a drive has got along the centre line after each step, and its clock then. Distances never fall.
struct Passage {
    reached_m: Vec<f64>,
    clock_s: Vec<f64>,
    resets: Vec<usize>,
}

impl Passage {
    /// Of laps that follow one another without a stop.
    fn of(laps: &[Lap], scenario: &Scenario) -> Self {
        let mut passage = Self { reached_m: Vec::new(), clock_s: Vec::new(), resets: Vec::new() };
        let (mut reached_m, mut clock_s, mut resets) = (f64::MIN, 0.0, 0);
        for (before, lap) in laps.iter().enumerate() {
            for (step, point) in (1..).zip(lap.trail.iter()) {
                reached_m = reached_m.max(before as f64 * scenario.route.centre.length() + f64::from(point.along_m));
                clock_s += scenario.car.step_s();
                passage.reached_m.push(reached_m);
                passage.clock_s.push(clock_s);
                passage.resets.push(resets);
                if let Some(reset) = lap.reset_for().find(|reset| reset.step == step) {
                    (clock_s, resets) = (clock_s + scenario.circuit().penalty_for(reset.fault), resets + 1);
                }
            }
        }
        passage
    }

    /// The clock and the count of resets when it first got to `distance`. A drive that never did gives its end.
    fn at(&self, distance: f64, step_s: f64) -> (f64, usize) {
        let at = self.reached_m.partition_point(|reached| *reached < distance).clamp(1, self.reached_m.len() - 1);
        let past = (self.reached_m[at] - distance) / (self.reached_m[at] - self.reached_m[at - 1]);
        (self.clock_s[at] - step_s * if past > 0.0 { past.min(1.0) } else { 0.0 }, self.resets[at])
    }
}

/// For each section, the time of each pass that was begun at speed, and whether it had no reset.
fn passes<'a>(
    drives: impl Iterator<Item = &'a [Lap]>,
    scenario: &Scenario,
    sections: &[Section],
) -> Vec<Vec<(f64, bool)>> {
    let (mut passes, length) = (vec![Vec::new(); sections.len()], scenario.route.centre.length());
    for laps in drives.flat_map(|laps| laps.chunks(if scenario.route.closed { usize::MAX } else { 1 })) {
        let (passage, is_stuck) = (Passage::of(laps, scenario), laps[laps.len() - 1].ended_by().is_some());
        let Some((&from_m, &to_m)) = passage.reached_m.get(GETTING_GOING).zip(passage.reached_m.last()) else {
            continue;
        };
        for (section, passes) in sections.iter().zip(&mut passes) {
            for [entry, exit] in (0..=laps.len()).map(|lap| section.span_m.map(|end| end + lap as f64 * length)) {
                let is_whole = exit <= to_m + 1e-3;
                if entry >= from_m && (is_whole || is_stuck && entry < to_m) {
                    let [entry, exit] = [entry, exit].map(|end| passage.at(end, scenario.car.step_s()));
                    passes.push((exit.0 - entry.0, is_whole && exit.1 == entry.1));
                }
            }
        }
    }
    passes
}

/// The median time of the passes with no reset.
fn usual(passes: &[(f64, bool)]) -> Option<f64> {
    median(passes.iter().filter(|pass| pass.1).map(|pass| pass.0).collect())
}

/// The faults in the half metre of `span_m` that has most, in order along it.
pub(crate) fn worst_spot<'a>(laps: &[&'a Lap], scenario: &Scenario, span_m: [f64; 2]) -> Vec<(&'a Lap, &'a Incident)> {
    let mut faults = faults_in(laps, scenario, span_m);
    faults.sort_by(|a, b| a.0.total_cmp(&b.0));
    let from = |first: usize| &faults[first..faults.partition_point(|fault| fault.0 <= faults[first].0 + TROUBLE_M)];
    let densest = (0..faults.len()).map(from).max_by_key(|some| some.len()).unwrap_or_default();
    densest.iter().map(|&(_, lap, incident)| (lap, incident)).collect()
}

fn faults_in<'a>(laps: &[&'a Lap], scenario: &Scenario, [from, to]: [f64; 2]) -> Vec<(f64, &'a Lap, &'a Incident)> {
    let all = laps.iter().flat_map(|&lap| lap.incidents.iter().map(move |incident| (lap, incident)));
    let placed = all.map(|(lap, incident)| (lap.trail[incident.step as usize - 1].place_m(scenario), lap, incident));
    placed.filter(|fault| (from..to).contains(&fault.0)).collect()
}

fn trouble(laps: &[&Lap], scenario: &Scenario, span_m: [f64; 2]) -> Option<Trouble> {
    let faults = worst_spot(laps, scenario, span_m);
    let place_m = |(lap, at): &(&Lap, &Incident)| lap.trail[at.step as usize - 1].place_m(scenario);
    let waypoints = [faults.first()?, faults.last()?].map(|fault| scenario.waypoints.number_at(place_m(fault)));
    let lead_up = faults.iter().flat_map(|(lap, at)| lap.chosen[..at.step as usize].iter().rev().take(LEAD_UP));
    let steering_deg = rounded(mean(lead_up.map(|chosen| chosen.steering_deg.into()))?);
    Some(Trouble { waypoints, resets: faults.len(), steering_deg })
}

fn circuit(pick: &Sheet, runner_up: Option<&Sheet>, scenario: &Scenario) -> CircuitScores {
    let (sections, laps) = (sections(&scenario.route), Vec::from_iter(pick.drives_like(scenario).flatten()));
    let ours = passes(pick.drives_like(scenario), scenario, &sections);
    let theirs =
        runner_up.and_then(|sheet| Some(passes(sheet.drives_like(scenario), sheet.like(scenario)?, &sections)));
    let mut speeds = vec![Vec::new(); sections.len()];
    for lap in &laps {
        for (step, (point, chosen)) in lap.trail.iter().zip(lap.chosen.iter()).enumerate() {
            if lap.is_rolling(step, scenario) {
                let at = sections.partition_point(|section| section.span_m[1] < point.place_m(scenario));
                speeds[at.min(sections.len() - 1)].push([point.speed, chosen.speed].map(f64::from));
            }
        }
    }
    let scores = |(at, section): (usize, &Section)| {
        let (faults, theirs) =
            (faults_in(&laps, scenario, section.span_m), theirs.as_ref().map_or(&[][..], |all| &all[at]));
        let [time, runner_up_time] = [&ours[at][..], theirs].map(|passes| mean(passes.iter().map(|pass| pass.0)));
        let best = [usual(&ours[at]), usual(theirs)].into_iter().flatten().reduce(f64::min);
        let penalties = faults.iter().map(|fault| scenario.circuit().penalty_for(fault.2.fault)).sum::<f64>();
        // A pass that was not timed, or that ended the lap, still costs its penalties.
        let cost = time.zip(best).map_or(0.0, |(time, best)| time - best).max(penalties / laps.len() as f64);
        let [speed, commanded_speed] = [0, 1].map(|which| mean(speeds[at].iter().map(|both| both[which])).map(rounded));
        SectionScores {
            corner: (section.hand != 0).then(|| sections[..=at].iter().filter(|one| one.hand != 0).count() as u32),
            turn_deg: section.turn_deg.round(),
            span_m: section.span_m.map(rounded),
            waypoints: section.span_m.map(|end| scenario.waypoints.number_at(end)),
            time: time.map(rounded),
            runner_up_time: runner_up_time.map(rounded),
            cost: rounded(cost),
            resets: faults.len(),
            crashes: faults.iter().filter(|fault| fault.2.fault.is_crash()).count(),
            speed,
            commanded_speed,
            trouble: trouble(&laps, scenario, section.span_m),
        }
    };
    CircuitScores {
        track: scenario.track.clone(),
        way_round: scenario.way_round().into(),
        car: scenario.car,
        laps: laps.len(),
        sections: sections.iter().enumerate().map(scores).collect(),
    }
}

/// Such as "15° left".
pub(crate) fn steering_text(degrees: f64) -> String {
    match (degrees * 10.0).round() / 10.0 {
        0.0 => "straight".into(),
        degrees => format!("{}° {}", degrees.abs(), if degrees > 0.0 { "left" } else { "right" }),
    }
}

fn actions(sheet: &Sheet, space: &ActionSpace) -> Vec<ActionUse> {
    let all = Vec::from_iter(sheet.laps().flat_map(|(_, lap)| lap.chosen.iter()));
    let used = |action: String, count: usize| ActionUse { action, share: rounded(count as f64 / all.len() as f64) };
    let ActionSpace::Discrete(actions) = space else {
        let group =
            |steering_deg: f32, speed: f32| (-(steering_deg / 10.0).round() as i32, (2.0 * speed).round() as i32);
        let mut groups = Vec::from_iter(all.iter().map(|chosen| group(chosen.steering_deg, chosen.speed)));
        groups.sort_unstable();
        let name = |(right, speed): (i32, i32)| {
            format!("About {}, {} m/s", steering_text(-10.0 * f64::from(right)), f64::from(speed) / 2.0)
        };
        return groups.chunk_by(|a, b| a == b).map(|same| used(name(same[0]), same.len())).collect();
    };
    let listed = |(number, action): (u32, &Action)| {
        let Action::Drive { steering_deg, speed: Some(speed) } = *action else { return None };
        let name = format!("{number}: {}, {} m/s", steering_text(steering_deg), (speed * 100.0).round() / 100.0);
        Some(used(name, all.iter().filter(|chosen| chosen.action == Some(number)).count()))
    };
    (0..).zip(actions).filter_map(listed).collect()
}

/// `space` is what the pick decides in.
pub(crate) fn coaching(pick: &Sheet, space: &ActionSpace, runner_up: Option<(&str, &Sheet)>) -> Coaching {
    Coaching {
        runner_up: runner_up.map(|(name, _)| name.into()),
        circuits: pick.scenarios.iter().map(|one| circuit(pick, runner_up.map(|(_, sheet)| sheet), one)).collect(),
        actions: actions(pick, space),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::race::lap::tests::lap;
    use crate::race::{Ending, Fault, TrailPoint, Worlds};
    use crate::sim::{vehicle::Car, world::Track};

    #[test]
    fn a_pass_is_timed_from_first_entry_to_first_exit_with_its_penalty_and_never_from_rest() {
        let scenario = Worlds::default().scenario(&Track::builtin()[0], Car::Classic, false, 3.0).unwrap();
        // At 1.5 m/s, with a reset at 5 m that puts it back by half a metre.
        let along = |step: u32| 0.1 * (if step > 50 { step - 5 } else { step }) as f32;
        let trail = (1..=100).map(|step| TrailPoint { along_m: along(step), speed: 1.5 }).collect();
        let incidents = vec![Incident { fault: Fault::OffTrack, step: 50, at: [0.0; 2] }];
        let lap = Lap { trail, incidents, resets: 1, ..lap(&[], Ending::Finished) };
        let spans = [[0.0, 2.0], [2.05, 3.55], [4.0, 7.0], [9.0, 12.0]];
        let sections = spans.map(|span_m| Section { span_m, turn_deg: 0.0, hand: 0 });
        let passes = passes(std::iter::once(&[lap][..]), &scenario, &sections);
        let found =
            passes.iter().map(|passes| passes.first().map(|&(time, is_clean)| ((time * 1e3).round(), is_clean)));
        assert_eq!(Vec::from_iter(found), [None, Some((1000.0, true)), Some((5333.0, false)), None]);
    }
}
