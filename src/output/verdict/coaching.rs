//! Sentences on where the pick loses time, and on a reward function.

use crate::error::count;
use crate::metrics::summary::{CircuitScores, RewardFindings, RewardedLap, SectionScores, Summary};
use crate::race::steering_text;

/// A section that costs less than this, in seconds a lap, is not worth a racer's time.
pub(crate) const LEAST_COST_S: f64 = 0.02;
/// Mean steering of less than this is straight on.
const STRAIGHT_DEG: f64 = 3.0;
/// A rank correlation of less than this either way shows no link.
const WEAK: f64 = 0.3;

/// Such as "waypoints 12–20".
pub(crate) fn waypoints_text([first, last]: [usize; 2]) -> String {
    if first == last { format!("waypoint {first}") } else { format!("waypoints {first}–{last}") }
}

/// Such as "Corner 3, a left-hander at waypoints 12–20".
pub(crate) fn section_title(circuit: &CircuitScores, at: usize) -> String {
    let SectionScores { corner, turn_deg, waypoints, .. } = circuit.sections[at];
    let hand = corner.map_or("", |_| if turn_deg > 0.0 { " a left-hander" } else { " a right-hander" });
    format!("{},{hand} at {}", circuit.name(at), waypoints_text(waypoints))
}

/// Why a section costs time.
pub(crate) fn section_cause(circuit: &CircuitScores, at: usize, runner_up: Option<&str>) -> String {
    let section = &circuit.sections[at];
    let Some(trouble) = section.trouble else {
        return match section.time.zip(section.runner_up_time).zip(runner_up) {
            Some(((ours, theirs), name)) if theirs < ours => {
                format!("It has no resets there, but takes {ours:.2} s to the {theirs:.2} s of {name}.")
            }
            _ => "It has no resets there, but is slower on average than a usual clean pass.".into(),
        };
    };
    let all: usize = circuit.sections.iter().map(|section| section.resets).sum();
    let kind = if 2 * section.crashes > section.resets { ", mostly crashes" } else { "" };
    let steering = match trouble.steering_deg {
        degrees if degrees.abs() < STRAIGHT_DEG => "goes straight on".into(),
        degrees if section.corner.is_some() && degrees * section.turn_deg < 0.0 => {
            format!("steers {}, against the corner", steering_text(degrees.round()))
        }
        degrees => format!("steers {}", steering_text(degrees.round())),
    };
    let some = if trouble.resets < section.resets { format!("{} of them ", trouble.resets) } else { String::new() };
    let share =
        if section.resets == all { count(all, "reset") } else { format!("{} of its {all} resets", section.resets) };
    format!("It has {share} there{kind}, {some}at {}, where it {steering}.", waypoints_text(trouble.waypoints))
}

/// The corner or straight that costs the pick most, if any costs much.
pub fn worst_section(summary: &Summary) -> Option<String> {
    let coaching = summary.coaching.as_ref()?;
    let &(circuit, at) = coaching.by_cost().first()?;
    let circuit = &coaching.circuits[circuit];
    let place = if coaching.circuits.len() > 1 { format!(" of {}", circuit.title()) } else { String::new() };
    let (cost, cause) = (circuit.sections[at].cost, section_cause(circuit, at, coaching.runner_up.as_deref()));
    (cost >= LEAST_COST_S)
        .then(|| format!("{}{place}, costs it most: {cost:.2} s a lap. {cause}", section_title(circuit, at)))
}

/// To three figures.
pub(crate) fn amount(reward: f64) -> String {
    let decimals = if reward == 0.0 { 0.0 } else { (2.0 - reward.abs().log10().floor()).clamp(0.0, 6.0) } as usize;
    format!("{reward:.decimals$}")
}

fn speed_pays(summary: &Summary, found: &RewardFindings) -> Vec<String> {
    let (file, kind) = (&found.file, if found.are_clean { "clean lap" } else { "finished lap" });
    let laps = format!(
        "{} of {} at {}",
        count(found.laps, kind),
        count(found.checkpoints, "checkpoint"),
        count(found.speeds, "speed")
    );
    let Some(correlation) = found.correlation else {
        let reason = if found.laps < 3 { "too few laps were finished" } else { "all of these earn the same" };
        return vec![format!("Nothing shows that {file} pays for speed, since {reason}.")];
    };
    let answer = match correlation {
        _ if correlation <= -WEAK => "pays more for slower laps",
        WEAK.. => "pays more for faster laps",
        _ => "hardly tells fast laps from slow ones",
    };
    let lap = |lap: &RewardedLap| {
        let speed = summary.race.as_ref().map(|race| race.speed_text(lap.speed)).unwrap_or_default();
        format!("{:.1} s ({} at {speed}) earns {}", lap.seconds, lap.checkpoint, amount(lap.reward))
    };
    let pair = match &found.wrong_pair {
        Some([fast, slow]) => format!("The plainest pair that goes the wrong way: {}, but {}.", lap(fast), lap(slow)),
        None => "No pair goes the wrong way.".into(),
    };
    let caveat = match () {
        () if !found.are_clean => {
            " Few laps were clean, so these have resets in them, as a training's don't. Trust it less."
        }
        () if found.speeds < 2 => " The pick's file is gone, or it drove no clean lap at another speed.",
        () => "",
    };
    vec![
        format!("{file} {answer}: the rank correlation of speed and reward is {correlation:+.2}, over {laps}.{caveat}"),
        pair,
    ]
}

fn faults_cost(found: &RewardFindings) -> Vec<String> {
    let Some(usual) = found.usual_step else { return Vec::new() };
    let step = |what: &str, reward: f64| {
        let answer = if usual - reward > 0.1 * usual.abs() { "costs" } else { "is hardly punished, if at all" };
        format!("{what} {answer}: the step earns {}, and a usual one {}.", amount(reward), amount(usual))
    };
    let off_track = found.off_track_step.map(|reward| step("Leaving the track", reward));
    let mut sentences = vec![off_track.unwrap_or("No lap left the track, so nothing shows what that costs.".into())];
    sentences.extend(found.crash_step.map(|reward| step("A crash", reward)));
    if let Some((failed, clean)) = found.failed_episode.zip(found.clean_lap) {
        let moral = if failed >= clean { " So it pays to give up early." } else { "" };
        sentences.push(format!(
            "In training a fault ends the episode, which then earns {} on average, and a clean lap {}.{moral}",
            amount(failed),
            amount(clean)
        ));
    }
    sentences
}

/// The mean reward for a step in a section, from the means in the equal parts of its `circuit`.
pub(crate) fn earned_in(circuit: &CircuitScores, at: usize, by_place: &[Option<f64>]) -> Option<f64> {
    let length = circuit.sections.last()?.span_m[1];
    let [from, to] = circuit.sections[at].span_m.map(|end| (end / length * by_place.len() as f64).round() as usize);
    crate::metrics::mean(by_place.get(from..to)?.iter().flatten().copied())
}

fn where_earned(summary: &Summary, found: &RewardFindings) -> Option<String> {
    let coaching = summary.coaching.as_ref()?;
    let worst = coaching.by_cost().first()?.0;
    let (circuit, by_place) = (&coaching.circuits[worst], found.by_place.get(worst)?);
    let mut all =
        Vec::from_iter((0..circuit.sections.len()).filter_map(|at| Some((earned_in(circuit, at, by_place)?, at))));
    all.sort_by(|a, b| a.0.total_cmp(&b.0));
    let [least, most] = [all.first()?, all.last()?].map(|&(reward, at)| {
        (
            amount(reward),
            format!("{} ({})", circuit.name(at).to_lowercase(), waypoints_text(circuit.sections[at].waypoints)),
        )
    });
    let place = if coaching.circuits.len() > 1 { format!("On {}, a", circuit.title()) } else { "A".into() };
    Some(match least.0 == most.0 {
        true => format!("{place} step earns {} all the way round.", most.0),
        false => format!("{place} step earns most in {}, {}, and least in {}, {}.", most.1, most.0, least.1, least.0),
    })
}

/// What a reward function makes of the laps, if one was run to its end.
pub fn reward(summary: &Summary) -> Vec<String> {
    let Some(found) = summary.reward.as_ref().filter(|found| found.problem.is_none()) else { return Vec::new() };
    speed_pays(summary, found)
        .into_iter()
        .chain([faults_cost(found).join(" ")])
        .chain(where_earned(summary, found))
        .collect()
}
