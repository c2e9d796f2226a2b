//! A drawing in pixels, and the only place that calls plotters' back ends.

use std::path::Path;
use std::sync::Once;

use image::RgbImage;
use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use crate::output::{png, printable};
use crate::{Error, Result, files};

pub(crate) type Colour = [u8; 3];
pub(crate) type Point = [f64; 2];

const FONT: &str = "sans-serif";
/// plotters does not antialias shapes, so bitmaps are drawn this much larger and then shrunk.
const OVERSAMPLE: usize = 2;
/// plotters takes whole coordinates, so an SVG's are in fractions of a pixel.
const SVG_UNITS: f64 = 10.0;

#[derive(Clone, Copy)]
pub(crate) enum Anchor {
    Start,
    Middle,
    End,
}

enum Mark {
    /// With its opacity.
    Polygon(Vec<Point>, Colour, f64),
    Rectangle(Point, Point, Colour),
    Dot(Point, f64, Colour),
    Text(Point, String, f64, Colour, Anchor),
}

pub(crate) struct Figure {
    size: Point,
    marks: Vec<Mark>,
}

fn font(size: f64) -> FontDesc<'static> {
    static REGISTER: Once = Once::new();
    REGISTER.call_once(|| {
        let registered = plotters::style::register_font(FONT, FontStyle::Normal, dejavu::sans::regular());
        assert!(registered.is_ok(), "the embedded font is valid");
    });
    (FONT, size).into_font()
}

impl Figure {
    pub(crate) fn new(width: f64, height: f64) -> Self {
        Self { size: [width.round(), height.round()], marks: Vec::new() }
    }

    pub(crate) fn width(&self) -> f64 {
        self.size[0]
    }

    pub(crate) fn height(&self) -> f64 {
        self.size[1]
    }

    /// For a figure whose height is known only once it is laid out.
    pub(crate) fn set_height(&mut self, height: f64) {
        self.size[1] = height.round();
    }

    pub(crate) fn text_width(text: &str, size: f64) -> f64 {
        font(size).box_size(text).map_or(0.0, |(width, _)| f64::from(width))
    }

    /// `at` is level with the middle of the letters.
    pub(crate) fn text(&mut self, at: Point, text: &str, size: f64, colour: Colour, anchor: Anchor) {
        self.marks.push(Mark::Text(at, printable(text), size, colour, anchor));
    }

    /// Text from `at`, cut short if it is wider than `room`.
    pub(crate) fn fitted_text(&mut self, at: Point, text: &str, size: f64, colour: Colour, room: f64) {
        self.text(at, &Self::fit(text, size, room), size, colour, Anchor::Start);
    }

    pub(crate) fn fit(text: &str, size: f64, room: f64) -> String {
        let mut fitted: String = text.chars().take(200).collect();
        while fitted.chars().count() > 1 && Self::text_width(&fitted, size) > room {
            fitted = fitted.chars().take(fitted.chars().count() - 2).chain(['…']).collect();
        }
        fitted
    }

    pub(crate) fn polygon(&mut self, corners: Vec<Point>, colour: Colour, opacity: f64) {
        self.marks.push(Mark::Polygon(corners, colour, opacity));
    }

    pub(crate) fn rectangle(&mut self, from: Point, to: Point, colour: Colour) {
        self.marks.push(Mark::Rectangle(from, to, colour));
    }

    pub(crate) fn dot(&mut self, at: Point, radius: f64, colour: Colour) {
        self.marks.push(Mark::Dot(at, radius, colour));
    }

    /// Each stretch is a shape of its own, because plotters' joins throw spikes at sharp turns.
    pub(crate) fn line(&mut self, points: &[Point], colour: Colour, width: f64) {
        for &[[x0, y0], [x1, y1]] in points.array_windows() {
            let scale = width / 2.0 / (x1 - x0).hypot(y1 - y0).max(1e-9);
            let (x, y) = ((y0 - y1) * scale, (x1 - x0) * scale);
            self.polygon(vec![[x0 + x, y0 + y], [x1 + x, y1 + y], [x1 - x, y1 - y], [x0 - x, y0 - y]], colour, 1.0);
        }
        points.iter().skip(1).rev().skip(1).for_each(|&joint| self.dot(joint, width / 2.0, colour));
    }

    pub(crate) fn dashed(&mut self, from: Point, to: Point, colour: Colour, width: f64) {
        let length = (to[0] - from[0]).hypot(to[1] - from[1]);
        let at =
            |distance: f64| [0, 1].map(|axis| from[axis] + (to[axis] - from[axis]) * distance.min(length) / length);
        for dash in 0..(length / 10.0).ceil() as usize {
            self.line(&[at(dash as f64 * 10.0), at(dash as f64 * 10.0 + 6.0)], colour, width);
        }
    }

    /// `text_drop` lowers text by a share of its size, since the bitmap back end sets it too high.
    fn draw<B: DrawingBackend>(
        &self,
        area: &DrawingArea<B, Shift>,
        scale: f64,
        text_drop: f64,
    ) -> Result<(), DrawingAreaErrorKind<B::ErrorType>> {
        let place = |[x, y]: Point| ((x * scale).round() as i32, (y * scale).round() as i32);
        let rgb = |[red, green, blue]: Colour| RGBColor(red, green, blue);
        area.fill(&WHITE)?;
        for mark in &self.marks {
            match mark {
                Mark::Polygon(corners, colour, opacity) => area.draw(&Polygon::new(
                    corners.iter().copied().map(place).collect::<Vec<_>>(),
                    rgb(*colour).mix(*opacity).filled(),
                ))?,
                Mark::Rectangle(from, to, colour) => {
                    area.draw(&Rectangle::new([place(*from), place(*to)], rgb(*colour).filled()))?
                }
                Mark::Dot(at, radius, colour) => {
                    area.draw(&Circle::new(place(*at), (radius * scale).round() as i32, rgb(*colour).filled()))?
                }
                Mark::Text(at, text, size, colour, anchor) => {
                    let across = [HPos::Left, HPos::Center, HPos::Right][*anchor as usize];
                    area.draw_text(
                        text,
                        &font(size * scale).color(&rgb(*colour)).pos(Pos::new(across, VPos::Center)),
                        place([at[0], at[1] + size * text_drop]),
                    )?
                }
            }
        }
        area.present()
    }

    pub(crate) fn image(&self) -> RgbImage {
        let [width, height] = self.size.map(|size| size as usize);
        let stride = width * OVERSAMPLE * 3;
        let mut large = vec![0; stride * height * OVERSAMPLE];
        let backend =
            BitMapBackend::with_buffer(&mut large, ((width * OVERSAMPLE) as u32, (height * OVERSAMPLE) as u32));
        self.draw(&backend.into_drawing_area(), OVERSAMPLE as f64, 0.16).expect("drawing into memory can't fail");

        let mut image = RgbImage::new(width as u32, height as u32);
        for (row, rows) in image.chunks_exact_mut(width * 3).zip(large.chunks_exact(stride * OVERSAMPLE)) {
            let (upper, lower) = (rows[..stride].as_chunks::<6>().0, rows[stride..].as_chunks::<6>().0);
            for ((pixel, upper), lower) in row.as_chunks_mut::<3>().0.iter_mut().zip(upper).zip(lower) {
                *pixel = [0, 1, 2].map(|at| {
                    ([upper[at], upper[at + 3], lower[at], lower[at + 3]].map(u16::from).iter().sum::<u16>() / 4) as u8
                });
            }
        }
        image
    }

    pub(crate) fn svg(&self) -> String {
        let [width, height] = self.size.map(|size| (size * SVG_UNITS) as u32);
        let mut svg = String::new();
        self.draw(&SVGBackend::with_string(&mut svg, (width, height)).into_drawing_area(), SVG_UNITS, 0.0)
            .expect("drawing into memory can't fail");
        let shown = format!("width=\"{}\" height=\"{}\"", self.size[0], self.size[1]);
        svg.replacen(&format!("width=\"{width}\" height=\"{height}\""), &shown, 1)
    }

    /// As PNG or SVG, by the file's extension.
    pub(crate) fn save(&self, path: &Path) -> Result<()> {
        match () {
            () if files::has_extension(path, &["png"]) => files::write(path, &png(&self.image())),
            () if files::has_extension(path, &["svg"]) => files::write(path, self.svg().as_bytes()),
            () => Err(Error::input(
                path.display(),
                "is not a kind of picture that drceval draws; end the name in .png or .svg",
            )),
        }
    }
}
