//! Checks a script before it runs, and a module whose name is computed when it is first imported.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, OnceLock};

use rhai::{AST, Engine, EvalAltResult, Module, ModuleResolver, Position};

use super::file::File;
use super::program::Program;
use super::{own_plug_ins, verdict};
use crate::error::{Error, Result};
use crate::script::primitive::Outcome;
use crate::script::source::BUILT_IN;
use crate::script::{Host, Source, engine, failure, library, modules};
use crate::sync::lock;

/// These free GPUs or save results, so a mistake in a team's files must not stop them.
const RESCUES: [&str; 4] =
    ["scripts/list.rhai", "scripts/teardown.rhai", "scripts/cancel.rhai", "scripts/fetch.rhai"];

#[derive(Default)]
struct Run {
    is_rescue: AtomicBool,
    /// Unset while the engine is being built.
    only_warns: OnceLock<bool>,
    passed: Mutex<HashSet<String>>,
    /// The overrides that a rescue could not load.
    passed_over: Mutex<BTreeSet<String>>,
}

impl Run {
    fn admit(&self, program: &Program) -> Result<()> {
        match verdict(program.findings()) {
            Err(error) if self.only_warns.get() == Some(&true) => warn(error, "going on regardless"),
            outcome => outcome?,
        }
        lock(&self.passed).extend(program.names().cloned());
        Ok(())
    }
}

fn warn(error: Error, consequence: &str) {
    tracing::warn!("{}", error.during(consequence).report());
}

/// A built-in file has passed in llmd's tests, and can import nothing else unless there are overrides.
fn is_beyond_doubt(source: &Source) -> bool {
    source.name.starts_with(BUILT_IN) && library::roots().is_empty() && library::wrong_roots().is_empty()
}

/// Comes before the engine is built, since that loads the prelude.
pub fn note_entry(host: &Host, source: &Source) {
    let is_rescue = RESCUES.iter().any(|name| Path::new(&source.name).ends_with(name));
    host.state::<Run>().is_rescue.store(is_rescue, Relaxed);
}

/// Checks an entry of the REPL, which can use the functions and imports of `earlier` ones. A mistake in a module that it
/// imports is only a warning, since whoever probes a cluster may not be the one to mend it.
pub fn before_entry(host: &Host, engine: &Engine, source: &Source, entry: &AST, earlier: &AST) -> Result<()> {
    host.state::<Run>().only_warns.get_or_init(|| true);
    let (mut file, earlier) = (File::new(entry.clone()), File::new(earlier.clone()));
    file.functions.extend(earlier.functions);
    file.imports.extend(earlier.imports.into_iter().filter(|import| import.is_top_level));
    let mut program = Program::new(host, engine, false);
    program.add_parsed(source, file);
    verdict(program.findings_in([&source.name].into_iter()))
}

pub fn before_run(host: &Host, engine: &Engine, source: &Source, ast: &AST) -> Result<()> {
    let run = host.state::<Run>();
    run.only_warns.get_or_init(|| run.is_rescue.load(Relaxed));
    if is_beyond_doubt(source) {
        return Ok(());
    }
    let mut program = Program::new(host, engine, false);
    program.add_parsed(source, File::new(ast.clone()));
    program.import(engine::PRELUDE);
    program.survey_library();
    run.admit(&program)?;

    // Which of these the run uses is not known yet. The gate refuses a broken one once it is.
    if program.has_computed_import() && run.only_warns.get() == Some(&false) {
        let mut plug_ins = Program::new(host, engine, false);
        let listed = own_plug_ins().map(|paths| paths.iter().for_each(|path| plug_ins.add_file(path)));
        if let Err(error) = listed.and_then(|()| verdict(plug_ins.findings())) {
            warn(error, "in a module that this run may not use");
        }
    }
    Ok(())
}

/// A rescue that left out a team's own steps is no success.
pub fn after_run(host: &Host) -> Result<()> {
    let files = Vec::from_iter(lock(&host.state::<Run>().passed_over).iter().cloned());
    if files.is_empty() {
        return Ok(());
    }
    Err(Error::input(format!("done, but without {}", files.join(", ")))
        .hint("`llmd check` shows what to mend"))
}

/// Lets through to `resolver` only modules that pass the check.
pub struct Gate<R> {
    pub host: Arc<Host>,
    pub resolver: R,
}

impl<R: ModuleResolver> ModuleResolver for Gate<R> {
    fn resolve(
        &self,
        engine: &Engine,
        importer: Option<&str>,
        path: &str,
        at: Position,
    ) -> Outcome<Arc<Module>> {
        let run = self.host.state::<Run>();
        let found = modules::find(importer, path).ok().filter(|source| !is_beyond_doubt(source));
        let Some(source) = found else { return self.resolver.resolve(engine, importer, path, at) };
        if run.only_warns.get().is_some() && !lock(&run.passed).contains(&source.name) {
            let mut program = Program::new(&self.host, engine, false);
            program.add(source.clone());
            run.admit(&program).map_err(Box::<EvalAltResult>::from)?;
        }
        if !lock(&run.passed_over).contains(&source.name) {
            let can_fall_back = run.is_rescue.load(Relaxed)
                && !source.name.starts_with(BUILT_IN)
                && library::place_of(&source.name).and_then(|(file, _)| library::built_in(file)).is_some();
            match self.resolver.resolve(engine, importer, path, at) {
                Err(thrown) if can_fall_back && thrown.unwrap_inner().is_catchable() => {
                    let cause = failure::cause(&self.host, &thrown);
                    tracing::warn!("using the built-in in place of {}: {cause}", source.name);
                    lock(&run.passed_over).insert(source.name);
                }
                outcome => return outcome,
            }
        }
        self.resolver.resolve(engine, None, &format!("{}{path}", modules::ORIGINAL), at)
    }
}
