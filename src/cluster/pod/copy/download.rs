//! The stream out of a pod: resumed after a lost connection, and then checked against a digest.

use std::io::{self, BufReader};
use std::path::Path;

use bytes::Bytes;
use futures::TryStreamExt;
use sha2::{Digest, Sha256};
use tokio::sync::mpsc;
use tokio_util::io::{ReaderStream, StreamReader, SyncIoBridge};

use super::stage::Stage;
use super::worker::Worker;
use super::{failure, remote_path, unique_word, unpack};
use crate::cluster::pod::Pod;
use crate::cluster::pod::attempts::Attempts;
use crate::cluster::pod::input::Input;
use crate::cluster::pod::lines::Kept;
use crate::cluster::pod::process::Event;
use crate::error::{Context, Error, Kind, Result};

const SCRIPT: &str = include_str!("download.sh");
/// How the stream of a single file starts, and no other.
const FILE_FORMAT: &[u8] = b"f";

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
        let unpacking = Worker::start({
            let (local, mark) = (local.to_owned(), mark.clone());
            move || -> io::Result<Stage> {
                let stage = unpack::unpack(&mut input, &mark, &local)?;
                io::copy(&mut input, &mut io::sink())?;
                Ok(stage)
            }
        });

        let download =
            Download { pod: self, path, mark: &mark, sender, received: 0, digest: None, last: vec![] };
        let fetched = download.fetch().await;
        let mut stage = unpacking.finish().await;
        if let Fetched::InParts(digest) = fetched? {
            // What cannot be unpacked may be the halves of two versions.
            let staged = stage.context(Kind::Unreachable, "cannot resume")?;
            self.verify(path, &mark, digest, &staged).await?;
            stage = Ok(staged);
        }
        let committed = Worker::start(move || stage?.commit()).finish().await;
        committed.map_err(|error| {
            let kind = if error.kind() == io::ErrorKind::InvalidInput { Kind::Input } else { Kind::Failed };
            Error::from_chain(kind, &error).during(format_args!("cannot write {}", local.display()))
        })
    }

    /// One connection delivers in order, so its end mark proves it whole. Parts have to be shown to
    /// come from one version of the source.
    async fn verify(&self, path: &str, mark: &str, stream: Option<Sha256>, stage: &Stage) -> Result<()> {
        let ours = match stream {
            Some(digest) => digest,
            None => digest_of(&stage.root()).await.context(Kind::Failed, "cannot read the copy")?,
        };
        let arguments = [path, mark, "digest"];
        let theirs = Attempts::run(async || self.shell(SCRIPT, &arguments, Input::None).await).await?;
        if theirs.starts_with(&format!("{:x}", ours.finalize())) {
            return Ok(());
        }
        Err(Error::new(Kind::Unreachable, "the source changed while the connection was down"))
    }
}

async fn digest_of(file: &Path) -> io::Result<Sha256> {
    let chunks = ReaderStream::with_capacity(tokio::fs::File::open(file).await?, 1 << 20);
    chunks.try_fold(Sha256::new(), async |digest, chunk| Ok(digest.chain_update(chunk))).await
}

enum Fetched {
    AtOnce,
    /// With the digest of the stream, if it is a tree's.
    InParts(Option<Sha256>),
}

struct Download<'a> {
    pod: &'a Pod,
    path: &'a str,
    mark: &'a str,
    sender: mpsc::Sender<io::Result<Bytes>>,
    received: u64,
    /// A file can be hashed afterwards, which spares an uncut copy the time. A tree's stream cannot.
    digest: Option<Sha256>,
    /// The last bytes received, to look for the end mark in.
    last: Vec<u8>,
}

impl Download<'_> {
    /// Hands on the whole stream, or stops early because the receiver failed. An error of the kind
    /// `Unreachable` means that it has to be fetched from the start.
    async fn fetch(mut self) -> Result<Fetched> {
        let mut attempts = Attempts::default();
        loop {
            let offset = self.received;
            let error = match self.fetch_rest().await {
                Ok(()) if offset == 0 => return Ok(Fetched::AtOnce),
                Ok(()) => return Ok(Fetched::InParts(self.digest)),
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
        let arguments = [self.path, self.mark, part, &offset];
        let mut process = self.pod.spawn_shell(SCRIPT, &arguments, Input::None).await?;
        let mut stderr = Kept::default();
        while !self.is_complete() {
            match process.next().await? {
                Event::Stdout(data) => {
                    if self.received == 0 && !data.starts_with(FILE_FORMAT) {
                        self.digest = Some(Sha256::new());
                    }
                    self.received += data.len() as u64;
                    if let Some(digest) = &mut self.digest {
                        digest.update(&data);
                    }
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
}
