//! `llmd eject`.

use clap::Args;

use crate::error::{Error, Kind, Result};
use crate::progress;
use crate::script::eject::{self, Ejected};
use crate::script::outdated_overrides;

#[derive(Args)]
pub struct Arguments {
    /// A module such as phases/run, a folder such as methods, scripts/NAME or specs/NAME [default: the whole stdlib]
    module: Option<String>,

    /// Print the built-in, and write nothing
    #[arg(long, requires = "module")]
    print: bool,
}

pub fn run(Arguments { module, print }: Arguments) -> Result<u8> {
    let originals = eject::select(module.as_deref())?;
    if print {
        originals.iter().for_each(|original| progress::data(original.text.trim_end()));
        return Ok(0);
    }
    let mut kept = Vec::new();
    for original in originals {
        match original.eject()? {
            Ejected::Written => tracing::info!("wrote {}", original.path),
            Ejected::AlreadyThere => tracing::info!("{} is up to date", original.path),
            Ejected::Kept => kept.push(original.path),
        }
    }
    outdated_overrides().iter().for_each(|warning| tracing::warn!("{warning}"));
    if !kept.is_empty() {
        return Err(Error::new(Kind::Conflict, format!("kept your changes in {}", kept.join(", ")))
            .hint("for a fresh copy, move yours away first"));
    }
    Ok(0)
}
