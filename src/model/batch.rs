//! Lays observations out as a network's input tensors.

use ndarray::{Array2, ArrayD, ArrayViewD};

use super::Observation;
use super::dialect::Binding;
use super::engine::Feed;
use crate::error::Problem;

/// Its buffers are reused from one fill to the next.
pub(crate) struct Batch {
    pub binding: Binding,
    rows: usize,
    camera: Vec<f32>,
    lidars: Vec<Vec<f32>>,
}

impl Batch {
    pub(crate) fn new(binding: &Binding) -> Self {
        Self { binding: binding.clone(), rows: 0, camera: Vec::new(), lidars: vec![Vec::new(); binding.lidars.len()] }
    }

    /// Rows past the observations, which a fixed batch size may call for, keep what they held.
    pub(crate) fn fill(&mut self, observations: &[Observation]) {
        self.fill_lidars(observations);
        let Binding { spec, camera, .. } = &self.binding;
        let (pixels, channels) = (spec.observation.pixels(), spec.observation.history * camera.eyes);
        let scale = spec.observation.white / 255.0;
        for (observation, row) in observations.iter().zip(self.camera.chunks_exact_mut(pixels * channels)) {
            let eyes = [observation.grey, observation.right_eye.unwrap_or(observation.grey)];
            for channel in 0..channels {
                let plane = &eyes[channel % camera.eyes][channel / camera.eyes * pixels..][..pixels];
                if camera.channels_first || channels == 1 {
                    row[channel * pixels..].iter_mut().zip(plane).for_each(|(to, from)| *to = from * scale);
                } else {
                    row[channel..].iter_mut().step_by(channels).zip(plane).for_each(|(to, from)| *to = from * scale);
                }
            }
        }
    }

    /// Like [`Batch::fill`], for a part of a network that does not read the camera.
    pub(crate) fn fill_lidars(&mut self, observations: &[Observation]) {
        let Binding { spec, camera, lidars, fixed_batch, .. } = &self.binding;
        self.rows = fixed_batch.unwrap_or(observations.len());
        self.camera.resize(self.rows * spec.observation.values() * camera.eyes, 0.0);
        for (input, values) in lidars.iter().zip(&mut self.lidars) {
            values.resize(self.rows * input.width, 0.0);
            for (observation, row) in observations.iter().zip(values.chunks_exact_mut(input.width)) {
                input.encoding.encode(observation.lidar_m, row);
            }
        }
    }

    pub(crate) fn feeds(&self) -> Result<Vec<Feed<'_>>, Problem> {
        let lidars = self.binding.lidars.iter().map(|input| &input.name).zip(&self.lidars);
        std::iter::once((&self.binding.camera.name, &self.camera))
            .chain(lidars)
            .map(|(name, values)| {
                let shape = self.binding.shape_of(name, self.rows);
                Ok((name.as_str(), ArrayViewD::from_shape(shape, values).map_err(|error| error.to_string())?))
            })
            .collect()
    }

    /// Reads an output as one row for each row of this batch.
    pub(crate) fn table(&self, output: ArrayD<f32>) -> Result<Array2<f32>, Problem> {
        let (shape, rows) = (output.shape().to_vec(), self.rows);
        let fits = rows == 1 || shape.iter().find(|&&size| size != 1) == Some(&rows);
        let width = output.len() / rows;
        match output.into_shape_with_order((rows, width)) {
            Ok(table) if fits => Ok(table),
            _ => Err(format!(
                "gives an output of shape {shape:?} for {rows} frames; export it with the batch as the first axis"
            )),
        }
    }
}
