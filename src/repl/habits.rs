//! What people type at any prompt, put into Rhai.

use std::borrow::Cow;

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
