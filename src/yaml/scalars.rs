//! Where YAML's reading of a value is not what its author meant.

use serde_json::Value;
use serde_saphyr::Location;

use super::node::{Node, Placed, bytes};

/// A number or a boolean, as it stands in a document.
pub struct Scalar<'a> {
    /// The keys that lead to it, joined by dots. Places in lists are left out.
    pub path: &'a str,
    pub spelling: &'a str,
    pub value: &'a Value,
}

impl Scalar<'_> {
    /// Whether it would print otherwise than it was typed, as `3.10`, `0022`, `1234e5` and `True` would.
    pub fn is_respelt(&self) -> bool {
        let printed = self.value.to_string();
        printed != self.spelling
    }

    /// Whether reading it as YAML does would change something that is text in any file.
    pub fn would_be_garbled(&self) -> bool {
        let keys: Vec<&str> = self.path.split('.').filter(|key| key.parse::<usize>().is_err()).collect();
        let holds_labels = |key: &&str| {
            ["labels", "annotations", "nodeselector"].iter().any(|end| key.to_lowercase().ends_with(end))
        };
        let is_text = match keys[..] {
            [.., list, "value"] if list.ends_with("EnvVars") || matches!(list, "env" | "tolerations") => true,
            [.., "extraFlags", _] => !self.value.is_boolean(),
            [.., "env" | "headers", _] => true,
            [.., "args" | "command" | "additionalFlags"] => true,
            [.., "name" | "tag" | "revision" | "version" | "model_name" | "api_key"] => {
                return self.is_respelt() || self.value.is_f64();
            }
            // Only a file's mode is meant in octal.
            [.., key] if is_zero_padded(self.spelling) => !key.to_lowercase().ends_with("mode"),
            _ => keys.iter().any(holds_labels),
        };
        is_text && self.is_respelt()
    }
}

fn is_whole(spelling: &str) -> bool {
    !spelling.is_empty() && spelling.bytes().all(|byte| byte.is_ascii_digit())
}

fn is_zero_padded(spelling: &str) -> bool {
    is_whole(spelling) && spelling.len() > 1 && spelling.starts_with('0')
}

/// The first of two items that look like one number with a comma in it: `[512, 1,024]`, `[0,85, 0,9]`.
/// A list with no space after any comma, as `[128,256]`, is taken at its word unless a zero gives it away.
pub fn split_number<'a>(items: &'a [Placed], text: &str) -> Option<&'a [Placed]> {
    let spelling = |item| text.get(bytes(item)).unwrap_or_default();
    let is_joined = |pair: &&[Placed]| {
        pair.iter().all(|item| matches!(item.value, Node::Scalar(Value::Number(_))))
            && text.get(bytes(&pair[0]).end..bytes(&pair[1]).start) == Some(",")
    };
    let joined: Vec<_> = items.windows(2).filter(is_joined).collect();
    let is_spaced = |pair: &[Placed]| text.get(bytes(&pair[0]).end..bytes(&pair[1]).start) == Some(", ");
    let has_spaces = items.windows(2).any(is_spaced);
    let all_in_pairs = joined.len() * 2 == items.len();
    joined.into_iter().find(|pair| {
        let (left, right) = (spelling(&pair[0]), spelling(&pair[1]));
        let is_thousands = left.len() <= 3 && right.len() == 3;
        let is_likely = has_spaces && (is_thousands || left == "0" || all_in_pairs);
        is_whole(left) && is_whole(right) && (is_likely || is_zero_padded(right))
    })
}

/// The place and text of a value such as `0,1` between braces, whose second half YAML takes for a key.
pub fn split_value(entries: &[(String, Placed)], text: &str) -> Option<(Location, String)> {
    entries.iter().zip(entries.iter().skip(1)).find_map(|((_, left), (key, right))| {
        let written = format!("{},{key}", text.get(bytes(left))?);
        let is_cut = is_whole(key) && matches!(right.value, Node::Scalar(Value::Null));
        (is_cut && text[bytes(left).start..].starts_with(&written)).then_some((left.defined, written))
    })
}

/// As a word processor or a chat makes of plain ones.
pub fn has_curly_quotes(spelling: &str) -> bool {
    spelling.starts_with(['“', '‘']) && spelling.ends_with(['”', '’']) && !spelling.contains('\n')
}
