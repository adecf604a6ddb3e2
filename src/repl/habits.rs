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

/// For a line that reads as kubectl's, the call that does the same. It is shown and never run.
pub fn pointer(entry: &str) -> Option<Error> {
    let mut words = entry.split_whitespace().skip_while(|word| ["kubectl", "k", "oc"].contains(word));
    let (verb, words): (_, Vec<_>) = (words.next()?, words.collect());
    let value_of = |flag: &str| words.windows(2).find(|pair| pair[0] == flag).map(|pair| pair[1]);
    let flags_with_values = ["-n", "-l", "-o", "-c"];
    let is_plain = |(at, word): &(usize, &&str)| {
        !word.starts_with('-') && (*at == 0 || !flags_with_values.contains(&words[at - 1]))
    };
    let plain: Vec<&str> = words.iter().enumerate().filter(is_plain).map(|(_, word)| *word).collect();
    let (first, target) = (plain.first().copied().unwrap_or("NAME"), plain[..plain.len().min(2)].join("/"));
    let (pod, named) = (first.rsplit('/').next()?, if target.contains('/') { &target } else { "KIND/NAME" });
    let k = value_of("-n").map_or("k".into(), |name| format!("connect(#{{ namespace: {name:?} }})"));
    let call = match (verb, value_of("-l")) {
        ("get", _) if target.contains('/') => format!("{k}.get({target:?})"),
        ("get", Some(selector)) => format!("{k}.list({first:?}, {selector:?})"),
        ("get", None) => format!("{k}.list({:?})", plain.first().unwrap_or(&"pods")),
        ("describe", _) => format!("{k}.why({named:?})"),
        ("delete", _) => format!("{k}.delete({named:?})"),
        ("events", _) => format!(r#"{k}.list("events")"#),
        ("logs", _) => format!("{k}.pod({pod:?}).logs()"),
        ("exec", _) => format!("{k}.pod({pod:?}).exec({:?})", plain.get(1..).unwrap_or_default()),
        ("apply", _) => format!("{k}.apply(read_text({first:?}))"),
        ("port-forward", _) => format!(r#"{k}.forward("{first}:PORT").url"#),
        ("top", _) => "top()".into(),
        _ => return None,
    };
    Some(Error::input("this prompt takes Rhai, not kubectl's words").hint(format!("write {call}")))
}
