//! Labels from a CSV.

use std::collections::HashSet;
use std::path::Path;

use super::{Labels, Sample, is_image};
use crate::error::{Problem, count};
use crate::policy::{Axis, Level};
use crate::table::{Line, Table};
use crate::{Error, Result, files};

/// Each list starts with the documented name.
const IMAGE: [&str; 8] = ["image", "image_path", "image_file", "image_name", "file", "filename", "path", "frame"];
const LABEL: [&str; 7] = ["label", "steer", "direction", "class", "choice", "category", "steering"];
pub(super) const CAR_OUTPUTS: &str = "car_outputs";

pub(super) struct Columns {
    pub image: usize,
    pub steer: usize,
    accelerate: Option<usize>,
    group: Option<usize>,
    episode: Option<usize>,
    car_outputs: Option<usize>,
}

/// A table of labels, as it lies in its text.
pub(super) struct Layout {
    pub table: Table,
    pub columns: Columns,
    pub has_header: bool,
}

pub(super) fn read(path: &Path) -> Result<Labels> {
    let (labels, _) = read_text(path, &Table::read_text(path)?)?;
    // A sheet may be in this state while it is being labelled, but it can't be scored so.
    let labelled = || labels.samples.iter().filter(|sample| sample.steer.is_some());
    match labelled().find(|sample| sample.accelerate.is_none()) {
        Some(bare) if labelled().any(|sample| sample.accelerate.is_some()) => {
            let (place, choices) = (bare.place(), Axis::Accelerate.choices());
            Err(Error::input(path.display(), format!("{place}: the `accelerate` label is missing; write {choices}")))
        }
        _ => Ok(labels),
    }
}

/// `text` is what the file at `path` holds.
pub(super) fn read_text(path: &Path, text: &str) -> Result<(Labels, Layout)> {
    let folder = files::folder_of(path);
    let (samples, notes, layout) = parse(text, &folder).map_err(|mut problems| match problems.len() {
        1 => Error::input(path.display(), problems.remove(0)),
        _ => Error::Labels { file: path.display().to_string(), problems },
    })?;
    Ok((Labels { collection: super::Collection::Path(path.into()), samples, notes }, layout))
}

fn is_header(row: &Line) -> bool {
    !row.columns(&IMAGE).is_empty() && !row.columns(&LABEL).is_empty()
}

fn is_data(row: &Line) -> bool {
    let filled = || row.cells.iter().filter(|cell| !cell.is_empty());
    // Under the wrong separator, a whole line can end in ".png".
    row.cells.len() > 1 && filled().any(|cell| is_image(cell) && !cell.contains(['\t', ';']))
}

fn layout(text: &str, notes: &mut Vec<String>) -> Result<Layout, Problem> {
    if let Some(table) = Table::find(text, is_header)? {
        let header = &table.rows[0];
        if header.columns(&LABEL[..2]).len() > 1 {
            return Err(format!("line {} has more than one `label` or `steer` column; keep one", header.line));
        }
        let columns = named_columns(header, header.column(&IMAGE)?.unwrap_or_default())?;
        return Ok(Layout { table, columns, has_header: true });
    }
    let Some(mut table) = Table::find(text, is_data)? else {
        let first: String = text.trim().lines().next().unwrap_or_default().chars().take(60).collect();
        return Err(format!(
            "has no `image` and `label` columns (it starts with `{first}`); write rows like frames/1.png,LEFT under the header image,label"
        ));
    };
    let image = table.rows[0].cells.iter().position(is_image).unwrap_or_default();
    // A title seldom has a word over every column.
    let is_heading = |row: &mut Line| {
        let covers = |(at, cell): (usize, &String)| cell.is_empty() || at == 0 && image > 0 || !row.cell(at).is_empty();
        row.cells.len() > 1 && table.rows[0].cells.iter().enumerate().all(covers) && !row.cells.iter().any(is_image)
    };
    let header = table.title.pop_if(is_heading);
    let columns = header
        .as_ref()
        .map_or_else(|| unnamed_columns(&table.rows, image, notes), |header| named_columns(header, image))?;
    let has_header = header.is_some();
    table.rows.splice(..0, header);
    Ok(Layout { table, columns, has_header })
}

fn parse(text: &str, folder: &Path) -> Result<(Vec<Sample>, Vec<String>, Layout), Vec<Problem>> {
    let mut notes = Vec::new();
    let layout = layout(text, &mut notes).map_err(|problem| vec![problem])?;
    let Layout { table, columns, has_header } = &layout;
    let rows: Vec<&Line> = if *has_header { table.body().collect() } else { table.rows.iter().collect() };

    // A frame that is taken for part of the title would be lost without a word.
    let looks_like_a_frame = |row: &&Line| {
        row.cells.iter().any(|cell| is_image(cell) && !cell.contains(' '))
            || (row.cells.len() > 1 && Axis::Steer.parse(row.cell(columns.steer)).is_some())
    };
    let mut problems: Vec<Problem> = (table.title.iter().filter(looks_like_a_frame))
        .map(|row| {
            format!(
                "line {}: `{}` comes before the table; complete it, or move the header above it",
                row.line,
                row.cells.join(",")
            )
        })
        .collect();
    let mut samples = Vec::new();
    for row in rows {
        let is_comment = row.cell(0).starts_with('#') && !is_image(row.cell(columns.image));
        match sample(row, columns, folder) {
            _ if is_comment => {}
            Ok(sample) => samples.push(sample),
            Err(problem) => problems.push(format!("line {}: {problem}", row.line)),
        }
    }
    if samples.is_empty() && problems.is_empty() {
        problems.push("has a header but no frames; add rows like frames/1.png,LEFT".into());
    }
    let repeats = samples.len() - samples.iter().map(|sample| &sample.origin).collect::<HashSet<_>>().len();
    if repeats > 0 {
        notes.push(format!("The labels repeat an earlier picture on {}. Every row is scored.", count(repeats, "row")));
    }
    if problems.is_empty() { Ok((samples, notes, layout)) } else { Err(problems) }
}

/// The label's column may go by any name only if it is the one column left.
fn named_columns(header: &Line, image: usize) -> Result<Columns, Problem> {
    let [accelerate, group, episode, car_outputs] =
        ["accelerate", "group", "episode", CAR_OUTPUTS].map(|name| header.column(&[name]));
    let (accelerate, group, episode, car_outputs) = (accelerate?, group?, episode?, car_outputs?);
    let known = [Some(image), accelerate, group, episode, car_outputs];
    let others =
        Vec::from_iter((0..header.cells.len()).filter(|&at| !known.contains(&Some(at)) && !header.cell(at).is_empty()));
    let steer = match (header.column(&LABEL)?, &others[..]) {
        (Some(named), _) => named,
        (None, &[only]) if !header.cell(only).to_lowercase().contains("cam") => only,
        _ => {
            let (names, choices) = (header.cells.join(", "), Axis::Steer.choices());
            return Err(format!(
                "its header ({names}) has no `label` column; give that name to the column with {choices}, or add one"
            ));
        }
    };
    Ok(Columns { image, steer, accelerate, group, episode, car_outputs })
}

/// Without a header, the picture and its label are known by their looks. Nothing else can be.
fn unnamed_columns(rows: &[Line], image: usize, notes: &mut Vec<String>) -> Result<Columns, Problem> {
    let first = &rows[0];
    let is_filled = |at: usize| rows.iter().any(|row| !row.cell(at).is_empty());
    let others: Vec<usize> = (0..first.cells.len()).filter(|&at| at != image && is_filled(at)).collect();
    let holds_labels = |at: &usize| rows.iter().any(|row| Axis::Steer.parse(row.cell(*at)).is_some());
    let steer = match (&others.iter().copied().filter(holds_labels).collect::<Vec<_>>()[..], &others[..]) {
        ([only], _) | ([], [only]) => *only,
        ([], []) => usize::from(image == 0),
        _ => {
            return Err(
                "has no header, and it is not clear which column is the label; add a header such as image,label".into(),
            );
        }
    };
    if others.len() > 1 {
        notes.push("The labels have no header, so only the picture and its label were read. Add one to use `group` or `episode`.".into());
    }
    Ok(Columns { image, steer, accelerate: None, group: None, episode: None, car_outputs: None })
}

fn sample(row: &Line, columns: &Columns, folder: &Path) -> Result<Sample, Problem> {
    let image = row.cell(columns.image);
    if image.is_empty() {
        return Err("names no image; fill it in or remove the row".into());
    }
    let filled = |column: Option<usize>| column.map(|at| row.cell(at)).filter(|cell| !cell.is_empty());
    let steer = filled(Some(columns.steer)).map(|cell| label(Axis::Steer, cell)).transpose()?;
    let outputs =
        filled(columns.car_outputs).into_iter().flat_map(str::split_whitespace).map(|output| output.parse().ok());
    let bare = Sample::at(image, folder.join(image.replace('\\', "/")));
    Ok(Sample {
        group: filled(columns.group).map_or(bare.group.clone(), str::to_owned),
        episode: filled(columns.episode).map(str::to_owned),
        steer,
        accelerate: filled(columns.accelerate).map(|cell| label(Axis::Accelerate, cell)).transpose()?,
        car_outputs: outputs.collect::<Option<_>>().unwrap_or_default(),
        line: Some(row.line),
        ..bare
    })
}

fn label(axis: Axis, cell: &str) -> Result<Level, Problem> {
    let choices = axis.choices();
    axis.parse(cell).ok_or_else(|| match cell.replace(',', ".").parse::<f64>() {
        Ok(_) => format!(
            "the numeric label `{cell}` is ambiguous, since tools number directions differently; write {choices}"
        ),
        Err(_) => format!("the label `{cell}` is unknown; write {choices}"),
    })
}

#[cfg(test)]
mod tests {
    use rand::seq::{IndexedRandom, SliceRandom};
    use rand::{RngExt, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    use super::*;
    use crate::frames::Origin;

    fn read(text: &str) -> Result<Vec<(Origin, Option<Level>)>, String> {
        let (samples, ..) = parse(text, Path::new("/set")).map_err(|problems| problems.join("\n"))?;
        Ok(samples.into_iter().map(|sample| (sample.origin, sample.steer)).collect())
    }

    #[test]
    fn any_way_of_saving_a_table_reads_the_same() {
        let mut rng = ChaCha8Rng::seed_from_u64(1);
        for _ in 0..500 {
            let levels: Vec<Level> =
                (0..rng.random_range(1..6)).map(|_| *Level::ALL.choose(&mut rng).unwrap()).collect();
            let separator = *[",", ";", "\t", " , ", "; "].choose(&mut rng).unwrap();
            let (slash, quote) = (*["/", "\\"].choose(&mut rng).unwrap(), *["", "\""].choose(&mut rng).unwrap());
            let mut order = vec![0, 1, 2];
            order.truncate(rng.random_range(2..=3));
            order.shuffle(&mut rng);
            let line = |cells: [&str; 3]| {
                order.iter().map(|&at| format!("{quote}{}{quote}", cells[at])).collect::<Vec<_>>().join(separator)
                    + "\n"
            };

            let mut text = (*["", "My track, by day\n\n", "sep=;\n"].choose(&mut rng).unwrap()).to_owned();
            if rng.random() {
                text += &line(["Image", "LABEL", "note"]);
            }
            for (at, &level) in levels.iter().enumerate() {
                let name = Axis::Steer.name(level);
                let label = [name.into(), name.to_lowercase(), name[..1].into()].choose(&mut rng).unwrap().clone();
                text += &line([&format!("a{slash}{at}.png"), &label, "sunny"]);
                text += &["".into(), "\n".into(), line(["", "", ""])].choose(&mut rng).unwrap().clone();
            }
            let expected = levels
                .iter()
                .enumerate()
                .map(|(at, &level)| (Origin::File(format!("/set/a/{at}.png").into()), Some(level)));
            assert_eq!(read(&text), Ok(expected.collect()), "{text}");
        }
    }

    #[test]
    fn what_is_ambiguous_is_named() {
        for (text, expected) in [
            ("image,label\na.png,1", "line 2: the numeric label `1` is ambiguous"),
            ("a.png,0\nb.png,2", "line 2: the numeric label `2`"),
            ("image,label\n\na.png,LFET", "line 3: the label `LFET` is unknown"),
            ("image,camera,angle\na.png,left,20", "(image, camera, angle) has no `label` column"),
            ("image,label,steer\na.png,L,R", "more than one"),
            ("a.png,1,LEFT,NOTHING", "add a header"),
            ("a.png\nb.png,LEFT", "line 1: `a.png` comes before the table"),
            ("a.png,LEFT\nimage,label\nb.png,LEFT", "line 1: `a.png,LEFT` comes before the table"),
            ("image,label,note\na.png,L,\"sharp\nb.png,R", "line 2: a quotation mark"),
            ("image,label\n", "no frames"),
            ("one,two\n1,2", "no `image` and `label`"),
        ] {
            let problem = read(text).unwrap_err();
            assert!(problem.contains(expected), "{text:?} gave {problem:?}");
        }
    }

    #[test]
    fn a_header_in_other_words_is_still_a_header() {
        let (samples, ..) = parse("photo;turn;Episode\na.png;forward;one\nb.png;;two", Path::new("/set")).unwrap();
        let read: Vec<_> = samples.iter().map(|sample| (sample.steer, sample.episode.as_deref())).collect();
        assert_eq!(read, [(Some(Level::STRAIGHT), Some("one")), (None, Some("two"))]);
    }

    #[test]
    fn random_text_never_panics_or_yields_an_empty_set() {
        let pieces = ["image", "label", "a.png", "L", ",", ";", "\t", "\n", "\"", " ", "é", "#", "1"];
        let mut rng = ChaCha8Rng::seed_from_u64(2);
        for _ in 0..3000 {
            let text: String = (0..rng.random_range(0..16)).map(|_| *pieces.choose(&mut rng).unwrap()).collect();
            assert_ne!(read(&text), Ok(Vec::new()), "{text:?}");
        }
    }
}
