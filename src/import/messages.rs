//! The ROS 2 messages that hold pictures. Fields are in the order of their definitions, which is all that CDR keeps.

use image::RgbImage;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_bytes::ByteBuf;

use super::{Content, Shot};
use crate::frames::picture;

/// In order of preference.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    /// What the car's network saw, with its outputs.
    Inference,
    Camera,
    Compressed,
    Raw,
}

/// Seconds, nanoseconds and a frame's name.
type Header = (i32, u32, String);
/// With its format.
type Compressed = (Header, String, ByteBuf);
/// Its place among the outputs, its value, and a box that the car leaves empty.
type Output = (i32, f32, [f32; 4]);

#[derive(Deserialize)]
struct Raw {
    _header: Header,
    height: u32,
    width: u32,
    encoding: String,
    _is_big_endian: u8,
    step: u32,
    data: ByteBuf,
}

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    cdr::deserialize_from(bytes, cdr::Bounded(bytes.len() as u64)).ok()
}

fn compressed((_, _, data): Compressed) -> Option<Content> {
    image::guess_format(&data).is_ok().then(|| Content::Encoded(data.into_vec()))
}

/// From BT.601's studio range, as OpenCV does it.
fn from_yuv(levels: [u8; 3]) -> [u8; 3] {
    let [y, u, v] = levels.map(f32::from);
    let (y, u, v) = (1.164 * (y - 16.0), u - 128.0, v - 128.0);
    [y + 1.596 * v, y - 0.391 * u - 0.813 * v, y + 2.018 * u].map(|level| level.round() as u8)
}

fn raw(Raw { height, width, encoding, step, data, .. }: Raw) -> Option<Content> {
    // A group's bytes, and where each of its pixels has its channels.
    let (size, places): (usize, &[[usize; 3]]) = match encoding.to_lowercase().as_str() {
        "rgb8" => (3, &[[0, 1, 2]]),
        "bgr8" | "8uc3" => (3, &[[2, 1, 0]]),
        "rgba8" => (4, &[[0, 1, 2]]),
        "bgra8" | "8uc4" => (4, &[[2, 1, 0]]),
        "mono8" | "8uc1" => (1, &[[0; 3]]),
        "yuv422_yuy2" | "yuyv" => (4, &[[0, 1, 3], [2, 1, 3]]),
        "yuv422" | "uyvy" => (4, &[[1, 0, 2], [3, 0, 2]]),
        _ => {
            let name = encoding.escape_debug().take(40).collect::<String>();
            return Some(Content::Unreadable(format!("its encoding is `{name}`; record RGB, BGR, grey or YUV 4:2:2")));
        }
    };
    if let Err(problem) = picture::check_size(width, height) {
        return Some(Content::Unreadable(format!("a picture {problem}")));
    }
    let colour = |levels| if places.len() > 1 { from_yuv(levels) } else { levels };
    let pixels = data.chunks_exact((step as usize).max(1)).take(height as usize).flat_map(|row| {
        let levels = row.chunks_exact(size).flat_map(|group| places.iter().map(|place| place.map(|at| group[at])));
        levels.take(width as usize).flat_map(colour)
    });
    RgbImage::from_raw(width, height, pixels.collect()).filter(|image| !image.is_empty()).map(Content::Pixels)
}

/// The first picture after `T`. AWS's software sends raw pictures, and the community's compressed ones.
fn with_pictures<T: DeserializeOwned>(bytes: &[u8]) -> Option<(T, Content)> {
    let of_compressed =
        |(before, pictures): (T, Vec<Compressed>)| Some((before, compressed(pictures.into_iter().next()?)?));
    let of_raw = |(before, pictures): (T, Vec<Raw>)| Some((before, raw(pictures.into_iter().next()?)?));
    decode(bytes).and_then(of_compressed).or_else(|| decode(bytes).and_then(of_raw))
}

impl Kind {
    pub(super) fn named(name: &str) -> Option<Self> {
        match name.rsplit('/').next()? {
            "InferResultsArray" => Some(Self::Inference),
            // Both start with their pictures.
            "CameraMsg" | "EvoSensorMsg" => Some(Self::Camera),
            "CompressedImage" => Some(Self::Compressed),
            "Image" => Some(Self::Raw),
            _ => None,
        }
    }

    /// Of a stereo pair it takes the left.
    pub(super) fn shot(self, bytes: &[u8]) -> Shot {
        let (mut outputs, content) = match self {
            Self::Inference => with_pictures::<Vec<Output>>(bytes).unzip(),
            Self::Camera => (None, with_pictures::<()>(bytes).map(|found| found.1)),
            Self::Compressed => (None, decode(bytes).and_then(compressed)),
            Self::Raw => (None, decode(bytes).and_then(raw)),
        };
        outputs.iter_mut().for_each(|outputs| outputs.sort_by_key(|output| output.0));
        let outputs = outputs.into_iter().flatten().map(|output| output.1).collect();
        let damaged = || Content::Unreadable("a message has no whole picture; check that the bag is whole".into());
        Shot::recorded(content.unwrap_or_else(damaged), outputs)
    }
}
