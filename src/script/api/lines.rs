//! Picking records out of logs that are too large to read whole.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::PathBuf;

use memchr::memmem::Finder;
use rhai::Dynamic;
use serde_json::Value;

use crate::error::{Context, Error, Kind};
use crate::script::primitive::{Api, Call, Outcome};
use crate::script::value::IntoScript;

pub fn declare(api: &mut Api) {
    api.declare(
        "json_lines(path)",
        "The lines of a file that are JSON objects, as an array of maps. The file is streamed, so it may be of any size.",
    )
    .option("containing", "An array of texts. Only lines that hold one of them are read.")
    .option("fields", "An array of the keys to keep. One that a line lacks is `()`.")
    .example(r#"write_text("a.log", `{"msg": "done"}`); json_lines("a.log", #{ containing: ["done"] })"#)
    .bind(json_lines);

    api.declare("unix_seconds(time)", "A time in RFC 3339, or already a number, as seconds since 1970.")
        .example(r#"unix_seconds("2026-01-01T00:00:00.5Z")"#)
        .bind(|_: &Call, time: Value| {
            if let Some(seconds) = time.as_f64() {
                return Ok(seconds);
            }
            let parsed = time.as_str().unwrap_or_default().parse::<jiff::Timestamp>();
            Ok(parsed.context(Kind::Input, format_args!("{time} is not a time"))?.as_duration().as_secs_f64())
        });
}

fn json_lines(call: &Call, path: PathBuf) -> Outcome<Vec<Dynamic>> {
    let phrases: Vec<String> = call.option("containing")?.unwrap_or_else(|| vec!["{".into()]);
    let phrases: Vec<Finder> = phrases.iter().map(Finder::new).collect();
    let fields: Option<Vec<String>> = call.option("fields")?;
    let unreadable = format!("cannot read {}", path.display());
    let mut records = Vec::new();
    for line in BufReader::new(File::open(&path).context(Kind::Input, &unreadable)?).split(b'\n') {
        let line = line.context(Kind::Input, &unreadable)?;
        if call.host.is_interrupted() {
            return Err(Error::new(Kind::Interrupted, "interrupted").into());
        }
        if !phrases.iter().any(|phrase| phrase.find(&line).is_some()) {
            continue;
        }
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line);
        let Ok(Value::Object(mut record)) = serde_json::from_slice(line) else { continue };
        if let Some(fields) = &fields {
            record =
                fields.iter().map(|key| (key.clone(), record.swap_remove(key).unwrap_or_default())).collect();
        }
        records.push(Value::Object(record).into_script());
    }
    Ok(records)
}
