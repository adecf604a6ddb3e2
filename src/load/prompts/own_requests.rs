//! The user's own request bodies, which get only what a measurement needs added.

use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::file;
use crate::error::{Error, Result};
use crate::summary::Api;

const MAX_BYTES: usize = 256 << 20;

#[derive(Clone, Serialize, Deserialize)]
pub struct OwnRequest {
    /// Its fields as JSON, without the opening brace and without those below.
    pub fields: String,
    pub api: Api,
    pub model: Option<String>,
    pub max_tokens: Option<u64>,
    pub ignores_eos: bool,
}

/// No more than are `wanted`, and at least one.
pub fn read(
    path: Option<&Path>,
    listed: &[Value],
    wanted: u64,
    extra: &Map<String, Value>,
) -> Result<Vec<OwnRequest>> {
    let Some(path) = path else {
        let one = |(place, body): (usize, &Value)| {
            let body = body.as_object().ok_or_else(|| Error::input("it is not a map"));
            body.and_then(|body| OwnRequest::of(body.clone(), extra))
                .map_err(|error| error.during(format!("`bodies[{place}]`")))
        };
        return listed.iter().enumerate().map(one).collect();
    };
    let (mut lines, mut requests, mut bytes) = (file::open(path)?, Vec::new(), 0);
    while (requests.len() as u64) < wanted
        && lines.seek_object().map_err(|error| error.during(path.display()))?
    {
        let place = format!("{}, line {}", path.display(), lines.number);
        let request = lines
            .object()
            .and_then(|body| OwnRequest::of(body, extra))
            .map_err(|error| error.during(&place))?;
        bytes += request.fields.len();
        if bytes > MAX_BYTES {
            return Err(Error::input(format!("{place}: the requests are over the limit of 256 MiB"))
                .hint("keep fewer, which then repeat"));
        }
        requests.push(request);
    }
    match requests.is_empty() {
        true => Err(Error::input(format!("{} has no requests", path.display()))),
        false => Ok(requests),
    }
}

pub fn count(path: &Path) -> Result<usize> {
    if path.exists() && !path.is_file() {
        return Err(Error::input(format!(
            "{} is not a plain file, so its requests cannot be counted first",
            path.display()
        ))
        .hint("give --requests or --duration"));
    }
    read(Some(path), &[], u64::MAX, &Map::new()).map(|requests| requests.len())
}

impl OwnRequest {
    fn of(mut body: Map<String, Value>, extra: &Map<String, Value>) -> Result<Self> {
        // As in a file for OpenAI's batch API.
        if let Some(Value::Object(inner)) = body.shift_remove("body") {
            body = inner;
        }
        let api = match (body.get("messages"), body.get("prompt")) {
            (Some(Value::Array(_)), None) => Api::Chat,
            (None, Some(_)) => Api::Completions,
            _ => return Err(Error::input("a request needs either a list of `messages` or a `prompt`")),
        };
        let prompts =
            body.get("prompt").and_then(Value::as_array).filter(|list| !list.iter().all(Value::is_number));
        if body.get("n").and_then(Value::as_u64).is_some_and(|n| n > 1)
            || prompts.is_some_and(|list| list.len() > 1)
        {
            return Err(Error::input("llmd times one reply to a request, and this asks for several"));
        }
        let model = body.shift_remove("model").and_then(|model| model.as_str().map(String::from));
        body.retain(|key, _| !["stream", "stream_options"].contains(&key.as_str()));
        for (key, value) in extra {
            body.entry(key).or_insert_with(|| value.clone());
        }
        let max_tokens =
            ["max_completion_tokens", "max_tokens"].iter().find_map(|key| body.get(*key)?.as_u64());
        let ignores_eos = body.get("ignore_eos") == Some(&true.into());
        Ok(Self { fields: Value::from(body).to_string().split_off(1), api, model, max_tokens, ignores_eos })
    }

    /// One message or prompt.
    pub fn of_text(api: Api, text: &str, max_tokens: u64, extra: &Map<String, Value>) -> Self {
        let mut body = extra.clone();
        match api {
            Api::Chat => {
                body.insert("messages".into(), serde_json::json!([{ "role": "user", "content": text }]))
            }
            Api::Completions => body.insert("prompt".into(), text.into()),
        };
        body.insert("max_tokens".into(), max_tokens.into());
        Self {
            fields: Value::from(body).to_string().split_off(1),
            api,
            model: None,
            max_tokens: Some(max_tokens),
            ignores_eos: false,
        }
    }
}
