//! Reading the JSON that load tools write. It may hold every prompt and reply, and Python's `NaN` and `Infinity`.

use std::fmt;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

use crate::error::{Context, Kind, Result};

/// With `only`, all that is not under one of those dotted paths is passed over. A path leads through lists.
pub fn read(path: &Path, only: Option<Vec<String>>) -> Result<Value> {
    let action = format!("cannot read {}", path.display());
    let file = DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(File::open(path).context(Kind::Failed, &action)?);
    let mut json = serde_json::Deserializer::from_reader(PythonJson::new(BufReader::new(file)));
    let paths = only.as_ref().map_or(vec![""], |paths| paths.iter().map(String::as_str).collect());
    Only(&paths)
        .deserialize(&mut json)
        .and_then(|value| json.end().map(|()| value))
        .context(Kind::Failed, &action)
}

/// The rest of each path. An empty one takes all.
struct Only<'a>(&'a [&'a str]);

impl<'de> DeserializeSeed<'de> for Only<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<Value, D::Error> {
        if self.0.contains(&"") { Value::deserialize(json) } else { json.deserialize_any(self) }
    }
}

impl<'de> Visitor<'de> for Only<'_> {
    type Value = Value;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "a map or a list that leads to {}", self.0.join(", "))
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| items.next_element_seed(Only(self.0)).transpose()).collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let mut kept = Map::new();
        while let Some(key) = entries.next_key::<String>()? {
            let steps = self.0.iter().map(|path| path.split_once('.').unwrap_or((path, "")));
            let inside: Vec<&str> = steps.filter(|(step, _)| *step == key).map(|(_, rest)| rest).collect();
            if inside.is_empty() {
                entries.next_value::<IgnoredAny>()?;
            } else {
                kept.insert(key, entries.next_value_seed(Only(&inside))?);
            }
        }
        Ok(kept.into())
    }
}

/// Gives null for the numbers that JSON does not have.
struct PythonJson<R> {
    source: R,
    in_string: bool,
    escaped: bool,
    pending: &'static [u8],
}

impl<R: BufRead> PythonJson<R> {
    fn new(source: R) -> Self {
        Self { source, in_string: false, escaped: false, pending: b"" }
    }

    fn peek(&mut self) -> io::Result<Option<u8>> {
        Ok(self.source.fill_buf()?.first().copied())
    }

    fn null_for(&mut self, rest_of_word: &[u8]) -> io::Result<()> {
        for letter in rest_of_word {
            if self.peek()? != Some(*letter) {
                return Err(io::Error::new(io::ErrorKind::InvalidData, "a word stands outside quotes"));
            }
            self.source.consume(1);
        }
        self.pending = b"null";
        Ok(())
    }
}

/// Gives a byte at a time, which is how serde_json asks.
impl<R: BufRead> Read for PythonJson<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if !self.pending.is_empty() || buffer.is_empty() {
            return self.pending.read(buffer);
        }
        let Some(byte) = self.peek()? else { return Ok(0) };
        self.source.consume(1);
        let is_escaped = std::mem::take(&mut self.escaped);
        match (self.in_string, byte) {
            (true, b'\\') => self.escaped = !is_escaped,
            (_, b'"') if !is_escaped => self.in_string = !self.in_string,
            (false, b'N') => self.null_for(b"aN")?,
            (false, b'I') => self.null_for(b"nfinity")?,
            (false, b'-') if self.peek()? == Some(b'I') => self.null_for(b"Infinity")?,
            _ => {}
        }
        if self.pending.is_empty() { [byte].as_slice().read(buffer) } else { self.pending.read(buffer) }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn numbers_that_are_not_finite_become_null_and_text_is_left_alone() {
        let read = |text: &str| serde_json::from_reader::<_, Value>(PythonJson::new(text.as_bytes())).ok();
        let text = r#"[NaN, -Infinity, -1, "a \" NaN \\", Infinity]"#;
        assert_eq!(read(text), Some(json!([null, null, -1, "a \" NaN \\", null])));
        assert_eq!(read("[None]"), None);
    }
}
