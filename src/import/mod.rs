//! Turns recordings and other tools' datasets into a folder of frames with an `eval.csv`.
//!
//! A frame's file is named by its contents, so importing again adds only what is new and replaces nothing.

mod bag;
mod messages;
mod video;

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use image::RgbImage;
use rayon::prelude::*;
use twox_hash::XxHash3_64;

use crate::error::Problem;
use crate::frames::picture::{self, Sketch};
use crate::frames::recordings::{bag_parts, is_video};
use crate::frames::sheet::Sheet;
use crate::frames::{Labels, Picture, Sample};
use crate::policy::{CameraFormat, Level};
use crate::{Error, Result, files};

const SIZE: [usize; 2] = [CameraFormat::CAMERA.width, CameraFormat::CAMERA.height];
/// How many frames are prepared together.
const CHUNK: usize = 32;
/// A picture of the right shape and at most this wide is copied as it is.
const COPIED_WITHIN: u32 = 320;
/// The hexadecimal digits of its hash that end a frame's name.
const HASH_DIGITS: usize = 12;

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
    };
    let mut image = if let Content::Pixels(image) = content { image.clone() } else { picture::decode(&encoded)? };
    let (width, height) = image.dimensions();
    let is_fit = !encoded.is_empty() && width * 3 == height * 4 && width <= COPIED_WITHIN;
    if let Some(place) = crop {
        let (kept_width, kept_height) = (width.min(height * 4 / 3), height.min(width * 3 / 4).max(1));
        let [left, top] =
            [width - kept_width, height - kept_height].map(|spare| (f64::from(spare) * place).round() as u32);
        image = image::imageops::crop_imm(&image, left, top, kept_width, kept_height).to_image();
    }
    let small = Picture::resized(&image, SIZE[0], SIZE[1]);
    Ok(match is_fit {
        true if encoded.starts_with(b"\x89PNG") => (encoded, "png", small),
        true => (encoded, "jpg", small),
        false => (crate::output::frame_png(&small.to_image()), "png", small),
    })
}

/// Takes one source into a folder.
struct Import<'a> {
    source: &'a Path,
    out: &'a Path,
    options: &'a Options,
    sheet: Sheet,
    /// The sheet's samples, by the hash in their names.
    known: HashMap<String, usize>,
    /// The folder for each of the source's episodes.
    folders: HashMap<Option<String>, String>,
    /// The last frame that was kept, with its episode and label.
    last: Option<(Sketch, Option<String>, Option<Level>)>,
    number: usize,
    new: Vec<Sample>,
    /// Labels for the sheet's samples that have none.
    filled: Vec<(usize, Option<Level>)>,
    /// Why each frame that was left out could not be read.
    damaged: Vec<String>,
    tally: Tally,
}

impl Import<'_> {
    /// Named after the source, and apart from every episode that is there.
    fn folder(&mut self, episode: &Option<String>) -> String {
        if !self.folders.contains_key(episode) {
            let whole = files::resolve(self.source);
            let stem = if whole.is_dir() { files::name(&whole) } else { files::name(&whole.with_extension("")) };
            let part = episode.as_deref().unwrap_or_default();
            let name = if part.starts_with(&stem) { part.into() } else { format!("{stem}-{part}") };
            let words =
                name.split(|letter: char| !letter.is_alphanumeric() && letter != '_').filter(|word| !word.is_empty());
            let name: String = Vec::from_iter(words).join("-").chars().take(60).collect();
            let name = if name.is_empty() { "frames".into() } else { name };
            let listed = self.sheet.samples.iter().filter_map(|sample| sample.episode.as_ref());
            let taken: HashSet<&String> = listed.chain(self.folders.values()).collect();
            let free = files::numbered(&name).find(|name| !taken.contains(name));
            self.folders.insert(episode.clone(), free.unwrap_or(name));
        }
        self.folders[episode].clone()
    }

    fn take(&mut self, shots: Vec<Shot>) -> Result<()> {
        let prepared: Vec<_> = shots.par_iter().map(|shot| prepare(&shot.content, self.options.crop)).collect();
        let mut due = Vec::new();
        for (Shot { content, label, episode, group, car_outputs }, prepared) in shots.into_iter().zip(prepared) {
            self.number += 1;
            let (bytes, extension, small) = match (prepared, content) {
                (Ok(prepared), _) => prepared,
                (Err(problem), content) => {
                    self.damaged.push(match content {
                        Content::File(path) => format!("{}: {problem}", path.display()),
                        _ => "it is not a JPEG, a PNG, or raw RGB, BGR or grey".into(),
                    });
                    continue;
                }
            };
            let sketch = small.sketch();
            let is_like = |last: &(Sketch, _, _)| {
                episode.is_some() && (&last.1, last.2) == (&episode, label) && last.0.is_like(&sketch)
            };
            if self.options.thin && self.last.as_ref().is_some_and(is_like) {
                self.tally.thinned += 1;
                continue;
            }
            self.last = Some((sketch, episode.clone(), label));
            let hash = format!("{:016x}", XxHash3_64::oneshot(&bytes))[..HASH_DIGITS].to_owned();
            if let Some(&at) = self.known.get(&hash) {
                self.tally.known += 1;
                self.filled.extend((label.is_some() && self.sheet.samples[at].steer.is_none()).then_some((at, label)));
                continue;
            }
            if (self.new.len() + 1).is_power_of_two() {
                self.tally.sample = Some(small.to_image());
            }
            let folder = self.folder(&episode);
            let image = format!("{folder}/{:06}-{hash}.{extension}", self.number);
            due.push((self.out.join(&image), bytes));
            let bare = Sample::at(&image, self.out.join(&image));
            let group = group.unwrap_or(bare.group.clone());
            self.new.push(Sample { steer: label, episode: episode.map(|_| folder), group, car_outputs, ..bare });
        }
        due.par_iter().try_for_each(|(path, bytes)| files::write(path, bytes))
    }
}

/// Gives each of a source's frames to `sink`, and returns what there is to say about it.
fn read(source: &Path, options: &Options, sink: Sink) -> Result<Vec<String>> {
    let parts = bag_parts(source);
    if !parts.is_empty() {
        return bag::read(source, &parts, options.topic.as_deref(), sink);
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
    let sheet = Sheet::adopt(out)?;
    let hash_of =
        |sample: &Sample| Some(Path::new(&sample.image).file_stem()?.to_str()?.rsplit_once('-')?.1.to_owned());
    let known = sheet.samples.iter().enumerate().filter_map(|(at, sample)| Some((hash_of(sample)?, at))).collect();
    let (folders, new, filled, damaged, tally) = Default::default();
    let mut import =
        Import { source, out, options, sheet, known, folders, last: None, number: 0, new, filled, damaged, tally };
    let mut waiting = Vec::new();
    let notes = read(source, options, &mut |shot| {
        waiting.push(shot);
        progress(1);
        if waiting.len() < CHUNK { Ok(()) } else { import.take(std::mem::take(&mut waiting)) }
    })?;
    import.take(waiting)?;

    let Import { sheet, new, filled, number, damaged, mut tally, .. } = import;
    let example = damaged.first().map(|problem| format!(" ({problem})")).unwrap_or_default();
    if number == damaged.len() {
        let problem = format!("holds no frame that can be read{example}; check that it is the right file, and whole");
        return Err(Error::input(source.display(), problem));
    } else if !(new.is_empty() && filled.is_empty() || sheet.save(&filled, &new)?) {
        return Err(Error::input(
            Sheet::path_for(out)?.display(),
            "was changed meanwhile, and has been left as it is; import again",
        ));
    }
    tally.notes = notes;
    let frames = |number: usize| (number > 0).then(|| crate::count(number, "frame"));
    tally
        .notes
        .extend(frames(damaged.len()).map(|frames| format!("Left out {frames} that could not be read{example}.")));
    tally.notes.extend(frames(filled.len()).map(|frames| format!("It gave a label to {frames} that had none.")));
    Ok(Tally { added: new.len(), labelled: new.iter().filter(|sample| sample.steer.is_some()).count(), ..tally })
}
