//! What a world is made of, whether it was read from files or built in.

use std::sync::Arc;

use glam::{Vec2, Vec3, Vec3Swizzles};
use image::RgbaImage;

use super::route::Route;
use super::texture::Texture;

/// The two generations of Gazebo, which light the same files differently.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Generation {
    Classic,
    Harmonic,
}

/// It is seen only from the side on which its corners run anticlockwise.
#[derive(Clone, Copy, Debug)]
pub struct Triangle {
    pub corners: [Vec3; 3],
    /// From a picture's top left corner, in picture widths and heights.
    pub uvs: [Vec2; 3],
    /// For lighting.
    pub normal: Vec3,
    pub material: usize,
}

/// A picture that is repeated across surfaces.
pub struct Pattern {
    pub image: RgbaImage,
    /// Once made, for each generation. Only a pattern that many worlds share has these.
    shared: Option<[std::sync::OnceLock<Arc<Texture>>; 2]>,
}

impl Pattern {
    pub fn new(image: RgbaImage) -> Arc<Self> {
        Arc::new(Self { image, shared: None })
    }

    pub fn shared(image: RgbaImage) -> Arc<Self> {
        Arc::new(Self { image, shared: Some(Default::default()) })
    }

    pub fn plain(colour: [u8; 3]) -> Arc<Self> {
        Self::new(RgbaImage::from_pixel(1, 1, image::Rgba([colour[0], colour[1], colour[2], 255])))
    }

    /// `finest` is the most detailed mipmap level that will be looked at.
    pub(super) fn texture(&self, generation: Generation, finest: usize) -> Arc<Texture> {
        let make = |finest| Arc::new(Texture::new(&self.image, generation, finest));
        match &self.shared {
            Some(made) => made[generation as usize].get_or_init(|| make(0)).clone(),
            None => make(finest),
        }
    }
}

/// How a surface answers light.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Finish {
    pub ambient: Vec3,
    pub specular: Vec3,
    pub shininess: f32,
}

#[derive(Clone)]
pub struct Material {
    pub pattern: Arc<Pattern>,
    pub finish: Finish,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Source {
    /// The direction that its light travels in.
    Distant(Vec3),
    /// `falloff` holds the constant, linear and quadratic terms of its attenuation.
    Point { at: Vec3, falloff: Vec3, range_m: f32 },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Light {
    pub source: Source,
    pub diffuse: Vec3,
    pub specular: Vec3,
}

impl Light {
    /// The sun that each generation's worlds have.
    pub fn sun(generation: Generation) -> Self {
        let (diffuse, specular) = match generation {
            Generation::Classic => (Vec3::splat(0.8), Vec3::splat(0.2)),
            Generation::Harmonic => (Vec3::new(1.0, 1.0, 0.8), Vec3::splat(0.8)),
        };
        Self { source: Source::Distant(Vec3::new(-0.5, 0.1, -0.9).normalize()), diffuse, specular }
    }
}

#[derive(Clone, Default)]
pub struct Scenery {
    pub triangles: Vec<Triangle>,
    pub materials: Vec<Material>,
    /// What things collide with, which need not be what is seen.
    pub solids: Vec<[Vec3; 3]>,
    pub lights: Vec<Light>,
    pub ambient: Vec3,
    /// Without one, the background is plain grey.
    pub sky: bool,
}

impl Scenery {
    /// The median height of the solid ground along the centre line.
    pub fn floor_under(&self, route: &Route) -> f64 {
        let height = |point: Vec2| {
            let under = |&[a, b, c]: &[Vec3; 3]| {
                let shares = [(b, c), (c, a), (a, b)].map(|(p, q)| (p.xy() - point).perp_dot(q.xy() - point));
                let shares = Vec3::from(shares) / shares.iter().sum::<f32>();
                (shares.min_element() >= 0.0).then(|| shares.dot(Vec3::new(a.z, b.z, c.z)))
            };
            // Anything higher is a bridge or a roof.
            self.solids.iter().filter_map(under).filter(|&z| z < 0.25).reduce(f32::max)
        };
        let points = (0..9).map(|at| route.centre.pose(route.centre.length() * f64::from(at) / 9.0).at.as_vec2());
        let mut heights: Vec<f32> = points.filter_map(height).collect();
        heights.sort_by(f32::total_cmp);
        heights.get(heights.len() / 2).map_or(0.0, |&height| height.into())
    }
}
