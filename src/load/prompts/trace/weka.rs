//! Weka's recordings of agent sessions: one JSON object for each, whose requests may hold a subagent's.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::prefixes::Place;
use super::{Arrival, Step, Trace};
use crate::error::{Context, Error, Kind, Result};
use crate::hub::Hub;
use crate::load::prompts::file;
use crate::load::workload::lengths::MAX_TOKENS;
use crate::load::workload::session_files::SessionFiles;

const HUB_FILE: &str = "traces.jsonl";
/// More of the Hub's file is fetched until it has enough sessions.
const HUB_BYTES: [u64; 3] = [64 << 20, 256 << 20, 1 << 30];
const MAX_SESSION_BYTES: u64 = 256 << 20;
const MAX_SECONDS: f64 = 1e10;

#[derive(Deserialize)]
struct Session {
    block_size: Option<u32>,
    hash_id_scope: Option<String>,
    requests: Vec<Request>,
}

#[derive(Deserialize)]
struct Request {
    t: f64,
    #[serde(rename = "in", alias = "input_length")]
    input: Option<u32>,
    #[serde(rename = "out", alias = "output_length")]
    output: Option<u32>,
    #[serde(default)]
    hash_ids: Vec<u64>,
    api_time: Option<f64>,
    think_time: Option<f64>,
    /// Only a subagent has these.
    requests: Option<Vec<Request>>,
}

/// A request on its session's clock.
struct Span<'a> {
    request: &'a Request,
    start: f64,
    end: f64,
    /// The one before it of the same agent, by its place in the file.
    follows: Option<usize>,
    place: usize,
}

struct Reader<'a> {
    files: &'a SessionFiles,
    trace: Trace,
    seen: usize,
    too_long: usize,
    invalid: Vec<Error>,
}

/// Whether a path holds sessions, and not rows of requests.
pub fn is_at(path: &Path) -> bool {
    #[derive(Deserialize)]
    struct Start {
        #[serde(rename = "requests")]
        _requests: Vec<IgnoredAny>,
    }
    let first = || {
        let mut lines = file::open(path)?;
        lines.seek_object()?;
        lines.object_within::<Start>(MAX_SESSION_BYTES)
    };
    // A pipe can be read only once.
    path.is_dir() || (path.is_file() && first().is_ok())
}

pub async fn read(files: &SessionFiles, hub: &Hub) -> Result<Trace> {
    let new = || Reader { files, trace: Trace::new(), seen: 0, too_long: 0, invalid: Vec::new() };
    let mut reader = new();
    for path in files.paths.iter().map(|path| listed(path)).collect::<Result<Vec<_>>>()?.concat() {
        reader.take_file(&path, false)?;
    }
    for length in HUB_BYTES.into_iter().filter(|_| files.paths.is_empty()) {
        let path = hub.dataset_start(&files.hub_id, HUB_FILE, length).await.map_err(|error| {
            error
                .during("cannot fetch the sessions")
                .hint("download them, and name them with -x or `trace_directory`")
        })?;
        let is_part = path.metadata().is_ok_and(|file| file.len() >= length);
        reader = new();
        reader.take_file(&path, is_part)?;
        if !is_part || reader.seen == files.most {
            break;
        } else if length == HUB_BYTES[2] {
            reader.trace.notes.push(format!(
                "Only the first GiB of the data set was read, which has {} sessions.",
                reader.seen
            ));
        }
    }
    reader.finish()
}

fn listed(path: &Path) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let entries =
        std::fs::read_dir(path).context(Kind::Input, format_args!("cannot read {}", path.display()))?;
    let is_trace = |name: &str| {
        !name.starts_with('.') && name.to_lowercase().split('.').any(|part| ["json", "jsonl"].contains(&part))
    };
    let mut paths: Vec<_> = entries
        .flatten()
        .filter(|own| is_trace(&own.file_name().to_string_lossy()))
        .map(|own| own.path())
        .collect();
    paths.sort();
    Ok(paths)
}

impl Reader<'_> {
    /// The last session of a file that `is_part` of a longer one is cut off.
    fn take_file(&mut self, path: &Path, is_part: bool) -> Result<()> {
        let mut lines = file::open(path)?;
        while self.seen < self.files.most
            && lines.seek_object().map_err(|error| error.during(path.display()))?
        {
            self.trace.check_size(self.trace.arrivals.len())?;
            let start = lines.number;
            let read = lines.object_within(MAX_SESSION_BYTES);
            let (is_readable, line) = (read.is_ok(), if read.is_ok() { start } else { lines.number });
            match read.and_then(|session| self.take(&session)) {
                Ok(()) => {}
                Err(_) if is_part && !is_readable && lines.peek()?.is_empty() => break,
                Err(error) => self.invalid.push(error.during(format!("{}, line {line}", path.display()))),
            }
            self.seen += 1;
            if let Some(error) = self.invalid.pop_if(|_| !self.files.skips_invalid) {
                return Err(error);
            } else if !is_readable && line != start {
                // A session that spans lines has no known end.
                break;
            } else if !is_readable {
                lines.skip_line()?;
            }
        }
        Ok(())
    }

    fn take(&mut self, session: &Session) -> Result<()> {
        let mut spans = Vec::new();
        flatten(&session.requests, 0.0, &mut spans)?;
        spans.sort_by(|a, b| a.start.total_cmp(&b.start));
        let block_size = session.block_size.unwrap_or(self.files.block_size);
        if spans.is_empty() {
            return Err(Error::input("the session has no request"));
        } else if block_size == 0 || (!self.trace.sessions.is_empty() && block_size != self.trace.block_size)
        {
            return Err(Error::input(format!(
                "`block_size` is {block_size}, and all sessions need the same one, above 0"
            )));
        }
        let arrival = |span: &Span| Arrival {
            input: span.request.input.unwrap_or(0),
            output: span.request.output.unwrap_or(0),
            ..Arrival::default()
        };
        if self.files.too_long.is_some_and(|limit| spans.iter().any(|span| arrival(span).tokens() >= limit)) {
            self.too_long += 1;
            return Ok(());
        }
        let Trace { arrivals, sessions, prefixes, .. } = &mut self.trace;
        let root = if session.hash_id_scope.as_deref() == Some("global") {
            Place::default()
        } else {
            prefixes.root()
        };
        sessions.push(steps(&spans, arrivals.len(), self.files.longest_pause));
        arrivals.extend(
            spans.iter().map(|span| Arrival {
                prefix: prefixes.insert(root, &span.request.hash_ids),
                ..arrival(span)
            }),
        );
        self.trace.block_size = block_size;
        Ok(())
    }

    fn finish(self) -> Result<Trace> {
        let Self { mut trace, seen, too_long, invalid, files } = self;
        let limit = files.too_long.unwrap_or_default();
        let left_out = [
            (too_long > 0).then(|| format!("The filter left out {too_long} of {seen} sessions, which have a request of {limit} tokens or more.")),
            invalid.first().map(|first| format!("{} of {seen} sessions could not be read, as at {}.", invalid.len(), first.message)),
        ];
        trace.notes.extend(left_out.into_iter().flatten());
        match trace.sessions.is_empty() {
            true => Err(Error::input(
                format!("there is no session to send. {}", trace.notes.join(" ")).trim_end().to_owned(),
            )),
            false => Ok(trace),
        }
    }
}

/// An agent's requests follow one another, whatever their rounded times say.
fn flatten<'a>(requests: &'a [Request], began: f64, spans: &mut Vec<Span<'a>>) -> Result<()> {
    // A subagent's times count from its own start, or else from the session's.
    let offset = if requests.first().is_some_and(|first| first.t < began) { began } else { 0.0 };
    let mut follows: Option<usize> = None;
    for request in requests {
        let times = [Some(request.t), request.api_time, request.think_time];
        if !times.into_iter().flatten().all(|time| time.abs() < MAX_SECONDS) {
            return Err(Error::input(format!(
                "the request at {} has a time that is not in seconds",
                request.t
            )));
        }
        if let Some(own) = &request.requests {
            flatten(own, offset + request.t, spans)?;
            continue;
        }
        if [request.input, request.output]
            .iter()
            .any(|length| length.is_none_or(|own| u64::from(own) > MAX_TOKENS))
        {
            return Err(Error::input(format!(
                "the request at {} s needs `in` and `out`, each at most {MAX_TOKENS}",
                request.t
            )));
        }
        let start = (offset + request.t).max(follows.map_or(f64::MIN, |before| spans[before].start));
        if let Some(before) = follows {
            spans[before].end = spans[before].end.min(start);
        }
        let (end, place) = (start + request.api_time.unwrap_or(0.0).max(0.0), spans.len());
        spans.push(Span { request, start, end, follows: follows.replace(place), place });
    }
    Ok(())
}

/// `spans` are in order of their starts.
fn steps(spans: &[Span], first_arrival: usize, longest_pause: Duration) -> Vec<Step> {
    let mut by_end: Vec<usize> = (0..spans.len()).collect();
    by_end.sort_by(|a, b| spans[*a].end.total_cmp(&spans[*b].end));
    let mut ranks = vec![0; spans.len()];
    by_end.iter().enumerate().for_each(|(rank, number)| ranks[*number] = rank);
    let mut after = 0;
    let step = |(number, span): (usize, &Span)| {
        after += by_end[after..]
            .iter()
            .take_while(|other| **other < number && spans[**other].end <= span.start)
            .count();
        let pause = match by_end[..after].last().map(|latest| &spans[*latest]) {
            Some(latest) => span
                .request
                .think_time
                .filter(|_| span.follows == Some(latest.place))
                .unwrap_or(span.start - latest.end),
            None => span.start - spans[0].start,
        };
        let pause = Duration::from_secs_f64(pause.max(0.0)).min(longest_pause);
        Step { arrival: first_arrival + number, rank: ranks[number], after, pause }
    };
    spans.iter().enumerate().map(step).collect()
}
