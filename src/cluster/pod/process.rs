//! One command in a container, as a series of events. It is never started twice.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::{Stream, StreamExt, stream};
use kube::api::AttachParams;
use kube::core::Status;
use tokio::sync::oneshot;
use tokio::time::timeout;

use super::input::{Input, Producer, close_stdin, measure, produce};
use super::socket::{Connection, Offer, Silence, Socket};
use super::{Pod, requests};
use crate::cluster::request::to_error;
use crate::error::{Error, Kind, Result};

const STDOUT: u8 = 1;
const STDERR: u8 = 2;
const STATUS: u8 = 3;

/// Shorter than the deadline of `Cluster::retry`, which would start the command again.
const HANDSHAKE_DEADLINE: Duration = Duration::from_secs(25);
/// Input of this size fits in a pipe, so it cannot hold up the pings behind it.
const FITS_IN_PIPE: usize = 16 << 10;
/// Protocol v4 cannot close stdin alone, so the pod ends it after a known length. What the command
/// leaves unread is drained, or the runtime would reset the connection and lose the status.
const V4_WRAPPER: &str = r#"for tool in head cat "$1"; do command -v "$tool" >/dev/null || exit 127; done
printf .; head -c "$0" | { (exec "$@"); code=$?; cat >/dev/null; exit $code; }"#;

pub enum Event {
    Stdout(Bytes),
    Stderr(Bytes),
    Exit(i32),
}

pub struct Process {
    socket: Socket,
    early: VecDeque<Event>,
}

impl Process {
    fn new(socket: Socket) -> Self {
        Self { socket, early: VecDeque::new() }
    }

    /// Holds the input back until the command prints a byte, which is dropped. Also says if it did.
    async fn when_ready(
        connection: Connection,
        input: impl Stream<Item = Result<Bytes>> + Send + 'static,
        silence: Silence,
    ) -> Result<(Self, bool)> {
        let (ready, wait) = oneshot::channel();
        let input = stream::once(wait).filter_map(async |_| None).chain(input);
        let mut process = Self::new(Socket::new(connection, input, silence));
        loop {
            match process.receive().await? {
                Event::Stdout(data) => {
                    process.early.push_back(Event::Stdout(data.slice(1..)));
                    return Ok((process, ready.send(()).is_ok()));
                }
                exit @ Event::Exit(_) => {
                    process.early.push_back(exit);
                    return Ok((process, false));
                }
                stderr => process.early.push_back(stderr),
            }
        }
    }

    /// Not to be called again after an exit or an error.
    pub async fn next(&mut self) -> Result<Event> {
        match self.early.pop_front() {
            Some(event) => Ok(event),
            None => self.receive().await,
        }
    }

    async fn receive(&mut self) -> Result<Event> {
        loop {
            match self.socket.receive().await {
                Ok(Some((STDOUT, data))) => return Ok(Event::Stdout(data)),
                Ok(Some((STDERR, data))) => return Ok(Event::Stderr(data)),
                Ok(Some((STATUS, data))) => return exit_code(&data).map(Event::Exit),
                Ok(Some(_)) => {}
                Ok(None) => return Err(lost("closed by the server")),
                Err(error) if error.kind == Kind::Unreachable => return Err(lost(&error.message)),
                Err(error) => return Err(error),
            }
        }
    }
}

impl Pod {
    pub(super) async fn spawn(&self, argv: &[String], input: Input) -> Result<Process> {
        match input {
            Input::None => {
                let connection = self.connect(argv, false, Offer::V4).await?;
                Ok(Process::new(Socket::new(connection, stream::empty(), Silence::MeansDead)))
            }
            Input::Text(text) => {
                let silence =
                    if text.len() > FITS_IN_PIPE { Silence::IsPossible } else { Silence::MeansDead };
                let producer: Producer = Arc::new(move |out| out.write_all(&text));
                match self.spawn_wrapped(argv, producer.clone(), silence).await {
                    Ok((process, true)) => return Ok(process),
                    Err(error) if error.kind != Kind::Failed => return Err(error),
                    // The image lacks the wrapper's tools, or the program. Nothing has run.
                    _ => {}
                }
                let connection = self.connect(argv, true, Offer::V5OrV4).await?;
                if !connection.can_close_stdin {
                    return Err(Error::failed("the image lacks the program, or sh, head or cat")
                        .hint("stdin needs those three on a server that speaks only protocol v4"));
                }
                Ok(Process::new(Socket::new(connection, produce(producer).chain(close_stdin()), silence)))
            }
            Input::Transfer(producer) => {
                let connection = self.connect(argv, true, Offer::V5OrV4).await?;
                if !connection.can_close_stdin {
                    drop(connection);
                    return Ok(self.spawn_wrapped(argv, producer, Silence::MeansDead).await?.0);
                }
                let input = produce(producer).chain(close_stdin());
                Ok(Process::when_ready(connection, input, Silence::MeansDead).await?.0)
            }
        }
    }

    async fn spawn_wrapped(
        &self,
        argv: &[String],
        producer: Producer,
        silence: Silence,
    ) -> Result<(Process, bool)> {
        let length = measure(producer.clone()).await?.to_string();
        let wrapper = ["sh", "-c", V4_WRAPPER, &length].map(String::from);
        let connection = self.connect(&[&wrapper, argv].concat(), true, Offer::V4).await?;
        Process::when_ready(connection, produce(producer), silence).await
    }

    async fn connect(&self, argv: &[String], stdin: bool, offer: Offer) -> Result<Connection> {
        let params = &AttachParams::default().container(self.container().await?).stdin(stdin);
        let attempt = |client: kube::Client| async move {
            let request =
                requests(&self.cluster).exec(&self.name, argv, params).map_err(kube::Error::BuildRequest)?;
            // The outer error is one that may be tried again.
            match timeout(HANDSHAKE_DEADLINE, Connection::open(&client, request, offer)).await {
                Ok(Ok(connection)) => Ok(Ok(connection)),
                Ok(Err(kube::Error::Api(status))) if is_failure_to_start(&status.message) => {
                    Ok(Err(not_started(&status.message)))
                }
                Ok(Err(error)) if nothing_started(&error) => Err(error),
                Ok(Err(error)) => Ok(Err(match to_error(error) {
                    error if error.kind == Kind::Forbidden => error,
                    error => lost(&error.message),
                })),
                Err(_) => Ok(Err(lost("no answer"))),
            }
        };
        self.cluster.retry(attempt).await?
    }
}

fn nothing_started(error: &kube::Error) -> bool {
    match error {
        // These two are a proxy's way to say that it does not know.
        kube::Error::Api(status) => !matches!(status.code, 502 | 504),
        kube::Error::Service(cause) => {
            cause.downcast_ref().is_some_and(hyper_util::client::legacy::Error::is_connect)
        }
        _ => false,
    }
}

fn exit_code(status: &[u8]) -> Result<i32> {
    let status: Status = serde_json::from_slice(status).map_err(|error| lost(&error.to_string()))?;
    if status.is_success() {
        return Ok(0);
    }
    let mut causes = status.details.iter().flat_map(|details| &details.causes);
    match causes.find(|cause| cause.reason == "ExitCode").and_then(|cause| cause.message.parse().ok()) {
        Some(code) => Ok(code),
        None if is_failure_to_start(&status.message) => Err(not_started(&status.message)),
        None => Err(lost(&status.message)),
    }
}

/// Runtimes give no code for this, only words.
fn is_failure_to_start(message: &str) -> bool {
    const SIGNS: [&str; 8] = [
        "failed to start exec",
        "failed to create exec",
        "exec failed",
        "executable file",
        "cannot exec",
        "container not found",
        "container is not",
        "does not have a host assigned",
    ];
    SIGNS.iter().any(|sign| message.contains(sign))
}

fn not_started(cause: &str) -> Error {
    let cause = cause.rsplit("unable to start container process: ").next().unwrap_or(cause);
    Error::failed(format!("failed to start: {cause}"))
        .hint("check that the container is running and that its image has the program")
}

fn lost(cause: &str) -> Error {
    Error::new(Kind::Unreachable, format!("the connection was lost without an exit status ({cause})"))
        .hint("the command may have run, or may still be running")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_explicit_status_gives_an_exit_code() {
        let judge = |status: &str| exit_code(status.as_bytes()).map_err(|error| error.kind);
        assert_eq!(judge(r#"{"status":"Success"}"#), Ok(0));
        let seven = r#"{"status":"Failure","details":{"causes":[{"reason":"ExitCode","message":"7"}]}}"#;
        assert_eq!(judge(seven), Ok(7));
        assert_eq!(judge(r#"{"status":"Failure","message":"OCI runtime exec failed"}"#), Err(Kind::Failed));
        for unknown in [r#"{"status":"Failure","message":"error reading from error stream"}"#, "{}", "{"] {
            assert_eq!(judge(unknown), Err(Kind::Unreachable));
        }
    }
}
