//! A track as the page draws it: SVG paths, and places for labels that stay text.

use std::fmt::Write;

use glam::DVec2;
use serde_json::{Value, json};

use crate::metrics::summary::CircuitScores;
use crate::output::heat::HEAT;
use crate::output::plot::{Colour, Point, ramp};
use crate::output::track::{Plan, SPEEDS, speed_range};
use crate::output::verdict::coaching::{amount, section_title};
use crate::race::{Lap, Scenario, Stint};
use crate::sim::route::Route;
use crate::sim::traffic::Thing;

const WIDTH: f64 = 1000.0;
/// Room round the track for the corners' numbers.
const MARGIN: f64 = 40.0;
const SHADES: usize = 12;
/// These bound the page's size.
const MOST_PATHS: usize = 16;
const MOST_MARKS: usize = 400;

pub(super) struct Map<'a> {
    scenario: &'a Scenario,
    plan: Plan,
    height: f64,
}

fn css([red, green, blue]: Colour) -> String {
    format!("#{red:02x}{green:02x}{blue:02x}")
}

/// Lines that each have a shade from 0 to 1, as a path for each shade, and a key from `low` to `high`.
fn shaded(lines: impl Iterator<Item = ([Point; 2], f64)>, stops: &[Colour], [low, high]: [String; 2]) -> Value {
    let mut paths = vec![String::new(); SHADES];
    for ([[x, y], [to_x, to_y]], shade) in lines {
        let _ = write!(paths[((shade * SHADES as f64) as usize).min(SHADES - 1)], "M{x:.1},{y:.1} {to_x:.1},{to_y:.1}");
    }
    let colour = |at: usize| css(ramp(stops, (at as f64 + 0.5) / SHADES as f64));
    let paths =
        Vec::from_iter(paths.iter().enumerate().map(|(at, path)| json!({ "colour": colour(at), "path": path })));
    json!({ "paths": paths, "low": low, "high": high, "stops": Vec::from_iter(stops.iter().copied().map(css)).join(",") })
}

impl<'a> Map<'a> {
    pub(super) fn of(scenario: &'a Scenario) -> Self {
        let [low, high] = scenario.route.bounds();
        let height = (WIDTH * (high.y - low.y + 1.0) / (high.x - low.x + 1.0)).clamp(200.0, WIDTH).round();
        Self { scenario, plan: Plan::fit(&scenario.route, [[MARGIN; 2], [WIDTH - MARGIN, height - MARGIN]]), height }
    }

    fn route(&self) -> &Route {
        &self.scenario.route
    }

    pub(super) fn at(&self, point: DVec2) -> Point {
        self.plan.at(point).map(|value| (value * 10.0).round() / 10.0)
    }

    fn path(&self, points: impl IntoIterator<Item = DVec2>) -> String {
        let points = points.into_iter().map(|point| self.at(point)).map(|[x, y]| format!("{x},{y}"));
        format!("M{}", Vec::from_iter(points).join(" "))
    }

    pub(super) fn outlines<'b>(&self, things: impl IntoIterator<Item = &'b Thing>) -> String {
        things.into_iter().map(|thing| self.path(thing.corners()) + "z").collect()
    }

    fn along(&self, [from, to]: [f64; 2]) -> impl Iterator<Item = DVec2> {
        let pieces = ((to - from) / 0.1).ceil().clamp(1.0, 500.0);
        (0..=pieces as u32).map(move |at| self.route().centre.pose(from + (to - from) * f64::from(at) / pieces).at)
    }

    /// The road, its start line and arrow, and each corner's number. The sections in `costliest` stand out.
    pub(super) fn road(&self, circuit: &CircuitScores, costliest: &[usize]) -> Value {
        let (route, start) = (self.route(), self.route().centre.pose(0.0));
        let border = |side: usize| route.rows.iter().map(move |row| row[side]);
        let (size, out_m) = (12.0 / self.plan.scale, route.width() / 2.0 + 26.0 / self.plan.scale);
        let label = |at: usize| {
            let section = &circuit.sections[at];
            let middle = route.centre.pose(section.span_m[0].midpoint(section.span_m[1]));
            // Outside the corner, unless another part of the track lies there.
            let sides = [-1.0, 1.0].map(|side| middle.point(0.0, side * out_m * section.turn_deg.signum()));
            let [x, y] = self.at(sides.into_iter().find(|&side| !route.contains(side)).unwrap_or(sides[0]));
            let [left, top] = [x / WIDTH, y / self.height].map(|share| format!("{:.1}", 100.0 * share));
            Some(json!({
                "number": section.corner?, "left": left, "top": top, "title": section_title(circuit, at),
                "is_costly": costliest.contains(&at),
            }))
        };
        json!({
            "height": self.height,
            "scale": self.plan.scale,
            "surface": self.path(border(1).chain(border(2).rev())),
            "borders": self.path(border(1)) + &self.path(border(2)),
            "start": self.path([route.rows[0][1], route.rows[0][2]]),
            "arrow": self.path([(1.4, 0.0), (-0.6, 0.9), (-0.6, -0.9)].map(|(ahead, left)| start.point(ahead * size, left * size))),
            "costly": String::from_iter(costliest.iter().map(|&at| self.path(self.along(circuit.sections[at].span_m)))),
            "road_width": route.width() * self.plan.scale,
            "labels": Vec::from_iter((0..circuit.sections.len()).filter_map(label)),
        })
    }

    /// The paths of the `heats`, and the faults of `all` laps.
    pub(super) fn paths(&self, heats: &Stint, all: &[&Lap]) -> Value {
        let laps = &heats.laps[..heats.laps.len().min(MOST_PATHS)];
        let lines = |is_rolling: bool| {
            let steps = laps.iter().flat_map(|(lap, steps)| steps.iter().enumerate().map(move |step| (lap, step)));
            let steps = steps.filter(move |(lap, (at, _))| lap.is_rolling(*at, self.scenario) == is_rolling);
            steps.map(|(_, (_, [before, after]))| ([before.pose.at, after.pose.at], after.speed))
        };
        let [low, high] = speed_range(std::slice::from_ref(heats));
        let rolling = lines(true).map(|(ends, speed)| (ends.map(|end| self.at(end)), (speed - low) / (high - low)));
        let faults = || all.iter().flat_map(|lap| &lap.incidents);
        let marks = faults().step_by(faults().count().div_ceil(MOST_MARKS).max(1));
        let mark = |incident: &crate::race::Incident| json!({ "at": self.at(incident.at.into()), "is_crash": incident.fault.is_crash() });
        let boxes = laps
            .iter()
            .filter_map(|(_, steps)| steps.first())
            .map(|[start, _]| self.outlines(start.things.iter().filter(|thing| !thing.drives)));
        let boxes = crate::distinct(boxes.filter(|outlines| !outlines.is_empty()));
        json!({
            "speeds": shaded(rolling, &SPEEDS, [format!("{low}"), format!("{high} m/s")]),
            "starts": String::from_iter(lines(false).map(|(ends, _)| self.path(ends))),
            "marks": Vec::from_iter(marks.map(mark)),
            "has_crashes": faults().any(|incident| incident.fault.is_crash()),
            "boxes": boxes,
            "laps": laps.len(),
        })
    }

    /// The centre line, shaded by the mean reward for a step in each of its equal parts.
    pub(super) fn rewards(&self, by_place: &[Option<f64>]) -> Value {
        let known = || by_place.iter().flatten().copied();
        let (low, high) = (known().fold(f64::MAX, f64::min), known().fold(f64::MIN, f64::max));
        let point = |at: usize| {
            self.at(self.route().centre.pose(self.route().centre.length() * at as f64 / by_place.len() as f64).at)
        };
        let line = |(at, reward): (usize, &Option<f64>)| {
            Some(([point(at), point(at + 1)], ((*reward)? - low) / (high - low).max(1e-9)))
        };
        shaded(by_place.iter().enumerate().filter_map(line), &HEAT, [low, high].map(amount))
    }
}
