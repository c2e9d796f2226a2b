//! How each generation of Gazebo lights a surface, and a sky like its own.

use fearless_simd::f32x8;
use fearless_simd::prelude::*;
use glam::Vec3;

use super::lanes::Triples;
use crate::sim::scenery::{Finish, Generation, Light, Scenery, Source};
use crate::sim::texture::linear;

/// What a texel is multiplied by, and what is then added. Both are in the generation's own light.
#[derive(Clone, Copy)]
pub(super) struct Glow<S: Simd> {
    pub diffuse: Triples<S>,
    pub specular: Triples<S>,
}

impl<S: Simd> Glow<S> {
    /// The diffuse and the specular part.
    #[inline(always)]
    pub(super) fn lane(&self, at: usize) -> [Vec3; 2] {
        [self.diffuse.lane(at), self.specular.lane(at)]
    }
}

#[inline(always)]
pub(super) fn light<S: Simd>(
    Triples(mut texels): Triples<S>,
    [diffuse, specular]: [Vec3; 2],
    generation: Generation,
) -> Triples<S> {
    for (channel, texels) in texels.iter_mut().enumerate() {
        let lit = match generation {
            Generation::Classic => *texels * diffuse[channel] + 255.0 * specular[channel],
            Generation::Harmonic => (*texels * *texels * diffuse[channel] + 255.0 * 255.0 * specular[channel]).sqrt(),
        };
        *texels = lit.min(255.0);
    }
    Triples(texels)
}

pub(super) struct Lighting {
    pub generation: Generation,
    lights: Vec<Light>,
    ambient: Vec3,
    /// What shows where nothing is drawn: at the horizon, 12° up, and where it is palest. As texels are stored.
    sky: [Vec3; 3],
}

/// Where Harmonic's sky is palest.
const SUN_IN_SKY: Vec3 = Vec3::new(-0.25, -0.93, 0.26);
const SIN_12_DEG: f32 = 0.208;

/// sRGB from the square root of linear light, both from 0 to 255. It is within half a level of the standard's curve.
#[inline(always)]
pub(super) fn encode<S: Simd>(root: f32x8<S>) -> f32x8<S> {
    let share = root * (1.0 / 255.0);
    let curve = share.sqrt() * 0.3126 + share * (0.8168 - share * 0.0497) - 0.0800;
    share.simd_lt(0.056).select(share * share * 12.92, curve) * 255.0
}

#[inline(always)]
fn fifth_power<S: Simd>(value: f32x8<S>) -> f32x8<S> {
    value * value * (value * value) * value
}

/// For a base from 0 to 1, by a series for its logarithm and by squaring for the exponential.
#[inline(always)]
fn power<S: Simd>(base: f32x8<S>, exponent: f32) -> f32x8<S> {
    let ratio = (base - 1.0) / (base + 1.0);
    let square = ratio * ratio;
    let logarithm = ratio * (square * (square * (square * (2.0 / 7.0) + 0.4) + 2.0 / 3.0) + 2.0);
    let step = (logarithm * exponent).max(-16.0) * (1.0 / 64.0);
    let mut result = step * (step * 0.5 + 1.0) + 1.0;
    for _ in 0..6 {
        result *= result;
    }
    result
}

impl Lighting {
    pub(super) fn new(scenery: &Scenery, generation: Generation) -> Self {
        let sky: [[u8; 3]; 3] = match (generation, scenery.sky) {
            (Generation::Classic, false) => [[178; 3]; 3],
            (Generation::Harmonic, false) => [[218; 3]; 3],
            (Generation::Classic, true) => [[183, 196, 219], [151, 167, 213], [174, 190, 230]],
            (Generation::Harmonic, true) => [[202, 207, 213], [190, 208, 218], [248, 247, 244]],
        };
        let stored = |level: u8| match generation {
            Generation::Classic => f32::from(level),
            Generation::Harmonic => 255.0 * linear(f32::from(level) / 255.0).sqrt(),
        };
        let sky = sky.map(|colour| Vec3::from(colour.map(stored)));
        Self { generation, lights: scenery.lights.clone(), ambient: scenery.ambient, sky }
    }

    #[inline(always)]
    pub(super) fn sky(&self, ray: Vec3) -> Vec3 {
        let (ray, [horizon, higher, palest]) = (ray.normalize(), self.sky);
        let height = (ray.z / SIN_12_DEG).clamp(0.0, 2.0);
        let clear = horizon.lerp(higher, height);
        match self.generation {
            // Air scatters most along the line of the sun, which lies towards +y.
            Generation::Classic => clear + (palest - higher) * ray.y * (0.77 * ray.y + 0.23),
            Generation::Harmonic => {
                let near = (1.0 + ray.dot(SUN_IN_SKY)) / 2.0;
                clear.lerp(palest, near * near * (0.7 + 0.3 * height).min(1.0))
            }
        }
    }

    #[inline(always)]
    pub(super) fn glow<S: Simd>(
        &self,
        points: Triples<S>,
        normal: Vec3,
        to_eye: Triples<S>,
        finish: &Finish,
    ) -> Glow<S> {
        let (simd, to_eye) = (points.0[0].simd, to_eye.normalize());
        let ambient = match self.generation {
            Generation::Classic => self.ambient * finish.ambient,
            Generation::Harmonic => self.ambient / std::f32::consts::PI,
        };
        let mut glow = Glow { diffuse: Triples::splat(simd, ambient), specular: Triples::splat(simd, Vec3::ZERO) };
        let (normal, zero) = (Triples::splat(simd, normal), f32x8::splat(simd, 0.0));
        for light in &self.lights {
            let (to_light, strength) = self.arriving(light, points);
            let [diffuse, specular] = match self.generation {
                Generation::Classic => blinn(normal, to_light, to_eye, finish),
                Generation::Harmonic => microfacets(normal, to_light, to_eye, finish),
            };
            let is_lit = normal.dot(to_light).simd_gt(0.0);
            glow.diffuse = glow.diffuse + Triples::splat(simd, light.diffuse) * is_lit.select(strength * diffuse, zero);
            let highlight = Triples::splat(simd, light.specular * finish.specular);
            glow.specular = glow.specular + highlight * is_lit.select(strength * specular, zero);
        }
        glow
    }

    /// The way to a light, and how much of it is left at each point.
    #[inline(always)]
    fn arriving<S: Simd>(&self, light: &Light, points: Triples<S>) -> (Triples<S>, f32x8<S>) {
        let simd = points.0[0].simd;
        match light.source {
            Source::Distant(direction) => (Triples::splat(simd, -direction), f32x8::splat(simd, 1.0)),
            Source::Point { at, falloff, range_m } => {
                let way = Triples::splat(simd, at) - points;
                let distance = way.dot(way).sqrt();
                let fading = distance * (distance * falloff.z + falloff.y);
                let strength = match self.generation {
                    Generation::Classic => {
                        distance.simd_le(range_m).select(1.0 / (fading + falloff.x), f32x8::splat(simd, 0.0))
                    }
                    Generation::Harmonic => (1.0 - distance / range_m).max(0.0) / (fading + 0.5),
                };
                (way * (1.0 / distance), strength)
            }
        }
    }
}

/// Classic's diffuse and specular factors.
#[inline(always)]
fn blinn<S: Simd>(normal: Triples<S>, to_light: Triples<S>, to_eye: Triples<S>, finish: &Finish) -> [f32x8<S>; 2] {
    let lit = normal.dot(to_light);
    if finish.specular == Vec3::ZERO {
        return [lit, lit * 0.0];
    }
    [lit, power(normal.dot((to_light + to_eye).normalize()).max(0.0).min(1.0), finish.shininess)]
}

/// Harmonic's: Disney's diffuse term and the GGX highlight, at a roughness of 0.5.
#[inline(always)]
fn microfacets<S: Simd>(
    normal: Triples<S>,
    to_light: Triples<S>,
    to_eye: Triples<S>,
    finish: &Finish,
) -> [f32x8<S>; 2] {
    const Q: f32 = 1.0 / 16.0;
    let half = (to_light + to_eye).normalize();
    let (lit, seen, turned) = (normal.dot(to_light), normal.dot(to_eye).max(0.0), to_eye.dot(half));
    let (grazing, low_light) = (turned * turned - 0.75, fifth_power(1.0 - lit));
    let diffuse =
        (grazing * low_light + 1.0) * (grazing * fifth_power(1.0 - seen) + 1.0) * (low_light * 0.03 + 0.97) * 0.831;
    if finish.specular == Vec3::ZERO {
        return [lit * diffuse, lit * 0.0];
    }
    let spread = normal.dot(half) * normal.dot(half) * (Q - 1.0) + 1.0;
    let shadowing = lit * (seen * seen * (1.0 - Q) + Q).sqrt() + seen * (lit * lit * (1.0 - Q) + Q).sqrt();
    let specular = (fifth_power(1.0 - turned) * 0.97 + 0.03) * (Q * 0.5) / (spread * spread * shadowing);
    [lit * diffuse, lit * specular]
}

#[cfg(test)]
mod tests {
    use fearless_simd::{Level, dispatch};

    use super::*;

    #[test]
    fn encoding_undoes_the_standard_curve() {
        for level in (0..=255u8).map(f32::from) {
            let root = 255.0 * linear(level / 255.0).sqrt();
            let back = dispatch!(Level::new(), simd => encode(f32x8::splat(simd, root))[0]);
            assert!((back - level).abs() < 0.5, "{level} came back as {back}");
        }
    }

    #[test]
    fn powers_match_the_standard_librarys() {
        for (base, exponent) in
            (10..=50).flat_map(|at| [0.0, 2.0, 20.0, 128.0].map(|exponent| (at as f32 / 50.0, exponent)))
        {
            let found = dispatch!(Level::new(), simd => power(f32x8::splat(simd, base), exponent)[0]);
            assert!((found - base.powf(exponent)).abs() < 0.002, "{base} to the {exponent}");
        }
    }

    #[test]
    fn a_floor_under_the_sun_matches_a_hand_calculation() {
        let lit = |generation| {
            let scenery =
                Scenery { lights: vec![Light::sun(generation)], ambient: Vec3::splat(0.5), ..Scenery::default() };
            let lighting = Lighting::new(&scenery, generation);
            dispatch!(Level::new(), simd => {
                let (origin, up) = (Triples::splat(simd, Vec3::ZERO), Triples::splat(simd, Vec3::Z));
                lighting.glow(origin, Vec3::Z, up, &Finish::default()).diffuse.lane(0).x
            })
        };
        // The sun is 0.9 / √1.07 = 0.87006 of the way to overhead.
        assert!((lit(Generation::Classic) - 0.8 * 0.870_06).abs() < 1e-4);
        assert!((lit(Generation::Harmonic) - (0.159_15 + 0.870_06 * 0.831 * 0.97)).abs() < 1e-4);
    }
}
