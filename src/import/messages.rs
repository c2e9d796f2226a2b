//! The ROS 2 messages that hold pictures. Fields are in the order of their definitions, which is all that CDR keeps.

use image::RgbImage;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_bytes::ByteBuf;

use super::{Content, Shot};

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

fn raw(Raw { height, width, encoding, step, data, .. }: Raw) -> Option<Content> {
    let (size, channels) = match encoding.as_str() {
        "rgb8" => (3, [0, 1, 2]),
        "bgr8" | "8UC3" => (3, [2, 1, 0]),
        "rgba8" => (4, [0, 1, 2]),
        "bgra8" => (4, [2, 1, 0]),
        "mono8" | "8UC1" => (1, [0; 3]),
        _ => return None,
    };
    let rows = data.chunks_exact((step as usize).max(1)).take(height as usize);
    let pixels =
        rows.flat_map(|row| row.chunks_exact(size).take(width as usize)).flat_map(|pixel| channels.map(|at| pixel[at]));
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
            "CameraMsg" => Some(Self::Camera),
            "CompressedImage" => Some(Self::Compressed),
            "Image" => Some(Self::Raw),
            _ => None,
        }
    }

    /// Of a stereo pair it takes the left. A message that can't be read gives a frame that can't be decoded.
    pub(super) fn shot(self, bytes: &[u8]) -> Shot {
        let (mut outputs, content) = match self {
            Self::Inference => with_pictures::<Vec<Output>>(bytes).unzip(),
            Self::Camera => (None, with_pictures::<()>(bytes).map(|found| found.1)),
            Self::Compressed => (None, decode(bytes).and_then(compressed)),
            Self::Raw => (None, decode(bytes).and_then(raw)),
        };
        outputs.iter_mut().for_each(|outputs| outputs.sort_by_key(|output| output.0));
        let outputs = outputs.into_iter().flatten().map(|output| output.1).collect();
        Shot::recorded(content.unwrap_or(Content::Encoded(Vec::new())), outputs)
    }
}
