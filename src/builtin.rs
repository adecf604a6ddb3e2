//! The scripts, stdlib and specs that are compiled into the binary.

use include_dir::{Dir, DirEntry, include_dir};

pub static SCRIPTS: Folder = Folder(include_dir!("$CARGO_MANIFEST_DIR/scripts"));
pub static STDLIB: Folder = Folder(include_dir!("$CARGO_MANIFEST_DIR/stdlib"));
pub static SPECS: Folder = Folder(include_dir!("$CARGO_MANIFEST_DIR/specs"));

pub struct Folder(Dir<'static>);

impl Folder {
    pub fn text(&'static self, path: &str) -> Option<&'static str> {
        self.0.get_file(path)?.contents_utf8()
    }

    /// Every file's path inside the folder, sorted.
    pub fn paths(&'static self) -> Vec<&'static str> {
        let mut paths = Vec::new();
        let mut pending = vec![&self.0];
        while let Some(folder) = pending.pop() {
            for entry in folder.entries() {
                match entry {
                    DirEntry::Dir(inner) => pending.push(inner),
                    DirEntry::File(file) => paths.extend(file.path().to_str()),
                }
            }
        }
        paths.sort_unstable();
        paths
    }
}
