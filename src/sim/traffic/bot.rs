//! One bot car's path.

use rand::RngExt;
use rand_chacha::ChaCha8Rng;

use super::curve::{Curve, Knot};
use super::{Bots, LaneChange};
use crate::sim::Pose;
use crate::sim::route::Route;

/// A lane change's spline also goes through this many of the lane's points on either side.
const GUIDES: usize = 4;
/// A lane's point that is as near as this to an end of the change is left out.
const TOO_NEAR_M: f64 = 0.02;

pub(super) struct Bot {
    /// Along the centre line. Distances here go on rising from lap to lap.
    start_m: f64,
    /// The one that it is in, or is making for.
    lane: usize,
    /// Its path up to the end of its next change of lane, and that distance.
    leg: Option<(Curve, f64)>,
    random: ChaCha8Rng,
}

impl Bot {
    pub(super) fn new(start_m: f64, lane: usize, random: ChaCha8Rng) -> Self {
        Self { start_m, lane, leg: None, random }
    }

    /// Where it is after driving for `seconds`, which may be up to a step less than the last time.
    pub(super) fn pose(&mut self, route: &Route, bots: &Bots, seconds: f64) -> Pose {
        let distance = self.start_m + bots.speed * seconds;
        let Some(change) = bots.lane_change else {
            return route.lane_curves()[self.lane].pose(distance.rem_euclid(route.centre.length()));
        };
        loop {
            match &self.leg {
                Some((curve, end_m)) if distance < *end_m => return curve.pose(distance),
                leg => {
                    let from_m = leg.as_ref().map_or(self.start_m, |(_, end_m)| *end_m);
                    self.leg = Some(self.next_leg(route, from_m, change, bots.speed));
                }
            }
        }
    }

    fn next_leg(&mut self, route: &Route, from_m: f64, change: LaneChange, speed: f64) -> (Curve, f64) {
        let ([least_s, most_s], length) = (change.after_s, route.centre.length());
        let begin_m = from_m + speed * (least_s + (most_s - least_s) * self.random.random::<f64>());
        let (end_m, lap) = (begin_m + change.over_m, (from_m / length).floor() - 1.0);
        let [old, new] = [self.lane, 1 - self.lane].map(|lane| &route.lane_curves()[lane]);
        let mut knots: Vec<Knot> =
            old.knots_from(lap, length).take_while(|knot| knot.0 < begin_m - TOO_NEAR_M).collect();
        knots.drain(..knots.partition_point(|knot| knot.0 < from_m).saturating_sub(GUIDES));
        knots.extend([(old, begin_m), (new, end_m)].map(|(lane, at)| (at, lane.pose(at.rem_euclid(length)).at)));
        knots.extend(new.knots_from(lap, length).skip_while(|knot| knot.0 <= end_m + TOO_NEAR_M).take(GUIDES));
        self.lane = 1 - self.lane;
        (Curve::through(knots), end_m)
    }
}
