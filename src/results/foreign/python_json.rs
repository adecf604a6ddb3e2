//! Python writes `NaN`, `Infinity` and `-Infinity` into JSON, which has no such numbers. They are read as null.

use std::io::{self, BufRead, Read};

pub struct PythonJson<R> {
    source: R,
    in_string: bool,
    escaped: bool,
    pending: &'static [u8],
}

impl<R: BufRead> PythonJson<R> {
    pub fn new(source: R) -> Self {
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
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn numbers_that_are_not_finite_become_null_and_text_is_left_alone() {
        let read = |text: &str| serde_json::from_reader::<_, Value>(PythonJson::new(text.as_bytes())).ok();
        let text = r#"[NaN, -Infinity, -1, "a \" NaN \\", Infinity]"#;
        assert_eq!(read(text), Some(json!([null, null, -1, "a \" NaN \\", null])));
        assert_eq!(read("[None]"), None);
    }
}
