//! `llmd check`: finds mistakes in scripts without running them.

use std::path::PathBuf;

use super::script::{Signals, with_host};
use crate::error::Result;
use crate::script::{Flags, Source, check};

#[derive(clap::Args)]
pub struct Arguments {
    /// The script to check with all that it imports. Default: ./scripts, ./stdlib and the built-ins
    script: Option<PathBuf>,
}

pub fn run(arguments: Arguments) -> Result<u8> {
    let source = arguments.script.as_deref().map(Source::script).transpose()?;
    with_host(Flags::default(), Signals::End, |host| {
        let files = match source {
            Some(source) => check::script(&host, source),
            None => check::everything(&host),
        }?;
        tracing::info!("no mistakes found in {files} files");
        Ok(0)
    })
}
