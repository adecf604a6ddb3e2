//! The functions that a plug-in must have. Those that it may have are in `stdlib/internal/defaults`.

use std::path::Path;

use super::file::Function;
use crate::error::Error;
use crate::script::library;

pub const KINDS: [&str; 5] = ["methods", "engines", "harnesses", "runners", "strategies"];

/// A function that must be there, or else one of those that can stand in for it.
type Need = &'static [&'static str];

const OF_A_METHOD: [Need; 2] = [&["plan(stack)", "plan(stack, servers)"], &["endpoint(stack)"]];
const OFF_A_CLUSTER: [Need; 2] = [&["standup(stack)"], &["teardown(stack)"]];
const OF_A_TOOL: [Need; 2] = [&["tool(stack, setting)"], &["read(folder)", "summarise(stack, shards, dir)"]];
const IN_A_JOB: [Need; 3] = [
    &["pack(stack, endpoint, folder)"],
    &["commands(stack, pods)"],
    &["summarise(stack, shards, dir)", "read(folder)"],
];
const OUTSIDE_A_JOB: [Need; 1] = [&["run(stack, endpoint, dir)"]];
const OF_A_RUNNER: [Need; 5] = [
    &["start(stack, endpoint, how)"],
    &["pending(stack)"],
    &["wait(load, dir, timeout)"],
    &["collect(load, dir)"],
    &["discard(stack)"],
];

fn kind_of(name: &str) -> Option<&'static str> {
    let folder = Path::new(library::place_of(name)?.0).parent()?;
    KINDS.into_iter().find(|kind| folder == Path::new(kind))
}

pub fn is_plug_in(name: &str) -> bool {
    kind_of(name).is_some()
}

/// Whether llmd calls this function of a plug-in, though it has no default.
pub fn names(file: &str, function: &Function) -> bool {
    let required = ["endpoint", "container", "start", "pending", "wait", "collect", "discard"];
    is_plug_in(file) && required.contains(&function.name.as_str())
}

/// `functions` are the file's own and those that it inherits, but for the defaults.
pub fn breach(file: &str, functions: &[&Function]) -> Option<Error> {
    let kind = kind_of(file)?;
    let is_defined = |signature: &&str| {
        let mut words = signature.split(['(', ',', ')']).filter(|word| !word.is_empty());
        let (name, arity) = (words.next().unwrap_or_default(), words.count());
        functions.iter().any(|function| function.is(name, arity) && !function.is_private)
    };
    let named = |name: &str| functions.iter().find(|function| function.name == name && !function.is_private);
    let needs: Vec<Need> = match kind {
        "methods" if named("on_cluster").is_some_and(|own| own.constant == Some(false)) => {
            [OF_A_METHOD, OFF_A_CLUSTER].concat()
        }
        "methods" => OF_A_METHOD.into(),
        "engines" => vec![&["container(stack, role)"]],
        // One that has no tool sends the load in a way of its own.
        "harnesses" => match named("in_job").map(|own| own.constant) {
            _ if named("tool").is_some() => OF_A_TOOL.into(),
            Some(Some(true)) => IN_A_JOB.into(),
            Some(Some(false)) => OUTSIDE_A_JOB.into(),
            _ if named("run").or(named("commands")).is_some() => Vec::new(),
            _ => OF_A_TOOL.into(),
        },
        "runners" => OF_A_RUNNER.into(),
        _ => vec![&["count(task)"], &["next(task, trials)"]],
    };
    let missing: Vec<&str> =
        needs.into_iter().filter(|need| !need.iter().any(is_defined)).map(|need| need[0]).collect();
    (!missing.is_empty()).then(|| {
        Error::input(format!("{file} lacks {}", missing.join(", ")))
            .hint(format!("docs/extending.md says what {kind} must have"))
    })
}
