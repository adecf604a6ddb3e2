//! Where the body of an HTTP/1.1 reply ends, and which of the bytes on the wire are its own.

use std::io;

use httparse::Status;

const MAX_LINE_BYTES: usize = 16 << 10;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Expecting {
    Bytes(u64),
    BytesUntilClose,
    ChunkSize,
    Chunk(u64),
    ChunkEnd,
    Trailer,
    #[default]
    Nothing,
}

#[derive(Default)]
pub struct Framing {
    pub expecting: Expecting,
    /// The start of a line that a read has cut.
    line: Vec<u8>,
}

impl Framing {
    /// Hands over the body's pieces, and returns how many bytes came after its end.
    pub fn decode(&mut self, mut bytes: &[u8], sink: &mut impl FnMut(&[u8])) -> io::Result<usize> {
        use Expecting::*;
        while !bytes.is_empty() && self.expecting != Nothing {
            let mut take = |most: u64| {
                let piece;
                (piece, bytes) = bytes.split_at(most.min(bytes.len() as u64) as usize);
                sink(piece);
                Some(most - piece.len() as u64).filter(|left| *left > 0)
            };
            self.expecting = match self.expecting {
                Bytes(left) => take(left).map_or(Nothing, Bytes),
                Chunk(left) => take(left).map_or(ChunkEnd, Chunk),
                BytesUntilClose => take(u64::MAX).map_or(Nothing, |_| BytesUntilClose),
                _ => self.after_line(&mut bytes)?,
            };
        }
        Ok(bytes.len())
    }

    fn after_line(&mut self, bytes: &mut &[u8]) -> io::Result<Expecting> {
        let broken = || io::Error::new(io::ErrorKind::InvalidData, "the reply's chunks are malformed");
        let Some(end) = bytes.iter().position(|byte| *byte == b'\n') else {
            self.line.extend_from_slice(std::mem::take(bytes));
            return if self.line.len() > MAX_LINE_BYTES { Err(broken()) } else { Ok(self.expecting) };
        };
        let mut line;
        (line, *bytes) = bytes.split_at(end + 1);
        if !self.line.is_empty() {
            self.line.extend_from_slice(line);
            line = &self.line;
        }
        let next = match (self.expecting, line) {
            (Expecting::ChunkEnd, b"\r\n") => Expecting::ChunkSize,
            (Expecting::Trailer, b"\r\n") => Expecting::Nothing,
            (Expecting::Trailer, _) => Expecting::Trailer,
            (Expecting::ChunkSize, [first, ..]) if first.is_ascii_hexdigit() => {
                match httparse::parse_chunk_size(line) {
                    Ok(Status::Complete((_, 0))) => Expecting::Trailer,
                    Ok(Status::Complete((_, size))) => Expecting::Chunk(size),
                    _ => return Err(broken()),
                }
            }
            _ => return Err(broken()),
        };
        self.line.clear();
        Ok(next)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decoded(wire: &[u8], read: usize) -> io::Result<(Vec<u8>, usize, Expecting)> {
        let (mut framing, mut body) =
            (Framing { expecting: Expecting::ChunkSize, ..Framing::default() }, Vec::new());
        let surplus =
            wire.chunks(read).map(|bytes| framing.decode(bytes, &mut |piece| body.extend_from_slice(piece)));
        let surplus = surplus.sum::<io::Result<usize>>()?;
        Ok((body, surplus, framing.expecting))
    }

    #[test]
    fn chunks_are_read_wherever_the_reads_cut_them() {
        let wire = b"3\r\na\r\n\r\nA;name=value\r\n0123456789\r\n0\r\nTrailer: x\r\n\r\nmore";
        for read in 1..=wire.len() {
            assert_eq!(decoded(wire, read).unwrap(), (b"a\r\n0123456789".to_vec(), 4, Expecting::Nothing));
        }
        for wire in ["\r\n", "x\r\n", "1\r\nab\r\n", "1\na\r\n", "11111111111111111\r\n", &"1".repeat(20_000)]
        {
            assert!(decoded(wire.as_bytes(), 7).is_err(), "{wire:?}");
        }
    }
}
