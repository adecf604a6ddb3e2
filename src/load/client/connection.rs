//! One HTTP/1.1 connection, driven by the task that uses it.
//!
//! A token is read where it lands. hyper would pass each through a buffer and a channel, which among a thousand
//! streams costs more than all that llmd then does with it.

use std::cell::RefCell;
use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};

use http::StatusCode;
use httparse::Status;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::framing::{Expecting, Framing};
use crate::net::SIMULATOR_HEADER;
use crate::net::socket::{Arrival, Wire};
use crate::summary::{Failure, Outcome};

const MAX_HEAD_BYTES: usize = 256 << 10;
const MAX_HEADERS: usize = 100;

thread_local! {
    static LANDING: RefCell<Vec<u8>> = RefCell::new(vec![0; 16 << 10]);
}

pub trait Transport: AsyncRead + AsyncWrite + Unpin {}
impl<T: AsyncRead + AsyncWrite + Unpin> Transport for T {}

pub struct Connection {
    transport: Box<dyn Transport>,
    pub wire: Rc<Wire>,
    framing: Framing,
    /// The head as it arrives, and then what came with it.
    unread: Vec<u8>,
    may_be_kept: bool,
    /// It has carried a reply.
    pub is_used: bool,
}

pub struct Head {
    pub status: StatusCode,
    pub is_simulated: bool,
    pub encoding: Option<String>,
}

pub enum NoHead {
    Malformed(Failure),
    Broken(io::Error),
}

impl Connection {
    pub fn new(transport: Box<dyn Transport>, wire: Rc<Wire>) -> Self {
        Self {
            transport,
            wire,
            framing: Framing::default(),
            unread: Vec::new(),
            may_be_kept: true,
            is_used: false,
        }
    }

    pub fn arrival(&self) -> Arrival {
        self.wire.arrival.get()
    }

    /// Whether it can take a request: the last one is over, and the server has not hung up since.
    pub async fn is_idle(&mut self) -> bool {
        self.may_be_kept
            && self.framing.expecting == Expecting::Nothing
            && self.unread.is_empty()
            && poll_fn(|context| Poll::Ready(receive(&mut self.transport, context, |_| ()).is_pending()))
                .await
    }

    /// A server may answer before it has read all of the request.
    pub async fn send(&mut self, head: &[u8], body: &[u8]) -> Result<Head, NoHead> {
        let mut parts = [IoSlice::new(head), IoSlice::new(body)];
        let (mut unsent, mut written) = (&mut parts[..], None);
        poll_fn(|context| {
            if written.is_none()
                && let Poll::Ready(result) = transmit(&mut self.transport, context, &mut unsent)
            {
                written = Some(result);
            }
            loop {
                let received = ready!(receive(&mut self.transport, context, |bytes| {
                    self.unread.extend_from_slice(bytes);
                    bytes.len()
                }));
                if let Err(error) =
                    received.and_then(|length| if length == 0 { Err(cut_short()) } else { Ok(()) })
                {
                    return Poll::Ready(Err(NoHead::Broken(
                        written.take().and_then(Result::err).unwrap_or(error),
                    )));
                }
                if let Some(head) = self.parse_head().transpose() {
                    self.may_be_kept &= matches!(written, Some(Ok(())));
                    return Poll::Ready(
                        head.map_err(|cause| NoHead::Malformed(Failure::new(Outcome::Malformed, cause))),
                    );
                }
            }
        })
        .await
    }

    /// Hands over what one read holds of the body. Returns false once there is no more.
    pub async fn read(&mut self, mut sink: impl FnMut(&[u8], Arrival)) -> io::Result<bool> {
        let Self { transport, wire, framing, unread, may_be_kept, .. } = self;
        if framing.expecting == Expecting::Nothing {
            return Ok(false);
        }
        let mut decode = |bytes: &[u8]| match (bytes, framing.expecting) {
            ([], Expecting::BytesUntilClose) => Ok(false),
            ([], _) => Err(cut_short()),
            _ => {
                *may_be_kept &= framing.decode(bytes, &mut |piece| sink(piece, wire.arrival.get()))? == 0;
                Ok(true)
            }
        };
        if !unread.is_empty() {
            return decode(&std::mem::take(unread));
        }
        poll_fn(|context| receive(transport, context, &mut decode)).await?
    }

    /// Reads a body until it ends, breaks or passes `limit` bytes.
    pub async fn read_up_to(&mut self, limit: usize) -> Vec<u8> {
        let mut bytes = Vec::new();
        while bytes.len() < limit
            && matches!(self.read(|piece, _| bytes.extend_from_slice(piece)).await, Ok(true))
        {}
        bytes
    }

    /// None while it is incomplete. The length of the body follows RFC 9112, section 6.3.
    fn parse_head(&mut self) -> Result<Option<Head>, String> {
        loop {
            let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
            let mut reply = httparse::Response::new(&mut headers);
            let length =
                match reply.parse(&self.unread).map_err(|error| format!("not an HTTP/1.1 reply: {error}"))? {
                    Status::Complete(length) => length,
                    Status::Partial if self.unread.len() < MAX_HEAD_BYTES => return Ok(None),
                    Status::Partial => return Err("the reply's headers are over the limit of 256 KiB".into()),
                };
            let status =
                StatusCode::from_u16(reply.code.unwrap_or_default()).map_err(|error| error.to_string())?;
            let items = |name: &'static str| {
                let named = reply.headers.iter().filter(move |header| header.name.eq_ignore_ascii_case(name));
                named.flat_map(|header| header.value.split(|byte| *byte == b',').map(<[u8]>::trim_ascii))
            };
            let asks = |option: &[u8]| items("connection").any(|item| item.eq_ignore_ascii_case(option));
            let size = |item| str::from_utf8(item).ok()?.parse::<u64>().ok();
            let expecting = match (items("transfer-encoding").next_back(), items("content-length").next()) {
                _ if status.is_informational() || matches!(status.as_u16(), 204 | 304) => Expecting::Nothing,
                (Some(coding), _) if coding.eq_ignore_ascii_case(b"chunked") => Expecting::ChunkSize,
                (None, Some(first)) => {
                    match size(first).filter(|_| items("content-length").all(|own| own == first)) {
                        Some(0) => Expecting::Nothing,
                        Some(bytes) => Expecting::Bytes(bytes),
                        None => return Err("the reply's Content-Length is not one number".into()),
                    }
                }
                _ => Expecting::BytesUntilClose,
            };
            let encoding = items("content-encoding").find(|item| !item.eq_ignore_ascii_case(b"identity"));
            let head = Head {
                status,
                is_simulated: items(SIMULATOR_HEADER).next().is_some(),
                encoding: encoding.map(|name| String::from_utf8_lossy(name).into_owned()),
            };
            self.may_be_kept &= !asks(b"close") && (reply.version == Some(1) || asks(b"keep-alive"));
            self.framing.expecting = expecting;
            self.unread.drain(..length);
            if !status.is_informational() {
                return Ok(Some(head));
            }
        }
    }
}

/// No bytes mean that the server has closed its side.
fn receive<T>(
    transport: &mut Box<dyn Transport>,
    context: &mut Context,
    take: impl FnOnce(&[u8]) -> T,
) -> Poll<io::Result<T>> {
    LANDING.with_borrow_mut(|landing| {
        let mut space = ReadBuf::new(landing);
        Pin::new(transport).poll_read(context, &mut space).map_ok(|()| take(space.filled()))
    })
}

fn transmit(
    transport: &mut Box<dyn Transport>,
    context: &mut Context,
    unsent: &mut &mut [IoSlice],
) -> Poll<io::Result<()>> {
    while !unsent.is_empty() {
        match ready!(Pin::new(&mut *transport).poll_write_vectored(context, unsent))? {
            0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
            length => IoSlice::advance_slices(unsent, length),
        }
    }
    Pin::new(transport).poll_flush(context)
}

fn cut_short() -> io::Error {
    io::Error::new(io::ErrorKind::UnexpectedEof, "the connection closed before the reply was complete")
}
