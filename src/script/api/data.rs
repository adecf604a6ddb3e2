//! Plain data: YAML, JSON, merging, quoting, time and secrets.

use std::time::Duration;

use rhai::{Dynamic, Map};
use serde_json::Value;
use sha2::{Digest, Sha256};
use url::{Position, Url};

use crate::cluster::{manifest, sealing};
use crate::error::{Context, Error, Kind, Result};
use crate::script::primitive::{Api, Call};
use crate::script::value::{FromScript, IntoScript, Word, to_masked_json};
use crate::secret::{self, Secret};
use crate::tree::{self, Tree};
use crate::{text, yaml};

pub fn declare(api: &mut Api) {
    api.topic("Data");
    api.handle::<Secret>();

    api.declare("to_yaml(value)", "Writes a value as YAML, with secrets masked.")
        .example("to_yaml(#{ replicas: 2 })")
        .bind(|_: &Call, value: Dynamic| Ok(yaml::to_string(&to_masked_json(value)?)?));

    api.declare("from_yaml(text)", "Reads one YAML document.")
        .example(r#"from_yaml("replicas: 2").replicas"#)
        .bind(|_: &Call, text: String| Ok(yaml::parse(&text, "from_yaml")?));

    api.declare("yaml_documents(text)", "Reads every document of a YAML text, as an array.")
        .example(r#"yaml_documents("kind: A\n---\nkind: B").map(|object| object.kind)"#)
        .bind(|_: &Call, text: String| Ok(Value::Array(yaml::parse_manifests(&text, "yaml_documents")?)));

    api.declare("json_text(value)", "Writes a value as JSON on one line, with secrets masked.")
        .example("json_text([1, 2])")
        .bind(|_: &Call, value: Dynamic| Ok(to_masked_json(value)?.to_string()));

    api.declare("from_json(text)", "Reads JSON.").example(r#"from_json("[1, 2]")"#).bind(
        |_: &Call, text: String| {
            Ok(serde_json::from_str::<serde_json::Value>(&text).context(Kind::Input, "from_json")?)
        },
    );

    api.declare(
        "merge(base, over)",
        "Lays one map over another. Maps merge at every depth; anything else replaces.",
    )
    .example("merge(#{ a: #{ b: 1 } }, #{ a: #{ c: 2 } })")
    .bind(|_: &Call, base: Map, over: Map| Ok(merge(base, over)));

    api.declare("items.join(separator)", "Joins strings and numbers into one string.")
        .example(r#"["a", 1].join(", ")"#)
        .bind(|_: &Call, items: Vec<Word>, separator: String| {
            Ok(items.into_iter().map(|word| word.0).collect::<Vec<_>>().join(&separator))
        });

    api.declare("table(header, rows)", "Lays out rows of strings and numbers in columns.")
        .example(r#"print(table(["pod", "restarts"], [["web", 0]]))"#)
        .bind(|_: &Call, header: Vec<String>, rows: Vec<Vec<Word>>| {
            Ok(text::table(header, rows.into_iter().map(|row| row.into_iter().map(|word| word.0).collect())))
        });

    api.declare("shell_quote(word)", "Quotes text so that a shell reads it as one word, and never as code.")
        .example(r#"shell_quote("two words")"#)
        .bind(|_: &Call, word: Word| Ok(shell_quote(&word.0)?));

    api.declare("seconds(duration)", "A duration as whole seconds, rounded up.")
        .example(r#"seconds("2m")"#)
        .bind(|_: &Call, duration: Duration| Ok(duration.as_secs_f64().ceil() as i64));

    api.declare("random_id()", "Eight random hexadecimal digits, for a name that must not collide.")
        .example("`probe-${random_id()}`")
        .bind(|_: &Call| Ok(format!("{:08x}", rand::random::<u32>())));

    api.declare(
        "random_fraction(seed)",
        "A number from 0 up to 1 that looks random, and is the same for the same text.",
    )
    .example(r#"random_fraction("seed 7, trial 1")"#)
    .bind(|_: &Call, seed: Word| {
        let bits =
            Sha256::digest(seed.0).iter().take(6).fold(0u64, |bits, byte| bits << 8 | u64::from(*byte));
        Ok(bits as f64 / (1u64 << 48) as f64)
    });

    api.declare(
        "parse_url(url)",
        "A URL's `scheme`, `host`, `port`, `authority` (as in a Host header) and `path`, with no slash at its end.",
    )
    .example(r#"parse_url("https://example.com/v1").port"#)
    .bind(|_: &Call, text: String| {
        let url = Url::parse(&text).context(Kind::Input, format_args!("`{text}` is not a URL"))?;
        Ok(serde_json::json!({
            "scheme": url.scheme(),
            "host": url.host_str().unwrap_or_default().trim_matches(['[', ']']),
            "port": url.port_or_known_default(),
            "authority": url[Position::BeforeHost..Position::AfterPort],
            "path": url.path().trim_end_matches('/'),
        }))
    });

    api.declare("now()", "The time, as `text` in RFC 3339 and as `unix_ms`.").example("now().text").bind(
        |_: &Call| {
            let now = jiff::Timestamp::now();
            Ok(serde_json::json!({ "text": format!("{now:.3}"), "unix_ms": now.as_millisecond() }))
        },
    );

    api.declare(
        "secret(text)",
        "Wraps a token. It goes into manifests and headers as it is, and prints masked everywhere.",
    )
    .example(r#"print(secret("hf_example"))"#)
    .bind(|_: &Call, text: String| Ok(Secret::new(&text)));

    api.declare("masked(value)", "The value with every known secret masked, also inside its strings.")
        .example(r#"masked(#{ key: secret("hf_example") })"#)
        .bind(|_: &Call, value: Dynamic| {
            let mut value = to_masked_json(value)?;
            secret::mask_strings(&mut value);
            Ok(value)
        });

    api.declare(
        "secrets_in(value)",
        "The user's keys and passwords that a value holds, each by the variable that carries it into a pod.",
    )
    .example(r#"secrets_in(#{ server: #{ api_key: "sk-example" } }).len()"#)
    .bind(|_: &Call, mut value: Value| {
        secret::learn(&value);
        let taken = secret::take_out(&mut value).into_iter();
        Ok(taken.map(|(variable, secret)| (variable.into(), secret.into_script())).collect::<Map>())
    });

    api.declare(
        "sealed(object)",
        "An object or a chart's values as a stack would send them, after the Secret that their keys and passwords move to, if any.",
    )
    .option("release", "They are the values of the release with this name.")
    .internal()
    .bind(|call: &Call, object: Dynamic| {
        // A Secret's values may be too short for the mask to know them.
        let mut object = Value::from_script(object)?;
        manifest::mask_values(&mut object);
        let mut secret = match call.option::<String>("release")? {
            Some(release) => sealing::seal(&mut object, &format!("release/{release}")),
            None => sealing::seal_object(&mut object)?,
        };
        secret.iter_mut().chain([&mut object]).for_each(secret::mask_strings);
        Ok(secret.into_iter().chain([object]).collect::<Vec<_>>())
    });

    api.declare("quantity(text)", "A Kubernetes quantity, such as `500m` or `16Gi`, as a number.")
        .example(r#"quantity("500m")"#)
        .bind(|_: &Call, text: Word| Ok(quantity(&text.0)?));
}

impl Tree for Dynamic {
    fn into_entries(self) -> Result<Vec<(String, Self)>, Self> {
        Ok(self.try_cast_result::<Map>()?.into_iter().map(|(key, value)| (key.into(), value)).collect())
    }

    fn merge_entries(&mut self, entries: Vec<(String, Self)>) {
        let mut map = self.take().try_cast::<Map>().unwrap_or_default();
        entries.into_iter().for_each(|(key, value)| tree::merge(map.entry(key.into()).or_default(), value));
        *self = map.into();
    }
}

fn merge(base: Map, over: Map) -> Map {
    let mut merged = Dynamic::from(base);
    tree::merge(&mut merged, over.into());
    merged.cast()
}

fn shell_quote(word: &str) -> Result<String> {
    Ok(shlex::try_quote(word).context(Kind::Input, "shell_quote")?.into_owned())
}

fn quantity(text: &str) -> Result<f64> {
    let number = text.trim_end_matches(char::is_alphabetic);
    let (unit, base) = text[number.len()..]
        .strip_suffix('i')
        .map_or((&text[number.len()..], 1000f64), |unit| (unit, 1024.0));
    let power = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"]
        .iter()
        .position(|known| *known == unit.replace('K', "k"));
    let scaled =
        number.parse::<f64>().ok().zip(power).map(|(number, power)| number * base.powi(power as i32 - 3));
    scaled.ok_or_else(|| Error::input(format!("`{text}` is not a quantity")))
}
