//! Entries kept from one REPL to the next, other than those that may hold a secret.

use std::env;
use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use regex::Regex;
use rustyline::history::{FileHistory, History};

use crate::secret;

const MOST_ENTRIES: usize = 1000;

const LOOKS_SECRET: &str = r#"(?xi)
    (^|[^.\w]) secret \s* \( \s* ["`\#]                  # but not k.secret("name"), which reads one
  | ["`] \s* \. \s* secret \s* \( \s* \)
  | \b hf_ [a-z0-9]{8} | \b (bearer|basic) \s+ \S{8} | PRIVATE \s KEY | string_?data
  | (token|key|password|passwd|secret|credentials?|authorization) ["'\]]* \s* (= [^=] | : [^:])
  | -- [\w-]* (token|key|password) \b
  | :// [^/\s:]+ : [^/\s]+ @
"#;

fn file() -> Option<PathBuf> {
    let state = env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|folder| folder.is_absolute());
    Some(state.or_else(|| Some(env::home_dir()?.join(".local/state")))?.join("llmd/history"))
}

fn empty() -> FileHistory {
    let mut history = FileHistory::new();
    let _ = history.set_max_len(MOST_ENTRIES);
    history
}

pub fn load() -> FileHistory {
    let mut history = empty();
    if let Some(Err(error)) = file().map(|file| history.load(&file)) {
        tracing::debug!("no history was read: {error}");
    }
    history
}

pub fn keep(entry: &str) {
    if let Some(Err(error)) = file().filter(|_| is_harmless(entry)).map(|file| append(&file, entry)) {
        tracing::debug!("the entry was not saved: {error}");
    }
}

/// The editor's library locks the file, and gives it mode 0600.
fn append(file: &Path, entry: &str) -> rustyline::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(file.with_file_name(""))?;
    let mut history = empty();
    history.add(entry)?;
    history.append(file)
}

fn is_harmless(entry: &str) -> bool {
    secret::mask(entry) == entry && Regex::new(LOOKS_SECRET).is_ok_and(|pattern| !pattern.is_match(entry))
}
