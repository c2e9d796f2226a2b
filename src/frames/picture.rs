//! One frame at the size that a policy sees it.

use std::io::Cursor;
use std::path::Path;

use bytes::Bytes;
use image::imageops::{FilterType, resize};
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, RgbImage};
use zune_jpeg::JpegDecoder;
use zune_jpeg::zune_core::colorspace::ColorSpace;
use zune_jpeg::zune_core::options::DecoderOptions;

use crate::error::Problem;
use crate::files::{self, MB};
use crate::{Error, Result};

const MAX_FILE_BYTES: u64 = 128 * MB;
/// Above any phone's usual photo.
const MAX_PIXELS: u64 = 64_000_000;
/// Resizing takes memory by the width, however low the picture is.
const MAX_SIDE: u32 = 32_768;

/// Eight-bit colour, as the simulator has it before turning it grey.
#[doc(hidden)]
#[derive(Clone, Debug, PartialEq)]
pub struct Picture {
    /// All of red, then green, then blue, so that making grey vectorises.
    pub(super) planes: Bytes,
    pub(super) width: u32,
    pub(super) height: u32,
    /// Its size before resizing.
    pub original_size: (u32, u32),
}

/// The mean green of each of a picture's 16×12 blocks, in which noise and a pixel's shake hardly show.
pub(crate) struct Sketch([f32; SKETCH[0] * SKETCH[1]]);

const SKETCH: [usize; 2] = [16, 12];
/// The mean difference of blocks, out of 255, under which two frames show the same moment.
const ALIKE_WITHIN: f32 = 3.0;

impl Sketch {
    pub(crate) fn is_like(&self, other: &Self) -> bool {
        self.0.iter().zip(&other.0).map(|(a, b)| (a - b).abs()).sum::<f32>() < ALIKE_WITHIN * self.0.len() as f32
    }
}

impl Picture {
    pub(crate) fn sketch(&self) -> Sketch {
        let (width, height) = (self.width as usize, self.height as usize);
        let span = |at: usize, size: usize, blocks: usize| at * size / blocks..((at + 1) * size).div_ceil(blocks);
        Sketch(std::array::from_fn(|block| {
            let (rows, columns) =
                (span(block / SKETCH[0], height, SKETCH[1]), span(block % SKETCH[0], width, SKETCH[0]));
            let green = |row: usize| &self.planes[(height + row) * width..][columns.clone()];
            let sum: u32 = rows.clone().map(|row| green(row).iter().map(|&level| u32::from(level)).sum::<u32>()).sum();
            sum as f32 / (rows.len() * columns.len()) as f32
        }))
    }

    /// Decodes a PNG or JPEG, turns it upright, and resizes it. Transparency is ignored.
    pub fn read(path: &Path, width: usize, height: usize) -> Result<Self, Problem> {
        Ok(Self::resized(&decode(&read_file(path)?)?, width, height))
    }

    pub fn resized(image: &RgbImage, width: usize, height: usize) -> Self {
        let (width, height) = (width as u32, height as u32);
        let smaller =
            (image.dimensions() != (width, height)).then(|| resize(image, width, height, FilterType::Triangle));
        let pixels = smaller.as_ref().unwrap_or(image).as_raw().as_chunks::<3>().0;
        let mut planes = Vec::with_capacity(pixels.len() * 3);
        (0..3).for_each(|channel| planes.extend(pixels.iter().map(|pixel| pixel[channel])));
        Self { planes: planes.into(), width, height, original_size: image.dimensions() }
    }

    pub fn bytes(&self) -> &[u8] {
        &self.planes
    }

    fn pixels(&self) -> impl Iterator<Item = [u8; 3]> {
        let (red, rest) = self.planes.split_at(self.planes.len() / 3);
        let (green, blue) = rest.split_at(red.len());
        red.iter().zip(green).zip(blue).map(|((&red, &green), &blue)| [red, green, blue])
    }

    /// Writes unrounded grey in 0–255. Each colour is first multiplied by its gain and clipped, as a sensor would.
    pub fn grey(&self, weights: [f32; 3], gains: [f32; 3], out: &mut [f32]) {
        for (grey, pixel) in out.iter_mut().zip(self.pixels()) {
            let part = |channel: usize| {
                let level = f32::from(pixel[channel]) * gains[channel];
                weights[channel] * if level < 255.0 { level } else { 255.0 }
            };
            *grey = part(0) + part(1) + part(2);
        }
    }

    pub fn to_image(&self) -> RgbImage {
        let mut image = RgbImage::new(self.width, self.height);
        image.pixels_mut().zip(self.pixels()).for_each(|(to, from)| to.0 = from);
        image
    }
}

pub(crate) fn read_file(path: &Path) -> Result<Vec<u8>, Problem> {
    files::read(path, MAX_FILE_BYTES).map_err(|error| match error {
        Error::Missing { .. } if path.to_string_lossy().contains('\u{fffd}') => {
            "has letters that are not UTF-8; save the labels as \"CSV UTF-8\"".into()
        }
        Error::Missing { file } => format!("not found; looked for {file}"),
        Error::Input { problem, .. } => problem,
        other => other.to_string(),
    })
}

pub(crate) fn check_size(width: u32, height: u32) -> Result<(), Problem> {
    if u64::from(width) * u64::from(height) > MAX_PIXELS || width.max(height) > MAX_SIDE {
        return Err(format!(
            "is {width}×{height}, over the limit of {} megapixels or {MAX_SIDE} pixels a side; make it smaller",
            MAX_PIXELS / 1_000_000
        ));
    }
    Ok(())
}

/// A PNG or JPEG, upright.
pub(crate) fn decode(bytes: &[u8]) -> Result<RgbImage, Problem> {
    let corrupt =
        |cause: image::ImageError| format!("is a corrupt image ({}); save it again", cause.to_string().trim());
    let format =
        image::guess_format(bytes).ok().filter(|format| [ImageFormat::Png, ImageFormat::Jpeg].contains(format));
    let format = format.ok_or("is not a PNG or JPEG image, or is corrupt; save it again as one of those")?;
    let tidied = (format == ImageFormat::Jpeg).then(|| without_stray_bytes(bytes)).flatten();
    let bytes = tidied.as_deref().unwrap_or(bytes);
    let mut decoder = ImageReader::with_format(Cursor::new(bytes), format).into_decoder().map_err(corrupt)?;
    let (width, height) = decoder.dimensions();
    check_size(width, height)?;
    let orientation = decoder.orientation().map_err(corrupt)?;
    let mut image = match format {
        ImageFormat::Jpeg => strict_jpeg(bytes, width, height)?.into(),
        _ => DynamicImage::from_decoder(decoder).map_err(corrupt)?,
    };
    image.apply_orientation(orientation);
    Ok(image.into_rgb8())
}

/// Some cameras leave bytes between a JPEG's segments, which the strict decoder would take for damage.
fn without_stray_bytes(jpeg: &[u8]) -> Option<Vec<u8>> {
    const START_OF_SCAN: u8 = 0xda;
    let (mut tidied, mut rest, mut in_scan) = (jpeg.get(..2)?.to_vec(), &jpeg[2..], false);
    loop {
        let is_marker = |pair: &[u8]| pair[0] == 0xff && matches!(pair[1], 0xc0..=0xcf | 0xd9..=0xfe);
        let (between, segment) = rest.split_at(rest.windows(2).position(is_marker)?);
        tidied.extend(if in_scan { between } else { &[] });
        let length = if segment[1] == 0xd9 { 0 } else { u16::from_be_bytes(*segment[2..].first_chunk()?) };
        let (segment, after) = segment.split_at_checked(2 + usize::from(length))?;
        tidied.extend(segment);
        if segment[1] == 0xd9 {
            return Some(tidied);
        }
        (rest, in_scan) = (after, segment[1] == START_OF_SCAN);
    }
}

/// `image` fills in a damaged JPEG with grey and reports nothing, and that would be scored as a real frame.
fn strict_jpeg(bytes: &[u8], width: u32, height: u32) -> Result<RgbImage, Problem> {
    let options = DecoderOptions::default().set_strict_mode(true).jpeg_set_out_colorspace(ColorSpace::RGB);
    let options = options.set_max_width(width as usize).set_max_height(height as usize);
    let pixels = JpegDecoder::new_with_options(Cursor::new(bytes), options).decode().ok();
    pixels
        .and_then(|pixels| RgbImage::from_raw(width, height, pixels))
        .ok_or_else(|| "is a corrupt image (the JPEG is cut short or damaged); copy or save it again".into())
}
