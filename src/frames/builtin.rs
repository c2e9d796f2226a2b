//! The frames that drceval renders itself, labelled by geometry. They are the same on every run.

use std::path::Path;

use image::RgbImage;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;

use super::render::{Camera, LOOKS, Look, Pose, Scene, Track};
use super::{Collection, Labels, Origin, Sample};
use crate::policy::{Axis, Level};
use crate::{Error, Result, files};

/// Rises whenever a pixel or a label changes, because scores on different versions can't be compared.
pub const VERSION: u32 = 1;
/// For each look: 34 of each direction.
pub const FRAMES_PER_LOOK: usize = 102;

const WHEELBASE_M: f64 = 0.165;
const LOOKAHEAD_M: f64 = 0.75;
/// Between these angles either answer is reasonable, so no frame falls there.
const AMBIGUOUS_DEG: std::ops::Range<f64> = 2.5..8.0;
/// The car's own steering limit.
const MAX_STEERING_DEG: f64 = 30.0;
/// Where on its track the car stands.
const CAR_AT_M: f64 = 1.0;

/// The angle that steers `car` onto the centre line a look-ahead further on. Positive is left.
pub fn pure_pursuit_deg(track: &Track, along: f64, car: Pose) -> f64 {
    let target = track.centre(along + LOOKAHEAD_M);
    let [ahead, left] = car.basis().to_local([target.x, target.y]);
    libm::atan(2.0 * WHEELBASE_M * left / (ahead * ahead + left * left)).to_degrees()
}

/// A random scene, and a pose in it from which the right answer is clearly `direction`.
pub fn shot(look: Look, direction: Level, rng: &mut ChaCha8Rng) -> (Scene, Pose) {
    loop {
        let mut bend = |straight: f64| match rng.random_bool(straight) {
            true => 0.0,
            false => rng.random_range(0.25..1.4) * if rng.random() { 1.0 } else { -1.0 },
        };
        let (here, next) = (bend(0.4), bend(0.3));
        // Real tracks seldom swing straight from one bend into its opposite.
        let next = if here * next < 0.0 { 0.0 } else { next };
        let lengths = [rng.random_range(0.2..1.4), rng.random_range(0.6..1.3)];
        let behind = CAR_AT_M + rng.random_range(0.0..0.1);
        let track = Track::new(&[(behind, here), (lengths[0], here), (lengths[1], next), (30.0, 0.0)]);
        let car = track.centre(behind).moved(0.0, rng.random_range(-0.2..0.2), rng.random_range(-0.3..0.3));
        let steering_deg = pure_pursuit_deg(&track, behind, car);
        let clear = !AMBIGUOUS_DEG.contains(&steering_deg.abs()) && steering_deg.abs() <= MAX_STEERING_DEG;
        if !clear || Level::of_steering(steering_deg, AMBIGUOUS_DEG.start) != direction {
            continue;
        }

        // The room holds the car and the next few metres of track, with a margin.
        let frame = car.moved(0.0, 0.0, rng.random_range(0.0..std::f64::consts::TAU));
        let held: Vec<[f64; 2]> = (0..=8)
            .map(|step| track.centre(behind + f64::from(step) * 0.5))
            .map(|pose| frame.basis().to_local([pose.x, pose.y]))
            .collect();
        let bounds = [0, 1].map(|axis| {
            held.iter().fold([0.0, 0.0], |[low, high]: [f64; 2], point| [low.min(point[axis]), high.max(point[axis])])
        });
        let [ahead, left] = bounds.map(|[low, high]| (low + high) / 2.0);
        let room_half_size_m =
            bounds.map(|[low, high]| (high - low) / 2.0 + rng.random_range(look.room_m[0]..look.room_m[1]));
        let glare_at = car.basis().to_floor([rng.random_range(0.6..1.2), rng.random_range(-0.4..0.4)]);
        return (Scene { track, look, room: frame.moved(ahead, left, 0.0), room_half_size_m, glare_at }, car);
    }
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
            line: None,
        }
    };
    let indices = (0..LOOKS.len() * FRAMES_PER_LOOK).filter(|index| index % FRAMES_PER_LOOK < per_look);
    Labels { collection: Collection::Builtin, samples: indices.map(sample).collect(), notes: Vec::new() }
}

/// Writes [`labels`] into `folder` as PNG files and `eval.csv`. It never replaces a file that differs.
pub fn write(folder: &Path, per_look: usize) -> Result<usize> {
    let samples = labels(per_look).samples;
    let row = |sample: &Sample| {
        format!("{},{},{}\n", sample.image, sample.steer.map_or("", |level| Axis::Steer.name(level)), sample.group)
    };
    let table = format!("image,label,group\n{}", samples.iter().map(row).collect::<String>());
    let encode = |sample: &Sample| {
        let mut png = std::io::Cursor::new(Vec::new());
        if let Origin::Builtin(index) = sample.origin {
            render(index).write_to(&mut png, image::ImageFormat::Png).map_err(|cause| Error::write(folder, cause))?;
        }
        Ok((folder.join(&sample.image), png.into_inner()))
    };
    let mut contents: Vec<_> = samples.par_iter().map(encode).collect::<Result<_>>()?;
    contents.push((folder.join("eval.csv"), table.into_bytes()));
    if let Some((path, _)) = contents.iter().rfind(|(path, bytes)| std::fs::read(path).is_ok_and(|old| old != *bytes)) {
        return Err(Error::input(
            path.display(),
            "already exists with other contents, which would be lost; choose a new folder",
        ));
    }
    contents.iter().try_for_each(|(path, bytes)| files::write(path, bytes))?;
    Ok(samples.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn on_the_line_in_a_bend_pure_pursuit_gives_the_bends_own_angle() {
        // atan(0.165 m / 1 m)
        let track = Track::new(&[(2.0, 1.0)]);
        assert!((pure_pursuit_deg(&track, 0.5, track.centre(0.5)) - 9.369385).abs() < 1e-5);
        // atan(2 · 0.165 · −0.25 / (0.75² + 0.25²))
        let track = Track::new(&[(2.0, 0.0)]);
        assert!((pure_pursuit_deg(&track, 0.0, Pose { y: 0.25, ..Pose::default() }) + 7.519567).abs() < 1e-5);
    }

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
