//! Errors crossing into scripts, and script exceptions turned back into errors with their place.

use std::collections::BTreeSet;
use std::sync::Arc;

use rhai::{Dynamic, Engine, EvalAltResult, FuncInfo, Position};
use serde_json::json;
use tracing::Level;

use super::primitive::{Catalog, Primitive};
use super::source::{BUILT_IN, Sources};
use super::value::IntoScript;
use super::{Host, aliases};
use crate::error::{Error, Kind};

/// Frames past this many are a recursion, and add nothing.
const LONGEST_CHAIN: usize = 12;

impl From<Error> for Box<EvalAltResult> {
    fn from(error: Error) -> Self {
        Box::new(match error.kind {
            // Termination passes through `catch`, so no script can swallow an interrupt.
            Kind::Interrupted => EvalAltResult::ErrorTerminated(Dynamic::UNIT, Position::NONE),
            _ => EvalAltResult::ErrorRuntime(error.into_script(), Position::NONE),
        })
    }
}

impl IntoScript for Error {
    fn into_script(self) -> Dynamic {
        json!(self).into_script()
    }
}

/// The code given to `exit`, if that is what ended the script.
pub fn exit_code(thrown: &EvalAltResult) -> Option<u8> {
    match thrown.unwrap_inner() {
        EvalAltResult::ErrorTerminated(code, _) => code.clone().try_cast(),
        _ => None,
    }
}

/// The innermost error, without its place.
pub fn cause(host: &Host, thrown: &EvalAltResult) -> Error {
    if let Some(code) = exit_code(thrown) {
        return Error::failed(format!("the script exited with code {code}"));
    }
    match thrown.unwrap_inner() {
        EvalAltResult::ErrorTerminated(reason, _) => {
            reason.clone().try_cast().unwrap_or_else(|| Error::new(Kind::Interrupted, "interrupted"))
        }
        EvalAltResult::ErrorRuntime(value, _) => {
            rhai::serde::from_dynamic(value).unwrap_or_else(|_| Error::failed(value.to_string()))
        }
        EvalAltResult::ErrorFunctionNotFound(call, _) => unknown_function(host, &aliases::as_written(call)),
        EvalAltResult::ErrorPropertyNotFound(name, _) => Error::input(format!("the map has no key `{name}`"))
            .hint(format!("for a key that may be absent, write `.get(\"{name}\")`")),
        EvalAltResult::ErrorDataRace(..) => data_race(),
        EvalAltResult::ErrorStackOverflow(_) => Error::input("calls are nested too deep")
            .hint("look for a function that calls itself without end"),
        other => {
            let text = aliases::as_written(&other.to_string());
            Error::input(text.trim_end_matches(&format!(" ({})", other.position())))
        }
    }
}

/// `call` is as Rhai words it: `name (type, type)`.
fn unknown_function(host: &Host, call: &str) -> Error {
    let name = call.split(" (").next().unwrap_or(call);
    let error = Error::input(format!(
        "there is no function {}",
        call.replace("&str | ImmutableString | String", "string")
    ));
    let catalog = host.state::<std::sync::OnceLock<Catalog>>();
    let primitives: &[_] = catalog.get().map_or(&[], |catalog| &catalog.primitives);
    let overloads = signatures(primitives, name);
    if overloads.is_empty() {
        return error.suggest(name, primitives.iter().map(|primitive| primitive.name()));
    }
    error.hint(usage(&overloads))
}

pub fn data_race() -> Error {
    Error::input("a closure uses the very variable whose method it was passed to")
        .hint("start the chain with a function call: keys(m).map(|key| m[key])")
}

/// The ways to call `name`: the primitives' and then Rhai's own.
pub fn signatures(primitives: &[Arc<Primitive>], name: &str) -> Vec<String> {
    let ours = primitives.iter().filter(|primitive| primitive.name() == name);
    let rhais = rhai_functions(name).into_iter().map(|(_, signature)| signature);
    ours.map(|primitive| primitive.signature.to_owned()).chain(rhais).collect()
}

/// The argument count and the signature of each of Rhai's own functions of that name.
pub fn rhai_functions(name: &str) -> BTreeSet<(usize, String)> {
    // Our `sleep` replaces Rhai's, and an operator has an overload for each kind of number.
    if name == "sleep" || !name.starts_with(char::is_alphabetic) {
        return BTreeSet::new();
    }
    let describe = |function: FuncInfo| {
        let function = Some(function.metadata).filter(|function| function.name == name)?;
        let parameters: Option<Vec<_>> = function.params_info.iter().map(|text| parameter(text)).collect();
        Some((function.num_params, format!("{name}({})", parameters?.join(", "))))
    };
    Engine::new().collect_fn_metadata(None, describe, true).into_iter().collect()
}

/// A Rust parameter in a script's words. `None` for a kind of number that no script holds.
fn parameter(text: &str) -> Option<String> {
    let (name, rust) = text.split_once(':').unwrap_or(("_", text));
    let kind = match rust.rsplit([' ', '&', ':']).next()? {
        "str" | "String" | "ImmutableString" => "string",
        "INT" | "i64" => "integer",
        "FLOAT" | "f64" => "float",
        "FnPtr" => "closure",
        "Dynamic" => "any",
        "i8" | "i16" | "i32" | "i128" | "u8" | "u16" | "u32" | "u64" | "u128" | "f32" => return None,
        other => other,
    };
    Some(format!("{name}: {}", kind.to_lowercase()))
}

pub fn usage(signatures: &[String]) -> String {
    format!("call it as {}", signatures.join(if signatures.len() > 2 { "\n  or " } else { " or " }))
}

/// The error with the line that threw it and the calls that led there. `entry` names the outermost source.
pub fn explain(host: &Host, thrown: &EvalAltResult, entry: &str) -> Error {
    let error = cause(host, thrown);
    if error.kind == Kind::Interrupted || error.verdict {
        return error;
    }
    let mut frames = vec![(entry, thrown.position())];
    let mut current = thrown;
    while let EvalAltResult::ErrorInFunctionCall(_, source, inner, _)
    | EvalAltResult::ErrorInModule(source, inner, _) = current
    {
        frames.push((source, inner.position()));
        current = inner;
    }
    frames.retain(|(source, position)| !source.is_empty() && !position.is_none());
    // A bad flag or spec is mended there, so a tour of llmd's own scripts would only hide the message.
    let is_refusal = matches!(error.kind, Kind::Input | Kind::UnknownKey)
        && matches!(thrown.unwrap_inner(), EvalAltResult::ErrorRuntime(..));
    if is_refusal
        && frames.iter().all(|(source, _)| source.starts_with(BUILT_IN))
        && !tracing::event_enabled!(Level::DEBUG)
    {
        return error;
    }
    frames.reverse();
    frames.dedup_by_key(|(source, position)| (*source, position.line()));

    let excerpt =
        frames.first().and_then(|&(source, position)| host.state::<Sources>().excerpt(source, position));
    let callers = frames.iter().skip(1).take(LONGEST_CHAIN);
    let callers =
        callers.map(|(source, at)| format!("  called from {source}:{}", at.line().unwrap_or_default()));
    let lines: Vec<String> = error.detail.iter().cloned().chain(excerpt).chain(callers).collect();
    Error { detail: (!lines.is_empty()).then(|| lines.join("\n")), ..error }
}
