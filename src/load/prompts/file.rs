//! Reads a data file that may be too large to hold, and knows which line it has come to.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::path::Path;

use flate2::bufread::MultiGzDecoder;
use serde::de::DeserializeOwned;

use crate::error::{Context, Error, Kind, Result};

/// A longer line is handed over in pieces.
const PIECE_BYTES: usize = 64 << 10;
const MAX_OBJECT_BYTES: u64 = 16 << 20;
const GZIP: &[u8] = b"\x1f\x8b";
const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";
const NOT_READ: &[(&[u8], &str)] = &[
    (b"\xff\xfe", "UTF-16"),
    (b"\xfe\xff", "UTF-16"),
    (b"PK\x03\x04", "a zip archive or a spreadsheet"),
    (b"PAR1", "Parquet"),
    (b"\x28\xb5\x2f\xfd", "compressed with zstd"),
    (b"\xfd7zXZ", "compressed with xz"),
    (b"version https://git-lfs", "a Git LFS pointer"),
];

/// Hands over one line at a time, each ending in `\n` however it ended in the file.
pub struct Lines {
    source: Box<dyn BufRead + Send>,
    piece: Cursor<Vec<u8>>,
    after_return: bool,
    /// Of the line being read, from 1.
    pub number: u64,
    /// A read has met the end of the file.
    pub ended: bool,
}

pub fn open(path: &Path) -> Result<Lines> {
    let action = format!("cannot read {}", path.display());
    let mut source: Box<dyn BufRead + Send> =
        Box::new(BufReader::new(File::open(path).context(Kind::Input, &action)?));
    if source.fill_buf().context(Kind::Input, &action)?.starts_with(GZIP) {
        source = Box::new(BufReader::new(MultiGzDecoder::new(source)));
    }
    let start = source.fill_buf().context(Kind::Input, &action)?;
    if let Some((_, kind)) = NOT_READ.iter().find(|(magic, _)| start.starts_with(magic)) {
        return Err(Error::input(format!("{action}: it is {kind}"))
            .hint("give the data as UTF-8 text, plain or gzipped"));
    }
    if start.starts_with(BYTE_ORDER_MARK) {
        source.consume(BYTE_ORDER_MARK.len());
    }
    Ok(Lines { source, piece: Cursor::default(), after_return: false, number: 0, ended: false })
}

/// A comment, or the fence of a code block that the data was copied with.
pub fn is_remark(line: &[u8]) -> bool {
    [&b"#"[..], b"//", b"```"].iter().any(|mark| line.starts_with(mark))
}

impl Lines {
    /// What is left of the current line, or nothing at the end of the file.
    pub fn peek(&mut self) -> Result<&[u8]> {
        self.fill_buf().context(Kind::Input, "cannot read it")
    }

    pub fn skip_line(&mut self) -> Result<()> {
        self.skip_until(b'\n').map(drop).context(Kind::Input, "cannot read it")
    }

    /// Steps over what stands between objects, which makes a JSON array and JSON Lines the same.
    /// Returns whether anything follows.
    pub fn seek_object(&mut self) -> Result<bool> {
        loop {
            match self.peek()? {
                [] => return Ok(false),
                [b'[' | b']' | b',' | b' ' | b'\t' | b'\n', ..] => self.consume(1),
                line if is_remark(line) => self.skip_line()?,
                _ => return Ok(true),
            }
        }
    }

    pub fn object<T: DeserializeOwned>(&mut self) -> Result<T> {
        self.object_within(MAX_OBJECT_BYTES)
    }

    pub fn object_within<T: DeserializeOwned>(&mut self, bytes: u64) -> Result<T> {
        let mut limited = self.take(bytes);
        match T::deserialize(&mut serde_json::Deserializer::from_reader(&mut limited)) {
            Ok(object) => Ok(object),
            Err(_) if limited.limit() == 0 => {
                Err(Error::input(format!("it is over the limit of {} MiB", bytes >> 20)))
            }
            Err(error) if error.is_io() => {
                Err(Error::input(format!("cannot read it: {}", io::Error::from(error))))
            }
            Err(error) => {
                // Its position counts from the start of the object, and would mislead.
                let said = error.to_string();
                let cause = said.rsplit_once(" at line ").map_or(said.as_str(), |(cause, _)| cause);
                Err(Error::input(if error.is_data() && !cause.contains("expected a map") {
                    cause.into()
                } else {
                    format!("not a JSON object: {cause}")
                }))
            }
        }
    }

    fn next_piece(&mut self) -> io::Result<()> {
        self.piece.set_position(0);
        let piece = self.piece.get_mut();
        let opens_line = piece.last().is_none_or(|last| *last == b'\n');
        piece.clear();
        while piece.len() < PIECE_BYTES && piece.last() != Some(&b'\n') {
            let bytes = self.source.fill_buf()?;
            let used = match (bytes, std::mem::take(&mut self.after_return)) {
                ([], _) if opens_line && piece.is_empty() => {
                    self.ended = true;
                    return Ok(());
                }
                ([b'\n', ..], true) => 1,
                _ => {
                    let end = memchr::memchr2(b'\n', b'\r', bytes);
                    piece.extend_from_slice(&bytes[..end.unwrap_or(bytes.len())]);
                    piece.extend((end.is_some() || bytes.is_empty()).then_some(b'\n'));
                    self.after_return = end.is_some_and(|end| bytes[end] == b'\r');
                    end.map_or(bytes.len(), |end| end + 1)
                }
            };
            self.source.consume(used);
        }
        self.number += u64::from(opens_line);
        Ok(())
    }
}

impl BufRead for Lines {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.piece.fill_buf()?.is_empty() {
            self.next_piece()?;
        }
        self.piece.fill_buf()
    }

    fn consume(&mut self, amount: usize) {
        self.piece.consume(amount);
    }
}

impl Read for Lines {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.fill_buf()?;
        self.piece.read(buffer)
    }
}
