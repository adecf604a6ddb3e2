//! A container's log, line by line until it ends, over as many connections as that takes.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1 as core;
use kube::api::LogParams;
use tokio::time::sleep;

use super::Pod;
use super::attempts::Attempts;
use super::exec::{Deadline, within};
use super::lines::{Lines, split};
use super::logs::LogStream;
use crate::error::{Error, Kind, Result};
use crate::progress;

const PAUSE: Duration = Duration::from_millis(200);
/// Standard output and error are stamped apart, so a log is only nearly in order of time.
const OVERLAP: SignedDuration = SignedDuration::from_secs(2);

pub struct Follow {
    pod: Pod,
    deadline: Option<Deadline>,
    /// The pod's UID and the container's restart count: the one run that is followed.
    run: Option<(Option<String>, i32)>,
    reading: Option<Reading>,
    seen: Seen,
    attempts: Attempts,
    /// Whether the server ended the last stream, as it does when the container stops.
    closed_cleanly: bool,
    done: bool,
    stops_at_present: bool,
    marks_gaps: bool,
}

struct Reading {
    stream: LogStream,
    lines: Lines,
    /// The container had ended before this stream was opened.
    is_last: bool,
}

impl Pod {
    pub fn follow_logs(&self, timeout: Option<Duration>) -> Follow {
        Follow {
            pod: self.clone(),
            deadline: timeout.map(Deadline::after),
            run: None,
            reading: None,
            seen: Seen::default(),
            attempts: Attempts::default(),
            closed_cleanly: false,
            done: false,
            stops_at_present: false,
            marks_gaps: false,
        }
    }
}

impl Follow {
    /// Adds a line of llmd's where the node may have rotated some away, as when the first is later than `first_by`.
    pub(super) fn mark_gaps(&mut self, first_by: Option<Timestamp>) {
        (self.marks_gaps, self.seen.expected_by) = (true, first_by);
    }

    /// What is left to give is the log as it stands.
    pub(super) fn stop_at_present(&mut self) {
        (self.stops_at_present, self.reading) = (true, None);
    }

    /// The next lines, or `None` once the container has ended and all were given.
    pub async fn next(&mut self) -> Result<Option<Vec<String>>> {
        while !self.done {
            let lines = within(self.deadline, self.step()).await;
            let lines = lines.map_err(|error| error.during(format_args!("following {}", self.pod)))?;
            if !lines.is_empty() {
                return Ok(Some(lines));
            }
        }
        Ok(None)
    }

    async fn step(&mut self) -> Result<Vec<String>> {
        let Some(reading) = &mut self.reading else {
            self.reading = self.open().await?;
            return Ok(Vec::new());
        };
        let lines = match reading.stream.next().await {
            Ok(Some(data)) => reading.lines.push(&data),
            Ok(None) if reading.is_last => {
                self.done = true;
                reading.lines.rest()
            }
            Ok(None) => {
                (self.reading, self.closed_cleanly) = (None, true);
                sleep(PAUSE).await;
                Vec::new()
            }
            Err(error) => {
                // A running container may be quiet for any time; a finished log must arrive.
                if reading.is_last {
                    self.attempts.pause_after(error).await?;
                } else {
                    sleep(PAUSE).await;
                }
                (self.reading, self.closed_cleanly) = (None, false);
                Vec::new()
            }
        };
        let mut lines: Vec<_> = split(&lines).iter().filter_map(|line| self.seen.admit(line)).collect();
        let is_gap =
            std::mem::take(&mut self.seen.skipped_ahead) || (self.done && self.seen.expected_by.is_some());
        if is_gap && self.marks_gaps {
            lines.insert(
                0,
                "[llmd: lines may be missing here, since the node rotates logs and llmd was not reading]"
                    .into(),
            );
        }
        if !lines.is_empty() {
            self.attempts = Attempts::default();
        }
        Ok(lines)
    }

    async fn open(&mut self) -> Result<Option<Reading>> {
        match self.open_run().await {
            Err(error) if error.kind == Kind::NotFound && self.closed_cleanly => {
                self.done = true;
                Ok(None)
            }
            other => other,
        }
    }

    async fn open_run(&mut self) -> Result<Option<Reading>> {
        let object = self.pod.object().await?;
        let Some(status) = started_container(&object, self.pod.container().await?)? else {
            progress::status(format_args!("waiting for {} to start", self.pod));
            sleep(PAUSE).await;
            return Ok(None);
        };
        let (uid, restarts) = self.run.get_or_insert((object.metadata.uid.clone(), status.restart_count));
        if *uid != object.metadata.uid || status.restart_count > *restarts + 1 {
            return Err(Error::new(Kind::NotFound, "the container was replaced before its log was read"));
        }
        let previous = status.restart_count > *restarts;
        let follow = !previous
            && !self.stops_at_present
            && status.state.as_ref().is_some_and(|state| state.running.is_some());
        let since_time = self.seen.rewind();
        let params = LogParams { follow, previous, since_time, timestamps: true, ..LogParams::default() };
        Ok(Some(Reading {
            stream: self.pod.open_log(params).await?,
            lines: Lines::default(),
            is_last: !follow,
        }))
    }
}

/// `None` while the container is on its way, and an error if it is not going to start.
fn started_container<'a>(pod: &'a core::Pod, name: &str) -> Result<Option<&'a core::ContainerStatus>> {
    let Some(status) = &pod.status else { return Ok(None) };
    let lists =
        [&status.container_statuses, &status.init_container_statuses, &status.ephemeral_container_statuses];
    let container = lists.into_iter().flatten().flatten().find(|container| container.name == name);
    if container.is_some_and(|container| container.container_id.is_some()) {
        return Ok(container);
    }
    let waiting =
        container.and_then(|container| container.state.as_ref()?.waiting.as_ref()?.reason.as_deref());
    let reason = match (status.phase.as_deref(), waiting) {
        (Some("Failed"), _) => "the pod failed",
        (_, None | Some("ContainerCreating" | "PodInitializing")) => return Ok(None),
        (_, Some(reason)) => reason,
    };
    Err(Error::failed(format!("container `{name}` has not started: {reason}")))
}

/// Tells new lines from those that a resumed stream repeats, by their timestamps.
#[derive(Default)]
struct Seen {
    recent: BTreeMap<Timestamp, u32>,
    to_skip: BTreeMap<Timestamp, u32>,
    /// Lines before this were given, and have been dropped from `recent`.
    horizon: Option<Timestamp>,
    resumed_from: Option<Timestamp>,
    /// A new stream that has lost nothing begins no later than this.
    expected_by: Option<Timestamp>,
    skipped_ahead: bool,
}

impl Seen {
    /// Prepares for a new stream, and gives the time that it must start from.
    fn rewind(&mut self) -> Option<Timestamp> {
        self.to_skip = self.recent.clone();
        self.resumed_from = self.horizon;
        self.expected_by = self.recent.keys().next_back().copied().or(self.expected_by);
        self.horizon
    }

    fn admit(&mut self, line: &str) -> Option<String> {
        let stamped = line.split_once(' ').and_then(|(time, text)| Some((time.parse().ok()?, text)));
        // The later part of an overlong line, or a remark of the kubelet's.
        let Some((time, text)): Option<(Timestamp, _)> = stamped else { return Some(line.into()) };
        self.skipped_ahead |= self.expected_by.take().is_some_and(|expected| time > expected);
        // The server takes whole seconds, and so starts a little early.
        if Some(time) < self.resumed_from {
            return None;
        }
        if let Some(count @ 1..) = self.to_skip.get_mut(&time) {
            *count -= 1;
            return None;
        }
        *self.recent.entry(time).or_default() += 1;
        self.horizon = self.horizon.max(time.checked_sub(OVERLAP).ok());
        while let Some(oldest) = self.recent.first_entry().filter(|entry| Some(*entry.key()) < self.horizon) {
            oldest.remove();
        }
        Some(text.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stream_resumed_at_any_line_gives_each_line_once() {
        let seconds = ["00.1", "00.9", "02.5", "02.5", "02.5", "02.4", "09.0", "08.9", "09.0"];
        let times = seconds.map(|second| format!("2026-01-01T00:00:{second}Z").parse::<Timestamp>().unwrap());
        let log: Vec<_> = times.iter().enumerate().map(|(n, time)| (time, format!("{time} {n}"))).collect();
        for cut in 0..=log.len() {
            let mut seen = Seen::default();
            let mut given: Vec<_> = log[..cut].iter().filter_map(|(_, line)| seen.admit(line)).collect();
            let since = seen.rewind().map(|time| time.as_second());
            let replay = log.iter().filter(|(time, _)| Some(time.as_second()) >= since);
            given.extend(replay.filter_map(|(_, line)| seen.admit(line)));
            assert_eq!(given.concat(), "012345678", "cut at {cut}");
        }
    }
}
