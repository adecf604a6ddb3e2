//! A TCP stream that knows when its bytes reached this machine, however late they are read.

use std::cell::{Cell, RefCell};
use std::io::{self, IoSlice, IoSliceMut};
use std::os::fd::AsRawFd;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use nix::sys::socket::{ControlMessageOwned, MsgFlags, recvmsg, setsockopt, sockopt};
use nix::sys::time::{TimeVal, TimeValLike};
use tokio::io::{AsyncRead, AsyncWrite, Interest, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::{Instant, timeout};

use super::read_batching;

const READ_BYTES: usize = 16 << 10;
/// How long bytes may have waited for their connection to be accepted.
const LONGEST_BACKLOG: Duration = Duration::from_secs(1);

thread_local! {
    /// Every socket reads through this. Its own buffer would have to be zeroed first, for each token.
    static LANDING: RefCell<Vec<u8>> = RefCell::new(vec![0; READ_BYTES]);
    static CONTROL: RefCell<Vec<u8>> = RefCell::new(nix::cmsg_space!(TimeVal));
}

/// The latest read.
#[derive(Clone, Copy)]
pub struct Arrival {
    pub at: Instant,
    /// How long the bytes lay unread.
    pub unread: Duration,
}

/// The part of a socket that stays in sight once the HTTP stack has taken it.
pub struct Wire {
    stream: TcpStream,
    pub arrival: Cell<Arrival>,
}

pub struct Socket {
    pub wire: Rc<Wire>,
    written: Option<Instant>,
    /// Nothing has been read since the last write.
    awaits_reply: bool,
}

impl Wire {
    /// Whether a connection that has just ended was reset, as it is when a request meets a closed socket.
    /// A server that reads a request and then hangs up sends no reset.
    pub async fn is_reset_within(&self, round_trip: Duration) -> bool {
        let is_reset = || self.stream.peer_addr().is_err();
        if !is_reset() {
            timeout(round_trip, self.stream.ready(Interest::ERROR)).await.ok();
        }
        is_reset()
    }
}

impl Socket {
    pub fn new(stream: TcpStream) -> io::Result<Self> {
        stream.set_nodelay(true)?;
        // Where the kernel gives no timestamps, the time of reading stands in.
        setsockopt(&stream, sockopt::ReceiveTimestamp, &true).ok();
        let at = Instant::now() - LONGEST_BACKLOG;
        let wire = Rc::new(Wire { stream, arrival: Cell::new(Arrival { at, unread: Duration::ZERO }) });
        Ok(Self { wire, written: None, awaits_reply: false })
    }

    /// After a write, Linux delays its acknowledgements by 40 ms. A server with Nagle's algorithm on, such as
    /// Dynamo's frontend, holds its first token back until its headers are acknowledged.
    fn acknowledge_promptly(&mut self) {
        if std::mem::take(&mut self.awaits_reply) {
            #[cfg(target_os = "linux")]
            self.wire.stream.set_quickack(true).ok();
        }
    }

    fn note_arrival(&self, stamp: Option<SystemTime>) {
        // In this order, a pause between the two clocks cannot make an arrival look early.
        let (age, now) = (stamp.and_then(|stamp| stamp.elapsed().ok()), Instant::now());
        // Stamps are in wall-clock time, which can be stepped: one from before the last write is void.
        let unread = age.filter(|age| *age <= self.written.map_or(LONGEST_BACKLOG, |written| now - written));
        let unread = unread.inspect(|_| read_batching::count_read()).unwrap_or_default();
        self.wire.arrival.set(Arrival { at: (now - unread).max(self.wire.arrival.get().at), unread });
    }
}

fn receive(
    stream: &TcpStream,
    space: &mut [u8],
    control: &mut [u8],
) -> io::Result<(usize, Option<SystemTime>)> {
    let mut buffers = [IoSliceMut::new(space)];
    let message = recvmsg::<()>(stream.as_raw_fd(), &mut buffers, Some(control), MsgFlags::empty())?;
    let stamp = message.cmsgs().into_iter().flatten().find_map(|control| match control {
        ControlMessageOwned::ScmTimestamp(time) => u64::try_from(time.num_microseconds()).ok(),
        _ => None,
    });
    Ok((message.bytes, stamp.map(|micros| UNIX_EPOCH + Duration::from_micros(micros))))
}

impl AsyncRead for Socket {
    fn poll_read(self: Pin<&mut Self>, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        let this = self.get_mut();
        loop {
            ready!(this.wire.stream.poll_read_ready(context))?;
            let room = buffer.remaining().min(READ_BYTES);
            let mut received = None;
            let attempt = this.wire.stream.try_io(Interest::READABLE, || {
                let (length, _) = *received.insert(LANDING.with_borrow_mut(|landing| {
                    CONTROL
                        .with_borrow_mut(|control| receive(&this.wire.stream, &mut landing[..room], control))
                })?);
                // A short read emptied the socket. Telling tokio so saves a system call per token.
                if (1..room).contains(&length) { Err(io::ErrorKind::WouldBlock.into()) } else { Ok(()) }
            });
            match (received, attempt) {
                (Some((length, stamp)), _) => {
                    this.note_arrival(stamp);
                    this.acknowledge_promptly();
                    LANDING.with_borrow(|landing| buffer.put_slice(&landing[..length]));
                    return Poll::Ready(Ok(()));
                }
                (None, Err(error)) if error.kind() != io::ErrorKind::WouldBlock => {
                    return Poll::Ready(Err(error));
                }
                (None, _) => {}
            }
        }
    }
}

impl AsyncWrite for Socket {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        buffers: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        loop {
            ready!(self.wire.stream.poll_write_ready(context))?;
            (self.written, self.awaits_reply) = (Some(Instant::now()), true);
            match self.wire.stream.try_write_vectored(buffers) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                written => return Poll::Ready(written),
            }
        }
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    /// The socket closes when it is dropped. Until then its state tells how the server left.
    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
