//! A download under its temporary name. Nothing that the pod sends can lead outside it.

use std::collections::BTreeMap;
use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Component, Path, PathBuf};

use tempfile::TempDir;

use crate::cluster::pod::lines::folder_of;

/// Removed when dropped.
pub struct Stage {
    temporary: TempDir,
    destination: PathBuf,
    /// The folders made here, with their modes. Only these are written into, so no link is followed.
    folders: BTreeMap<PathBuf, u32>,
}

impl Stage {
    pub fn for_file(destination: &Path) -> io::Result<Self> {
        if destination.is_dir() {
            return Err(mismatch("it is a folder; name the copy itself, not the folder that it goes in"));
        }
        Self::new(folder_of(destination), destination)
    }

    pub fn for_tree(destination: &Path) -> io::Result<Self> {
        match fs::metadata(destination) {
            // An existing folder may be a mount point, and nothing can be renamed across one.
            Ok(found) if found.is_dir() => Self::new(destination, destination),
            Ok(_) => Err(mismatch("it is a file, and the source is a folder")),
            Err(_) => Self::new(folder_of(destination), destination),
        }
    }

    fn new(place: &Path, destination: &Path) -> io::Result<Self> {
        fs::create_dir_all(place)?;
        let temporary = TempDir::with_prefix_in(".llmd-", place)?;
        Ok(Self { temporary, destination: destination.into(), folders: BTreeMap::new() })
    }

    pub fn folder(&mut self, name: &Path, mode: u32) -> io::Result<()> {
        fs::create_dir(self.place(name)?)?;
        self.folders.insert(normal(name), mode);
        Ok(())
    }

    pub fn file(&self, name: &Path, mode: u32) -> io::Result<File> {
        let file = File::create_new(self.place(name)?)?;
        file.set_permissions(permissions(mode))?;
        Ok(file)
    }

    pub fn symlink(&self, name: &Path, target: &Path) -> io::Result<()> {
        if normal(name).as_os_str().is_empty() {
            return Err(outside(name));
        }
        symlink(target, self.place(name)?)
    }

    pub fn hard_link(&self, name: &Path, target: &Path) -> io::Result<()> {
        fs::hard_link(self.place(target)?, self.place(name)?)
    }

    /// Gives the copy its final name.
    pub fn commit(self) -> io::Result<()> {
        let merged = self.destination.is_dir();
        merge(&self.root(), &self.destination, merged)?;
        // Last, and deepest first, since a mode may forbid writing.
        for (name, mode) in self.folders.iter().rev() {
            if !(merged && name.as_os_str().is_empty()) {
                fs::set_permissions(self.destination.join(name), permissions(*mode))?;
            }
        }
        Ok(())
    }

    pub fn root(&self) -> PathBuf {
        self.temporary.path().join("copy")
    }

    fn place(&self, name: &Path) -> io::Result<PathBuf> {
        let relative = normal(name);
        let plain = relative.components().all(|part| matches!(part, Component::Normal(_)));
        match relative.parent() {
            None if plain => Ok(self.root()),
            Some(parent) if plain && self.folders.contains_key(parent) => Ok(self.root().join(relative)),
            _ => Err(outside(name)),
        }
    }
}

fn merge(from: &Path, to: &Path, both_are_folders: bool) -> io::Result<()> {
    if !both_are_folders {
        return fs::rename(from, to).map_err(|error| io::Error::other(format!("{}: {error}", to.display())));
    }
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let to = to.join(entry.file_name());
        let folders = entry.file_type()?.is_dir() && fs::symlink_metadata(&to).is_ok_and(|to| to.is_dir());
        merge(&entry.path(), &to, folders)?;
    }
    Ok(())
}

fn normal(name: &Path) -> PathBuf {
    name.components().filter(|part| *part != Component::CurDir).collect()
}

/// Without set-user-ID and the like, which would mean another user here.
fn permissions(mode: u32) -> Permissions {
    Permissions::from_mode(mode & 0o777)
}

fn mismatch(message: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, message)
}

fn outside(name: &Path) -> io::Error {
    io::Error::other(format!("the pod sent `{}`, which is outside the copy", name.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_name_or_link_leads_outside_the_destination() {
        let (home, elsewhere) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let absolute = elsewhere.path().join("a");
        let mut stage = Stage::for_tree(&home.path().join("copy")).unwrap();
        stage.folder(Path::new("./"), 0o755).unwrap();
        stage.symlink(Path::new("to-folder"), elsewhere.path()).unwrap();
        stage.symlink(Path::new("to-file"), &absolute).unwrap();
        for name in ["..", "../a", "./../../a", "to-folder/a", "to-file", absolute.to_str().unwrap()] {
            assert!(stage.file(Path::new(name), 0o644).is_err(), "{name}");
            assert!(stage.folder(Path::new(name), 0o755).is_err(), "{name}");
        }
        drop(stage);
        assert_eq!(fs::read_dir(home.path()).unwrap().count(), 0);
        assert_eq!(fs::read_dir(elsewhere.path()).unwrap().count(), 0);
    }
}
