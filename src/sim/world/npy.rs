//! Reads a route: a NumPy array with x and y of the centre, the inner border and the outer border in each row.

use glam::DVec2;
use npyz::{NpyFile, Order};

use super::files::WorldFiles;
use crate::Result;
use crate::error::Problem;
use crate::sim::route::{MAX_ROWS, Route};

pub(super) fn read(files: &WorldFiles, name: &str) -> Result<Route> {
    parse(&files.read(name)?).map_err(|problem| files.fault(name, problem))
}

fn parse(bytes: &[u8]) -> Result<Route, Problem> {
    let damaged =
        |cause: std::io::Error| format!("is not a whole NumPy array of numbers ({cause}); save it with numpy.save");
    // The parser sets aside as much as the header asks for. Only version 1 keeps that small, and NumPy writes no other for a route.
    if !bytes.starts_with(b"\x93NUMPY\x01") {
        return Err("is not a NumPy array; save the route with numpy.save".into());
    }
    let file = NpyFile::new(bytes).map_err(damaged)?;
    let (order, rows) = match *file.shape() {
        [rows, 6] if rows <= MAX_ROWS as u64 => (file.order(), rows as usize),
        [rows, 6] => return Err(format!("has {rows} rows, over the limit of {MAX_ROWS}; use fewer waypoints")),
        ref shape => {
            return Err(format!(
                "has the shape {shape:?}, but a route has six columns: x and y of the centre, the inner border and \
                 the outer border"
            ));
        }
    };
    let values: std::io::Result<Vec<f64>> = match file.try_data::<f32>() {
        Ok(singles) => singles.map(|value| value.map(f64::from)).collect(),
        Err(file) => file.into_vec(),
    };
    let values = values.map_err(damaged)?;
    let value =
        |row: usize, column: usize| values[if order == Order::C { row * 6 + column } else { column * rows + row }];
    Route::checked((0..rows).map(|row| [0, 2, 4].map(|x| DVec2::new(value(row, x), value(row, x + 1)))).collect())
}
