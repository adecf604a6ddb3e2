//! Manifests before they are sent: checked, and with their secrets known to the mask.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value};

use super::fields::Fields;
use crate::error::{Error, Result};
use crate::secret::{MASK, Secret};
use crate::yaml;

/// The objects in a map, an array, a list such as `PodList` or YAML text. All are checked before any is sent.
pub fn objects(manifest: Value) -> Result<Vec<Value>> {
    let mut objects = Vec::new();
    collect(manifest, &mut objects)?;
    Ok(objects)
}

fn collect(manifest: Value, objects: &mut Vec<Value>) -> Result<()> {
    match manifest {
        Value::String(text) => {
            let mut documents = yaml::parse_manifests(&text, "the manifest")?;
            documents.retain(|document| !document.is_null());
            if documents.is_empty() || !documents.iter().all(Value::is_object) {
                return Err(Error::input("the manifest's text is not a series of YAML objects")
                    .hint("pass the contents of a file, not its name"));
            }
            collect(documents.into(), objects)
        }
        Value::Array(items) => items.into_iter().try_for_each(|item| collect(item, objects)),
        list if list.text("/kind").ends_with("List") && list["items"].is_array() => {
            // The API server's own lists leave the type off their items.
            let types = [
                ("apiVersion", list.text("/apiVersion")),
                ("kind", list.text("/kind").trim_end_matches("List")),
            ];
            for mut item in list.items("/items").iter().cloned() {
                if let Some(fields) = item.as_object_mut().filter(|fields| !fields.contains_key("kind")) {
                    fields.extend(types.map(|(key, value)| (key.into(), value.into())));
                }
                collect(item, objects)?;
            }
            Ok(())
        }
        object => checked(object).map(|object| objects.push(object)),
    }
}

fn checked(mut object: Value) -> Result<Value> {
    for field in ["/apiVersion", "/kind", "/metadata/name"] {
        if object.text(field).is_empty() {
            let kind = object["kind"].as_str().unwrap_or("manifest");
            return Err(Error::input(format!("a {kind} has no `{}`", field[1..].replace('/', ".")))
                .hint("every object needs apiVersion, kind and metadata.name, as strings"));
        }
    }
    if is_secret(&object) {
        fold_string_data(&mut object)?;
    }
    Ok(tidy(object))
}

fn is_secret(object: &Value) -> bool {
    object["kind"] == "Secret" && object["apiVersion"] == "v1"
}

/// Server-side apply cannot track `stringData`: a key dropped from it would stay in the Secret.
fn fold_string_data(secret: &mut Value) -> Result<()> {
    let wrong = Error::input(format!("the data of secret/{} must be a map of strings", secret.name()));
    let mut take = |field| match secret.as_object_mut().and_then(|fields| fields.shift_remove(field)) {
        None | Some(Value::Null) => Ok(Map::new()),
        Some(Value::Object(entries)) => Ok(entries),
        Some(_) => Err(wrong.clone()),
    };
    let mut data = take("data")?;
    for (key, value) in take("stringData")?.into_iter().filter(|(_, value)| !value.is_null()) {
        data.insert(key, BASE64_STANDARD.encode(value.as_str().ok_or_else(|| wrong.clone())?).into());
    }
    secret["data"] = data.into();
    Ok(())
}

/// Drops the server's bookkeeping, and has a Secret's values masked from now on.
pub(super) fn tidy(mut object: Value) -> Value {
    if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.shift_remove("managedFields");
    }
    if is_secret(&object) {
        for (_, value) in secret_values(&object) {
            Secret::new(value.expose().trim());
        }
    }
    object
}

pub fn secret_values(secret: &Value) -> impl Iterator<Item = (&str, Secret)> {
    secret["data"].as_object().into_iter().flatten().filter_map(|(key, encoded)| {
        let bytes = BASE64_STANDARD.decode(encoded.as_str()?.replace(['\r', '\n'], "")).ok()?;
        Some((key.as_str(), Secret::new(&String::from_utf8_lossy(&bytes))))
    })
}

/// A YAML document that kubectl accepts, with nothing secret in it.
pub fn masked_document(object: &Value) -> Result<String> {
    let mut object = object.clone();
    mask_values(&mut object);
    Ok(format!("---\n{}", yaml::to_string(&object)?.trim_end_matches('\n')))
}

/// Leaves a Secret only its keys, and any other object as it is.
pub fn mask_values(object: &mut Value) {
    let is_secret = is_secret(object);
    let Some(fields) = object.as_object_mut().filter(|_| is_secret) else { return };
    let held = ["data", "stringData"].into_iter().filter_map(|field| fields.shift_remove(field));
    let keys: Vec<String> =
        held.flat_map(|values| values.as_object().cloned().unwrap_or_default()).map(|(key, _)| key).collect();
    fields.insert("stringData".into(), keys.into_iter().map(|key| (key, MASK)).collect());
}

/// Adds labels to an object or a template.
pub(super) fn add_labels(object: &mut Value, labels: &[(&str, &str)]) -> Result<()> {
    let mut place = object;
    for field in ["metadata", "labels"] {
        let wrong = || Error::input(format!("`{field}` must be a map"));
        place = place.as_object_mut().ok_or_else(wrong)?.entry(field).or_insert(Value::Null);
        if place.is_null() {
            *place = Map::new().into();
        }
        place.as_object().ok_or_else(wrong)?;
    }
    for (key, value) in labels {
        place[key] = (*value).into();
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn text_as_an_editor_saves_it_gives_its_objects() {
        let text =
            "\u{feff}---\r\napiVersion: v1\r\nkind: Pod\r\nmetadata: {name: a}\r\n---\r\n# nothing\r\n";
        let expected = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}});
        assert_eq!(objects(text.into()).unwrap(), [expected]);
    }

    #[test]
    fn what_is_no_object_is_refused() {
        for manifest in [json!("pod.yaml"), json!(""), json!([null]), json!(3), json!({"kind": "Pod"})] {
            assert!(objects(manifest.clone()).is_err(), "{manifest}");
        }
    }

    #[test]
    fn a_printed_secret_keeps_its_keys_and_hides_even_short_values() {
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"},
            "data": {"a": "eHl6"}, "stringData": {"b": "xyz"}});
        let printed = masked_document(&objects(secret).unwrap()[0]).unwrap();
        let printed = yaml::parse(&printed, "printed").unwrap();
        assert_eq!(
            (&printed["data"], &printed["stringData"]),
            (&Value::Null, &json!({"a": MASK, "b": MASK}))
        );
    }
}
