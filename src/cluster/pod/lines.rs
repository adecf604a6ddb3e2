//! Bytes that arrive in pieces: cut into lines, saved with secrets masked, or kept in memory.

use std::borrow::Cow;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use crate::error::{Context, Error, Kind, Result};
use crate::secret;

/// A longer line is handed over in parts.
const LONGEST_LINE: usize = 4 << 20;
const MOST_KEPT: usize = 64 << 20;
const TAIL: usize = 1 << 20;

#[derive(Default)]
pub struct Lines(Vec<u8>);

impl Lines {
    /// The whole lines that `data` completes, with their line ends.
    pub fn push(&mut self, data: &[u8]) -> Vec<u8> {
        self.0.extend_from_slice(data);
        match memchr::memrchr(b'\n', data) {
            Some(end) => {
                let rest = self.0.split_off(self.0.len() - (data.len() - end - 1));
                std::mem::replace(&mut self.0, rest)
            }
            None if self.0.len() > LONGEST_LINE => self.rest(),
            None => Vec::new(),
        }
    }

    /// The last line, if it had no end.
    pub fn rest(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.0)
    }
}

pub fn split(lines: &[u8]) -> Vec<String> {
    String::from_utf8_lossy(lines).lines().map(String::from).collect()
}

/// Writes whole lines, so that a secret cut in two on its way here is masked too.
pub struct MaskedFile {
    file: File,
    path: PathBuf,
    lines: Lines,
}

impl MaskedFile {
    pub fn create(path: &Path) -> Result<Self> {
        let file = fs::create_dir_all(folder_of(path))
            .and_then(|()| File::create(path))
            .context(Kind::Input, format_args!("cannot write {}", path.display()))?;
        Ok(Self { file, path: path.into(), lines: Lines::default() })
    }

    pub fn write(&mut self, data: &[u8]) -> Result<()> {
        let lines = self.lines.push(data);
        self.write_masked(&lines)
    }

    pub fn finish(&mut self) -> Result<()> {
        let rest = self.lines.rest();
        self.write_masked(&rest)
    }

    fn write_masked(&mut self, data: &[u8]) -> Result<()> {
        let masked = mask(data);
        self.file
            .write_all(&masked)
            .context(Kind::Failed, format_args!("cannot write {}", self.path.display()))
    }
}

impl Drop for MaskedFile {
    fn drop(&mut self) {
        // Anything is left only after an error, which is the one to report.
        let _ = self.finish();
    }
}

/// Leaves bytes that are not text as they are.
fn mask(data: &[u8]) -> Cow<'_, [u8]> {
    if matches!(secret::mask(&String::from_utf8_lossy(data)), Cow::Borrowed(_)) {
        return data.into();
    }
    let parts =
        data.utf8_chunks().map(|part| [secret::mask(part.valid()).as_bytes(), part.invalid()].concat());
    parts.flatten().collect()
}

pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Output held in memory.
#[derive(Default)]
pub struct Kept(Vec<u8>);

impl Kept {
    pub fn push(&mut self, data: &[u8]) -> Result<()> {
        if self.0.len() + data.len() > MOST_KEPT {
            return Err(Error::failed("the output is over the limit of 64 MiB"));
        }
        self.0.extend_from_slice(data);
        Ok(())
    }

    /// Keeps at least the last MiB.
    pub fn push_to_tail(&mut self, data: &[u8]) {
        if self.0.len() > 2 * TAIL {
            self.0.drain(..self.0.len() - TAIL);
        }
        self.0.extend_from_slice(data);
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.0).into_owned()
    }

    /// Enough to show in an error.
    pub fn last_lines(&self) -> String {
        let lines = split(self.0[self.0.len().saturating_sub(4096)..].trim_ascii_end());
        lines[lines.len().saturating_sub(20)..].join("\n")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_masks_a_secret_cut_anywhere_and_keeps_other_bytes() {
        secret::Secret::new("hf_cut_canary");
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("new/out");
        let data = b"a\r\n\xff hf_cut_canary\nhf_cut_canary \xfe";
        for cut in 0..data.len() {
            let mut file = MaskedFile::create(&path).unwrap();
            file.write(&data[..cut]).unwrap();
            file.write(&data[cut..]).unwrap();
            drop(file);
            assert_eq!(fs::read(&path).unwrap(), b"a\r\n\xff ********\n******** \xfe");
        }
    }
}
