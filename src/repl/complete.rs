//! Tab: works out from the text before the cursor what is being named. It never runs that text.

use std::collections::BTreeSet;

use crate::script::Session;

/// Where the word starts, and what may replace it.
pub type Candidates = (usize, Vec<String>);

const KINDS: [&str; 11] = [
    "configmap",
    "daemonset",
    "deploy",
    "job",
    "namespace",
    "node",
    "pod",
    "pvc",
    "secret",
    "statefulset",
    "svc",
];

pub fn candidates(session: &Session, line: &str) -> Candidates {
    let (word, names) = match open_string(line) {
        Some(quote) => in_string(session, &line[..quote], &line[quote + 1..]),
        None => in_code(session, line),
    };
    let matching: BTreeSet<String> = names.into_iter().filter(|name| name.starts_with(word)).collect();
    (line.len() - word.len(), matching.into_iter().collect())
}

fn in_code<'a>(session: &Session, line: &'a str) -> (&'a str, Vec<String>) {
    let word = tail(line, "");
    let before = &line[..line.len() - word.len()];
    let names = if let Some(module) = before.strip_suffix("::") {
        session.names_in_module(tail(module, ""))
    } else if let Some(receiver) = before.strip_suffix('.') {
        session.members(tail(receiver, ".[]"))
    } else {
        session.global_names()
    };
    (word, names)
}

fn in_string<'a>(session: &Session, before: &str, text: &'a str) -> (&'a str, Vec<String>) {
    let call = before.trim_end().strip_suffix('(').map_or("", |call| tail(call, ".[]"));
    let kinds = |ending: &str| KINDS.map(|kind| format!("{kind}{ending}")).into();
    match (call.rsplit_once('.'), text.split_once('/')) {
        (None, _) if call == "help" => {
            (text, session.global_names().iter().map(|name| name.trim_end_matches('(').into()).collect())
        }
        (Some((k, kind @ ("pod" | "secret"))), None) => (text, session.live_names(k, kind)),
        (Some((_, "list" | "serves")), None) => (text, kinds("")),
        (Some((k, _)), Some((kind, name))) if !kind.is_empty() => (name, session.live_names(k, kind)),
        (Some((_, method)), None) if takes_target(method) => (text, kinds("/")),
        _ => (text, Vec::new()),
    }
}

fn takes_target(method: &str) -> bool {
    ["get", "find", "patch", "delete", "events", "http", "forward"].contains(&method)
        || (method.starts_with("wait_") && method != "wait_pods")
}

/// The end of `text` that is made of a name's characters and those in `also`.
fn tail<'a>(text: &'a str, also: &str) -> &'a str {
    &text[text.trim_end_matches(|c: char| c.is_alphanumeric() || c == '_' || also.contains(c)).len()..]
}

/// Where the string that `line` ends inside was opened.
fn open_string(line: &str) -> Option<usize> {
    let (mut open, mut characters) = (None, line.char_indices());
    while let Some((index, character)) = characters.next() {
        match character {
            '\\' => drop(characters.next()),
            '"' => open = open.xor(Some(index)),
            _ => {}
        }
    }
    open
}
