//! A cubic spline through a lane's points, by distance along the centre line.

use glam::DVec2;

use crate::sim::Pose;
use crate::sim::route::{Line, Route};

/// A knot's pull falls nearly fourfold at each next one, so this many from the other end make a loop seamless.
const OVERLAP: usize = 12;

/// A distance, and the point there.
pub(super) type Knot = (f64, DVec2);

#[derive(Clone, Debug)]
pub(crate) struct Curve {
    knots: Vec<Knot>,
    /// The second derivative at each knot.
    bends: Vec<DVec2>,
}

impl Curve {
    /// Through at least two knots, whose distances rise. It is straight at its ends.
    pub(super) fn through(knots: Vec<Knot>) -> Self {
        let (mut bends, mut shares) = (vec![DVec2::ZERO; knots.len()], vec![0.0; knots.len()]);
        for (at, &[(from, a), (here, b), (to, c)]) in (1..).zip(knots.array_windows()) {
            let (before, after) = (here - from, to - here);
            let pivot = 2.0 * (before + after) - before * shares[at - 1];
            bends[at] = (6.0 * ((c - b) / after - (b - a) / before) - before * bends[at - 1]) / pivot;
            shares[at] = after / pivot;
        }
        for at in (1..knots.len() - 1).rev() {
            bends[at] = bends[at] - shares[at] * bends[at + 1];
        }
        Self { knots, bends }
    }

    /// Along one of a route's lane lines.
    pub(crate) fn along(route: &Route, lane: &Line) -> Self {
        let (centre, length) = (&route.centre, route.centre.length());
        let end = |distance: f64| (distance, lane.nearest(centre.pose(distance).at).at);
        let inner = lane.points[1..lane.points.len() - 1].iter().map(|&point| (centre.project(point), point));
        let mut knots = Vec::from_iter(inner.chain([end(0.0), end(length)]));
        knots.sort_by(|a, b| a.0.total_cmp(&b.0));
        knots.dedup_by(|a, b| a.0 - b.0 < 1e-6);
        if !route.closed {
            return Self::through(knots);
        }
        knots.pop();
        let (count, overlap) = (knots.len(), OVERLAP.min(knots.len()));
        let lap = |laps: f64| knots.iter().map(move |&(distance, point)| (distance + laps * length, point));
        Self::through(lap(-1.0).skip(count - overlap).chain(lap(0.0)).chain(lap(1.0).take(overlap)).collect())
    }

    /// Those of one lap, and then those of each next.
    pub(super) fn knots_from(&self, lap: f64, length: f64) -> impl Iterator<Item = Knot> {
        let one_lap = move || self.knots.iter().filter(move |knot| (0.0..length).contains(&knot.0));
        (0..).flat_map(move |later| one_lap().map(move |&(at, point)| (at + (lap + f64::from(later)) * length, point)))
    }

    pub(super) fn pose(&self, distance: f64) -> Pose {
        let at = self.knots.partition_point(|knot| knot.0 <= distance).clamp(1, self.knots.len() - 1);
        let ((from, a), (to, b), bend_a, bend_b) =
            (self.knots[at - 1], self.knots[at], self.bends[at - 1], self.bends[at]);
        let (span, along) = (to - from, distance - from);
        let (slope, change) = ((b - a) / span - span * (2.0 * bend_a + bend_b) / 6.0, (bend_b - bend_a) / span);
        Pose {
            at: a + along * (slope + along * (bend_a / 2.0 + along * change / 6.0)),
            heading_rad: (slope + along * (bend_a + along * change / 2.0)).to_angle(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_spline_through_three_points_is_as_worked_by_hand() {
        // Through (0, 0), (1, 1) and (2, 0) with straight ends, y = 1.5x − 0.5x³ up to x = 1.
        let curve = Curve::through([(0.0, 0.0), (1.0, 1.0), (2.0, 0.0)].map(|(x, y)| (x, DVec2::new(x, y))).into());
        for x in [0.5, 1.5] {
            assert!(curve.pose(x).at.distance(DVec2::new(x, 0.6875)) < 1e-12);
        }
        assert!((curve.pose(0.5).heading_rad.tan() - 1.125).abs() < 1e-12);
    }
}
