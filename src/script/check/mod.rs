//! Finds a script's mistakes by reading it and its imports. Nothing is run, not even a module's top level.

mod calls;
mod captures;
mod contract;
mod file;
mod gate;
pub(super) mod moved;
mod overrides;
mod program;
pub(super) mod runaway;
mod syntax;

use std::path::{Path, PathBuf};
use std::sync::Arc;

pub(super) use contract::KINDS as PLUG_IN_KINDS;
pub(super) use gate::{Gate, after_run, before_entry, before_run, note_entry};
use program::Program;

use super::source::BUILT_IN;
use super::{Host, Source, engine, library};
use crate::builtin;
use crate::error::{Error, Result};

/// Checks one script with all that it can import. Returns the number of files read.
pub fn script(host: &Arc<Host>, source: Source) -> Result<usize> {
    let engine = engine::build(host)?;
    let mut program = Program::new(host, &engine, true);
    program.add(source);
    program.import(engine::PRELUDE);
    if program.has_computed_import() {
        own_plug_ins()?.iter().for_each(|path| program.add_file(path));
    }
    program.survey_library();
    verdict(program.findings()).map(|()| program.size())
}

/// Checks ./scripts, the library and the built-ins. Returns the number of files read.
pub fn everything(host: &Arc<Host>) -> Result<usize> {
    let engine = engine::build(host)?;
    let mut program = Program::new(host, &engine, true);
    team_files()?.iter().for_each(|path| program.add_file(path));
    for (folder, built_in) in [("scripts", &builtin::SCRIPTS), ("stdlib", &builtin::STDLIB)] {
        for path in built_in.paths().into_iter().filter(|path| path.ends_with(".rhai")) {
            let text = built_in.text(path).unwrap_or_default().into();
            program.add(Source { name: format!("{BUILT_IN}{folder}/{path}"), text });
        }
    }
    program.survey_library();
    verdict(program.findings()).map(|()| program.size())
}

fn team_files() -> Result<Vec<PathBuf>> {
    Ok([library::scripts_under(Path::new("scripts"))?, library::own_files()?].concat())
}

/// The team's own methods, engines, harnesses, runners and strategies.
fn own_plug_ins() -> Result<Vec<PathBuf>> {
    let mut files = library::own_files()?;
    files.retain(|path| contract::is_plug_in(&path.to_string_lossy()));
    Ok(files)
}

/// All the findings as one error.
fn verdict(mut findings: Vec<Error>) -> Result<()> {
    if findings.len() <= 1 {
        return findings.pop().map_or(Ok(()), Err);
    }
    let reports: Vec<String> = findings.iter().map(|finding| format!("\n{}", finding.report())).collect();
    Err(Error::input(format!("the scripts have {} mistakes", findings.len())).detail(reports.join("\n")))
}
