//! The laps that the page plays: a typical one and the worst, each with the runner-up's from the same start.

use image::RgbImage;
use rayon::prelude::*;
use serde_json::{Value, json};

use super::jpeg;
use super::map::Map;
use crate::race::{Ending, Fault, Lap, Scenario, Sheet, Stint, view};
use crate::sim::camera::Camera;

/// Views side by side in one picture. `report.js` knows it too.
const COLUMNS: usize = 10;

fn cause(fault: Fault) -> &'static str {
    match fault {
        Fault::OffTrack => "off the track",
        Fault::Reversed => "going backwards",
        Fault::Immobilised => "standing still",
        Fault::Crashed(_) => "a crash",
    }
}

/// `lap` driven again, after any that came before it in its trial.
pub(super) fn stint_to<'a>(sheet: &'a Sheet, scenario: &'a Scenario, lap: &Lap) -> Option<Stint<'a>> {
    let trial = sheet.drives_like(scenario).find(|laps| laps[0].start == lap.start)?;
    Some(Stint::of(sheet.like(scenario)?, trial.get(..=lap.number as usize)?))
}

/// The last lap of `stint`, with at most `most_views` of its camera's.
fn car(name: &str, stint: &Stint, map: &Map, most_views: usize) -> Option<Value> {
    let (scenario, (lap, steps)) = (stint.scenario, stint.laps.last()?);
    let hundredths = |value: f64| (value * 100.0).round() / 100.0;
    let (mut points, mut penalties, mut clock_s) = (Vec::new(), Vec::new(), 0.0);
    for ((step, [before, _]), chosen) in (1..).zip(steps).zip(lap.chosen.iter()) {
        let ([x, y], steering_deg) = (map.at(before.pose.at), f64::from(chosen.steering_deg));
        points.push(
            [clock_s, x, y, before.pose.yaw_deg().round(), steering_deg, chosen.speed.into(), before.speed]
                .map(hundredths),
        );
        clock_s += scenario.car.step_s();
        if let Some(reset) = lap.reset_for().find(|reset| reset.step == step) {
            let penalty_s = scenario.circuit().penalty_for(reset.fault);
            penalties.push(json!({ "from": hundredths(clock_s), "to": hundredths(clock_s + penalty_s), "cause": cause(reset.fault) }));
            clock_s += penalty_s;
        }
    }
    let (every, episode) = (steps.len().div_ceil(most_views.max(1)).max(1), lap.episode(scenario));
    let views = (most_views > 0).then(|| {
        let views: Vec<RgbImage> =
            steps.par_iter().step_by(every).map(|[before, _]| view(scenario, &episode, before)).collect();
        let Camera { width, height, .. } = Camera::SIMULATOR;
        // A browser can seek in a few small pictures as well as in one, and they are encoded side by side.
        let sheet = |some: &[RgbImage]| {
            let mut sheet = RgbImage::new((width * some.len()) as u32, height as u32);
            (0..).step_by(width).zip(some).for_each(|(left, view)| image::imageops::replace(&mut sheet, view, left, 0));
            jpeg(&sheet, 60)
        };
        views.par_chunks(COLUMNS).map(sheet).collect::<Vec<_>>()
    });
    let bots = |[before, _]: &[crate::sim::episode::Moment; 2]| {
        let bots = before.things.iter().filter(|thing| thing.drives);
        Vec::from_iter(bots.map(|bot| (map.at(bot.pose.at).map(f64::round), bot.pose.yaw_deg().round())))
    };
    let ending = match (lap.ending, lap.ended_by()) {
        (Ending::Finished, _) => "Finished".into(),
        (_, Some(fault)) => format!("Out of resets, after {}", cause(fault)),
        _ => "Out of time".to_owned(),
    };
    Some(json!({
        "name": name, "points": points, "penalties": penalties, "seconds": hundredths(clock_s), "ending": ending,
        "is_flying": lap.is_flying(scenario), "every": every, "views": views,
        "boxes": map.outlines(steps.first()?[0].things.iter().filter(|thing| !thing.drives)),
        "bots": scenario.traffic.bots.as_ref().map(|_| Vec::from_iter(steps.iter().step_by(every).map(bots))),
    }))
}

/// `field` is the pick, and perhaps the runner-up. All their cameras together get `most_views`.
pub(super) fn replays(field: &[(&str, &Sheet)], scenario: &Scenario, map: &Map, most_views: usize) -> Vec<Value> {
    let mut laps = Vec::from_iter(field[0].1.drives_like(scenario).flatten());
    laps.sort_by(|a, b| a.race_time(scenario).total_cmp(&b.race_time(scenario)));
    let (Some(&middle), Some(&worst)) = (laps.get(laps.len().saturating_sub(1) / 2), laps.last()) else {
        return Vec::new();
    };
    let is_shared = |lap: &&Lap| {
        let has_it = |laps: &[Lap]| laps[0].start == lap.start && laps.len() > lap.number as usize;
        field.iter().all(|(_, sheet)| sheet.drives_like(scenario).any(has_it))
    };
    let gap = |lap: &&Lap| (lap.race_time(scenario) - middle.race_time(scenario)).abs();
    let typical = laps.iter().copied().filter(is_shared).min_by(|a, b| gap(a).total_cmp(&gap(b))).unwrap_or(middle);
    let mut chosen = vec![("A typical lap", typical), ("The worst lap", worst)];
    chosen.dedup_by(|a, b| a.1 == b.1);
    let most_views = most_views / (chosen.len() * field.len());
    let replay = |&(title, lap): &(&str, &Lap)| {
        let cars =
            field.iter().filter_map(|(name, sheet)| car(name, &stint_to(sheet, scenario, lap)?, map, most_views));
        json!({ "title": title, "cars": Vec::from_iter(cars) })
    };
    chosen.iter().map(replay).collect()
}
