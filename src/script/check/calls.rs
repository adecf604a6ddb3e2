//! Judges each call in a file against the functions that exist.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use rhai::{ASTNode, Engine, Expr, FnCallExpr, Position, Stmt};

use super::file::{File, Function};
use super::program::Program;
use super::syntax::{Callbacks, captures, links, literal_key, walk_file};
use crate::error::Error;
use crate::script::failure;
use crate::script::primitive::Primitive;

/// The interpreter handles these itself, so no registry lists them.
const KEYWORDS: [&str; 10] =
    ["print", "debug", "type_of", "eval", "Fn", "call", "curry", "is_shared", "is_def_var", "is_def_fn"];

/// Methods that call their closure before they return.
const ITERATING: [&str; 8] = ["map", "filter", "for_each", "some", "all", "find", "find_map", "reduce"];

/// The argument counts of Rhai's functions, the primitives and the prelude, by name.
pub struct Natives(HashMap<String, HashSet<usize>>);

impl Natives {
    pub fn of(engine: &Engine) -> Self {
        let mut arities = HashMap::<_, HashSet<_>>::new();
        let all = engine.collect_fn_metadata(
            None,
            |f| Some((f.metadata.name.to_string(), f.metadata.num_params)),
            true,
        );
        for (name, arity) in all.into_iter().filter(|(name, _)| is_word(name)) {
            arities.entry(name).or_default().insert(arity);
        }
        Self(arities)
    }

    fn has(&self, name: &str, arity: usize) -> bool {
        self.0.get(name).is_some_and(|arities| arities.contains(&arity))
    }
}

/// Not an operator, a getter or a closure.
fn is_word(name: &str) -> bool {
    name.chars().all(|c| c.is_alphanumeric() || c == '_')
}

type Finding = (Position, Error);

pub struct Judge<'a> {
    pub program: &'a Program<'a>,
    pub file: &'a File,
    pub natives: &'a Natives,
    pub primitives: &'a [Arc<Primitive>],
    pub callbacks: &'a Callbacks,
}

impl Judge<'_> {
    pub fn findings(&self) -> Vec<Finding> {
        let mut findings = super::captures::hidden(&self.file.ast);
        walk_file(&self.file.ast, &mut |node| match node {
            ASTNode::Stmt(Stmt::FnCall(call, at)) | ASTNode::Expr(Expr::FnCall(call, at)) => {
                if call.namespace.is_empty() {
                    findings.extend(self.call(call, false, *at));
                } else {
                    findings.extend(self.module_call(call).map(|error| (*at, error)));
                }
            }
            ASTNode::Expr(Expr::MethodCall(call, at)) => findings.extend(self.call(call, true, *at)),
            ASTNode::Expr(chain @ Expr::Dot(..)) => findings.extend(self.data_race(chain)),
            _ => {}
        });
        findings.sort_by_key(|(at, _)| (at.line(), at.position()));
        findings.dedup();
        findings
    }

    fn call(&self, call: &FnCallExpr, is_method: bool, at: Position) -> Vec<Finding> {
        let (name, given) = (call.name.as_str(), call.args.len());
        if !is_word(name) || KEYWORDS.contains(&name) || (is_method && self.callbacks.may_hold(name)) {
            return Vec::new();
        }
        // A native function takes the receiver as its first argument, and a script's as `this`.
        let arity = given + usize::from(is_method);
        let own = self.file.functions.iter().find(|function| function.is(name, given));
        match (own, self.natives.has(name, arity)) {
            (Some(own), true) if is_method && !own.uses_this => {
                let message = format!("this calls the file's own `fn {}`, not the method", own.signature());
                vec![(
                    at,
                    Error::input(message).hint(format!("rename the function, or write {name}(value, ...)")),
                )]
            }
            (Some(_), _) => Vec::new(),
            (None, true) => self.unknown_options(call, arity),
            (None, false) => vec![(at, self.unknown(name, given, is_method))],
        }
    }

    fn unknown(&self, name: &str, given: usize, is_method: bool) -> Error {
        let own = || self.file.functions.iter();
        let what = if is_method { "method" } else { "function" };
        let mut signatures: Vec<_> = own().filter(|own| own.name == name).map(Function::signature).collect();
        if signatures.is_empty() && !self.natives.0.contains_key(name) {
            let names = self.natives.0.keys().chain(own().map(|own| &own.name)).map(String::as_str);
            return Error::input(format!("there is no {what} {name}")).suggest(name, names.chain(KEYWORDS));
        }
        signatures.extend(failure::signatures(self.primitives, name));
        if signatures.is_empty() {
            let arities = self.natives.0.get(name).into_iter().flatten();
            signatures.extend(arities.map(|arity| format!("{name}({})", vec!["_"; *arity].join(", "))));
            signatures.sort();
        }
        miscounted(&format!("{what} {name}"), given, &signatures)
    }

    fn module_call(&self, call: &FnCallExpr) -> Option<Error> {
        let (alias, name) = (call.namespace.to_string(), call.name.as_str());
        // An alias may name several modules in one file. If one of them is unknown, so is the answer.
        let imports = self.file.imports.iter().filter(|import| import.alias == alias);
        let modules: Vec<&File> =
            imports.map(|import| self.program.file(import.file.as_ref()?)).collect::<Option<_>>()?;
        let functions = modules.iter().flat_map(|module| self.program.functions(module));
        let functions: Vec<&Function> = functions.filter(|function| !function.is_private).collect();
        if modules.is_empty() || functions.iter().any(|function| function.is(name, call.args.len())) {
            return None;
        }
        let namesakes = functions.iter().filter(|function| function.name == name);
        let signatures: Vec<_> =
            namesakes.map(|function| format!("{alias}::{}", function.signature())).collect();
        Some(if signatures.is_empty() {
            let names: std::collections::BTreeSet<_> =
                functions.iter().map(|function| &function.name).collect();
            Error::input(format!("there is no function {alias}::{name}")).suggest(name, names)
        } else {
            miscounted(&format!("function {alias}::{name}"), call.args.len(), &signatures)
        })
    }

    fn unknown_options(&self, call: &FnCallExpr, arity: usize) -> Vec<Finding> {
        let Some(Expr::Map(map, at)) = call.args.last() else { return Vec::new() };
        let overloads = || self.primitives.iter().filter(|primitive| primitive.name() == call.name.as_str());
        let taking_options = overloads().filter(|primitive| primitive.parameters().len() + 1 == arity);
        let known: Vec<&str> =
            taking_options.flat_map(|primitive| &primitive.options).map(|(name, _)| *name).collect();
        let may_be_data = overloads().any(|primitive| primitive.parameters().len() == arity);
        if known.is_empty() || may_be_data {
            return Vec::new();
        }
        let unknown = map.1.keys().filter(|key| !known.contains(&key.as_str()));
        let unknown = unknown.map(|key| {
            let error = Error::input(format!("{} has no option `{}`", call.name, key));
            // Rhai keeps no position for a key whose value is a constant.
            let entry = map.0.iter().find(|(written, _)| written.name == key.as_str());
            (entry.map_or(*at, |(written, _)| written.pos), error.suggest(key, &known))
        });
        let findings: Vec<Finding> = unknown.collect();
        // One of Rhai's own functions may share the name, and take the map as data.
        if findings.is_empty() || failure::rhai_functions(&call.name).iter().any(|(count, _)| *count == arity)
        {
            return Vec::new();
        }
        findings
    }

    /// Rhai locks `m` for the whole of `m.keys().map(|k| m[k])`.
    fn data_race(&self, chain: &Expr) -> Option<Finding> {
        let links = links(chain);
        let [Expr::Variable(variable, ..), first, ..] = links[..] else { return None };
        let first = if let Expr::MethodCall(call, _) = first {
            Some(call.name.as_str())
        } else {
            literal_key(first)
        }?;
        // A handle is copied, not locked, and only its primitives tell one from a map.
        if self.primitives.iter().any(|primitive| primitive.name() == first) {
            return None;
        }
        links.iter().find_map(|link| match link {
            Expr::MethodCall(call, at) if ITERATING.contains(&call.name.as_str()) => {
                let captured = captures(call.args.first()?)?;
                captured.contains(&variable.1.as_str()).then(|| (*at, failure::data_race()))
            }
            _ => None,
        })
    }
}

fn miscounted(what: &str, given: usize, signatures: &[String]) -> Error {
    let plural = if given == 1 { "" } else { "s" };
    Error::input(format!("there is no {what} that takes {given} argument{plural}"))
        .hint(failure::usage(signatures))
}
