//! The rows of a trace: JSON objects, or the lines of a table under its header.

use std::path::Path;

use csv::ByteRecord;
use serde_json::{Map, Value};

use super::columns;
use crate::error::{Context, Error, Kind, Result};
use crate::load::prompts::file::{Lines, is_remark};
use crate::summary::excerpt;

const DELIMITERS: &[u8] = b",;\t";
/// Titles and comments may take up so many lines.
const MAX_LINES_ABOVE: u64 = 100;

pub type Row = Map<String, Value>;

pub struct Rows {
    body: Body,
    /// Where the last row stood.
    pub line: u64,
}

enum Body {
    Json(Lines),
    Table(Box<csv::Reader<Lines>>, Header),
}

struct Header {
    line: u64,
    text: String,
    delimiter: u8,
    names: Vec<String>,
    /// How many of the columns that a trace needs it has.
    known: usize,
}

impl Rows {
    /// Skips what stands above the data.
    pub fn new(mut lines: Lines) -> Result<Self> {
        let mut nearest: Option<Header> = None;
        while !lines.peek()?.is_empty() && lines.number <= MAX_LINES_ABOVE {
            let number = lines.number;
            let text = lines.peek()?.trim_ascii();
            if matches!(text.strip_prefix(b"[").unwrap_or(text).trim_ascii(), [b'{', ..]) || text == b"[" {
                return Ok(Self { body: Body::Json(lines), line: number });
            }
            let header = Header::of(lines.peek()?, number);
            lines.skip_line()?;
            match header {
                Some(header) if header.known == columns::NEEDED => {
                    let reader = Box::new(table(header.delimiter).from_reader(lines));
                    return Ok(Self { body: Body::Table(reader, header), line: number });
                }
                Some(header) if nearest.as_ref().is_none_or(|best| header.rank() > best.rank()) => {
                    nearest = Some(header)
                }
                _ => {}
            }
        }
        match nearest {
            Some(header) => Err(columns::missing(&header.names).during(header.describe())),
            None => Ok(Self { body: Body::Json(lines), line: 0 }),
        }
    }

    pub fn has_semicolons(&self) -> bool {
        matches!(&self.body, Body::Table(_, header) if header.delimiter == b';')
    }

    pub fn next(&mut self) -> Result<Option<Row>> {
        match &mut self.body {
            Body::Json(lines) => {
                let more = lines.seek_object()?;
                self.line = lines.number;
                more.then(|| lines.object()).transpose()
            }
            Body::Table(reader, header) => loop {
                let (mut record, start) = (ByteRecord::new(), reader.get_ref().number + 1);
                if !reader.read_byte_record(&mut record).context(Kind::Input, "cannot read it")? {
                    return Ok(None);
                }
                if reader.get_ref().ended {
                    self.line = start;
                    return Err(Error::input("a quote is never closed"));
                }
                self.line = reader.get_ref().number;
                if let Some(row) = header.row(cells(&record))? {
                    return Ok(Some(row));
                }
            },
        }
    }

    /// Says where an error in the last row is.
    pub fn locate(&self, error: Error, path: &Path) -> Error {
        let error = error.during(format!("{}, line {}", path.display(), self.line));
        match &self.body {
            Body::Json(_) => error,
            Body::Table(_, header) => error.detail(header.describe()),
        }
    }
}

impl Header {
    /// The line as a header, split in the way that gives the most known names. None if it is blank.
    fn of(text: &[u8], line: u64) -> Option<Self> {
        let split = |&delimiter: &u8| {
            let names = cells(&table(delimiter).from_reader(text).byte_records().next()?.ok()?);
            let known = columns::count_known(&names);
            Some(Self { line, text: excerpt(text), delimiter, names, known })
        };
        DELIMITERS.iter().filter(|_| !text.trim_ascii().is_empty()).filter_map(split).max_by_key(Self::rank)
    }

    fn rank(&self) -> (usize, usize) {
        (self.known, self.names.iter().filter(|name| !name.is_empty()).count())
    }

    fn describe(&self) -> String {
        format!("line {} was taken as the header, `{}`", self.line, self.text.trim())
    }

    /// None for a blank line, a comment, or the header again, as in files that were joined.
    fn row(&self, cells: Vec<String>) -> Result<Option<Row>> {
        let filled =
            |cells: &[String]| cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1);
        let fits = cells.len() >= filled(&self.names) && filled(&cells) <= self.names.len();
        if filled(&cells) == 0 || cells == self.names || (!fits && is_remark(cells[0].as_bytes())) {
            return Ok(None);
        }
        if !fits {
            return Err(Error::input(format!(
                "{} cells under a header of {}",
                cells.len(),
                self.names.len()
            )));
        }
        Ok(Some(self.names.iter().cloned().zip(cells.into_iter().map(Value::from)).collect()))
    }
}

fn table(delimiter: u8) -> csv::ReaderBuilder {
    let mut builder = csv::ReaderBuilder::new();
    builder.delimiter(delimiter).has_headers(false).flexible(true);
    builder
}

fn cells(record: &ByteRecord) -> Vec<String> {
    record.iter().map(|cell| String::from_utf8_lossy(cell).trim().to_owned()).collect()
}
