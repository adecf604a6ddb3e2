//! A recorded trace of arrival times and lengths, as JSON Lines or CSV.

use std::fs::File;
use std::io::{self, BufRead, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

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
    let (mut arrivals, mut columns, mut line) = (Vec::new(), None, String::new());
    for number in 1.. {
        let place = |error: Error| error.during(format!("{}, line {number}", path.display()));
        line.clear();
        let length = reader.by_ref().take(MAX_LINE_BYTES).read_line(&mut line);
        match length.context(Kind::Input, "cannot read it").map_err(place)? as u64 {
            0 => break,
            MAX_LINE_BYTES => return Err(place(Error::input("the line is over the limit of 1 MiB"))),
            _ if line.trim().is_empty() => continue,
            _ => {}
        }
        let is_csv = line.contains(',') && !line.trim_start().starts_with(['{', '[', '#', '/']);
        if arrivals.is_empty() && columns.is_none() && is_csv {
            columns = Some(cells(&line).collect::<Vec<_>>());
        } else if arrivals.len() == MAX_ARRIVALS {
            return Err(place(Error::input(format!("a trace may have {MAX_ARRIVALS} requests at most"))));
        } else {
            arrivals.push(row(&line, columns.as_deref()).and_then(|row| arrival(&row)).map_err(place)?);
        }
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

fn cells(line: &str) -> impl Iterator<Item = String> {
    line.split(',').map(|cell| cell.trim().trim_matches('"').to_owned())
}

fn row(line: &str, columns: Option<&[String]>) -> Result<Row> {
    let Some(columns) = columns else {
        return serde_json::from_str(line.trim()).map_err(|error| {
            Error::input(format!("not a JSON object, at column {}", error.column()))
                .hint("a trace has one JSON object on each line, or is CSV with a header")
        });
    };
    match cells(line).count() {
        count if count == columns.len() => {
            Ok(columns.iter().cloned().zip(cells(line).map(Value::from)).collect())
        }
        count => Err(Error::input(format!("{count} cells under a header of {}", columns.len()))),
    }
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
