//! The only module that knows the YAML library.

mod node;
mod scalars;
mod spaces;

use serde::Serialize;
use serde_json::Value;
use serde_saphyr::{DuplicateKeyPolicy, Location, NonFiniteFloatPolicy, Options, UserMessageFormatter};

use self::node::{Node, Placed};
pub use self::scalars::Scalar;
use crate::error::{Context, Error, Kind, Result};

/// How many values aliases may copy. Real files copy hundreds; an alias bomb, billions.
const MAX_ALIASED_EVENTS: usize = 50_000;

/// Reads one document as a spec or profile, in which `no` and `on` are text. `origin` names it in errors.
pub fn parse(text: &str, origin: &str) -> Result<Value> {
    parse_at("", text, origin, &|_| false)
}

/// The same for a document that stands at the dotted `path`. A scalar that `is_text` stays as it was typed.
pub fn parse_at(path: &str, text: &str, origin: &str, is_text: &dyn Fn(&Scalar) -> bool) -> Result<Value> {
    let text = &spaces::mended(text);
    let is_text = &|scalar: &Scalar| scalar.would_be_garbled() || is_text(scalar);
    let reader = Reader { text, dialect: Dialect::Spec, is_text };
    let mut documents = reader.documents(path).map_err(|mistake| mistake.explain(text, origin))?;
    match documents.len() {
        0 | 1 => Ok(documents.pop().unwrap_or_default()),
        count => Err(Error::input(format!("{origin} holds {count} YAML documents, not one"))
            .hint("remove the `---` between them")),
    }
}

/// Reads every document as kubectl and helm would: `yes` is true, the later of two equal keys counts,
/// empty documents are left out, and JSON objects need nothing between them.
pub fn parse_manifests(text: &str, origin: &str) -> Result<Vec<Value>> {
    if text.trim_start().starts_with('{')
        && let Ok(objects) = serde_json::Deserializer::from_str(text).into_iter().collect()
    {
        return Ok(objects);
    }
    let reader = Reader { text, dialect: Dialect::Kubectl, is_text: &|_| false };
    reader.documents("").map_err(|mistake| mistake.explain(text, origin))
}

/// Reads a file of credentials as kubectl would. An error quotes none of it.
pub fn parse_credentials(text: &str, is_text: &dyn Fn(&Scalar) -> bool) -> Result<Vec<Value>> {
    Reader { text, dialect: Dialect::Kubectl, is_text }.documents("").map_err(|mistake| {
        let line = mistake.at.map(|at| format!(" at line {}", at.line())).unwrap_or_default();
        Error::input(format!("it is not valid{line}"))
    })
}

/// Writes one document, quoting every string that a YAML 1.1 reader would take for something else.
pub fn to_string(value: &impl Serialize) -> Result<String> {
    serde_saphyr::to_string(value).context(Kind::Failed, "cannot write YAML")
}

#[derive(Clone, Copy, PartialEq)]
enum Dialect {
    Spec,
    Kubectl,
}

struct Reader<'a> {
    text: &'a str,
    dialect: Dialect,
    is_text: &'a dyn Fn(&Scalar) -> bool,
}

impl Reader<'_> {
    fn documents(mut self, path: &str) -> Result<Vec<Value>, Mistake> {
        // The library's places do not count the mark.
        self.text = self.text.trim_start_matches('\u{feff}');
        let is_spec = self.dialect == Dialect::Spec;
        let options: Options = serde_saphyr::options! {
            strict_booleans: is_spec,
            duplicate_keys: if is_spec { DuplicateKeyPolicy::Error } else { DuplicateKeyPolicy::LastWins },
            // File modes are written 0755.
            legacy_octal_numbers: true,
            non_finite_float_policy: NonFiniteFloatPolicy::PassThrough,
            with_snippet: false,
            alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: MAX_ALIASED_EVENTS },
            // One anchor used many times is ordinary; the limit above is what stops a bomb.
            budget: serde_saphyr::budget! { enforce_alias_anchor_ratio: false },
        };
        let documents: Vec<Placed> =
            serde_saphyr::from_multiple_with_options(self.text, options).map_err(|error| Mistake {
                cause: format!("is not valid YAML: {}", error.render_with_formatter(&UserMessageFormatter)),
                at: error.location(),
            })?;
        let values = documents.into_iter().map(|document| self.value(document, path));
        values.filter(|value| !matches!(value, Ok(Value::Null))).collect()
    }

    fn value(&self, node: Placed, path: &str) -> Result<Value, Mistake> {
        let spelling = self.text.get(node::bytes(&node)).unwrap_or_default();
        match node.value {
            Node::Scalar(value @ (Value::Number(_) | Value::Bool(_))) => {
                let is_text = (self.is_text)(&Scalar { path, spelling, value: &value });
                Ok(if is_text { spelling.into() } else { value })
            }
            Node::Scalar(_) if self.dialect == Dialect::Spec && scalars::has_curly_quotes(spelling) => {
                let line = node.defined.line();
                let cause = format!(
                    "has curly quotes at line {line}, which YAML takes for part of the value; write plain ones"
                );
                Err(Mistake { cause, at: Some(node.defined) })
            }
            Node::Scalar(value) => Ok(value),
            Node::NotFinite => Ok(spelling.into()),
            Node::List(items) => {
                if self.dialect == Dialect::Spec
                    && let Some([left, right]) = scalars::split_number(&items, self.text)
                {
                    return Err(self.split_number(left, right));
                }
                items.into_iter().map(|item| self.value(item, path)).collect()
            }
            Node::Map(entries) => {
                if self.dialect == Dialect::Spec
                    && let Some((at, written)) = scalars::split_value(&entries, self.text)
                {
                    let cause = format!(
                        "has `{written}` at line {}, where the comma ends the value; leave it out of a number, and put text in quotes",
                        at.line()
                    );
                    return Err(Mistake { cause, at: Some(at) });
                }
                let entry = |(key, item): (String, Placed)| {
                    let item = self.value(item, format!("{path}.{key}").trim_start_matches('.'))?;
                    Ok((key, item))
                };
                entries.into_iter().map(entry).collect()
            }
        }
    }

    fn split_number(&self, left: &Placed, right: &Placed) -> Mistake {
        let (written, line) =
            (&self.text[node::bytes(left).start..node::bytes(right).end], left.defined.line());
        let cause = format!(
            "has `{written}` at line {line}, which may be one number or two; \
             write numbers with no comma in them, and a space between items"
        );
        Mistake { cause, at: Some(left.defined) }
    }
}

struct Mistake {
    /// Follows the file's name in a sentence.
    cause: String,
    at: Option<Location>,
}

impl Mistake {
    fn explain(self, text: &str, origin: &str) -> Error {
        let detail = self.at.and_then(|at| excerpt(text, at.line() as usize, at.column() as usize));
        Error { detail, ..Error::input(format!("{origin} {}", self.cause)) }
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
    fn text_stays_as_typed_and_a_number_stays_a_number() {
        let text = "
env: [{name: A, value: &v 3.10}, {name: B, value: 0022}, {name: C, value: 1234e5}, {name: D, value: True}]
args: [--é, *v, 1_000, 12e3456]
podLabels: {app.kubernetes.io/version: 1.20}
standalone.extraEnvVars.0.value: [0x1F]
extraFlags: {revision: 12e4, eager: True, config: {share: 0.50}}
numbers: {rate: *v, defaultMode: 0755, padded: 010, large: 1e3}";
        let expected = json!({
            "env": [{"name": "A", "value": "3.10"}, {"name": "B", "value": "0022"},
                {"name": "C", "value": "1234e5"}, {"name": "D", "value": "True"}],
            "args": ["--é", "3.10", "1_000", "12e3456"],
            "podLabels": {"app.kubernetes.io/version": "1.20"},
            "standalone.extraEnvVars.0.value": ["0x1F"],
            "extraFlags": {"revision": "12e4", "eager": true, "config": {"share": 0.5}},
            "numbers": {"rate": 3.1, "defaultMode": 493, "padded": "010", "large": 1000.0},
        });
        assert_eq!(parse(text, "f").unwrap(), expected);
        assert_eq!(parse(&format!("\u{feff}{text}"), "f").unwrap(), expected);
    }

    #[test]
    fn a_comma_that_may_be_inside_a_number_is_refused() {
        for (list, doubtful) in [
            ("[512, 1,024, 2,048]", "1,024"),
            ("[8,192, 16,384]", "8,192"),
            ("[1,000]", "1,000"),
            ("[512,4,096]", "4,096"),
            ("[0,85, 1]", "0,85"),
            ("[1,5, 2,5]", "1,5"),
        ] {
            let error = parse(&format!("a:\n  b: {list}"), "f").unwrap_err();
            assert!(error.message.contains(&format!("`{doubtful}` at line 2")), "{error}");
        }
        for list in ["[128,256,512]", "[1,2, 4, 8]", "[[1,100], [2,200]]", "[0.5,100, 2]", "[64,128,\n 256]"]
        {
            assert_eq!(parse(list, "f").unwrap(), serde_json::from_str::<Value>(list).unwrap());
        }
    }

    #[test]
    fn a_value_that_a_comma_or_curly_quotes_would_change_is_refused() {
        for (text, cause) in [
            ("{name: DEVICES, value: 0,1}", "`0,1` at line 1"),
            ("{length: 16,384, b: 1}", "`16,384` at line 1"),
            ("a: 1\nb: “x y”", "curly quotes at line 2"),
        ] {
            let error = parse(text, "f").unwrap_err();
            assert!(error.message.contains(cause), "{error}");
        }
        let meant = parse("{1: 2,3: 4, a: '“x”', b: a “x”, tag: 1.1}", "f").unwrap();
        assert_eq!(meant, json!({"1": 2, "3": 4, "a": "“x”", "b": "a “x”", "tag": "1.1"}));
    }

    #[test]
    fn pasted_spaces_are_read_as_spaces_and_meant_ones_are_kept() {
        let read = |text: &str| parse(&text.replace('_', "\u{a0}"), "f").unwrap();
        assert_eq!(
            read("a:\n__b:_x_# c\n__d:\n__-_[1,_2]\n__e: |\n____run_it\n__f: 'y_z'\n_\n"),
            json!({"a": {"b": "x", "d": [[1, 2]], "e": "run it\n", "f": "y\u{a0}z"}})
        );
        assert_eq!(read("a: |\n__one\n__two\n"), json!({"a": "one\ntwo\n"}));
        assert_eq!(read("a: 10_km # b_c"), json!({"a": "10\u{a0}km"}));
        assert_eq!(read("a: Note_:_b"), json!({"a": "Note\u{a0}:\u{a0}b"}));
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
