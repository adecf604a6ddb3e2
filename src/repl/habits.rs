//! What people type at any prompt, put into Rhai.

use std::borrow::Cow;

use crate::error::Error;

/// `help`, `help NAME`, `help(NAME)`, `exit` and `quit` as calls. Any other entry stays as it is.
pub fn as_code(entry: &str) -> Cow<'_, str> {
    let is_name =
        |word: &&str| !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || "_.:/-".contains(c));
    match entry.trim() {
        "help" => "help()".into(),
        "exit" | "quit" | "quit()" => "exit()".into(),
        line => {
            let bracketed = line.strip_prefix("help(").and_then(|rest| rest.strip_suffix(')'));
            let name = bracketed.or(line.strip_prefix("help ")).map(str::trim).filter(is_name);
            name.map_or(entry.into(), |name| format!("help(\"{name}\")").into())
        }
    }
}

/// Each of kubectl's verbs, with the function whose help is the place to start.
const VERBS: [(&str, &str); 11] = [
    ("apply", "k.apply"),
    ("delete", "k.delete"),
    ("describe", "k.why"),
    ("events", "k.events"),
    ("exec", "pod.exec"),
    ("get", "k.list"),
    ("logs", "logs"),
    ("patch", "k.patch"),
    ("port-forward", "k.forward"),
    ("scale", "k.patch"),
    ("top", "top"),
];

/// For a line that reads as kubectl's, what to write in its place. That is shown and never run.
pub fn pointer(entry: &str) -> Option<Error> {
    let mut words: Vec<_> =
        entry.split_whitespace().skip_while(|word| ["kubectl", "k", "oc"].contains(word)).collect();
    let namespace =
        words.windows(2).position(|pair| pair[0] == "-n").and_then(|at| words.drain(at..at + 2).next_back());
    let k = namespace.map_or("k".into(), |name| format!("connect(#{{ namespace: {name:?} }})"));
    let (_, function) = VERBS.iter().find(|(verb, _)| words.first() == Some(verb))?;
    let hint = same_call(&words).map_or(format!("see `help {function}`"), |call| format!("write {k}.{call}"));
    Some(Error::input("llmd takes Rhai here, not kubectl's words").hint(hint))
}

/// Only where the call does exactly the same.
fn same_call(words: &[&str]) -> Option<String> {
    let is_name = |word: &str| word != "all" && !word.starts_with('-') && !word.contains([',', '/']);
    let target = |parts: &[&str]| {
        let target = parts.join("/");
        target
            .split_once('/')
            .filter(|(kind, name)| is_name(kind) && is_name(name))
            .map(|_| format!("{target:?}"))
    };
    Some(match *words {
        ["get", kind] if is_name(kind) => format!("list({kind:?})"),
        ["get", kind, "-l", selector] if is_name(kind) => format!("list({kind:?}, {selector:?})"),
        ["get", kind, "-A"] if is_name(kind) => format!(r#"list({kind:?}, "", #{{ all_namespaces: true }})"#),
        ["get", ref parts @ ..] => format!("get({})", target(parts)?),
        ["describe", ref parts @ ..] => format!("why({})", target(parts)?),
        ["delete", ref parts @ ..] => format!("delete({})", target(parts)?),
        ["events"] => r#"list("events")"#.into(),
        ["logs", pod] if is_name(pod) => format!("pod({pod:?}).logs()"),
        ["exec", pod, "--", ref command @ ..] if is_name(pod) && !command.concat().contains(['"', '\'']) => {
            format!("pod({pod:?}).exec({command:?})")
        }
        _ => return None,
    })
}
