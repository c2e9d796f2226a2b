//! Adds one source's frames to a folder and its sheet.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::Path;

use rayon::prelude::*;
use twox_hash::XxHash3_64;

use super::{Content, Options, Shot, Tally, prepare};
use crate::frames::Sample;
use crate::frames::picture::Sketch;
use crate::frames::sheet::Sheet;
use crate::policy::Level;
use crate::{Error, Result, count, files, table};

/// The hexadecimal digits of its hash that end a frame's name.
const HASH_DIGITS: usize = 12;
/// It lists the hashes of the frames that an import has labelled. None is labelled twice, so a cleared label stays clear.
const GIVEN: &str = ".imported-labels";

/// A part of the source, if that is a recording.
type Episode = Option<String>;

pub(super) struct Folder<'a> {
    source: &'a Path,
    out: &'a Path,
    options: &'a Options,
    sheet: Sheet,
    /// The sheet's samples, by the hash in their names.
    known: HashMap<String, usize>,
    given: BTreeSet<String>,
    so_far: SoFar,
}

#[derive(Default)]
struct SoFar {
    /// For each of the source's episodes, a sample that an earlier import of it left in the sheet.
    begun: HashMap<Episode, usize>,
    /// For each of the source's episodes, its folder and its name in the sheet.
    homes: HashMap<Episode, (String, Episode)>,
    /// The last frame that was kept, with its episode and label.
    last: Option<(Sketch, Episode, Option<Level>)>,
    number: usize,
    new: Vec<Sample>,
    /// Labels for the sheet's samples that have none.
    filled: Vec<(usize, Option<Level>)>,
    /// The hashes of the frames that came with a label.
    labelled: Vec<String>,
    restored: usize,
    /// Why each frame that was left out could not be read.
    damaged: Vec<String>,
    tally: Tally,
}

fn hash(bytes: &[u8]) -> String {
    format!("{:016x}", XxHash3_64::oneshot(bytes))[..HASH_DIGITS].to_owned()
}

impl<'a> Folder<'a> {
    pub(super) fn open(source: &'a Path, out: &'a Path, options: &'a Options) -> Result<Self> {
        // A sheet that is made anew has lost its labels, and nobody cleared them.
        let given = Sheet::path_for(out)?.exists().then(|| files::read(&out.join(GIVEN), table::MAX_BYTES).ok());
        let sheet = Sheet::adopt(out)?;
        let hash_of =
            |sample: &Sample| Some(Path::new(&sample.image).file_stem()?.to_str()?.rsplit_once('-')?.1.to_owned());
        let known = sheet.samples.iter().enumerate().filter_map(|(at, sample)| Some((hash_of(sample)?, at))).collect();
        let given = files::text(&given.flatten().unwrap_or_default()).lines().map(String::from).collect();
        Ok(Self { source, out, options, sheet, known, given, so_far: SoFar::default() })
    }

    /// Where an earlier import put this episode, if it stopped short of the present frame.
    fn unfinished(&self, episode: &Episode) -> Option<(String, Episode)> {
        let begun = &self.sheet.samples[*self.so_far.begun.get(episode)?];
        let folder = begun.image.rsplit_once('/')?.0;
        let place = format!("{folder}/{:06}-", self.so_far.number);
        let is_free = !self.sheet.samples.iter().any(|sample| sample.image.starts_with(&place));
        is_free.then(|| (folder.into(), begun.episode.clone()))
    }

    /// Named after the source, and apart from every episode that is there.
    fn fresh(&self, episode: &Episode) -> (String, Episode) {
        let whole = files::resolve(self.source);
        let stem = if whole.is_dir() { files::name(&whole) } else { files::name(&whole.with_extension("")) };
        let part = episode.as_deref().unwrap_or_default();
        let name = if part.starts_with(&stem) { part.into() } else { format!("{stem}-{part}") };
        let words =
            name.split(|letter: char| !letter.is_alphanumeric() && letter != '_').filter(|word| !word.is_empty());
        let name: String = Vec::from_iter(words).join("-").chars().take(60).collect();
        let name = if name.is_empty() { "frames".into() } else { name };
        let listed = self.sheet.samples.iter().filter_map(|sample| sample.episode.as_ref());
        let taken: HashSet<&String> = listed.chain(self.so_far.homes.values().map(|home| &home.0)).collect();
        let free = files::numbered(&name).find(|name| !taken.contains(name)).unwrap_or(name.clone());
        (free.clone(), episode.as_ref().map(|_| free))
    }

    fn home(&mut self, episode: &Episode) -> (String, Episode) {
        if !self.so_far.homes.contains_key(episode) {
            let home = self.unfinished(episode).unwrap_or_else(|| self.fresh(episode));
            self.so_far.homes.insert(episode.clone(), home);
        }
        self.so_far.homes[episode].clone()
    }

    pub(super) fn take(&mut self, shots: Vec<Shot>) -> Result<()> {
        let hashed = |(bytes, extension, small): (Vec<u8>, _, _)| (hash(&bytes), bytes, extension, small);
        let prepared: Vec<_> =
            shots.par_iter().map(|shot| prepare(&shot.content, self.options.crop).map(hashed)).collect();
        // A chunk's files are written in any order, so an import that was stopped may have left only its later ones.
        for ((shot, prepared), number) in shots.iter().zip(&prepared).zip(self.so_far.number + 1..) {
            let at = prepared.as_ref().ok().and_then(|(hash, ..)| self.known.get(hash));
            let at = at.filter(|&&at| self.sheet.samples[at].image.contains(&format!("/{number:06}-")));
            self.so_far.begun.extend(at.map(|&at| (shot.episode.clone(), at)));
        }
        let mut due = Vec::new();
        for (Shot { content, label, episode, group, car_outputs }, prepared) in shots.into_iter().zip(prepared) {
            let so_far = &mut self.so_far;
            so_far.number += 1;
            let (hash, bytes, extension, small) = match prepared {
                Ok(prepared) => prepared,
                Err(problem) => {
                    so_far.damaged.push(match content {
                        Content::File(path) => format!("{}: {problem}", path.display()),
                        Content::Unreadable(_) => problem,
                        _ => format!("a picture {problem}"),
                    });
                    continue;
                }
            };
            let sketch = small.sketch();
            let is_like = |last: &(Sketch, _, _)| {
                episode.is_some() && (&last.1, last.2) == (&episode, label) && last.0.is_like(&sketch)
            };
            if self.options.thin && so_far.last.as_ref().is_some_and(is_like) {
                so_far.tally.thinned += 1;
                continue;
            }
            so_far.last = Some((sketch, episode.clone(), label));
            let is_first_label = label.is_some() && !self.given.contains(&hash);
            so_far.labelled.extend(is_first_label.then(|| hash.clone()));
            if let Some(&at) = self.known.get(&hash) {
                let sample = &self.sheet.samples[at];
                so_far.filled.extend((is_first_label && sample.steer.is_none()).then_some((at, label)));
                match Sheet::file_of(sample).filter(|file| !file.exists()) {
                    Some(file) => {
                        so_far.restored += 1;
                        due.push((file.to_owned(), bytes));
                    }
                    None => so_far.tally.known += 1,
                }
                continue;
            }
            if (so_far.new.len() + 1).is_power_of_two() {
                so_far.tally.sample = Some(small.to_image());
            }
            let (folder, episode) = self.home(&episode);
            let image = format!("{folder}/{:06}-{hash}.{extension}", self.so_far.number);
            due.push((self.out.join(&image), bytes));
            let bare = Sample::at(&image, self.out.join(&image));
            let group = group.unwrap_or(bare.group.clone());
            self.so_far.new.push(Sample { steer: label, episode, group, car_outputs, ..bare });
        }
        due.par_iter().try_for_each(|(path, bytes)| files::write(path, bytes))
    }

    /// Saves the sheet. `notes` are the source's own.
    pub(super) fn close(self, mut notes: Vec<String>) -> Result<Tally> {
        let SoFar { new, filled, labelled, restored, number, damaged, tally, .. } = self.so_far;
        let example = damaged.first().map_or("check that it is the right file, and whole", String::as_str);
        if number == damaged.len() {
            return Err(Error::input(self.source.display(), format!("holds no frame that can be read: {example}")));
        } else if !(new.is_empty() && filled.is_empty() || self.sheet.save(&filled, &new)?) {
            return Err(Error::input(
                Sheet::path_for(self.out)?.display(),
                "was changed meanwhile, and has been left as it is; import again",
            ));
        }
        if !labelled.is_empty() {
            let given = Vec::from_iter(self.given.into_iter().chain(labelled));
            files::write(&self.out.join(GIVEN), given.join("\n").as_bytes())?;
        }
        let frames = |number: usize| (number > 0).then(|| count(number, "frame"));
        notes.extend(
            frames(damaged.len()).map(|frames| format!("Left out {frames} that could not be read ({example}).")),
        );
        notes.extend(frames(filled.len()).map(|frames| format!("It gave a label to {frames} that had none.")));
        notes.extend(frames(restored).map(|frames| format!("It gave back {frames} whose picture was missing.")));
        let labelled = new.iter().filter(|sample| sample.steer.is_some()).count();
        Ok(Tally { added: new.len(), labelled, notes, ..tally })
    }
}
