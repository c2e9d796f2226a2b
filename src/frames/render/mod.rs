//! Draws what a camera sees from any pose on a flat track. It knows nothing of labels or scores.

mod camera;
mod look;
mod track;

use image::RgbImage;

pub use self::camera::Camera;
use self::camera::Ray;
use self::look::{Colour, mix, scale};
pub use self::look::{LOOKS, Look};
use self::track::Basis;
pub use self::track::{Pose, ROAD_WIDTH, Track};

const BORDER_WIDTH: f64 = 0.06;
const DASH_WIDTH: f64 = 0.028;
/// A dash and the gap after it.
const DASH_PERIOD: f64 = 0.1;
const KERB_PERIOD: f64 = 0.5;
/// Samples along each side of a pixel that an edge may cross.
const SUBSAMPLES: u32 = 4;

/// A track in a room.
#[derive(Clone, Debug)]
pub struct Scene {
    pub(crate) track: Track,
    pub(crate) look: Look,
    /// The middle of the rectangular room, and the direction of its walls and floor pattern.
    pub room: Pose,
    /// From the middle to the walls, along and across.
    pub room_half_size_m: [f64; 2],
    /// Where a light is reflected in the floor, if the look has glare.
    pub glare_at: [f64; 2],
}

#[derive(Clone, Copy, PartialEq)]
enum Surface {
    Road,
    Field,
    Paint(Colour),
    Backdrop(Colour),
}

struct Hit {
    surface: Surface,
    /// On the floor, in the room's frame.
    point: [f64; 2],
    /// How much floor a pixel covers there.
    footprint: f64,
    /// Whether the whole pixel is surely this surface.
    clear: bool,
}

struct View<'a> {
    scene: &'a Scene,
    height_m: f64,
    focal_length: f64,
    car: Basis,
    room: Basis,
    /// The camera, in the room's frame.
    eye: [f64; 2],
}

impl Scene {
    /// The picture from a camera at `pose`, which must be inside the room.
    pub fn render(&self, camera: &Camera, pose: Pose) -> RgbImage {
        let room = self.room.basis();
        let eye = room.to_local([pose.x, pose.y]);
        let view = View {
            scene: self,
            height_m: camera.height_m,
            focal_length: camera.focal_length(),
            car: pose.basis(),
            room,
            eye,
        };
        let ray = camera.rays();
        RgbImage::from_fn(camera.width, camera.height, |x, y| {
            let sample = |across: f64, down: f64| view.trace(ray(f64::from(x) + across, f64::from(y) + down));
            let middle = sample(0.5, 0.5);
            let mut colour = view.colour(&middle);
            if !middle.clear {
                // Above the floor there are no thin lines, so fewer samples do.
                let side = if ray(0.0, f64::from(y + 1)).up > 0.0 { SUBSAMPLES / 2 } else { SUBSAMPLES };
                let (plain, step) = (colour, 1.0 / f64::from(side));
                for at in 0..side * side {
                    let hit = sample((f64::from(at % side) + 0.5) * step, (f64::from(at / side) + 0.5) * step);
                    let seen = if hit.surface == middle.surface { plain } else { view.colour(&hit) };
                    colour = mix(colour, seen, 1.0 / f64::from(at + 1));
                }
            }
            image::Rgb([0, 1, 2].map(|channel| (colour[channel] * self.look.light[channel] + 0.5) as u8))
        })
    }
}

impl View<'_> {
    fn trace(&self, ray: Ray) -> Hit {
        let (look, half_size) = (&self.scene.look, self.scene.room_half_size_m);
        let to_floor = if ray.up < 0.0 { self.height_m / -ray.up } else { f64::INFINITY };
        let tip = self.room.to_local(self.car.to_floor([ray.ahead, ray.left]));
        let step = [tip[0] - self.eye[0], tip[1] - self.eye[1]];
        let to_walls = [0, 1].map(|axis| (half_size[axis].copysign(step[axis]) - self.eye[axis]) / step[axis]);
        let axis = usize::from(to_walls[1] < to_walls[0]);
        let reach = to_floor.min(to_walls[axis]);
        let point = [0, 1].map(|axis| self.eye[axis] + step[axis] * reach);
        if reach < to_floor {
            let wall = axis as i64 + 2 * i64::from(step[axis] > 0.0);
            let colour = look.backdrop.colour(wall, point[1 - axis], self.height_m + ray.up * reach);
            return Hit { surface: Surface::Backdrop(colour), point, footprint: 0.0, clear: false };
        }

        // The floor is seen at a slant, so a pixel is longer than it is wide.
        let footprint = reach * reach.max(self.height_m) / (self.height_m * self.focal_length);
        let place = self.scene.track.locate(self.room.to_floor(point));
        let offset = place.map_or(f64::INFINITY, |place| place.offset.abs());
        let first_half = |period: f64| place.is_some_and(|place| (place.along() / period * 2.0) as i64 % 2 == 0);
        let (outer, inner) = (ROAD_WIDTH / 2.0, ROAD_WIDTH / 2.0 - BORDER_WIDTH);
        let surface = match look.kerb {
            _ if offset > outer => Surface::Field,
            Some(kerb) if offset > inner + 0.01 && first_half(KERB_PERIOD) => Surface::Paint(kerb),
            _ if offset > inner => Surface::Paint(look.border),
            _ if offset < DASH_WIDTH / 2.0 && first_half(DASH_PERIOD) => Surface::Paint(look.dash),
            _ => Surface::Road,
        };
        let to_paint = (offset - DASH_WIDTH / 2.0).min((inner - offset).max(offset - outer));
        Hit { surface, point, footprint, clear: to_paint.min(to_walls[axis] - reach) > footprint }
    }

    fn colour(&self, hit: &Hit) -> Colour {
        let look = &self.scene.look;
        let colour = match hit.surface {
            Surface::Backdrop(colour) => return colour,
            Surface::Paint(colour) => colour,
            Surface::Road => look.road.colour(hit.point, hit.footprint),
            Surface::Field => look.field.colour(hit.point, hit.footprint),
        };
        if look.glare == 0.0 {
            return colour;
        }
        // A reflection stretches towards the viewer.
        let [seen, light] = [self.room.to_floor(hit.point), self.scene.glare_at].map(|point| self.car.to_local(point));
        let spread =
            ((seen[1] / seen[0] - light[1] / light[0]) / 0.2).powi(2) + ((1.0 - light[0] / seen[0]) / 0.9).powi(2);
        mix(colour, scale([1.0; 3], 255.0), look.glare / (1.0 + spread * spread))
    }
}
