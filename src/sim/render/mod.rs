//! Draws what the camera sees.
//!
//! Gazebo draws 640×480 and shrinks it. Here visibility is found at four points in each pixel of the small picture,
//! each triangle is shaded once in each pixel that it shows in, and a slight blur stands in for the shrinking filter.
//!
//! The inner loops work on eight pixels at a time. They use no fused or approximate operation, so every machine draws
//! the same picture. Only code that is inlined gets the chosen instruction set, so they use no closures.

mod lanes;
mod light;
mod raster;
mod sample;
mod shade;
mod stage;

use fearless_simd::{Level, dispatch};
use glam::Vec2;
use image::RgbImage;

use self::lanes::LANES;
pub(super) use self::lanes::ROUNDER;
pub use self::stage::{Shape, Stage};
use super::Pose;
use super::camera::{Camera, View};
use super::prop::Prop;

/// Each neighbour's share in the blur. It brings the variance of four samples, 5/64 of a pixel squared, up to the 1/6
/// of Pillow's bilinear filter.
const BLUR: f32 = (1.0 / 6.0 - 5.0 / 64.0) / 2.0;

/// A shape in one picture.
struct Part<'a> {
    shape: &'a Shape,
    /// The camera, in the shape's own frame.
    view: View,
    /// The way that the shape faces.
    ahead: Vec2,
    colours: &'a [[u16; stage::CLUSTER]],
}

impl<'a> Part<'a> {
    fn new(shape: &'a Shape, pose: Pose, camera: &Camera, car: Pose) -> Self {
        let view = camera.view(Pose { at: pose.local(car.at), heading_rad: car.heading_rad - pose.heading_rad });
        Self { shape, view, ahead: pose.ahead().as_vec2(), colours: shape.colours(pose.heading_rad) }
    }
}

/// The buffers that drawing needs, which also hold the last picture. One serves any number of stages and poses.
#[derive(Default)]
pub struct Renderer {
    width: usize,
    height: usize,
    visibility: raster::Visibility,
    /// Red, green and blue from 0 to 255, before the blur. Rows are padded to whole blocks.
    planes: [Vec<f32>; 3],
    scratch: [Vec<f32>; 2],
}

// One for each thread, so that its buffers stay in that core's cache.
thread_local!(pub(crate) static RENDERER: std::cell::RefCell<Renderer> = Default::default());

impl Renderer {
    /// Mixes the colours by `weights`, blurs, and rounds down after adding `offset`.
    #[inline(always)]
    fn develop(&mut self, weights: [f32; 3], offset: f32, out: &mut [f32]) {
        let Self { width, height, ref planes, scratch: [ref mut mixed, ref mut column], .. } = *self;
        let (stride, [red, green, blue]) = (width.next_multiple_of(LANES), weights);
        mixed.resize(stride * height, 0.0);
        column.resize(width + 2, 0.0);
        for (((mixed, r), g), b) in mixed.iter_mut().zip(&planes[0]).zip(&planes[1]).zip(&planes[2]) {
            *mixed = red * r + green * g + blue * b;
        }
        for (y, out) in out.chunks_exact_mut(width).enumerate() {
            let [above, here, below] =
                [y.saturating_sub(1), y, (y + 1).min(height - 1)].map(|y| &mixed[y * stride..][..width]);
            for (((sum, above), here), below) in column[1..].iter_mut().zip(above).zip(here).zip(below) {
                *sum = here + BLUR * (above + below - 2.0 * here);
            }
            (column[0], column[width + 1]) = (column[1], column[width]);
            for (((out, left), here), right) in out.iter_mut().zip(&column[..]).zip(&column[1..]).zip(&column[2..]) {
                *out = here + BLUR * (left + right - 2.0 * here) + (offset - 0.499) + ROUNDER - ROUNDER;
            }
        }
    }

    /// Draws the view from a car at `pose`, with `props` standing on the stage.
    pub fn draw(&mut self, stage: &Stage, props: &[(&Prop, Pose)], camera: &Camera, pose: Pose) -> &mut Self {
        (self.width, self.height) = (camera.width, camera.height);
        let seen = props.iter().map(|&(prop, at)| (prop.seen_from(at.at.distance(pose.at) as f32), at));
        let shapes = std::iter::once((&stage.shape, Pose::default())).chain(seen);
        let parts = Vec::from_iter(shapes.map(|(shape, at)| Part::new(shape, at, camera, pose)));
        let Self { visibility, planes, .. } = self;
        dispatch!(Level::new(), simd => visibility.find(simd, &parts, [camera.width, camera.height]));
        dispatch!(Level::new(), simd => shade::shade(simd, &stage.lighting, &parts, visibility, planes));
        self
    }

    /// The last picture as the simulator feeds it to a network: whole levels of grey, which are rounded for a stereo
    /// pair and cut off for a single camera.
    pub fn grey(&mut self, stereo: bool, out: &mut [f32]) {
        let (weights, offset) = if stereo { ([0.299, 0.587, 0.114], 0.5) } else { ([0.2989, 0.587, 0.114], 0.0) };
        dispatch!(Level::new(), _ => self.develop(weights, offset, out));
    }

    /// The last picture in colour.
    pub fn image(&mut self) -> RgbImage {
        let size = self.width * self.height;
        let (mut levels, mut plane) = (vec![[0; 3]; size], vec![0.0; size]);
        for channel in 0..3 {
            let weights = std::array::from_fn(|at| f32::from(at == channel));
            dispatch!(Level::new(), _ => self.develop(weights, 0.5, &mut plane));
            let byte = |level: f32| (level.clamp(0.0, 255.0) + ROUNDER).to_bits() as u8;
            levels.iter_mut().zip(&plane).for_each(|(pixel, &level)| pixel[channel] = byte(level));
        }
        RgbImage::from_raw(self.width as u32, self.height as u32, levels.into_flattened()).expect("the sizes agree")
    }
}
