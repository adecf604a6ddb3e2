//! A TCP stream that knows when its bytes reached this machine, however late they are read.

use std::cell::Cell;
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
use tokio::time::Instant;

/// The buffer is zeroed before each read, and a token's event is far smaller than this.
const READ_BYTES: usize = 4096;

/// The latest read.
#[derive(Clone, Copy)]
pub struct Arrival {
    pub at: Instant,
    /// How long the bytes lay unread.
    pub unread: Duration,
}

pub struct Socket {
    stream: TcpStream,
    arrival: Rc<Cell<Arrival>>,
    control: Vec<u8>,
    written: Instant,
}

impl Socket {
    pub fn new(stream: TcpStream) -> io::Result<(Self, Rc<Cell<Arrival>>)> {
        stream.set_nodelay(true)?;
        // Where the kernel gives no timestamps, the time of reading stands in.
        setsockopt(&stream, sockopt::ReceiveTimestamp, &true).ok();
        let now = Instant::now();
        let arrival = Rc::new(Cell::new(Arrival { at: now, unread: Duration::ZERO }));
        let control = nix::cmsg_space!(TimeVal);
        Ok((Self { stream, arrival: arrival.clone(), control, written: now }, arrival))
    }

    fn note_arrival(&self, stamp: Option<SystemTime>) {
        let now = Instant::now();
        // Stamps are in wall-clock time, which can be stepped: one from before the request is void.
        let unread = stamp.and_then(|stamp| stamp.elapsed().ok()).filter(|age| *age <= now - self.written);
        let unread = unread.unwrap_or_default();
        self.arrival.set(Arrival { at: (now - unread).max(self.arrival.get().at), unread });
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
            ready!(this.stream.poll_read_ready(context))?;
            let space = buffer.initialize_unfilled_to(buffer.remaining().min(READ_BYTES));
            let mut received = None;
            let attempt = this.stream.try_io(Interest::READABLE, || {
                let (length, _) = *received.insert(receive(&this.stream, space, &mut this.control)?);
                // A short read emptied the socket. Telling tokio so saves a system call per token.
                if (1..space.len()).contains(&length) {
                    Err(io::ErrorKind::WouldBlock.into())
                } else {
                    Ok(())
                }
            });
            match (received, attempt) {
                (Some((length, stamp)), _) => {
                    this.note_arrival(stamp);
                    buffer.advance(length);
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
        self.written = Instant::now();
        Pin::new(&mut self.stream).poll_write_vectored(context, buffers)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
