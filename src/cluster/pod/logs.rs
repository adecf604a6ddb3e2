//! A container's log as it stands: all of it, or an error.

use std::io;
use std::path::Path;
use std::pin::Pin;
use std::time::Duration;

use futures::{AsyncBufRead, AsyncBufReadExt};
use kube::api::LogParams;
use tokio::time::timeout;

use super::attempts::Attempts;
use super::lines::{Kept, MaskedFile, folder_of};
use super::{Pod, api};
use crate::error::{Context, Error, Kind, Result};

pub use super::follow::Follow;

/// A log stream has no pings, so a dead one looks like a quiet one.
const IDLE_LIMIT: Duration = Duration::from_secs(20);
/// The kubelet sends this, with status 200, in place of a log that it has already removed.
const GONE: &[u8] = b"unable to retrieve container logs for ";

#[derive(Clone, Copy, Default)]
pub struct LogOptions {
    pub previous: bool,
    pub tail: Option<i64>,
    pub timestamps: bool,
}

impl Pod {
    pub async fn logs(&self, options: LogOptions) -> Result<String> {
        let keep = |kept: &mut Kept, data: &[u8]| {
            kept.push(data).map_err(|error| error.hint("use `tail`, or save_logs"))
        };
        Ok(self.read_log(options, || Ok(Kept::default()), keep).await?.text())
    }

    /// Saves the log with secrets masked. `path` is replaced only by a whole log.
    pub async fn save_logs(&self, path: &Path, options: LogOptions) -> Result<()> {
        let partial = folder_of(path).join(format!(".llmd-{:016x}", rand::random::<u64>()));
        let action = format!("cannot write {}", path.display());
        let partial = tempfile::TempPath::try_from_path(partial).context(Kind::Input, &action)?;
        self.read_log(options, || MaskedFile::create(&partial), MaskedFile::write).await?.finish()?;
        partial.persist(path).context(Kind::Input, action)
    }

    /// Reads the log into a new sink, from the start again if the connection drops.
    async fn read_log<S>(
        &self,
        LogOptions { previous, tail, timestamps }: LogOptions,
        new_sink: impl Fn() -> Result<S>,
        write: impl Fn(&mut S, &[u8]) -> Result<()>,
    ) -> Result<S> {
        let attempt = async || {
            let params = LogParams { previous, tail_lines: tail, timestamps, ..LogParams::default() };
            let mut stream = self.open_log(params).await?;
            let mut sink = new_sink()?;
            while let Some(data) = stream.next().await? {
                write(&mut sink, &data)?;
            }
            Ok(sink)
        };
        Attempts::run(attempt).await.map_err(|error| error.during(format_args!("reading the log of {self}")))
    }

    pub(super) async fn open_log(&self, params: LogParams) -> Result<LogStream> {
        let params = &LogParams { container: Some(self.container().await?.into()), ..params };
        let open = |client| async move { api(&self.cluster, client).log_stream(&self.name, params).await };
        match self.cluster.retry(open).await {
            Ok(body) => Ok(LogStream { body: Box::pin(body), started: false }),
            // A container that has not started, or has no previous run, is answered with a 400.
            Err(error) if error.kind == Kind::Input => Err(Error { kind: Kind::NotFound, ..error }),
            Err(error) => Err(error),
        }
    }
}

pub(super) struct LogStream {
    body: Pin<Box<dyn AsyncBufRead + Send>>,
    started: bool,
}

impl LogStream {
    pub async fn next(&mut self) -> Result<Option<Vec<u8>>> {
        let data = timeout(IDLE_LIMIT, self.body.fill_buf()).await;
        let data = data.unwrap_or_else(|_| Err(io::ErrorKind::TimedOut.into()));
        let data = data.context(Kind::Unreachable, "the connection was lost")?.to_vec();
        self.body.consume_unpin(data.len());
        if !std::mem::replace(&mut self.started, true) && data.starts_with(GONE) {
            return Err(Error::new(Kind::NotFound, "the node no longer has this log"));
        }
        Ok((!data.is_empty()).then_some(data))
    }
}
