//! Finds what `import` names: a file beside the importer, or a module of the library.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Mutex};

use rhai::{Engine, EvalAltResult, Module, ModuleResolver, Position};

use super::check::moved;
use super::primitive::Outcome;
use super::source::{Source, Sources};
use super::{Host, library, linking};
use crate::builtin;
use crate::error::{Context, Error, Kind, Result};
use crate::sync::lock;

/// Starts an import that passes over any override.
pub const ORIGINAL: &str = "builtin:";

thread_local! {
    /// The modules that this thread is in the middle of loading, outermost first.
    static LOADING: RefCell<Vec<String>> = const { RefCell::new(Vec::new()) };
}

pub struct Resolver {
    host: Arc<Host>,
    loaded: Mutex<HashMap<String, Arc<Module>>>,
}

impl Resolver {
    pub fn new(host: Arc<Host>) -> Self {
        Self { host, loaded: Mutex::default() }
    }

    fn load(&self, engine: &Engine, source: &Source) -> Outcome<Module> {
        let (mut layers, mut next) = (Vec::new(), Some(source.clone()));
        while let Some(source) = next {
            layers.push(self.host.state::<Sources>().compile_module(engine, &source)?);
            next = library::original(&source)?;
        }
        linking::module(engine, layers)
    }

    fn module(&self, engine: &Engine, source: Source, at: Position) -> Outcome<Arc<Module>> {
        if let Some(module) = lock(&self.loaded).get(&source.name) {
            return Ok(module.clone());
        }
        refuse_cycle(&source.name).map_err(|error| thrown_at(error, at))?;
        LOADING.with_borrow_mut(|loading| loading.push(source.name.clone()));
        let module = self.load(engine, &source);
        LOADING.with_borrow_mut(Vec::pop);
        let module =
            Arc::new(module.map_err(|error| EvalAltResult::ErrorInModule(source.name.clone(), error, at))?);
        lock(&self.loaded).insert(source.name, module.clone());
        Ok(module)
    }
}

fn thrown_at(error: Error, at: Position) -> Box<EvalAltResult> {
    let mut thrown = Box::<EvalAltResult>::from(error);
    thrown.set_position(at);
    thrown
}

impl ModuleResolver for Resolver {
    fn resolve(
        &self,
        engine: &Engine,
        importer: Option<&str>,
        path: &str,
        at: Position,
    ) -> Outcome<Arc<Module>> {
        self.module(engine, find(importer, path).map_err(|error| thrown_at(error, at))?, at)
    }
}

fn refuse_cycle(name: &str) -> Result<()> {
    LOADING.with_borrow(|loading| match loading.iter().position(|outer| outer == name) {
        None => Ok(()),
        Some(start) => {
            Err(Error::input(format!("imports form a cycle: {} -> {name}", loading[start..].join(" -> ")))
                .hint("move what they share into a module of its own"))
        }
    })
}

/// The source that `import path` means in the file `importer`.
pub fn find(importer: Option<&str>, path: &str) -> Result<Source> {
    let name = path.trim_end_matches(".rhai");
    if let Some(name) = name.strip_prefix(ORIGINAL) {
        return library::built_in(&format!("{name}.rhai")).ok_or_else(|| {
            let names = builtin::STDLIB.paths().into_iter().map(|file| file.trim_end_matches(".rhai"));
            Error::input(format!("there is no built-in module `{name}`")).suggest(name, names)
        });
    }
    let file = format!("{name}.rhai");
    if name.starts_with("./") || name.starts_with("../") || name.starts_with('/') {
        let beside =
            importer.and_then(|importer| Path::new(importer).parent()).unwrap_or(Path::new("")).join(file);
        // One name per file, or a cycle through `..` would go unseen.
        let real =
            beside.canonicalize().context(Kind::Input, format_args!("cannot import {}", beside.display()))?;
        return Source::file(&real);
    }
    if let Some(nearest) = library::layers(&file)?.into_iter().next() {
        return Ok(nearest);
    }
    if let Some(now) = moved::to(name) {
        return Err(Error::input(format!("the module `{name}` is now `{now}`")).hint(moved::HINT));
    }
    let folder = name.rsplit_once('/').map_or("", |(folder, _)| folder);
    let siblings = library::names_in(folder)
        .into_iter()
        .map(|sibling| Path::new(folder).join(sibling).display().to_string());
    Err(Error::input(format!("there is no module `{name}`, built in or at stdlib/{file}"))
        .suggest(name, siblings))
}
