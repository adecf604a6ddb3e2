//! The stream out of a pod: resumed after a lost connection, and then checked against a digest.

use std::io::{self, BufReader};
use std::path::Path;

use bytes::Bytes;
use sha2::{Digest, Sha256};
use tokio::sync::mpsc;
use tokio::task::spawn_blocking;
use tokio_util::io::{StreamReader, SyncIoBridge};

use super::stage::Stage;
use super::{failure, remote_path, unique_word, unpack};
use crate::cluster::pod::Pod;
use crate::cluster::pod::attempts::Attempts;
use crate::cluster::pod::input::Input;
use crate::cluster::pod::lines::Kept;
use crate::cluster::pod::process::Event;
use crate::error::{Context, Error, Kind, Result};

const SCRIPT: &str = include_str!("download.sh");

impl Pod {
    /// Makes `local` a copy of the file or tree `remote`. A tree is merged into an existing folder.
    pub async fn copy_from(&self, remote: &str, local: &Path) -> Result<()> {
        let path = remote_path(remote)?;
        let copied = Attempts::run(async || self.download(&path, local).await).await;
        copied.map_err(|error| error.during(format_args!("copying {remote} from {self}")))
    }

    async fn download(&self, path: &str, local: &Path) -> Result<()> {
        let mark = unique_word();
        let (sender, mut receiver) = mpsc::channel(32);
        let chunks = futures::stream::poll_fn(move |context| receiver.poll_recv(context));
        let mut input = BufReader::with_capacity(64 << 10, SyncIoBridge::new(StreamReader::new(chunks)));
        let unpacking = spawn_blocking({
            let (local, mark) = (local.to_owned(), mark.clone());
            move || -> io::Result<Stage> {
                let stage = unpack::unpack(&mut input, &mark, &local)?;
                io::copy(&mut input, &mut io::sink())?;
                Ok(stage)
            }
        });

        let download =
            Download { pod: self, path, mark, sender, received: 0, digest: Sha256::new(), last: vec![] };
        let fetched = download.fetch().await;
        let stage = unpacking.await.context(Kind::Failed, "unpacking")?;
        fetched?;
        let committed = spawn_blocking(move || stage?.commit()).await.context(Kind::Failed, "unpacking")?;
        committed.map_err(|error| {
            let kind = if error.kind() == io::ErrorKind::InvalidInput { Kind::Input } else { Kind::Failed };
            Error::from_chain(kind, &error).during(format_args!("cannot write {}", local.display()))
        })
    }
}

struct Download<'a> {
    pod: &'a Pod,
    path: &'a str,
    mark: String,
    sender: mpsc::Sender<io::Result<Bytes>>,
    received: u64,
    digest: Sha256,
    /// The last bytes received, to look for the end mark in.
    last: Vec<u8>,
}

impl Download<'_> {
    /// Hands on the whole stream, or stops early because the receiver failed. An error of the kind
    /// `Unreachable` means that it has to be fetched from the start.
    async fn fetch(mut self) -> Result<()> {
        let mut attempts = Attempts::default();
        loop {
            let offset = self.received;
            let error = match self.fetch_rest().await {
                Ok(()) if offset == 0 => return Ok(()),
                Ok(()) => return self.verify().await,
                Err(error) if offset > 0 && error.kind == Kind::Failed => {
                    return Err(Error { kind: Kind::Unreachable, ..error.during("cannot resume") });
                }
                Err(error) if self.received == 0 => return Err(error),
                Err(error) => error,
            };
            if self.received > offset {
                attempts = Attempts::default();
            }
            attempts.pause_after(error).await?;
        }
    }

    async fn fetch_rest(&mut self) -> Result<()> {
        let offset = (self.received + 1).to_string();
        let part = if self.received == 0 { "all" } else { "from" };
        let arguments = [self.path, &self.mark, part, &offset];
        let mut process = self.pod.spawn_shell(SCRIPT, &arguments, Input::None).await?;
        let mut stderr = Kept::default();
        while !self.is_complete() {
            match process.next().await? {
                Event::Stdout(data) => {
                    self.received += data.len() as u64;
                    self.digest.update(&data);
                    self.last.extend_from_slice(&data[data.len().saturating_sub(64)..]);
                    self.last.drain(..self.last.len().saturating_sub(64));
                    if self.sender.send(Ok(data)).await.is_err() {
                        // After a resume, what cannot be unpacked may be the halves of two versions.
                        return if part == "all" {
                            Ok(())
                        } else {
                            Err(Error::failed("the parts do not fit"))
                        };
                    }
                }
                Event::Stderr(data) => stderr.push_to_tail(&data),
                // In a pipeline the script's own failure is lost, and only its words tell.
                Event::Exit(0) if part == "from" && !stderr.last_lines().is_empty() => {
                    return Err(failure(1, &stderr));
                }
                Event::Exit(code) => return Err(failure(code, &stderr)),
            }
        }
        Ok(())
    }

    fn is_complete(&self) -> bool {
        let before_mark =
            self.last.strip_suffix(b".").and_then(|last| last.strip_suffix(self.mark.as_bytes()));
        before_mark.is_some_and(|last| last.ends_with(b"end\0"))
    }

    /// One connection delivers in order, so its end mark proves it whole. Parts have to be shown to
    /// come from one version of the source.
    async fn verify(self) -> Result<()> {
        let arguments = [self.path, &self.mark, "digest"];
        let theirs = Attempts::run(async || self.pod.shell(SCRIPT, &arguments, Input::None).await).await?;
        if theirs.starts_with(&format!("{:x}", self.digest.finalize())) {
            return Ok(());
        }
        Err(Error::new(Kind::Unreachable, "the source changed while the connection was down"))
    }
}
