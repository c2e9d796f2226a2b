use std::path::PathBuf;

use anyhow::{Result, bail};
use image::RgbImage;
use image::imageops::{FilterType, replace, resize};
use indicatif::{ProgressBar, ProgressStyle};

use super::terminal;
use super::values::within;
use crate::frames::{builtin, quoted};
use crate::import::{Options, Tally, import};
use crate::output::plot::{Anchor, Figure, INK};
use crate::output::png;
use crate::{count, files};

/// Turn a video, a bag, a tub or a labelling tool's export into frames and eval.csv
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  drceval import kitchen.mp4 hall.mov --out my-floor
  drceval import upright.mp4 --crop bottom --out my-floor
  drceval import deepracer-bag-20260101 --out venue")]
pub(super) struct Args {
    /// Videos, ROS 2 bags, Donkeycar tubs, Udacity logs, Label Studio, CVAT or Roboflow exports, or folders of pictures
    #[arg(required = true, value_name = "SOURCE")]
    sources: Vec<PathBuf>,
    /// The folder of frames, which is added to
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Which part of a picture that is not 4:3 to keep: top, bottom, left, right, centre, a number from 0 (top or left)
    /// to 1, or none to squeeze in all of it
    #[arg(long, value_name = "PLACE", default_value = "centre", value_parser = crop)]
    crop: Crop,
    /// Keep frames that hardly differ from the one before
    #[arg(long)]
    keep_all: bool,
    /// The bag's topic to read [default: the car's inference results, or its one topic of pictures]
    #[arg(long, value_name = "NAME")]
    topic: Option<String>,
}

#[derive(Clone)]
struct Crop(Option<f64>);

fn crop(text: &str) -> Result<Crop, String> {
    Ok(Crop(match text.to_lowercase().as_str() {
        "none" => None,
        "top" | "left" => Some(0.0),
        "centre" | "center" => Some(0.5),
        "bottom" | "right" => Some(1.0),
        number => {
            Some(within(0.0..=1.0)(number).map_err(|advice| advice + ", or top, bottom, left, right, centre or none")?)
        }
    }))
}

/// One of the frames beside one of the simulator's.
fn comparison(frame: &RgbImage) -> RgbImage {
    let mut figure = Figure::new(688.0, 312.0);
    figure.text([16.0, 20.0], "Yours", 17.0, INK, Anchor::Start);
    figure.text([352.0, 20.0], "The simulator's", 17.0, INK, Anchor::Start);
    figure.text(
        [16.0, 296.0],
        "The horizon should lie a quarter of the way down. --crop moves the picture.",
        15.0,
        INK,
        Anchor::Start,
    );
    let mut sheet = figure.image();
    for (left, picture) in [(16, frame), (352, &builtin::render(1))] {
        replace(&mut sheet, &resize(picture, 320, 240, FilterType::Triangle), left, 38);
    }
    sheet
}

pub(super) fn run(args: Args) -> Result<()> {
    let options = Options { crop: args.crop.0, thin: !args.keep_all, topic: args.topic };
    let (mut failures, mut shown) = (0, None);
    for source in &args.sources {
        let bar = ProgressBar::new_spinner().with_style(ProgressStyle::with_template("{spinner} {pos} frames read")?);
        let imported = import(source, &args.out, &options, &|frames| bar.inc(frames as u64));
        bar.finish_and_clear();
        let Ok(Tally { added, labelled, thinned, known, notes, sample }) = imported.map_err(terminal::error) else {
            failures += 1;
            continue;
        };
        notes.iter().for_each(|note| terminal::note(format_args!("{}: {note}", source.display())));
        let mut line = format!("{}: added {}, {labelled} of them labelled.", source.display(), count(added, "frame"));
        line.extend(
            (thinned > 0).then(|| format!(" Left out {}; --keep-all keeps them.", count(thinned, "near-duplicate"))),
        );
        line.extend((known > 0).then(|| format!(" {known} were there already.")));
        terminal::paragraphs(&[line])?;
        shown = sample.or(shown);
    }
    let sample = args.out.join("sample.png");
    if let Some(frame) = shown.filter(|_| !sample.exists() || files::is_our_picture(&sample)) {
        files::write(&sample, &png(&comparison(&frame)))?;
        terminal::print(format_args!("A sample beside the simulator's view: {}", sample.display()))?;
    }
    if failures > 0 {
        bail!("{failures} of {} could not be imported", count(args.sources.len(), "source"));
    }
    terminal::print(format_args!("Label or review them with: drceval label {}", quoted(&args.out)))
}
