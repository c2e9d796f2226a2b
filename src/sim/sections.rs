//! Splits a route into corners and straights.

use super::route::Route;

/// The bend at a place is measured over this much of the centre line on either side, which evens out its waypoints.
const REACH_M: f64 = 0.5;
const CELL_M: f64 = 0.05;
/// A corner is tighter than this radius, and turns by at least so much.
const CORNER_RADIUS_M: f64 = 3.5;
const LEAST_TURN_DEG: f64 = 20.0;
/// A shorter straight is part of the corner before it.
const LEAST_STRAIGHT_M: f64 = 0.75;

/// None runs across the start line.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Section {
    /// Along the centre line.
    pub span_m: [f64; 2],
    /// Left is positive.
    pub turn_deg: f64,
    /// 1 for a left-hander, −1 for a right-hander and 0 for a straight.
    pub hand: i8,
}

/// Joins neighbours of one kind.
fn joined(sections: impl IntoIterator<Item = Section>) -> Vec<Section> {
    let mut all: Vec<Section> = Vec::new();
    for next in sections {
        match all.last_mut() {
            Some(last) if last.hand == next.hand => {
                (last.span_m[1], last.turn_deg) = (next.span_m[1], last.turn_deg + next.turn_deg);
            }
            _ => all.push(next),
        }
    }
    all
}

/// In the order driven, from the start line.
pub fn sections(route: &Route) -> Vec<Section> {
    let length = route.centre.length();
    let point = |at: f64| route.centre.pose(if route.closed { at.rem_euclid(length) } else { at }).at;
    let cells = (length / CELL_M).ceil();
    let cell = |at: u32| {
        let span_m = [at, at + 1].map(|end| length * f64::from(end) / cells);
        let [before, here, after] = [-REACH_M, 0.0, REACH_M].map(|off| point(span_m[0].midpoint(span_m[1]) + off));
        let curvature = (here - before).angle_to(after - here) / REACH_M;
        let hand = if curvature.abs() * CORNER_RADIUS_M > 1.0 { curvature.signum() as i8 } else { 0 };
        Section { span_m, turn_deg: (curvature * length / cells).to_degrees(), hand }
    };
    let kinks = joined((0..cells as u32).map(cell)).into_iter();
    let mut all = joined(
        kinks.map(|one| Section { hand: if one.turn_deg.abs() < LEAST_TURN_DEG { 0 } else { one.hand }, ..one }),
    );
    for at in 0..all.len() {
        if all[at].hand == 0 && all[at].span_m[1] - all[at].span_m[0] < LEAST_STRAIGHT_M {
            all[at].hand = all.get(at.checked_sub(1).unwrap_or(1)).map_or(0, |neighbour| neighbour.hand);
        }
    }
    joined(all)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sim::Pose;
    use crate::sim::builtin::{LAYOUTS, follow};

    #[test]
    fn a_straight_a_left_hander_a_straight_and_a_right_hander_are_found_where_they_were_laid() {
        let mut poses = vec![Pose::default()];
        for (curvature, tenths) in [(0.0, 30), (1.0, 15), (0.0, 20), (-0.5, 20), (0.0, 20)] {
            (0..tenths).for_each(|_| poses.push(follow(poses[poses.len() - 1], curvature, 0.1)));
        }
        let found = sections(&Route::along(poses, 0.8));
        assert_eq!(Vec::from_iter(found.iter().map(|section| section.hand)), [0, 1, 0, -1, 0]);
        for (section, span_m, turn_deg) in [(found[1], [3.0, 4.5], 85.9), (found[3], [6.5, 8.5], -57.3)] {
            assert!((0..2).all(|end| (section.span_m[end] - span_m[end]).abs() < 0.2), "{section:?}");
            assert!((section.turn_deg - turn_deg).abs() < 7.0, "{section:?}");
        }
    }

    #[test]
    fn a_loops_sections_leave_no_gap_and_turn_once_round() {
        for route in LAYOUTS.iter().flat_map(|layout| [layout.route(), layout.route().reversed()]) {
            let found = sections(&route);
            assert!(found.array_windows().all(|[a, b]| a.span_m[1] == b.span_m[0] && a.hand != b.hand));
            assert!((found[found.len() - 1].span_m[1] - route.centre.length()).abs() < 1e-9);
            assert!((found.iter().map(|section| section.turn_deg).sum::<f64>().abs() - 360.0).abs() < 5.0);
        }
    }
}
