//! Values that must never be shown, and masking by value for text that may have picked one up.

mod detect;
mod files;

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::fmt;
use std::path::Path;
use std::sync::{PoisonError, RwLock, RwLockReadGuard};

use base64::prelude::{BASE64_STANDARD, Engine};
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;
use sha2::{Digest, Sha256};

pub use self::detect::{learn, learn_header};
pub use self::files::{copy_masked, mask_files};

pub const MASK: &str = "********";

/// Masking anything shorter would blank out ordinary words and numbers.
const SHORTEST_MASKED: usize = 6;

/// Longest first, so that no secret is cut up by the mask of one that it holds.
static KNOWN: RwLock<Vec<Spelling>> = RwLock::new(Vec::new());

/// Values that the rules would take for secrets, and that are none.
static PUBLIC: RwLock<BTreeSet<String>> = RwLock::new(BTreeSet::new());

/// One way in which a secret may be written.
#[derive(Clone)]
struct Spelling {
    text: SecretString,
    /// The variable that carries it into a pod. Only what the user gave to llmd has one.
    variable: Option<String>,
}

#[derive(Clone)]
pub struct Secret(SecretString);

impl Secret {
    /// Wraps a value, which [`mask`] hides from then on, escaped or in base64 too.
    pub fn new(value: &str) -> Self {
        register(value, false);
        Self(value.into())
    }

    /// The same for one that the user gave to llmd, which may reach a cluster only in a Secret.
    pub fn given(value: &str) -> Self {
        register(value, true);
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

/// From now on this value is not taken for a secret, whatever holds it.
pub fn declare_public(value: &str) {
    PUBLIC.write().unwrap_or_else(PoisonError::into_inner).insert(value.into());
    let spellings = spellings(value);
    let is_its = |own: &Spelling| spellings.iter().any(|text| text == own.text.expose_secret());
    KNOWN.write().unwrap_or_else(PoisonError::into_inner).retain(|own| !is_its(own));
}

fn register(value: &str, is_given: bool) {
    // The key of an Authorization header is repeated without its scheme.
    let value = value.strip_prefix("Bearer ").unwrap_or(value);
    let is_public = PUBLIC.read().unwrap_or_else(PoisonError::into_inner).contains(value);
    if is_public || value.len() < SHORTEST_MASKED || [MASK, YAML_MASK].contains(&value) {
        return;
    }
    let mut known = KNOWN.write().unwrap_or_else(PoisonError::into_inner);
    for text in spellings(value) {
        let number = known.iter().filter(|own| own.variable.is_some()).count();
        let place = known.iter().position(|own| own.text.expose_secret() == text).unwrap_or_else(|| {
            known.push(Spelling { text: text.as_str().into(), variable: None });
            known.len() - 1
        });
        if is_given && known[place].variable.is_none() {
            // Two bytes of a digest tell nothing of the value, and still restart the pods when it changes.
            let digest = Sha256::digest(&text);
            known[place].variable = Some(format!("LLMD_SECRET_{number}_{:02X}{:02X}", digest[0], digest[1]));
        }
    }
    known.sort_by_key(|own| Reverse(own.text.expose_secret().len()));
}

/// As it is, and as JSON, a URL, a shell, YAML, HTML and base64 write it.
fn spellings(value: &str) -> Vec<String> {
    let in_json = |text: &str| {
        let quoted = Value::from(text).to_string();
        quoted[1..quoted.len() - 1].to_owned()
    };
    let as_code = |text: &str, is_escaped: fn(char) -> bool| -> String {
        let units = |letter: char| {
            letter.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect()
        };
        text.chars()
            .map(|letter| if is_escaped(letter) { units(letter) } else { letter.to_string() })
            .collect()
    };
    let json = in_json(value);
    vec![
        value.into(),
        in_json(&json),
        json.replace('/', "\\/"),
        as_code(&json, |letter| !letter.is_ascii()),
        as_code(&json, |letter| "<>&".contains(letter)),
        json,
        url::form_urlencoded::byte_serialize(value.as_bytes()).collect(),
        value.replace('\'', r"'\''"),
        value.replace('\'', "''"),
        maud::html! { (value) }.into_string(),
        BASE64_STANDARD.encode(value),
        BASE64_STANDARD.encode(format!("Bearer {value}")),
    ]
}

fn known() -> RwLockReadGuard<'static, Vec<Spelling>> {
    KNOWN.read().unwrap_or_else(PoisonError::into_inner)
}

/// Hides every known secret. All text bound for the terminal or a results folder passes through here.
pub fn mask(text: &str) -> Cow<'_, str> {
    replace_known(text, MASK)
}

/// The same, in a way that leaves a file of this name readable.
pub fn mask_for<'t>(path: &Path, text: &'t str) -> Cow<'t, str> {
    replace_known(text, mask_of(path))
}

/// The same in each string of some data, whose keys and numbers stay.
pub fn mask_strings(value: &mut Value) {
    each_string(value, &mut |text| {
        if let Cow::Owned(masked) = mask(text) {
            *text = masked;
        }
    });
}

/// In YAML, a value that starts with `*` is an alias.
const YAML_MASK: &str = "MASKED";

fn mask_of(path: &Path) -> &'static str {
    if path.extension().is_some_and(|ending| ending == "yaml" || ending == "yml") { YAML_MASK } else { MASK }
}

fn replace_known<'t>(text: &'t str, mask: &str) -> Cow<'t, str> {
    let mut masked = Cow::Borrowed(text);
    for secret in known().iter().map(|own| own.text.expose_secret()) {
        if masked.contains(secret) {
            masked = Cow::Owned(masked.replace(secret, mask));
        }
    }
    masked
}

/// Puts `$(VARIABLE)` in the place of each secret that the user gave, and returns those variables.
pub fn take_out(value: &mut Value) -> Vec<(String, Secret)> {
    let mut taken: Vec<(String, Secret)> = Vec::new();
    let known = known();
    each_string(value, &mut |text| {
        for (variable, secret) in known.iter().filter_map(|own| Some((own.variable.as_ref()?, &own.text))) {
            if text.contains(secret.expose_secret()) {
                *text = text.replace(secret.expose_secret(), &format!("$({variable})"));
                taken.retain(|(earlier, _)| earlier != variable);
                taken.push((variable.clone(), Secret(secret.clone())));
            }
        }
    });
    taken
}

/// Undoes [`take_out`] from this process's variables.
pub fn put_back(value: &mut Value) {
    let variables =
        std::env::vars_os().filter_map(|(name, text)| name.into_string().ok().zip(text.into_string().ok()));
    for (variable, secret) in variables.filter(|(name, _)| name.starts_with("LLMD_SECRET_")) {
        Secret::new(&secret);
        each_string(value, &mut |text| *text = text.replace(&format!("$({variable})"), &secret));
    }
}

fn each_string(value: &mut Value, change: &mut impl FnMut(&mut String)) {
    match value {
        Value::String(text) => change(text),
        Value::Array(items) => items.iter_mut().for_each(|item| each_string(item, change)),
        Value::Object(fields) => fields.values_mut().for_each(|item| each_string(item, change)),
        _ => {}
    }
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

    #[test]
    fn a_secret_is_hidden_however_a_server_escapes_it() {
        Secret::new(r#"uni"t/é&key"#);
        for echo in [r#"uni\"t/é&key"#, r#"uni\"t\/é&key"#, r#"uni\"t/\u00e9&key"#, "uni%22t%2F%C3%A9%26key"]
        {
            assert_eq!(mask(echo), MASK);
        }
    }
}
