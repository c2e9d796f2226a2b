//! A track's centre line and borders.

use std::sync::OnceLock;

use glam::DVec2;

use super::Pose;
use super::scenery::Generation;
use super::traffic::Curve;
use crate::error::Problem;

/// Official routes have up to 401 rows, and are 5.7 to 89 m long.
pub const MAX_ROWS: usize = 20_000;
const LENGTH_M: std::ops::RangeInclusive<f64> = 2.0..=1000.0;
const WIDTH_M: std::ops::RangeInclusive<f64> = 0.1..=10.0;
const MAX_COORDINATE_M: f64 = 5000.0;

/// Points joined by straight lines.
#[derive(Clone, Debug)]
pub struct Line {
    pub points: Vec<DVec2>,
    /// From the first point to each.
    distances: Vec<f64>,
}

impl Line {
    pub fn new(mut points: Vec<DVec2>) -> Self {
        points.dedup();
        Self::with_repeats(points)
    }

    fn with_repeats(points: Vec<DVec2>) -> Self {
        let mut distances = vec![0.0];
        for [from, to] in points.array_windows() {
            distances.push(distances[distances.len() - 1] + from.distance(*to));
        }
        Self { points, distances }
    }

    pub fn length(&self) -> f64 {
        self.distances[self.distances.len() - 1]
    }

    /// The number of the stretch that holds `distance`.
    pub fn stretch(&self, distance: f64) -> usize {
        self.distances.partition_point(|&start| start <= distance + 1e-9).clamp(1, self.points.len() - 1) - 1
    }

    /// At `distance` along it, facing the next point.
    pub fn pose(&self, distance: f64) -> Pose {
        let at = self.stretch(distance);
        let along = (self.points[at + 1] - self.points[at]).normalize();
        Pose { at: self.points[at] + along * (distance - self.distances[at]), heading_rad: along.to_angle() }
    }

    /// The number of the nearer end of the stretch that `point` is beside.
    pub fn nearest_number(&self, point: DVec2) -> usize {
        let at = self.stretch(self.project(point));
        at + usize::from(self.points[at].distance(point) >= self.points[at + 1].distance(point))
    }

    /// The number of its point that is nearest to `distance` along it.
    pub fn number_at(&self, distance: f64) -> usize {
        let at = self.stretch(distance);
        at + usize::from(2.0 * distance >= self.distances[at] + self.distances[at + 1])
    }

    /// Its point that is nearest to `point`.
    pub fn nearest(&self, point: DVec2) -> Pose {
        // A border may be one point, as the inner one of a disc is.
        if let [at] = self.points[..] { Pose { at, heading_rad: 0.0 } } else { self.pose(self.project(point)) }
    }

    pub fn distance_to(&self, point: DVec2) -> f64 {
        self.nearest(point).at.distance(point)
    }

    /// How far along it the point nearest to `point` is.
    pub fn project(&self, point: DVec2) -> f64 {
        let (mut least, mut found) = (f64::INFINITY, 0.0);
        for (&[from, to], &[start, end]) in self.points.array_windows().zip(self.distances.array_windows()) {
            let share = ((point - from).dot(to - from) / (end - start).powi(2)).clamp(0.0, 1.0);
            let apart = point.distance_squared(from.lerp(to, share));
            if apart < least {
                (least, found) = (apart, start + share * (end - start));
            }
        }
        found
    }
}

#[derive(Clone, Debug)]
pub struct Route {
    /// The centre, and then a point on each border.
    pub rows: Vec<[DVec2; 3]>,
    pub centre: Line,
    /// Midway between the centre and each border.
    pub lanes: [Line; 2],
    pub borders: [Line; 2],
    /// Whether it is a loop. The last row then repeats the first.
    pub closed: bool,
    /// The centre as its file lists it, where a point may come twice running.
    listed: Vec<DVec2>,
    lane_curves: OnceLock<[Curve; 2]>,
}

impl Route {
    /// Checks a route from a file. Ends that nearly meet are joined.
    pub fn checked(mut rows: Vec<[DVec2; 3]>) -> Result<Self, Problem> {
        if !rows.as_flattened().iter().all(|point| point.abs().cmple(DVec2::splat(MAX_COORDINATE_M)).all()) {
            return Err(format!("has values that are not numbers, or are over {MAX_COORDINATE_M}; give metres"));
        }
        let listed = rows.iter().map(|row| row[0]).collect();
        rows.dedup_by(|a, b| a[0].distance(b[0]) < 1e-6);
        let [first, .., last] = rows[..] else { return Err("has fewer than two different points".into()) };
        let longest = rows.array_windows().map(|[a, b]| a[0].distance(b[0])).fold(0.0, f64::max);
        match first[0].distance(last[0]) {
            _ if rows.len() < 4 => {}
            ..1e-6 => *rows.last_mut().expect("there are rows") = first,
            gap if gap < 1.5 * longest => rows.push(first),
            _ => {}
        }
        let astray = rows.iter().filter(|[centre, inner, outer]| (*inner - *centre).dot(*outer - *centre) > 0.0);
        if 2 * astray.count() > rows.len() {
            return Err("has a centre line that is not between its borders; give each row as x and y of the centre, \
                        the inner border and the outer border"
                .into());
        }
        let route = Self { listed, ..Self::new(rows) };
        let (length, width) = (route.centre.length(), route.width());
        if !LENGTH_M.contains(&length)
            || !WIDTH_M.contains(&width)
            || route.lanes.iter().any(|lane| lane.points.len() < 2)
        {
            return Err(format!(
                "is {length:.1} long and {width:.2} wide, where {} to {} m by {} to {} m can be driven; give each row \
                 in metres, as x and y of the centre, the inner border and the outer border",
                LENGTH_M.start(),
                LENGTH_M.end(),
                WIDTH_M.start(),
                WIDTH_M.end()
            ));
        }
        match route.crossing() {
            Some(DVec2 { x, y }) => Err(format!(
                "crosses itself near x {x:.1}, y {y:.1}, where the simulator's rules can't tell which stretch a car is on; \
                 give a route with no crossing"
            )),
            None => Ok(route),
        }
    }

    /// Where the centre line crosses itself. A knot that is shorter than the road is wide does no harm.
    fn crossing(&self) -> Option<DVec2> {
        let (line, width) = (&self.centre, self.width());
        let stretches = (line.length() / width * 4.0).ceil().min(4000.0) as u32;
        let points = Vec::from_iter(
            (0..=stretches).map(|at| line.pose(line.length() * f64::from(at) / f64::from(stretches)).at),
        );
        let parts =
            |[a, b]: [DVec2; 2], [c, d]: [DVec2; 2]| ((b - a).perp_dot(c - a) > 0.0) != ((b - a).perp_dot(d - a) > 0.0);
        let all = Vec::from_iter(points.array_windows().copied());
        let crosses = |&(at, &one): &(usize, &[DVec2; 2])| {
            let later = all.iter().take(all.len() - 4usize.saturating_sub(at).min(all.len())).skip(at + 5);
            later
                .filter(|other| other[0].distance(one[0]) <= one[0].distance(one[1]) + other[0].distance(other[1]))
                .any(|&other| parts(one, other) && parts(other, one))
        };
        all.iter().enumerate().find(crosses).map(|(_, one)| one[0])
    }

    pub fn new(rows: Vec<[DVec2; 3]>) -> Self {
        let line = |side: usize| Line::new(rows.iter().map(|row| row[0].midpoint(row[side])).collect());
        let (closed, listed) = (rows.first() == rows.last(), rows.iter().map(|row| row[0]).collect());
        let borders = [1, 2].map(|side| Line::new(rows.iter().map(|row| row[side]).collect()));
        Self { centre: line(0), lanes: [line(1), line(2)], borders, closed, listed, lane_curves: OnceLock::new(), rows }
    }

    /// The centre line as a reward function is given it. Simapp 6 drops a point's repeats, and older ones number them.
    pub fn waypoints(&self, generation: Generation) -> Line {
        let mut points = self.listed.clone();
        if generation == Generation::Harmonic {
            points.dedup_by(|a, b| a.distance(*b) <= 1e-9);
        }
        Line::with_repeats(points)
    }

    /// On a lane line, nearest to the centre line's point at `distance`. Lane 0 is the inner one.
    pub fn beside(&self, distance: f64, lane: usize) -> Pose {
        let length = self.centre.length();
        let distance = if self.closed { distance.rem_euclid(length) } else { distance.clamp(0.0, length) };
        self.lanes[lane].nearest(self.centre.pose(distance).at)
    }

    /// The paths of bots.
    pub(super) fn lane_curves(&self) -> &[Curve; 2] {
        self.lane_curves.get_or_init(|| self.lanes.each_ref().map(|lane| Curve::along(self, lane)))
    }

    /// A road of even width along `centre`.
    pub fn along(centre: impl IntoIterator<Item = Pose>, width: f64) -> Self {
        let row = |pose: Pose| [pose.at, pose.point(0.0, width / 2.0), pose.point(0.0, -width / 2.0)];
        Self::new(centre.into_iter().map(row).collect())
    }

    pub fn reversed(&self) -> Self {
        let listed = self.listed.iter().rev().copied().collect();
        Self { listed, ..Self::new(self.rows.iter().rev().copied().collect()) }
    }

    /// Seen from above, by the sign of its area. `None` if it has two ends.
    pub fn is_clockwise(&self) -> Option<bool> {
        self.closed.then(|| self.centre.points.array_windows().map(|[a, b]| a.perp_dot(*b)).sum::<f64>() < 0.0)
    }

    /// The mean distance between the borders.
    pub fn width(&self) -> f64 {
        self.rows.iter().map(|[_, a, b]| a.distance(*b)).sum::<f64>() / self.rows.len() as f64
    }

    /// The corners of the box that holds it.
    pub fn bounds(&self) -> [DVec2; 2] {
        let points = || self.rows.as_flattened().iter().copied();
        [points().fold(DVec2::MAX, DVec2::min), points().fold(DVec2::MIN, DVec2::max)]
    }

    /// Whether `point` lies between the borders: a ray from it crosses the road's outline an odd number of times.
    pub fn contains(&self, point: DVec2) -> bool {
        let crosses = |a: DVec2, b: DVec2| {
            (a.y > point.y) != (b.y > point.y) && point.x < a.x + (point.y - a.y) / (b.y - a.y) * (b.x - a.x)
        };
        let sides = self.rows.array_windows().map(|[a, b]| crosses(a[1], b[1]) ^ crosses(a[2], b[2]));
        let ends = [0, self.rows.len() - 1].map(|at| crosses(self.rows[at][1], self.rows[at][2]));
        sides.chain(ends).fold(false, |inside, crossed| inside ^ crossed)
    }
}

#[cfg(test)]
pub mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    /// Anticlockwise, and a metre wide.
    pub fn circle(radius: f64) -> Route {
        let pose = |at: u32| {
            let angle = f64::from(at % 720).to_radians() / 2.0;
            Pose { at: radius * DVec2::from_angle(angle), heading_rad: angle + std::f64::consts::FRAC_PI_2 }
        };
        Route::along((0..=720).map(pose), 1.0)
    }

    #[test]
    fn on_a_circle_projection_is_the_angle_and_the_road_is_a_ring() {
        let (route, mut rng) = (circle(2.0), rand_chacha::ChaCha8Rng::seed_from_u64(0));
        for _ in 0..500 {
            let (angle, radius) = (rng.random_range(0.01..6.27), rng.random_range(0.5..3.5));
            let point = radius * DVec2::from_angle(angle);
            assert!((route.centre.project(point) - 2.0 * angle).abs() < 0.01);
            assert!((route.reversed().centre.project(point) + 2.0 * angle - route.centre.length()).abs() < 0.01);
            assert!(route.centre.pose(2.0 * angle).at.distance(2.0 * DVec2::from_angle(angle)) < 1e-3);
            assert_eq!(route.contains(point), (1.5..2.5).contains(&radius));
        }
    }

    #[test]
    fn ends_that_nearly_meet_are_joined_and_others_are_not() {
        let rows = circle(2.0).rows;
        assert!(Route::checked(rows[..720].to_vec()).unwrap().closed);
        let half = Route::checked(rows[..360].to_vec()).unwrap();
        assert!(!half.closed && half.contains(DVec2::new(0.0, 2.0)) && !half.contains(DVec2::new(-2.0, -0.1)));
        let centimetres = rows.iter().map(|row| row.map(|point| point * 100.0)).collect();
        assert!(Route::checked(centimetres).unwrap_err().contains("in metres"));
        let swapped = rows.iter().map(|&[centre, inner, outer]| [inner, centre, outer]).collect();
        assert!(Route::checked(swapped).unwrap_err().contains("not between its borders"));
    }
}
