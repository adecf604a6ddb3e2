//! Errors crossing into scripts, and script exceptions turned back into errors with their place.

use rhai::{Dynamic, EvalAltResult, Position};
use serde_json::json;

use super::Host;
use super::primitive::Catalog;
use super::source::Sources;
use super::value::IntoScript;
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
        EvalAltResult::ErrorTerminated(..) => Error::new(Kind::Interrupted, "interrupted"),
        EvalAltResult::ErrorRuntime(value, _) => {
            rhai::serde::from_dynamic(value).unwrap_or_else(|_| Error::failed(value.to_string()))
        }
        EvalAltResult::ErrorFunctionNotFound(call, _) => unknown_function(host, call),
        EvalAltResult::ErrorPropertyNotFound(name, _) => Error::input(format!("the map has no key `{name}`"))
            .hint(format!("for a key that may be absent, write `.get(\"{name}\")`")),
        EvalAltResult::ErrorDataRace(..) => {
            Error::input("a closure uses the very variable whose method it was passed to")
                .hint("start the chain with a function call: keys(m).map(|key| m[key])")
        }
        EvalAltResult::ErrorStackOverflow(_) => Error::input("calls are nested too deep")
            .hint("look for a function that calls itself without end"),
        other => {
            let text = other.to_string();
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
    let primitives = || catalog.get().into_iter().flat_map(|catalog| &catalog.primitives);
    let overloads: Vec<&str> = primitives().filter(|p| p.name() == name).map(|p| p.signature).collect();
    if overloads.is_empty() {
        return error.suggest(name, primitives().map(|primitive| primitive.name()));
    }
    error.hint(format!("call it as {}", overloads.join(" or ")))
}

/// The error with the line that threw it and the calls that led there. `entry` names the outermost source.
pub fn explain(host: &Host, thrown: &EvalAltResult, entry: &str) -> Error {
    let error = cause(host, thrown);
    if error.kind == Kind::Interrupted {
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
