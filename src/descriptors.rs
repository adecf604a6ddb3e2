//! The limit on open files, which every socket counts against.

use nix::sys::resource::{Resource, getrlimit, setrlimit};

use crate::error::{Context, Kind, Result};

/// Raises the limit as far as this process may, and returns it.
pub fn raise_limit() -> Result<u64> {
    let (soft, hard) =
        getrlimit(Resource::RLIMIT_NOFILE).context(Kind::Failed, "cannot read the limit on open files")?;
    // "Unlimited" is a valid hard limit, but not a valid soft one.
    let wanted = hard.min(1 << 20).max(soft);
    Ok(setrlimit(Resource::RLIMIT_NOFILE, wanted, hard).map_or(soft, |()| wanted))
}
