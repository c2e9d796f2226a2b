//! The rules and the lidar, against Gazebo's recordings and the simulator's own classes.

use std::collections::HashMap;

use super::*;
use crate::sim::Pose;
use crate::sim::episode::NOSE_M;
use crate::sim::recordings::{Row, data, read};
use crate::sim::route::Route;
use crate::sim::scenery::Generation;
use crate::sim::world::Catalogue;

const POSE: [&str; 3] = ["x", "y", "yaw_deg"];

fn rows(name: &str) -> Vec<Row> {
    read(&data(&format!("gazebo/objects/{name}.csv")))
}

fn catalogue() -> Catalogue {
    Catalogue::new(Some(&data("worlds"))).unwrap()
}

fn route(row: &Row) -> Route {
    catalogue().find(&row.0["world"]).unwrap().route().unwrap()
}

/// The layouts that have boxes, by name.
fn layouts() -> HashMap<String, Traffic> {
    let layout = |row: Row| {
        let boxes = Some(Boxes { layout: row.0["object_positions"].parse().ok()?, kind: Kind::Box });
        let mercy = (row.0["mercy"] == "true").then(Mercy::default);
        Some((row.0["layout"].clone(), Traffic { boxes, mercy, ..Traffic::default() }))
    };
    rows("layouts").into_iter().filter_map(layout).collect()
}

#[track_caller]
fn assert_near(ours: Pose, theirs: Pose, metres: f64) {
    let turn = ours.ahead().angle_to(theirs.ahead()).to_degrees();
    assert!(ours.at.distance(theirs.at) < metres && turn.abs() < 200.0 * metres, "{ours:?} is not {theirs:?}");
}

#[test]
#[ignore = "needs real data"]
fn boxes_stand_where_the_simulator_puts_them() {
    let (layouts, rows) = (layouts(), rows("boxes"));
    assert!(rows.len() >= 11);
    for row in rows {
        let things = Objects::new(&route(&row), &layouts[&row.0["layout"]], 0, 0.0).things;
        assert_near(things[row.number("object") as usize].pose, row.pose(POSE), 1e-4);
    }
}

#[test]
#[ignore = "needs real data"]
fn every_recorded_crash_and_reset_among_boxes_is_ours() {
    let (layouts, rows, mut checked) = (layouts(), rows("resets"), 0);
    let lap_of = |row: &Row| ["policy", "world", "layout", "start_fraction"].map(|name| row.0[name].clone());
    for lap in rows.chunk_by(|a, b| lap_of(a) == lap_of(b)) {
        let (route, Some(traffic)) = (route(&lap[0]), layouts.get(&lap[0].0["layout"])) else { continue };
        let mut objects = Objects::new(&route, traffic, 0, 0.0);
        for row in lap {
            let (car, theirs) = (row.pose(POSE), row.pose(["reset_x", "reset_y", "reset_yaw_deg"]));
            let hit = (row.0["cause"] == "crashed").then(|| Contact::Box(row.number("object") as usize));
            assert_eq!(objects.contact(car), hit);
            // Any other reset is made from the step before, which was not recorded. So only those at a box are checked.
            let [nose, put] = [car.point(NOSE_M, 0.0), theirs.at].map(|point| route.centre.project(point));
            let from_box = |thing: &Thing| (route.centre.project(thing.pose.at) - put).abs();
            let is_at_box = hit.is_some() || objects.things.iter().any(|thing| (from_box(thing) - 1.0).abs() < 0.02);
            if is_at_box {
                assert_near(objects.reset(if hit.is_some() { nose } else { nose - 0.1 }, car.at), theirs, 1e-3);
                checked += 1;
            }
        }
    }
    assert!(checked > 350, "{checked}");
}

#[test]
#[ignore = "needs real data"]
fn bots_follow_the_simulators_paths() {
    let (rows, change) = (rows("rules/bots"), LaneChange { after_s: [4.0; 2], over_m: 1.0 });
    for (changes, lane_change, within_m) in [("false", None, 1e-3), ("true", Some(change), 0.01)] {
        let (route, traffic) =
            (route(&rows[0]), Traffic { bots: Some(Bots { lane_change, ..Bots::spread(3) }), ..Traffic::default() });
        let (mut objects, mut clock_s) = (Objects::new(&route, &traffic, 0, 0.0), 0.0);
        for row in rows.iter().filter(|row| row.0["lane_change"] == changes) {
            objects.pass(row.number("seconds") - std::mem::replace(&mut clock_s, row.number("seconds")));
            let (ours, mut theirs) = (objects.things[row.number("bot") as usize].pose, row.pose(POSE));
            // The path has a kink where a change of lane ends, and rounding decides which side of it a row is on.
            if lane_change.is_some() && clock_s % 9.0 == 0.0 {
                theirs.heading_rad = ours.heading_rad;
            }
            assert_near(ours, theirs, within_m);
        }
        assert!(clock_s >= 45.0);
    }
}

#[test]
#[ignore = "needs real data"]
fn the_lidar_meets_boxes_and_bots_where_gazebos_does() {
    let (scans, placed) = (rows("lidar/scans"), rows("lidar/objects"));
    let mut returns = 0;
    for of_world in scans.chunk_by(|a, b| a.0["world"] == b.0["world"]) {
        let track = catalogue().find(&of_world[0].0["world"]).unwrap();
        let (world, _) = track.load(Generation::Classic).unwrap();
        let (props, _) = catalogue().props(&Kind::ALL, &track, &world).unwrap();
        for [scan, empty] in of_world.as_chunks().0 {
            let thing = |row: &Row| Thing {
                kind: row.0["model"].clone().try_into().unwrap(),
                pose: row.pose(POSE),
                drives: false,
            };
            let things = Vec::from_iter(placed.iter().filter(|row| row.0["scan"] == scan.0["scan"]).map(thing));
            let [ours, ours_empty] =
                [&things[..], &[]].map(|things| world.walls.scan::<64>(&props.placed(things), scan.pose(POSE)));
            for ray in 0..64 {
                let [theirs, theirs_empty] = [scan, empty].map(|row| row.number(&format!("r{ray}")));
                if theirs < theirs_empty - 0.01 || ours[ray] < ours_empty[ray] {
                    assert!((f64::from(ours[ray]) - theirs).abs() < 0.02, "{}, ray {ray}", scan.0["scan"]);
                    returns += 1;
                }
            }
        }
    }
    assert!(returns >= 298, "{returns}");
}
