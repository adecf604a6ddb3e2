//! The functions that a plug-in must have. Those that it may have are in `stdlib/internal/defaults`.

use std::path::Path;

use super::file::{File, Function};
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

/// A function that only a default calls, and the functions that together take that default's place.
const CALLED_BY_DEFAULTS: [(&str, &str, &[&str]); 6] = [
    ("methods", "prerequisites(stack)", &["preflight(stack)"]),
    ("methods", "preflight(stack, servers)", &["preflight(stack)"]),
    ("methods", "prepare(stack)", &["standup(stack)"]),
    ("methods", "standup(stack, servers)", &["standup(stack)"]),
    ("harnesses", "tool(stack, setting)", &["pack(stack, endpoint, folder)", "run(stack, endpoint, dir)"]),
    ("harnesses", "read(folder)", &["summarise(stack, shards, dir)", "run(stack, endpoint, dir)"]),
];

fn name_of(signature: &str) -> &str {
    signature.split('(').next().unwrap_or_default()
}

/// The nearest public function of that name.
fn named<'a>(layers: &[&'a File], name: &str) -> Option<&'a Function> {
    public(layers).find(|function| function.name == name)
}

fn defines(layers: &[&File], signature: &str) -> bool {
    public(layers).any(|function| function.is(name_of(signature), signature.split(',').count()))
}

fn public<'a>(layers: &[&'a File]) -> impl Iterator<Item = &'a Function> {
    layers.iter().flat_map(|layer| &layer.functions).filter(|function| !function.is_private)
}

fn is_off_a_cluster(layers: &[&File]) -> bool {
    named(layers, "on_cluster").is_some_and(|own| own.constant == Some(false))
}

fn kind_of(name: &str) -> Option<&'static str> {
    kind_at(library::place_of(name)?.0)
}

/// By a path inside the library, as in `methods/local.rhai`.
pub fn kind_at(file: &str) -> Option<&'static str> {
    KINDS.into_iter().find(|kind| Path::new(file).parent() == Some(Path::new(kind)))
}

pub fn is_plug_in(name: &str) -> bool {
    kind_of(name).is_some()
}

/// Whether llmd calls this function of a plug-in, though it has no default.
pub fn names(file: &str, function: &Function) -> bool {
    let required = ["endpoint", "container", "start", "pending", "wait", "collect", "discard"];
    is_plug_in(file) && required.contains(&function.name.as_str())
}

/// `layers` are the file and those under it, but for the defaults.
pub fn breach(file: &str, layers: &[&File]) -> Option<Error> {
    let kind = kind_of(file)?;
    let needs: Vec<Need> = match kind {
        "methods" if is_off_a_cluster(layers) => [OF_A_METHOD, OFF_A_CLUSTER].concat(),
        "methods" => OF_A_METHOD.into(),
        "engines" => vec![&["container(stack, role)"]],
        // One that has no tool sends the load in a way of its own.
        "harnesses" => match named(layers, "in_job").map(|own| own.constant) {
            _ if named(layers, "tool").is_some() => OF_A_TOOL.into(),
            Some(Some(true)) => IN_A_JOB.into(),
            Some(Some(false)) => OUTSIDE_A_JOB.into(),
            _ if named(layers, "run").or(named(layers, "commands")).is_some() => Vec::new(),
            _ => OF_A_TOOL.into(),
        },
        "runners" => OF_A_RUNNER.into(),
        _ => vec![&["count(task)"], &["next(task, trials)"]],
    };
    let missing: Vec<&str> = needs
        .into_iter()
        .filter(|need| !need.iter().any(|signature| defines(layers, signature)))
        .map(|need| need[0])
        .collect();
    (!missing.is_empty()).then(|| {
        Error::input(format!("{file} lacks {}", missing.join(", ")))
            .hint("the pages in docs/plug-ins describe each function")
    })
}

/// The functions of the first of the `layers` that llmd would never call, or whose result it would not deploy.
pub fn idle(file: &str, layers: &[&File]) -> Vec<Error> {
    let (Some(kind), Some((own, below))) = (kind_of(file), layers.split_at_checked(1)) else {
        return Vec::new();
    };
    let mut found = Vec::new();
    for (_, signature, rivals) in CALLED_BY_DEFAULTS.iter().filter(|(of, ..)| *of == kind) {
        let is_used = layers.iter().any(|layer| layer.calls(name_of(signature)));
        if defines(own, signature) && !is_used && rivals.iter().all(|rival| defines(layers, rival)) {
            let rivals = rivals.join(" and ");
            let error =
                Error::input(format!("{file}: {signature} would never run, since the module has {rivals}"));
            found.push(error.hint("call it from there, or remove it"));
        }
    }

    let has = |layers: &[&File], name: &str| named(layers, name).is_some();
    if kind == "methods" && !is_off_a_cluster(layers) && has(own, "plan") && !has(own, "standup") {
        let shown_only = |hint: &str| {
            Error::input(format!("{file}: its `plan` would be shown, but not deployed")).hint(hint)
        };
        let with_servers = OF_A_METHOD[0][1];
        if has(below, "standup") && !below.iter().any(|layer| layer.calls("plan")) {
            found.push(shown_only("this method's `standup` does not call `plan`, so replace that too"));
        } else if !defines(own, with_servers) && defines(below, with_servers) {
            found.push(shown_only(&format!("write it as {with_servers}")));
        }
    }
    found
}
