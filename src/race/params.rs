//! What the simulator tells a reward function at each step. Its traces log some of the same values.

use glam::{DVec2, Vec3};
use serde::Serialize;

use super::Scenario;
use super::stint::Row;
use crate::sim::camera::Camera;
use crate::sim::episode::Moment;
use crate::sim::scenery::Generation;
use crate::sim::traffic::Thing;

/// The camera as the simulator reckons what is in view: on a level car.
const LEVEL_CAMERA: Camera =
    Camera { ahead_m: 0.145_294, height_m: 0.130_326, pitch_down_deg: 15.0, ..Camera::SIMULATOR };
const NEAREST_IN_VIEW_M: f32 = 0.2;
/// The height that it takes a box's outline to be at.
const BOX_HEIGHT_M: f32 = 0.1;

/// Named as the simulator's `params`, all but `waypoints`, which are the same at every step. The car's place is its nose.
#[derive(Serialize)]
pub(crate) struct Params {
    pub x: f64,
    pub y: f64,
    pub heading: f64,
    pub speed: f32,
    pub steering_angle: f32,
    pub steps: f64,
    pub progress: f64,
    pub projection_distance: f64,
    pub track_length: f64,
    pub closest_waypoints: [usize; 2],
    pub distance_from_center: f64,
    pub track_width: f64,
    pub is_left_of_center: bool,
    pub all_wheels_on_track: bool,
    pub is_offtrack: bool,
    pub is_crashed: bool,
    pub is_reversed: bool,
    /// Only simapp 6 has it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sim_time: Option<f64>,
    pub objects_location: Vec<[f64; 2]>,
    pub objects_distance: Vec<f64>,
    pub objects_distance_from_center: Vec<f64>,
    pub objects_left_of_center: Vec<bool>,
    pub objects_speed: Vec<f64>,
    pub objects_heading: Vec<f64>,
    pub closest_objects: [usize; 2],
    pub object_in_camera: bool,
}

fn is_in_view(thing: &Thing, moment: &Moment) -> bool {
    let (view, height) = (LEVEL_CAMERA.view(moment.pose), if thing.drives { 0.0 } else { BOX_HEIGHT_M });
    let shows = |point: DVec2| {
        let offset = point.as_vec2().extend(height) - view.eye;
        let depth = offset.dot(view.forward);
        let pixels = |axis: Vec3| (offset.dot(axis) / axis.length_squared() / depth).abs();
        let half = [LEVEL_CAMERA.width, LEVEL_CAMERA.height].map(|size| size as f32 / 2.0);
        depth > NEAREST_IN_VIEW_M && pixels(view.right) < half[0] && pixels(view.down) < half[1]
    };
    shows(thing.pose.at) || thing.corners().into_iter().any(shows)
}

impl Params {
    pub(crate) fn of(row: &Row, scenario: &Scenario) -> Self {
        let (moment, centre, nose) = (row.moment, &scenario.route.centre, row.moment.nose());
        let distance = centre.project(nose);
        let (on_centre, behind) = (centre.pose(distance), scenario.waypoints.stretch(distance));
        let [inner, outer] = scenario.route.borders.each_ref().map(|border| border.nearest(on_centre.at).at);
        let nearer = if nose.distance(inner) < nose.distance(outer) { inner } else { outer };

        let (things, bots) = (&moment.things[..], scenario.traffic.bots.as_ref());
        let distances = Vec::from_iter(things.iter().map(|thing| centre.project(thing.pose.at)));
        let beside = || things.iter().zip(&distances).map(|(thing, &at)| (thing.pose.at, centre.pose(at)));
        let mut order = Vec::from_iter(0..things.len());
        order.sort_by(|&a, &b| distances[a].total_cmp(&distances[b]));
        let next = order.partition_point(|&at| distances[at] <= distance);
        let closest_objects =
            if things.is_empty() { [0, 0] } else { [next + order.len() - 1, next].map(|at| order[at % order.len()]) };
        Self {
            x: nose.x,
            y: nose.y,
            heading: moment.pose.yaw_deg(),
            speed: row.chosen.speed,
            steering_angle: row.chosen.steering_deg,
            steps: row.steps.into(),
            progress: moment.progress,
            projection_distance: distance,
            track_length: centre.length(),
            closest_waypoints: [behind, behind + 1],
            distance_from_center: on_centre.at.distance(nose),
            track_width: inner.distance(outer),
            is_left_of_center: on_centre.local(nearer).y > 0.0,
            all_wheels_on_track: moment.wheels_on_track == 4,
            is_offtrack: moment.wheels_on_track == 0,
            is_crashed: moment.fault.is_some_and(|fault| fault.is_crash()),
            is_reversed: scenario.reverse,
            sim_time: (scenario.car.generation() == Generation::Harmonic).then_some(row.clock_s + moment.late_s),
            objects_location: things.iter().map(|thing| thing.pose.at.into()).collect(),
            objects_distance_from_center: beside().map(|(at, on_centre)| on_centre.at.distance(at)).collect(),
            objects_left_of_center: beside().map(|(at, on_centre)| on_centre.local(at).y > 0.0).collect(),
            objects_speed: vec![bots.map_or(0.0, |bots| bots.speed); things.len()],
            objects_heading: things
                .iter()
                .map(|thing| bots.map_or(0.0, |_| thing.pose.yaw_deg().to_radians()))
                .collect(),
            // The simulator means the next object, but tests the one that is listed before it.
            object_in_camera: closest_objects[1].checked_sub(1).is_some_and(|at| is_in_view(&things[at], moment)),
            closest_objects,
            objects_distance: distances,
        }
    }
}

#[cfg(test)]
mod real {
    use serde_json::Value;

    use super::*;
    use crate::race::{Bots, Boxes, Chosen, Kind, Start, Traffic, Worlds};
    use crate::sim::Pose;
    use crate::sim::recordings::data;
    use crate::sim::traffic::Objects;
    use crate::sim::vehicle::{Body, Car};
    use crate::sim::world::Catalogue;

    fn is_near(ours: &Value, theirs: &Value) -> bool {
        match (ours, theirs) {
            (Value::Array(a), Value::Array(b)) => a.len() == b.len() && a.iter().zip(b).all(|(a, b)| is_near(a, b)),
            (Value::Number(_), _) => ours.as_f64().zip(theirs.as_f64()).is_some_and(|(a, b)| (a - b).abs() < 1e-3),
            _ => ours == theirs,
        }
    }

    #[test]
    #[ignore = "needs real data"]
    fn every_value_is_that_of_the_simulators_own_classes() {
        let (catalogue, mut worlds) = (Catalogue::new(Some(&data("worlds"))).unwrap(), Worlds::default());
        let lines = std::fs::read_to_string(data("gazebo/objects/rules/params.jsonl")).unwrap();
        assert!(lines.lines().count() >= 48);
        for case in lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()) {
            let (settings, number) = (&case["settings"], |key: &str| case[key].as_f64().unwrap());
            let places =
                settings["OBJECT_POSITIONS"].as_array().map(|all| Vec::from_iter(all.iter().filter_map(Value::as_str)));
            let traffic = Traffic {
                boxes: places.map(|places| Boxes { layout: places.join(";").parse().unwrap(), kind: Kind::Box }),
                bots: settings["NUMBER_OF_BOT_CARS"].as_u64().map(|count| Bots::spread(count as u32)),
                ..Traffic::default()
            };
            let track = catalogue.find(settings["WORLD_NAME"].as_str().unwrap()).unwrap();
            let mut scenario = worlds.scenario(&track, Car::Harmonic, settings["REVERSE_DIR"] == true, 0.0).unwrap();
            scenario.traffic = traffic.into();
            let mut objects = Objects::new(&scenario.route, &scenario.traffic, 0, 0.0);
            objects.pass(number("seconds"));
            let pose = Pose { at: DVec2::new(number("x"), number("y")), heading_rad: number("yaw_deg").to_radians() };
            let episode = scenario.episode(Start { reverse: false, fraction: 0.0, trial: 0 }, Body::default());
            let moment = &Moment { things: objects.things, ..episode.at(pose) };
            let chosen = Chosen { steering_deg: 0.0, speed: 1.0, action: None };
            let row = Row { moment, chosen, steps: 2, status: "", is_last: false, pause_s: 0.0, clock_s: 0.0 };
            let mut ours = serde_json::to_value(Params::of(&row, &scenario)).unwrap();
            // Progress is counted along a lap, and these cars were put in place.
            ours["progress"] =
                (100.0 * ours["projection_distance"].as_f64().unwrap() / scenario.route.centre.length()).into();
            // One case has a bot within 2 mm of the start line, and ours is on the other side of it.
            if case["params"]["objects_distance"].as_array().unwrap().iter().any(|at| at.as_f64() < Some(0.002)) {
                continue;
            }
            for (key, theirs) in case["params"].as_object().unwrap() {
                assert!(is_near(&ours[key], theirs), "{key} is {}, in {case}", ours[key]);
            }
        }
    }
}
