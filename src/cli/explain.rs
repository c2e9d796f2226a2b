use std::collections::HashSet;
use std::path::{Path, PathBuf};

use crate::evaluate::explain::Explainer;
use crate::frames::FrameSet;
use crate::model::{Descriptions, Model, Observation};
use crate::output::{heat, html, png};
use crate::policy::Axis;
use crate::results::location::refuse_misplaced;
use crate::run::Observer;
use crate::{Error, count, files};
use anyhow::{Result, bail};
use rayon::prelude::*;
use serde_json::json;

use super::options::{self, EngineOption, ModelOptions};
use super::terminal::{self, Progress};

const SUFFIX: &str = "-map.png";
/// One map costs about as much as scoring this many frames.
const FRAMES_PER_MAP: usize = 20;

/// Show what a checkpoint was looking at: a Grad-CAM heat map for each frame
#[derive(clap::Args)]
#[command(after_help = "Example:\n  drceval explain --model my-run/model_15.pb --labels eval.csv --out maps")]
pub(super) struct Args {
    /// One checkpoint: a .pb, .onnx or .tar.gz file
    #[arg(long, value_name = "FILE")]
    model: PathBuf,
    /// A labels CSV or a folder of frames [default: the built-in frames]
    #[arg(long, value_name = "PATH")]
    labels: Option<PathBuf>,
    /// Gets a PNG for each frame, index.html and maps.json
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    #[command(flatten)]
    engine: EngineOption,
    #[command(flatten)]
    options: ModelOptions,
}

pub(super) fn run(args: Args) -> Result<()> {
    let labels = options::labels(args.labels.as_deref())?;
    let source = args.options.open(&args.model)?;
    refuse_misplaced(&args.out, &source, &labels)?;
    let index = args.out.join("index.html");
    if std::fs::read(&index).is_ok_and(|page| !files::text(&page).contains(r#"name="generator" content="drceval""#)) {
        bail!("{}: is not drceval's, and would be lost; choose another folder", index.display());
    }
    let run = source.find_run()?;
    let [checkpoint] = &run.checkpoints[..] else {
        let example = source.locate(&run.checkpoints[0].file.key);
        bail!("{}: has {} checkpoints; name one, such as {example}", args.model.display(), run.checkpoints.len());
    };
    let model =
        Model::load(&source, checkpoint, &Descriptions::find(&source, &run, args.options.description()?.as_ref())?)?;
    let spec = &model.binding.spec;
    let frames = FrameSet::load(&labels, &spec.observation)?;
    model.binding.assumptions.iter().chain(&labels.notes).chain(&frames.notes).for_each(terminal::note);

    let engine = args.engine.choose()?;
    let mut explainer = Explainer::new(&model, engine, args.options.straight_within(&model)?)?;
    let progress = Progress::new();
    progress.begin(frames.len() * FRAMES_PER_MAP);
    let (mut entries, mut maps) = (Vec::new(), Vec::new());
    let explain = |at: usize| {
        progress.advance(FRAMES_PER_MAP);
        explainer.explain(Observation::of(&frames.grey(at)?))
    };
    let explanations: Vec<_> = (0..frames.len()).map(explain).collect::<crate::Result<_>>()?;
    frames.samples().par_iter().zip(&explanations).enumerate().try_for_each(|(at, (sample, explanation))| {
        let (picture, head) = (frames.picture(at)?.to_image(), &spec.heads[spec.steering()]);
        let sheet = heat::sheet(&sample.image, sample.steer, &picture, head, explanation);
        files::write(&args.out.join(picture_name(at, &sample.image)), &png(&sheet))
    })?;
    for (at, (sample, explanation)) in frames.samples().iter().zip(&explanations).enumerate() {
        let file = picture_name(at, &sample.image);
        let decision = &explanation.decision;
        let map: Vec<Vec<f32>> = explanation.map.rows().into_iter().map(|row| row.to_vec()).collect();
        let entry = json!({
            "image": sample.image, "action": decision.output, "predicted": Axis::Steer.name(decision.level),
            "steering_angle": decision.steering_deg(), "speed": decision.speed(), "picture": file, "map": map,
        });
        entries.push(entry.to_string());
        let (caption, is_wrong) =
            (heat::caption(sample.steer, explanation), sample.steer.map(|label| label != decision.level));
        maps.push(html::ListedMap { image: &sample.image, picture: file, caption, is_wrong });
    }
    drop(progress);
    files::write(&args.out.join("maps.json"), format!("[\n{}\n]\n", entries.join(",\n")).as_bytes())?;
    let frame_size = [spec.observation.width, spec.observation.height].map(|size| size as u32);
    files::write(&index, html::heat_map_index(&checkpoint.name(), &maps, frame_size).as_bytes())?;
    // An earlier model's maps would pass for this one's.
    let written: HashSet<&str> = maps.iter().map(|map| map.picture.as_str()).collect();
    for path in files::children(&args.out) {
        let name = files::name(&path);
        if name.ends_with(SUFFIX) && !written.contains(name.as_str()) && files::is_our_picture(&path) {
            std::fs::remove_file(&path).map_err(|cause| Error::write(&path, cause))?;
        }
    }
    let written = count(frames.len(), "heat map");
    terminal::print(format_args!(
        "Wrote {written} and maps.json, engine {}: {}",
        explainer.engine().name(),
        index.display()
    ))
}

/// Numbered, since frames in different folders share names, and flat, so that it stays inside `--out`.
fn picture_name(at: usize, image: &str) -> String {
    let stem =
        Path::new(image).with_extension("").to_string_lossy().replace(|letter: char| !letter.is_alphanumeric(), "-");
    let tail: String = stem.chars().skip(stem.chars().count().saturating_sub(50)).collect();
    format!("{:04}-{}{SUFFIX}", at + 1, tail.trim_matches('-'))
}
