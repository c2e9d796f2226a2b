//! Videos, through the ffmpeg on the PATH. It turns a phone's video upright, and crops and shrinks it.

use std::io::{ErrorKind, Read, Seek};
use std::path::Path;
use std::process::{Command, Stdio};

use image::RgbImage;

use super::{Content, SIZE, Shot, Sink};
use crate::{Error, Result, files};

pub(super) fn read(path: &Path, crop: Option<f64>, sink: Sink) -> Result<Vec<String>> {
    let (refuse, failed) = (|problem: String| Error::input(path.display(), problem), |cause| Error::read(path, cause));
    std::fs::metadata(path).map_err(failed)?;
    let [width, height] = SIZE;
    // `sar` is the shape of a pixel.
    let crop =
        crop.map(|place| format!("crop='min(iw,ih*4/3/sar)':'min(ih,iw*sar*3/4)':(iw-ow)*{place}:(ih-oh)*{place},"));
    let filter =
        format!("{}scale={width}:{height}:flags=bilinear+accurate_rnd+full_chroma_int", crop.unwrap_or_default());
    let (mut input, mut complaints) = (std::ffi::OsString::from("file:"), tempfile::tempfile().map_err(failed)?);
    input.push(path);
    let mut ffmpeg = Command::new("ffmpeg");
    ffmpeg.args(["-nostdin", "-v", "error", "-protocol_whitelist", "file", "-i"]).arg(input);
    ffmpeg.args(["-map", "0:v:0", "-vf", &filter, "-f", "rawvideo", "-pix_fmt", "rgb24", "pipe:1"]);
    let spawned = ffmpeg.stdout(Stdio::piped()).stderr(complaints.try_clone().map_err(failed)?).spawn();
    let mut process = spawned.map_err(|cause| match cause.kind() {
        ErrorKind::NotFound => refuse("is a video, which needs ffmpeg on the PATH; install it, as with `apt install ffmpeg` or `brew install ffmpeg`".into()),
        _ => refuse(format!("needs ffmpeg, which can't be started ({cause})")),
    })?;

    let (mut pixels, mut frames, mut taken) = (process.stdout.take().expect("the output is piped"), 0, Ok(()));
    let mut image = RgbImage::new(width as u32, height as u32);
    while taken.is_ok() && pixels.read_exact(&mut image).is_ok() {
        (frames, taken) = (frames + 1, sink(Shot::recorded(Content::Pixels(image.clone()), Vec::new())));
    }
    // With its output closed, ffmpeg ends too.
    drop(pixels);
    let status = process.wait().map_err(failed)?;
    taken?;
    let mut said = Vec::new();
    complaints.rewind().and_then(|()| complaints.take(1000).read_to_end(&mut said)).map_err(failed)?;
    let said = files::text(&said);
    let first = said.lines().next().map(|line| line.split_once("] ").map_or(line, |(_, words)| words));
    match first {
        _ if frames == 0 => Err(refuse(format!(
            "is not a video that ffmpeg can read ({}); copy it again",
            first.unwrap_or("it has no frames")
        ))),
        None if status.success() => Ok(Vec::new()),
        _ => Ok(vec![format!("ffmpeg could not read all of it ({}).", first.unwrap_or("it stopped early"))]),
    }
}
