//! `config.json`, as Python writes it and vLLM reads it.

use serde_json::{Map, Value};

use super::source::{self, Source};
use crate::error::{Context, Error, Kind, Result};

pub const CONFIG: &str = "config.json";
const MODELOPT: &str = "hf_quant_config.json";
const QUANTIZATION: &str = "quantization_config";
const MAX_BYTES: u64 = 16 << 20;

pub async fn read(source: &impl Source) -> Result<Option<Value>> {
    let Some(content) = source.whole(CONFIG, MAX_BYTES).await? else { return Ok(None) };
    let mut config = parse(CONFIG, &content)?;
    let nested = config.get("text_config").and_then(|text| text.get(QUANTIZATION));
    if config.get(QUANTIZATION).into_iter().chain(nested).all(Value::is_null)
        && let Some(content) = source.whole(MODELOPT, MAX_BYTES).await?
    {
        let Some(Value::Object(mut quantization)) = parse(MODELOPT, &content)?.remove("quantization") else {
            return Err(Error::input(format!("{MODELOPT} has no `quantization` object")));
        };
        quantization.insert("quant_method".into(), "modelopt".into());
        config.insert(QUANTIZATION.into(), quantization.into());
    }
    Ok(Some(config.into()))
}

fn parse(name: &str, content: &[u8]) -> Result<Map<String, Value>> {
    source::refuse_pointer(name, content)?;
    serde_json::from_slice(&with_finite_numbers(source::without_bom(content)))
        .context(Kind::Input, format_args!("{name} is not a JSON object"))
}

/// Python writes `Infinity` and `NaN`, which JSON lacks. Outside strings they become `null`.
fn with_finite_numbers(mut rest: &[u8]) -> Vec<u8> {
    let (mut json, mut quoted, mut escaped) = (Vec::with_capacity(rest.len()), false, false);
    while let [byte, tail @ ..] = rest {
        let words: &[&str] = if quoted { &[] } else { &["-Infinity", "Infinity", "NaN"] };
        if let Some(after) = words.iter().find_map(|word| rest.strip_prefix(word.as_bytes())) {
            json.extend(b"null");
            rest = after;
            continue;
        }
        quoted ^= *byte == b'"' && !escaped;
        escaped = *byte == b'\\' && !escaped;
        json.push(*byte);
        rest = tail;
    }
    json
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn pythons_numbers_become_null_outside_strings_only() {
        let text = r#"{"a\\": [0.0, Infinity, -Infinity], "b": "\" NaN", "c": NaN}"#;
        let config = parse(CONFIG, format!("\u{feff}{text}\r\n").as_bytes()).unwrap();
        assert_eq!(Value::from(config), json!({ "a\\": [0.0, null, null], "b": "\" NaN", "c": null }));
    }
}
