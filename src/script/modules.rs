//! Finds what `import` names: a file under `./stdlib`, else the compiled-in module of that name.

use std::any::TypeId;
use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use rhai::{
    Dynamic, Engine, EvalAltResult, FuncRegistration, Module, ModuleResolver, NativeCallContext, Position,
    RhaiFunc, Scope,
};

use super::Host;
use super::host::lock;
use super::primitive::Outcome;
use super::source::{BUILT_IN, Source, Sources};
use crate::builtin;
use crate::error::{Context, Error, Kind, Result};

const OVERRIDES: &str = "stdlib";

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
        let ast = self.host.state::<Sources>().compile(engine, &Scope::new(), source)?;
        LOADING.with_borrow_mut(|loading| loading.push(source.name.clone()));
        let module = Module::eval_ast_as_new(Scope::new(), &ast, engine);
        LOADING.with_borrow_mut(Vec::pop);
        module.map(isolated)
    }
}

/// Rhai looks a name up in every file on the call chain, and takes `k.apply(x)` for a call of any
/// `fn apply(x)` it finds there. Entering a module with a clean slate keeps its callers' names out.
fn isolated(module: Module) -> Module {
    let module = Arc::new(module);
    let mut front = Module::new();
    for (name, value) in module.iter_var() {
        front.set_var(name, value.clone());
    }
    for (_, _, name, arity, _) in module.iter_script_fn_info() {
        let (module, function) = (module.clone(), name.to_owned());
        let enter = move |caller: Option<NativeCallContext>, arguments: &mut [&mut Dynamic]| {
            let caller = caller.ok_or_else(|| Error::failed("a module was called with no context"))?;
            let mut state = caller.engine().new_global_runtime_state();
            state.level = caller.call_level();
            state.lib.push(module.clone());
            let inside = NativeCallContext::from((caller.engine(), "", None, &state, caller.call_position()));
            inside.call_fn_raw(&function, false, false, arguments)
        };
        let enter =
            RhaiFunc::Pure { func: Arc::new(enter), has_context: true, is_pure: true, is_volatile: true };
        FuncRegistration::new(name).set_into_module_raw(
            &mut front,
            vec![TypeId::of::<Dynamic>(); arity],
            enter,
        );
    }
    front.build_index();
    front
}

impl ModuleResolver for Resolver {
    fn resolve(
        &self,
        engine: &Engine,
        importer: Option<&str>,
        path: &str,
        at: Position,
    ) -> Outcome<Arc<Module>> {
        let here = |error: Error| {
            let mut thrown = Box::<EvalAltResult>::from(error);
            thrown.set_position(at);
            thrown
        };
        let source = find(importer, path).map_err(here)?;
        if let Some(module) = lock(&self.loaded).get(&source.name) {
            return Ok(module.clone());
        }
        refuse_cycle(&source.name).map_err(here)?;
        let module = self.load(engine, &source);
        let module =
            Arc::new(module.map_err(|error| EvalAltResult::ErrorInModule(source.name.clone(), error, at))?);
        lock(&self.loaded).insert(source.name, module.clone());
        Ok(module)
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

fn find(importer: Option<&str>, path: &str) -> Result<Source> {
    let name = path.trim_end_matches(".rhai");
    let file = format!("{name}.rhai");
    if name.starts_with("./") || name.starts_with("../") || name.starts_with('/') {
        let beside =
            importer.and_then(|importer| Path::new(importer).parent()).unwrap_or(Path::new("")).join(file);
        // One name per file, or a cycle through `..` would go unseen.
        let real =
            beside.canonicalize().context(Kind::Input, format_args!("cannot import {}", beside.display()))?;
        return Source::file(&real);
    }
    let replacement = Path::new(OVERRIDES).join(&file);
    // A dangling link is an override that is broken, not one that is absent.
    if replacement.symlink_metadata().is_ok() {
        return Source::file(&replacement);
    }
    if let Some(text) = builtin::STDLIB.text(&file) {
        return Ok(Source { name: format!("{BUILT_IN}{OVERRIDES}/{file}"), text: text.into() });
    }
    let folder = name.rsplit_once('/').map_or("", |(folder, _)| folder);
    let siblings =
        names_in(folder).into_iter().map(|sibling| Path::new(folder).join(sibling).display().to_string());
    Err(Error::input(format!("there is no module `{name}`, built in or at {}", replacement.display()))
        .suggest(name, siblings))
}

/// The modules directly in a folder of the stdlib, the user's own included.
pub fn names_in(folder: &str) -> BTreeSet<String> {
    let built_in = builtin::STDLIB.paths().into_iter().map(PathBuf::from);
    let built_in = built_in.filter(|path| path.parent() == Some(Path::new(folder)));
    let own = Path::new(OVERRIDES)
        .join(folder)
        .read_dir()
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path());
    let files =
        built_in.chain(own).filter(|path| path.extension().is_some_and(|extension| extension == "rhai"));
    files.filter_map(|path| Some(path.file_stem()?.to_str()?.to_owned())).collect()
}
