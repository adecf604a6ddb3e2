//! Masking files of any size that other programs wrote.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::Path;

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use secrecy::ExposeSecret;
use tempfile::NamedTempFile;
use walkdir::WalkDir;

use super::{known, mask_of};

/// Masks the files under `root`. Links are not followed.
pub fn mask_files(root: &Path) -> io::Result<()> {
    // An ordinary word may be the name of a field.
    let is_word = |text: &str| text.bytes().all(|letter| letter.is_ascii_lowercase() || letter == b'_');
    let (of_text, of_data) = (finder(|_| true)?, finder(|text| !is_word(text))?);
    if of_text.patterns_len() == 0 {
        return Ok(());
    }
    for entry in WalkDir::new(root) {
        let entry = entry?;
        let path = entry.path();
        let finder = if path.extension().is_some_and(|end| end == "json" || end == "jsonl") {
            &of_data
        } else {
            &of_text
        };
        if entry.file_type().is_file()
            && finder.stream_find_iter(File::open(path)?).next().transpose()?.is_some()
        {
            copy(finder, path, path)?;
        }
    }
    Ok(())
}

/// Replaces `to` with a whole copy, making its folders.
pub fn copy_masked(from: &Path, to: &Path) -> io::Result<()> {
    copy(&finder(|_| true)?, from, to)
}

fn finder(is_wanted: impl Fn(&str) -> bool) -> io::Result<AhoCorasick> {
    let known = known().clone();
    // A number may be part of a measurement by chance.
    let secrets = known
        .iter()
        .map(|own| own.text.expose_secret())
        .filter(|text| text.parse::<f64>().is_err() && is_wanted(text));
    // The default is a table with a row for each byte, and a Secret may have a million.
    AhoCorasick::builder().kind(Some(AhoCorasickKind::ContiguousNFA)).build(secrets).map_err(io::Error::other)
}

fn copy(finder: &AhoCorasick, from: &Path, to: &Path) -> io::Result<()> {
    let (mut source, folder) = (File::open(from)?, to.parent().unwrap_or(Path::new("")));
    fs::create_dir_all(folder)?;
    let copy = NamedTempFile::new_in(folder)?;
    copy.as_file().set_permissions(source.metadata()?.permissions())?;
    let mut out = BufWriter::new(copy);
    match finder.patterns_len() {
        0 => io::copy(&mut source, &mut out).map(drop)?,
        _ => finder.try_stream_replace_all_with(source, &mut out, |_, _, out| {
            out.write_all(mask_of(to).as_bytes())
        })?,
    }
    out.into_inner()?.persist(to)?;
    Ok(())
}
