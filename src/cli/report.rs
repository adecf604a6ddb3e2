//! `llmd report`.

use std::path::PathBuf;

use clap::Args;

use crate::error::Result;
use crate::results::report;

#[derive(Args)]
pub struct Arguments {
    /// The folder of a run or an experiment
    dir: PathBuf,
}

pub fn run(Arguments { dir }: Arguments) -> Result<u8> {
    let written = report::write(&dir)?;
    for fault in &written.damage {
        tracing::warn!("{} is damaged or half-written: {fault}", dir.display());
    }
    tracing::info!("report: {}", written.path.display());
    Ok(0)
}
