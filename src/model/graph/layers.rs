//! Recognises the layers that take nearly all of a network's time, so that an engine can run them its own way.

use ndarray::{Array4, ArrayD, Ix4};
use prost::Message;

use super::proto::{self, Attribute, Node};
use super::{Graph, Weights};

/// A convolution with a bias, followed by ReLU and then by a scale and a shift for each channel.
pub(crate) struct Layer {
    /// Rows, columns, input channels, output channels, in standard layout.
    pub kernel: Array4<f32>,
    pub bias: Vec<f32>,
    pub scale: Vec<f32>,
    pub shift: Vec<f32>,
    /// Down and across.
    pub strides: [usize; 2],
    /// Top, left, bottom and right.
    pub pads: [usize; 4],
}

/// Layers in a row, with nothing else reading the values between them. Both ends have their channels first.
pub(crate) struct ConvStack {
    pub input: String,
    pub layers: Vec<Layer>,
    pub output: String,
}

/// A value multiplied by one of the big matrices.
pub(crate) struct Product {
    pub input: String,
    pub weights: Weights,
    pub output: String,
}

impl Graph {
    pub(crate) fn largest_product(&self) -> Option<Product> {
        let products =
            self.nodes.iter().filter(|node| node.op_type == "MatMul" && node.domain.is_empty()).filter_map(|node| {
                let ([input, matrix], [output]) = (&node.input[..], &node.output[..]) else { return None };
                let (_, weights) = self.matrices.iter().find(|(name, _)| name == matrix)?;
                Some(Product { input: input.clone(), weights: weights.clone(), output: output.clone() })
            });
        products.max_by_key(|product| product.weights.raw().len())
    }

    /// The stack that starts at the first convolution, if that one is plain.
    pub(crate) fn conv_stack(&self) -> Option<ConvStack> {
        let first = self.nodes.iter().find(|node| node.op_type == "Conv")?;
        let (layer, mut output) = self.layer(first)?;
        let mut layers = vec![layer];
        // The count bounds a damaged file's cycle.
        while layers.len() < self.nodes.len()
            && let Some((layer, next)) = self.only_reader(output).and_then(|node| self.layer(node))
        {
            layers.push(layer);
            output = next;
        }
        Some(ConvStack { input: first.input.first()?.clone(), layers, output: output.into() })
    }

    /// The node that takes `value` as its first input, provided that nothing else uses the value.
    fn only_reader(&self, value: &str) -> Option<&Node> {
        let mut readers = self.nodes.iter().filter(|node| node.input.iter().any(|input| input == value));
        let private = self.outputs.iter().all(|port| port.name != value);
        readers.next().filter(|node| private && node.input[0] == value && readers.next().is_none())
    }

    fn floats(&self, name: &str) -> Option<ArrayD<f32>> {
        let tensor = self.constant(name)?;
        let listed = || tensor.float_data.iter().flat_map(|value| value.to_le_bytes()).collect();
        let raw = (tensor.data_type == proto::FLOAT).then(|| tensor.raw_data.clone().unwrap_or_else(listed))?;
        Some(Weights::new(&tensor.dims, raw).ok()?.to_array())
    }

    /// The layer that `conv` starts, and the name of its result.
    fn layer(&self, conv: &Node) -> Option<(Layer, &str)> {
        let kernel = self.floats(conv.input.get(1).filter(|_| conv.op_type == "Conv" && conv.domain.is_empty())?)?;
        let kernel = kernel.into_dimensionality::<Ix4>().ok().filter(|kernel| !kernel.is_empty())?;
        let (mut strides, mut pads) = ([1, 1], [0; 4]);
        for attribute in &conv.attribute {
            let Attribute { name, int, ints, .. } = Attribute::decode(attribute.clone()).ok()?;
            match (name.as_str(), &ints[..]) {
                ("strides", &[down @ 1..=64, across @ 1..=64]) => strides = [down as usize, across as usize],
                ("pads", &[top @ 0..=64, left @ 0..=64, bottom @ 0..=64, right @ 0..=64]) => {
                    pads = [top, left, bottom, right].map(|pad| pad as usize);
                }
                ("kernel_shape", _) | ("dilations", [1, 1]) => {}
                ("group", _) if int == Some(1) => {}
                _ => return None,
            }
        }

        let channels = kernel.dim().0;
        let mut next = self.only_reader(conv.output.first()?)?;
        let mut bias: Vec<f32> = match conv.input.get(2).filter(|name| !name.is_empty()) {
            Some(name) => self.floats(name).filter(|bias| bias.shape() == [channels])?.into_iter().collect(),
            None if next.op_type == "Add" => {
                let bias = self.floats(next.input.get(1)?).filter(|bias| bias.shape() == [1, channels, 1, 1])?;
                next = self.only_reader(next.output.first()?)?;
                bias.into_iter().collect()
            }
            None => vec![0.0; channels],
        };
        let mut kernel = kernel.permuted_axes([2, 3, 1, 0]).as_standard_layout().into_owned();
        if let Some([scale, shift]) = self.normalisation(next, channels) {
            kernel *= &ndarray::aview1(&scale);
            bias = (0..channels).map(|at| bias[at] * scale[at] + shift[at]).collect();
            next = self.only_reader(next.output.first()?)?;
        }
        let rectified = (next.op_type == "Relu").then(|| next.output.first())??;
        let after =
            self.only_reader(rectified).and_then(|node| Some((self.normalisation(node, channels)?, &node.output[0])));
        let ([scale, shift], output) = after.unwrap_or(([vec![1.0; channels], vec![0.0; channels]], rectified));
        Some((Layer { kernel, bias, scale, shift, strides, pads }, output))
    }

    /// The scale and shift that a batch normalisation comes to.
    fn normalisation(&self, node: &Node, channels: usize) -> Option<[Vec<f32>; 2]> {
        if node.op_type != "BatchNormalization" || node.output.len() != 1 {
            return None;
        }
        let part = |at: usize| self.floats(node.input.get(at)?).filter(|part| part.shape() == [channels]);
        let epsilon = node.setting("epsilon").and_then(|found| found.float).unwrap_or(1e-5);
        let scale = part(1)? / (part(4)? + epsilon).sqrt();
        let shift = part(2)? - part(3)? * &scale;
        Some([scale, shift].map(|part| part.into_iter().collect()))
    }
}
