//! A named place for one server, held by one llmd process at a time.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::Write;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;

use crate::error::{Context, Error, Kind, Result};
use crate::machine;

pub struct Slot {
    pub name: String,
    pub(super) folder: PathBuf,
    /// The kernel lets go of this lock when the process ends, however it ends.
    _held: File,
}

impl Slot {
    /// With `apart`, it is in that folder and unknown to other processes.
    pub fn hold(name: &str, apart: Option<PathBuf>) -> Result<Self> {
        let folder = apart
            .map_or_else(state_folder, Ok)?
            .join(url::form_urlencoded::byte_serialize(name.as_bytes()).collect::<String>() + ".server");
        let cannot = format!("cannot keep state in {}", folder.display());
        let path = folder.join("holder");
        let opened = DirBuilder::new().recursive(true).mode(0o700).create(&folder);
        let opened = opened.and_then(|()| File::options().create(true).append(true).open(&path));
        let mut held = opened
            .context(Kind::Failed, &cannot)
            .map_err(|e| e.hint("set XDG_STATE_HOME to a folder you can write"))?;
        if let Err(TryLockError::WouldBlock) = held.try_lock() {
            let holder = fs::read_to_string(&path).unwrap_or_default();
            return Err(Error::new(
                Kind::Conflict,
                format!("the local stack `{name}` is in use by {holder}"),
            )
            .hint("wait for that process, or give this stack another name with --set name=NAME"));
        }
        let holder = format!("{}, pid {}", machine::user(), std::process::id());
        let written =
            held.lock().and_then(|()| held.set_len(0)).and_then(|()| held.write_all(holder.as_bytes()));
        written.context(Kind::Failed, &cannot)?;
        Ok(Self { name: name.into(), folder, _held: held })
    }
}

/// One folder per host, since a home folder may be shared between machines and a pid is not.
fn state_folder() -> Result<PathBuf> {
    let chosen = std::env::var_os("XDG_STATE_HOME").filter(|path| !path.is_empty()).map(PathBuf::from);
    let base = chosen.or_else(|| Some(std::env::home_dir()?.join(".local/state")));
    let base =
        base.ok_or_else(|| Error::input("there is no home folder").hint("set HOME or XDG_STATE_HOME"))?;
    Ok(base.join("llmd").join(machine::hostname()))
}
