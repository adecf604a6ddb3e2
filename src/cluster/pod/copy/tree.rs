//! A local tree, and the two formats that `upload.sh` reads.

use std::fs::{self, File, Metadata};
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use tar::{EntryType, Header};

use crate::error::{Context, Kind, Result};

const OWNER_MAY_WRITE: u32 = 0o700;

/// Folders come before what they hold.
pub struct Tree(Vec<Entry>);

pub struct Entry {
    name: PathBuf,
    pub(super) mode: u32,
    modified: u64,
    content: Content,
}

pub enum Content {
    Folder,
    Link(PathBuf),
    File { path: PathBuf, size: u64 },
    Made(Vec<u8>),
}

impl Entry {
    pub fn new(name: impl Into<PathBuf>, mode: u32, content: Content) -> Self {
        Self { name: name.into(), mode, modified: 1, content }
    }

    /// The file at `path`, or the one that it links to.
    pub fn file(name: &str, path: &Path) -> Result<Self> {
        let found =
            fs::metadata(path).context(Kind::Input, format_args!("cannot read {}", path.display()))?;
        Ok(Self::found(name.into(), &found, Content::File { path: path.into(), size: found.len() }))
    }

    fn found(name: PathBuf, found: &Metadata, content: Content) -> Self {
        Self { name, mode: found.mode() & 0o777, modified: found.mtime().max(1).unsigned_abs(), content }
    }

    pub(super) fn size(&self) -> u64 {
        match &self.content {
            Content::File { size, .. } => *size,
            Content::Made(data) => data.len() as u64,
            Content::Folder | Content::Link(_) => 0,
        }
    }

    /// Writes exactly `size` bytes, or fails.
    pub(super) fn write_content(&self, out: &mut dyn Write) -> io::Result<()> {
        match &self.content {
            Content::File { path, size } => copy_exactly(path, *size, out).map_err(about(path)),
            Content::Made(data) => out.write_all(data),
            Content::Folder | Content::Link(_) => Ok(()),
        }
    }

    fn write_tar(&self, tar: &mut tar::Builder<&mut dyn Write>, mode: u32) -> io::Result<()> {
        let name = Path::new("copy").join(&self.name);
        let mut header = Header::new_gnu();
        header.set_mode(mode);
        header.set_mtime(self.modified);
        header.set_size(self.size());
        header.set_uid(0);
        header.set_gid(0);
        match &self.content {
            Content::Link(target) => {
                header.set_entry_type(EntryType::Symlink);
                return tar.append_link(&mut header, name, target);
            }
            Content::Folder => header.set_entry_type(EntryType::Directory),
            Content::File { .. } | Content::Made(_) => header.set_entry_type(EntryType::Regular),
        }
        // The builder would not notice a file that changed its size, so it writes the header alone.
        tar.append_data(&mut header, name, io::empty())?;
        self.write_content(tar.get_mut())?;
        let padding = self.size().next_multiple_of(512) - self.size();
        tar.get_mut().write_all(&[0; 512][..padding as usize])
    }

    fn is_locked_folder(&self) -> bool {
        matches!(self.content, Content::Folder) && self.mode & OWNER_MAY_WRITE != OWNER_MAY_WRITE
    }

    /// The mode that lets the rest of the tree in.
    fn first_mode(&self) -> u32 {
        if self.is_locked_folder() { self.mode | OWNER_MAY_WRITE } else { self.mode }
    }
}

impl Tree {
    /// One folder of files.
    pub fn of(mut entries: Vec<Entry>) -> Self {
        entries.insert(0, Entry::new("", 0o755, Content::Folder));
        Self(entries)
    }

    pub(super) fn read(root: &Path) -> io::Result<Self> {
        let mut entries = vec![Entry::found(PathBuf::new(), &fs::metadata(root)?, Content::Folder)];
        let mut folders = vec![PathBuf::new()];
        while let Some(folder) = folders.pop() {
            let place = root.join(&folder);
            for child in fs::read_dir(&place).map_err(about(&place))? {
                let child = child?;
                let (name, path) = (folder.join(child.file_name()), child.path());
                let found = child.metadata().map_err(about(&path))?;
                let content = if found.is_dir() {
                    folders.push(name.clone());
                    Content::Folder
                } else if found.is_symlink() {
                    Content::Link(fs::read_link(&path)?)
                } else if found.is_file() {
                    Content::File { path, size: found.len() }
                } else {
                    tracing::warn!("left out {}, which is a pipe, socket or device", path.display());
                    continue;
                };
                entries.push(Entry::found(name, &found, content));
            }
        }
        Ok(Self(entries))
    }

    /// The tree as `copy`, then the empty file `complete`.
    pub(super) fn write_tar(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut tar = tar::Builder::new(out);
        for entry in &self.0 {
            entry.write_tar(&mut tar, entry.first_mode())?;
        }
        for (name, content) in [("locked", self.locked_folders().as_bytes()), ("complete", b"")] {
            let mut header = Header::new_gnu();
            header.set_mode(0o600);
            header.set_uid(0);
            header.set_gid(0);
            header.set_size(content.len() as u64);
            tar.append_data(&mut header, name, content)?;
        }
        tar.finish()
    }

    /// A line for each entry, followed by its content, for a pod that has no tar.
    pub(super) fn write_entries(&self, out: &mut dyn Write) -> io::Result<()> {
        for entry in &self.0 {
            let (name, mode) = (escape(&Path::new("copy").join(&entry.name)), entry.first_mode());
            match &entry.content {
                Content::Folder => writeln!(out, "folder {name} {mode:o}")?,
                Content::Link(target) => writeln!(out, "link {name} 0 {}", escape(target))?,
                _ => writeln!(out, "file {name} {mode:o} {}", entry.size())?,
            }
            entry.write_content(out)?;
        }
        let locked = self.locked_folders();
        write!(out, "file locked 600 {}\n{locked}file complete 600 0\n", locked.len())
    }

    /// The modes that are set once all is in place, deepest first.
    fn locked_folders(&self) -> String {
        let locked = self.0.iter().rev().filter(|entry| entry.is_locked_folder());
        locked.map(|entry| format!("{:o} {}\n", entry.mode, escape(&entry.name))).collect()
    }
}

/// One word, which `printf %b` turns back into the name.
fn escape(name: &Path) -> String {
    let escape = |&byte: &u8| match byte {
        b'/' | b'.' | b'_' | b'0'..=b'9' | b'a'..=b'z' | b'A'..=b'Z' => char::from(byte).into(),
        _ => format!("\\0{byte:03o}"),
    };
    name.as_os_str().as_bytes().iter().map(escape).collect()
}

fn copy_exactly(path: &Path, size: u64, out: &mut dyn Write) -> io::Result<()> {
    let mut file = File::open(path)?;
    let mut buffer = vec![0; size.min(256 << 10) as usize + 1];
    let mut left = size;
    loop {
        let length = file.read(&mut buffer)?;
        match left.checked_sub(length as u64) {
            Some(0) if length == 0 => return Ok(()),
            Some(rest) if length > 0 => left = rest,
            _ => return Err(io::Error::other("its size changed while it was being copied")),
        }
        out.write_all(&buffer[..length])?;
    }
}

fn about(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}
