//! Modules that have moved. An override under the old name would replace nothing.

use std::collections::BTreeMap;
use std::sync::LazyLock;

pub const HINT: &str = "CHANGELOG.md lists what has moved, and docs/reference/stdlib.md what will stay";

static MOVED: LazyLock<BTreeMap<String, String>> =
    LazyLock::new(|| serde_saphyr::from_str(include_str!("moved.yaml")).expect("built in, and tested"));

/// The present name of a module.
pub fn to(old: &str) -> Option<&'static str> {
    MOVED.get(old).map(String::as_str)
}
