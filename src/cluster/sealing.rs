//! Takes the user's secrets out of an object, so that they reach its pods through a Secret.

use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use super::fields::Fields;
use crate::error::{Error, Result};
use crate::secret;

const PREFIX: &str = "llmd-secrets-";
/// A shorter secret may be an ordinary word, such as `password`, that an object holds by chance.
const SHORTEST_REFUSED: usize = 10;

/// The name of the Secret that goes with an object or a release, given as `kind/name`.
pub fn secret_name(of: &str) -> String {
    format!("{PREFIX}{}", &format!("{:x}", Sha256::digest(of))[..12])
}

pub fn is_secret_name(name: &str) -> bool {
    name.starts_with(PREFIX)
}

/// Returns the Secret that the object now needs. One that is neither in a container nor in an annotation is refused.
pub fn seal_object(object: &mut Value) -> Result<Option<Value>> {
    if object["kind"] == "Secret" {
        return Ok(None);
    }
    let target = format!("{}/{}", object.text("/kind").to_lowercase(), object.name());
    let mut needed = seal(object, &target);
    if let Some(field) = showing_field(object) {
        return Err(Error::input(format!("`{}` of {target} would show a key or a password to all who may read it", &field[1..]))
            .hint("put it in a Secret or in a container's variables; if it is no secret, list it in control.notSecret"));
    }
    if let (Some(secret), Some(namespace)) = (&mut needed, object.pointer("/metadata/namespace")) {
        secret["metadata"]["namespace"] = namespace.clone();
    }
    Ok(needed)
}

fn showing_field(value: &Value) -> Option<String> {
    match value {
        Value::Object(fields) => {
            fields.iter().find_map(|(key, item)| Some(format!(".{key}{}", showing_field(item)?)))
        }
        Value::Array(items) => items.iter().find_map(showing_field),
        _ => secret::take_out(&mut value.clone())
            .iter()
            .any(|(_, left)| left.expose().len() >= SHORTEST_REFUSED)
            .then(String::new),
    }
}

/// For a chart's values too, where a secret outside a container stays, since the chart may put it in a Secret itself.
pub fn seal(value: &mut Value, of: &str) -> Option<Value> {
    let (name, mut data) = (secret_name(of), Map::new());
    walk(value, &name, &mut data);
    (!data.is_empty()).then(
        || json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": data}),
    )
}

fn walk(value: &mut Value, name: &str, data: &mut Map<String, Value>) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| walk(item, name, data)),
        Value::Object(fields) => {
            seal_container(fields, name, data);
            for (key, item) in fields {
                match key.to_lowercase().ends_with("annotations") {
                    true => secret::mask_strings(item),
                    false => walk(item, name, data),
                }
            }
        }
        _ => {}
    }
}

/// The kubelet fills in `$(VARIABLE)` in arguments and in later variables.
fn seal_container(fields: &mut Map<String, Value>, name: &str, data: &mut Map<String, Value>) {
    // Dynamo spells it `envs`.
    let list = ["env", "envs"].into_iter().find(|key| fields.get(*key).is_some_and(Value::is_array));
    if list.is_none() && (fields.contains_key("env") || !fields.contains_key("image")) {
        return;
    }
    let list = list.unwrap_or("env");
    let source = |variable: &str| json!({"secretKeyRef": {"name": name, "key": variable}});
    let mut referred = Vec::new();
    for key in ["command", "args"] {
        referred.extend(fields.get_mut(key).map(secret::take_out).unwrap_or_default());
    }
    let entries = fields.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten();
    for entry in entries {
        match &entry.get_mut("value").map(secret::take_out).unwrap_or_default()[..] {
            [(variable, secret)] if entry["value"] == format!("$({variable})") => {
                *entry = json!({"name": entry["name"], "valueFrom": source(variable)});
                data.insert(variable.clone(), secret.expose().into());
            }
            several => referred.extend_from_slice(several),
        }
    }
    for (variable, secret) in referred {
        if let Value::Array(entries) = fields.entry(list).or_insert(json!([])) {
            entries.retain(|entry| entry["name"] != *variable);
            entries.insert(0, json!({"name": variable, "valueFrom": source(&variable)}));
        }
        data.insert(variable, secret.expose().into());
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::secret::Secret;

    #[test]
    fn a_secret_leaves_a_container_and_an_annotation_and_is_refused_elsewhere() {
        Secret::given("sealing-canary");
        let container = json!({"image": "a", "args": ["--api-key=sealing-canary"],
            "env": [{"name": "KEY", "value": "sealing-canary"}, {"name": "PROXY", "value": "http://me:sealing-canary@a"}]});
        let metadata = json!({"name": "a", "annotations": {"note": "sealing-canary"}});
        let mut pod = json!({"kind": "Pod", "metadata": metadata, "spec": {"containers": [container]}});
        let secret = seal_object(&mut pod).unwrap().unwrap();
        assert!(!pod.to_string().contains("canary"), "{pod}");
        let variable = pod.text("/spec/containers/0/env/0/name");
        assert_eq!(secret["stringData"], json!({variable: "sealing-canary"}));
        assert_eq!(pod.text("/spec/containers/0/args/0"), format!("--api-key=$({variable})"));
        assert_eq!(pod.text("/spec/containers/0/env/1/valueFrom/secretKeyRef/key"), variable);

        let mut map =
            json!({"kind": "ConfigMap", "metadata": {"name": "a"}, "data": {"a": "sealing-canary"}});
        assert!(seal_object(&mut map).is_err());
    }
}
