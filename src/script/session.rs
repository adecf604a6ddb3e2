//! Runs a script, or one entry after another, and then the cleanups.

mod display;
mod names;

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use rhai::{AST, Dynamic, Engine, Expr, LexError, Module, ParseErrorType, Position, Scope, Stmt};

use super::primitive::{Catalog, Outcome};
use super::source::Sources;
use super::value::to_masked_json;
use super::{Host, Source, api, check, cleanup, engine, failure, postmortem};
use crate::error::{Error, Result};
use crate::yaml;

const REPL: &str = "<repl>";

type Render = fn(serde_json::Value) -> Result<String>;

/// How a script or an entry ended, when it did not fail.
pub enum Ending {
    /// It ran to its end, with this value as text unless there was none.
    Value(Option<String>),
    /// It called `exit`.
    Exit(u8),
}

/// Stays on the thread that made it, where its cleanups are kept.
pub struct Session {
    host: Arc<Host>,
    engine: Engine,
    scope: Scope<'static>,
    functions: AST,
    /// By alias, each with the statement that made it.
    imports: BTreeMap<String, (Arc<Module>, Stmt)>,
    transcript: String,
    /// How many of this thread's cleanups belong to a paused script.
    inherited: usize,
}

impl Session {
    pub fn new(host: Arc<Host>) -> Result<Self> {
        Ok(Self {
            engine: engine::build(&host)?,
            host,
            scope: Scope::new(),
            functions: AST::empty(),
            imports: BTreeMap::new(),
            transcript: String::new(),
            inherited: cleanup::depth(),
        })
    }

    /// For what is typed, where `k` is the cluster from the start. It connects on first use.
    pub fn with_cluster(host: Arc<Host>) -> Result<Self> {
        let mut session = Self::new(host)?;
        // If the flags name no usable namespace, a call of `cluster()` says so.
        if let Ok(k) = session.engine.eval::<Dynamic>("cluster()") {
            session.scope.push_dynamic("k", k);
        }
        Ok(session)
    }

    /// Runs a whole script and its cleanups.
    pub fn run(host: Arc<Host>, source: &Source) -> Result<Ending> {
        check::note_entry(&host, source);
        let ending = Self::new(host.clone())?.run_checked(source)?;
        check::after_run(&host).map(|()| ending)
    }

    pub fn run_checked(mut self, source: &Source) -> Result<Ending> {
        let ast = self.host.state::<Sources>().compile(&self.engine, &self.scope, source)?;
        check::before_run(&self.host, &self.engine, source, &ast)?;
        let outcome = self.engine.eval_ast_with_scope(&mut self.scope, &ast);
        if let Err(thrown) = &outcome {
            let variables = self.scope.iter().map(|(name, _, value)| (name.to_owned(), value)).collect();
            postmortem::pause(&self.host, &self.engine, thrown, &source.name, variables);
        }
        self.end(unless_silenced(outcome, &source.text), &source.name)
    }

    /// Runs one entry, whose variables, functions, imports and cleanups stay for the next.
    pub fn enter(&mut self, entry: &str) -> Result<Ending> {
        let sources = self.host.state::<Sources>();
        // Entries number their lines as one file, so an error can quote a function entered earlier.
        let text = "\n".repeat(self.transcript.lines().count()) + entry;
        self.transcript += &format!("{entry}\n");
        let ast = sources.compile(&self.engine, &self.scope, &Source { name: REPL.into(), text });
        let transcript = Source { name: REPL.into(), text: self.transcript.clone() };
        sources.keep(transcript.clone());

        let ast = ast?;
        let imports = self.imports.values().map(|(_, statement)| statement.clone());
        let earlier = AST::new(imports, self.functions.shared_lib().clone());
        check::before_entry(&self.host, &self.engine, &transcript, &ast, &earlier)?;
        let mut ast = self.functions.merge(&ast);
        ast.set_source(REPL);
        self.functions = ast.clone_functions_only();
        let outcome = self.engine.eval_ast_with_scope(&mut self.scope, &ast);
        self.keep_imports(&ast);
        self.ending(unless_silenced(outcome, entry), REPL, display::render)
    }

    /// Runs the cleanups that entries registered.
    pub fn close(self) -> Result<Ending> {
        self.end(Ok(Dynamic::UNIT), REPL)
    }

    /// Takes on a paused script's variables, and returns their names.
    pub fn adopt(&mut self, variables: Vec<(String, Dynamic)>) -> Vec<String> {
        let variables = BTreeMap::from_iter(variables);
        for (name, value) in &variables {
            self.scope.push_dynamic(name.as_str(), value.clone());
        }
        variables.into_keys().collect()
    }

    /// Runs the cleanups that entries registered, and leaves those of the paused script.
    pub fn step_out(self) -> Result<()> {
        let outcome = cleanup::unwind(&self.host, &self.engine, self.inherited, Ok(Dynamic::UNIT));
        outcome.map(drop).map_err(|thrown| failure::explain(&self.host, &thrown, REPL))
    }

    /// The functions of a file whose names start with `test_`, by name.
    pub fn tests_in(&self, source: &Source) -> Result<Vec<String>> {
        let ast = self.host.state::<Sources>().compile(&self.engine, &self.scope, source)?;
        let mut names = Vec::new();
        for test in ast.iter_functions().filter(|function| function.name.starts_with("test_")) {
            if !test.params.is_empty() {
                return Err(Error::input(format!(
                    "{} in {} has parameters, and a test takes none",
                    test.name, source.name
                )));
            }
            names.push(test.name.to_owned());
        }
        names.sort();
        Ok(names)
    }

    pub fn parses(&self, entry: &str) -> bool {
        self.engine.compile_with_scope(&self.scope, entry).is_ok()
    }

    /// Whether `entry` stops in the middle of a block, a list or a string.
    pub fn is_unfinished(&self, entry: &str) -> bool {
        let Err(error) = self.engine.compile_with_scope(&self.scope, entry) else { return false };
        // If the parser gets as far as a stray mark on the next line, all before it was in order.
        let continued = self.engine.compile_with_scope(&self.scope, format!("{entry}\n@"));
        continued.is_err_and(|error| error.position().line() > Some(entry.split('\n').count()))
            || (entry.contains('`')
                && *error.err_type() == ParseErrorType::BadInput(LexError::UnterminatedString))
    }

    pub fn reference(&self, page: super::Page) -> Result<String> {
        page.write(self.host.state::<OnceLock<Catalog>>().get_or_init(Catalog::default), || {
            api::spec_keys(&self.host, &self.engine)
        })
    }

    fn keep_imports(&mut self, ast: &AST) {
        for statement in ast.statements() {
            if let Stmt::Import(import, _) = statement
                && let (Expr::StringConstant(path, _), alias) = &**import
                && let Ok(module) =
                    self.engine.module_resolver().resolve(&self.engine, None, path, Position::NONE)
            {
                self.imports.insert(alias.name.to_string(), (module.clone(), statement.clone()));
                self.engine.register_static_module(alias.name.as_str(), module);
            }
        }
    }

    fn end(self, outcome: Outcome<Dynamic>, name: &str) -> Result<Ending> {
        let outcome = self.host.unless_stopped(outcome);
        api::end_phase(&self.host, outcome.is_ok());
        let outcome = cleanup::unwind(&self.host, &self.engine, 0, outcome);
        self.host.exit();
        self.ending(outcome, name, |data| yaml::to_string(&data))
    }

    fn ending(&self, outcome: Outcome<Dynamic>, name: &str, render: Render) -> Result<Ending, Error> {
        match outcome {
            Ok(value) => Ok(Ending::Value(self.show(value, render))),
            Err(thrown) => failure::exit_code(&thrown)
                .map(Ending::Exit)
                .ok_or_else(|| failure::explain(&self.host, &thrown, name)),
        }
    }

    fn show(&self, value: Dynamic, render: Render) -> Option<String> {
        if value.is_unit() {
            return None;
        }
        let is_data = value.is_map() || value.is_array();
        let rendered = is_data.then(|| render(to_masked_json(value.clone())?));
        let text = rendered.and_then(Result::ok).unwrap_or_else(|| {
            let mut scope = Scope::new();
            scope.push_dynamic("value", value.clone());
            self.engine.eval_with_scope(&mut scope, "`${value}`").unwrap_or_else(|_| value.to_string())
        });
        Some(text.trim_end_matches('\n').into())
    }
}

/// Rhai gives the last statement's value even after a semicolon, which people write to hide it.
fn unless_silenced(outcome: Outcome<Dynamic>, code: &str) -> Outcome<Dynamic> {
    outcome.map(|value| if code.trim_end().ends_with(';') { Dynamic::UNIT } else { value })
}
