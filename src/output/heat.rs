//! Lays a Grad-CAM map over its frame.

use image::imageops::{FilterType, resize};
use image::{ImageBuffer, Luma, Rgb, RgbImage};
use ndarray::Array2;

use super::plot::{Anchor, Colour, Figure, INK, MUTED, PALETTE, ramp};
use crate::evaluate::explain::Explanation;
use crate::policy::{Action, ActionSpace, Axis, Head, Level};

/// Even in lightness, and so readable without colour vision.
pub(super) const HEAT: [Colour; 5] = [[20, 10, 60], [110, 25, 110], [200, 65, 75], [250, 150, 25], [252, 250, 160]];

/// The frame in grey, coloured by the map. An empty map leaves it grey.
///
/// Colour runs from the map's median to its peak, since a trained network finds a little of its answer everywhere.
pub(crate) fn overlay(frame: &RgbImage, map: &Array2<f32>) -> RgbImage {
    let mut sorted: Vec<f32> = map.iter().copied().collect();
    sorted.sort_by(f32::total_cmp);
    let (median, peak) = (sorted[sorted.len() / 2], sorted[sorted.len() - 1].max(f32::MIN_POSITIVE));
    let floor = if median < peak { median } else { 0.0 };
    let cells = ImageBuffer::from_fn(map.ncols() as u32, map.nrows() as u32, |x, y| {
        Luma([(map[[y as usize, x as usize]] - floor).max(0.0) / (peak - floor)])
    });
    let heat = resize(&cells, frame.width(), frame.height(), FilterType::Triangle);
    RgbImage::from_fn(frame.width(), frame.height(), |x, y| {
        let (heat, [red, green, blue]) = (f64::from(heat[(x, y)][0]), frame[(x, y)].0.map(f64::from));
        let (grey, cover) = (0.299 * red + 0.587 * green + 0.114 * blue, 0.72 * heat.sqrt());
        Rgb(ramp(&HEAT, heat).map(|level| (grey * (1.0 - cover) + f64::from(level) * cover) as u8))
    })
}

/// Where a frame and its map lie on a [`sheet`], whose width is `whole`.
#[derive(serde::Serialize)]
pub(crate) struct Window {
    left: f64,
    top: f64,
    width: f64,
    height: f64,
    whole: f64,
    /// Of each of the two.
    #[serde(skip)]
    size: [u32; 2],
}

impl Window {
    pub(crate) fn of(frame_size: [u32; 2]) -> Self {
        let scale = 320.0 / f64::from(frame_size[0].max(frame_size[1]));
        let size = frame_size.map(|size| ((f64::from(size) * scale) as u32).max(1));
        let width = 16.0 + 2.0 * f64::from(size[0]);
        Self { left: 16.0, top: 64.0, width, height: size[1].into(), whole: width + 312.0, size }
    }
}

/// Such as "Answered LEFT (+15°, 2 m/s); labelled STRAIGHT".
pub(crate) fn caption(label: Option<Level>, Explanation { decision, .. }: &Explanation) -> String {
    let answer = match decision.action {
        Action::Drive { .. } => {
            format!("{} ({})", Axis::Steer.name(decision.level), decision.action.describe(Axis::Steer))
        }
        Action::Class(level) => Axis::Steer.name(level).into(),
    };
    let label = label.map(|label| format!("; labelled {}", Axis::Steer.name(label))).unwrap_or_default();
    format!("Answered {answer}{label}")
}

/// One frame's page: the picture, the map, and what the steering head answered.
pub(crate) fn sheet(
    name: &str,
    label: Option<Level>,
    frame: &RgbImage,
    head: &Head,
    explanation: &Explanation,
) -> RgbImage {
    let Explanation { decision, map } = explanation;
    let Window { top, whole, size: [width, height], .. } = Window::of(frame.dimensions().into());
    let chart_left = whole - 280.0;
    let bars = decision.probabilities.len() as f64;
    let mut figure = Figure::new(whole, top + f64::from(height).max(13.0 * bars.min(120.0)) + 34.0);

    figure.fitted_text([16.0, 20.0], name, 17.0, INK, figure.width() - 32.0);
    figure.text([16.0, 44.0], &caption(label, explanation), 15.0, MUTED, Anchor::Start);
    let caption = match map.iter().any(|&heat| heat > 0.0) {
        true => "Brighter spoke more for the answer",
        false => "Nothing in this frame spoke for the answer",
    };
    figure.text([32.0 + f64::from(width), top + f64::from(height) + 16.0], caption, 13.0, MUTED, Anchor::Start);

    match &head.space {
        ActionSpace::Discrete(actions) => {
            let mut order: Vec<usize> = (0..actions.len()).collect();
            let place = |at: usize| match actions[at] {
                Action::Drive { steering_deg, speed } => (-steering_deg, speed),
                Action::Class(level) => (level.index() as f64, None),
            };
            order.sort_by(|&a, &b| place(a).partial_cmp(&place(b)).unwrap_or(std::cmp::Ordering::Equal));
            let step = ((figure.height() - top - 34.0) / bars).min(32.0);
            for (row, &at) in order.iter().enumerate() {
                let (y, share) = (top + step * (row as f64 + 0.5), decision.probabilities[at]);
                let (start, colour) = (chart_left + 104.0, if at == decision.output { PALETTE[1] } else { PALETTE[0] });
                figure.text([start - 6.0, y], &actions[at].describe(Axis::Steer), 13.0, INK, Anchor::End);
                figure.rectangle([start, y - 0.36 * step], [start + 130.0 * share, y + 0.36 * step], colour);
                figure.text([start + 130.0 * share + 5.0, y], &format!("{share:.2}"), 12.0, MUTED, Anchor::Start);
            }
        }
        ActionSpace::Continuous { steering_deg: range, .. } => {
            let x = |angle: f64| chart_left + 20.0 + 220.0 * (range.high - angle) / (range.high - range.low);
            let (y, angle) = (top + 90.0, decision.steering_deg().unwrap_or_default());
            figure.text([x(range.high), y - 40.0], "Steering (no probabilities)", 14.0, INK, Anchor::Start);
            figure.line(&[[x(range.high), y], [x(range.low), y]], MUTED, 2.0);
            figure.dot([x(angle), y], 7.0, PALETTE[1]);
            for end in [range.high, range.low] {
                figure.text([x(end), y + 22.0], &format!("{end:+}°"), 13.0, MUTED, Anchor::Middle);
            }
        }
    }
    let (mut page, large) = (figure.image(), resize(frame, width, height, FilterType::Triangle));
    image::imageops::replace(&mut page, &large, 16, top as i64);
    image::imageops::replace(&mut page, &overlay(&large, map), 32 + i64::from(width), top as i64);
    page
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_peak_stands_out_from_an_even_wash() {
        let (frame, mut map) = (RgbImage::from_pixel(9, 9, Rgb([100; 3])), Array2::from_elem((9, 9), 0.8));
        map[[4, 4]] = 1.0;
        let picture = overlay(&frame, &map);
        assert!(picture[(4, 4)][0] > 200 && picture[(0, 0)].0.iter().all(|level| level.abs_diff(100) <= 1));
    }

    #[test]
    fn an_empty_map_leaves_the_frame_and_a_hot_one_does_not_wrap_around() {
        let frame = RgbImage::from_pixel(8, 6, Rgb([250; 3]));
        assert!(
            overlay(&frame, &Array2::zeros((2, 2))).pixels().all(|pixel| pixel.0.iter().all(|&level| level >= 249))
        );
        assert!(
            overlay(&frame, &Array2::from_elem((2, 2), 9e9)).pixels().all(|pixel| pixel[0] > 240 && pixel[2] < 200)
        );
    }
}
