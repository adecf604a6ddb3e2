//! What the stdlib's modules say of themselves, a team's own included.
//! They are read as text, which keeps their order and works on a file that does not compile.

use std::collections::BTreeSet;

use crate::builtin;
use crate::error::Result;
use crate::script::check::PLUG_IN_KINDS;
use crate::script::engine::PRELUDE;
use crate::script::{library, modules};

pub struct Module {
    pub name: String,
    doc: String,
    pub functions: Vec<Function>,
}

pub struct Function {
    pub name: String,
    pub parameters: Vec<String>,
    pub doc: String,
}

/// The public modules and the plug-ins, with neither the parts of those nor what is internal.
pub fn names() -> BTreeSet<String> {
    let paths = builtin::STDLIB.paths().into_iter().filter(|path| !path.starts_with("internal/"));
    let folders: BTreeSet<&str> = paths.map(|path| path.trim_end_matches(|c| c != '/')).collect();
    let inside = |folder: &'static str| {
        library::names_in(folder.trim_end_matches('/')).into_iter().map(move |name| format!("{folder}{name}"))
    };
    folders.into_iter().filter(|folder| folder.matches('/').count() <= 1).flat_map(inside).collect()
}

pub fn modules() -> Result<Vec<Module>> {
    names().iter().map(|name| Module::read(name)).collect()
}

pub fn page(modules: &[Module]) -> String {
    let mut page = String::from(
        "# The stdlib\n\nWritten by `llmd reference --stdlib`, from the modules' comments. \
         After `import \"phases\" as phases;`, call\n`phases::standup(stack)`. \
         These functions stay from release to release. Whatever is not listed here may change,\nand that is all \
         of `internal/`. The primitives are in [primitives.md](primitives.md), and the functions of methods,\nengines \
         and harnesses on the [plug-ins' pages](../README.md).\n",
    );
    page.extend(modules.iter().map(|module| format!("\n{}", module.entry())));
    page
}

impl Module {
    pub fn read(name: &str) -> Result<Self> {
        let mut module = Self::parse(name, &modules::find(None, name)?.text);
        for original in library::layers(&format!("{name}.rhai"))?.iter().skip(1) {
            module.inherit(Self::parse(name, &original.text));
        }
        Ok(module)
    }

    /// An override has the built-in functions that it does not define.
    fn inherit(&mut self, original: Self) {
        for function in original.functions {
            let replaces_it = |own: &Function| {
                own.name == function.name && own.parameters.len() == function.parameters.len()
            };
            if !self.functions.iter().any(replaces_it) {
                self.functions.push(function);
            }
        }
    }

    fn parse(name: &str, text: &str) -> Self {
        let (mut doc, mut pending, mut functions) = (Vec::new(), Vec::new(), Vec::new());
        let mut rest = text;
        for whole in text.split_inclusive('\n') {
            let line = whole.trim_end();
            let comment = |mark| line.strip_prefix(mark).map(|text| text.strip_prefix(' ').unwrap_or(text));
            if let Some(text) = comment("//!") {
                doc.push(text);
            } else if let Some(text) = comment("///") {
                pending.push(text);
            } else {
                functions.extend(Function::at_start_of(rest, &pending));
                pending.clear();
            }
            rest = &rest[whole.len()..];
        }
        Self { name: name.into(), doc: doc.join("\n"), functions }
    }

    pub fn entry(&self) -> String {
        // The manual describes once what all plug-ins of a kind have.
        let is_plug_in = self.name.split_once('/').is_some_and(|(folder, _)| PLUG_IN_KINDS.contains(&folder));
        let is_built_in = builtin::STDLIB.text(&format!("{}.rhai", self.name)).is_some();
        let listed = self
            .functions
            .iter()
            .filter(|function| !(is_plug_in && (is_built_in || function.doc.is_empty())));
        let list: Vec<String> = listed.map(Function::item).collect();
        let parts = [format!("## `{}`", self.name), self.doc.clone(), list.join("\n")];
        parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n") + "\n"
    }
}

impl Function {
    fn at_start_of(code: &str, doc: &[&str]) -> Option<Self> {
        let (name, rest) = code.strip_prefix("fn ")?.split_once('(')?;
        let parameters = rest.split_once(')')?.0.split(',').map(str::trim).filter(|name| !name.is_empty());
        Some(Self {
            name: name.trim().into(),
            parameters: parameters.map(String::from).collect(),
            doc: doc.join("\n"),
        })
    }

    fn signature(&self) -> String {
        format!("{}({})", self.name, self.parameters.join(", "))
    }

    fn item(&self) -> String {
        let colon = if self.doc.is_empty() { "" } else { ": " };
        format!("- `{}`{colon}{}", self.signature(), self.doc.replace('\n', "\n  "))
    }

    pub fn entry(&self, module: &str) -> String {
        let path = if module == PRELUDE { String::new() } else { format!("{module}::") };
        format!("### `{path}{}`\n\n{}", self.signature(), self.doc).trim_end().to_owned() + "\n"
    }
}

#[cfg(test)]
mod tests {
    use super::Module;

    const TEXT: &str = "//! About.\r\n\r\n/// Hidden.\r\nprivate fn a() {}\r\nfn b() {}\r\n\
                        /// One.\r\n/// Two.\r\nfn c(\r\n  x,\r\n  y,\r\n) {}";

    #[test]
    fn public_functions_are_listed_with_their_own_comments() {
        assert_eq!(
            Module::parse("m", TEXT).entry(),
            "## `m`\n\nAbout.\n\n- `b()`\n- `c(x, y)`: One.\n  Two.\n"
        );
        assert!(!Module::parse("methods/m", TEXT).entry().contains("b()"));
    }
}
