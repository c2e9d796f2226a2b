//! Convolutions and pools: where their window goes, with every default and automatic padding spelt out.

use super::super::proto::Attribute;
use super::{Call, Obstacle, product};

/// Bounds each size, so that sums of them can't overflow.
const MAX_SIZE: usize = 1 << 20;

/// Each list has an entry for each axis after the channels. `pads` has all the starts, and then all the ends.
pub(super) struct Window {
    kernel: Vec<usize>,
    strides: Vec<usize>,
    dilations: Vec<usize>,
    pads: Vec<usize>,
}

fn is_pool(call: &Call) -> bool {
    call.op().ends_with("Pool")
}

impl Window {
    pub(super) fn of(call: &Call) -> Result<Self, Obstacle> {
        let sizes = call.shape(0)?.get(2..).ok_or_else(|| call.misfit())?;
        if !(1..=2).contains(&sizes.len()) {
            return Err(call.unsupported(&format!("in {} dimensions", sizes.len())));
        }
        let list = |name: &str, default: Vec<usize>, least: usize, length: usize| {
            let listed = call.node.setting(name).map_or(Ok(default), |setting| call.sizes(&setting.ints))?;
            let fits = listed.len() == length && listed.iter().all(|size| (least..=MAX_SIZE).contains(size));
            if fits { Ok(listed) } else { Err(call.misfit()) }
        };
        let (axes, weights) = (sizes.len(), if is_pool(call) { None } else { call.shape(1)?.get(2..) });
        let mut window = Self {
            kernel: list("kernel_shape", weights.unwrap_or_default().into(), 1, axes)?,
            strides: list("strides", vec![1; axes], 1, axes)?,
            dilations: list("dilations", vec![1; axes], 1, axes)?,
            pads: list("pads", vec![0; 2 * axes], 0, 2 * axes)?,
        };
        if !is_pool(call) && weights != Some(&window.kernel) {
            return Err(call.misfit());
        }
        let automatic = call.text("auto_pad", "NOTSET");
        for (axis, &size) in sizes.iter().enumerate().filter(|_| automatic != "NOTSET") {
            let stride = window.strides[axis];
            let total = (size.div_ceil(stride).saturating_sub(1) * stride + window.reach(axis)).saturating_sub(size);
            [window.pads[axis], window.pads[axes + axis]] = match automatic.as_str() {
                "VALID" => [0, 0],
                "SAME_UPPER" => [total / 2, total - total / 2],
                "SAME_LOWER" => [total - total / 2, total / 2],
                _ => return Err(call.unsupported(&format!("with the padding `{automatic}`"))),
            };
        }
        Ok(window)
    }

    fn reach(&self, axis: usize) -> usize {
        (self.kernel[axis] - 1) * self.dilations[axis] + 1
    }

    pub(super) fn settings(&self, call: &Call) -> Vec<Attribute> {
        let Self { kernel, strides, dilations, pads } = self;
        let lists = [("kernel_shape", kernel), ("strides", strides), ("pads", pads), ("dilations", dilations)];
        let is_wanted =
            |(name, sizes): &(&str, &Vec<usize>)| !(is_pool(call) && *name == "dilations" && product(sizes) == 1);
        lists
            .into_iter()
            .filter(is_wanted)
            .map(|(name, sizes)| Attribute::ints(name, sizes.iter().map(|&size| size as i64)))
            .collect()
    }

    /// The output's shape, and the products for each of its values.
    pub(super) fn output(&self, call: &Call) -> Result<(Vec<usize>, usize), Obstacle> {
        let (input, axes) = (call.shape(0)?, self.kernel.len());
        let groups = call.sizes(&[call.int("group", 1)])?[0];
        let (channels, depth) = match call.op() {
            _ if is_pool(call) => (input[1], 1),
            "ConvTranspose" => (call.shape(1)?[1].saturating_mul(groups), input[1]),
            _ if call.shape(1)?[1].saturating_mul(groups) != input[1] => return Err(call.misfit()),
            _ => (call.shape(1)?[0], call.shape(1)?[1]),
        };
        let extra = call.node.setting("output_padding").map_or(Ok(Vec::new()), |setting| call.sizes(&setting.ints))?;
        let size = |axis: usize| {
            let (size, stride, before) = (input[2 + axis], self.strides[axis], self.pads[axis]);
            let padding = before + self.pads[axes + axis];
            if call.op() == "ConvTranspose" {
                let spread = size.checked_sub(1)? * stride + self.reach(axis);
                return spread.saturating_add(extra.get(axis).copied().unwrap_or(0)).checked_sub(padding);
            }
            let room = (size + padding).checked_sub(self.reach(axis))?;
            // Rounding up may add one window, unless it would start in the padding.
            let added =
                call.int("ceil_mode", 0) != 0 && room % stride != 0 && (room / stride + 1) * stride < size + before;
            Some(room / stride + 1 + usize::from(added))
        };
        let shape = [Some(input[0]), Some(channels)].into_iter().chain((0..axes).map(size)).collect::<Option<_>>();
        Ok((shape.ok_or_else(|| call.misfit())?, depth.saturating_mul(product(&self.kernel))))
    }
}
