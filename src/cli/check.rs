//! `llmd check`: finds mistakes in scripts without running them.

use std::path::PathBuf;

use super::script::with_host;
use crate::error::Result;
use crate::script::{Flags, Source, check, outdated_overrides};

#[derive(clap::Args)]
pub struct Arguments {
    /// The script to check with all that it imports. Default: ./scripts, your library and the built-ins
    script: Option<PathBuf>,

    /// A folder whose stdlib/ is searched before ./stdlib
    #[arg(long, alias = "bd", env = "LLMDBENCH_BASE_DIR", value_name = "DIR")]
    base_dir: Option<PathBuf>,
}

pub fn run(arguments: Arguments) -> Result<u8> {
    // An override is known by the name that imports give it.
    let path = arguments.script.as_deref().map(|path| path.strip_prefix(".").unwrap_or(path));
    let source = path.map(Source::script).transpose()?;
    outdated_overrides().iter().for_each(|warning| tracing::warn!("{warning}"));
    with_host(Flags { base_dir: arguments.base_dir, ..Flags::default() }, |host| {
        let files = match source {
            Some(source) => check::script(&host, source),
            None => check::everything(&host),
        }?;
        tracing::info!("no mistakes found in {files} files");
        Ok(0)
    })
}
