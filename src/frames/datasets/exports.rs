//! What labelling tools export for a classification project.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::{Finder, Found, candidates};
use crate::error::Problem;
use crate::frames::{Sample, is_image};
use crate::policy::{Axis, Level};
use crate::table::{self, Line, Table};
use crate::{Error, Result, files};

/// Takes a file and its text, and gives `None` if it is not of that tool.
type Parser = fn(&Path, &str) -> Result<Option<Vec<Sample>>, Problem>;

/// Gathers the samples of every file that `read` recognises.
fn gather(path: &Path, is_wanted: fn(&Path) -> bool, read: Parser) -> Result<Option<Found>> {
    let (mut all, mut notes, root) = (None::<Vec<Sample>>, Vec::new(), files::resolve(path));
    for file in candidates(path).iter().filter(|file| is_wanted(file)) {
        let text = Table::text_of(file, &files::read(file, table::MAX_BYTES)?);
        notes.extend(
            text.is_err().then(|| format!("{} is empty or damaged, so no labels are from it.", files::name(file))),
        );
        let text = if path.is_dir() { text.unwrap_or_default() } else { text? };
        let Some(samples) = read(file, &text).map_err(|problem| Error::input(file.display(), problem))? else {
            continue;
        };
        let within = files::folder_of(file).strip_prefix(&root).map(PathBuf::from).unwrap_or_default();
        let named = |sample: Sample| Sample {
            image: within.join(&sample.image).to_string_lossy().replace('\\', "/"),
            ..sample
        };
        all.get_or_insert_default().extend(samples.into_iter().map(named));
    }
    Ok(all.map(|samples| (merged(samples), notes)))
}

/// A picture that several exports name is one frame.
fn merged(samples: Vec<Sample>) -> Vec<Sample> {
    let mut said = HashMap::<_, Vec<_>>::new();
    for sample in &samples {
        said.entry(sample.origin.clone()).or_default().extend(sample.steer.map(|level| Axis::Steer.name(level)));
    }
    let first = |sample: Sample| Some(Sample { steer: agreed(said.remove(&sample.origin)?.into_iter()), ..sample });
    samples.into_iter().filter_map(first).collect()
}

/// The one direction among a frame's classes. Where there is none, or people disagree, it has no label.
fn agreed<'a>(classes: impl Iterator<Item = &'a str>) -> Option<Level> {
    let mut directions = classes.filter_map(|class| Axis::Steer.parse(class));
    directions.next().filter(|&first| directions.all(|other| other == first))
}

/// A project whose classes are not directions would otherwise pass for one that is not labelled yet.
fn checked(frames: Vec<(Sample, Vec<&str>)>) -> Result<Option<Vec<Sample>>, Problem> {
    let is_unknown = |classes: &&Vec<&str>| {
        classes.iter().all(|class| Axis::Steer.parse(class).is_none() && !class.eq_ignore_ascii_case("unlabeled"))
    };
    if let Some(class) = frames.iter().map(|frame| &frame.1).filter(is_unknown).find_map(|classes| classes.first()) {
        return Err(format!("the class `{class}` is unknown; name the classes {}", Axis::Steer.choices()));
    }
    Ok(Some(
        frames.into_iter().map(|(sample, classes)| Sample { steer: agreed(classes.into_iter()), ..sample }).collect(),
    ))
}

/// `_classes.csv`, with a column of 0 and 1 for each class.
pub(super) fn roboflow(path: &Path) -> Result<Option<Found>> {
    gather(
        path,
        |file| files::name(file).to_lowercase().ends_with("_classes.csv"),
        |file, text| {
            let is_header = |row: &Line| {
                row.columns(&["filename"]).len() == 1
                    && row.columns(&["label", "class"]).is_empty()
                    && row.cells.len() > 1
            };
            let Some(table) = Table::find(text, is_header)? else { return Ok(None) };
            let (header, mut frames) = (&table.rows[0], Vec::new());
            let name = header.columns(&["filename"])[0];
            for row in table.body() {
                let mut classes = Vec::new();
                for at in (0..header.cells.len()).filter(|&at| at != name) {
                    match row.cell(at).to_lowercase().as_str() {
                        "1" | "1.0" | "1,0" | "true" => classes.push(header.cell(at)),
                        other
                            if Axis::Steer.parse(header.cell(at)).is_some()
                                && !["", "0", "0.0", "0,0", "false"].contains(&other) =>
                        {
                            return Err(format!(
                                "line {}: `{other}` is under `{}`; write 0 or 1",
                                row.line,
                                header.cell(at)
                            ));
                        }
                        _ => {}
                    }
                }
                let sample = Sample::at(row.cell(name), files::folder_of(file).join(row.cell(name)));
                frames.push((Sample { line: Some(row.line), ..sample }, classes));
            }
            checked(frames)
        },
    )
}

/// "CVAT for images", in which a frame's class is a tag.
pub(super) fn cvat(path: &Path) -> Result<Option<Found>> {
    gather(
        path,
        |file| files::has_extension(file, &["xml"]),
        |file, text| {
            if !text.contains("<annotations") {
                return Ok(None);
            }
            let (document, finder) = (crate::files::xml(text)?, Finder::beside(file));
            let mut frames = Vec::new();
            for image in document.root_element().children().filter(|node| node.has_tag_name("image")) {
                let classes =
                    image.children().filter(|node| node.has_tag_name("tag")).filter_map(|tag| tag.attribute("label"));
                // Each subset's pictures have a folder of their own, and may repeat another's names.
                let [subset, name] = ["subset", "name"].map(|key| image.attribute(key).unwrap_or_default());
                frames.push((finder.sample(&format!("{subset}/{name}"))?, classes.collect()));
            }
            checked(frames)
        },
    )
}

/// The picture that one of a task's fields names.
fn picture_in(finder: &Finder, address: &str) -> Option<Result<Sample, Problem>> {
    let path = address.split_once("?d=").map_or(address.split('?').next()?, |(_, path)| path);
    is_image(path).then(|| finder.sample(&percent_encoding::percent_decode_str(path).decode_utf8_lossy()))
}

/// Label Studio's JSON, JSON-MIN or CSV. Its predictions and cancelled annotations are not labels.
pub(super) fn label_studio(path: &Path) -> Result<Option<Found>> {
    const MARKS: [&str; 3] = ["annotations", "annotation_id", "choice"];
    let is_export = |file: &Path| {
        files::has_extension(file, &["json"]) || files::has_extension(file, &["csv"]) && starts_as_export(file)
    };
    gather(path, is_export, |file, text| {
        let tasks: Vec<Value> = match Table::find(text, |row| !row.columns(&["annotation_id"]).is_empty()) {
            Ok(Some(table)) if files::has_extension(file, &["csv"]) => table
                .body()
                .map(|row| table.rows[0].cells.iter().cloned().zip(row.cells.iter().cloned()).collect())
                .collect(),
            _ if MARKS.iter().any(|key| text.contains(&format!("\"{key}\""))) && text.trim_start().starts_with('[') => {
                files::json(text)
                    .map_err(|cause| format!("is not valid JSON ({cause}); mend it, or export it again"))?
            }
            _ => Vec::new(),
        };
        if !tasks.iter().any(|task| MARKS.iter().any(|key| task.get(key).is_some())) {
            return Ok(None);
        }
        let (finder, mut frames, mut places) =
            (Finder::beside(file), Vec::<(Sample, Vec<&str>)>::new(), HashMap::new());
        for task in &tasks {
            let fields = || {
                task.get("data")
                    .unwrap_or(task)
                    .as_object()
                    .into_iter()
                    .flatten()
                    .filter_map(|(name, value)| Some((name, value.as_str()?)))
            };
            // One that is no PNG or JPEG is listed too, so that it is reported as a picture that can't be read.
            let other =
                || fields().find(|(_, address)| address.contains('/')).map(|(_, address)| finder.sample(address));
            let sample = fields().find_map(|(_, address)| picture_in(&finder, address)).or_else(other);
            let sample = sample.ok_or("has a task that names no picture; export a project of images")??;
            let list = |value| Value::as_array(value).into_iter().flatten();
            let kept = list(&task["annotations"]).filter(|annotation| annotation["was_cancelled"] != true);
            let chosen = kept
                .flat_map(|annotation| list(&annotation["result"]))
                .map(|result| &result["value"])
                .chain(task.as_object().into_iter().flat_map(|fields| fields.values()))
                .flat_map(|value| list(&value["choices"]));
            let is_class = |(name, value): &(&String, &str)| {
                *name == "choice" && !value.is_empty() || value.len() > 1 && Axis::Steer.parse(value).is_some()
            };
            let flat = fields().filter(|_| task.get("data").is_none()).filter(is_class).map(|(_, class)| class);
            // The short forms have a row for each annotation.
            let at = *places.entry(sample.origin.clone()).or_insert(frames.len());
            frames.extend((at == frames.len()).then_some((sample, Vec::new())));
            frames[at].1.extend(chosen.filter_map(Value::as_str).chain(flat));
        }
        checked(frames)
    })
}

fn starts_as_export(file: &Path) -> bool {
    let mut start = [0; 512];
    let length = std::fs::File::open(file).and_then(|mut file| std::io::Read::read(&mut file, &mut start));
    length.is_ok_and(|length| files::text(&start[..length]).contains("annotation_id"))
}
