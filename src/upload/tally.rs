//! Counts what has arrived, shows progress, and words the outcome.

use std::cell::{Cell, RefCell};
use std::path::PathBuf;

use indicatif::HumanBytes;
use serde::Serialize;

use super::Destination;
use super::source::File;
use crate::error::{Error, Result};
use crate::progress;

/// After this many failures in a row the store is taken to be down, and no further file is tried.
const HOPELESS: usize = 16;

pub enum FileOutcome {
    Sent,
    AlreadyThere,
}

#[derive(Clone, Copy, Default, Serialize)]
pub struct Summary {
    pub uploaded: usize,
    pub skipped: usize,
    /// Of the uploaded files.
    pub bytes: u64,
}

#[derive(Default)]
pub struct Tally {
    files: usize,
    bytes: u64,
    bytes_done: Cell<u64>,
    summary: Cell<Summary>,
    failures: RefCell<Vec<(PathBuf, Error)>>,
    failures_in_a_row: Cell<usize>,
}

impl Tally {
    pub fn new(files: &[File]) -> Self {
        Self { files: files.len(), bytes: files.iter().map(|file| file.size).sum(), ..Self::default() }
    }

    pub fn advance(&self, bytes: u64) {
        // A file that is sent again counts twice.
        self.bytes_done.set((self.bytes_done.get() + bytes).min(self.bytes));
        let (done, all) = (HumanBytes(self.bytes_done.get()), HumanBytes(self.bytes));
        progress::status(format_args!("uploading {} files: {done} of {all}", self.files));
    }

    pub fn record(&self, file: &File, outcome: Result<FileOutcome>) {
        let mut summary = self.summary.get();
        self.failures_in_a_row.update(|count| if outcome.is_ok() { 0 } else { count + 1 });
        match outcome {
            Ok(FileOutcome::Sent) => {
                summary.uploaded += 1;
                summary.bytes += file.size;
            }
            Ok(FileOutcome::AlreadyThere) => {
                summary.skipped += 1;
                self.advance(file.size);
            }
            Err(error) => self.failures.borrow_mut().push((file.name.clone(), error)),
        }
        self.summary.set(summary);
    }

    pub fn is_hopeless(&self) -> bool {
        self.failures_in_a_row.get() >= HOPELESS
    }

    pub fn finish(self, destination: &Destination) -> Result<Summary> {
        progress::idle();
        let summary @ Summary { uploaded, skipped, bytes } = self.summary.get();
        let missing = self.files - uploaded - skipped;
        if missing == 0 {
            let bytes = HumanBytes(bytes);
            tracing::info!(
                "{destination} is verified: {uploaded} uploaded ({bytes}), {skipped} already there"
            );
            return Ok(summary);
        }
        let failures = self.failures.into_inner();
        let mut lines: Vec<String> =
            failures.iter().map(|(name, error)| format!("  {name:?}: {error}")).collect();
        lines.sort();
        if missing > failures.len() {
            lines.push(format!("  {} more were not tried", missing - failures.len()));
        }
        let first = failures.into_iter().next().map_or_else(|| Error::failed(""), |(_, error)| error);
        let message = format!("{missing} of {} files did not reach {destination}", self.files);
        Err(Error { message, ..first }.detail(lines.join("\n")))
    }
}
