//! Disk work that an interrupt waits for. The process does not wait for Tokio's blocking tasks, so
//! one of those would leave its temporary files behind.

use std::io;
use std::thread::{self, JoinHandle};

use tokio::sync::oneshot;

/// Dropping it blocks until the work has ended, so whatever feeds the work must be dropped first.
pub struct Worker<T> {
    result: oneshot::Receiver<io::Result<T>>,
    thread: Option<JoinHandle<()>>,
}

impl<T: Send + 'static> Worker<T> {
    pub fn start(work: impl FnOnce() -> io::Result<T> + Send + 'static) -> Self {
        let (sender, result) = oneshot::channel();
        Self { result, thread: Some(thread::spawn(move || drop(sender.send(work())))) }
    }

    pub async fn finish(mut self) -> io::Result<T> {
        (&mut self.result).await.map_err(io::Error::other)?
    }
}

impl<T> Drop for Worker<T> {
    fn drop(&mut self) {
        // A panic has already been printed.
        let _ = self.thread.take().map(JoinHandle::join);
    }
}
