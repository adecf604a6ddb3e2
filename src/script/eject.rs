//! Copies of built-in files. Each ends with its original's hash, so the record travels with the file.

use std::path::Path;

use sha2::{Digest, Sha256};

use crate::error::{Error, Result};
use crate::{builtin, files, text};

const STAMP: &str = "Ejected from the built-in with SHA-256 ";

pub struct Original {
    /// Where its copy goes, such as `stdlib/phases/run.rhai`.
    pub path: String,
    pub text: &'static str,
}

pub enum Ejected {
    Written,
    AlreadyThere,
    /// The file there holds somebody's work.
    Kept,
}

impl Original {
    /// As `import` and `llmd eject` know it.
    fn name(&self) -> &str {
        module_name(&self.path)
    }

    pub fn eject(&self) -> Result<Ejected> {
        let path = Path::new(&self.path);
        if path.symlink_metadata().is_ok() {
            let present = text::read(path)?;
            let found = fingerprint(&present);
            let stamp = stamp(&present);
            if found == fingerprint(self.text) && stamp.is_none_or(|stamp| stamp == found) {
                return Ok(Ejected::AlreadyThere);
            }
            if path.is_symlink() || (stamp != Some(&found) && found != fingerprint(self.text)) {
                return Ok(Ejected::Kept);
            }
        }
        files::write_whole(path, format!("{}\n\n{}\n", self.text.trim_end(), self.stamp_line()).as_bytes())?;
        Ok(Ejected::Written)
    }

    fn stamp_line(&self) -> String {
        format!("{} {STAMP}{}", if self.path.ends_with(".yaml") { "#" } else { "//" }, fingerprint(self.text))
    }
}

fn module_name(path: &str) -> &str {
    path.trim_start_matches("./")
        .trim_start_matches("stdlib/")
        .trim_end_matches(".rhai")
        .trim_end_matches(".yaml")
}

fn originals() -> impl Iterator<Item = Original> {
    // A copy of the defaults, the schema or a workload would not be read.
    let is_read =
        |file: &&str| !["defaults.yaml", "schema.yaml"].contains(file) && !file.starts_with("workloads/");
    [("stdlib", &builtin::STDLIB), ("scripts", &builtin::SCRIPTS), ("specs", &builtin::SPECS)]
        .into_iter()
        .flat_map(move |(root, folder)| {
            let files = folder
                .paths()
                .into_iter()
                .filter(move |file| file.ends_with(if root == "specs" { ".yaml" } else { ".rhai" }))
                .filter(is_read);
            files.filter_map(move |file| {
                Some(Original { path: format!("{root}/{file}"), text: folder.text(file)? })
            })
        })
}

/// The module or script of that name, else all in the folder of that name. No name is the whole stdlib.
pub fn select(name: Option<&str>) -> Result<Vec<Original>> {
    let name = name.map(module_name).filter(|name| !name.is_empty()).unwrap_or("stdlib");
    if let Some(original) = originals().find(|original| original.name() == name) {
        return Ok(vec![original]);
    }
    let is_inside = |original: &Original| {
        [original.name(), &original.path].iter().any(|path| Path::new(path).starts_with(name))
    };
    let inside: Vec<Original> = originals().filter(is_inside).collect();
    if inside.is_empty() {
        let names = originals().map(|original| original.name().to_owned());
        return Err(Error::input(format!("there is no built-in `{name}`")).suggest(name, names));
    }
    Ok(inside)
}

/// A warning for each ejected file whose original has changed since.
pub fn outdated_overrides() -> Vec<String> {
    let warning = |original: Original| {
        let present = text::read(Path::new(&original.path)).ok()?;
        (stamp(&present)? != fingerprint(original.text)).then(|| {
            let (path, name, line) = (&original.path, original.name(), original.stamp_line());
            format!(
                "the built-in {name} has changed since {path} was ejected\n\
                 hint: see `llmd eject --print {name} | diff - {path}`, then end the file with\n{line}"
            )
        })
    };
    originals().filter_map(warning).collect()
}

fn stamp(text: &str) -> Option<&str> {
    text.lines().rev().find_map(hash_in)
}

fn hash_in(line: &str) -> Option<&str> {
    line.trim_start_matches(['/', '#', ' ']).strip_prefix(STAMP).map(str::trim)
}

/// Leaves out the stamp and the line endings, which a checkout may change.
fn fingerprint(text: &str) -> String {
    let lines: Vec<&str> = text.lines().filter(|line| hash_in(line).is_none()).collect();
    format!("{:x}", Sha256::digest(lines.join("\n").trim_end()))
}
