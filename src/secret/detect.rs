//! Which parts of a spec, a profile or a command line are secrets. `docs/reference/secrets.md` has the rules.

use serde_json::Value;

use super::{SHORTEST_MASKED, Secret};

/// The name of a variable or a header is a secret's if it has one of these words.
const WORDS: &[&str] = &[
    "apikey",
    "auth",
    "authorization",
    "cookie",
    "credential",
    "credentials",
    "dsn",
    "key",
    "pass",
    "passphrase",
    "passwd",
    "password",
    "pat",
    "secret",
    "sig",
    "signature",
    "token",
];
/// Unless it ends in one of these.
const ABOUT_A_SECRET: &[&str] = &[
    "backend", "dir", "enabled", "endpoint", "env", "file", "format", "header", "method", "mode", "name",
    "path", "prefix", "type", "url",
];
/// Other keys and flags are held to these endings, since `key`, `token` and `secret` mean many things there.
const ENDINGS: &[&str] = &[
    "accesskey",
    "accesstoken",
    "accountkey",
    "apikey",
    "apitoken",
    "authorization",
    "authtoken",
    "bearertoken",
    "clientsecret",
    "hftoken",
    "passwd",
    "password",
    "secretkey",
    "sessiontoken",
];
const SCHEMES: [&str; 2] = ["Bearer", "Basic"];
/// How the Hub's tokens and OpenAI's keys begin, and their least length.
const SHAPES: [(&str, usize); 2] = [("hf_", 30), ("sk-", 20)];
/// A shorter number is a setting, as in `MAX_TOKEN=131072`.
const SHORTEST_NUMBER: usize = 9;

/// A shorter name before the `@` of a URL is a user's.
const SHORTEST_LONE_TOKEN: usize = 16;

/// Makes each secret in some data known, as one that the user gave.
pub fn learn(value: &Value) {
    find(value, "", &mut |secret| drop(Secret::given(secret)));
}

pub fn learn_header(name: &str, value: &str) {
    if is_secret_variable(name) {
        keep(value, &mut |secret| drop(Secret::given(secret)));
    }
}

fn find(value: &Value, parent: &str, found: &mut impl FnMut(&str)) {
    match value {
        Value::String(text) => {
            if let Some(inner) = text.starts_with('{').then(|| serde_json::from_str(text).ok()).flatten() {
                find(&inner, parent, found);
            }
            in_words(words(text), found);
        }
        Value::Array(items) => {
            for pair in items.windows(2).filter(|pair| pair[0].as_str().is_some_and(is_secret_flag)) {
                pair[1].as_str().into_iter().for_each(|text| keep(text, found));
            }
            items.iter().for_each(|item| find(item, parent, found));
        }
        Value::Object(fields) => {
            if let (Some(name), Some(text)) = (value["name"].as_str(), value["value"].as_str())
                && is_secret_variable(name)
            {
                keep(text, found);
            }
            for (key, item) in fields {
                if let Some(text) = item.as_str().filter(|_| is_secret_key(&format!("{parent}.{key}"))) {
                    keep(text, found);
                }
                find(item, key, found);
            }
        }
        _ => {}
    }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter: char| letter.is_whitespace() || "\"',;{}".contains(letter))
        .filter(|word| !["", ":", "\\"].contains(word))
}

fn in_words<'a>(words: impl Iterator<Item = &'a str>, found: &mut impl FnMut(&str)) {
    let (mut comes_next, mut may_go_on) = (false, false);
    for word in words {
        // A flag may take several keys.
        let looks_random = word.len() >= 10 && word.contains(char::is_numeric) && !word.contains(['/', '=']);
        let was_announced = std::mem::take(&mut comes_next) || (may_go_on && looks_random);
        may_go_on = was_announced;
        in_url(word, found);
        if word == "Bearer" || (was_announced && SCHEMES.contains(&word)) || is_secret_flag(word) {
            comes_next = true;
        } else if was_announced
            || SHAPES.iter().any(|(start, least)| word.starts_with(start) && word.len() >= *least)
        {
            keep(word, found);
        } else if let Some(value) = assigned(word) {
            comes_next = value.is_empty() || SCHEMES.contains(&value);
            keep(value, found);
        }
    }
}

/// The value in `NAME=value` or `Header:value`, if that is a secret's name. It may follow another `=`.
fn assigned(word: &str) -> Option<&str> {
    let (name, value) = word.split_once(['=', ':'])?;
    let is_header = name.starts_with(char::is_uppercase)
        && (name.contains('-') || ["Authorization", "Cookie"].contains(&name));
    let is_secret = if word[name.len()..].starts_with('=') {
        is_secret_key(name)
    } else {
        (is_header && is_secret_variable(name)) || (name.contains('.') && is_secret_key(name))
    };
    if is_secret { Some(value) } else { assigned(value).filter(|_| !value.starts_with("//")) }
}

fn in_url(word: &str, found: &mut impl FnMut(&str)) {
    let Some((_, rest)) = word.split_once("://") else { return };
    let authority = rest.split('/').next().unwrap_or_default();
    match authority.rsplit_once('@').map(|(login, _)| (login, login.split_once(':'))) {
        Some((_, Some((_, password)))) if is_reference(password) => {}
        Some((_, Some((_, password)))) if password.len() >= SHORTEST_MASKED => found(password),
        Some((login, Some(_))) => found(login),
        Some((token, None)) if token.len() >= SHORTEST_LONE_TOKEN => keep(token, found),
        _ => {}
    }
    let query = rest.split_once('?').map_or("", |(_, query)| query);
    for (_, value) in
        query.split('&').filter_map(|pair| pair.split_once('=')).filter(|(name, _)| is_secret_variable(name))
    {
        keep(value, found);
    }
}

fn keep(value: &str, found: &mut impl FnMut(&str)) {
    let value = value.trim();
    let value = SCHEMES
        .iter()
        .find_map(|scheme| value.strip_prefix(scheme))
        .filter(|rest| rest.is_empty() || rest.starts_with(' '))
        .unwrap_or(value)
        .trim();
    let is_setting = value.len() < SHORTEST_NUMBER && value.parse::<f64>().is_ok();
    let is_path = value.starts_with('/') && !value.contains(['+', '=']) && value.matches('/').count() > 1;
    if !value.is_empty() && !is_setting && !is_path && !is_reference(value) && !value.starts_with("--") {
        found(value);
    }
}

/// As in `$KEY`, `${key}` or `$(KEY)`.
fn is_reference(value: &str) -> bool {
    let is_name = |rest: &str| {
        !rest.contains(char::is_lowercase) || rest.chars().all(|c| c.is_ascii_lowercase() || c == '_')
    };
    value.strip_prefix('$').is_some_and(|rest| rest.starts_with(['{', '(']) || is_name(rest))
}

fn is_secret_flag(word: &str) -> bool {
    word.starts_with("--") && !word.contains('=') && is_secret_key(word)
}

/// `path` has dots between the keys that lead to it.
fn is_secret_key(path: &str) -> bool {
    let (parent, name) = path.rsplit_once('.').unwrap_or(("", path));
    let is_variable =
        !name.contains(char::is_lowercase) || parent.ends_with("headers") || parent.ends_with("env");
    let letters = name.to_lowercase().replace(['-', '_'], "");
    letters == "token"
        || ENDINGS.iter().any(|ending| letters.ends_with(ending))
        || (is_variable && is_secret_variable(name))
}

fn is_secret_variable(name: &str) -> bool {
    let name = name.to_lowercase();
    let words: Vec<&str> =
        name.split(|letter: char| !letter.is_ascii_alphabetic()).filter(|word| !word.is_empty()).collect();
    let is_secret = |word: &&str| WORDS.contains(word) || ENDINGS.iter().any(|ending| word.ends_with(ending));
    words.iter().any(is_secret) && !words.last().is_some_and(|last| ABOUT_A_SECRET.contains(last))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn found(value: &Value) -> Vec<String> {
        let mut all = Vec::new();
        find(value, "", &mut |secret| all.push(secret.to_owned()));
        all.dedup();
        all
    }

    #[test]
    fn a_key_is_found_wherever_people_type_one() {
        for place in [
            json!({"extraEnvVars": [{"name": "WANDB_KEY_2", "value": "canary7"}]}),
            json!({"env": {"db_pass": "canary7"}}),
            json!({"server.api_key": "canary7"}),
            json!({"api": {"headers": {"x-team-token": "canary7"}}}),
            json!({"api.headers.Authorization": "Basic canary7"}),
            json!({"extraFlags": {"api-key": "canary7"}}),
            json!(["--api-key", "canary7"]),
            json!("vllm serve m --api-key 'canary7' --port 1"),
            json!("--api-key=canary7"),
            json!(r#"{"redis_password": "canary7"}"#),
            json!("AccountName=a;AccountKey=canary7;EndpointSuffix=b"),
            json!("huggingface.token:canary7"),
            json!("export VLLM_API_KEY=\"canary7\"; serve"),
            json!("--set=a=1,harness.overrides.server.api_key=canary7"),
            json!("--header=X-Api-Key:canary7"),
            json!("Authorization: Bearer canary7"),
            json!("Authorization:Bearer canary7"),
            json!("http://me:canary7@proxy:3128"),
            json!("https://host/metrics?a=1&token=canary7"),
        ] {
            assert_eq!(found(&place), ["canary7"], "{place}");
        }
    }

    #[test]
    fn a_second_key_a_lone_token_and_a_password_with_a_dollar_are_found() {
        let places = json!(["--api-key first-key second-key-2 --port 1", "https://ghp_0123456789abcdef@host", {"password": "$aB3!x"}]);
        assert_eq!(found(&places), ["first-key", "second-key-2", "ghp_0123456789abcdef", "$aB3!x"]);
    }

    #[test]
    fn settings_that_only_sound_like_keys_are_left() {
        let defaults = crate::builtin::SPECS.text("defaults.yaml").unwrap();
        for place in [
            crate::yaml::parse(defaults, "defaults").unwrap(),
            json!({"tolerations": [{"key": "nvidia.com/gpu"}], "secretKeyRef": {"name": "theirs", "key": "HF_TOKEN"}}),
            json!([{"name": "MAX_TOKEN", "value": "131072"}, {"name": "TOKEN_FILE", "value": "secrets.txt"}]),
            json!({"env": {"MAX_NUM_BATCHED_TOKENS": "unlimited", "SSL_KEY": "/etc/tls/tls.key"}}),
            json!(
                "vllm serve --api-key $VLLM_API_KEY --eos-token endoftext --tokenizer org/model http://host:8000/a@b"
            ),
        ] {
            assert_eq!(found(&place), [""; 0], "{place}");
        }
    }
}
