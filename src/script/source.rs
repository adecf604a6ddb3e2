//! Script text with the name it goes by, kept so that errors can quote it.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Mutex;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use rhai::{AST, Engine, LexError, ParseErrorType, Position, Scope};

use super::aliases::{Aliases, Renames};
use crate::builtin;
use crate::error::{Error, Result, nearest};
use crate::sync::lock;
use crate::text;

/// Starts the name of a compiled-in file.
pub const BUILT_IN: &str = "<built-in>/";

#[derive(Clone)]
pub struct Source {
    pub name: String,
    pub text: String,
}

impl Source {
    pub fn file(path: &Path) -> Result<Self> {
        Ok(Self { name: path.display().to_string(), text: text::read(path)? })
    }

    /// The file at `path` or, for `scripts/NAME.rhai` where there is none, the compiled-in one.
    pub fn script(path: &Path) -> Result<Self> {
        if path.symlink_metadata().is_ok() {
            return Self::file(path);
        }
        let name = path.strip_prefix(".").unwrap_or(path).display().to_string();
        match name.strip_prefix("scripts/").and_then(|file| builtin::SCRIPTS.text(file)) {
            Some(text) => Ok(Self { name: format!("{BUILT_IN}{name}"), text: text.into() }),
            None => Err(Error::input(format!("there is no script {name}"))
                .suggest(&name, builtin::SCRIPTS.paths().iter().map(|file| format!("scripts/{file}")))),
        }
    }
}

/// The text of everything compiled so far, by name.
#[derive(Default)]
pub struct Sources {
    texts: Mutex<HashMap<String, String>>,
    aliases: Aliases,
}

impl Sources {
    pub fn compile(&self, engine: &Engine, scope: &Scope, source: &Source) -> Result<AST> {
        self.aliases.watching(Renames::default(), || self.parse(engine, scope, source)).0
    }

    pub fn compile_module(&self, engine: &Engine, source: &Source) -> Result<AST> {
        let parse = || self.parse(engine, &Scope::new(), source);
        match self.aliases.watching(Renames::default(), parse) {
            (Ok(_), Some(renames)) => self.aliases.watching(renames, parse).0,
            (parsed, _) => parsed,
        }
    }

    fn parse(&self, engine: &Engine, scope: &Scope, source: &Source) -> Result<AST> {
        self.keep(source.clone());
        let mut ast = engine.compile_with_scope(scope, &source.text).map_err(|error| {
            let problem = Error::input(format!("syntax error: {}", error.err_type()));
            Error {
                detail: self.excerpt(&source.name, error.position()),
                hint: advice(error.err_type(), scope, &source.text),
                ..problem
            }
        })?;
        ast.set_source(source.name.as_str());
        Ok(ast)
    }

    pub fn text(&self, name: &str) -> Option<String> {
        lock(&self.texts).get(name).cloned()
    }

    pub fn keep(&self, source: Source) {
        lock(&self.texts).insert(source.name, source.text);
    }

    /// The file, line and source text at a position, with the word there underlined.
    pub fn excerpt(&self, name: &str, position: Position) -> Option<String> {
        let sources = lock(&self.texts);
        let text = sources.get(name)?;
        // An unexpected end of input is reported one line past the last.
        let number = position.line()?.min(text.lines().count()).max(1);
        let line = text.lines().nth(number - 1)?;
        let column =
            if Some(number) == position.line() { position.position().unwrap_or(1) } else { usize::MAX };
        let start = line.char_indices().nth(column - 1).map_or(line.len(), |(offset, _)| offset);
        let word =
            line[start..].find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(line.len() - start);

        let mark = AnnotationKind::Primary.span(start..start + word);
        let snippet = Snippet::source(line).path(name).line_start(number).annotation(mark);
        Some(Renderer::plain().render(&[Group::with_level(Level::ERROR).element(snippet)]))
    }
}

fn advice(problem: &ParseErrorType, scope: &Scope, text: &str) -> Option<String> {
    match problem {
        ParseErrorType::Reserved(word) | ParseErrorType::BadInput(LexError::ImproperSymbol(word, _))
            if word.starts_with(char::is_alphabetic) =>
        {
            Some(format!("`{word}` is a reserved word: pick another name or, as a map key, write \"{word}\""))
        }
        ParseErrorType::VariableUndefined(name) => undefined(name, scope, text),
        ParseErrorType::ModuleUndefined(name) => Some(format!("add `import \"{name}\" as {name};` above")),
        _ => None,
    }
}

/// Either the variable is declared where it cannot be seen, or its name is misspelt.
fn undefined(name: &str, scope: &Scope, text: &str) -> Option<String> {
    let words: Vec<&str> =
        text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty()).collect();
    if scope.contains(name)
        || words.windows(2).any(|pair| ["let", "const"].contains(&pair[0]) && pair[1] == name)
    {
        return Some(format!(
            "a block keeps its variables to itself, and a function sees only its own: \
             pass `{name}` in or, for a top-level constant, write `global::{name}`"
        ));
    }
    let others = scope.iter_raw().map(|(name, ..)| name).chain(words).filter(|word| *word != name);
    nearest(name, others).map(|nearest| format!("did you mean `{nearest}`?"))
}
