//! A command's standard input, as messages.

use std::io::{self, BufWriter, Write};
use std::sync::Arc;

use bytes::Bytes;
use futures::{Stream, TryStreamExt, stream};
use tokio::sync::mpsc;
use tokio::task::spawn_blocking;

use super::socket::message;
use crate::error::{Error, Kind, Result};

const STDIN: u8 = 0;
const CLOSE: u8 = 255;
/// With its channel number, a message fills one of the 32 KiB buffers that Kubernetes copies through.
const MESSAGE_BYTES: usize = (32 << 10) - 1;

/// Writes a command's input, on a thread that may block. It may be run more than once.
pub type Producer = Arc<dyn Fn(&mut dyn Write) -> io::Result<()> + Send + Sync>;

pub enum Input {
    None,
    /// For somebody else's command.
    Text(Bytes),
    /// For a command of ours. It prints a byte once it is ready for input, reads promptly, does no
    /// harm if the input is cut short, and proves its success by what it prints.
    Transfer(Producer),
}

pub fn close_stdin() -> impl Stream<Item = Result<Bytes>> {
    stream::iter([Ok(message(CLOSE, &[STDIN]))])
}

pub fn produce(producer: Producer) -> impl Stream<Item = Result<Bytes>> {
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

pub async fn measure(producer: Producer) -> Result<usize> {
    let add = async |total, message: Bytes| Ok(total + message.len() - 1);
    produce(producer).try_fold(0, add).await
}
