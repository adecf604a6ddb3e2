//! Text that people type and read: files, durations, near misses and tables.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::time::Duration;

use encoding_rs_io::DecodeReaderBytes;

use crate::error::{Context, Error, Kind, Result};

/// The largest spec, profile, manifest or script that is read whole.
pub const MAX_FILE_BYTES: u64 = 16 << 20;

/// Reads a file as if it had been saved in UTF-8, with no byte order mark and with Unix line ends.
pub fn read(path: &Path) -> Result<String> {
    let mut text = String::new();
    File::open(path)
        .and_then(|file| DecodeReaderBytes::new(file).take(MAX_FILE_BYTES + 1).read_to_string(&mut text))
        .context(Kind::Input, format_args!("cannot read {}", path.display()))?;
    if text.len() as u64 > MAX_FILE_BYTES {
        return Err(Error::input(format!("{} is over the limit of 16 MiB", path.display())));
    }
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n"))
}

/// Up to `most` bytes of a file that may hold anything.
pub fn read_start(path: &Path, most: u64) -> Result<String> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(most.min(MAX_FILE_BYTES)).read_to_end(&mut bytes))
        .context(Kind::Input, format_args!("cannot read {}", path.display()))?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// Parses `90s`, `2m 30s` or a bare number of seconds.
pub fn duration(text: &str) -> Result<Duration> {
    let parsed = match text.trim().parse::<f64>() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(text).ok(),
    };
    // The cap keeps `Instant + duration` from overflowing.
    parsed.filter(|duration| duration.as_secs() <= u32::MAX.into()).ok_or_else(|| {
        Error::input(format!("`{text}` is not a duration"))
            .hint("write seconds, or units as in 500ms, 90s, 2m")
    })
}

/// Columns two spaces apart, with no rules between them.
pub fn table(header: Vec<String>, rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut table = comfy_table::Table::new();
    table.load_preset(comfy_table::presets::NOTHING).set_header(header).add_rows(rows);
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    table.trim_fmt()
}
