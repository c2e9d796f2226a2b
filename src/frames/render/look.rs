//! What the floor, the paint and the surroundings are made of. Colours are RGB in 0–255.

pub type Colour = [f64; 3];

pub fn mix(from: Colour, to: Colour, share: f64) -> Colour {
    [0, 1, 2].map(|channel| from[channel] + (to[channel] - from[channel]) * share)
}

pub fn scale(colour: Colour, gain: f64) -> Colour {
    colour.map(|level| level * gain)
}

/// A fixed value in −1…1 for each cell of a grid.
fn hash(x: i64, y: i64) -> f64 {
    let mixed = (x as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) ^ (y as u64).wrapping_mul(0xc2b2_ae3d_27d4_eb4f);
    ((mixed ^ (mixed >> 29)).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 40) as f64 / f64::from(1 << 23) - 1.0
}

/// Rounds down. Without SSE4, `floor` is a slow library call.
fn cell(value: f64) -> i64 {
    let whole = value as i64;
    whole - i64::from(value < whole as f64)
}

/// Smooth noise in −1…1 with features about one unit wide.
fn noise(x: f64, y: f64) -> f64 {
    let (column, row) = (cell(x), cell(y));
    let blend = |from: f64, to: f64, share: f64| from + (to - from) * share;
    let across = |row| blend(hash(column, row), hash(column + 1, row), x - column as f64);
    blend(across(row), across(row + 1), y - row as f64)
}

#[derive(Clone, Copy, Debug)]
pub enum Material {
    /// Fine speckle over broad patches, by this share of the colour.
    Grainy(Colour, f64),
    Planks(Colour),
    CarpetTiles(Colour),
    /// Hard tiles with dark joints.
    Tiles(Colour),
}

impl Material {
    /// The colour at a point on the floor, seen through a pixel that covers `footprint` metres.
    pub fn colour(self, [x, y]: [f64; 2], footprint: f64) -> Colour {
        // Detail finer than a pixel fades out, or it would sparkle.
        let seen = |size: f64| (size / footprint).min(1.0);
        let joint = |along: f64, size: f64| {
            let distance = (along / size - cell(along / size + 0.5) as f64).abs() * size;
            (1.0 - distance / footprint.max(0.004)).max(0.0) * seen(0.004)
        };
        match self {
            Self::Grainy(colour, grain) => scale(
                colour,
                1.0 + grain
                    * (noise(x / 0.006, y / 0.006) * seen(0.008) + 0.5 * noise(x / 0.15, y / 0.15) * seen(0.15)),
            ),
            Self::Planks(colour) => {
                let row = cell(x / 0.09);
                let plank = hash(row, cell(y / 1.1 + hash(row, 0))) * seen(0.09);
                let grain = noise(x / 0.006, y / 0.12 + row as f64 * 7.0) * seen(0.008);
                scale(colour, 1.0 + 0.22 * plank + 0.2 * grain - 0.4 * joint(x, 0.09))
            }
            Self::CarpetTiles(colour) => {
                let (column, row) = (cell(x / 0.12), cell(y / 0.12));
                let (along, across) = if (column + row) % 2 == 0 { (x, y) } else { (y, x) };
                scale(
                    colour,
                    1.0 + 0.15 * hash(column, row) * seen(0.12)
                        + 0.45 * noise(across / 0.004, along / 0.1) * seen(0.006),
                )
            }
            Self::Tiles(colour) => scale(
                colour,
                1.0 + 0.05 * noise(x / 0.1, y / 0.1) * seen(0.1) - 0.3 * joint(x, 0.45).max(joint(y, 0.45)),
            ),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Backdrop {
    /// Plain barriers, each lit differently.
    Barriers(Colour),
    /// Dark buildings and trees against this sky.
    Skyline(Colour),
    /// Walls of this colour, with furniture and bright windows.
    Room(Colour),
}

impl Backdrop {
    /// The colour `along` metres along wall number `wall`, and `up` metres above the floor.
    pub fn colour(self, wall: i64, along: f64, up: f64) -> Colour {
        match self {
            Self::Barriers(colour) => scale(colour, [1.0, 0.68, 1.25, 0.55][wall as usize % 4]),
            Self::Skyline(sky) => {
                let block = cell(along / 0.7);
                if up < 0.3 + 0.45 * noise(along / 0.25, wall as f64) {
                    [10.0, 14.0, 8.0]
                } else if up < 1.4 + 1.3 * hash(block, wall) {
                    scale([48.0, 50.0, 56.0], 1.0 + 0.55 * hash(wall, block))
                } else {
                    sky
                }
            }
            Self::Room(colour) => {
                let block = cell(along / 0.5);
                match hash(block, wall) {
                    kind if kind > 0.4 && up < 0.3 + 0.5 * kind => {
                        scale([120.0, 78.0, 50.0], 1.0 + 0.6 * hash(wall, block))
                    }
                    kind if kind < -0.7 && up > 0.3 => [250.0, 252.0, 255.0],
                    _ if up < 0.09 => [228.0, 224.0, 215.0],
                    _ => scale(colour, 1.0 + 0.08 * hash(wall, 1)),
                }
            }
        }
    }
}

/// The colours and materials of a track and its room.
#[derive(Clone, Copy, Debug)]
pub struct Look {
    /// Such as `carpet`.
    pub name: &'static str,
    pub(crate) road: Material,
    /// Off the road.
    pub field: Material,
    pub(crate) border: Colour,
    /// Alternates with the border's colour, as on a kerb.
    pub kerb: Option<Colour>,
    pub(crate) dash: Colour,
    pub(crate) backdrop: Backdrop,
    /// How far the surroundings are from the track, in metres, at the least and the most.
    pub room_m: [f64; 2],
    /// Multiplies each channel.
    pub light: Colour,
    /// How white the brightest reflection on the floor is, from 0 to 1.
    pub glare: f64,
}

const REINVENT: Look = Look {
    name: "reinvent",
    road: Material::Grainy([39.0, 53.0, 70.0], 0.1),
    field: Material::Grainy([104.0, 158.0, 124.0], 0.06),
    border: [240.0, 240.0, 235.0],
    kerb: None,
    dash: [250.0, 155.0, 15.0],
    backdrop: Backdrop::Barriers([28.0, 47.0, 58.0]),
    room_m: [0.7, 1.6],
    light: [1.0; 3],
    glare: 0.0,
};

const fn one_floor(name: &'static str, floor: Material) -> Look {
    Look { name, road: floor, field: floor, ..REINVENT }
}

/// The looks of the built-in frames.
pub const LOOKS: [Look; 6] = [
    REINVENT,
    Look {
        name: "asphalt",
        road: Material::Grainy([84.0, 83.0, 82.0], 0.13),
        field: Material::Grainy([167.0, 180.0, 83.0], 0.14),
        border: [252.0; 3],
        kerb: Some([190.0, 16.0, 20.0]),
        dash: [255.0, 196.0, 0.0],
        backdrop: Backdrop::Skyline([150.0, 165.0, 200.0]),
        room_m: [5.0, 8.0],
        ..REINVENT
    },
    one_floor("wood", Material::Planks([128.0, 82.0, 44.0])),
    one_floor("carpet", Material::CarpetTiles([58.0; 3])),
    Look {
        dash: [245.0, 225.0, 70.0],
        border: [253.0; 3],
        backdrop: Backdrop::Room([205.0, 200.0, 190.0]),
        glare: 0.85,
        ..one_floor("glare", Material::Tiles([172.0, 170.0, 168.0]))
    },
    Look {
        dash: [240.0, 205.0, 50.0],
        backdrop: Backdrop::Room([150.0, 160.0, 160.0]),
        light: [0.42, 0.35, 0.28],
        ..one_floor("dim", Material::Grainy([120.0, 112.0, 104.0], 0.12))
    },
];
