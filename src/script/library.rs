//! Where modules are: in a team's own folders, nearest first, and then built in.
//!
//! A module is all the files of its name. Each replaces functions of those after it, and a plug-in ends with the
//! defaults of its kind.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use super::source::{BUILT_IN, Source};
use crate::builtin::STDLIB;
use crate::error::{Context, Error, Kind, Result};

const FOLDER: &str = "stdlib";
const SHARED: &str = "LLMD_PATH";
const DEFAULTS: &str = "internal/defaults";

static ROOTS: OnceLock<Vec<PathBuf>> = OnceLock::new();
static WRONG_ROOTS: OnceLock<Vec<Error>> = OnceLock::new();

/// Comes before any module is looked for.
pub fn set_base(base: Option<&Path>) {
    ROOTS.get_or_init(|| {
        let mut seen = BTreeSet::new();
        let all = base.map(|base| base.join(FOLDER)).into_iter().chain([FOLDER.into()]).chain(shared());
        let all = all.map(|root| {
            root.strip_prefix(".")
                .ok()
                .filter(|rest| *rest != Path::new(""))
                .map_or(root.clone(), Path::to_owned)
        });
        all.filter(|root| root.is_dir() && seen.insert(root.canonicalize().ok())).collect()
    });
    WRONG_ROOTS.get_or_init(|| {
        let missing = shared().into_iter().filter(|root| !root.is_dir());
        let error =
            |root: PathBuf| Error::input(format!("{SHARED} names {}, which is no folder", root.display()));
        missing.map(error).chain(base.and_then(wrong_base)).collect()
    });
}

/// The team's own folders that exist.
pub fn roots() -> &'static [PathBuf] {
    ROOTS.get().map_or(&[], Vec::as_slice)
}

/// A misspelt folder would leave out its hooks without a word.
pub fn wrong_roots() -> &'static [Error] {
    WRONG_ROOTS.get().map_or(&[], Vec::as_slice)
}

fn wrong_base(base: &Path) -> Option<Error> {
    let problem = |words: &str| Error::input(format!("--base-dir names {}, which {words}", base.display()));
    if !base.is_dir() {
        return Some(problem("is no folder"));
    }
    let is_root = || roots().iter().any(|root| root.canonicalize().ok() == base.canonicalize().ok());
    let stray =
        STDLIB.paths().into_iter().find(|file| is_script(Path::new(file)) && base.join(file).exists());
    let stray = stray.filter(|_| !base.join(FOLDER).is_dir() && !is_root())?;
    Some(
        problem(&format!("has {stray} but no `{FOLDER}`"))
            .hint(format!("move the modules there, or name the folder in {SHARED}")),
    )
}

fn shared() -> Vec<PathBuf> {
    let named = std::env::var_os(SHARED).unwrap_or_default();
    std::env::split_paths(&named).filter(|root| !root.as_os_str().is_empty()).collect()
}

pub fn built_in(file: &str) -> Option<Source> {
    Some(Source { name: format!("{BUILT_IN}{FOLDER}/{file}"), text: STDLIB.text(file)?.into() })
}

/// Every file of that name, such as `phases/run.rhai`, nearest first.
pub fn layers(file: &str) -> Result<Vec<Source>> {
    layers_from(0, file)
}

fn layers_from(first_root: usize, file: &str) -> Result<Vec<Source>> {
    let own = roots()[first_root..].iter().map(|root| root.join(file));
    // A dangling link is an override that is broken, not one that is absent.
    let own = own.filter(|path| path.symlink_metadata().is_ok()).map(|path| Source::file(&path));
    own.chain(built_in(file).map(Ok)).collect()
}

/// The name of a source inside the library, as in `phases/run.rhai`, and how many roots are nearer or its own.
pub fn place_of(name: &str) -> Option<(&str, Option<usize>)> {
    if let Some(path) = name.strip_prefix(BUILT_IN) {
        return Some((path.strip_prefix(FOLDER)?.strip_prefix('/')?, None));
    }
    let inside = |(index, root): (usize, &PathBuf)| {
        Some((Path::new(name).strip_prefix(root).ok()?.to_str()?, Some(index + 1)))
    };
    roots().iter().enumerate().filter_map(inside).min_by_key(|(file, _)| file.len())
}

/// The next layer under a source. An exact copy has nothing to give, and is passed over.
pub fn original(source: &Source) -> Result<Option<Source>> {
    let Some((file, nearer)) = place_of(&source.name) else { return Ok(None) };
    let below = nearer.map(|nearer| layers_from(nearer, file)).transpose()?.unwrap_or_default();
    let defaults = || built_in(&format!("{DEFAULTS}/{}.rhai", Path::new(file).parent()?.display()));
    Ok(below.into_iter().find(|original| original.text != source.text).or_else(defaults))
}

pub fn is_defaults(name: &str) -> bool {
    place_of(name).is_some_and(|(file, _)| file.starts_with(DEFAULTS))
}

/// The modules directly in a folder of the library.
pub fn names_in(folder: &str) -> BTreeSet<String> {
    let built_in =
        STDLIB.paths().into_iter().map(PathBuf::from).filter(|path| path.parent() == Some(Path::new(folder)));
    let own = roots()
        .iter()
        .flat_map(|root| root.join(folder).read_dir())
        .flatten()
        .flatten()
        .map(|entry| entry.path());
    let files = built_in.chain(own).filter(|path| is_script(path));
    files.filter_map(|path| Some(path.file_stem()?.to_str()?.to_owned())).collect()
}

/// Every script in the team's own folders.
pub fn own_files() -> Result<Vec<PathBuf>> {
    Ok(roots().iter().map(|root| scripts_under(root)).collect::<Result<Vec<_>>>()?.concat())
}

pub fn scripts_under(folder: &Path) -> Result<Vec<PathBuf>> {
    if !folder.is_dir() {
        return Ok(Vec::new());
    }
    // Editors keep their locks and backups in hidden files.
    let entries = walkdir::WalkDir::new(folder).sort_by_file_name().into_iter();
    let entries = entries
        .filter_entry(|entry| entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b"."));
    let paths: Result<Vec<_>, _> = entries.map(|entry| entry.map(walkdir::DirEntry::into_path)).collect();
    let mut paths = paths.context(Kind::Input, format_args!("cannot list {}", folder.display()))?;
    paths.retain(|path| is_script(path));
    Ok(paths)
}

fn is_script(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "rhai")
}
