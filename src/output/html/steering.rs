//! The report's replay of a real drive: steering over time, with pictures along the way.

use image::RgbImage;
use ndarray::Array2;
use serde_json::{Value, json};

use super::jpeg;
use crate::output::heat;

/// The chart's own units, across and from straight ahead to either edge.
const WIDTH: f32 = 1000.0;
const REACH: f32 = 100.0;
const MAX_POINTS: usize = 3000;
/// The number of the car's own colour in the style sheet. The checkpoints' come before it.
const CARS_COLOUR: usize = 3;

pub(crate) struct Trace {
    pub name: String,
    /// For each frame. Left is positive.
    pub degrees: Vec<Option<f32>>,
}

pub(crate) struct Moment {
    /// Its place in the drive.
    pub at: usize,
    pub image: String,
    pub picture: RgbImage,
    /// The first trace's.
    pub map: Option<Array2<f32>>,
}

pub(crate) struct Drive {
    pub traces: Vec<Trace>,
    pub car: Option<Trace>,
    /// The frames have the car's outputs, but those don't fit this run's actions.
    pub car_is_unread: bool,
    /// Where another recording begins.
    pub breaks: Vec<usize>,
    pub moments: Vec<Moment>,
    /// One frame in this many is a moment.
    pub every: usize,
    /// How many frames are left out, since they were not scored as they are now.
    pub changed: usize,
    /// Whether the traces are the newest checkpoints', for want of a ranking.
    pub is_unranked: bool,
    /// Places, and how many degrees apart the checkpoints are there.
    pub disputes: Vec<(usize, f32)>,
}

impl Drive {
    pub(crate) fn page(&self) -> Value {
        let length = self.traces.first().map_or(0, |trace| trace.degrees.len());
        let all = || self.traces.iter().zip(0..).chain(self.car.iter().zip([CARS_COLOUR]));
        let lock = all()
            .flat_map(|(trace, _)| trace.degrees.iter().flatten())
            .fold(10.0, |most, angle| angle.abs().max(most))
            .ceil();
        let x = |at: usize| (at as f32 / (length - 1).max(1) as f32 * WIDTH * 10.0).round() / 10.0;
        let line = |(number, (trace, colour)): (usize, (&Trace, usize))| {
            // Each is moved a little, so that those which agree don't hide one another.
            let point = |at: usize| {
                Some(format!("{},{:.0}", x(at), 2.0 * number as f32 - 2.0 - trace.degrees[at]? / lock * REACH))
            };
            let points = Vec::from_iter((0..length).step_by(length.div_ceil(MAX_POINTS).max(1)).filter_map(point));
            json!({ "name": trace.name, "colour": colour, "points": points.join(" ") })
        };
        let angles = |at: usize| {
            let said = all().filter_map(|(trace, _)| Some(format!("{} {:+.0}°", trace.name, trace.degrees[at]?)));
            Vec::from_iter(said).join(", ")
        };
        let moment = |Moment { at, image, picture, map }: &Moment| {
            let map = map.as_ref().map(|map| jpeg(&heat::overlay(picture, map), 80));
            json!({ "number": at + 1, "x": x(*at), "image": image, "angles": angles(*at), "picture": jpeg(picture, 80), "map": map })
        };
        let dispute = |&(at, gap): &(usize, f32)| {
            let place = self.moments.partition_point(|moment| moment.at < at);
            json!({ "moment": place, "number": at + 1, "gap": gap.round() as i32, "angles": angles(at) })
        };
        json!({
            "every": self.every, "changed": (self.changed > 0).then(|| crate::count(self.changed, "frame")),
            "is_unranked": self.is_unranked, "length": length, "lock": lock as i32, "has_car": self.car.is_some(), "car_is_unread": self.car_is_unread,
            "lines": Vec::from_iter(all().enumerate().map(line)),
            "breaks": Vec::from_iter(self.breaks.iter().take(200).map(|&at| x(at))),
            "moments": Vec::from_iter(self.moments.iter().map(moment)),
            "disputes": Vec::from_iter(self.disputes.iter().map(dispute)),
        })
    }
}
