//! Matches DeepRacer's metadata to a graph, by the trainer's tensor names where the graph has them.

use super::metadata::{Metadata, Sensor};
use super::{Binding, CameraInput, HeadOutput, LidarInput, names, shape_text};
use crate::error::Problem;
use crate::model::graph::{Graph, Port};
use crate::policy::{Axis, CameraFormat, Head, PolicySpec, Values};

const PPO_OUTPUT: &str = "ppo_head_0/policy";
const SAC_OUTPUT: &str = "sac_policy_head_0/policy";
const TRAINER_SCOPE: &str = "main_level/agent/";

/// tf2onnx appends `:0` to TensorFlow's names.
fn plain(port: &Port) -> &str {
    port.name.strip_suffix(":0").unwrap_or(&port.name)
}

pub(super) fn bind(metadata: &Metadata, source: &str, graph: &Graph) -> Result<Binding, Problem> {
    let disagree = |network: &str, described: &str| {
        format!("the network {network}, but {source} {described}; use the metadata saved by the same training run")
    };
    let output = policy_output(graph)?;
    let head = HeadOutput::trace(graph, output)?;
    let (is_ppo, is_sac) = (plain(output).ends_with(PPO_OUTPUT), plain(output).ends_with(SAC_OUTPUT));
    // Under the trainer's own name, two outputs without a softmax are steering and speed, not two logits.
    let is_mean = (is_ppo || is_sac)
        && head.values == Values::Linear
        && output.shape.last().is_none_or(|width| width.unwrap_or(2) == 2);
    if metadata.is_continuous() && head.values == Values::Probabilities {
        return Err(disagree("is discrete", "describes continuous actions"));
    }
    if !metadata.is_continuous() && is_mean {
        return Err(disagree("is continuous", "lists discrete actions"));
    }
    if (is_sac && !metadata.sac) || (is_ppo && metadata.sac) {
        let (actual, stated) = if is_sac { ("sac", "clipped_ppo") } else { ("clipped_ppo", "sac") };
        return Err(disagree(&format!("was trained by {actual}"), &format!("says {stated}")));
    }

    let (mut cameras, mut lidars, mut sensors, mut assumptions) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for port in graph.inputs() {
        let named = plain(port).rsplit('/').next().and_then(Sensor::named);
        match (named.and_then(|sensor| Some((sensor, metadata.lidar(sensor)?))), &port.shape[..]) {
            (Some((sensor, encoding)), &[_, Some(width)]) => {
                if sensor == Sensor::DiscretizedLidar && metadata.sensors.is_some() && width != metadata.lidar_bins {
                    let described = format!("has a lidar_config for {}", metadata.lidar_bins);
                    return Err(disagree(&format!("takes {width} lidar values"), &described));
                }
                assumptions.push(format!(
                    "Frames have no lidar, so {} reads \"nothing in range\" (all {}).",
                    sensor.name(),
                    encoding.open_road()
                ));
                lidars.push(LidarInput { sensor: sensor.name(), name: port.name.clone(), width, encoding });
                sensors.push(sensor);
            }
            (None, [_, _, _, _]) => cameras.push(port),
            _ => {
                return Err(format!(
                    "its input `{}` ({}) is not a DeepRacer camera or lidar; a camera is N×120×160×1, \
                     and any other model needs a policy.json",
                    port.name,
                    shape_text(port)
                ));
            }
        }
    }
    let [port] = cameras[..] else {
        return Err(format!(
            "has the inputs {}, but a DeepRacer model has exactly one camera input",
            names(graph.inputs())
        ));
    };
    let (camera, observation) = camera(port)?;
    if camera.eyes == 2 {
        assumptions.insert(0, "Frames are single pictures, so both stereo cameras see the same frame.".into());
    }
    sensors.push(if camera.eyes == 2 { Sensor::Stereo } else { Sensor::Camera });
    sensors.sort();
    if let Some(stated) = metadata.sensors.as_ref().filter(|&stated| *stated != sensors) {
        let list = |sensors: &[Sensor]| sensors.iter().map(|sensor| sensor.name()).collect::<Vec<_>>().join(" and ");
        return Err(disagree(&format!("takes {}", list(&sensors)), &format!("lists the sensors {}", list(stated))));
    }

    Ok(Binding {
        spec: PolicySpec { observation, heads: vec![Head { axis: Axis::Steer, space: metadata.space.clone() }] },
        camera,
        lidars,
        outputs: vec![head],
        fixed_batch: port.shape[0],
        most_rows: 1,
        assumptions,
        described_by: source.into(),
    })
}

fn policy_output(graph: &Graph) -> Result<&Port, Problem> {
    let outputs = graph.outputs();
    let named = outputs.iter().find(|port| plain(port).ends_with(PPO_OUTPUT) || plain(port).ends_with(SAC_OUTPUT));
    match (named, outputs) {
        (Some(port), _) => Ok(port),
        // A .pb that is cut off between two nodes still parses, and ends on an inner layer.
        (None, [port, ..]) if port.name.starts_with(TRAINER_SCOPE) && !port.name.ends_with(":0") => {
            Err(format!("ends at `{}` and has no policy output, so it is truncated; copy it again", port.name))
        }
        (None, [port]) => Ok(port),
        _ => Err(format!(
            "has the outputs {}, and none is DeepRacer's; name the right one in a policy.json",
            names(outputs)
        )),
    }
}

fn camera(port: &Port) -> Result<(CameraInput, CameraFormat), Problem> {
    let found = match port.shape[1..] {
        [height, width, Some(eyes @ 1..=2)] => Some((false, eyes, height, width)),
        [Some(eyes @ 1..=2), height, width] => Some((true, eyes, height, width)),
        _ => None,
    };
    let bound = found.and_then(|(channels_first, eyes, height, width)| {
        let usual = CameraFormat::CAMERA;
        let (height, width) = (height.unwrap_or(usual.height), width.unwrap_or(usual.width));
        let camera = CameraInput { name: port.name.clone(), channels_first, eyes };
        (width.checked_mul(3)? == height.checked_mul(4)?).then_some((camera, CameraFormat { width, height, ..usual }))
    });
    bound.ok_or_else(|| {
        format!(
            "takes pictures of {}, but a DeepRacer camera is grey and 4:3, such as N×120×160×1; \
             describe any other model with a policy.json",
            shape_text(port)
        )
    })
}
