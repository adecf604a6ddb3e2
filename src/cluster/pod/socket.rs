//! The WebSocket under exec and port-forward: each message is a channel number, then data.
//!
//! kube's own loops ping once a minute or never, which an idle limit on the path does not survive.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use bytes::Bytes;
use futures::stream::{BoxStream, SplitSink, SplitStream};
use futures::{SinkExt, Stream, StreamExt};
use http::header::{CONNECTION, SEC_WEBSOCKET_KEY, SEC_WEBSOCKET_PROTOCOL, SEC_WEBSOCKET_VERSION, UPGRADE};
use http::{HeaderValue, StatusCode};
use http_body_util::BodyExt;
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use kube::core::Status;
use tokio::task::JoinHandle;
use tokio::time::{Instant, timeout};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::handshake::client::generate_key;
use tokio_tungstenite::tungstenite::protocol::{Role, WebSocketConfig};

use crate::error::{Error, Kind, Result};

const PING_EVERY: Duration = Duration::from_secs(5);
const DEAD_AFTER: Duration = Duration::from_secs(45);
/// The whole buffer is zeroed before each read, and TLS yields 16 KiB at a time.
const READ_BYTES: usize = 32 << 10;

type Wire = WebSocketStream<TokioIo<Upgraded>>;

pub fn message(channel: u8, data: &[u8]) -> Bytes {
    [&[channel], data].concat().into()
}

const V4: &str = "v4.channel.k8s.io";
const V5: &str = "v5.channel.k8s.io";

/// The protocols to ask for. kube always asks for both.
#[derive(Clone, Copy)]
pub enum Offer {
    /// The API server passes v4 through, so an exit status is the runtime's own.
    V4,
    /// It translates v5, and reports success when it loses its connection to the node.
    V5OrV4,
}

pub struct Connection {
    wire: Wire,
    pub can_close_stdin: bool,
}

impl Connection {
    pub async fn open(
        client: &kube::Client,
        mut request: http::Request<Vec<u8>>,
        offer: Offer,
    ) -> kube::Result<Self> {
        let protocols = match offer {
            Offer::V4 => V4.into(),
            Offer::V5OrV4 => format!("{V5}, {V4}"),
        };
        for (name, value) in [
            (CONNECTION, "Upgrade"),
            (UPGRADE, "websocket"),
            (SEC_WEBSOCKET_VERSION, "13"),
            (SEC_WEBSOCKET_KEY, &generate_key()),
            (SEC_WEBSOCKET_PROTOCOL, &protocols),
        ] {
            let value = HeaderValue::try_from(value).map_err(|error| kube::Error::HttpError(error.into()))?;
            request.headers_mut().insert(name, value);
        }
        let response = client.send(request.map(Into::into)).await?;
        let code = response.status();
        if code != StatusCode::SWITCHING_PROTOCOLS {
            let body = response.into_body().collect().await?.to_bytes();
            let plain = |_| Status::failure(String::from_utf8_lossy(&body).trim(), "");
            let status = serde_json::from_slice(&body).unwrap_or_else(plain);
            return Err(kube::Error::Api(Status { code: code.as_u16(), ..status }.boxed()));
        }
        let can_close_stdin =
            response.headers().get(SEC_WEBSOCKET_PROTOCOL).is_some_and(|chosen| chosen == V5);
        let upgraded = hyper::upgrade::on(response).await.map_err(kube::Error::HyperError)?;
        let config = WebSocketConfig::default().read_buffer_size(READ_BYTES);
        let wire = WebSocketStream::from_raw_socket(TokioIo::new(upgraded), Role::Client, Some(config)).await;
        Ok(Self { wire, can_close_stdin })
    }
}

/// What to make of a server that answers no ping.
#[derive(Clone, Copy, PartialEq)]
pub enum Silence {
    MeansDead,
    /// The server reads no pings while a command leaves its input unread.
    IsPossible,
}

pub struct Socket {
    incoming: SplitStream<Wire>,
    sender: JoinHandle<Error>,
    last_data: Arc<Mutex<Instant>>,
    silence: Silence,
}

impl Socket {
    /// Sends `outgoing`, and pings, in the background. An error in `outgoing` ends the connection.
    pub fn new(
        connection: Connection,
        outgoing: impl Stream<Item = Result<Bytes>> + Send + 'static,
        silence: Silence,
    ) -> Self {
        let (sink, incoming) = connection.wire.split();
        let last_data = Arc::new(Mutex::new(Instant::now()));
        let outgoing = outgoing.chain(futures::stream::pending()).boxed();
        Self { incoming, sender: tokio::spawn(send(sink, outgoing, last_data.clone())), last_data, silence }
    }

    /// The next channel number and its data, or `None` once the server has closed. Not to be called
    /// again after an error.
    pub async fn receive(&mut self) -> Result<Option<(u8, Bytes)>> {
        loop {
            let received = tokio::select! {
                received = timeout(DEAD_AFTER, self.incoming.next()) => received,
                ended = &mut self.sender => {
                    return Err(ended.unwrap_or_else(|error| Error::from_chain(Kind::Failed, &error)));
                }
            };
            match received {
                Ok(Some(Ok(Message::Binary(data)))) if data.len() > 1 => {
                    *lock(&self.last_data) = Instant::now();
                    return Ok(Some((data[0], data.slice(1..))));
                }
                Ok(None | Some(Ok(Message::Close(_)))) => return Ok(None),
                Ok(Some(Err(error))) => return Err(Error::from_chain(Kind::Unreachable, &error)),
                Err(_) if self.silence == Silence::MeansDead && !self.is_moving() => {
                    return Err(Error::new(Kind::Unreachable, format!("no sign of life in {DEAD_AFTER:?}")));
                }
                Ok(Some(Ok(_))) | Err(_) => {}
            }
        }
    }

    fn is_moving(&self) -> bool {
        lock(&self.last_data).elapsed() < DEAD_AFTER
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        self.sender.abort();
    }
}

/// Returns only the error of `outgoing`.
async fn send(
    mut sink: SplitSink<Wire, Message>,
    mut outgoing: BoxStream<'static, Result<Bytes>>,
    last_data: Arc<Mutex<Instant>>,
) -> Error {
    loop {
        let message = match timeout(PING_EVERY, outgoing.next()).await {
            Ok(Some(Ok(data))) => {
                *lock(&last_data) = Instant::now();
                Message::Binary(data)
            }
            Ok(Some(Err(error))) => return error,
            // A ping that reaches a server which has finished resets the connection, with the
            // tail of the output still on its way. So none is sent while data flows.
            Err(_) if lock(&last_data).elapsed() < PING_EVERY / 2 => continue,
            Ok(None) | Err(_) => Message::Ping(Bytes::new()),
        };
        if sink.send(message).await.is_err() {
            // The command may have exited without reading its input: the receiving half tells.
            return std::future::pending().await;
        }
    }
}

fn lock(time: &Mutex<Instant>) -> MutexGuard<'_, Instant> {
    time.lock().unwrap_or_else(PoisonError::into_inner)
}
