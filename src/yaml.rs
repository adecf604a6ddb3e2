//! The only module that knows the YAML library.

use serde::Serialize;
use serde_json::Value;

use crate::error::{Context, Kind, Result};

/// Reads one document as a spec or profile. `origin` names it in errors.
pub fn parse(text: &str, origin: &str) -> Result<Value> {
    serde_saphyr::from_str(text).context(Kind::Input, origin)
}

/// Reads every document as kubectl would.
pub fn parse_manifests(text: &str, origin: &str) -> Result<Vec<Value>> {
    serde_saphyr::from_multiple(text).context(Kind::Input, origin)
}

/// Writes one document, quoting every string that a YAML 1.1 reader would take for something else.
pub fn to_string(value: &impl Serialize) -> Result<String> {
    serde_saphyr::to_string(value).context(Kind::Failed, "cannot write YAML")
}
