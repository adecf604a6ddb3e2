//! The WebSocket under exec and port-forward: each message is a channel number, then data.
//!
//! kube's own loops ping once a minute or never, which an idle limit on the path does not survive.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use bytes::Bytes;
use futures::stream::{BoxStream, SplitSink, SplitStream};
use futures::{SinkExt, Stream, StreamExt};
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use kube::client::Connection;
use tokio::task::JoinHandle;
use tokio::time::{Instant, timeout};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;

use crate::error::{Error, Kind, Result};

const PING_EVERY: Duration = Duration::from_secs(5);
const DEAD_AFTER: Duration = Duration::from_secs(45);

type Wire = WebSocketStream<TokioIo<Upgraded>>;

pub fn message(channel: u8, data: &[u8]) -> Bytes {
    [&[channel], data].concat().into()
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
    last_sent: Arc<Mutex<Instant>>,
    silence: Silence,
}

impl Socket {
    /// Sends `outgoing`, and pings, in the background. An error in `outgoing` ends the connection.
    pub fn new(
        connection: Connection,
        outgoing: impl Stream<Item = Result<Bytes>> + Send + 'static,
        silence: Silence,
    ) -> Self {
        let (sink, incoming) = connection.into_stream().split();
        let last_sent = Arc::new(Mutex::new(Instant::now()));
        let outgoing = outgoing.chain(futures::stream::pending()).boxed();
        Self { incoming, sender: tokio::spawn(send(sink, outgoing, last_sent.clone())), last_sent, silence }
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
                    return Ok(Some((data[0], data.slice(1..))));
                }
                Ok(None | Some(Ok(Message::Close(_)))) => return Ok(None),
                Ok(Some(Err(error))) => return Err(Error::from_chain(Kind::Unreachable, &error)),
                Err(_) if self.silence == Silence::MeansDead && !self.is_sending() => {
                    return Err(Error::new(Kind::Unreachable, format!("no sign of life in {DEAD_AFTER:?}")));
                }
                Ok(Some(Ok(_))) | Err(_) => {}
            }
        }
    }

    fn is_sending(&self) -> bool {
        self.last_sent.lock().unwrap_or_else(PoisonError::into_inner).elapsed() < DEAD_AFTER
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
    last_sent: Arc<Mutex<Instant>>,
) -> Error {
    loop {
        let message = match timeout(PING_EVERY, outgoing.next()).await {
            Ok(Some(Ok(data))) => {
                *last_sent.lock().unwrap_or_else(PoisonError::into_inner) = Instant::now();
                Message::Binary(data)
            }
            Ok(Some(Err(error))) => return error,
            Ok(None) | Err(_) => Message::Ping(Bytes::new()),
        };
        if sink.send(message).await.is_err() {
            // The command may have exited without reading its input: the receiving half tells.
            return std::future::pending().await;
        }
    }
}
