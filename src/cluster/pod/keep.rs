//! One run of a container's log, written to a file as it comes. Whatever may be missing is marked.

use std::path::PathBuf;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::Pod;
use super::follow::Follow;
use super::lines::MaskedFile;
use crate::error::{Error, Kind, Result};

const MOST_BYTES: usize = 1 << 30;
/// The kubelet looks every 10 s whether a log is due to be rotated.
const SAFE_FROM_ROTATION: SignedDuration = SignedDuration::from_secs(5);
const PROMPT_FIRST_LINE: SignedDuration = SignedDuration::from_secs(2);
const CATCH_UP_WITHIN: Duration = Duration::from_secs(120);

struct Log {
    path: PathBuf,
    /// Made with the first line, so that a log which may not be read leaves no file.
    file: Option<MaskedFile>,
    written: usize,
}

impl Pod {
    /// Ends with the container, or once it has caught up after `stop`.
    pub async fn keep_log(self, path: PathBuf, started: Option<Timestamp>, stop: CancellationToken) {
        let (mut log, mut follow) = (Log { path, file: None, written: 0 }, self.follow_logs(None));
        let is_late = |started: &Timestamp| Timestamp::now().duration_since(*started) > SAFE_FROM_ROTATION;
        follow.mark_gaps(started.filter(is_late).map(|started| started + PROMPT_FIRST_LINE));
        let outcome = match stop.run_until_cancelled(log.take(&mut follow)).await {
            Some(outcome) => outcome,
            None => {
                follow.stop_at_present();
                let caught_up = timeout(CATCH_UP_WITHIN, log.take(&mut follow)).await;
                caught_up.unwrap_or_else(|_| Err(Error::new(Kind::Timeout, "it came too slowly")))
            }
        };
        if let Some(error) = outcome.err().filter(|_| log.file.is_some()) {
            let _ = log.write(&format!("[llmd: the rest of this log is missing: {error}]\n"));
        }
    }
}

impl Log {
    async fn take(&mut self, follow: &mut Follow) -> Result<()> {
        while let Some(lines) = follow.next().await? {
            self.write(&(lines.join("\n") + "\n"))?;
            if self.written > MOST_BYTES {
                return Err(Error::failed("it is over the limit of 1 GiB"));
            }
        }
        Ok(())
    }

    fn write(&mut self, text: &str) -> Result<()> {
        let file = self.file.take().map_or_else(|| MaskedFile::create(&self.path), Ok)?;
        self.written += text.len();
        self.file.insert(file).write(text.as_bytes())
    }
}
