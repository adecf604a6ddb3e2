//! Whether an object on the cluster is what a manifest asks for, besides what the server filled in or rewrote.

use serde_json::Value;

/// The path of the first field that the live object lacks or has otherwise.
pub fn first(manifest: &Value, live: &Value) -> Option<String> {
    let fields = manifest.as_object()?.iter();
    let mut content = fields.filter(|(key, _)| !["apiVersion", "metadata", "status"].contains(&key.as_str()));
    content.find_map(|(key, wanted)| at(key.clone(), wanted, &live[key]))
}

fn at(path: String, wanted: &Value, live: &Value) -> Option<String> {
    let is_same = match (wanted, live) {
        (Value::Null, _) => true,
        (Value::Object(fields), _) => {
            return fields.iter().find_map(|(key, wanted)| at(format!("{path}.{key}"), wanted, &live[key]));
        }
        (Value::Array(wanted), Value::Array(live)) if wanted.len() == live.len() => {
            let mut pairs = wanted.iter().zip(live).enumerate();
            return pairs.find_map(|(index, (wanted, live))| at(format!("{path}.{index}"), wanted, live));
        }
        // The server leaves out what is empty.
        (Value::Array(wanted), Value::Null) => wanted.is_empty(),
        (_, Value::Null) => *wanted == "" || *wanted == false || *wanted == 0,
        _ => {
            wanted == live
                || (is_quantity(&path) && quantity(wanted).is_some_and(|own| Some(own) == quantity(live)))
        }
    };
    (!is_same).then_some(path)
}

fn is_quantity(path: &str) -> bool {
    path.split('.').any(|key| ["limits", "requests", "hard", "capacity", "sizeLimit"].contains(&key))
}

/// In thousandths. The server writes 0.5 as 500m, and 1024Mi as 1Gi.
fn quantity(value: &Value) -> Option<i128> {
    let text = value.as_str().map_or_else(|| value.to_string(), String::from);
    let amount = text.trim_end_matches(char::is_alphabetic);
    let power = |prefixes: &str, prefix: &str| Some(prefixes.find(prefix)? as i32 + 1);
    let unit = match &text[amount.len()..] {
        "" => 1.0,
        "m" => 0.001,
        unit => match unit.strip_suffix('i') {
            Some(prefix) => 1024_f64.powi(power("KMGTPE", prefix)?),
            None => 1000_f64.powi(power("kMGTPE", unit)?),
        },
    };
    Some((amount.parse::<f64>().ok()? * unit * 1000.0).round() as i128)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_the_server_adds_drops_or_rewrites_is_no_difference() {
        let wanted = json!({"metadata": {"name": "a"}, "spec": {
            "args": [], "hostIPC": false, "ports": [{"port": 80}], "limits": {"cpu": 0.5, "memory": "1024Mi", "gpu": 1},
        }});
        let live = json!({"spec": {
            "ports": [{"port": 80, "protocol": "TCP"}], "limits": {"cpu": "500m", "memory": "1Gi", "gpu": "1"},
        }});
        assert_eq!(first(&wanted, &live), None);
    }

    #[test]
    fn a_difference_is_named_by_its_path() {
        for (wanted, live, path) in [
            (json!({"data": {"a": "1.0"}}), json!({"data": {"a": "1"}}), "data.a"),
            (json!({"data": {"a": "1"}}), json!({}), "data.a"),
            (json!({"limits": {"memory": "1G"}}), json!({"limits": {"memory": "1Gi"}}), "limits.memory"),
            (json!({"ports": [{"port": 80}]}), json!({"ports": [{"port": 81}]}), "ports.0.port"),
            (json!({"args": []}), json!({"args": ["-v"]}), "args"),
        ] {
            assert_eq!(first(&wanted, &live).as_deref(), Some(path));
        }
    }
}
