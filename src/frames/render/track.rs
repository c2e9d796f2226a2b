//! A flat track: a centre line of straights and arcs. Lengths are metres, and left is positive.

/// Including both borders.
pub const ROAD_WIDTH: f64 = 0.76;

/// A place on the floor and a direction.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Pose {
    pub(crate) x: f64,
    pub(crate) y: f64,
    pub(crate) heading_rad: f64,
}

/// A pose with its sine and cosine worked out, for moving points in and out of its frame.
#[derive(Clone, Copy, Debug)]
pub struct Basis {
    origin: [f64; 2],
    sin: f64,
    cos: f64,
}

impl Pose {
    pub(crate) fn basis(self) -> Basis {
        // libm gives the same bits on every platform, and so the same pictures.
        let (sin, cos) = libm::sincos(self.heading_rad);
        Basis { origin: [self.x, self.y], sin, cos }
    }

    /// The pose that lies `ahead` and to the `left` of this one, turned left by `turn_rad`.
    pub fn moved(self, ahead: f64, left: f64, turn_rad: f64) -> Self {
        let [x, y] = self.basis().to_floor([ahead, left]);
        Self { x, y, heading_rad: self.heading_rad + turn_rad }
    }
}

impl Basis {
    /// From `[ahead, left]`.
    pub fn to_floor(self, [ahead, left]: [f64; 2]) -> [f64; 2] {
        [self.origin[0] + ahead * self.cos - left * self.sin, self.origin[1] + ahead * self.sin + left * self.cos]
    }

    /// To `[ahead, left]`.
    pub fn to_local(self, [x, y]: [f64; 2]) -> [f64; 2] {
        let (x, y) = (x - self.origin[0], y - self.origin[1]);
        [x * self.cos + y * self.sin, y * self.cos - x * self.sin]
    }
}

#[derive(Clone, Copy, Debug)]
struct Piece {
    start: Pose,
    entry: Basis,
    exit: Basis,
    /// How far along the track it starts.
    distance: f64,
    /// One over the radius.
    curvature: f64,
}

/// The pose `length` further along a line of constant curvature.
fn follow(start: Pose, curvature: f64, length: f64) -> Pose {
    if curvature == 0.0 {
        return start.moved(length, 0.0, 0.0);
    }
    let (sin, cos) = libm::sincos(curvature * length);
    start.moved(sin / curvature, (1.0 - cos) / curvature, curvature * length)
}

/// Where a point lies in relation to the centre line.
#[derive(Clone, Copy, Debug)]
pub struct Place {
    /// How far to the left of it.
    pub offset: f64,
    local: [f64; 2],
    distance: f64,
    curvature: f64,
}

impl Place {
    /// How far along it.
    pub fn along(&self) -> f64 {
        let ([ahead, left], curvature) = (self.local, self.curvature);
        self.distance
            + if curvature == 0.0 { ahead } else { libm::atan2(ahead * curvature, 1.0 - left * curvature) / curvature }
    }
}

/// A centre line of arcs.
#[derive(Clone, Debug)]
pub struct Track {
    pieces: Vec<Piece>,
}

impl Track {
    /// Joins `(length, curvature)` pieces from the origin. There must be at least one, each turning less than 180°.
    pub fn new(pieces: &[(f64, f64)]) -> Self {
        let (mut start, mut distance) = (Pose::default(), 0.0);
        let piece = |&(length, curvature): &(f64, f64)| {
            let end = follow(start, curvature, length);
            let piece = Piece { start, entry: start.basis(), exit: end.basis(), distance, curvature };
            (start, distance) = (end, distance + length);
            piece
        };
        Self { pieces: pieces.iter().map(piece).collect() }
    }

    /// The centre line, `distance` from its start.
    pub fn centre(&self, distance: f64) -> Pose {
        let piece = self.pieces.iter().rfind(|piece| piece.distance <= distance).unwrap_or(&self.pieces[0]);
        follow(piece.start, piece.curvature, distance - piece.distance)
    }

    /// `None` for a point that lies beside no piece.
    pub fn locate(&self, point: [f64; 2]) -> Option<Place> {
        let beside = |piece: &Piece| {
            let local @ [ahead, left] = piece.entry.to_local(point);
            if ahead < 0.0 || piece.exit.to_local(point)[0] > 0.0 {
                return None;
            }
            let Piece { curvature, distance, .. } = *piece;
            let offset = match curvature {
                0.0 => left,
                _ => (1.0 - ((ahead * curvature).powi(2) + (1.0 - left * curvature).powi(2)).sqrt()) / curvature,
            };
            Some(Place { offset, local, distance, curvature })
        };
        self.pieces.iter().filter_map(beside).min_by(|a, b| a.offset.abs().total_cmp(&b.offset.abs()))
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn locating_undoes_placing() {
        let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(0);
        for _ in 0..500 {
            let track =
                Track::new(&[(1.0, 0.0), (1.0, rng.random_range(-1.2..1.2)), (1.0, rng.random_range(-1.2..1.2))]);
            let (along, offset) = (rng.random_range(0.01..2.99), rng.random_range(-0.38..0.38));
            let point = track.centre(along).moved(0.0, offset, 0.0);
            let place = track.locate([point.x, point.y]).unwrap();
            assert!((place.along() - along).abs() < 1e-9 && (place.offset - offset).abs() < 1e-9);
        }
    }
}
