//! Finds a harness's profile, applies overrides to it and fills in its placeholders.

use std::path::{Path, PathBuf};

use serde_json::{Map, Value};

use super::parse::Workload;
use super::priority_mix;
use crate::builtin::SPECS;
use crate::error::{Error, Kind, Result, nearest};
use crate::{secret, text, yaml};

/// The harness whose profiles llmd's own generator reads.
pub const OWN_FORMAT: &str = "inference-perf";
const PLACEHOLDER: &str = "REPLACE_ENV_";

/// What a profile's placeholders stand for.
#[derive(Default)]
pub struct Placeholders {
    pub model: Option<String>,
    pub url: Option<String>,
    pub max_model_len: Option<u64>,
    pub dataset: Option<PathBuf>,
}

pub struct Lookup<'a> {
    pub harness: &'a str,
    /// The folder that holds `workload/profiles`.
    pub base: &'a Path,
    /// By dotted key.
    pub overrides: Map<String, Value>,
    /// It is for llmd's own generator, which refuses a key that it does not know.
    pub is_checked: bool,
}

/// A checked profile for llmd's own generator, from a name, a path or the profile itself.
pub fn resolve(source: Value, placeholders: &Placeholders) -> Result<Value> {
    Lookup { harness: OWN_FORMAT, base: Path::new(""), overrides: Map::new(), is_checked: true }
        .read(source, placeholders)
}

impl Lookup<'_> {
    pub fn read(&self, source: Value, placeholders: &Placeholders) -> Result<Value> {
        let (origin, mut profile) = match source {
            Value::String(name) => (format!("workload {name}"), self.find(&name)?),
            profile => ("workload".to_owned(), profile),
        };
        secret::learn(&self.overrides.clone().into());
        let mut finish = || {
            for (path, value) in &self.overrides {
                self.set(&mut profile, path, value)?;
            }
            secret::learn(&profile);
            let filled = fill(&mut profile, placeholders);
            if self.is_checked {
                priority_mix::translate(&mut profile)?;
            }
            // Nobody should go and find a data set for a profile that would then be refused.
            match self.is_checked.then(|| Workload::parse(&profile)) {
                Some(Err(error)) if !error.message.contains(PLACEHOLDER) => Err(error),
                checked => filled.and(checked.transpose()),
            }
        };
        finish().map_err(|error| error.during(origin))?;
        Ok(profile)
    }

    fn find(&self, name: &str) -> Result<Value> {
        let folder = self.base.join("workload/profiles").join(self.harness);
        let folders = [folder.clone()]
            .into_iter()
            .chain(self.is_checked.then(|| folder.with_file_name(priority_mix::HARNESS)));
        let in_folders = folders.flat_map(|folder| {
            ["", ".in", ".yaml", ".yaml.in"].map(|end| folder.join(format!("{name}{end}")))
        });
        if let Some(path) = [PathBuf::from(name)].into_iter().chain(in_folders).find(|path| path.is_file()) {
            return yaml::parse(&text::read(&path)?, &path.to_string_lossy());
        }
        let mut shelves = vec![format!("workloads/{}/", self.harness)];
        // A harness that has no profiles built in is given llmd's own, to make of them what it can.
        let has_its_own = SPECS.paths().iter().any(|path| path.starts_with(&shelves[0]));
        shelves.extend((self.harness == OWN_FORMAT || !has_its_own).then(|| "workloads/".into()));
        shelves.rotate_right(usize::from(self.is_checked));
        if let Some(text) =
            shelves.iter().find_map(|shelf| SPECS.text(&format!("{shelf}{}.yaml", stem(name))))
        {
            return yaml::parse(text, name);
        }
        let paths = SPECS.paths();
        let built_in = paths.iter().filter_map(|path| {
            shelves.iter().filter_map(|shelf| path.strip_prefix(shelf)).find(|file| !file.contains('/'))
        });
        let own = std::fs::read_dir(&folder).into_iter().flatten().flatten();
        let own = own.map(|entry| entry.file_name().to_string_lossy().into_owned());
        let names = built_in.map(String::from).chain(own).map(|file| stem(&file).to_owned());
        let places = format!("is not a file, is not in {} and is not built in", folder.display());
        Err(Error::input(format!("the workload `{name}` {places}")).suggest(stem(name), names))
    }

    /// A leading `+` lets the key be new.
    fn set(&self, profile: &mut Value, path: &str, value: &Value) -> Result<()> {
        let may_add = self.is_checked || path.starts_with('+');
        let dotted = path.trim_start_matches('+').replace('[', ".").replace(']', "");
        let unmatched = |why: String| {
            Error::new(Kind::UnknownKey, format!("the override `{path}` matches nothing: {why}"))
        };
        let mut place = profile;
        for key in dotted.split('.') {
            if may_add && place.is_null() {
                *place = Map::new().into();
            }
            place = match place {
                Value::Array(items) => {
                    let count = items.len();
                    let item = key.parse().ok().and_then(|index: usize| items.get_mut(index));
                    item.ok_or_else(|| {
                        unmatched(format!("a list of {count} has no item `{key}`; items count from 0"))
                    })?
                }
                Value::Object(map) if !may_add && !map.contains_key(key) => {
                    let near = nearest(key, map.keys().map(String::as_str))
                        .map(|near| format!("did you mean `{near}`? "));
                    let hint = format!("{}To add a key, write +{path}", near.unwrap_or_default());
                    return Err(unmatched(format!("there is no `{key}`")).hint(hint));
                }
                Value::Object(map) => map.entry(key).or_insert(Value::Null),
                _ => return Err(unmatched(format!("what comes before `{key}` is a single value"))),
            };
        }
        match value {
            Value::Object(inner) if place.is_object() || place.is_array() => {
                let prefix = if path.starts_with('+') { "+" } else { "" };
                inner
                    .iter()
                    .try_for_each(|(key, value)| self.set(place, &format!("{prefix}{key}"), value))?;
            }
            _ => *place = value.clone(),
        }
        Ok(())
    }
}

fn stem(name: &str) -> &str {
    name.trim_end_matches(".in").trim_end_matches(".yaml")
}

/// Works on parsed values, so what is filled in cannot be taken for YAML.
fn fill(value: &mut Value, with: &Placeholders) -> Result<()> {
    match value {
        Value::Array(items) => items.iter_mut().try_for_each(|item| fill(item, with)),
        Value::Object(map) => map.values_mut().try_for_each(|item| fill(item, with)),
        Value::String(text) if text.contains(PLACEHOLDER) => {
            *value = filled(text, with)?;
            Ok(())
        }
        _ => Ok(()),
    }
}

fn filled(text: &str, with: &Placeholders) -> Result<Value> {
    let dataset = with.dataset.as_deref().map(Path::to_string_lossy);
    let dataset = dataset.as_deref().map(|path| path.rsplit_once('/').unwrap_or((".", path)));
    let values: [(&str, Option<Value>); 6] = [
        ("DEPLOY_CURRENT_MODEL", with.model.clone().map(Value::from)),
        ("DEPLOY_CURRENT_TOKENIZER", with.model.clone().map(Value::from)),
        ("HARNESS_STACK_ENDPOINT_URL", with.url.clone().map(Value::from)),
        ("DEPLOY_CURRENT_MAX_MODEL_LEN", with.max_model_len.map(Value::from)),
        ("RUN_DATASET_DIR", dataset.map(|(folder, _)| folder.into())),
        ("RUN_DATASET_FILE", dataset.map(|(_, file)| file.into())),
    ];
    let mut text = text.to_owned();
    for (name, value) in values.into_iter().filter_map(|(name, value)| Some((name, value?))) {
        let placeholder = format!("{PLACEHOLDER}LLMDBENCH_{name}");
        if text == placeholder {
            return Ok(value);
        }
        text = text.replace(&placeholder, &value.as_str().map_or_else(|| value.to_string(), String::from));
    }
    if text.contains(PLACEHOLDER) {
        return Err(Error::input(format!("nothing fills the placeholder in `{text}`")).hint(
            match text.contains("MAX_MODEL_LEN") {
                true => "give --max-context, or write its value in the profile",
                false => {
                    "write its value in the profile, override its key with -o, or name a data set with -x"
                }
            },
        ));
    }
    Ok(text.into())
}
