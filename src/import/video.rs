//! Videos, through the ffmpeg on the PATH. It turns a phone's video upright, and crops and shrinks it.

use std::io::{ErrorKind, Read, Seek};
use std::path::Path;
use std::process::{Command, Stdio};

use image::RgbImage;

use super::hdr::Curve;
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
    let ffmpeg = |options: &[&str]| {
        let mut ffmpeg = Command::new("ffmpeg");
        ffmpeg.args(["-nostdin", "-protocol_whitelist", "file", "-i"]).arg(&input).args(options);
        ffmpeg
    };
    let unstarted = |cause: std::io::Error| {
        match cause.kind() {
        ErrorKind::NotFound => refuse("is a video, which needs ffmpeg on the PATH; install it, as with `apt install ffmpeg` or `brew install ffmpeg`".into()),
        _ => refuse(format!("needs ffmpeg, which can't be started ({cause})")),
    }
    };
    // Given nothing to write, it describes the streams.
    let describe =
        |option| Ok(files::text(&ffmpeg(&[option, "passthrough"]).output().map_err(unstarted)?.stderr).into_owned());
    // This option, which has two names, keeps it from filling a pause with copies.
    let (pacing, described): (_, String) = match describe("-fps_mode")? {
        said if said.contains("Unrecognized option") => ("-vsync", describe("-vsync")?),
        said => ("-fps_mode", said),
    };
    let curve = described.lines().find(|line| line.contains(": Video: ")).and_then(Curve::named_in);
    let (layout, bytes) = if curve.is_some() { ("rgb48le", 6) } else { ("rgb24", 3) };
    let mut ffmpeg = ffmpeg(&["-v", "error", "-map", "0:v:0", "-vf", &filter, pacing, "passthrough"]);
    ffmpeg.args(["-enc_time_base", "1/90000", "-f", "rawvideo", "-pix_fmt", layout, "pipe:1"]);
    let mut process =
        ffmpeg.stdout(Stdio::piped()).stderr(complaints.try_clone().map_err(failed)?).spawn().map_err(unstarted)?;

    let (mut pixels, mut frames, mut taken) = (process.stdout.take().expect("the output is piped"), 0, Ok(()));
    let mut frame = vec![0; width * height * bytes];
    while taken.is_ok() && pixels.read_exact(&mut frame).is_ok() {
        let levels = curve.map_or_else(|| frame.clone(), |curve| curve.to_standard(&frame));
        let image = RgbImage::from_raw(width as u32, height as u32, levels).expect("the frame is whole");
        (frames, taken) = (frames + 1, sink(Shot::recorded(Content::Pixels(image), Vec::new())));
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
        None if status.success() => {
            Ok(Vec::from_iter(curve.map(|_| "It is HDR, and was brought to the range of the car's camera.".into())))
        }
        _ => Ok(vec![format!("ffmpeg could not read all of it ({}).", first.unwrap_or("it stopped early"))]),
    }
}
