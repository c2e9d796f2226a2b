//! Recognises the layers that take nearly all of a network's time, so that an engine can run them its own way.

use ndarray::{Array4, ArrayD, Ix4};
use prost::Message;

use super::proto::{self, Attribute, Node, Tensor};
use super::{Graph, Weights};

/// An unpadded convolution with a bias, followed by ReLU.
pub struct Layer {
    /// Output channels, input channels, rows, columns.
    pub kernel: Array4<f32>,
    pub bias: Vec<f32>,
    /// Down and across.
    pub strides: [usize; 2],
}

/// Layers in a row, with nothing else reading the values between them. Both ends have their channels first.
pub struct ConvStack {
    pub input: String,
    pub layers: Vec<Layer>,
    pub output: String,
}

/// A value multiplied by one of the big matrices.
pub struct Product {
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
        let tensor = Tensor::decode(self.constants.iter().find(|constant| constant.0 == name)?.1.clone()).ok()?;
        let raw = tensor.raw_data.filter(|_| tensor.data_type == proto::FLOAT)?;
        Some(Weights::new(&tensor.dims, raw).ok()?.to_array())
    }

    /// The layer that `conv` starts, and the name of its result.
    fn layer(&self, conv: &Node) -> Option<(Layer, &str)> {
        let kernel = self.floats(conv.input.get(1).filter(|_| conv.op_type == "Conv" && conv.domain.is_empty())?)?;
        let kernel = kernel.into_dimensionality::<Ix4>().ok().filter(|kernel| !kernel.is_empty())?;
        let mut strides = [1, 1];
        for attribute in &conv.attribute {
            let Attribute { name, int, ints, .. } = Attribute::decode(attribute.clone()).ok()?;
            match (name.as_str(), &ints[..]) {
                ("strides", &[down @ 1..=64, across @ 1..=64]) => strides = [down as usize, across as usize],
                ("kernel_shape", _) | ("dilations", [1, 1]) | ("pads", [0, 0, 0, 0]) => {}
                ("group", _) if int == Some(1) => {}
                _ => return None,
            }
        }

        let channels = kernel.dim().0;
        let mut next = self.only_reader(conv.output.first()?)?;
        let bias = match conv.input.get(2) {
            Some(name) => self.floats(name).filter(|bias| bias.shape() == [channels])?,
            None => {
                let bias = self.floats(next.input.get(1).filter(|_| next.op_type == "Add")?)?;
                next = self.only_reader(next.output.first()?)?;
                (bias.shape() == [1, channels, 1, 1]).then_some(bias)?
            }
        };
        let output = next.output.first().filter(|_| next.op_type == "Relu")?;
        Some((Layer { kernel, bias: bias.into_iter().collect(), strides }, output))
    }
}
