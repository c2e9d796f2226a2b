//! A CSV of labels that is edited in place. Only the rows that change are written anew, so the user's other columns,
//! title, separator and line endings stay as they were.

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};

use super::labels::{self, CAR_OUTPUTS, Layout};
use super::{Labels, Origin, Sample, folder, is_image};
use crate::files::{self, Draft, Durability};
use crate::policy::{Axis, Level};
use crate::table::text_cell;
use crate::table::{self, Table};
use crate::{Error, Result};

const HEADER: [&str; 4] = ["image", "label", "group", "episode"];

pub(crate) struct Sheet {
    path: PathBuf,
    /// As the file held them. Empty if there is no file yet.
    bytes: Vec<u8>,
    text: String,
    layout: Option<Layout>,
    pub samples: Vec<Sample>,
}

/// What changes at one row.
#[derive(Default)]
struct Edit<'a> {
    /// Columns, and their new contents.
    cells: Vec<(usize, &'a str)>,
    /// Rows to put before it.
    above: String,
}

impl Sheet {
    /// Where a folder's labels are, or would be. A CSV stands for itself.
    pub(crate) fn path_for(place: &Path) -> Result<PathBuf> {
        Ok(if place.is_file() { place.into() } else { folder::table_in(place)?.unwrap_or(place.join("eval.csv")) })
    }

    /// The sheet for `place`. If it has none yet, one is written that lists its frames, so that none is hidden.
    pub(crate) fn adopt(place: &Path) -> Result<Self> {
        let (path, walk) = (Self::path_for(place)?, walkdir::WalkDir::new(place).into_iter().flatten());
        if !path.exists()
            && walk.into_iter().any(|entry| is_image(entry.path()) && !files::is_our_picture(entry.path()))
        {
            Self::open(&path)?.save(&[], &Labels::read(place)?.samples)?;
        }
        Self::open(&path)
    }

    pub(crate) fn open(path: &Path) -> Result<Self> {
        let mut sheet =
            Self { path: path.into(), bytes: Vec::new(), text: String::new(), layout: None, samples: Vec::new() };
        if path.exists() {
            sheet.bytes = files::read(path, table::MAX_BYTES)?;
            if str::from_utf8(&sheet.bytes).is_err() {
                return Err(Error::input(
                    path.display(),
                    "is not UTF-8, and would be spoilt by an edit; save it as \"CSV UTF-8\"",
                ));
            }
            sheet.text = Table::text_of(path, &sheet.bytes)?;
            let (labels, layout) = labels::read_text(path, &sheet.text)?;
            (sheet.samples, sheet.layout) = (labels.samples, Some(layout));
        }
        Ok(sheet)
    }

    fn separator(&self) -> u8 {
        self.layout.as_ref().map_or(b',', |layout| layout.table.separator)
    }

    fn line(&self, cells: &[String]) -> String {
        let mut writer = csv::WriterBuilder::new().delimiter(self.separator()).from_writer(Vec::new());
        writer.write_record(cells).expect("memory takes any row");
        String::from_utf8_lossy(&writer.into_inner().unwrap_or_default()).into()
    }

    /// The text, with the `edits` for the row that starts at each offset.
    fn edited(&self, edits: BTreeMap<usize, Edit>) -> String {
        let (mut text, mut done) = (String::with_capacity(self.text.len()), 0);
        for (offset, Edit { cells: changes, above }) in edits {
            text += &self.text[done..offset];
            text += &above;
            done = offset;
            if changes.is_empty() {
                continue;
            }
            let mut reader = csv::ReaderBuilder::new()
                .delimiter(self.separator())
                .has_headers(false)
                .from_reader(&self.text.as_bytes()[offset..]);
            let mut cells: Vec<String> = reader.records().flatten().next().iter().flatten().map(String::from).collect();
            for (column, contents) in changes {
                cells.resize(cells.len().max(column + 1), String::new());
                cells[column] = contents.into();
            }
            text += &self.line(&cells);
            done = offset + reader.position().byte() as usize;
        }
        text + &self.text[done..]
    }

    /// Where the row of the sample at this place starts.
    fn offset_of(&self, at: usize) -> Option<usize> {
        let (rows, line) = (&self.layout.as_ref()?.table.rows, self.samples.get(at)?.line);
        Some(rows.get(rows.partition_point(|row| Some(row.line) < line))?.offset)
    }

    /// Sets the labels of some samples, by their places, and adds `new` ones, whose `image` is their path from here.
    /// A new one goes among those of its folder in the order of their names, which keeps an episode in time order.
    /// `false`, with nothing written, if the file has changed since it was opened.
    pub(crate) fn save(&self, labels: &[(usize, Option<Level>)], new: &[Sample]) -> Result<bool> {
        let name = |label: Option<Level>| label.map_or("", |level| Axis::Steer.name(level));
        let wanted =
            HEADER.into_iter().chain(new.iter().any(|sample| !sample.car_outputs.is_empty()).then_some(CAR_OUTPUTS));
        let mut edits = BTreeMap::<usize, Edit>::new();
        let (mut end, columns): (String, Vec<usize>) = match &self.layout {
            None => (self.line(&Vec::from_iter(wanted.clone().map(String::from))), (0..wanted.count()).collect()),
            Some(Layout { table, columns, has_header }) => {
                for &(at, label) in labels {
                    let offset = self.offset_of(at).expect("a sample is from a row");
                    edits.entry(offset).or_default().cells.push((columns.steer, name(label)));
                }
                let (header, mut places) = (&table.rows[0], vec![columns.image, columns.steer]);
                let mut width = table.rows.iter().map(|row| row.cells.len()).max().unwrap_or_default();
                for title in wanted.skip(2).filter(|_| *has_header && !new.is_empty()) {
                    places.push(header.columns(&[title]).pop().unwrap_or_else(|| {
                        edits.entry(header.offset).or_default().cells.push((width, title));
                        width += 1;
                        width - 1
                    }));
                }
                (String::new(), places)
            }
        };
        let by_name: LazyCell<BTreeMap<&str, usize>, _> =
            LazyCell::new(|| self.samples.iter().enumerate().map(|(at, sample)| (sample.image.as_str(), at)).collect());
        let follower = |image: &str| {
            let is_beside = |(other, _): &(&&str, _)| Path::new(other).parent() == Path::new(image).parent();
            let next = by_name.range(image..).next().filter(is_beside).map(|(_, &at)| at);
            next.or_else(|| by_name.range(..image).next_back().filter(is_beside).map(|(_, &at)| at + 1))
        };
        for sample in new {
            let outputs = Vec::from_iter(sample.car_outputs.iter().map(f32::to_string)).join(" ");
            // A leading ./ keeps a name from being taken for a formula, and still names the same file.
            let image = if text_cell(&sample.image) == sample.image {
                sample.image.clone()
            } else {
                format!("./{}", sample.image)
            };
            let contents = [
                image,
                name(sample.steer).into(),
                text_cell(&sample.group),
                text_cell(sample.episode.as_deref().unwrap_or("")),
                outputs,
            ];
            let mut cells = vec![String::new(); columns.iter().max().map_or(0, |last| last + 1)];
            columns.iter().zip(contents).for_each(|(&column, contents)| cells[column] = contents);
            match follower(&sample.image).and_then(|at| self.offset_of(at)) {
                Some(offset) => edits.entry(offset).or_default().above += &self.line(&cells),
                None => end += &self.line(&cells),
            }
        }
        let text = self.edited(edits);
        let is_open = !(end.is_empty() || text.is_empty() || text.ends_with('\n'));
        self.replace(text + if is_open { "\n" } else { "" } + &end)
    }

    fn replace(&self, text: String) -> Result<bool> {
        let text = if self.bytes.windows(2).any(|pair| pair == b"\r\n") { text.replace('\n', "\r\n") } else { text };
        let mark = if self.bytes.starts_with("\u{feff}".as_bytes()) { "\u{feff}" } else { "" };
        let path = files::resolve(&self.path);
        let draft = Draft::new(&path, Durability::Synced, |file| write!(file, "{mark}{text}"))?;
        if std::fs::read(&path).unwrap_or_default() != self.bytes {
            return Ok(false);
        }
        draft.place(&path).map(|()| true).map_err(|cause| Error::write(&self.path, cause))
    }

    /// The file that a sample's picture is in.
    pub(crate) fn file_of(sample: &Sample) -> Option<&Path> {
        match &sample.origin {
            Origin::File(path) => Some(path),
            Origin::Builtin(_) => None,
        }
    }
}
