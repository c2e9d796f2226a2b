//! Frames of any track: at random poses and labelled by geometry, or at poses that the user lists.

use std::path::{Component, Path};

use glam::DVec2;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::pursuit;
use crate::error::Problem;
use crate::policy::Level;
use crate::sim::camera::Camera;
use crate::sim::vehicle::Body;
use crate::sim::{Pose, World};
use crate::table::Table;
use crate::{Error, Result, files};

const MAX_POSES: usize = 20_000;
/// On a straight track, some directions are rare.
const ATTEMPTS: usize = 2000;

/// A picture to be taken.
pub(crate) struct Shot {
    /// Its path within the folder.
    pub image: String,
    pub camera: Camera,
    pub pose: Pose,
    pub label: Option<Level>,
}

/// As many of each direction, taken both ways round.
pub(crate) fn labelled(world: &World, count: usize) -> Vec<Shot> {
    let routes = [world.route.clone(), world.route.reversed()];
    let shot = |number: usize| {
        let (route, wanted) = (&routes[number / 3 % 2], Level::ALL[number % 3]);
        let mut rng = ChaCha8Rng::seed_from_u64(number as u64);
        let reach = route.centre.length() - if route.closed { 0.0 } else { 1.0 };
        let pose = (0..ATTEMPTS).find_map(|_| {
            let along = rng.random_range(0.0..reach);
            let pose = pursuit::stray(route, along, &mut rng);
            (pursuit::direction(route, along, pose) == Some(wanted)).then_some(pose)
        })?;
        Some(Shot {
            image: format!("{number:04}.png"),
            camera: Body::default().camera(world.floor_m),
            pose,
            label: Some(wanted),
        })
    };
    (0..count).filter_map(shot).collect()
}

/// Reads a CSV with `image`, `x`, `y` and `yaw_deg`, and perhaps `cam_z` and `cam_pitch_deg`.
pub(crate) fn read_poses(path: &Path, world: &World) -> Result<Vec<Shot>> {
    poses(&Table::read_text(path)?, Body::default().camera(world.floor_m))
        .map_err(|problem| Error::input(path.display(), problem))
}

fn poses(text: &str, usual: Camera) -> Result<Vec<Shot>, Problem> {
    let needed = ["image", "x", "y", "yaw_deg"];
    let table = Table::find(text, |line| needed.iter().all(|name| !line.columns(&[name]).is_empty()))?
        .ok_or("needs the columns image, x, y and yaw_deg")?;
    let (header, mut shots) = (&table.rows[0], Vec::<Shot>::new());
    let mut names = std::collections::HashSet::new();
    for line in table.body() {
        let optional = |name: &str| header.column(&[name])?.map_or(Ok(None), |column| table.number(line, column));
        let number =
            |name: &str| optional(name)?.ok_or_else(|| format!("line {} has no {name}; fill it in", line.line));
        let image = line.cell(header.column(&["image"])?.unwrap_or_default()).replace('\\', "/");
        let is_inside =
            Path::new(&image).components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
        if !is_inside || !files::has_extension(&image, &["png"]) || !names.insert(image.clone()) {
            return Err(format!(
                "line {}: `{image}` must be a new .png name inside the folder that is written",
                line.line
            ));
        }
        let camera = Camera {
            height_m: optional("cam_z")?.unwrap_or(usual.height_m),
            pitch_down_deg: optional("cam_pitch_deg")?.unwrap_or(usual.pitch_down_deg),
            ..usual
        };
        let pose = Pose { at: DVec2::new(number("x")?, number("y")?), heading_rad: number("yaw_deg")?.to_radians() };
        shots.push(Shot { image, camera, pose, label: None });
        if shots.len() > MAX_POSES {
            return Err(format!("has more than {MAX_POSES} poses; use fewer at a time"));
        }
    }
    if shots.is_empty() { Err("has a header but no poses".into()) } else { Ok(shots) }
}
