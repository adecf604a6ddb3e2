//! Finds a workload profile and fills in its placeholders.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::workload::Workload;
use crate::builtin::SPECS;
use crate::error::{Error, Result};
use crate::{text, yaml};

const FOLDER: &str = "workload/profiles/inference-perf";
const PLACEHOLDER: &str = "REPLACE_ENV_LLMDBENCH_";

/// What a profile's placeholders stand for.
#[derive(Default)]
pub struct Placeholders {
    pub model: Option<String>,
    pub url: Option<String>,
    pub max_model_len: Option<u64>,
}

/// A checked profile, from a name, a path or the profile itself.
pub fn resolve(source: Value, placeholders: &Placeholders) -> Result<Value> {
    let (origin, mut profile) = match source {
        Value::String(name) => (format!("workload {name}"), find(&name)?),
        profile => ("workload".to_owned(), profile),
    };
    fill(&mut profile, placeholders)
        .and_then(|()| Workload::parse(&profile))
        .map_err(|error| error.during(origin))?;
    Ok(profile)
}

fn find(name: &str) -> Result<Value> {
    let in_folder =
        ["", ".in", ".yaml", ".yaml.in"].map(|end| Path::new(FOLDER).join(format!("{name}{end}")));
    if let Some(path) = [PathBuf::from(name)].iter().chain(&in_folder).find(|path| path.is_file()) {
        return yaml::parse(&text::read(path)?, &path.to_string_lossy());
    }
    if let Some(text) = SPECS.text(&format!("workloads/{}.yaml", stem(name))) {
        return yaml::parse(text, name);
    }
    let built_in = SPECS.paths().into_iter().filter_map(|path| path.strip_prefix("workloads/"));
    let own = std::fs::read_dir(FOLDER).into_iter().flatten().flatten();
    let own = own.map(|entry| entry.file_name().to_string_lossy().into_owned());
    let names = built_in.map(String::from).chain(own).map(|file| stem(&file).to_owned());
    Err(Error::input(format!("the workload `{name}` is not a file, is not in {FOLDER} and is not built in"))
        .suggest(stem(name), names))
}

fn stem(name: &str) -> &str {
    name.trim_end_matches(".in").trim_end_matches(".yaml")
}

/// Works on parsed values, so what is filled in cannot be taken for YAML.
fn fill(value: &mut Value, with: &Placeholders) -> Result<()> {
    match value {
        Value::Array(items) => items.iter_mut().try_for_each(|item| fill(item, with)),
        Value::Object(map) => map.values_mut().try_for_each(|item| fill(item, with)),
        Value::String(text) => {
            for (name, known) in [
                ("DEPLOY_CURRENT_MODEL", &with.model),
                ("DEPLOY_CURRENT_TOKENIZER", &with.model),
                ("HARNESS_STACK_ENDPOINT_URL", &with.url),
                ("DEPLOY_CURRENT_MAX_MODEL_LEN", &with.max_model_len.map(|length| length.to_string())),
            ] {
                if let Some(known) = known {
                    *text = text.replace(&format!("{PLACEHOLDER}{name}"), known);
                }
            }
            match text.contains(PLACEHOLDER) {
                true => Err(Error::input(format!("nothing fills the placeholder in `{text}`"))
                    .hint("write its value in the profile, or pass `model`, `url` or `max_model_len`")),
                false => Ok(()),
            }
        }
        _ => Ok(()),
    }
}
