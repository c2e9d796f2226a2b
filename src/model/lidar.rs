//! The three ways in which DeepRacer turns a lidar's ranges into a network's input.

/// The ranges in one sweep, which runs from 150° right of the lidar's own heading to 150° left.
pub const LIDAR_RAYS: usize = 64;
const NEAREST_M: f32 = 0.15;
const FARTHEST_M: f32 = 1.0;
const BLOCKED_WITHIN_M: f32 = 0.5;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Lidar {
    /// Metres, clamped.
    Ranges,
    /// 1 for each sector with something near.
    Sectors,
    /// For each sector, a 1 in the bin of its nearest return.
    Bins { sectors: usize, clipping_m: f32 },
}

impl Lidar {
    /// The value of every input when nothing is in range.
    pub fn open_road(self) -> f32 {
        if self == Self::Ranges { FARTHEST_M } else { 0.0 }
    }

    pub fn encode(self, ranges_m: Option<&[f32; LIDAR_RAYS]>, out: &mut [f32]) {
        out.fill(self.open_road());
        let Some(ranges_m) = ranges_m else { return };
        let nearest = |sector: usize, sectors: usize| {
            let rays = &ranges_m[sector * LIDAR_RAYS / sectors..(sector + 1) * LIDAR_RAYS / sectors];
            rays.iter().copied().fold(f32::INFINITY, f32::min).max(NEAREST_M)
        };
        let width = out.len();
        match self {
            Self::Ranges => (0..width).for_each(|ray| out[ray] = nearest(ray, width).min(FARTHEST_M)),
            Self::Sectors => (0..width).for_each(|at| out[at] = f32::from(nearest(at, width) < BLOCKED_WITHIN_M)),
            Self::Bins { sectors, clipping_m } => {
                let bins = (width / sectors.max(1)).max(1);
                for (sector, values) in out.chunks_exact_mut(bins).enumerate() {
                    let bin = (nearest(sector, width / bins) / clipping_m * bins as f32) as usize;
                    if let Some(value) = values.get_mut(bin) {
                        *value = 1.0;
                    }
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_encoding_matches_a_hand_calculation() {
        let mut ranges = [f32::INFINITY; LIDAR_RAYS];
        (ranges[0], ranges[40], ranges[63]) = (0.1, 0.6, 1.7);
        let encode = |lidar: Lidar, width| {
            let mut out = vec![9.0; width];
            lidar.encode(Some(&ranges), &mut out);
            out
        };
        let metres = encode(Lidar::Ranges, 64);
        assert_eq!([metres[0], metres[1], metres[40], metres[63]], [0.15, 1.0, 0.6, 1.0]);
        assert_eq!(encode(Lidar::Sectors, 8), [1.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0]);
        assert_eq!(encode(Lidar::Bins { sectors: 4, clipping_m: 2.0 }, 8), [1.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 1.0]);
    }
}
