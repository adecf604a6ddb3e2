//! Checks a script before it runs, and a module whose name is computed when it is first imported.

use std::collections::HashSet;
use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock};

use rhai::{Engine, EvalAltResult, Module, ModuleResolver, Position};

use super::program::Program;
use super::{STDLIB, own_plug_ins, verdict};
use crate::error::{Error, Result};
use crate::script::host::lock;
use crate::script::primitive::Outcome;
use crate::script::source::BUILT_IN;
use crate::script::{Host, Source, engine, modules};

/// These free GPUs or save results, so a mistake that they may never reach must not stop them.
const NEVER_REFUSED: [&str; 3] = ["scripts/teardown.rhai", "scripts/cancel.rhai", "scripts/fetch.rhai"];

#[derive(Default)]
struct Run {
    /// Unset in the REPL, and while the engine is being built.
    only_warns: OnceLock<bool>,
    passed: Mutex<HashSet<String>>,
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
    source.name.starts_with(BUILT_IN) && !Path::new(STDLIB).is_dir()
}

pub fn before_run(host: &Host, engine: &Engine, source: &Source) -> Result<()> {
    let run = host.state::<Run>();
    run.only_warns.get_or_init(|| NEVER_REFUSED.iter().any(|name| Path::new(&source.name).ends_with(name)));
    if is_beyond_doubt(source) {
        return Ok(());
    }
    let mut program = Program::new(host, engine, false);
    program.add(source.clone());
    program.import(engine::PRELUDE);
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
        if run.only_warns.get().is_some()
            && let Ok(source) = modules::find(importer, path)
            && !is_beyond_doubt(&source)
            && !lock(&run.passed).contains(&source.name)
        {
            let mut program = Program::new(&self.host, engine, false);
            program.add(source);
            run.admit(&program).map_err(Box::<EvalAltResult>::from)?;
        }
        self.resolver.resolve(engine, importer, path, at)
    }
}
