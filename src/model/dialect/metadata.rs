//! DeepRacer's `model_metadata.json`.

use serde_json::Value;

use crate::error::Problem;
use crate::model::Lidar;
use crate::policy::{Action, ActionSpace, Range, Squash};
use crate::sim::vehicle::{LEAST_COMMAND, TOP_COMMAND};

pub const NAME: &str = "model_metadata.json";
const NOT_METADATA: &str = "use the model_metadata.json saved by the training run";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Sensor {
    Camera,
    Stereo,
    Lidar,
    SectorLidar,
    DiscretizedLidar,
}

impl Sensor {
    /// From the name that both the metadata and the graph's input use.
    pub fn named(name: &str) -> Option<Self> {
        match name.trim().to_ascii_uppercase().as_str() {
            "OBSERVATION" | "FRONT_FACING_CAMERA" | "LEFT_CAMERA" => Some(Self::Camera),
            "STEREO_CAMERAS" => Some(Self::Stereo),
            "LIDAR" => Some(Self::Lidar),
            "SECTOR_LIDAR" => Some(Self::SectorLidar),
            "DISCRETIZED_SECTOR_LIDAR" => Some(Self::DiscretizedLidar),
            _ => None,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Camera => "FRONT_FACING_CAMERA",
            Self::Stereo => "STEREO_CAMERAS",
            Self::Lidar => "LIDAR",
            Self::SectorLidar => "SECTOR_LIDAR",
            Self::DiscretizedLidar => "DISCRETIZED_SECTOR_LIDAR",
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Metadata {
    pub space: ActionSpace,
    /// Sorted, so the camera comes first. `None` where the file does not say, as in 2019.
    pub sensors: Option<Vec<Sensor>>,
    pub sac: bool,
    /// The width of a `DISCRETIZED_SECTOR_LIDAR`.
    pub lidar_bins: usize,
    pub lidar_sectors: usize,
    pub lidar_clipping_m: f32,
    pub network: Option<String>,
    pub version: f64,
}

/// Some writers quote their numbers.
fn number(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| value.as_str()?.trim().parse().ok()).filter(|number| number.is_finite())
}

/// The same metadata with every speed multiplied. A listed speed is limited as the simulator would limit it, but a
/// range is not, since that would move the speeds within it.
pub fn with_speeds_times(metadata: &[u8], factor: f64) -> Vec<u8> {
    let json = crate::files::json::<Value>(&crate::files::text(metadata));
    let Some(mut json) = json.ok().filter(|json| json.is_object() && factor != 1.0) else { return metadata.into() };
    let scale = |speed: &mut Value, [least, most]: [f64; 2]| {
        *speed = number(speed).map(|speed| ((speed * factor).clamp(least, most) * 1e6).round() / 1e6).into();
    };
    match &mut json["action_space"] {
        Value::Array(actions) => actions
            .iter_mut()
            .filter_map(|action| action.get_mut("speed"))
            .for_each(|speed| scale(speed, [LEAST_COMMAND, TOP_COMMAND])),
        range => ["/speed/low", "/speed/high"]
            .into_iter()
            .for_each(|end| range.pointer_mut(end).into_iter().for_each(|speed| scale(speed, [f64::MIN, f64::MAX]))),
    }
    format!("{json:#}\n").into()
}

fn word(json: &Value, key: &str) -> Option<String> {
    json[key].as_str().map(|text| text.trim().to_lowercase())
}

impl Metadata {
    pub(super) fn parse(json: &Value) -> Result<Self, Problem> {
        let sac = match word(json, "training_algorithm").as_deref() {
            None | Some("clipped_ppo") => false,
            Some("sac") => true,
            Some(other) => {
                return Err(format!(
                    "the training_algorithm `{other}` is not supported; it must be clipped_ppo or sac"
                ));
            }
        };
        let space = action_space(&json["action_space"], sac)?;
        let kind = if matches!(space, ActionSpace::Discrete(_)) { "discrete" } else { "continuous" };
        if let Some(stated) = word(json, "action_space_type").filter(|stated| stated != kind) {
            return Err(format!("its action_space_type is `{stated}`, but its action_space is {kind}; {NOT_METADATA}"));
        }
        if sac && kind == "discrete" {
            return Err(format!("it lists discrete actions for sac, which is always continuous; {NOT_METADATA}"));
        }
        let has_sensors = !json["sensor"].is_null();
        let version = number(&json["version"]).unwrap_or(if has_sensors { 2.0 } else { 1.0 });
        // The trainer ignores `sensor` before version 2.
        let sensors = (has_sensors && version >= 2.0).then(|| sensors(&json["sensor"])).transpose()?;
        let lidar = |key| number(&json["lidar_config"][key]).unwrap_or(8.0);
        let lidar_bins = (lidar("num_sectors") * lidar("num_values_per_sector")) as usize;
        let network = json["neural_network"].as_str().map(str::to_owned);
        let lidar_sectors = lidar("num_sectors") as usize;
        let lidar_clipping_m = number(&json["lidar_config"]["clipping_dist"]).unwrap_or(2.0) as f32;
        Ok(Self { space, sensors, sac, lidar_bins, lidar_sectors, lidar_clipping_m, network, version })
    }

    /// How `sensor` is fed. `None` for a camera.
    pub fn lidar(&self, sensor: Sensor) -> Option<Lidar> {
        match sensor {
            Sensor::Camera | Sensor::Stereo => None,
            Sensor::Lidar => Some(Lidar::Ranges),
            Sensor::SectorLidar => Some(Lidar::Sectors),
            Sensor::DiscretizedLidar => {
                Some(Lidar::Bins { sectors: self.lidar_sectors, clipping_m: self.lidar_clipping_m })
            }
        }
    }

    /// Scoring needs only the angles, but the car needs speeds too.
    pub fn has_speeds(&self) -> bool {
        let has_speed = |action: &Action| matches!(action, Action::Drive { speed: Some(_), .. });
        !matches!(&self.space, ActionSpace::Discrete(actions) if !actions.iter().all(has_speed))
    }

    pub fn is_continuous(&self) -> bool {
        matches!(self.space, ActionSpace::Continuous { .. })
    }
}

fn action_space(json: &Value, sac: bool) -> Result<ActionSpace, Problem> {
    match json {
        // Output i is entry i. The entries' own `index` is sometimes wrong, and the car never reads it.
        Value::Array(entries) if !entries.is_empty() => {
            let action = |(at, entry): (usize, &Value)| {
                let not_a_number = |key| format!("action {at} has no number for `{key}`; {NOT_METADATA}");
                let steering_deg = number(&entry["steering_angle"]).ok_or_else(|| not_a_number("steering_angle"))?;
                let speed = entry.get("speed").map(|speed| number(speed).ok_or_else(|| not_a_number("speed")));
                Ok(Action::Drive { steering_deg, speed: speed.transpose()? })
            };
            entries.iter().enumerate().map(action).collect::<Result<_, Problem>>().map(ActionSpace::Discrete)
        }
        Value::Object(_) => {
            let range = |key: &str| match (number(&json[key]["low"]), number(&json[key]["high"])) {
                (Some(low), Some(high)) if low < high => Ok(Range { low, high }),
                _ => Err(format!("its action_space needs a `{key}` with `low` below `high`; {NOT_METADATA}")),
            };
            let squash = if sac { Squash::Tanh } else { Squash::Clamp };
            Ok(ActionSpace::Continuous { squash, steering_deg: range("steering_angle")?, speed: range("speed")? })
        }
        _ => Err(format!("has no actions under `action_space`; {NOT_METADATA}")),
    }
}

fn sensors(json: &Value) -> Result<Vec<Sensor>, Problem> {
    let sensor = |name: &Value| {
        name.as_str()
            .and_then(Sensor::named)
            .ok_or_else(|| format!("the sensor {name} is not supported; {NOT_METADATA}"))
    };
    let names = json.as_array().map_or(std::slice::from_ref(json), Vec::as_slice);
    let mut sensors: Vec<Sensor> = names.iter().map(sensor).collect::<Result<_, _>>()?;
    sensors.sort();
    Ok(sensors)
}
