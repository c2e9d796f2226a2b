//! A picture with its mipmaps, ready to be sampled.
//!
//! Classic shades the file's own values. Harmonic shades linear light, and its texels hold the square root of that,
//! which keeps eight bits enough for a dark road.

use image::RgbaImage;

use super::scenery::Generation;

/// One mipmap. A border of one texel repeats the opposite edge, so that sampling needs no wrapping.
pub(super) struct Level {
    pub width: usize,
    pub height: usize,
    /// Red is the lowest byte.
    pub texels: Vec<u32>,
}

pub(super) struct Texture {
    /// The picture's own width and height.
    pub size: [f32; 2],
    /// The number of the first level that is kept.
    finest: usize,
    levels: Vec<Level>,
}

impl Level {
    fn new(width: usize, height: usize, texel: impl Fn(usize, usize) -> u32) -> Self {
        let stride = width + 2;
        let mut texels = vec![0; stride * (height + 3)];
        for (y, row) in texels[stride..].chunks_exact_mut(stride).take(height).enumerate() {
            row[1..=width].iter_mut().enumerate().for_each(|(x, target)| *target = texel(x, y));
            (row[0], row[width + 1]) = (row[width], row[1]);
        }
        texels.copy_within(height * stride..(height + 1) * stride, 0);
        texels.copy_within(stride..2 * stride, (height + 1) * stride);
        Self { width, height, texels }
    }

    fn halved(&self, generation: Generation) -> Self {
        let stride = self.width + 2;
        Self::new(self.width.div_ceil(2), self.height.div_ceil(2), |x, y| {
            let first = (2 * y + 1) * stride + 2 * x + 1;
            let four = [first, first + 1, first + stride, first + stride + 1].map(|at| self.texels[at]);
            let channel = |shift: u32| {
                let values = four.map(|texel| texel >> shift & 255);
                let mean = match generation {
                    Generation::Classic => (values.iter().sum::<u32>() + 1 + (x as u32 & 1)) / 4,
                    Generation::Harmonic => {
                        ((values.iter().map(|value| value * value).sum::<u32>() as f32).sqrt() / 2.0 + 0.5) as u32
                    }
                };
                mean << shift
            };
            channel(0) | channel(8) | channel(16)
        })
    }
}

/// Linear light from an sRGB value. Both run from 0 to 1.
pub(super) fn linear(srgb: f32) -> f32 {
    if srgb <= 0.04045 { srgb / 12.92 } else { libm::powf((srgb + 0.055) / 1.055, 2.4) }
}

impl Texture {
    pub(super) fn new(image: &RgbaImage, generation: Generation, finest: usize) -> Self {
        let stored: [u32; 256] = std::array::from_fn(|value| match generation {
            Generation::Classic => value as u32,
            Generation::Harmonic => (255.0 * linear(value as f32 / 255.0).sqrt()).round() as u32,
        });
        let (width, height) = (image.width() as usize, image.height() as usize);
        let pixels = image.as_raw().as_chunks::<4>().0;
        let mut level = Level::new(width, height, |x, y| {
            let [red, green, blue, _] = pixels[y * width + x].map(|value| stored[usize::from(value)]);
            red | green << 8 | blue << 16
        });
        let (mut levels, mut dropped) = (Vec::new(), 0);
        while level.width.max(level.height) > 1 {
            let next = level.halved(generation);
            if dropped < finest {
                dropped += 1
            } else {
                levels.push(level)
            }
            level = next;
        }
        levels.push(level);
        Self { size: [width as f32, height as f32], finest: dropped, levels }
    }

    /// The nearest that is kept to level `number`, where 0 is the picture itself.
    #[inline(always)]
    pub(super) fn level(&self, number: usize) -> &Level {
        &self.levels[number.saturating_sub(self.finest).min(self.levels.len() - 1)]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn black_and_white_average_in_each_generations_own_light() {
        let stripes = RgbaImage::from_fn(4, 2, |x, _| image::Rgba([255 * (x % 2) as u8; 4]));
        // Half of full light is 255 · √½ as a square root.
        for (generation, mean) in [(Generation::Classic, 127), (Generation::Harmonic, 180)] {
            let texture = Texture::new(&stripes, generation, 0);
            assert_eq!(texture.level(1).texels[5] & 255, mean);
            assert_eq!(
                texture.level(0).texels[..6].iter().map(|texel| texel & 255).collect::<Vec<_>>(),
                [255, 0, 255, 0, 255, 0]
            );
        }
    }
}
