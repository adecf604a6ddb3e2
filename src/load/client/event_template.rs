//! Knows a token's event by its likeness to the one before, which spares parsing it.

/// An event that was parsed in full, with a hole where the inside of one of its strings was.
#[derive(Default)]
pub struct EventTemplate {
    around: Vec<u8>,
    hole: Option<usize>,
}

impl EventTemplate {
    /// `inside` is a part of `event`.
    pub fn take(&mut self, event: &[u8], inside: &str) {
        let start = inside.as_ptr().addr() - event.as_ptr().addr();
        self.around.clear();
        self.around.extend_from_slice(&event[..start]);
        self.around.extend_from_slice(&event[start + inside.len()..]);
        self.hole = Some(start);
    }

    pub fn clear(&mut self) {
        self.hole = None;
    }

    /// What fills the hole, if `event` is otherwise the same and that is plain text.
    pub fn filling<'a>(&self, event: &'a [u8]) -> Option<&'a str> {
        let (before, after) = self.around.split_at(self.hole?);
        let inside = event.strip_prefix(before)?.strip_suffix(after)?;
        let is_plain = |byte: &u8| !matches!(byte, b'"' | b'\\' | ..b' ');
        str::from_utf8(inside).ok().filter(|_| !inside.is_empty() && inside.iter().all(is_plain))
    }
}
