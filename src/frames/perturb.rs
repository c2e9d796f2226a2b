//! The changes that `--stress` makes to a frame.
//!
//! They are made as each batch is filled, so they take no memory. Their random parts are seeded by
//! the sample's own pixels: every checkpoint sees the same change, whatever else is in the set.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::Picture;
use crate::sim::lens::blur;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    Darker,
    Brighter,
    Contrast,
    ColourShift,
    Shadow,
    Glare,
    Blur,
    Noise,
    Shift,
    /// Left and right change places, and so must the answer.
    Mirror,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Condition {
    pub change: Change,
    pub strong: bool,
}

impl Condition {
    pub const MIRROR: Self = Self { change: Change::Mirror, strong: false };

    /// Each change at a mild and a strong level, and then the mirror.
    pub fn all() -> Vec<Self> {
        use Change::*;
        let graded = [Darker, Brighter, Contrast, ColourShift, Shadow, Glare, Blur, Noise, Shift];
        let both = |change| [false, true].map(|strong| Self { change, strong });
        graded.into_iter().flat_map(both).chain([Self::MIRROR]).collect()
    }

    /// Such as `blur-strong`.
    pub fn name(self) -> String {
        let change = match self.change {
            Change::Darker => "darker",
            Change::Brighter => "brighter",
            Change::Contrast => "contrast",
            Change::ColourShift => "colour-shift",
            Change::Shadow => "shadow",
            Change::Glare => "glare",
            Change::Blur => "blur",
            Change::Noise => "noise",
            Change::Shift => "shift",
            Change::Mirror => return "mirror".into(),
        };
        format!("{change}-{}", if self.strong { "strong" } else { "mild" })
    }

    /// Writes the changed picture as grey in 0–255, in rows of `width`.
    pub fn apply(self, picture: &Picture, grey_weights: [f32; 3], seed: u64, width: usize, grey: &mut [f32]) {
        // Both levels draw the same places, so they differ only in strength.
        let mut rng = ChaCha8Rng::seed_from_u64(seed ^ self.change as u64);
        let level = |mild: f32, strong: f32| if self.strong { strong } else { mild };
        let gains = match self.change {
            Change::Darker => [level(0.7, 0.4); 3],
            Change::Brighter => [level(1.3, 1.8); 3],
            Change::ColourShift => {
                let mut gains = [level(0.85, 0.6); 3];
                gains[rng.random_range(0..3)] = level(1.15, 1.4);
                gains
            }
            _ => [1.0; 3],
        };
        picture.grey(grey_weights, gains, grey);

        let size = [width as f32, (grey.len() / width) as f32];
        match self.change {
            Change::Darker | Change::Brighter | Change::ColourShift => {}
            Change::Contrast => {
                let kept = level(0.7, 0.4);
                grey.iter_mut().for_each(|grey| *grey = 127.5 + (*grey - 127.5) * kept);
            }
            Change::Shadow => {
                let ([x0, y0], depth) = (spot(&mut rng, size), level(0.3, 0.6));
                let (sin, cos) = libm::sincosf(rng.random_range(0.0..std::f32::consts::TAU));
                let softness = 20.0 / size[0];
                shade(grey, width, |x, y, grey| {
                    grey * (1.0 - depth * unit(((x - x0) * cos + (y - y0) * sin) * softness))
                });
            }
            Change::Glare => {
                let ([x0, y0], peak) = (spot(&mut rng, size), level(0.5, 0.95));
                let falloff = (size[0] * level(0.25, 0.4)).powi(-2);
                shade(grey, width, |x, y, grey| {
                    let near = unit(1.0 - ((x - x0) * (x - x0) + (y - y0) * (y - y0)) * falloff);
                    grey + (255.0 - grey) * peak * near * near
                });
            }
            Change::Blur => blur(grey, width, level(1.0, 3.0) as usize),
            Change::Noise => {
                for _ in 0..(grey.len() as f32 * level(0.01, 0.05)) as usize {
                    let draw = rng.random_range(0..2 * grey.len());
                    grey[draw / 2] = if draw % 2 == 0 { 0.0 } else { 255.0 };
                }
            }
            Change::Shift => shift(grey, width, (size[0] * level(0.02, 0.05)).round() as usize, rng.random()),
            Change::Mirror => grey.chunks_exact_mut(width).for_each(<[f32]>::reverse),
        }
    }
}

/// A point in the part of the picture where the road usually is.
fn spot(rng: &mut ChaCha8Rng, [width, height]: [f32; 2]) -> [f32; 2] {
    [width * rng.random_range(0.2..0.8), height * rng.random_range(0.35..0.8)]
}

fn unit(value: f32) -> f32 {
    value.clamp(0.0, 1.0)
}

fn shade(grey: &mut [f32], width: usize, paint: impl Fn(f32, f32, f32) -> f32) {
    let columns: Vec<f32> = (0..width).map(|x| x as f32).collect();
    for (y, row) in grey.chunks_exact_mut(width).enumerate() {
        row.iter_mut().zip(&columns).for_each(|(grey, &x)| *grey = paint(x, y as f32, *grey));
    }
}

/// Moves the picture sideways, repeating the edge.
fn shift(grey: &mut [f32], width: usize, pixels: usize, rightwards: bool) {
    for row in grey.chunks_exact_mut(width) {
        let (first, last) = (row[0], row[width - 1]);
        if rightwards {
            row.copy_within(..width - pixels, pixels);
            row[..pixels].fill(first);
        } else {
            row.copy_within(pixels.., 0);
            row[width - pixels..].fill(last);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::frames::builtin;
    use crate::policy::CameraFormat;

    #[test]
    fn blur_and_shift_match_a_hand_calculation() {
        let mut grey = [9.0, 0.0, 0.0, 0.0, 0.0, 0.0];
        blur(&mut grey, 3, 1);
        assert_eq!(grey, [4.0, 2.0, 0.0, 2.0, 1.0, 0.0]);
        shift(&mut grey, 3, 1, true);
        assert_eq!(grey, [4.0, 4.0, 2.0, 2.0, 2.0, 1.0]);
        shift(&mut grey, 3, 1, false);
        assert_eq!(grey, [4.0, 2.0, 2.0, 2.0, 1.0, 1.0]);
    }

    #[test]
    fn strong_changes_more_than_mild_and_both_stay_in_range() {
        let weights = CameraFormat::CAMERA.grey_weights;
        for seed in 0..5 {
            let picture = Picture::resized(&builtin::render(seed as usize * 111), 160, 120);
            let mut plain = vec![0.0; 160 * 120];
            picture.grey(weights, [1.0; 3], &mut plain);
            let distance = |condition: Condition| {
                let (mut grey, mut again) = (plain.clone(), plain.clone());
                condition.apply(&picture, weights, seed, 160, &mut grey);
                condition.apply(&picture, weights, seed, 160, &mut again);
                assert!(grey == again && grey.iter().all(|grey| (0.0..=255.01).contains(grey)), "{condition:?}");
                grey.iter().zip(&plain).map(|(changed, plain)| (changed - plain).abs()).sum::<f32>()
            };
            for [mild, strong] in Condition::all().as_chunks().0 {
                assert!(0.0 < distance(*mild) && distance(*mild) < distance(*strong), "{mild:?}");
            }
        }
    }
}
