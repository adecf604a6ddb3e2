//! A recorded trace of arrival times and lengths, as JSON Lines or CSV.

use std::fs::File;
use std::io::{self, BufRead, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use csv::StringRecord;
use jiff::civil::DateTime;
use jiff::{Timestamp, tz::Offset};
use serde_json::{Map, Value};

use crate::error::{Context, Error, Kind, Result};
use crate::load::fields::Fields;
use crate::load::lengths::MAX_TOKENS;

/// At 16 bytes each, this bounds the memory that a trace takes.
const MAX_ARRIVALS: usize = 5_000_000;
const MAX_LINE_BYTES: u64 = 1 << 20;
const MAX_SPAN_US: i64 = 31 * 86_400 * 1_000_000;

/// With the microseconds in each one's unit.
#[rustfmt::skip]
const TIME_KEYS: &[(&str, f64)] = &[
    ("timestamp_s", 1e6), ("timestamp_ms", 1e3), ("timestamp_us", 1.0), ("time_s", 1e6), ("time_ms", 1e3),
    ("arrival_s", 1e6), ("arrival_ms", 1e3), ("arrival_time_s", 1e6), ("arrival_time_ms", 1e3), ("arrived_at", 1e6),
];
const UNITLESS_KEYS: &[&str] = &["timestamp", "time", "arrival_time"];
const INPUT_KEYS: &[&str] = &[
    "input_tokens",
    "input_length",
    "input_len",
    "prompt_tokens",
    "prompt_len",
    "num_prefill_tokens",
    "ContextTokens",
];
const OUTPUT_KEYS: &[&str] = &[
    "output_tokens",
    "output_length",
    "output_len",
    "completion_tokens",
    "num_decode_tokens",
    "GeneratedTokens",
];

#[derive(Clone, Copy)]
pub struct Arrival {
    /// From the first arrival.
    pub at_us: i64,
    pub input: u32,
    pub output: u32,
}

type Row = Map<String, Value>;

/// The file named by the `trace` key of a section.
pub fn file(section: &Fields) -> Result<Option<PathBuf>> {
    if section.get("trace").is_none() {
        return Ok(None);
    }
    let trace = section.section("trace").keys(&["file", "format"], &[])?;
    trace.choice("format", &["AzurePublicDataset"], &[])?;
    Ok(Some(trace.text("file")?.ok_or_else(|| trace.missing("file"))?.into()))
}

/// The arrivals in order of time, of which there is at least one.
pub fn read(path: &Path) -> Result<Vec<Arrival>> {
    let mut reader = super::open(path)?;
    let start = reader.fill_buf().context(Kind::Input, format_args!("cannot read {}", path.display()))?;
    let (unit, rows): (_, Box<dyn Iterator<Item = _>>) = match csv_delimiter(start) {
        Some(delimiter) => ("row", Box::new(csv_rows(reader, delimiter))),
        None => ("line", Box::new(json_rows(reader))),
    };
    let mut arrivals = Vec::new();
    for (number, row) in rows {
        if arrivals.len() == MAX_ARRIVALS {
            return Err(Error::input(format!("a trace may have {MAX_ARRIVALS} requests at most")));
        }
        let place = |error: Error| error.during(format!("{}, {unit} {number}", path.display()));
        arrivals.push(row.and_then(|row| arrival(&row)).map_err(place)?);
    }
    arrivals.sort_by_key(|arrival| arrival.at_us);
    let (Some(&first), Some(last)) = (arrivals.first(), arrivals.last()) else {
        return Err(Error::input(format!("the trace {} has no requests", path.display())));
    };
    if last.at_us.saturating_sub(first.at_us) > MAX_SPAN_US {
        return Err(Error::input(format!("the trace {} spans over 31 days", path.display()))
            .hint("check the unit of its times"));
    }
    arrivals.iter_mut().for_each(|arrival| arrival.at_us -= first.at_us);
    Ok(arrivals)
}

pub fn write(path: &Path, arrivals: &[Arrival]) -> io::Result<()> {
    let mut file = BufWriter::new(File::create(path)?);
    writeln!(file, "timestamp_us,input_tokens,output_tokens")?;
    for Arrival { at_us, input, output } in arrivals {
        writeln!(file, "{at_us},{input},{output}")?;
    }
    file.flush()
}

fn csv_delimiter(start: &[u8]) -> Option<u8> {
    let header = start.trim_ascii_start().split(|byte| *byte == b'\n').next()?;
    let delimiter = header.iter().copied().find(|byte| b",;\t".contains(byte));
    delimiter.filter(|_| !matches!(header, [b'{' | b'[' | b'#' | b'/', ..]))
}

/// Each with its number, of which the header's is 1.
fn csv_rows(file: impl Read, delimiter: u8) -> impl Iterator<Item = (u64, Result<Row>)> {
    let mut builder = csv::ReaderBuilder::new();
    builder.delimiter(delimiter).has_headers(false).flexible(true).trim(csv::Trim::All);
    let is_blank = |cells: &StringRecord| cells.iter().all(str::is_empty);
    let records = (1..).zip(builder.from_reader(file).into_records());
    let mut header: Option<StringRecord> = None;
    records.filter_map(move |(number, record)| {
        let row = match (record.context(Kind::Input, "cannot read it"), &header) {
            (Err(error), _) => Err(error),
            (Ok(cells), _) if is_blank(&cells) => return None,
            (Ok(cells), None) => {
                header = Some(cells);
                return None;
            }
            (Ok(cells), Some(names)) if cells.len() != names.len() => {
                Err(Error::input(format!("{} cells under a header of {}", cells.len(), names.len())))
            }
            (Ok(cells), Some(names)) => {
                Ok(names.iter().map(String::from).zip(cells.iter().map(Value::from)).collect())
            }
        };
        Some((number, row))
    })
}

fn json_rows(mut file: impl BufRead) -> impl Iterator<Item = (u64, Result<Row>)> {
    let lines = std::iter::from_fn(move || {
        let mut line = String::new();
        match file.by_ref().take(MAX_LINE_BYTES).read_line(&mut line).map(|length| length as u64) {
            Ok(0) => None,
            Ok(MAX_LINE_BYTES) => Some(Err(Error::input("the line is over the limit of 1 MiB"))),
            read => Some(read.map(|_| line).context(Kind::Input, "cannot read it")),
        }
    });
    let parse = |line: String| {
        serde_json::from_str(line.trim()).map_err(|error| {
            Error::input(format!("not a JSON object, at column {}", error.column()))
                .hint("a trace has one JSON object on each line, or is CSV with a header")
        })
    };
    let filled = (1..).zip(lines).filter(|(_, line)| !line.as_ref().is_ok_and(|line| line.trim().is_empty()));
    filled.map(move |(number, line)| (number, line.and_then(parse)))
}

fn arrival(row: &Row) -> Result<Arrival> {
    Ok(Arrival { at_us: time_us(row)?, input: length(row, INPUT_KEYS)?, output: length(row, OUTPUT_KEYS)? })
}

fn find<'a>(row: &'a Row, name: &str) -> Option<(&'a String, &'a Value)> {
    row.iter().find(|(key, _)| key.eq_ignore_ascii_case(name))
}

fn number(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| value.as_str()?.trim().parse().ok()).filter(|number| number.is_finite())
}

fn length(row: &Row, keys: &[&str]) -> Result<u32> {
    let (key, value) = keys.iter().find_map(|key| find(row, key)).ok_or_else(|| {
        Error::input(format!("`{}` is missing", keys[0])).hint(format!("give one of {}", keys.join(", ")))
    })?;
    let whole =
        number(value).filter(|count| count.fract() == 0.0 && (0.0..=MAX_TOKENS as f64).contains(count));
    whole.map(|count| count as u32).ok_or_else(|| {
        Error::input(format!("`{key}` must be a whole number from 0 to {MAX_TOKENS}, not {value}"))
    })
}

fn time_us(row: &Row) -> Result<i64> {
    let with_unit = TIME_KEYS.iter().find_map(|(key, unit)| Some((find(row, key)?, *unit)));
    // Mooncake's traces are known by their keys, and count in milliseconds.
    let mooncake =
        || find(row, "input_length").and(find(row, "timestamp")).filter(|(_, time)| number(time).is_some());
    if let Some(((key, value), unit)) = with_unit.or_else(|| Some((mooncake()?, 1e3))) {
        let time = number(value).map(|time| time * unit).filter(|time| time.abs() < 1e18);
        return time
            .map(|time| time.round() as i64)
            .ok_or_else(|| Error::input(format!("`{key}` is not a time: {value}")));
    }
    let hint = "name it timestamp_s or timestamp_ms, or write a date such as 2024-05-10 09:30:00.25";
    let found = UNITLESS_KEYS.iter().find_map(|key| find(row, key));
    let (key, value) = found.ok_or_else(|| Error::input("the arrival time is missing").hint(hint))?;
    let date = value.as_str().filter(|_| number(value).is_none()).and_then(|text| {
        text.parse::<Timestamp>()
            .ok()
            .or_else(|| Offset::UTC.to_timestamp(text.parse::<DateTime>().ok()?).ok())
    });
    date.map(Timestamp::as_microsecond)
        .ok_or_else(|| Error::input(format!("`{key}` has no unit, and {value} is not a date")).hint(hint))
}
