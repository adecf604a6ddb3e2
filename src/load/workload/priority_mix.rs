//! Turns a profile of llm-d-benchmark's priority-mix harness into one with `classes`.

use serde_json::{Map, Value, json};

use super::fields::Fields;
use crate::error::{Error, Result};

pub const HARNESS: &str = "priority-mix";
const CLASSES: &str = "trafficClasses";
const REQUEST_KEYS: [&str; 5] = ["prompt", "promptTemplate", "promptRepeat", "max_tokens", "stream"];
/// The router takes a class's priority from its objective.
const CLASS_KEYS: [&str; 7] = ["name", "weight", "priority", "objective", "fairnessID", "headers", "request"];
const HEADERS: [(&str, &str); 2] =
    [("objective", "x-llm-d-inference-objective"), ("fairnessID", "x-llm-d-inference-fairness-id")];

/// Any other profile is left as it is. The defaults are that harness's.
pub fn translate(profile: &mut Value) -> Result<()> {
    if profile.get(CLASSES).is_none() {
        return Ok(());
    }
    let root = Fields::root(profile)
        .keys(&["endpoint_url", "model", "api", "load", "request", CLASSES, "canaries"], &[])?;
    let keys = [
        "duration_seconds",
        "rate_per_second",
        "total_requests",
        "max_in_flight",
        "request_timeout_seconds",
        "fail_on_error",
    ];
    let (load, api) =
        (root.section("load").keys(&keys, &[])?, root.section("api").keys(&["type", "path"], &[])?);
    let is_chat = api.choice("type", &["chat", "completion", "completions"], &[])? == "chat";
    let path = if is_chat { "/v1/chat/completions" } else { "/v1/completions" };
    if api.text("path")?.is_some_and(|given| given != path) {
        return Err(Error::input(format!("`api.path` must be {path}")).hint("put any prefix into the URL"));
    }
    let rate = load.number("rate_per_second", 0.001..=1e6)?.unwrap_or(1.0);
    let stage = match load.get("total_requests") {
        Some(requests) => json!({ "rate": rate, "num_requests": requests }),
        None => json!({ "rate": rate, "duration": load.get("duration_seconds").unwrap_or(&json!(30)) }),
    };
    let common = root.section("request").keys(&REQUEST_KEYS, &[])?;
    let classes = root.items(CLASSES)?.into_iter().map(|fields| class(fields, &common));
    *profile = json!({
        "load": {
            "type": "constant",
            "stages": [stage],
            "worker_max_concurrency": load.get("max_in_flight").unwrap_or(&json!(rate.ceil())),
            "request_timeout": load.get("request_timeout_seconds").unwrap_or(&json!(60)),
        },
        "api": { "type": if is_chat { "chat" } else { "completion" } },
        "server": { "model_name": root.get("model"), "ignore_eos": false },
        "classes": classes.collect::<Result<Vec<_>>>()?,
        "canaries": root.get("canaries"),
    });
    Ok(())
}

fn class(fields: Fields, common: &Fields) -> Result<Value> {
    let fields = fields.keys(&[&CLASS_KEYS[..], &REQUEST_KEYS].concat(), &[])?;
    let own = fields.section("request").keys(&REQUEST_KEYS, &[])?;
    let setting = |key| [&fields, &own, common].into_iter().find_map(|place| place.get(key));
    let name = fields.text("name")?.ok_or_else(|| fields.missing("name"))?;
    let text = match setting("promptTemplate").and_then(Value::as_str) {
        Some(template) => {
            let numbered = template.replace("{variation}", "{index}").replace("{request_index}", "{index}");
            json!(numbered.replace("{traffic_class}", &name).replace("{{", "{").replace("}}", "}"))
        }
        None => setting("prompt").ok_or_else(|| own.missing("prompt"))?.clone(),
    };
    let named =
        HEADERS.iter().filter_map(|(key, header)| Some((header.to_string(), fields.get(key)?.clone())));
    Ok(json!({
        "name": name,
        "share": fields.get("weight").unwrap_or(&json!(1)),
        "headers": named.chain(fields.map("headers")?).collect::<Map<_, _>>(),
        "data": {
            "type": "template",
            "text": text,
            "repeat": setting("promptRepeat"),
            "max_tokens": setting("max_tokens").unwrap_or(&json!(32)),
        },
    }))
}
