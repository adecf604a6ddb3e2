//! Values that must never be shown, and masking by value for text that may have picked one up.

use std::borrow::Cow;
use std::fmt;
use std::sync::{PoisonError, RwLock};

use base64::prelude::{BASE64_STANDARD, Engine};
use secrecy::{ExposeSecret, SecretString};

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
        if value.len() >= SHORTEST_MASKED && !known.iter().any(|secret| secret.expose_secret() == value) {
            known.extend([value.into(), BASE64_STANDARD.encode(value).into()]);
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
    let mut masked = Cow::Borrowed(text);
    for secret in KNOWN.read().unwrap_or_else(PoisonError::into_inner).iter() {
        if masked.contains(secret.expose_secret()) {
            masked = Cow::Owned(masked.replace(secret.expose_secret(), MASK));
        }
    }
    masked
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
