//! Turns recordings and other tools' datasets into a folder of frames with an `eval.csv`.
//!
//! A frame's file is named by its contents, so importing again adds only what is new and replaces nothing.

mod bag;
mod folder;
mod hdr;
mod messages;
mod video;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use image::RgbImage;

use self::folder::Folder;
use crate::error::Problem;
use crate::frames::picture;
use crate::frames::recordings::{bags, is_ros1_bag, is_video};
use crate::frames::sheet::Sheet;
use crate::frames::{Labels, Picture, Sample};
use crate::policy::{CameraFormat, Level};
use crate::{Error, Result, files};

const SIZE: [usize; 2] = [CameraFormat::CAMERA.width, CameraFormat::CAMERA.height];
/// How many frames are prepared together, unless they are large.
const CHUNK: usize = 32;
const CHUNK_BYTES: usize = 128 << 20;
/// A picture of the right shape and at most this wide is copied as it is.
const COPIED_WITHIN: u32 = 320;

#[derive(Clone, Debug)]
pub(crate) struct Options {
    /// Where the 4:3 crop lies, from 0 at the top or left to 1. `None` squeezes the whole picture.
    pub crop: Option<f64>,
    pub thin: bool,
    /// The topic to read from a bag.
    pub topic: Option<String>,
}

enum Content {
    Pixels(RgbImage),
    Encoded(Vec<u8>),
    File(PathBuf),
    Unreadable(Problem),
}

impl Content {
    /// That it holds in memory.
    fn bytes(&self) -> usize {
        match self {
            Self::Pixels(image) => image.len(),
            Self::Encoded(bytes) => bytes.len(),
            Self::File(_) | Self::Unreadable(_) => 0,
        }
    }
}

/// One frame as its source gives it.
struct Shot {
    content: Content,
    label: Option<Level>,
    /// The part of the source that it is from, if that is a recording.
    episode: Option<String>,
    /// If its source gives it one.
    group: Option<String>,
    car_outputs: Vec<f32>,
}

impl Shot {
    fn recorded(content: Content, car_outputs: Vec<f32>) -> Self {
        Self { content, label: None, episode: Some(String::new()), group: None, car_outputs }
    }
}

/// Takes each of a source's frames in turn.
type Sink<'a> = &'a mut dyn FnMut(Shot) -> Result<()>;

/// What one source gave.
#[derive(Default)]
pub(crate) struct Tally {
    pub added: usize,
    pub labelled: usize,
    pub thinned: usize,
    /// Those that the folder had already.
    pub known: usize,
    pub notes: Vec<String>,
    /// One of the frames.
    pub sample: Option<RgbImage>,
}

/// A frame's file, and its picture at the camera's size.
fn prepare(content: &Content, crop: Option<f64>) -> Result<(Vec<u8>, &'static str, Picture), Problem> {
    let encoded = match content {
        Content::File(path) => picture::read_file(path)?,
        Content::Encoded(bytes) => bytes.clone(),
        Content::Pixels(_) => Vec::new(),
        Content::Unreadable(problem) => return Err(problem.clone()),
    };
    let mut image = if let Content::Pixels(image) = content {
        Cow::Borrowed(image)
    } else {
        Cow::Owned(picture::decode(&encoded)?)
    };
    let (width, height) = image.dimensions();
    let is_fit = !encoded.is_empty() && width * 3 == height * 4 && width <= COPIED_WITHIN;
    if let Some(place) = crop {
        let (kept_width, kept_height) = (width.min(height * 4 / 3), height.min(width * 3 / 4).max(1));
        let [left, top] =
            [width - kept_width, height - kept_height].map(|spare| (f64::from(spare) * place).round() as u32);
        image = Cow::Owned(image::imageops::crop_imm(&*image, left, top, kept_width, kept_height).to_image());
    }
    let small = Picture::resized(&image, SIZE[0], SIZE[1]);
    Ok(match is_fit {
        true if encoded.starts_with(b"\x89PNG") => (encoded, "png", small),
        true => (encoded, "jpg", small),
        false => (crate::output::frame_png(&small.to_image()), "png", small),
    })
}

/// A folder that has no frames of its own may hold a folder for each bag.
fn bags_in(source: &Path) -> BTreeMap<String, Vec<PathBuf>> {
    let own = bags(source);
    let of_folder = |folder: PathBuf| {
        let within = files::name(&folder);
        bags(&folder)
            .into_iter()
            .map(move |(name, parts)| (if name == within { name } else { format!("{within}-{name}") }, parts))
    };
    let below =
        BTreeMap::from_iter(files::children(source).into_iter().filter(|child| child.is_dir()).flat_map(of_folder));
    if own.is_empty() && !below.is_empty() && Labels::read(source).is_err() { below } else { own }
}

/// Gives each of a source's frames to `sink`, and returns what there is to say about it.
fn read(source: &Path, options: &Options, sink: Sink) -> Result<Vec<String>> {
    let bags = bags_in(source);
    if !bags.is_empty() {
        let mut notes = Vec::new();
        for (name, parts) in &bags {
            let (episode, place) = if bags.len() > 1 { (name.as_str(), parts[0].as_path()) } else { ("", source) };
            let mut sink = |shot| sink(Shot { episode: Some(episode.into()), ..shot });
            notes.extend(bag::read(place, parts, options.topic.as_deref(), &mut sink)?);
        }
        notes.dedup();
        return Ok(notes);
    } else if is_ros1_bag(source) {
        let command = format!("rosbags-convert --src {} --dst converted", crate::frames::quoted(source));
        let problem = format!("is a ROS 1 bag; run `pip install rosbags` and `{command}`, and import that folder");
        return Err(Error::input(source.display(), problem));
    } else if is_video(source) {
        return video::read(source, options.crop, sink);
    } else if crate::frames::is_image(source) {
        return sink(Shot { episode: None, ..Shot::recorded(Content::File(source.into()), Vec::new()) })
            .map(|()| Vec::new());
    }
    let Labels { samples, mut notes, .. } = Labels::read(source)?;
    if samples.iter().any(|sample| sample.accelerate.is_some()) {
        notes.push("Its `accelerate` labels are not imported. To use them, give it as --labels.".into());
    }
    for sample in samples {
        let file = Sheet::file_of(&sample).unwrap_or(source).to_owned();
        let group = Some(sample.group).filter(|group| *group != Sample::at("", file.clone()).group);
        let (label, episode, car_outputs) = (sample.steer, sample.episode, sample.car_outputs);
        sink(Shot { content: Content::File(file), label, episode, group, car_outputs })?;
    }
    Ok(notes)
}

/// Adds `source` to the folder `out`. `progress` hears how many more frames have been read.
pub(crate) fn import(source: &Path, out: &Path, options: &Options, progress: &dyn Fn(usize)) -> Result<Tally> {
    if source.is_dir() && files::resolve(out).starts_with(files::resolve(source)) {
        return Err(Error::input(
            out.display(),
            "is in the folder being imported; choose a place outside it, or run drceval label on that folder",
        ));
    }
    let (mut folder, mut waiting, mut bytes) = (Folder::open(source, out, options)?, Vec::new(), 0);
    let notes = read(source, options, &mut |shot| {
        bytes += shot.content.bytes();
        waiting.push(shot);
        progress(1);
        if waiting.len() < CHUNK && bytes < CHUNK_BYTES {
            return Ok(());
        }
        bytes = 0;
        folder.take(std::mem::take(&mut waiting))
    })?;
    folder.take(waiting)?;
    folder.close(notes)
}
