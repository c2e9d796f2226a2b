//! Draws and writes the results that are handed in. It computes no score.

pub mod heat;
pub mod html;
pub mod plot;
pub mod publish;
pub mod table;
pub mod verdict;

use std::io::Cursor;

use image::RgbImage;

/// "0.486", or a dash for what is undefined.
pub fn score_text(score: Option<f64>) -> String {
    score.map_or("–".into(), |score| format!("{score:.3}"))
}

/// Replaces control characters, so that a name can't steer a terminal or break a line.
pub fn printable(text: &str) -> String {
    text.replace(char::is_control, "\u{fffd}")
}

pub fn png(image: &RgbImage) -> Vec<u8> {
    let mut bytes = Cursor::new(Vec::new());
    image.write_to(&mut bytes, image::ImageFormat::Png).expect("a non-empty image always encodes into memory");
    bytes.into_inner()
}
