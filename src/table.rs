//! Reads a CSV as people save it: any usual separator, stray spaces, empty rows, a title on top.

use std::path::Path;

use crate::error::Problem;
use crate::files::{self, MB};
use crate::frames::is_image;
use crate::{Error, Result};

pub(crate) const MAX_BYTES: u64 = 256 * MB;
const SEPARATORS: [u8; 4] = *b",;\t|";
/// Two million rows of six columns.
const MAX_CELLS: usize = 12_000_000;
/// How many rows of title may come before the table.
const MAX_TITLE_ROWS: usize = 50;

#[derive(Clone, Debug)]
pub(crate) struct Line {
    /// As an editor counts, from 1.
    pub line: u64,
    pub cells: Vec<String>,
    /// Where it starts in the text.
    pub offset: usize,
}

impl Line {
    /// Short rows read as if padded with empty cells.
    pub(crate) fn cell(&self, column: usize) -> &str {
        self.cells.get(column).map_or("", String::as_str)
    }

    /// Whether a stray quotation mark has taken later rows into a cell: it is never closed, or another stray one closes
    /// it and a line between has a picture in the same column. `written` is this row as the file has it.
    fn swallows(&self, written: &str, separator: u8) -> bool {
        let is_later = |line: &&str| line.contains(char::from(separator)) && written.contains(&format!("\n{line}"));
        self.cells.iter().flat_map(|cell| cell.lines()).filter(is_later).any(|line| {
            let is_picture =
                |(cell, own): (&str, &String)| is_image(cell.trim()) && is_image(own) && !own.contains('\n');
            written.matches('"').count() % 2 == 1 || line.split(char::from(separator)).zip(&self.cells).any(is_picture)
        })
    }

    /// The columns of a header row that go by one of `names`, whatever their case, spaces and underscores.
    pub(crate) fn columns(&self, names: &[&str]) -> Vec<usize> {
        let plain = |text: &str| text.to_lowercase().replace([' ', '_', '-', '#'], "");
        (0..self.cells.len()).filter(|&at| names.iter().any(|name| plain(name) == plain(self.cell(at)))).collect()
    }

    /// The column with the first of `names` that is present. Two columns of that name are ambiguous.
    pub(crate) fn column(&self, names: &[&str]) -> Result<Option<usize>, Problem> {
        for name in names {
            match self.columns(&[name])[..] {
                [] => {}
                [only] => return Ok(Some(only)),
                _ => return Err(format!("line {} has more than one `{name}` column; remove or rename one", self.line)),
            }
        }
        Ok(None)
    }
}

pub(crate) struct Table {
    /// What came before the first recognised row.
    pub title: Vec<Line>,
    /// The first recognised row and all that follow, without the empty ones.
    pub rows: Vec<Line>,
    pub separator: u8,
}

impl Table {
    pub(crate) fn read_text(path: &Path) -> Result<String> {
        Self::text_of(path, &files::read(path, MAX_BYTES)?)
    }

    /// `bytes` are what the file at `path` holds.
    pub(crate) fn text_of(path: &Path, bytes: &[u8]) -> Result<String> {
        let text = files::text(bytes).replace("\r\n", "\n").replace('\r', "\n");
        if text.bytes().filter(|byte| *byte == b'\n' || SEPARATORS.contains(byte)).nth(MAX_CELLS).is_some() {
            return Err(Error::input(
                path.display(),
                format!("has more than {MAX_CELLS} cells, which is over the limit; check that it is the right file"),
            ));
        }
        if text.contains('\0') {
            return Err(Error::input(path.display(), "is not a CSV file; save it as \"CSV UTF-8\""));
        }
        if text.trim().is_empty() {
            return Err(Error::input(path.display(), "is empty; it needs a header and at least one row"));
        }
        Ok(text)
    }

    /// Finds the table in `text`. It starts at the earliest row that `starts` accepts under any separator.
    pub(crate) fn find(text: &str, starts: impl Fn(&Line) -> bool) -> Result<Option<Self>, Problem> {
        let start = |separator| {
            let (at, row) = split(text, separator).take(MAX_TITLE_ROWS).enumerate().find(|(_, row)| starts(row))?;
            Some((row.line, at, separator))
        };
        let Some((_, at, separator)) = SEPARATORS.into_iter().filter_map(start).min_by_key(|found| found.0) else {
            return Ok(None);
        };
        let mut title: Vec<Line> = split(text, separator).collect();
        let ends = title.iter().skip(1).map(|row| row.offset).chain([text.len()]);
        let swallower = title.iter().zip(ends).find(|(row, end)| row.swallows(&text[row.offset..*end], separator));
        if let Some((Line { line, .. }, _)) = swallower {
            return Err(format!(
                "line {line}: a quotation mark makes one cell of several rows; remove it, or close it on that line"
            ));
        }
        let rows = title.split_off(at);
        Ok(Some(Self { title, rows, separator }))
    }

    /// The rows under the header, without the repeats of it that joining files leaves behind.
    pub(crate) fn body(&self) -> impl Iterator<Item = &Line> {
        self.rows.iter().filter(|row| row.cells != self.rows[0].cells)
    }

    /// A cell as a number: `None` if empty. Takes a percentage, and a decimal comma where it is unambiguous.
    pub(crate) fn number(&self, row: &Line, column: usize) -> Result<Option<f64>, Problem> {
        let cell = row.cell(column);
        if cell.is_empty() {
            return Ok(None);
        }
        let (digits, divisor) = cell.strip_suffix('%').map_or((cell, 1.0), |digits| (digits.trim(), 100.0));
        let thousands =
            |(whole, rest): (&str, &str)| rest.len() == 3 && !whole.trim_start_matches(['-', '0']).is_empty();
        if self.separator != b';' && digits.split_once(',').is_some_and(thousands) {
            return Err(format!("line {}: the comma in `{cell}` is ambiguous; write it as 1234 or 1.234", row.line));
        }
        match digits.replace(',', ".").replace('−', "-").parse::<f64>() {
            Ok(number) if number.is_finite() => Ok(Some(number / divisor)),
            _ => Err(format!(
                "line {}: `{cell}` under `{}` is not a number; write one",
                row.line,
                self.rows[0].cell(column)
            )),
        }
    }
}

fn split(text: &str, separator: u8) -> impl Iterator<Item = Line> {
    let reader =
        csv::ReaderBuilder::new().delimiter(separator).has_headers(false).flexible(true).from_reader(text.as_bytes());
    // With valid text in memory and rows of any length, the reader has no way to fail.
    reader.into_records().flatten().filter_map(move |record| {
        let position = record.position()?;
        // The reader's position is before the blank lines that it skipped.
        let blank = text.as_bytes()[position.byte() as usize..].iter().take_while(|&&byte| byte == b'\n').count();
        let cells: Vec<String> = record.iter().map(tidy).collect();
        cells.iter().any(|cell| !cell.is_empty()).then(|| Line {
            line: position.line() + blank as u64,
            cells,
            offset: position.byte() as usize + blank,
        })
    })
}

/// Quotes survive the reader when a space comes before them.
fn tidy(cell: &str) -> String {
    let cell = cell.trim_matches(|letter: char| letter.is_whitespace() || letter == '\u{feff}');
    cell.strip_prefix('"').and_then(|inner| inner.strip_suffix('"')).unwrap_or(cell).trim().to_owned()
}

/// A spreadsheet would run a cell that starts like a formula, so such text gets a leading apostrophe.
pub(crate) fn text_cell(text: &str) -> String {
    let formula = text.starts_with(['\t', '\r']) || text.trim_start().starts_with(['=', '+', '-', '@']);
    if formula { format!("'{text}") } else { text.into() }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn table(text: &str) -> Table {
        Table::find(text, |row| !row.columns(&["step"]).is_empty()).unwrap().unwrap()
    }

    #[test]
    fn lines_are_counted_through_titles_and_blank_rows() {
        let table = table("My run, day 2\n\n Step ;x\n\n\n1;2\n;\n3;4");
        assert_eq!(table.rows.iter().map(|row| row.line).collect::<Vec<_>>(), [3, 6, 8]);
    }

    #[test]
    fn a_cell_may_have_several_lines_unless_they_are_rows() {
        assert_eq!(table("step,note\n1,\"glare\nretake, please\"\n2,x").rows[1].cell(1), "glare\nretake, please");
        assert_eq!(table("step,note\na.png,\"glare\nsee, b.png\"").rows.len(), 2);
        for text in ["step,note\n1,\"glare\n2,x\n", "step,image,note\n1,a.png,\"\n2,b.png,\"\n3,c.png,\n"] {
            assert!(
                Table::find(text, |row| row.cell(0) == "step")
                    .is_err_and(|problem| problem.starts_with("line 2: a quotation mark"))
            );
        }
    }

    #[test]
    fn numbers_take_decimal_commas_and_percentages_but_not_a_guess() {
        let table = table("step\tx\n0,525\t55 %\t1,234\tNaN");
        let number = |column| table.number(&table.rows[1], column);
        assert_eq!([number(0), number(1), number(9)], [Ok(Some(0.525)), Ok(Some(0.55)), Ok(None)]);
        assert!(number(2).unwrap_err().contains("ambiguous"));
        assert!(number(3).unwrap_err().contains("not a number"));
    }
}
