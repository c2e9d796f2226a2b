//! How each generation of Gazebo lights a surface, and a sky like its own.

use glam::Vec3;

use super::{greater, lesser};
use crate::sim::scenery::{Finish, Generation, Light, Scenery, Source};
use crate::sim::texture::linear;

/// What a texel is multiplied by, and what is then added. Both are in the generation's own light.
#[derive(Clone, Copy, Debug, Default)]
pub struct Glow {
    pub diffuse: Vec3,
    pub specular: Vec3,
}

pub struct Lighting {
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
pub fn encode(root: f32) -> f32 {
    let share = root / 255.0;
    let curve = -0.0800 + 0.3126 * share.sqrt() + share * (0.8168 - 0.0497 * share);
    255.0 * if share < 0.056 { 12.92 * share * share } else { curve }
}

#[inline(always)]
fn fifth_power(value: f32) -> f32 {
    value * value * (value * value) * value
}

impl Lighting {
    pub fn new(scenery: &Scenery, generation: Generation) -> Self {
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
    pub fn sky(&self, ray: Vec3) -> Vec3 {
        let (ray, [horizon, higher, palest]) = (ray.normalize(), self.sky);
        let height = lesser(greater(ray.z / SIN_12_DEG, 0.0), 2.0);
        let clear = horizon.lerp(higher, height);
        match self.generation {
            // Air scatters most along the line of the sun, which lies towards +y.
            Generation::Classic => clear + (palest - higher) * ray.y * (0.77 * ray.y + 0.23),
            Generation::Harmonic => {
                let near = (1.0 + ray.dot(SUN_IN_SKY)) / 2.0;
                clear.lerp(palest, near * near * lesser(0.7 + 0.3 * height, 1.0))
            }
        }
    }

    #[inline(always)]
    pub fn glow(&self, point: Vec3, normal: Vec3, to_eye: Vec3, finish: &Finish) -> Glow {
        let to_eye = to_eye.normalize();
        let ambient = match self.generation {
            Generation::Classic => self.ambient * finish.ambient,
            Generation::Harmonic => self.ambient / std::f32::consts::PI,
        };
        let mut glow = Glow { diffuse: ambient, specular: Vec3::ZERO };
        for light in &self.lights {
            let (to_light, strength) = self.arriving(light, point);
            let facing = normal.dot(to_light);
            if facing > 0.0 {
                let [diffuse, specular] = match self.generation {
                    Generation::Classic => blinn(normal, to_light, to_eye, finish),
                    Generation::Harmonic => microfacets(normal, to_light, to_eye, finish),
                };
                glow.diffuse += light.diffuse * (strength * diffuse);
                glow.specular += light.specular * finish.specular * (strength * specular);
            }
        }
        glow
    }

    /// The way to a light, and how much of it is left at `point`.
    #[inline(always)]
    fn arriving(&self, light: &Light, point: Vec3) -> (Vec3, f32) {
        match light.source {
            Source::Distant(direction) => (-direction, 1.0),
            Source::Point { at, falloff, range_m } => {
                let distance = at.distance(point);
                let fading = distance * (falloff.y + distance * falloff.z);
                let strength = match self.generation {
                    Generation::Classic => f32::from(distance <= range_m) / (falloff.x + fading),
                    Generation::Harmonic => greater(1.0 - distance / range_m, 0.0) / (0.5 + fading),
                };
                ((at - point) * (1.0 / distance), strength)
            }
        }
    }
}

/// Classic's diffuse and specular factors.
#[inline(always)]
fn blinn(normal: Vec3, to_light: Vec3, to_eye: Vec3, finish: &Finish) -> [f32; 2] {
    if finish.specular == Vec3::ZERO {
        return [normal.dot(to_light), 0.0];
    }
    let alignment = lesser(greater(normal.dot((to_light + to_eye).normalize()), 0.0), 1.0);
    // The power is below e^−7 here, and is slow to work out.
    let is_faint = (1.0 - alignment) * finish.shininess > 7.0;
    [normal.dot(to_light), if is_faint { 0.0 } else { libm::powf(alignment, finish.shininess) }]
}

/// Harmonic's: Disney's diffuse term and the GGX highlight, at a roughness of 0.5.
#[inline(always)]
fn microfacets(normal: Vec3, to_light: Vec3, to_eye: Vec3, finish: &Finish) -> [f32; 2] {
    const Q: f32 = 1.0 / 16.0;
    let half = (to_light + to_eye).normalize();
    let (lit, seen, turned) = (normal.dot(to_light), greater(normal.dot(to_eye), 0.0), to_eye.dot(half));
    let (grazing, low_light) = (turned * turned - 0.75, fifth_power(1.0 - lit));
    let diffuse =
        0.831 * (1.0 + grazing * low_light) * (1.0 + grazing * fifth_power(1.0 - seen)) * (0.97 + 0.03 * low_light);
    if finish.specular == Vec3::ZERO {
        return [lit * diffuse, 0.0];
    }
    let spread = normal.dot(half) * normal.dot(half) * (Q - 1.0) + 1.0;
    let shadowing = lit * (seen * seen * (1.0 - Q) + Q).sqrt() + seen * (lit * lit * (1.0 - Q) + Q).sqrt();
    let specular = (0.03 + 0.97 * fifth_power(1.0 - turned)) * Q * 0.5 / (spread * spread * shadowing);
    [lit * diffuse, lit * specular]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn encoding_undoes_the_standard_curve() {
        for level in (0..=255u8).map(f32::from) {
            let back = encode(255.0 * linear(level / 255.0).sqrt());
            assert!((back - level).abs() < 0.5, "{level} came back as {back}");
        }
    }

    #[test]
    fn a_floor_under_the_sun_matches_a_hand_calculation() {
        let lit = |generation| {
            let scenery =
                Scenery { lights: vec![Light::sun(generation)], ambient: Vec3::splat(0.5), ..Scenery::default() };
            Lighting::new(&scenery, generation).glow(Vec3::ZERO, Vec3::Z, Vec3::Z, &Finish::default()).diffuse.x
        };
        // The sun is 0.9 / √1.07 = 0.87006 of the way to overhead.
        assert!((lit(Generation::Classic) - 0.8 * 0.870_06).abs() < 1e-4);
        assert!((lit(Generation::Harmonic) - (0.159_15 + 0.870_06 * 0.831 * 0.97)).abs() < 1e-4);
    }
}
