//! `llmd upload`.

use std::path::PathBuf;

use clap::Args;
use clap::builder::FalseyValueParser;

use crate::error::Result;
use crate::upload::{self, Destination, Settings, Verify};

#[derive(Args)]
pub struct Arguments {
    /// The folder to send
    dir: PathBuf,

    /// s3://BUCKET/PREFIX, gs://BUCKET/PREFIX or a folder; DIR/a becomes DESTINATION/a
    destination: String,

    /// How an object is verified: checksum, read or size [default: LLMD_UPLOAD_VERIFY, else checksum]
    #[arg(long, value_name = "HOW")]
    verify: Option<Verify>,

    /// How often one request is repeated [default: LLMD_UPLOAD_RETRIES, else 10]
    #[arg(long, value_name = "N")]
    retries: Option<usize>,

    /// With no other credentials, ask this machine's metadata service [default: LLMD_UPLOAD_METADATA]
    #[arg(long)]
    metadata: bool,

    /// Say what would be done, and send nothing
    #[arg(short = 'n', long, env = "LLMDBENCH_DRY_RUN", value_parser = FalseyValueParser::new())]
    dry_run: bool,
}

pub fn run(arguments: Arguments) -> Result<u8> {
    let Arguments { dir, destination, verify, retries, metadata, dry_run } = arguments;
    let destination: Destination = destination.parse()?;
    let settings = Settings::new(verify, retries, metadata.then_some(true))?;
    if dry_run {
        tracing::info!("dry run: would upload {} to {destination}", dir.display());
        return Ok(0);
    }
    let runtime = super::runtime()?;
    let cancel = super::signals::token(runtime.handle())?;
    let outcome = runtime.block_on(upload::upload(&dir, &destination, settings, &cancel));
    // A name lookup that was given up on must not hold the exit.
    runtime.shutdown_background();
    outcome.map(|_| 0)
}
