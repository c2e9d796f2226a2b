//! Frames of any track: at random poses and labelled by geometry, or at poses that the user lists.

use std::collections::{HashMap, HashSet};
use std::path::{Component, Path};

use glam::DVec2;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::pursuit;
use crate::error::Problem;
use crate::policy::Level;
use crate::sim::camera::Camera;
use crate::sim::traffic::{Kind, MOST_OBJECTS, Thing};
use crate::sim::vehicle::Body;
use crate::sim::{Pose, World};
use crate::table::{Line, Table};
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
    pub things: Vec<Thing>,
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
            things: Vec::new(),
        })
    };
    (0..count).filter_map(shot).collect()
}

/// Reads a CSV with `image`, `x`, `y` and `yaw_deg`, and perhaps `cam_z` and `cam_pitch_deg`.
pub(crate) fn read_poses(path: &Path, world: &World) -> Result<Vec<Shot>> {
    poses(&Table::read_text(path)?, Body::default().camera(world.floor_m))
        .map_err(|problem| Error::input(path.display(), problem))
}

/// The table in `text` that has these columns.
fn table_with(text: &str, needed: &[&str]) -> Result<Table, Problem> {
    let table = Table::find(text, |line| needed.iter().all(|name| !line.columns(&[name]).is_empty()))?;
    table.ok_or_else(|| format!("needs the columns {}", needed.join(", ")))
}

fn cell<'a>(table: &Table, line: &'a Line, name: &str) -> Result<&'a str, Problem> {
    Ok(line.cell(table.rows[0].column(&[name])?.unwrap_or_default()))
}

fn optional(table: &Table, line: &Line, name: &str) -> Result<Option<f64>, Problem> {
    table.rows[0].column(&[name])?.map_or(Ok(None), |column| table.number(line, column))
}

fn image_and_pose(table: &Table, line: &Line) -> Result<(String, Pose), Problem> {
    let number = |name: &str| {
        optional(table, line, name)?.ok_or_else(|| format!("line {} has no {name}; fill it in", line.line))
    };
    let pose = Pose { at: DVec2::new(number("x")?, number("y")?), heading_rad: number("yaw_deg")?.to_radians() };
    Ok((cell(table, line, "image")?.replace('\\', "/"), pose))
}

/// Adds to `shots` the objects in a CSV with `image`, `model`, `x`, `y` and `yaw_deg`. It may also list other images.
pub(crate) fn read_objects(path: &Path, shots: &mut [Shot]) -> Result<()> {
    objects(&Table::read_text(path)?, shots).map_err(|problem| Error::input(path.display(), problem))
}

fn objects(text: &str, shots: &mut [Shot]) -> Result<(), Problem> {
    let table = table_with(text, &["image", "model", "x", "y", "yaw_deg"])?;
    let plain = |image: &str| image.trim_start_matches("./").to_lowercase();
    let mut things: HashMap<String, Vec<Thing>> = HashMap::new();
    for line in table.body() {
        let ((image, pose), model) = (image_and_pose(&table, line)?, cell(&table, line, "model")?);
        let kind = Kind::try_from(model.to_owned())
            .map_err(|advice| format!("line {}: `{model}` is not a model; {advice}", line.line))?;
        let in_image = things.entry(plain(&image)).or_default();
        in_image.push(Thing { kind, pose, drives: false });
        if in_image.len() > MOST_OBJECTS as usize {
            return Err(format!("has more than {MOST_OBJECTS} objects for `{image}`; use fewer"));
        }
    }
    for shot in &mut *shots {
        shot.things = things.get(&plain(&shot.image)).cloned().unwrap_or_default();
    }
    if !things.is_empty() && shots.iter().all(|shot| shot.things.is_empty()) {
        return Err("names none of the images that the poses have; spell them alike in both files".into());
    }
    Ok(())
}

fn poses(text: &str, usual: Camera) -> Result<Vec<Shot>, Problem> {
    let table = table_with(text, &["image", "x", "y", "yaw_deg"])?;
    let (mut shots, mut names) = (Vec::<Shot>::new(), HashSet::new());
    for line in table.body() {
        let (image, pose) = image_and_pose(&table, line)?;
        let is_inside =
            Path::new(&image).components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
        if !is_inside || !files::has_extension(&image, &["png"]) || !names.insert(image.clone()) {
            return Err(format!(
                "line {}: `{image}` must be a new .png name inside the folder that is written",
                line.line
            ));
        }
        let camera = Camera {
            height_m: optional(&table, line, "cam_z")?.unwrap_or(usual.height_m),
            pitch_down_deg: optional(&table, line, "cam_pitch_deg")?.unwrap_or(usual.pitch_down_deg),
            ..usual
        };
        shots.push(Shot { image, camera, pose, label: None, things: Vec::new() });
        if shots.len() > MAX_POSES {
            return Err(format!("has more than {MAX_POSES} poses; use fewer at a time"));
        }
    }
    if shots.is_empty() { Err("has a header but no poses".into()) } else { Ok(shots) }
}
