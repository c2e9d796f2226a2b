//! Draws and writes the results that are handed in. It computes no score.

pub(crate) mod csv;
pub(crate) mod heat;
pub(crate) mod html;
pub(crate) mod plot;
pub(crate) mod replay;
pub(crate) mod table;
pub(crate) mod trace;
pub(crate) mod track;
pub mod verdict;

use image::RgbImage;

/// "0.486", or a dash for what is undefined.
pub fn score_text(score: Option<f64>) -> String {
    score.map_or("–".into(), |score| format!("{score:.3}"))
}

/// Replaces control characters, so that a name can't steer a terminal or break a line.
pub(crate) fn printable(text: &str) -> String {
    text.replace(char::is_control, "\u{fffd}")
}

/// Signed, so that it is never taken for a frame.
pub(crate) fn png(image: &RgbImage) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut encode = || {
        let mut encoder = png::Encoder::new(&mut bytes, image.width(), image.height());
        encoder.set_color(png::ColorType::Rgb);
        encoder.set_compression(png::Compression::Fast);
        encoder.add_text_chunk("Software".into(), "drceval".into())?;
        encoder.write_header()?.write_image_data(image)
    };
    encode().expect("a non-empty image always encodes into memory");
    bytes
}

/// Unlike a plot it is not signed, because it is meant to be read as a frame.
pub(crate) fn frame_png(image: &RgbImage) -> Vec<u8> {
    let mut bytes = std::io::Cursor::new(Vec::new());
    image.write_to(&mut bytes, image::ImageFormat::Png).expect("a non-empty image always encodes into memory");
    bytes.into_inner()
}

fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}
