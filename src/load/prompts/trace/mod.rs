//! Recorded traffic: requests with their times, lengths and shared blocks, alone or in sessions.

pub mod arrivals;
mod blocks;
mod columns;
mod cut;
mod notation;
mod prefixes;
mod rows;
pub mod weka;

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use self::prefixes::{MAX_BLOCKS, Place, Prefixes};
use crate::error::{Context, Error, Kind, Result};

/// At 24 bytes each, this bounds the memory that a trace takes.
const MAX_ARRIVALS: usize = 5_000_000;

#[derive(Default, Serialize, Deserialize)]
pub struct Trace {
    /// In order of time, or of session and then time.
    pub arrivals: Vec<Arrival>,
    pub sessions: Vec<Vec<Step>>,
    pub prefixes: Prefixes,
    pub block_size: u32,
    /// How long its replay sends for, once it is cut.
    pub span_us: i64,
    /// What was left out or changed, a sentence each.
    pub notes: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Arrival {
    /// From the first arrival.
    pub at_us: i64,
    pub input: u32,
    pub output: u32,
    /// Where its blocks lead.
    pub prefix: Place,
}

/// A request of a session, which waits for those that had ended when it was recorded.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Step {
    pub arrival: usize,
    /// Its place among the session's requests, in the order in which they ended.
    pub rank: usize,
    /// It waits for the ranks below this one, and then for its pause.
    pub after: usize,
    pub pause: Duration,
}

impl Arrival {
    /// As it is sent, where a length of 0 becomes 1.
    fn tokens(self) -> u64 {
        u64::from(self.input.max(1)) + u64::from(self.output.max(1))
    }
}

impl Trace {
    fn new() -> Self {
        let mut trace = Self::default();
        trace.prefixes.root();
        trace
    }

    fn check_size(&self, requests: usize) -> Result<()> {
        match requests < MAX_ARRIVALS && self.prefixes.blocks < MAX_BLOCKS {
            true => Ok(()),
            false => Err(Error::input(format!(
                "a trace may have {MAX_ARRIVALS} requests and {MAX_BLOCKS} distinct blocks at most"
            ))),
        }
    }

    pub fn has_prefixes(&self) -> bool {
        self.arrivals.iter().any(|arrival| arrival.prefix != Place::default())
    }

    pub fn pack(&self, path: &Path) -> Result<()> {
        let action = format!("cannot write {}", path.display());
        let mut file = BufWriter::new(File::create(path).context(Kind::Failed, &action)?);
        serde_json::to_writer(&mut file, self).context(Kind::Failed, &action)?;
        file.flush().context(Kind::Failed, &action)
    }

    pub fn unpack(path: &Path) -> Result<Self> {
        let action = format!("cannot read {}", path.display());
        serde_json::from_slice(&std::fs::read(path).context(Kind::Input, &action)?)
            .context(Kind::Input, &action)
    }
}
