//! Workload profiles, of llmd's own generator and of other harnesses.

use serde_json::Value;

use crate::error::Error;
use crate::load::profile::{Lookup, OWN_FORMAT, Placeholders};
use crate::script::primitive::{Api, Call, Outcome};

const OPTIONS: &[(&str, &str)] = &[
    ("model", "Fills the profile's placeholders for the model and its tokenizer."),
    ("url", "Fills the placeholder for the endpoint."),
    ("max_model_len", "Fills the placeholder for the context length."),
    ("dataset", "A path that fills the placeholders for a data set's folder and file."),
    ("overrides", "Values by dotted key, as in `load.stages.0.rate`. One that matches nothing throws."),
];

pub fn declare(api: &mut Api) {
    api.topic("Profiles");

    api.declare(
        "workload(source)",
        "Checks a profile for llmd's own generator, and returns it as a map. The source is a map, a path, or a name \
         in ./workload/profiles/inference-perf or built in.",
    )
    .options(OPTIONS)
    .example(r#"workload("quick", #{ overrides: #{ "load.stages.0.rate": 9 } }).load.stages"#)
    .bind(|call: &Call, source: Value| read(call, OWN_FORMAT, source, true));

    api.declare(
        "profile(harness, source)",
        "Like `workload`, for any harness, and with no check of its keys.",
    )
    .options(OPTIONS)
    .example(r#"profile("inference-perf", "quick").load.type"#)
    .bind(|call: &Call, harness: String, source: Value| read(call, &harness, source, false));
}

fn read(call: &Call, harness: &str, source: Value, is_checked: bool) -> Outcome<Value> {
    let placeholders = Placeholders {
        model: call.option("model")?,
        url: call.option("url")?,
        max_model_len: call.option::<usize>("max_model_len")?.map(|length| length as u64),
        dataset: call.option("dataset")?,
    };
    let overrides = match call.option("overrides")? {
        None => Default::default(),
        Some(Value::Object(overrides)) => overrides,
        Some(_) => return Err(Error::input("option `overrides`: expected a map").into()),
    };
    let base = call.host.flags.base_dir.clone().unwrap_or_default();
    Ok(Lookup { harness, base: &base, overrides, is_checked }.read(source, &placeholders)?)
}
