//! Brings HDR video to what an ordinary camera would have filmed: white paper at full level, and anything brighter clipped.
//!
//! The curves are ITU-R BT.2100's, and their reference whites BT.2408's. ffmpeg's own filter for this is not in every build.

/// From BT.2020's primaries to BT.709's.
const PRIMARIES: [[f32; 3]; 3] = [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]];

#[derive(Clone, Copy)]
pub(super) enum Curve {
    Hlg,
    Pq,
}

impl Curve {
    /// In ffmpeg's description of a stream.
    pub(super) fn named_in(description: &str) -> Option<Self> {
        let curves = [("arib-std-b67", Self::Hlg), ("smpte2084", Self::Pq)];
        curves.into_iter().find(|(name, _)| description.contains(name)).map(|(_, curve)| curve)
    }

    /// The scene's light, where white is 1.
    fn light(self, signal: f32) -> f32 {
        match self {
            Self::Hlg if signal <= 0.5 => signal * signal / 3.0 / 0.265,
            Self::Hlg => (((signal - 0.559_911) / 0.178_833).exp() + 0.284_669) / 12.0 / 0.265,
            Self::Pq => {
                let root = signal.powf(1.0 / 78.843_75);
                let nits =
                    1e4 * ((root - 0.835_937_5).max(0.0) / (18.851_562 - 18.6875 * root)).powf(1.0 / 0.159_301_76);
                // PQ holds a screen's light, which has more contrast than the scene's.
                (nits / 203.0).powf(1.0 / 1.2)
            }
        }
    }

    /// From 16-bit little-endian RGB to 8-bit, with BT.709's curve.
    pub(super) fn to_standard(self, frame: &[u8]) -> Vec<u8> {
        let signal = |light: f32| if light < 0.018 { 4.5 * light } else { 1.099 * light.powf(0.45) - 0.099 };
        let pixel = |wide: &[[u8; 2]; 3]| {
            let [red, green, blue] = wide.map(|level| self.light(f32::from(u16::from_le_bytes(level)) / 65535.0));
            PRIMARIES.map(|row| (255.0 * signal(row[0] * red + row[1] * green + row[2] * blue)).round() as u8)
        };
        frame.as_chunks::<2>().0.as_chunks::<3>().0.iter().flat_map(pixel).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// BT.2408 puts white at 75% and 58%, and an 18% grey card at 38% in both. BT.709 gives that card 0.409.
    #[test]
    fn white_and_a_grey_card_come_out_at_their_usual_levels() {
        for (curve, signal, level) in [
            (Curve::Hlg, 0.75, 255),
            (Curve::Pq, 0.5807, 255),
            (Curve::Hlg, 0.378, 104),
            (Curve::Pq, 0.38, 104),
            (Curve::Pq, 0.0, 0),
        ] {
            assert_eq!(curve.to_standard(&((signal * 65535.0) as u16).to_le_bytes().repeat(3)), [level; 3]);
        }
    }
}
