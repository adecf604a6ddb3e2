//! Finds a script's mistakes by reading it and its imports. Nothing is run, not even a module's top level.

mod calls;
mod contract;
mod file;
mod gate;
mod overrides;
mod program;
pub(super) mod runaway;
mod syntax;

use std::path::{Path, PathBuf};
use std::sync::Arc;

pub(super) use gate::{Gate, after_run, before_entry, before_run, note_entry};
use program::Program;

use super::source::BUILT_IN;
use super::{Host, Source, engine};
use crate::builtin;
use crate::error::{Context, Error, Kind, Result};

const STDLIB: &str = "stdlib";

/// Checks one script with all that it can import. Returns the number of files read.
pub fn script(host: &Arc<Host>, source: Source) -> Result<usize> {
    let engine = engine::build(host)?;
    let mut program = Program::new(host, &engine, true);
    program.add(source);
    program.import(engine::PRELUDE);
    if program.has_computed_import() {
        own_plug_ins()?.iter().for_each(|path| program.add_file(path));
    }
    program.warn_of_namesakes();
    verdict(program.findings()).map(|()| program.size())
}

/// Checks ./scripts, ./stdlib and the built-ins. Returns the number of files read.
pub fn everything(host: &Arc<Host>) -> Result<usize> {
    let engine = engine::build(host)?;
    let mut program = Program::new(host, &engine, true);
    for (folder, built_in) in [("scripts", &builtin::SCRIPTS), (STDLIB, &builtin::STDLIB)] {
        scripts_under(Path::new(folder))?.iter().for_each(|path| program.add_file(path));
        for path in built_in.paths().into_iter().filter(|path| path.ends_with(".rhai")) {
            let text = built_in.text(path).unwrap_or_default().into();
            program.add(Source { name: format!("{BUILT_IN}{folder}/{path}"), text });
        }
    }
    program.warn_of_namesakes();
    verdict(program.findings()).map(|()| program.size())
}

/// The user's own methods, harnesses and strategies.
fn own_plug_ins() -> Result<Vec<PathBuf>> {
    let folders = contract::folders().map(|folder| scripts_under(&Path::new(STDLIB).join(folder)));
    Ok(folders.collect::<Result<Vec<_>>>()?.concat())
}

fn scripts_under(folder: &Path) -> Result<Vec<PathBuf>> {
    if !folder.is_dir() {
        return Ok(Vec::new());
    }
    // Editors keep their locks and backups in hidden files.
    let entries = walkdir::WalkDir::new(folder).sort_by_file_name().into_iter();
    let entries = entries.filter_entry(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    let paths: Result<Vec<_>, _> = entries.map(|entry| entry.map(walkdir::DirEntry::into_path)).collect();
    let mut paths = paths.context(Kind::Input, format_args!("cannot list {}", folder.display()))?;
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "rhai"));
    Ok(paths)
}

/// All the findings as one error.
fn verdict(mut findings: Vec<Error>) -> Result<()> {
    if findings.len() <= 1 {
        return findings.pop().map_or(Ok(()), Err);
    }
    let reports: Vec<String> = findings.iter().map(|finding| format!("\n{}", finding.report())).collect();
    Err(Error::input(format!("the scripts have {} mistakes", findings.len())).detail(reports.join("\n")))
}
