//! The part of the report that says where the pick's time goes.

use ndarray::Array2;
use serde_json::{Value, json};

use super::map::Map;
use super::replay::{replays, stint_to};
use super::{Evidence, jpeg};
use crate::metrics::summary::{Coaching, Summary};
use crate::output::heat;
use crate::output::verdict::coaching::{LEAST_COST_S, amount, earned_in, section_cause, section_title};
use crate::race::{Scenario, Sheet, Stint, steering_text, view, worst_spot};
use crate::sim::episode::{Episode, Moment};

/// A race on more circuits than this has the costliest of them shown.
const MOST_CIRCUITS: usize = 2;
const COSTLIEST: usize = 3;
/// The frames that are shown before a reset, in steps.
const BEFORE: [usize; 4] = [15, 10, 6, 2];

/// Gives the pick's heat map for a moment of an episode, if it can.
pub(crate) type HeatMaps<'a> = &'a mut dyn FnMut(&Scenario, &Episode, &Moment) -> Option<Array2<f32>>;

/// What is drawn of one circuit from its laps.
pub(crate) struct Drawn {
    circuit: usize,
    page: Value,
}

/// The circuits that are shown, each with its costliest sections.
fn shown(coaching: &Coaching) -> Vec<(usize, Vec<usize>)> {
    let by_cost = coaching.by_cost();
    let costliest = |circuit: usize| {
        let is_costly = |at: &usize| coaching.circuits[circuit].sections[*at].cost >= LEAST_COST_S;
        (
            circuit,
            by_cost
                .iter()
                .filter(|place| place.0 == circuit)
                .map(|place| place.1)
                .filter(is_costly)
                .take(COSTLIEST)
                .collect(),
        )
    };
    crate::distinct(by_cost.iter().map(|place| place.0)).into_iter().take(MOST_CIRCUITS).map(costliest).collect()
}

/// The frames that lead up to the middle one of the resets in a section's worst spot.
fn lead_up(sheet: &Sheet, scenario: &Scenario, span_m: [f64; 2], heat_maps: HeatMaps) -> Option<Vec<Value>> {
    let mut faults = worst_spot(&Vec::from_iter(sheet.drives_like(scenario).flatten()), scenario, span_m);
    // One that follows hard on another shows how the car restarts, and not how it first goes wrong.
    let is_first =
        |&(lap, at): &(&crate::race::Lap, &crate::race::Incident)| lap.is_rolling(at.step as usize - 1, scenario);
    if faults.iter().any(is_first) {
        faults.retain(is_first);
    }
    let (lap, incident) = *faults.get(faults.len() / 2)?;
    let (stint, episode) = (stint_to(sheet, scenario, lap)?, lap.episode(scenario));
    let frame = |before: usize| {
        let at = (incident.step as usize).checked_sub(before)?;
        let ([moment, _], chosen) = (&stint.laps.last()?.1[at], lap.chosen[at]);
        let picture = view(scenario, &episode, moment);
        Some(json!({
            "picture": jpeg(&picture, 80),
            "map": heat_maps(scenario, &episode, moment).map(|map| jpeg(&heat::overlay(&picture, &map), 80)),
            "when": format!("{:.2} s before, at waypoint {}", before as f64 * scenario.car.step_s(), scenario.waypoints.nearest_number(moment.nose())),
            "action": format!("{}, {:.1} m/s", steering_text(chosen.steering_deg.round().into()), chosen.speed),
        }))
    };
    Some(BEFORE.into_iter().filter_map(frame).collect())
}

/// `field` is the pick, and perhaps the runner-up. With no `most_views` of their cameras, there are no pictures at all.
pub(crate) fn draw(summary: &Summary, field: &[(&str, &Sheet)], most_views: usize, heat_maps: HeatMaps) -> Vec<Drawn> {
    let (Some(coaching), Some(&(_, pick))) = (&summary.coaching, field.first()) else { return Vec::new() };
    let (shown, heats) = (shown(coaching), pick.heats());
    let mut draw = |&(circuit, ref costliest): &(usize, Vec<usize>)| {
        let (scores, (scenario, laps)) = (&coaching.circuits[circuit], heats.get(circuit)?);
        let (map, all) = (Map::of(scenario), Vec::from_iter(pick.drives_like(scenario).flatten()));
        let pictured = costliest.iter().filter(|_| most_views > 0);
        let lead_ups =
            Vec::from_iter(pictured.map(|&at| lead_up(pick, scenario, scores.sections[at].span_m, heat_maps)));
        let by_place = summary.reward.as_ref().and_then(|found| found.by_place.get(circuit));
        let page = json!({
            "road": map.road(scores, costliest),
            "paths": map.paths(&Stint::of(scenario, laps.iter().map(|(_, lap)| *lap)), &all),
            "lead_ups": lead_ups,
            "rewards": by_place.map(|by_place| map.rewards(by_place)),
            "replays": Value::from(replays(field, scenario, &map, most_views / shown.len())).to_string(),
        });
        Some(Drawn { circuit, page })
    };
    shown.iter().filter_map(&mut draw).collect()
}

/// `None` for a summary with no laps.
pub(super) fn page(summary: &Summary, evidence: &Evidence) -> Option<Value> {
    let (coaching, pick) = (summary.coaching.as_ref()?, &summary.recommended.as_ref()?.checkpoint);
    let runner_up = coaching.runner_up.as_deref();
    let figure = |value: Option<f64>| value.map_or("–".into(), |value| format!("{value:.2}"));
    let circuit = |(at, costliest): (usize, Vec<usize>)| {
        let (circuit, by_place) =
            (&coaching.circuits[at], summary.reward.as_ref().and_then(|found| found.by_place.get(at)));
        let costly = |&at: &usize| {
            let cost = format!("{:.2}", circuit.sections[at].cost);
            json!({ "title": section_title(circuit, at), "cost": cost, "cause": section_cause(circuit, at, runner_up) })
        };
        let line = |(at, section): (usize, &crate::metrics::summary::SectionScores)| {
            let hand = section.corner.map_or("", |_| if section.turn_deg > 0.0 { ", left" } else { ", right" });
            let cells = [
                ("Section", Some(section.corner.map_or("Straight".into(), |corner| format!("Corner {corner}{hand}")))),
                ("Waypoints", Some(format!("{}–{}", section.waypoints[0], section.waypoints[1]))),
                ("Cost (s a lap)", Some(figure(Some(section.cost)))),
                ("Time (s)", Some(figure(section.time))),
                ("Runner-up (s)", runner_up.map(|_| figure(section.runner_up_time))),
                ("Resets", Some(section.resets.to_string())),
                ("True speed (m/s)", Some(figure(section.speed))),
                ("Commanded (m/s)", Some(figure(section.commanded_speed))),
                ("Reward a step", by_place.map(|by_place| earned_in(circuit, at, by_place).map_or("–".into(), amount))),
            ];
            cells.into_iter().filter_map(|(name, cell)| Some((name.to_owned(), cell?))).unzip()
        };
        let (headers, lines): (Vec<Vec<String>>, Vec<Vec<String>>) =
            circuit.sections.iter().enumerate().map(line).unzip();
        json!({
            "title": circuit.title(), "laps": crate::count(circuit.laps, "lap"), "costliest": Vec::from_iter(costliest.iter().map(costly)),
            "header": headers.first(), "lines": lines,
            "drawn": evidence.drawn.iter().find(|drawn| drawn.circuit == at).map(|drawn| &drawn.page),
        })
    };
    let most = coaching.actions.iter().map(|used| used.share).fold(1e-9, f64::max);
    let action = |used: &crate::metrics::summary::ActionUse| {
        let text = match 100.0 * used.share {
            0.0 => "never".into(),
            ..0.5 => "under 1%".into(),
            percent => format!("{percent:.0}%"),
        };
        json!({ "name": used.action, "text": text, "width": (100.0 * used.share / most).round() })
    };
    Some(json!({
        "pick": pick, "runner_up": runner_up,
        "circuits": Vec::from_iter(shown(coaching).into_iter().map(circuit)),
        "unshown": coaching.circuits.len().saturating_sub(MOST_CIRCUITS),
        "actions": Vec::from_iter(coaching.actions.iter().map(action)),
        "unused": coaching.actions.iter().filter(|used| used.share == 0.0).count(),
    }))
}
