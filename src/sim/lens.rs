//! Lays a real floor's light, and a real camera's faults, over a picture that has been drawn.
//!
//! Shadows and grain are fixed to the floor, and lamps to the compass, so they move as the car does. As in the
//! renderer, no operation is fused or approximate.

use fearless_simd::{Level, dispatch};
use glam::{DVec2, Vec2, Vec3Swizzles};
use image::RgbImage;

use super::Pose;
use super::camera::Camera;
use super::render::ROUNDER;

const LAMPS: u32 = 5;
/// A lamp's shine reaches this share of the picture's width, sideways and along the floor.
const SHINE: [f32; 2] = [0.2, 0.3];
/// The floor's patterns fade out by this distance, where they would only flicker.
const FURTHEST_M: f32 = 3.0;
const GRAINS_PER_M: f32 = 70.0;

#[derive(Clone, Copy, Debug)]
pub struct Lens {
    /// Places the lamps and shadows.
    pub layout: u32,
    /// What the camera's automatic exposure aims at, out of 255.
    pub mean_level: Option<f32>,
    /// Added to every pixel, out of 255.
    pub haze: f32,
    /// These four are shares of the light.
    pub glare: f32,
    pub reflection: f32,
    pub shadow: f32,
    pub grain: f32,
    /// A radius in pixels.
    pub blur: usize,
    /// A standard deviation, out of 255.
    pub noise: f32,
}

/// A fixed value in −1…1.
#[inline(always)]
fn scramble(a: u32, b: u32) -> f32 {
    let mixed = a.wrapping_mul(0x9e37_79b1) ^ b.wrapping_mul(0x85eb_ca6b);
    ((mixed ^ (mixed >> 15)).wrapping_mul(0x2c1b_3c6d) >> 8) as i32 as f32 / (1 << 23) as f32 - 1.0
}

/// A triangle wave from 0 to 1, with a period of 1.
#[inline(always)]
fn wave(along: f32) -> f32 {
    2.0 * (along - (along + ROUNDER - ROUNDER)).abs()
}

impl Lens {
    /// Changes one plane of the picture that `camera` took at `pose`, above a floor at `floor_m`.
    pub fn apply(&self, plane: &mut [f32], camera: &Camera, pose: Pose, floor_m: f64) {
        dispatch!(Level::new(), _ => self.light_floor(plane, camera, pose, floor_m as f32));
        if self.blur > 0 {
            blur(plane, camera.width, self.blur);
        }
        let frame = (pose.at.x as f32).to_bits() ^ (pose.at.y as f32).to_bits().rotate_left(16);
        dispatch!(Level::new(), _ => self.expose(plane, frame));
    }

    /// The same for each colour.
    pub fn apply_to(&self, image: &mut RgbImage, camera: &Camera, pose: Pose, floor_m: f64) {
        for channel in 0..3 {
            let mut plane = Vec::from_iter(image.pixels().map(|pixel| f32::from(pixel[channel])));
            self.apply(&mut plane, camera, pose, floor_m);
            image.pixels_mut().zip(plane).for_each(|(pixel, level)| pixel[channel] = level as u8);
        }
    }

    #[inline(always)]
    fn light_floor(&self, plane: &mut [f32], camera: &Camera, pose: Pose, floor_m: f32) {
        let (view, width, middle) = (camera.view(pose), camera.width, camera.height as f32 / 2.0);
        let horizon = ((middle - view.forward.z / view.down.z).ceil() as usize).clamp(1, camera.height);
        let columns = Vec::from_iter((0..width).map(|x| x as f32 + 0.5 - width as f32 / 2.0));
        let turned = |number: u32| DVec2::from_angle(4.0 * f64::from(scramble(self.layout, number)));
        let [across, along] = [0.47f32, 0.71].map(|per_m| per_m * turned(per_m.to_bits()).as_vec2());
        let lamp = |number: u32| {
            let bearing = turned(number).rotate(DVec2::from_angle(-pose.heading_rad)).as_vec2();
            let below = camera.focal_length() * (0.3 + 0.2 * scramble(number, self.layout));
            (bearing.x > 0.5).then(|| Vec2::new(-camera.focal_length() * bearing.y / bearing.x, horizon as f32 + below))
        };
        let lamps = Vec::from_iter((0..LAMPS).filter_map(lamp));

        let (above, floor) = plane.split_at_mut(horizon * width);
        for (down, row) in floor.chunks_exact_mut(width).enumerate() {
            let y = (horizon + down) as f32 + 0.5;
            let ray = view.ray(0.0, y - middle);
            let distance = ((floor_m - view.eye.z) / ray.z).clamp(0.0, FURTHEST_M);
            let (centre, sideways) = ((view.eye + ray * distance).xy(), (view.right * distance).xy());
            let near = (2.0 - 2.0 * distance / FURTHEST_M).min(1.0);
            // A floor mirrors most at a grazing angle, and stretches what it mirrors.
            let mirror = self.reflection * (1.0 - down as f32 / (2 * horizon) as f32).max(0.0);
            let mirrored = &above[(horizon - 1).saturating_sub(down / 2) * width..][..width];
            for ((level, x), mirrored) in row.iter_mut().zip(&columns).zip(mirrored) {
                let (east, north) = (centre.x + sideways.x * x, centre.y + sideways.y * x);
                let patch = wave(east * across.x + north * across.y) + wave(east * along.x + north * along.y);
                let shade = self.shadow * (8.0 * (patch - 1.15)).clamp(0.0, 1.0);
                let grain =
                    scramble((east * GRAINS_PER_M + ROUNDER).to_bits(), (north * GRAINS_PER_M + ROUNDER).to_bits());
                let lit = *level * (1.0 + near * (self.grain * grain - shade));
                *level = lit + mirror * (mirrored - lit);
            }
            for lamp in &lamps {
                let (off, reach) = ((y - lamp.y) / (SHINE[1] * width as f32), 1.0 / (SHINE[0] * width as f32));
                for (level, x) in row.iter_mut().zip(&columns) {
                    let aside = (x - lamp.x) * reach;
                    let shine = (1.0 - off * off - aside * aside).max(0.0);
                    *level += (255.0 - *level) * self.glare * shine * shine;
                }
            }
        }
    }

    #[inline(always)]
    fn expose(&self, plane: &mut [f32], frame: u32) {
        let mean = plane.iter().step_by(7).sum::<f32>() / plane.len().div_ceil(7) as f32;
        let gain = self.mean_level.map_or(1.0, |wanted| (wanted - self.haze) / mean.max(20.0));
        // Even noise from −1 to 1 has a deviation of 1/√3.
        let noise = self.noise * 1.732;
        for (at, level) in plane.iter_mut().enumerate() {
            let exposed = *level * gain + self.haze + noise * scramble(at as u32, frame);
            *level = exposed.clamp(0.0, 255.0) + ROUNDER - ROUNDER;
        }
    }
}

/// The mean of a square that reaches `radius` pixels each way, with the edges repeated.
pub(crate) fn blur(grey: &mut [f32], width: usize, radius: usize) {
    let add = |sum: &mut [f32], part: &[f32]| sum.iter_mut().zip(part).for_each(|(sum, part)| *sum += part);
    let (source, side, height) = (grey.to_vec(), 2 * radius + 1, grey.len() / width);
    let mut columns = vec![0.0; width + 2 * radius];
    for (y, row) in grey.chunks_exact_mut(width).enumerate() {
        columns.fill(0.0);
        for near in y..y + side {
            add(&mut columns[radius..], &source[near.saturating_sub(radius).min(height - 1) * width..][..width]);
        }
        let (first, last) = (columns[radius], columns[radius + width - 1]);
        columns[..radius].fill(first);
        columns[radius + width..].fill(last);
        row.fill(0.0);
        (0..side).for_each(|offset| add(row, &columns[offset..]));
        row.iter_mut().for_each(|sum| *sum *= 1.0 / (side * side) as f32);
    }
}

#[cfg(test)]
mod real {
    use image::{GrayImage, imageops};

    use crate::race::Worlds;
    use crate::sim::camera::Camera;
    use crate::sim::conditions::{Condition, Conditions};
    use crate::sim::render::Renderer;
    use crate::sim::vehicle::Car;
    use crate::sim::world::Track;

    /// Of the lower two thirds: the mean, the deviation, and the mean step from one pixel to the next.
    fn figures(picture: &GrayImage) -> [f64; 3] {
        let levels = Vec::from_iter(picture.iter().skip(40 * 160).map(|&level| f64::from(level)));
        let mean = |values: &mut dyn Iterator<Item = f64>| values.sum::<f64>() / levels.len() as f64;
        let centre = mean(&mut levels.iter().copied());
        let variance = mean(&mut levels.iter().map(|level| (level - centre).powi(2)));
        [centre, variance.sqrt(), mean(&mut levels.array_windows().map(|[a, b]| (a - b).abs()))]
    }

    /// With `DRCEVAL_SHEET` set to a PNG's path, it also saves real pictures there, above ours.
    #[test]
    #[ignore = "needs real data"]
    fn a_physical_races_pictures_cover_those_of_real_floors() {
        let read = |path: std::path::PathBuf| Some(imageops::thumbnail(&image::open(path).ok()?.to_luma8(), 160, 120));
        let folders = ["physical-frames", "labelled-20/kitchen"]
            .map(|name| crate::files::children(&crate::sim::recordings::data(name)));
        let real = Vec::from_iter(folders.concat().into_iter().filter_map(read));
        let (mut worlds, mut renderer, tracks) = (Worlds::default(), Renderer::default(), Track::builtin());
        let ours = Vec::from_iter((0..400).map(|seed| {
            let world = worlds.scenario(&tracks[seed % tracks.len()], Car::Classic, false, 0.0).unwrap().world;
            let pose = world.route.centre.pose(seed as f64 * 0.37 % world.route.centre.length());
            let mut grey = vec![0.0; 160 * 120];
            renderer.draw(&world.stage, &[], &Camera::SIMULATOR, pose).grey(false, &mut grey);
            Conditions::draw(seed as u64, Condition::All).lens.unwrap().apply(&mut grey, &Camera::SIMULATOR, pose, 0.0);
            GrayImage::from_vec(160, 120, grey.into_iter().map(|level| level as u8).collect()).unwrap()
        }));
        if let Some(path) = std::env::var_os("DRCEVAL_SHEET") {
            let (mut sheet, shown) = (GrayImage::new(1280, 600), real.iter().rev().step_by(real.len() / 16).take(16));
            for (picture, at) in shown.chain(&ours[..24]).zip(0..) {
                imageops::replace(&mut sheet, picture, at % 8 * 160, at / 8 * 120);
            }
            sheet.save(path).unwrap();
        }
        for (part, name) in ["brightness", "contrast", "fine detail"].into_iter().enumerate() {
            let [real, ours] = [&real, &ours].map(|pictures| {
                let values = pictures.iter().map(|picture| figures(picture)[part]);
                [values.clone().fold(f64::MAX, f64::min), values.fold(0.0, f64::max)]
            });
            println!("{name}: real {real:.1?}, ours {ours:.1?}");
            assert!(ours[0] <= real[0] && real[1] <= ours[1], "{name}");
        }
    }
}
