//! The only module that knows the YAML library.

use serde::Serialize;
use serde_json::Value;
use serde_saphyr::{DuplicateKeyPolicy, Options, UserMessageFormatter};

use crate::error::{Context, Error, Kind, Result};

/// How many values aliases may copy. Real files copy hundreds; an alias bomb, billions.
const MAX_ALIASED_EVENTS: usize = 50_000;

/// Reads one document as a spec or profile, in which `no` and `on` are text. `origin` names it in errors.
pub fn parse(text: &str, origin: &str) -> Result<Value> {
    let mut documents = documents(text, origin, true, DuplicateKeyPolicy::Error)?;
    match documents.len() {
        0 | 1 => Ok(documents.pop().unwrap_or_default()),
        count => Err(Error::input(format!("{origin} holds {count} YAML documents, not one"))
            .hint("remove the `---` between them")),
    }
}

/// Reads every document as kubectl would: `yes` is true, and empty documents are left out.
pub fn parse_manifests(text: &str, origin: &str) -> Result<Vec<Value>> {
    documents(text, origin, false, DuplicateKeyPolicy::Error)
}

/// Reads a chart's output as helm does: of two equal keys, the later counts.
pub fn parse_rendered(text: &str, origin: &str) -> Result<Vec<Value>> {
    documents(text, origin, false, DuplicateKeyPolicy::LastWins)
}

/// Writes one document, quoting every string that a YAML 1.1 reader would take for something else.
pub fn to_string(value: &impl Serialize) -> Result<String> {
    serde_saphyr::to_string(value).context(Kind::Failed, "cannot write YAML")
}

fn documents(
    text: &str,
    origin: &str,
    strict_booleans: bool,
    repeats: DuplicateKeyPolicy,
) -> Result<Vec<Value>> {
    let options: Options = serde_saphyr::options! {
        strict_booleans: strict_booleans,
        duplicate_keys: repeats,
        // File modes are written 0755.
        legacy_octal_numbers: true,
        with_snippet: false,
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: MAX_ALIASED_EVENTS },
        // One anchor used many times is ordinary; the limit above is what stops a bomb.
        budget: serde_saphyr::budget! { enforce_alias_anchor_ratio: false },
    };
    let documents: Vec<Value> = serde_saphyr::from_multiple_with_options(text, options)
        .map_err(|error| explain(&error, text, origin))?;
    Ok(documents.into_iter().filter(|document| !document.is_null()).collect())
}

fn explain(error: &serde_saphyr::Error, text: &str, origin: &str) -> Error {
    let cause = error.render_with_formatter(&UserMessageFormatter);
    let explained = Error::input(format!("{origin} is not valid YAML: {cause}"));
    match error.location().and_then(|at| excerpt(text, at.line() as usize, at.column() as usize)) {
        Some(excerpt) => explained.detail(excerpt),
        None => explained,
    }
}

/// The line at fault with a mark under the column, unless it may hold a secret that nobody has read yet.
fn excerpt(text: &str, line: usize, column: usize) -> Option<String> {
    const REACH: usize = 60;
    let source = text.lines().nth(line.checked_sub(1)?)?;
    if ["token:", "hf_", "password"].iter().any(|word| source.to_lowercase().contains(word)) {
        return None;
    }
    let skipped = column.saturating_sub(REACH);
    let shown: String = source.chars().skip(skipped).take(2 * REACH).collect();
    let margin = " ".repeat(line.to_string().len());
    Some(format!("{line} | {shown}\n{margin} | {:>width$}", "^", width = column - skipped))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn yes_is_text_in_a_spec_and_true_in_a_manifest() {
        let text = "a: yes\nb: True\nmode: 0755\n";
        assert_eq!(parse(text, "f").unwrap(), json!({"a": "yes", "b": true, "mode": 493}));
        assert_eq!(parse_manifests(text, "f").unwrap(), [json!({"a": true, "b": true, "mode": 493})]);
    }

    #[test]
    fn merge_keys_resolve_through_two_levels_and_explicit_keys_win() {
        let text = "a: &a {gpu: 1, cpu: 1}\nb: &b {<<: *a, cpu: 2}\nc: {memory: 3, <<: *b}\n";
        assert_eq!(parse(text, "f").unwrap()["c"], json!({"gpu": 1, "cpu": 2, "memory": 3}));
    }

    #[test]
    fn empty_documents_are_left_out() {
        assert_eq!(parse_manifests("---\n# note\n---\na: 1\n---\n", "f").unwrap(), [json!({"a": 1})]);
        assert_eq!(parse("# note\n", "f").unwrap(), Value::Null);
        assert!(parse("a: 1\n---\nb: 2\n", "f").unwrap_err().message.contains("2 YAML documents"));
    }

    #[test]
    fn an_error_shows_its_line_but_never_a_token() {
        let error = parse("a: 1\nb: 2\na: 3\n", "f.yaml").unwrap_err();
        assert!(error.message.contains("f.yaml") && error.message.contains("line 3"), "{error}");
        assert_eq!(error.detail.unwrap(), "3 | a: 3\n  | ^");
        let error = parse("token: a\ntoken: canary\n", "f").unwrap_err();
        assert!(!format!("{error:?}").contains("canary"));
    }

    #[test]
    fn an_alias_bomb_is_refused() {
        let mut text = "a0: &a0 [x, x]\n".to_owned();
        for level in 1..40 {
            text += &format!("a{level}: &a{level} [*a{0}, *a{0}]\n", level - 1);
        }
        assert_eq!(parse(&text, "f").unwrap_err().kind, Kind::Input);
    }

    #[test]
    fn doubtful_strings_survive_kubectl() {
        let long = "word ".repeat(40);
        let value = json!({"a": ["on", "y", "0755", "1e3", "12:30", "", "~", "a\n b\n", long]});
        assert_eq!(parse_manifests(&to_string(&value).unwrap(), "f").unwrap(), [value]);
    }
}
