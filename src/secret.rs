//! Values that must never be shown, and masking by value for text that may have picked one up.

use std::borrow::Cow;
use std::fmt;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::sync::{PoisonError, RwLock};

use aho_corasick::AhoCorasick;
use base64::prelude::{BASE64_STANDARD, Engine};
use secrecy::{ExposeSecret, SecretString};
use tempfile::NamedTempFile;
use walkdir::WalkDir;

pub const MASK: &str = "********";

/// Masking anything shorter would blank out ordinary words and numbers.
const SHORTEST_MASKED: usize = 6;

static KNOWN: RwLock<Vec<SecretString>> = RwLock::new(Vec::new());

#[derive(Clone)]
pub struct Secret(SecretString);

impl Secret {
    /// Wraps a value, which [`mask`] hides from then on, in base64 too.
    pub fn new(value: &str) -> Self {
        let mut known = KNOWN.write().unwrap_or_else(PoisonError::into_inner);
        // The key of an Authorization header is repeated without its scheme.
        for form in [value].into_iter().chain(value.strip_prefix("Bearer ")) {
            if form.len() >= SHORTEST_MASKED && !known.iter().any(|secret| secret.expose_secret() == form) {
                known.extend([form.into(), BASE64_STANDARD.encode(form).into()]);
            }
        }
        Self(value.into())
    }

    pub fn expose(&self) -> &str {
        self.0.expose_secret()
    }
}

impl fmt::Display for Secret {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(MASK)
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(MASK)
    }
}

/// Hides every known secret. All text bound for the terminal or a results folder passes through here.
pub fn mask(text: &str) -> Cow<'_, str> {
    replace_known(text, MASK)
}

/// The same, in a way that leaves a file of this name readable.
pub fn mask_for<'t>(path: &Path, text: &'t str) -> Cow<'t, str> {
    replace_known(text, mask_of(path))
}

/// In YAML, a value that starts with `*` is an alias.
fn mask_of(path: &Path) -> &'static str {
    if path.extension().is_some_and(|ending| ending == "yaml" || ending == "yml") { "MASKED" } else { MASK }
}

fn replace_known<'t>(text: &'t str, mask: &str) -> Cow<'t, str> {
    let mut masked = Cow::Borrowed(text);
    for secret in KNOWN.read().unwrap_or_else(PoisonError::into_inner).iter() {
        if masked.contains(secret.expose_secret()) {
            masked = Cow::Owned(masked.replace(secret.expose_secret(), mask));
        }
    }
    masked
}

/// Masks the files under `root` that other programs wrote. Links are not followed.
pub fn mask_files(root: &Path) -> io::Result<()> {
    let known = KNOWN.read().unwrap_or_else(PoisonError::into_inner).clone();
    // A number may be part of a measurement by chance.
    let secrets = known.iter().map(ExposeSecret::expose_secret).filter(|text| text.parse::<f64>().is_err());
    let finder = AhoCorasick::new(secrets).map_err(io::Error::other)?;
    if finder.patterns_len() == 0 {
        return Ok(());
    }
    for entry in WalkDir::new(root) {
        let entry = entry?;
        let path = entry.path();
        if !entry.file_type().is_file()
            || finder.stream_find_iter(File::open(path)?).next().transpose()?.is_none()
        {
            continue;
        }
        let copy = NamedTempFile::new_in(path.parent().unwrap_or(root))?;
        copy.as_file().set_permissions(entry.metadata()?.permissions())?;
        let mut out = BufWriter::new(copy);
        finder.try_stream_replace_all_with(File::open(path)?, &mut out, |_, _, out| {
            out.write_all(mask_of(path).as_bytes())
        })?;
        out.into_inner()?.persist(path)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_hidden_in_plain_text_and_in_base64() {
        let secret = Secret::new("hf_unit_canary");
        assert_eq!(format!("{secret} {secret:?}"), "******** ********");
        assert_eq!(mask("a hf_unit_canary b aGZfdW5pdF9jYW5hcnk="), "a ******** b ********");
    }
}
