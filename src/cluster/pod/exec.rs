//! Runs a command and gathers what it prints.

use std::path::{Path, PathBuf};
use std::time::Duration;

use bytes::Bytes;
use tokio::time::{Instant, sleep, timeout_at};

use super::Pod;
use super::input::Input;
use super::lines::{Kept, Lines, MaskedFile, split};
use super::process::{Event, Process};
use crate::error::{Error, Kind, Result};

/// Short, so that one dead connection does not hold up the repetitions after it.
const REPETITION_DEADLINE: Duration = Duration::from_secs(15);

#[derive(Default)]
pub struct ExecOptions {
    pub timeout: Option<Duration>,
    pub stdin: Option<Bytes>,
    pub stdout_file: Option<PathBuf>,
    pub stderr_file: Option<PathBuf>,
    /// Whether [`Exec::advance`] hands over lines as they come.
    pub lines: bool,
}

/// A running command. Dropping it ends the connection, not the command.
pub struct Exec {
    process: Process,
    description: String,
    deadline: Option<Deadline>,
    stdout: Capture,
    stderr: Capture,
    code: Option<i32>,
}

pub struct Output {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
    description: String,
    evidence: Option<String>,
}

impl Output {
    /// Turns a non-zero exit into an error.
    pub fn check(self) -> Result<Self> {
        if self.code == 0 {
            return Ok(self);
        }
        let error = Error::failed(format!("{} exited with code {}", self.description, self.code));
        Err(Error { detail: self.evidence, ..error })
    }
}

impl Pod {
    pub async fn start(&self, argv: &[String], options: ExecOptions) -> Result<Exec> {
        let Some(program) = argv.first() else {
            return Err(Error::input("the command is empty").hint(r#"write it as in ["ls", "/data"]"#));
        };
        if options.stdout_file.is_some() && options.stdout_file == options.stderr_file {
            return Err(Error::input("stdout_file and stderr_file are the same file")
                .hint("name two files, or join the outputs in the pod with 2>&1"));
        }
        let description = format!("`{program}` in {self}");
        let deadline = options.timeout.map(Deadline::after);
        let stdout = Capture::new(options.stdout_file.as_deref(), options.lines)?;
        let stderr = Capture::new(options.stderr_file.as_deref(), options.lines)?;
        let spawn = self.spawn(argv, options.stdin.map_or(Input::None, Input::Text));
        let process = within(deadline, spawn).await.map_err(|error| error.during(&description))?;
        Ok(Exec { process, description, deadline, stdout, stderr, code: None })
    }

    /// Runs a command again and again, whatever becomes of it, until the future is dropped.
    pub async fn repeat(self, argv: Vec<String>, pause: Duration) {
        let once = async || {
            let options = ExecOptions { timeout: Some(REPETITION_DEADLINE), ..ExecOptions::default() };
            self.start(&argv, options).await?.advance().await
        };
        loop {
            if let Err(error) = once().await {
                tracing::debug!("{error}");
            }
            sleep(pause).await;
        }
    }
}

impl Exec {
    /// Runs on to the next lines of either output, if they were asked for, or else to the exit.
    /// The caller may take its time over them: the connection is kept alive meanwhile.
    pub async fn advance(&mut self) -> Result<Step> {
        self.step()
            .await
            .map_err(|error| Error { detail: self.evidence(), ..error.during(&self.description) })
    }

    async fn step(&mut self) -> Result<Step> {
        loop {
            if let Some(code) = self.code {
                return Ok(Step::Exited(Output {
                    code,
                    stdout: self.stdout.kept.text(),
                    stderr: self.stderr.kept.text(),
                    description: self.description.clone(),
                    evidence: self.evidence(),
                }));
            }
            let lines = match within(self.deadline, self.process.next()).await? {
                Event::Stdout(data) => self.stdout.push(&data)?,
                Event::Stderr(data) => self.stderr.push(&data)?,
                Event::Exit(code) => {
                    self.code = Some(code);
                    [self.stdout.finish()?, self.stderr.finish()?].concat()
                }
            };
            if !lines.is_empty() {
                return Ok(Step::Lines(lines));
            }
        }
    }

    fn evidence(&self) -> Option<String> {
        let mut parts = vec![self.stdout.kept.last_lines(), self.stderr.kept.last_lines()];
        parts.retain(|part| !part.is_empty());
        (!parts.is_empty()).then(|| parts.join("\n"))
    }
}

pub enum Step {
    Lines(Vec<String>),
    Exited(Output),
}

struct Capture {
    kept: Kept,
    file: Option<MaskedFile>,
    lines: Option<Lines>,
}

impl Capture {
    fn new(file: Option<&Path>, lines: bool) -> Result<Self> {
        let file = file.map(MaskedFile::create).transpose()?;
        Ok(Self { kept: Kept::default(), file, lines: lines.then(Lines::default) })
    }

    fn push(&mut self, data: &[u8]) -> Result<Vec<String>> {
        if let Some(file) = &mut self.file {
            file.write(data)?;
        }
        if self.file.is_some() || self.lines.is_some() {
            self.kept.push_to_tail(data);
        } else {
            self.kept.push(data).map_err(|error| error.hint("send it to stdout_file or stderr_file"))?;
        }
        Ok(self.lines.as_mut().map(|lines| split(&lines.push(data))).unwrap_or_default())
    }

    fn finish(&mut self) -> Result<Vec<String>> {
        if let Some(file) = &mut self.file {
            file.finish()?;
        }
        Ok(self.lines.as_mut().map(|lines| split(&lines.rest())).unwrap_or_default())
    }
}

#[derive(Clone, Copy)]
pub(super) struct Deadline {
    at: Instant,
    length: Duration,
}

impl Deadline {
    pub fn after(length: Duration) -> Self {
        Self { at: Instant::now() + length, length }
    }
}

pub(super) async fn within<T>(
    deadline: Option<Deadline>,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    let Some(Deadline { at, length }) = deadline else { return work.await };
    // Work that is always ready, such as endless output, would never trip the timer.
    if Instant::now() < at
        && let Ok(result) = timeout_at(at, work).await
    {
        return result;
    }
    Err(Error::new(Kind::Timeout, format!("not finished after {}", humantime::format_duration(length)))
        .hint("it may still be running in the pod; raise `timeout` to wait longer"))
}
