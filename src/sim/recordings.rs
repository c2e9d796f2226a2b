//! For tests: the tables that were recorded in Gazebo.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use glam::DVec2;

use super::Pose;

pub(crate) struct Row(pub HashMap<String, String>);

impl Row {
    pub(crate) fn number(&self, name: &str) -> f64 {
        self.0[name].parse().unwrap()
    }

    pub(crate) fn pose(&self, [x, y, yaw]: [&str; 3]) -> Pose {
        Pose { at: DVec2::new(self.number(x), self.number(y)), heading_rad: self.number(yaw).to_radians() }
    }
}

pub(crate) fn data(path: &str) -> PathBuf {
    Path::new(&std::env::var_os("DRCEVAL_DATA").expect("DRCEVAL_DATA names the data")).join(path)
}

pub(crate) fn read(path: &Path) -> Vec<Row> {
    csv::Reader::from_path(path).unwrap().deserialize().map(|row| Row(row.unwrap())).collect()
}
