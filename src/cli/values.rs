//! Reads the values of options.

fn number(text: &str, range: std::ops::RangeInclusive<f64>) -> Result<f64, String> {
    text.trim()
        .parse()
        .ok()
        .filter(|number| range.contains(number))
        .ok_or_else(|| format!("give a number from {} to {}", range.start(), range.end()))
}

/// A parser for numbers within `range`.
pub(super) fn within(range: std::ops::RangeInclusive<f64>) -> impl Fn(&str) -> Result<f64, String> + Clone {
    move |text| number(text, range.clone())
}

pub(super) fn at_least_one(text: &str) -> Result<usize, String> {
    text.trim().parse().ok().filter(|&number| number > 0).ok_or_else(|| "give a whole number from 1 up".into())
}
