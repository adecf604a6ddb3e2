//! A set of files with all that they import.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock};

use rhai::{Engine, Position, Scope};

use super::calls::{Judge, Natives};
use super::file::{File, Function};
use super::overrides::Originals;
use super::syntax::Callbacks;
use super::{contract, overrides, team_files};
use crate::error::Error;
use crate::script::primitive::Catalog;
use crate::script::source::{BUILT_IN, Sources};
use crate::script::{Host, Source, library, modules};
use crate::sync::lock;

pub struct Program<'a> {
    host: &'a Host,
    engine: &'a Engine,
    doubts_built_ins: bool,
    /// `None` for a file that does not parse.
    files: BTreeMap<String, Option<File>>,
    load_errors: Vec<Error>,
}

impl<'a> Program<'a> {
    pub fn new(host: &'a Host, engine: &'a Engine, doubts_built_ins: bool) -> Self {
        Self { host, engine, doubts_built_ins, files: BTreeMap::new(), load_errors: Vec::new() }
    }

    pub fn add_file(&mut self, path: &Path) {
        match Source::file(path) {
            Ok(source) => self.add(source),
            Err(error) => self.load_errors.push(error),
        }
    }

    pub fn import(&mut self, path: &str) {
        match modules::find(None, path) {
            Ok(source) => self.add(source),
            Err(error) => self.load_errors.push(error),
        }
    }

    pub fn add(&mut self, source: Source) {
        if self.files.contains_key(&source.name) {
            return;
        }
        self.files.insert(source.name.clone(), None);
        match self.host.state::<Sources>().compile(self.engine, &Scope::new(), &source) {
            Ok(ast) => self.add_parsed(&source, File::new(ast)),
            Err(error) => self.load_errors.push(error),
        }
    }

    pub(super) fn add_parsed(&mut self, source: &Source, mut file: File) {
        self.files.insert(source.name.clone(), None);
        // Kept for the whole run: a module checked later may be handed a map that was made here.
        lock(&self.host.state::<Mutex<Callbacks>>()).learn(&file.ast, !source.name.starts_with(BUILT_IN));

        match library::original(source) {
            Ok(Some(original)) => {
                file.original = Some(original.name.clone());
                self.add(original);
            }
            Ok(None) => {}
            Err(error) => self.load_errors.push(error),
        }
        // A built-in's imports matter only if they can lead to a file of the user's.
        if self.doubts(&source.name) || !library::roots().is_empty() {
            for import in &mut file.imports {
                match import.path.as_ref().map(|path| modules::find(Some(&source.name), path)) {
                    Some(Ok(imported)) => {
                        import.file = Some(imported.name.clone());
                        self.add(imported);
                    }
                    Some(Err(error)) => self.load_errors.push(self.placed(error, &source.name, import.at)),
                    None => {}
                }
            }
        }
        self.files.insert(source.name.clone(), Some(file));
    }

    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.files.keys()
    }

    pub fn size(&self) -> usize {
        self.files.len()
    }

    pub fn has_computed_import(&self) -> bool {
        self.files.values().flatten().flat_map(|file| &file.imports).any(|import| import.path.is_none())
    }

    pub(super) fn file(&self, name: &str) -> Option<&File> {
        self.files.get(name)?.as_ref()
    }

    /// A file's own functions, and then those that it inherits.
    pub(super) fn functions<'s>(&'s self, file: &'s File) -> impl Iterator<Item = &'s Function> {
        file.functions.iter().chain(self.originals(file).flat_map(|(_, original)| &original.functions))
    }

    /// The layers under a file, each with its name.
    fn originals<'s>(&'s self, file: &'s File) -> impl Iterator<Item = (&'s str, &'s File)> {
        let under = |file: &'s File| Some((file.original.as_deref()?, self.file(file.original.as_ref()?)?));
        std::iter::successors(under(file), move |(_, file)| under(file))
    }

    /// Looks at all of the team's library, imported or not, for files that were meant to replace a built-in.
    pub fn survey_library(&mut self) {
        self.load_errors.extend_from_slice(library::wrong_roots());
        for path in library::own_files().unwrap_or_default() {
            let name = path.to_string_lossy();
            if let Some(error) = overrides::orphan(&name, &|text| self.is_mentioned(text)) {
                self.load_errors.push(error);
            } else if !contract::is_plug_in(&name)
                && !self.is_imported(&name)
                && let Some(built_in) = overrides::namesake(&name)
            {
                let doubt =
                    format!("{name} replaces nothing and is not imported: did you mean stdlib/{built_in}?");
                // Elsewhere it may be a module of the team's, for a script that lies outside ./scripts.
                let is_override = ["hooks.rhai", "phases/"].iter().any(|start| built_in.starts_with(start))
                    || contract::kind_at(built_in).is_some();
                let stem = path.file_stem().unwrap_or_default().to_string_lossy();
                match is_override && !self.is_mentioned(&format!("{stem}\"")) {
                    true => self.load_errors.push(Error::input(doubt)),
                    false => tracing::warn!("{doubt}"),
                }
            }
        }
    }

    /// Whether a text is in any file of the team's: those here, the library's and those in ./scripts.
    fn is_mentioned(&self, text: &str) -> bool {
        let here = self
            .names()
            .filter(|name| !name.starts_with(BUILT_IN))
            .filter_map(|name| self.host.state::<Sources>().text(name));
        let others =
            team_files().unwrap_or_default().into_iter().filter_map(|path| crate::text::read(&path).ok());
        here.chain(others).any(|file| file.contains(text))
    }

    pub fn findings(&self) -> Vec<Error> {
        self.findings_in(self.names())
    }

    /// What does not load, and the mistakes in these files.
    pub fn findings_in<'s>(&'s self, names: impl Iterator<Item = &'s String>) -> Vec<Error> {
        let mut findings = self.load_errors.clone();
        let (natives, catalog) =
            (self.host.state::<OnceLock<Natives>>(), self.host.state::<OnceLock<Catalog>>());
        let primitives: &[Arc<_>] =
            &catalog.get().map(|all| [&all.primitives[..], &all.internal].concat()).unwrap_or_default();
        let callbacks = self.host.state::<Mutex<Callbacks>>();
        let callbacks = lock(&callbacks);
        let mut acyclic = BTreeSet::new();

        for name in names {
            findings.extend(self.cycle_from(name, &mut Vec::new(), &mut acyclic));
            let Some(file) = self.file(name).filter(|_| self.doubts(name)) else { continue };
            let natives = natives.get_or_init(|| Natives::of(self.engine));
            let judge = Judge { program: self, file, natives, primitives, callbacks: &callbacks };
            findings.extend(judge.findings().into_iter().map(|(at, error)| self.placed(error, name, at)));
            let (defaults, layers): (Vec<_>, Vec<_>) =
                self.originals(file).partition(|(name, _)| library::is_defaults(name));
            if file.original.is_some() {
                let files = layers.iter().chain(&defaults).map(|(_, file)| *file).collect();
                let originals = Originals { files, are_defaults: layers.is_empty() };
                findings.extend(overrides::strays(name, file, &originals, &|text| self.is_mentioned(text)));
            }
            // A file that others import by name may be a helper that only shares the folder.
            if !self.is_imported(name) && !self.is_overridden(name) {
                let all: Vec<_> = [file].into_iter().chain(layers.iter().map(|(_, layer)| *layer)).collect();
                findings.extend(contract::breach(name, &all));
                findings.extend(contract::idle(name, &all));
            }
        }
        findings
    }

    fn doubts(&self, name: &str) -> bool {
        self.doubts_built_ins || !name.starts_with(BUILT_IN)
    }

    fn is_overridden(&self, name: &str) -> bool {
        self.files.values().flatten().any(|file| file.original.as_deref() == Some(name))
    }

    fn is_imported(&self, name: &str) -> bool {
        let imports = self.files.values().flatten().flat_map(|file| &file.imports);
        imports.filter_map(|import| import.file.as_deref()).any(|imported| imported == name)
    }

    /// Imports inside functions wait for a call, so only those at the top level can form a cycle.
    fn cycle_from<'s>(
        &'s self,
        name: &'s str,
        chain: &mut Vec<&'s str>,
        seen: &mut BTreeSet<&'s str>,
    ) -> Option<Error> {
        if let Some(start) = chain.iter().position(|outer| *outer == name) {
            let error =
                Error::input(format!("imports form a cycle: {} -> {name}", chain[start..].join(" -> ")));
            return Some(error.hint("move what they share into a module of its own"));
        }
        let file = self.file(name).filter(|_| seen.insert(name))?;
        chain.push(name);
        let mut eager = file.imports.iter().filter(|import| import.is_top_level);
        let cycle = eager.find_map(|import| self.cycle_from(import.file.as_ref()?, chain, seen));
        chain.pop();
        cycle
    }

    fn placed(&self, error: Error, name: &str, at: Position) -> Error {
        Error { detail: self.host.state::<Sources>().excerpt(name, at), ..error }
    }
}
