//! The scripts, stdlib and specs that are compiled into the binary.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use include_dir::{Dir, DirEntry, File, include_dir};

pub static SCRIPTS: LazyLock<Folder> =
    LazyLock::new(|| Folder::of(&const { include_dir!("$CARGO_MANIFEST_DIR/scripts") }));
pub static STDLIB: LazyLock<Folder> =
    LazyLock::new(|| Folder::of(&const { include_dir!("$CARGO_MANIFEST_DIR/stdlib") }));
pub static SPECS: LazyLock<Folder> =
    LazyLock::new(|| Folder::of(&const { include_dir!("$CARGO_MANIFEST_DIR/specs") }));

pub struct Folder(BTreeMap<&'static str, &'static File<'static>>);

impl Folder {
    fn of(root: &'static Dir<'static>) -> Self {
        let (mut files, mut pending) = (BTreeMap::new(), vec![root]);
        while let Some(folder) = pending.pop() {
            for entry in folder.entries() {
                match entry {
                    DirEntry::Dir(inner) => pending.push(inner),
                    DirEntry::File(file) => files.extend(file.path().to_str().map(|path| (path, file))),
                }
            }
        }
        Self(files)
    }

    pub fn text(&self, path: &str) -> Option<&'static str> {
        self.0.get(path)?.contents_utf8()
    }

    /// Every file's path inside the folder, sorted.
    pub fn paths(&self) -> Vec<&'static str> {
        self.0.keys().copied().collect()
    }
}
