//! What the built-in floors, paint and surroundings are made of. Colours are RGB in 0–255, before they are lit.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex, OnceLock};

use glam::Vec3;
use image::{Rgba, RgbaImage};

use crate::sim::scenery::Pattern;

pub(super) type Colour = [u8; 3];

/// A floor's pattern repeats after this far.
pub(super) const FLOOR_PERIOD_M: f32 = 1.8;
const FLOOR_TEXELS: u32 = 450;
/// The width and height that a backdrop's pattern covers.
pub(super) const BACKDROP_M: [f32; 2] = [14.0, 2.8];
const BACKDROP_TEXELS: [u32; 2] = [560, 112];

/// A fixed value in −1…1 for each cell of a grid.
pub(super) fn hash(x: i64, y: i64) -> f32 {
    let mixed = (x as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) ^ (y as u64).wrapping_mul(0xc2b2_ae3d_27d4_eb4f);
    ((mixed ^ (mixed >> 29)).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 40) as f32 / (1 << 23) as f32 - 1.0
}

/// Smooth noise in −1…1 over the unit square. It tiles.
struct Noise {
    features: [i32; 2],
    /// At the corners of the features, by row. The last row and column repeat the first.
    corners: Vec<f32>,
}

impl Noise {
    /// With this many features across and down.
    fn new(features @ [across, down]: [i32; 2]) -> Self {
        let row = |row: i32| (0..=across).map(move |column| hash((column % across).into(), (row % down).into()));
        Self { features, corners: (0..=down).flat_map(row).collect() }
    }

    fn at(&self, [x, y]: [f32; 2]) -> f32 {
        let (x, y, stride) = (x * self.features[0] as f32, y * self.features[1] as f32, self.features[0] + 1);
        let (column, row) = (x as i32, y as i32);
        let blend = |from: f32, to: f32, share: f32| from + (to - from) * share;
        let along = |row: i32| {
            let pair = &self.corners[(row * stride + column) as usize..][..2];
            blend(pair[0], pair[1], x - column as f32)
        };
        blend(along(row), along(row + 1), y - row as f32)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Surface {
    /// Fine speckle over broad patches, by this percentage of the colour.
    Grainy(Colour, u8),
    Planks(Colour),
    CarpetTiles(Colour),
    /// Hard tiles with dark joints.
    Tiles(Colour),
    /// A wall of this colour, with furniture and bright windows.
    Room(Colour),
}

impl Surface {
    fn noises(self) -> Vec<Noise> {
        let features: &[[i32; 2]] = match self {
            Self::Grainy(..) => &[[300, 300], [12, 12]],
            Self::Planks(_) => &[[300, 15]],
            Self::CarpetTiles(_) => &[[18, 300], [300, 18]],
            Self::Tiles(_) => &[[18, 18]],
            Self::Room(_) => &[],
        };
        features.iter().copied().map(Noise::new).collect()
    }

    /// The colour at a point of the pattern's unit square, and what it is multiplied by.
    #[inline(always)]
    fn at(self, point @ [x, y]: [f32; 2], noises: &[Noise]) -> (Colour, f32) {
        let cell = |along: f32, cells: u8| (along * f32::from(cells)) as i64;
        let joint = |along: f32, cells: u8| {
            f32::from((along * f32::from(cells)).fract() < f32::from(cells) / FLOOR_TEXELS as f32)
        };
        match self {
            Self::Grainy(colour, grain) => {
                (colour, 1.0 + f32::from(grain) / 100.0 * (noises[0].at(point) + 0.5 * noises[1].at(point)))
            }
            Self::Planks(colour) => {
                let row = cell(x, 18);
                let plank = hash(row, cell(y + 1.0 + hash(row, 0), 2) % 2);
                (colour, 1.0 + 0.22 * plank + 0.2 * noises[0].at(point) - 0.4 * joint(x, 18))
            }
            Self::CarpetTiles(colour) => {
                let (column, row) = (cell(x, 12), cell(y, 12));
                let weave = noises[(column + row) as usize % 2].at(point);
                (colour, 1.0 + 0.15 * hash(column, row) + 0.45 * weave)
            }
            Self::Tiles(colour) => (colour, 1.0 + 0.05 * noises[0].at(point) - 0.3 * joint(x, 5).max(joint(y, 5))),
            Self::Room(colour) => {
                let (block, up) = (cell(x, 28), (1.0 - y) * BACKDROP_M[1]);
                match hash(block, 1) {
                    kind if kind > 0.4 && up < 0.3 + 0.5 * kind => ([120, 78, 50], 1.0 + 0.6 * hash(1, block)),
                    kind if kind < -0.7 && up > 0.3 => ([250, 252, 255], 1.0),
                    _ if up < 0.09 => ([228, 224, 215], 1.0),
                    _ => (colour, 1.0),
                }
            }
        }
    }

    /// It is drawn once, and then shared.
    pub(crate) fn pattern(self) -> Arc<Pattern> {
        type Drawn = HashMap<Surface, Arc<OnceLock<Arc<Pattern>>>>;
        static DRAWN: LazyLock<Mutex<Drawn>> = LazyLock::new(Mutex::default);
        let [width, height] = if matches!(self, Self::Room(_)) { BACKDROP_TEXELS } else { [FLOOR_TEXELS; 2] };
        let texel = |x: u32, y: u32, noises: &[Noise]| {
            let (colour, gain) = self.at([(x as f32 + 0.5) / width as f32, (y as f32 + 0.5) / height as f32], noises);
            let [red, green, blue] = colour.map(|level| (f32::from(level) * gain + 0.5) as u8);
            Rgba([red, green, blue, 255])
        };
        let slot = DRAWN.lock().expect("no holder panics").entry(self).or_default().clone();
        let draw = |noises: Vec<Noise>| Pattern::shared(RgbaImage::from_fn(width, height, |x, y| texel(x, y, &noises)));
        slot.get_or_init(|| draw(self.noises())).clone()
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Backdrop {
    /// Plain walls.
    Barriers(Colour),
    /// Dark buildings under the sky.
    Skyline,
    /// Furnished walls of this colour.
    Room(Colour),
}

/// The colours and materials of a track and its surroundings.
#[derive(Clone, Copy, Debug)]
pub struct Look {
    /// Such as `carpet`.
    pub name: &'static str,
    pub(crate) road: Surface,
    /// Off the road.
    pub(crate) field: Surface,
    pub(crate) border: Colour,
    /// Alternates with the border's colour, as on a kerb.
    pub(crate) kerb: Option<Colour>,
    pub(crate) dash: Colour,
    pub(crate) backdrop: Backdrop,
    /// How far the surroundings are from the centre line, in metres, at the least and the most.
    pub(crate) room_m: [f64; 2],
    /// Multiplies every light.
    pub(crate) light: Vec3,
    /// Whether the floor is polished, and reflects low lamps.
    pub(crate) glare: bool,
}

const REINVENT: Look = Look {
    name: "reinvent",
    road: Surface::Grainy([36, 49, 65], 10),
    field: Surface::Grainy([96, 146, 115], 6),
    border: [222, 222, 218],
    kerb: None,
    dash: [230, 143, 14],
    backdrop: Backdrop::Barriers([40, 68, 84]),
    room_m: [0.9, 1.8],
    light: Vec3::ONE,
    glare: false,
};

const fn one_floor(name: &'static str, floor: Surface) -> Look {
    Look { name, road: floor, field: floor, ..REINVENT }
}

/// The looks of the built-in frames and tracks.
pub const LOOKS: [Look; 6] = [
    REINVENT,
    Look {
        name: "asphalt",
        road: Surface::Grainy([68, 67, 66], 13),
        field: Surface::Grainy([128, 140, 62], 14),
        border: [235; 3],
        kerb: Some([176, 15, 18]),
        dash: [245, 155, 0],
        backdrop: Backdrop::Skyline,
        room_m: [5.0, 8.0],
        ..REINVENT
    },
    one_floor("wood", Surface::Planks([118, 76, 41])),
    one_floor("carpet", Surface::CarpetTiles([54; 3])),
    Look {
        dash: [227, 208, 65],
        border: [240; 3],
        backdrop: Backdrop::Room([205, 200, 190]),
        glare: true,
        ..one_floor("glare", Surface::Tiles([150, 148, 146]))
    },
    Look {
        dash: [222, 190, 46],
        backdrop: Backdrop::Room([150, 160, 160]),
        light: Vec3::new(0.42, 0.35, 0.28),
        ..one_floor("dim", Surface::Grainy([111, 104, 96], 12))
    },
];
