//! One lap as an animation, with the camera's view beside the map.

use std::borrow::Cow;

use color_quant::NeuQuant;
use image::{Rgb, RgbImage};

use super::plot::{Colour, Figure, INK, MUTED, Point, WHITE};
use super::track::{OBJECT, Plan, RESET, STARTING, speed_colour, speed_range};
use crate::race::{Stint, view};
use crate::sim::episode::{Ending, Moment};

const SIZE: [u32; 2] = [400, 160];
/// Where the camera's view lies.
const VIEW_AT: [u32; 2] = [8, 32];
/// A longer lap skips steps, which bounds the file's size.
const MAX_FRAMES: usize = 120;
const VIEW_COLOURS: usize = 64;
const GREYS: u8 = 24;
const SPEED_SHADES: u8 = 12;
const TRANSPARENT: u8 = 127;

/// The nearest of some colours, remembered for each colour at six bits a channel.
struct Palette {
    colours: Vec<Colour>,
    nearest: Vec<Option<u8>>,
}

impl Palette {
    fn new(views: impl Iterator<Item = RgbImage>) -> Self {
        let pixels: Vec<u8> = views.flat_map(|view| image::DynamicImage::from(view).into_rgba8().into_raw()).collect();
        let mut colours = NeuQuant::new(20, VIEW_COLOURS, &pixels).color_map_rgb().as_chunks().0.to_vec();
        colours.extend((0..GREYS).map(|at| [255 - at * 10; 3]));
        colours.extend((0..SPEED_SHADES).map(|at| speed_colour(at.into(), [0.0, f64::from(SPEED_SHADES - 1)])));
        colours.extend([RESET, INK, OBJECT]);
        colours.resize(usize::from(TRANSPARENT) + 1, WHITE);
        Self { colours, nearest: vec![None; 1 << 18] }
    }

    fn index(&mut self, colour: Colour) -> u8 {
        let cell = colour.iter().fold(0, |cell, &level| cell << 6 | usize::from(level >> 2));
        let distance = |at: &u8| {
            (0..3)
                .map(|channel| u32::from(self.colours[usize::from(*at)][channel].abs_diff(colour[channel])).pow(2))
                .sum::<u32>()
        };
        *self.nearest[cell].get_or_insert_with(|| (0..TRANSPARENT).min_by_key(distance).unwrap_or_default())
    }
}

fn dot(canvas: &mut [u8], [x, y]: Point, radius: i32, index: u8) {
    for (across, down) in (-radius..=radius).flat_map(|across| (-radius..=radius).map(move |down| (across, down))) {
        let (x, y) = (x as i32 + across, y as i32 + down);
        if across * across + down * down <= radius * radius
            && (0..SIZE[0] as i32).contains(&x)
            && (0..SIZE[1] as i32).contains(&y)
        {
            canvas[(y * SIZE[0] as i32 + x) as usize] = index;
        }
    }
}

/// Plays the stint's middling lap at its real speed. `None` if it has no step.
pub(crate) fn gif(checkpoint: &str, stint: &Stint) -> Option<Vec<u8>> {
    let mut laps: Vec<_> = stint.laps.iter().collect();
    laps.sort_by_key(|(lap, _)| (lap.resets, lap.steps));
    let (lap, steps) = laps.get(laps.len().checked_sub(1)? / 2)?;
    let (scenario, episode) = (stint.scenario, lap.episode(stint.scenario));
    let view = |[before, _]: &[Moment; 2]| view(scenario, &episode, before);
    let mut palette = Palette::new(steps.iter().step_by(steps.len().div_ceil(8).max(1)).map(view));

    let mut figure = Figure::new(SIZE[0].into(), SIZE[1].into());
    let seconds = lap.seconds(scenario);
    let unfinished = if lap.ending == Ending::Finished { "" } else { ", not finished" };
    let heading = format!("{checkpoint}: {seconds:.1} s, {}{unfinished}", crate::count(lap.resets as usize, "reset"));
    figure.fitted_text([8.0, 10.0], &heading, 13.0, INK, 384.0);
    figure.fitted_text([8.0, 23.0], &stint.title(), 12.0, MUTED, 384.0);
    let plan = Plan::fit(&scenario.route, [[176.0, 32.0], [392.0, 152.0]]);
    plan.draw_road(&mut figure, &scenario.route);
    steps[0][0].things.iter().filter(|thing| !thing.drives).for_each(|thing| plan.draw_thing(&mut figure, thing, 1.0));
    let mut map: Vec<u8> = figure.image().pixels().map(|&Rgb(colour)| palette.index(colour)).collect();

    let (mut bytes, [width, height]) = (Vec::new(), SIZE.map(|size| size as u16));
    let mut encoder = gif::Encoder::new(&mut bytes, width, height, palette.colours.as_flattened()).ok()?;
    encoder.set_repeat(gif::Repeat::Infinite).ok()?;
    let (skip, speeds, mut shown) = (
        steps.len().div_ceil(MAX_FRAMES).max(1),
        speed_range(std::slice::from_ref(stint)),
        vec![TRANSPARENT; map.len()],
    );
    for (number, some) in steps.chunks(skip).enumerate() {
        let mut canvas = map.clone();
        for (x, y, &Rgb(colour)) in view(&some[0]).enumerate_pixels() {
            canvas[((VIEW_AT[1] + y) * SIZE[0] + VIEW_AT[0] + x) as usize] = palette.index(colour);
        }
        for bot in some[0][0].things.iter().filter(|thing| thing.drives) {
            dot(&mut canvas, plan.at(bot.pose.at), 3, palette.index(OBJECT));
        }
        dot(&mut canvas, plan.at(some[0][0].pose.at), 4, palette.index(INK));
        for (at, [_, after]) in (number * skip..).zip(some) {
            let (radius, colour) = match after.fault {
                Some(_) => (3, RESET),
                None if lap.is_rolling(at, scenario) => (1, speed_colour(after.speed, speeds)),
                None => (1, STARTING),
            };
            dot(&mut map, plan.at(after.pose.at), radius, palette.index(colour));
        }
        // Only what has changed is stored. A GIF counts hundredths of a second, so rounding is carried forward.
        let changes: Vec<u8> =
            canvas.iter().zip(&shown).map(|(&new, &old)| if new == old { TRANSPARENT } else { new }).collect();
        let ends = [number, number + 1].map(|number| ((number * skip) as f64 * scenario.car.step_s() * 100.0).round());
        let (delay, buffer) = ((ends[1] - ends[0]) as u16, Cow::Owned(changes));
        encoder
            .write_frame(&gif::Frame {
                width,
                height,
                delay,
                buffer,
                transparent: Some(TRANSPARENT),
                ..Default::default()
            })
            .ok()?;
        shown = canvas;
    }
    encoder.into_inner().ok()?;
    Some(bytes)
}
