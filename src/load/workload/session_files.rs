//! The recorded agent sessions that a profile names, in inference-perf's keys.

use std::path::PathBuf;
use std::time::Duration;

use regex::Regex;

use super::fields::Fields;
use super::lengths::MAX_TOKENS;
use super::stages::MAX_STREAMS;
use crate::error::{Error, Result};

const KIND: &str = "weka_trace_replay";
/// llmd asks for the run's model and sends no tool calls, so the last four change nothing.
#[rustfmt::skip]
const KEYS: &[&str] = &[
    "trace_directory", "trace_files", "hf_dataset_path", "num_dataset_entries", "skip_invalid_files", "filter",
    "default_block_size", "trace_idle_gap_cap_seconds", "max_wait_ms", "ignore_trace_delays",
    "use_think_time_only", "use_static_model", "static_model_name", "bad_tool_call_handling",
];
const USUAL_LONGEST_PAUSE: Duration = Duration::from_secs(60);

#[derive(Clone, Debug)]
pub struct SessionFiles {
    /// Files and folders.
    pub paths: Vec<PathBuf>,
    /// The data set on the Hub, which counts if there are no paths.
    pub hub_id: String,
    pub most: usize,
    pub skips_invalid: bool,
    pub block_size: u32,
    pub longest_pause: Duration,
    /// A session with a request of so many tokens is left out.
    pub too_long: Option<u64>,
}

impl SessionFiles {
    pub fn of(data: &Fields) -> Result<Option<Self>> {
        if data.get("type").is_none_or(|kind| kind != KIND) {
            return Ok(None);
        }
        data.clone().keys(&["type", KIND], &[])?;
        let fields = data.section(KIND).keys(KEYS, &["model_mapping", "duplicate_sessions_target"])?;
        let paths = fields.text("trace_directory")?.into_iter().chain(fields.texts("trace_files")?);
        let (paths, hub_id): (Vec<_>, _) =
            (paths.map(PathBuf::from).collect(), fields.text("hf_dataset_path")?);
        if paths.is_empty() && hub_id.is_none() {
            return Err(fields.missing("trace_directory").hint("give that, trace_files or hf_dataset_path"));
        }
        let caps = [
            Some(fields.duration("trace_idle_gap_cap_seconds")?.unwrap_or(USUAL_LONGEST_PAUSE))
                .filter(|cap| !cap.is_zero()),
            fields.count("max_wait_ms", 0..=u32::MAX.into())?.map(Duration::from_millis),
            (fields.flag("ignore_trace_delays")? == Some(true)).then_some(Duration::ZERO),
        ];
        Ok(Some(Self {
            paths,
            hub_id: hub_id.unwrap_or_default(),
            most: fields.count("num_dataset_entries", 1..=MAX_STREAMS)?.unwrap_or(MAX_STREAMS) as usize,
            skips_invalid: fields.flag("skip_invalid_files")?.unwrap_or(false),
            block_size: fields.count("default_block_size", 1..=MAX_TOKENS)?.unwrap_or(64) as u32,
            longest_pause: caps.into_iter().flatten().min().unwrap_or(Duration::MAX),
            too_long: fields
                .text("filter")?
                .map(|filter| too_long(&filter, &fields.name("filter")))
                .transpose()?,
        }))
    }
}

/// The filter is Python, of which llmd reads the one form that is in use.
fn too_long(filter: &str, key: &str) -> Result<u64> {
    let form = Regex::new(r#"^\s*lambda\s+\w+\s*:\s*\w+\[['"]max_tokens['"]\]\s*<(=?)\s*(\d{1,12})\s*$"#);
    let found = form.ok().and_then(|form| form.captures(filter));
    let limit = found.and_then(|found| Some(found[2].parse::<u64>().ok()? + found[1].len() as u64));
    limit.ok_or_else(|| {
        Error::input(format!("`{key}` must be like lambda x: x['max_tokens'] < 16384, not {filter}"))
    })
}
