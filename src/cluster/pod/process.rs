//! One command in a container, as a series of events. It is never started twice.

use std::io::{self, BufWriter, Write};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::{Stream, StreamExt, stream};
use kube::api::AttachParams;
use kube::client::Connection;
use kube::core::Status;
use tokio::sync::mpsc;
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use super::socket::{Silence, Socket, message};
use super::{Pod, requests};
use crate::cluster::request::to_error;
use crate::error::{Error, Kind, Result};

const STDIN: u8 = 0;
const STDOUT: u8 = 1;
const STDERR: u8 = 2;
const STATUS: u8 = 3;
const CLOSE: u8 = 255;

/// With its channel number, a message fills one of the 32 KiB buffers that Kubernetes copies through.
const MESSAGE_BYTES: usize = (32 << 10) - 1;
/// Shorter than the deadline of `Cluster::retry`, which would start the command again.
const HANDSHAKE_DEADLINE: Duration = Duration::from_secs(25);
/// Input of this size fits in a pipe, so it cannot hold up the pings behind it.
const FITS_IN_PIPE: usize = 16 << 10;
/// Protocol v4 cannot close stdin alone, so the pod ends it after a known length. What the command
/// leaves unread is drained, or the server would reset the connection and lose the status.
const V4_WRAPPER: &str = r#"head -c "$0" | { "$@"; code=$?; cat >/dev/null; exit $code; }"#;

/// Writes a command's input, on a thread that may block. It may be run more than once.
pub type Producer = Arc<dyn Fn(&mut dyn Write) -> io::Result<()> + Send + Sync>;

pub enum Input {
    None,
    /// For somebody else's command.
    Text(Bytes),
    /// For a command of ours, which reads promptly and does no harm if its input is cut short.
    Transfer(Producer),
}

pub enum Event {
    Stdout(Bytes),
    Stderr(Bytes),
    Exit(i32),
}

pub struct Process(Socket);

impl Process {
    /// Not to be called again after an exit or an error.
    pub async fn next(&mut self) -> Result<Event> {
        loop {
            match self.0.receive().await {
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
        let (producer, silence, connection): (Producer, _, _) = match input {
            Input::None => {
                let connection = self.connect(argv, false).await?;
                return Ok(Process(Socket::new(connection, stream::empty(), Silence::MeansDead)));
            }
            Input::Text(text) => {
                let connection =
                    if self.closes_stdin().await? { Some(self.connect(argv, true).await?) } else { None };
                if connection.as_ref().is_some_and(|connection| !connection.supports_stream_close()) {
                    return Err(lost("the server changed its protocol"));
                }
                let silence =
                    if text.len() > FITS_IN_PIPE { Silence::IsPossible } else { Silence::MeansDead };
                (Arc::new(move |out| out.write_all(&text)), silence, connection)
            }
            Input::Transfer(producer) => {
                let connection = Some(self.connect(argv, true).await?);
                (producer, Silence::MeansDead, connection.filter(Connection::supports_stream_close))
            }
        };
        if let Some(connection) = connection {
            let close = stream::iter([Ok(message(CLOSE, &[STDIN]))]);
            return Ok(Process(Socket::new(connection, produce(producer).chain(close), silence)));
        }
        let length = measure(producer.clone()).await?.to_string();
        let wrapper = ["sh", "-c", V4_WRAPPER, &length].map(String::from);
        let connection = self.connect(&[&wrapper, argv].concat(), true).await?;
        Ok(Process(Socket::new(connection, produce(producer), silence)))
    }

    /// The protocol is known only once a command has been started, so this starts a harmless one.
    async fn closes_stdin(&self) -> Result<bool> {
        let ask = async || Ok(self.connect(&["true".into()], false).await?.supports_stream_close());
        self.closes_stdin.get_or_try_init(ask).await.copied()
    }

    async fn connect(&self, argv: &[String], stdin: bool) -> Result<Connection> {
        let params = &AttachParams::default().container(self.container().await?).stdin(stdin);
        let attempt = |client: kube::Client| async move {
            let request =
                requests(&self.cluster).exec(&self.name, argv, params).map_err(kube::Error::BuildRequest)?;
            // The outer error is one that may be tried again.
            match timeout(HANDSHAKE_DEADLINE, client.connect(request)).await {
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

fn produce(producer: Producer) -> impl Stream<Item = Result<Bytes>> {
    let (sender, mut receiver) = mpsc::channel(16);
    spawn_blocking(move || {
        let mut out = BufWriter::with_capacity(8 * MESSAGE_BYTES, Messages(sender.clone()));
        if let Err(error) = producer(&mut out).and_then(|()| out.flush()) {
            // With no receiver left, nobody needs to know.
            let _ = sender.blocking_send(Err(Error::from_chain(Kind::Failed, &error)));
        }
    });
    stream::poll_fn(move |context| receiver.poll_recv(context))
}

struct Messages(mpsc::Sender<Result<Bytes>>);

impl Write for Messages {
    fn write(&mut self, data: &[u8]) -> io::Result<usize> {
        let data = &data[..data.len().min(MESSAGE_BYTES)];
        self.0.blocking_send(Ok(message(STDIN, data))).map_err(|_| io::ErrorKind::BrokenPipe)?;
        Ok(data.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

async fn measure(producer: Producer) -> Result<usize> {
    let add = async |total, message: Bytes| Ok(total + message.len() - 1);
    futures::TryStreamExt::try_fold(produce(producer), 0, add).await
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
