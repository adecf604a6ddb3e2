//! One folder per run, named by user and time.

use std::fs::{self, File, TryLockError};
use std::io::ErrorKind;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use crate::error::{Context, Error, Kind, Result};
use crate::machine;

/// Makes a folder that no other run has.
pub fn create(workspace: &Path) -> Result<PathBuf> {
    let cannot = format!("cannot make a results folder in {}", workspace.display());
    let hint = |error: Error| error.hint("name another folder with --workspace");
    fs::create_dir_all(workspace).context(Kind::Input, &cannot).map_err(hint)?;
    loop {
        // UTC, so that names sort by time whatever the season or the machine.
        let name = format!("{}-{}", machine::user(), jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S-%3f"));
        let folder = workspace.join(&name);
        match fs::create_dir(&folder) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => continue,
            made => made.context(Kind::Input, &cannot).map_err(hint)?,
        }
        return Ok(folder);
    }
}

/// The lock lasts as long as the file is open. A file system that has no locks holds nobody off.
pub fn lock(folder: &Path) -> Result<File> {
    let file = File::open(folder).context(Kind::Input, format_args!("cannot open {}", folder.display()))?;
    if let Err(TryLockError::WouldBlock) = file.try_lock() {
        return Err(Error::new(
            Kind::Conflict,
            format!("a process is still writing to {}", folder.display()),
        )
        .hint("let it finish, or stop it first"));
    }
    Ok(file)
}

/// Points the link `latest` at the folder. A file system without links, or a user's own `latest`, is left as it is.
pub fn make_latest(folder: &Path) {
    let (latest, name) = (folder.with_file_name("latest"), folder.file_name().unwrap_or_default());
    if latest.is_symlink() {
        let _ = fs::remove_file(&latest);
    }
    if let Err(error) = symlink(name, &latest) {
        tracing::warn!("{} does not lead to this run: {error}", latest.display());
    }
}
