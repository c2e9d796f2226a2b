use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use rayon::prelude::*;

use super::race_options::{CarName, WorldsOption};
use super::terminal;
use crate::frames::{Origin, builtin, track};
use crate::output::frame_png;
use crate::policy::{Axis, Level};
use crate::sim::render::Renderer;
use crate::sim::vehicle::Car;
use crate::table::text_cell;
use crate::{count, files};

/// Write the built-in frames or a track's as PNG files, with eval.csv
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  drceval frames --out frames
  drceval frames --track reinvent_base --out base
  drceval frames --track bean --poses poses.csv --out views")]
pub(super) struct Args {
    /// The folder to write
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Write only the first N frames of each look, or of the track
    #[arg(long, value_name = "N", default_value_t = builtin::FRAMES_PER_LOOK as u64, conflicts_with = "poses",
          value_parser = clap::value_parser!(u64).range(1..=builtin::FRAMES_PER_LOOK as u64))]
    per_look: u64,
    /// A built-in track, an official world, or a route .npy
    #[arg(long, value_name = "NAME")]
    track: Option<String>,
    #[command(flatten)]
    worlds: WorldsOption,
    /// Whose simulator's lighting to use [default: classic]
    #[arg(long, value_enum, requires = "track")]
    car: Option<CarName>,
    /// Draw one PNG for each row of image,x,y,yaw_deg, and perhaps cam_z and cam_pitch_deg
    #[arg(long, value_name = "CSV", requires = "track")]
    poses: Option<PathBuf>,
    /// Also draw the boxes and bots in rows of image,model,x,y,yaw_deg
    #[arg(long, value_name = "CSV", requires = "poses")]
    objects: Option<PathBuf>,
}

/// A picture's path within the folder, its label and group, and the picture as a PNG.
type Frame = (String, Option<Level>, String, Vec<u8>);

pub(super) fn run(args: Args) -> Result<()> {
    let (frames, what): (Vec<Frame>, _) = match &args.track {
        None => {
            let frame = |sample: crate::frames::Sample| match sample.origin {
                Origin::Builtin(index) => {
                    Some((sample.image, sample.steer, sample.group, frame_png(&builtin::render(index))))
                }
                Origin::File(_) => None,
            };
            let frames = builtin::labels(args.per_look as usize).samples.into_par_iter().filter_map(frame);
            (frames.collect(), format!("set version {}", builtin::VERSION))
        }
        Some(name) => {
            let catalogue = args.worlds.catalogue()?;
            let track = catalogue.find(name)?;
            let (world, _) = track.load(args.car.map_or(Car::Classic, Car::from).generation())?;
            let mut shots = match &args.poses {
                Some(poses) => track::read_poses(poses, &world)?,
                None => track::labelled(&world, args.per_look as usize),
            };
            if let Some(objects) = &args.objects {
                track::read_objects(objects, &mut shots)?;
            }
            let kinds = crate::distinct(shots.iter().flat_map(|shot| &shot.things).map(|thing| thing.kind));
            let (props, _) = catalogue.props(&kinds, &track, &world)?;
            let frame = |renderer: &mut Renderer, shot: track::Shot| {
                let props = props.placed(&shot.things);
                let picture = frame_png(&renderer.draw(&world.stage, &props, &shot.camera, shot.pose).image());
                (shot.image, shot.label, track.name.clone(), picture)
            };
            (shots.into_par_iter().map_init(Renderer::default, frame).collect(), track.name.clone())
        }
    };
    let written = count(frames.len(), "frame");
    let (out, labelled) = (&args.out, args.poses.is_none());
    write(out, frames, labelled)?;
    match labelled {
        true => terminal::print(format_args!(
            "Wrote {written} of {what}, labelled by geometry: {}",
            out.join("eval.csv").display()
        )),
        false => terminal::print(format_args!("Wrote {written} of {what} to {}", out.display())),
    }
}

/// It never replaces a file that differs.
fn write(folder: &Path, frames: Vec<Frame>, labelled: bool) -> Result<()> {
    let mut table = csv::Writer::from_writer(Vec::new());
    table.write_record(["image", "label", "group"])?;
    let mut contents = Vec::new();
    for (image, label, group, png) in frames {
        table.write_record([image.as_str(), label.map_or("", |level| Axis::Steer.name(level)), &text_cell(&group)])?;
        contents.push((folder.join(image), png));
    }
    if labelled {
        contents.push((folder.join("eval.csv"), table.into_inner()?));
    }
    if let Some((path, _)) = contents.iter().rfind(|(path, bytes)| std::fs::read(path).is_ok_and(|old| old != *bytes)) {
        bail!("{}: already exists with other contents, which would be lost; choose a new folder", path.display());
    }
    Ok(contents.iter().try_for_each(|(path, bytes)| files::write(path, bytes))?)
}
