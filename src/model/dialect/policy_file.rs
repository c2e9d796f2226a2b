//! `policy.json`, which describes any ONNX policy that looks at grey frames and picks classes.

use serde::{Deserialize, Serialize};

use super::{Binding, CameraInput, HeadOutput, names, shape_text};
use crate::error::Problem;
use crate::model::graph::Graph;
use crate::policy::{Action, ActionSpace, Axis, CameraFormat, Head, PolicySpec, Values};

/// The file's name, and its key in an ONNX file's metadata.
pub const NAME: &str = "policy.json";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PolicyFile {
    pub input: Input,
    pub heads: Vec<HeadEntry>,
}

/// An unknown key is refused, because ignoring a `mean` or a `crop` would give a plausible wrong score.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Input {
    pub name: String,
    pub width: usize,
    pub height: usize,
    pub history: usize,
    /// `NCHW` or `NHWC`.
    pub layout: String,
    pub grey_weights: [f32; 3],
    pub white: f32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HeadEntry {
    pub output: String,
    /// `steer` or `accelerate`.
    pub axis: String,
    /// `logits` or `probabilities`.
    pub values: String,
    /// In output order.
    pub classes: Vec<String>,
}

fn choose<T: Copy>(key: &str, word: &str, choices: [(&str, T); 2]) -> Result<T, Problem> {
    let found = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(word.trim()));
    found
        .map(|choice| choice.1)
        .ok_or_else(|| format!("`{key}` is `{word}`; it must be {} or {}", choices[0].0, choices[1].0))
}

impl HeadEntry {
    fn head(&self) -> Result<Head, Problem> {
        let axis = choose("axis", &self.axis, [("steer", Axis::Steer), ("accelerate", Axis::Accelerate)])?;
        let class = |word: &String| {
            let unknown = || format!("the head `{}` has the class `{word}`; use {}", self.output, axis.choices());
            axis.parse(word).map(Action::Class).ok_or_else(unknown)
        };
        if self.classes.len() < 2 {
            return Err(format!("the head `{}` needs at least two classes, listed in output order", self.output));
        }
        Ok(Head { axis, space: ActionSpace::Discrete(self.classes.iter().map(class).collect::<Result<_, _>>()?) })
    }

    fn values(&self) -> Result<Values, Problem> {
        choose("values", &self.values, [("logits", Values::Linear), ("probabilities", Values::Probabilities)])
    }
}

impl PolicyFile {
    pub(super) fn parse(json: &str) -> Result<Self, Problem> {
        let file: Self = crate::files::json(json)
            .map_err(|error| format!("is not a valid policy.json: {error}; docs/models.md shows the form"))?;
        file.spec()?;
        Ok(file)
    }

    pub fn spec(&self) -> Result<PolicySpec, Problem> {
        let Input { width, height, history, grey_weights, white, .. } = self.input;
        if width.min(height).min(history) == 0 || white <= 0.0 {
            return Err("its width, height, history and white must all be above 0".into());
        }
        if (grey_weights.iter().sum::<f32>() - 1.0).abs() > 0.01 {
            return Err(format!("its grey_weights {grey_weights:?} do not add up to 1; put any scale in `white`"));
        }
        let heads: Vec<Head> = self.heads.iter().map(HeadEntry::head).collect::<Result<_, _>>()?;
        let on = |axis| heads.iter().filter(|head| head.axis == axis).count();
        if on(Axis::Steer) != 1 || on(Axis::Accelerate) > 1 {
            return Err("it must have one steer head and at most one accelerate head".into());
        }
        Ok(PolicySpec { observation: CameraFormat { width, height, history, grey_weights, white }, heads })
    }

    pub(super) fn bind(&self, source: &str, graph: &Graph) -> Result<Binding, Problem> {
        let Input { name, width, height, history, layout, .. } = &self.input;
        let in_source = |problem| format!("{source}: {problem}");
        let port = match graph.inputs() {
            [port] if port.name == *name => port,
            ports => {
                return Err(format!("takes {}, but {source} names the one input `{name}`; correct it", names(ports)));
            }
        };
        let channels_first = choose("layout", layout, [("NCHW", true), ("NHWC", false)]).map_err(in_source)?;
        let described = if channels_first { [history, height, width] } else { [height, width, history] };
        let fits = |sizes: &[Option<usize>]| {
            sizes.iter().zip(described).all(|(size, wanted)| size.is_none_or(|size| size == *wanted))
        };
        if !(port.shape.is_empty() || (port.shape.len() == 4 && fits(&port.shape[1..]))) {
            let [a, b, c] = described;
            return Err(format!(
                "takes {}, but {source} describes N×{a}×{b}×{c}; correct its size, history or layout",
                shape_text(port)
            ));
        }
        let output = |entry: &HeadEntry| {
            let port = graph.outputs().iter().find(|port| port.name == entry.output).ok_or_else(|| {
                format!("has the outputs {}, but {source} names `{}`; correct it", names(graph.outputs()), entry.output)
            })?;
            let stated = entry.values().map_err(in_source)?;
            match HeadOutput::trace(graph, port) {
                Ok(output) if output.values == stated => Ok(output),
                Ok(_) => Err(format!(
                    "{source} says that `{}` holds {}, but the graph {} in a softmax; correct `values`",
                    entry.output,
                    entry.values,
                    if stated == Values::Linear { "ends" } else { "does not end" }
                )),
                // The graph gives no answer, so the file's word stands.
                Err(_) => Ok(HeadOutput { name: port.name.clone(), values: stated, logits: port.name.clone() }),
            }
        };
        Ok(Binding {
            spec: self.spec()?,
            camera: CameraInput { name: name.clone(), channels_first, eyes: 1 },
            lidars: Vec::new(),
            outputs: self.heads.iter().map(output).collect::<Result<_, _>>()?,
            fixed_batch: port.shape.first().copied().flatten(),
            most_rows: 1,
            assumptions: Vec::new(),
            described_by: source.into(),
        })
    }
}
