//! Metadata as the car reads it, which is more strictly than the trainer does.

use serde_json::{Value, json};

use super::metadata::Sensor;
use super::{Description, Form};
use crate::error::Problem;
use crate::files;
use crate::model::graph::Graph;

fn unquote(value: &mut Value) {
    match value {
        Value::String(text) => {
            if let Some(number) = text.trim().parse::<f64>().ok().filter(|number| number.is_finite()) {
                *value = if number.fract() == 0.0 { json!(number as i64) } else { json!(number) };
            }
        }
        Value::Array(items) => items.iter_mut().for_each(unquote),
        Value::Object(fields) => fields.values_mut().for_each(unquote),
        _ => {}
    }
}

/// The file's own bytes if the car takes them, and otherwise the same in the car's spelling.
pub fn metadata(description: &Description, graph: &Graph) -> Result<Vec<u8>, Problem> {
    let metadata = match &description.form {
        Form::DeepRacer(metadata) if metadata.has_speeds() => metadata,
        _ => {
            return Err(
                "the car needs the run's whole model_metadata.json, with speeds; give it with --metadata".into()
            );
        }
    };
    // The car finds the network's inputs by these names.
    let mut sensors: Vec<&str> = graph.inputs().iter().filter_map(|port| port.name.rsplit('/').next()).collect();
    sensors.sort_by_key(|name| Sensor::named(name));
    if sensors.iter().any(|name| Sensor::named(name).is_none_or(|sensor| sensor == Sensor::DiscretizedLidar)) {
        return Err(format!(
            "the car's software has no sensor for a model that takes {}, so it would not load",
            sensors.join(" and ")
        ));
    }

    let mut json: Value = files::json(&files::text(&description.bytes))?;
    let stated: Option<Vec<String>> = serde_json::from_value(json["sensor"].clone()).ok();
    let stated = if json.get("sensor").is_none() { vec!["observation".into()] } else { stated.unwrap_or_default() };
    if stated.len() != sensors.len() || !stated.iter().all(|name| sensors.contains(&name.as_str())) {
        json["sensor"] = json!(sensors);
    }
    unquote(&mut json["action_space"]);
    if let Some(Value::Object(config)) = json.get_mut("lidar_config").filter(|_| sensors.len() > 1) {
        unquote(config.entry("num_sectors").or_insert(8.into()));
    }
    for (key, word, is_default) in [
        ("training_algorithm", if metadata.sac { "sac" } else { "clipped_ppo" }, !metadata.sac),
        (
            "action_space_type",
            if metadata.is_continuous() { "continuous" } else { "discrete" },
            !metadata.is_continuous(),
        ),
    ] {
        if !is_default || json.get(key).is_some() {
            json[key] = word.into();
        }
    }
    let is_as_it_was = serde_json::from_slice::<Value>(&description.bytes).is_ok_and(|original| original == json);
    Ok(if is_as_it_was { description.bytes.clone() } else { format!("{json:#}\n").into() })
}
