//! Track maps: the paths that a checkpoint drove, coloured by speed, with each reset marked and the objects drawn.

use glam::DVec2;

use super::plot::{Anchor, Colour, Figure, INK, MUTED, Point, WHITE, ramp};
use crate::race::{Lap, Stint};
use crate::sim::episode::Fault;
use crate::sim::route::Route;
use crate::sim::traffic::Thing;

/// Even in lightness, from slow to fast.
pub(super) const SPEEDS: [Colour; 4] = [[68, 1, 84], [49, 104, 142], [53, 183, 121], [222, 205, 30]];
/// A car that is getting up to speed is not in a slow corner.
pub(super) const STARTING: Colour = [165, 170, 175];
const ROAD: Colour = [236, 238, 240];
pub(crate) const RESET: Colour = [213, 40, 20];
pub(crate) const OBJECT: Colour = [150, 100, 55];
const WIDTH: f64 = 1000.0;
/// A path is drawn in pieces of at least this many pixels.
const PIECE: f64 = 4.0;

/// The lowest and the highest speed of a car that is up to speed, rounded out to half a metre a second.
pub(crate) fn speed_range(stints: &[Stint]) -> [f64; 2] {
    let rolling = |stint: &Stint, lap: &Lap| {
        Vec::from_iter(
            (0..lap.trail.len())
                .filter(|&at| lap.is_rolling(at, stint.scenario))
                .map(|at| f64::from(lap.trail[at].speed)),
        )
    };
    let speeds =
        Vec::from_iter(stints.iter().flat_map(|stint| stint.laps.iter().flat_map(move |(lap, _)| rolling(stint, lap))));
    let low = (2.0 * speeds.iter().copied().reduce(f64::min).unwrap_or(0.0).max(0.0)).floor() / 2.0;
    [low, (2.0 * speeds.iter().copied().fold(low + 0.5, f64::max)).ceil() / 2.0]
}

pub(crate) fn speed_colour(speed: f64, [low, high]: [f64; 2]) -> Colour {
    ramp(&SPEEDS, (speed - low) / (high - low))
}

/// Where the floor lies on a figure.
#[derive(Clone, Copy)]
pub(crate) struct Plan {
    middle: DVec2,
    origin: DVec2,
    /// For each metre.
    pub scale: f64,
}

impl Plan {
    /// Fits a route, and a car that has just left it, between two corners of a figure.
    pub(crate) fn fit(route: &Route, [from, to]: [Point; 2]) -> Self {
        let ([low, high], [from, to]) = (route.bounds(), [from, to].map(DVec2::from));
        Self {
            middle: low.midpoint(high),
            origin: from.midpoint(to),
            scale: ((to - from) / (high - low + 0.5)).min_element(),
        }
    }

    pub(crate) fn at(&self, point: DVec2) -> Point {
        (self.origin + (point - self.middle) * DVec2::new(self.scale, -self.scale)).into()
    }

    /// The road, its start line, and an arrow for the direction.
    pub(crate) fn draw_road(&self, figure: &mut Figure, route: &Route) {
        for [from, to] in route.rows.array_windows() {
            figure.polygon([from[1], from[2], to[2], to[1]].map(|point| self.at(point)).into(), ROAD, 1.0);
        }
        for side in [1, 2] {
            figure.line(&route.rows.iter().map(|row| self.at(row[side])).collect::<Vec<_>>(), MUTED, 1.0);
        }
        figure.line(&[self.at(route.rows[0][1]), self.at(route.rows[0][2])], INK, 2.0);
    }

    /// As large as the crash rule takes it to be.
    pub(crate) fn draw_thing(&self, figure: &mut Figure, thing: &Thing, opacity: f64) {
        figure.polygon(thing.corners().map(|corner| self.at(corner)).into(), OBJECT, opacity);
    }

    fn draw_arrow(&self, figure: &mut Figure, route: &Route) {
        let (start, size) = (route.centre.pose(0.0), 7.0 / self.scale);
        for (grown, colour) in [(1.4, WHITE), (1.0, INK)] {
            let corners = [(1.4, 0.0), (-0.6, 0.9), (-0.6, -0.9)]
                .map(|(ahead, left)| start.point(ahead * size * grown, left * size * grown));
            figure.polygon(corners.map(|corner| self.at(corner)).into(), colour, 1.0);
        }
    }
}

fn cross(figure: &mut Figure, [x, y]: Point) {
    for slope in [4.0, -4.0] {
        figure.line(&[[x - 4.0, y - slope], [x + 4.0, y + slope]], RESET, 2.0);
    }
}

/// A crash's mark is a cross in a ring.
fn mark(figure: &mut Figure, at: Point, is_crash: bool) {
    cross(figure, at);
    if is_crash {
        let ring = (0..=16)
            .map(|step| DVec2::from(at) + 7.5 * DVec2::from_angle(f64::from(step) * std::f64::consts::FRAC_PI_8));
        figure.line(&Vec::from_iter(ring.map(Point::from)), RESET, 1.5);
    }
}

/// Boxes that stand alike in every lap are solid, and others are faint. So is each bot, where it was when it was hit.
fn draw_things(figure: &mut Figure, plan: &Plan, stint: &Stint) {
    let at_starts = stint.laps.iter().filter_map(|(_, steps)| steps.first());
    let layouts =
        crate::distinct(at_starts.map(|[start, _]| Vec::from_iter(start.things.iter().filter(|thing| !thing.drives))));
    layouts
        .iter()
        .flatten()
        .for_each(|thing| plan.draw_thing(figure, thing, if layouts.len() == 1 { 1.0 } else { 0.3 }));
    for [_, after] in stint.laps.iter().flat_map(|(_, steps)| steps) {
        if let Some(Fault::Crashed(at)) = after.fault
            && after.things[at as usize].drives
        {
            plan.draw_thing(figure, &after.things[at as usize], 0.5);
        }
    }
}

fn draw_paths(figure: &mut Figure, plan: &Plan, stint: &Stint, speeds: [f64; 2]) {
    for (lap, steps) in &stint.laps {
        let mut from = None;
        for (at, [before, after]) in steps.iter().enumerate() {
            let (start, to) = (*from.get_or_insert(plan.at(before.pose.at)), plan.at(after.pose.at));
            if DVec2::from(start).distance(to.into()) >= PIECE || after.fault.is_some() || at + 1 == steps.len() {
                let colour =
                    if lap.is_rolling(at, stint.scenario) { speed_colour(after.speed, speeds) } else { STARTING };
                figure.line(&[start, to], colour, 1.8);
                from = None;
            }
        }
    }
    for [_, after] in stint.laps.iter().flat_map(|(_, steps)| steps).filter(|[_, after]| after.fault.is_some()) {
        mark(figure, plan.at(after.pose.at), after.fault.is_some_and(Fault::is_crash));
    }
}

/// A panel for each stint.
pub(crate) fn maps(checkpoint: &str, stints: &[Stint]) -> Figure {
    let speeds @ [low, high] = speed_range(stints);
    let mut figure = Figure::new(WIDTH, 0.0);
    figure.fitted_text([20.0, 28.0], checkpoint, 24.0, INK, WIDTH - 460.0);
    figure.text([WIDTH - 360.0, 28.0], &low.to_string(), 15.0, INK, Anchor::End);
    for at in 0..60 {
        let left = WIDTH - 352.0 + 3.0 * f64::from(at);
        figure.rectangle([left, 22.0], [left + 3.0, 34.0], speed_colour(f64::from(at), [0.0, 59.0]));
    }
    figure.text([WIDTH - 164.0, 28.0], &format!("{high} m/s"), 15.0, INK, Anchor::Start);
    cross(&mut figure, [WIDTH - 72.0, 28.0]);
    figure.text([WIDTH - 60.0, 28.0], "reset", 15.0, INK, Anchor::Start);

    figure.line(&[[20.0, 52.0], [44.0, 52.0]], STARTING, 1.8);
    figure.text([52.0, 52.0], "getting up to speed", 15.0, INK, Anchor::Start);
    let has_objects = stints.iter().any(|stint| stint.scenario.traffic.has_objects());
    if has_objects {
        figure.rectangle([WIDTH - 352.0, 46.0], [WIDTH - 336.0, 58.0], OBJECT);
        figure.text([WIDTH - 328.0, 52.0], "box, or a bot that was hit", 15.0, INK, Anchor::Start);
        mark(&mut figure, [WIDTH - 72.0, 52.0], true);
        figure.text([WIDTH - 60.0, 52.0], "crash", 15.0, INK, Anchor::Start);
    }

    let columns = [1, 2, 2, 2, 2, 3, 3].get(stints.len()).map_or(4, |&columns| stints.len().clamp(1, columns));
    let (width, mut top) = ((WIDTH - 20.0) / columns as f64, 72.0);
    for row in stints.chunks(columns) {
        let shape = |stint: &Stint| {
            let [low, high] = stint.scenario.route.bounds();
            ((high.y - low.y + 0.5) / (high.x - low.x + 0.5)).min(0.9)
        };
        let height = (width - 20.0) * row.iter().map(shape).fold(0.0, f64::max);
        for (column, stint) in row.iter().enumerate() {
            let left = 20.0 + column as f64 * width;
            figure.fitted_text([left, top + 10.0], &stint.title(), 16.0, MUTED, width - 20.0);
            let plan =
                Plan::fit(&stint.scenario.route, [[left, top + 22.0], [left + width - 20.0, top + 22.0 + height]]);
            plan.draw_road(&mut figure, &stint.scenario.route);
            draw_things(&mut figure, &plan, stint);
            draw_paths(&mut figure, &plan, stint, speeds);
            plan.draw_arrow(&mut figure, &stint.scenario.route);
        }
        top += height + 34.0;
    }
    figure.set_height(top);
    figure
}
