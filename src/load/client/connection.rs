//! One HTTP/1.1 connection, driven by the task that uses it: a token wakes one task, not two.

use std::future::poll_fn;
use std::io;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::task::{Context, Poll};

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};

use super::shared_waker::SharedWaker;
use crate::net::socket::{Arrival, Wire};

pub trait Transport: AsyncRead + AsyncWrite + Unpin {}
impl<T: AsyncRead + AsyncWrite + Unpin> Transport for T {}

type Protocol = http1::Connection<TokioIo<Box<dyn Transport>>, Full<Bytes>>;

pub struct Connection {
    sender: http1::SendRequest<Full<Bytes>>,
    /// `None` once it has closed. Its errors reach the request or the body.
    protocol: Option<Box<Protocol>>,
    waker: SharedWaker,
    pub wire: Rc<Wire>,
    /// It has carried a reply.
    pub is_used: bool,
}

impl Connection {
    pub async fn new(transport: Box<dyn Transport>, wire: Rc<Wire>) -> io::Result<Self> {
        let (sender, protocol) = http1::handshake(TokioIo::new(transport)).await.map_err(io::Error::other)?;
        Ok(Self {
            sender,
            protocol: Some(Box::new(protocol)),
            waker: SharedWaker::new(),
            wire,
            is_used: false,
        })
    }

    pub fn arrival(&self) -> Arrival {
        self.wire.arrival.get()
    }

    /// Whether it can take a request: the last one is over, and the server has not hung up since.
    pub async fn is_idle(&mut self) -> bool {
        poll_fn(|context| {
            advance(&mut self.protocol, context);
            Poll::Ready(self.protocol.is_some() && self.sender.is_ready())
        })
        .await
    }

    pub async fn send(&mut self, request: Request<Full<Bytes>>) -> hyper::Result<Response<Incoming>> {
        let response = self.sender.send_request(request);
        self.drive(response).await
    }

    /// The next piece of a body, or `None` at its end.
    pub async fn read(&mut self, body: &mut Incoming) -> hyper::Result<Option<Bytes>> {
        let frame = self.drive(body.frame()).await.transpose()?;
        Ok(frame.map(|frame| frame.into_data().unwrap_or_default()))
    }

    /// Reads a body until it ends, breaks or passes `limit` bytes.
    pub async fn read_up_to(&mut self, body: &mut Incoming, limit: usize) -> Vec<u8> {
        let mut bytes = Vec::new();
        while bytes.len() < limit
            && let Ok(Some(piece)) = self.read(body).await
        {
            bytes.extend_from_slice(&piece);
        }
        bytes
    }

    async fn drive<T>(&mut self, work: impl Future<Output = T>) -> T {
        let (mut work, Self { protocol, waker, .. }) = (pin!(work), self);
        let mut is_new = true;
        poll_fn(|task| {
            waker.poll(task, |context| {
                // What was read before is handed over first, or it would take the next read's timestamp.
                let was_new = std::mem::take(&mut is_new);
                if was_new && let Poll::Ready(output) = work.as_mut().poll(context) {
                    return Poll::Ready(output);
                }
                advance(protocol, context);
                if was_new && !waker.was_woken() { Poll::Pending } else { work.as_mut().poll(context) }
            })
        })
        .await
    }
}

fn advance(protocol: &mut Option<Box<Protocol>>, context: &mut Context) {
    protocol.take_if(|protocol| Pin::new(&mut **protocol).poll(context).is_ready());
}
