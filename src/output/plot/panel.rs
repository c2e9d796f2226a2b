//! Axes, series and legends.

use super::figure::{Anchor, Colour, Figure, Point};
use super::{GRID, INK, MUTED, WHITE};

const LABEL_SIZE: f64 = 15.0;
/// Beyond this many points, markers would hide the line.
const MAX_MARKERS: usize = 60;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Glyph {
    Circle,
    Square,
    Diamond,
    Ring,
    SmallRing,
    Up,
    Down,
    Dashes,
    Band,
}

impl Glyph {
    pub(super) fn draw(self, figure: &mut Figure, [x, y]: Point, radius: f64, colour: Colour) {
        let (r, wide) = (radius, radius * 1.35);
        match self {
            Self::Circle => figure.dot([x, y], r, colour),
            Self::Square => figure.rectangle([x - r * 0.9, y - r * 0.9], [x + r * 0.9, y + r * 0.9], colour),
            Self::Diamond => {
                figure.polygon(vec![[x - wide, y], [x, y - wide], [x + wide, y], [x, y + wide]], colour, 1.0)
            }
            Self::Up => figure.polygon(vec![[x - wide, y + wide], [x, y - wide], [x + wide, y + wide]], colour, 1.0),
            Self::Down => figure.polygon(vec![[x - wide, y - wide], [x, y + wide], [x + wide, y - wide]], colour, 1.0),
            Self::Ring | Self::SmallRing => {
                let [outer, inner] = if self == Self::Ring { [10.0, 7.0] } else { [7.0, 5.5] };
                figure.dot([x, y], outer, colour);
                figure.dot([x, y], inner, WHITE);
            }
            Self::Dashes => figure.dashed([x - 13.0, y], [x + 13.0, y], colour, 1.2),
            Self::Band => figure.polygon(
                vec![[x - 12.0, y - 6.0], [x + 12.0, y - 6.0], [x + 12.0, y + 6.0], [x - 12.0, y + 6.0]],
                colour,
                0.25,
            ),
        }
    }
}

/// An entry in a legend.
#[derive(Clone)]
pub(super) struct Key {
    pub name: String,
    pub colour: Colour,
    pub glyph: Glyph,
}

impl Key {
    pub(super) fn new(name: impl Into<String>, colour: Colour, glyph: Glyph) -> Self {
        Self { name: name.into(), colour, glyph }
    }
}

/// Lays keys out in rows between `left` and `right`, outside any axes. Returns the height reached.
pub(super) fn legend(figure: &mut Figure, keys: &[Key], [left, right]: [f64; 2], top: f64) -> f64 {
    let (mut x, mut y) = (left, top + 12.0);
    for key in keys {
        let name = Figure::fit(&key.name, LABEL_SIZE, right - left - 34.0);
        let width = 32.0 + Figure::text_width(&name, LABEL_SIZE);
        if x > left && x + width > right {
            (x, y) = (left, y + 24.0);
        }
        if matches!(key.glyph, Glyph::Circle | Glyph::Square | Glyph::Diamond) {
            figure.line(&[[x, y], [x + 26.0, y]], key.colour, 2.0);
        }
        key.glyph.draw(figure, [x + 13.0, y], 4.0, key.colour);
        figure.text([x + 32.0, y], &name, LABEL_SIZE, INK, Anchor::Start);
        x += width + 20.0;
    }
    y + 14.0
}

pub(super) struct Series {
    pub key: Key,
    /// Position, value, and an interval around the value.
    pub points: Vec<(f64, f64, Option<[f64; 2]>)>,
}

#[derive(Clone)]
pub(super) struct Scale {
    pub range: [f64; 2],
    pub ticks: Vec<(f64, String)>,
}

impl Scale {
    /// Ticks at round values, at most about `count` of them and at least `finest` apart.
    pub(super) fn linear([low, high]: [f64; 2], count: f64, finest: f64) -> Self {
        let rough = ((high - low) / count).max(finest);
        let decade = 10f64.powf(rough.log10().floor());
        let step = [1.0, 2.0, 5.0]
            .into_iter()
            .map(|unit| unit * decade)
            .find(|&step| step >= rough * 0.999)
            .unwrap_or(10.0 * decade);
        let decimals = (-step.log10().floor()).max(0.0) as usize;
        let values =
            ((low / step - 1e-9).ceil() as i64..=(high / step + 1e-9).floor() as i64).map(|at| at as f64 * step);
        Self {
            range: [low, high],
            ticks: values.take(50).map(|value| (value, format!("{value:.decimals$}"))).collect(),
        }
    }

    /// Covers `values` with a margin.
    pub(super) fn around(values: impl Iterator<Item = f64>, count: f64, finest: f64) -> Self {
        let (low, high) =
            values.fold((f64::INFINITY, f64::NEG_INFINITY), |(low, high), value| (low.min(value), high.max(value)));
        let (low, high) = if low <= high { (low, high) } else { (0.0, 0.0) };
        let margin = if high > low { (high - low) * 0.04 } else { 0.9 };
        Self::linear([low - margin, high + margin], count, finest)
    }

    fn share(&self, value: f64) -> f64 {
        ((value - self.range[0]) / (self.range[1] - self.range[0])).clamp(0.0, 1.0)
    }
}

pub(super) struct Panel {
    /// The top left and bottom right corners of the data area.
    pub corners: [Point; 2],
    pub x: Scale,
    pub y: Scale,
}

impl Panel {
    pub(super) fn at(&self, x: f64, y: f64) -> Point {
        let [[left, top], [right, bottom]] = self.corners;
        [left + (right - left) * self.x.share(x), bottom - (bottom - top) * self.y.share(y)]
    }

    /// Returns the height reached by the labels underneath.
    pub(super) fn axes(&self, figure: &mut Figure, x_label: Option<&str>) -> f64 {
        let [[left, _], [right, bottom]] = self.corners;
        for (value, label) in &self.y.ticks {
            let y = self.at(0.0, *value)[1].round();
            figure.rectangle([left, y], [right, y + 1.0], GRID);
            figure.text([left - 8.0, y], label, LABEL_SIZE, MUTED, Anchor::End);
        }
        figure.rectangle([left, bottom], [right, bottom + 1.0], MUTED);
        for (value, label) in &self.x.ticks {
            let x = self.at(*value, 0.0)[0].round();
            figure.rectangle([x, bottom], [x + 1.0, bottom + 5.0], MUTED);
            figure.text([x, bottom + 17.0], label, LABEL_SIZE, MUTED, Anchor::Middle);
        }
        let Some(label) = x_label else { return bottom + 30.0 };
        figure.text([(left + right) / 2.0, bottom + 41.0], label, LABEL_SIZE + 1.0, INK, Anchor::Middle);
        bottom + 58.0
    }

    pub(super) fn band(&self, figure: &mut Figure, series: &Series) {
        let ends: Vec<(Point, Point)> = series
            .points
            .iter()
            .filter_map(|&(x, _, band)| band.map(|[low, high]| (self.at(x, low), self.at(x, high))))
            .collect();
        let outline = match ends[..] {
            [] => return,
            [([x, low], [_, high])] => vec![[x - 9.0, low], [x + 9.0, low], [x + 9.0, high], [x - 9.0, high]],
            _ => ends.iter().map(|end| end.0).chain(ends.iter().rev().map(|end| end.1)).collect(),
        };
        figure.polygon(outline, series.key.colour, 0.13);
    }

    pub(super) fn line(&self, figure: &mut Figure, series: &Series) {
        let points: Vec<Point> = series.points.iter().map(|&(x, y, _)| self.at(x, y)).collect();
        let roomy = points.len() <= MAX_MARKERS.min((self.corners[1][0] - self.corners[0][0]) as usize / 12);
        figure.line(&points, series.key.colour, if roomy { 2.0 } else { 1.0 });
        points.iter().filter(|_| roomy).for_each(|&point| series.key.glyph.draw(figure, point, 3.5, series.key.colour));
    }

    /// A dashed line at `x`, named just above the data area.
    pub(super) fn marker(&self, figure: &mut Figure, x: f64, name: &str) {
        let ([x, _], [[left, top], [right, bottom]]) = (self.at(x, 0.0), self.corners);
        figure.dashed([x, top], [x, bottom], INK, 1.2);
        let half = Figure::text_width(name, LABEL_SIZE) / 2.0;
        figure.text([x.max(left + half).min(right - half), top - 11.0], name, LABEL_SIZE, INK, Anchor::Middle);
    }
}
