//! The frames that drceval renders itself, labelled by geometry. They are the same on every run.

use glam::DVec2;
use image::RgbImage;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::render::{Camera, LOOKS, Look, Pose, Scene};
use super::{Collection, Labels, Origin, Sample, pursuit};
use crate::policy::Level;
use crate::sim::builtin::{Room, follow, scenery};
use crate::sim::render::Stage;
use crate::sim::route::Route;
use crate::sim::scenery::Generation;

/// Rises whenever a pixel or a label changes, because scores on different versions can't be compared.
pub const VERSION: u32 = 2;
/// For each look: 34 of each direction.
pub const FRAMES_PER_LOOK: usize = 102;

const ROAD_WIDTH_M: f64 = 0.76;
/// Where on its track the car stands.
const CAR_AT_M: f64 = 0.4;

/// A random stretch of straights and bends, with the car in the first.
fn stretch(rng: &mut ChaCha8Rng) -> Route {
    let mut bend = |straight: f64| match rng.random_bool(straight) {
        true => 0.0,
        false => rng.random_range(0.25..1.4) * if rng.random() { 1.0 } else { -1.0 },
    };
    let (here, next) = (bend(0.4), bend(0.3));
    // Real tracks seldom swing straight from one bend into its opposite.
    let next = if here * next < 0.0 { 0.0 } else { next };
    let pieces = [(CAR_AT_M + rng.random_range(0.3..1.5), here), (rng.random_range(0.6..1.3), next), (10.0, 0.0)];
    let mut poses = vec![Pose::default()];
    for (length, curvature) in pieces {
        let (start, rows) = (poses[poses.len() - 1], if curvature == 0.0 { 1 } else { 20 });
        poses.extend((1..=rows).map(|row| follow(start, curvature, length * f64::from(row) / f64::from(rows))));
    }
    Route::along(poses, ROAD_WIDTH_M)
}

/// A random scene, and a pose in it from which the right answer is clearly `direction`.
pub fn shot(look: Look, direction: Level, rng: &mut ChaCha8Rng) -> (Scene, Pose) {
    let (route, car) = loop {
        let (route, along) = (stretch(rng), CAR_AT_M + rng.random_range(0.0..0.1));
        let car = pursuit::stray(&route, along, rng);
        if pursuit::direction(&route, along, car) == Some(direction) {
            break (route, car);
        }
    };
    // The room holds the car and the next few metres of track, with a margin.
    let frame = car.moved(0.0, 0.0, rng.random_range(0.0..std::f64::consts::TAU));
    let held = || (0..=8).map(|step| frame.local(route.centre.pose(CAR_AT_M + f64::from(step) * 0.5).at));
    let (low, high) = (held().fold(DVec2::ZERO, DVec2::min), held().fold(DVec2::ZERO, DVec2::max));
    let margins = DVec2::from([(); 2].map(|()| rng.random_range(look.room_m[0]..look.room_m[1])));
    let room = Room {
        middle: frame.moved(low.midpoint(high).x, low.midpoint(high).y, 0.0),
        half_size_m: (high - low) / 2.0 + margins,
        lamps: vec![car.point(rng.random_range(2.0..4.0), rng.random_range(-1.3..1.3))],
    };
    let scenery = scenery(&route, &look, &room, Generation::Classic);
    (Scene(Stage::new(&scenery, &route, Generation::Classic)), car)
}

fn look_and_direction(index: usize) -> (Look, Level) {
    (LOOKS[index / FRAMES_PER_LOOK % LOOKS.len()], Level::ALL[index % 3])
}

/// Frame number `index` of the set.
pub fn render(index: usize) -> RgbImage {
    let (look, direction) = look_and_direction(index);
    let (scene, car) = shot(look, direction, &mut ChaCha8Rng::seed_from_u64(index as u64));
    scene.render(&Camera::SIMULATOR, car)
}

/// The first `per_look` frames of each look, up to [`FRAMES_PER_LOOK`].
pub fn labels(per_look: usize) -> Labels {
    let sample = |index: usize| {
        let (look, direction) = look_and_direction(index);
        Sample {
            image: format!("{}/{:03}.png", look.name, index % FRAMES_PER_LOOK),
            origin: Origin::Builtin(index),
            group: look.name.into(),
            episode: None,
            steer: Some(direction),
            accelerate: None,
            car_outputs: Vec::new(),
            line: None,
        }
    };
    let indices = (0..LOOKS.len() * FRAMES_PER_LOOK).filter(|index| index % FRAMES_PER_LOOK < per_look);
    Labels { collection: Collection::Builtin, samples: indices.map(sample).collect(), notes: Vec::new() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_centre_line_is_drawn_on_the_side_that_the_label_says() {
        let mut seen = 0;
        for index in (0..FRAMES_PER_LOOK).filter(|index| index % 3 != 1) {
            let image = render(index);
            let yellow =
                |(_, y, pixel): &(u32, u32, &image::Rgb<u8>)| (48..66).contains(y) && pixel[0] > 150 && pixel[2] < 60;
            let columns: Vec<u32> = image.enumerate_pixels().filter(yellow).map(|(x, ..)| x).collect();
            seen += columns.len();
            let on_the_left = columns.iter().filter(|&&x| x < 80).count();
            let wrong_side = if index % 3 == 0 { columns.len() - on_the_left } else { on_the_left };
            assert!(2 * wrong_side <= columns.len(), "frame {index}");
        }
        assert!(seen > 10 * FRAMES_PER_LOOK, "only {seen} pixels of the line were drawn");
    }
}
