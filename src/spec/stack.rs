//! One stack's layers, merged over the defaults and settled into what scripts read.

use serde_json::{Value, json};

use super::schema::Schema;
use super::{layout, reference, tree, types};
use crate::error::{Error, Result};
use crate::secret::{self, Secret};

#[derive(Clone, Debug)]
pub struct Stack {
    /// Every key of the defaults, and whatever else the spec set. `huggingface.token` is null.
    pub config: Value,
    pub token: Option<Secret>,
    /// The keys that flags set, down to those of a section, as in `harness.slos`.
    pub flagged: Vec<String>,
}

pub struct Layers<'a> {
    schema: &'a Schema,
    pub config: Value,
    /// The same layers without the defaults.
    given: Value,
    /// Those that came from flags.
    flagged: Value,
    /// That of `--cluster-config`.
    of_cluster: Value,
    is_scenario: bool,
}

impl<'a> Layers<'a> {
    pub fn new(schema: &'a Schema, is_scenario: bool) -> Self {
        let mut config = schema.defaults.clone();
        if is_scenario {
            tree::merge(&mut config, schema.scenario.defaults.clone());
        }
        Self {
            schema,
            config,
            given: Value::Null,
            flagged: Value::Null,
            of_cluster: Value::Null,
            is_scenario,
        }
    }

    pub fn add(&mut self, layer: &Value) {
        tree::merge(&mut self.config, layer.clone());
        tree::merge(&mut self.given, layer.clone());
    }

    pub fn add_cluster(&mut self, layer: &Value) {
        self.add(layer);
        self.of_cluster = layer.clone();
    }

    pub fn add_flags(&mut self, layer: Value) {
        self.add(&layer);
        tree::merge(&mut self.flagged, layer);
    }

    pub fn check_and_add(&mut self, layer: Value) -> Result<()> {
        self.add_flags(layout::flatten(layer, self.schema)?);
        Ok(())
    }

    pub fn settle(mut self, ambient_token: Option<&Secret>) -> Result<Stack> {
        // Taken out first, so that no reference can copy it into plain text.
        let token = tree::take(&mut self.config, "huggingface.token");
        let token = token.as_ref().and_then(Value::as_str).map(str::trim).filter(|token| !token.is_empty());
        if token.is_some() {
            self.config["huggingface"]["sendToken"] = "always".into();
        }
        let named =
            ["name", "method", "model.name", "namespace.name"].map(|path| tree::get(&self.config, path));
        let listed = self.config["control"]["notSecret"].as_array().into_iter().flatten();
        named.into_iter().flatten().chain(listed).filter_map(Value::as_str).for_each(secret::declare_public);
        secret::learn(&self.given);
        let token = token.map(Secret::given).or_else(|| ambient_token.cloned());
        self.choose_method();
        self.apply_preset()?;
        let defaults = self.apply_engine_defaults();
        self.pin_versions(&defaults);
        self.schema.refuse_unsupported(&self.config)?;
        let mut config = reference::replace_all(&self.config, self.schema)?;
        self.schema.conform(&mut config, "")?;
        // A reference may have carried a key to where it shows as one.
        secret::learn(&config);
        self.settle_switches(&mut config);
        self.drop_accelerator_defaults(&mut config);
        self.settle_pull_policies(&mut config);
        if config["namespace"]["name"] == "auto" {
            config["namespace"]["name"] = "".into();
        }
        // llmd's own load reads that harness's profiles.
        if config["harness"]["name"] == "priority-mix" {
            config["harness"]["name"] = "llmd".into();
        }
        check_names(&config)?;
        config["huggingface"]["token"] = Value::Null;
        self.list_given_keys(&mut config);
        let flagged = self.flagged_keys();
        Ok(Stack { token: token.filter(|_| config["huggingface"]["enabled"] == true), config, flagged })
    }

    /// For a method that deploys the user's own files, which a default must not change. A scenario's keys describe
    /// what llm-d-benchmark's other methods deploy, so they do not count.
    fn list_given_keys(&self, config: &mut Value) {
        let path = tree::join(config["method"].as_str().unwrap_or_default(), "given");
        if tree::get(&self.schema.defaults, &path).is_some() {
            let flagged = tree::paths(&self.flagged, "");
            let mut of_cluster = tree::paths(&self.of_cluster, "");
            of_cluster.retain(|key| !flagged.contains(key));
            let keys = if self.is_scenario {
                [flagged, of_cluster.clone()].concat()
            } else {
                tree::paths(&self.given, "")
            };
            let given = json!({ "keys": keys, "of_cluster": of_cluster, "is_scenario": self.is_scenario });
            tree::put(config, &path, given);
        }
        for (key, list) in &self.schema.lists_given {
            if tree::get(config, key).is_some_and(|value| !tree::is_blank(value)) {
                tree::put(config, list, tree::paths(&self.given, "").into());
            }
        }
    }

    fn flagged_keys(&self) -> Vec<String> {
        let sections = self.flagged.as_object().into_iter().flatten();
        let keys = sections.flat_map(|(name, section)| match section.as_object() {
            Some(keys) => keys.keys().map(|key| tree::join(name, key)).collect(),
            None => vec![name.clone()],
        });
        keys.collect()
    }

    fn choose_method(&mut self) {
        let methods = &self.schema.methods;
        let is_enabled = |method: &&String| types::boolean(&self.config[method]["enabled"]) == Some(true);
        let enabled: Vec<&String> = methods.order.iter().filter(is_enabled).collect();
        if self.config["method"] == "" {
            self.config["method"] = enabled.first().copied().unwrap_or(&methods.fallback).as_str().into();
        }
        for method in enabled {
            self.config[method]["enabled"] = (self.config["method"] == **method).into();
        }
    }

    fn apply_preset(&mut self) -> Result<()> {
        let Some(name) = self.config["resourcePreset"].as_str().filter(|name| !name.is_empty()) else {
            return Ok(());
        };
        let mut presets = self.schema.presets.clone();
        tree::merge(&mut presets, self.config["resourcePresets"].clone());
        let preset = presets.get(name).ok_or_else(|| {
            let known = presets.as_object().into_iter().flat_map(|presets| presets.keys());
            Error::input(format!("`resourcePreset` cannot be `{name}`")).suggest(name, known)
        })?;
        let preset = layout::flatten(preset.clone(), self.schema);
        self.add(&preset.map_err(|error| error.during("resourcePresets"))?);
        Ok(())
    }

    /// Returns all the defaults as the stack's engine has them.
    fn apply_engine_defaults(&mut self) -> Value {
        let mut defaults = self.schema.defaults.clone();
        if let Some(own) = self.config["engine"].as_str().and_then(|name| self.schema.engines.get(name)) {
            tree::merge(&mut defaults, own.clone());
            for path in tree::paths(own, "") {
                if tree::get(&self.given, &path).is_none_or(Value::is_null) {
                    tree::put(&mut self.config, &path, tree::get(own, &path).cloned().unwrap_or_default());
                }
            }
        }
        defaults
    }

    fn pin_versions(&mut self, defaults: &Value) {
        for path in &self.schema.pinned {
            let repository = tree::join(path.rsplit_once('.').unwrap_or_default().0, "repository");
            if tree::get(&self.config, path).is_some_and(|version| version == "auto")
                && tree::get(&self.config, &repository) == tree::get(defaults, &repository)
            {
                tree::put(&mut self.config, path, tree::get(defaults, path).cloned().unwrap_or_default());
            }
        }
    }

    fn settle_switches(&self, config: &mut Value) {
        for (path, switch) in &self.schema.switches {
            if tree::get(config, path).is_some_and(|value| value == "auto") {
                let mut given = self.given.clone();
                tree::take(&mut given, path);
                let ignored =
                    config["method"].as_str().and_then(|method| self.schema.methods.ignores.get(method));
                for section in ignored.into_iter().flatten() {
                    tree::take(&mut given, section);
                }
                let is_set =
                    |key: &String| tree::get(&given, key).is_some_and(|value| !tree::is_blank(value));
                let on = switch.set.iter().any(is_set) || self.mentions(&given, "", &switch.mentioned);
                tree::put(config, path, on.into());
            }
        }
    }

    fn drop_accelerator_defaults(&self, config: &mut Value) {
        let method = config["method"].as_str().unwrap_or_default();
        let server = &config[self.schema.methods.servers.get(method).map_or(method, String::as_str)];
        let count = &server["accelerator"]["count"];
        if *count != 0 && !(count.is_null() && server["parallelism"]["tensor"] == 0) {
            return;
        }
        for path in &self.schema.scenario.for_accelerators {
            if tree::get(&self.given, path).is_none() {
                tree::put(config, path, tree::get(&self.schema.defaults, path).cloned().unwrap_or_default());
            }
        }
    }

    fn settle_pull_policies(&self, section: &mut Value) {
        if section["pullPolicy"] == "auto" {
            let moves = self.schema.moving_tags.iter().any(|tag| section["tag"] == **tag);
            section["pullPolicy"] = if moves { "Always" } else { "IfNotPresent" }.into();
        }
        for inner in section.as_object_mut().into_iter().flat_map(|map| map.values_mut()) {
            self.settle_pull_policies(inner);
        }
    }

    fn mentions(&self, value: &Value, path: &str, text: &str) -> bool {
        match value {
            _ if self.schema.is_foreign(path) => false,
            Value::Object(map) => {
                map.iter().any(|(key, item)| self.mentions(item, &tree::join(path, key), text))
            }
            _ => value.to_string().contains(text),
        }
    }
}

/// These become parts of file paths and object names.
fn check_names(config: &Value) -> Result<()> {
    let check = |path: &str, rule: &str, is_valid: fn(&str) -> bool| {
        let name = tree::get(config, path).and_then(Value::as_str).unwrap_or_default();
        if is_valid(name) {
            return Ok(());
        }
        Err(Error::input(format!("`{path}` cannot be {name:?}")).hint(rule))
    };
    check("name", "use up to 100 characters, with no slash and no leading dot", |name| {
        (1..=100).contains(&name.len())
            && !name.starts_with('.')
            && !name.contains(|c: char| c == '/' || c.is_control())
    })?;
    check(
        "namespace.name",
        "name one namespace: up to 63 lower-case letters, digits and inner dashes",
        |name| {
            let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
            name.len() <= 63 && name.chars().all(is_allowed) && name.trim_matches('-') == name
        },
    )?;
    check("model.name", "name one model, as in facebook/opt-125m", |name| {
        !name.is_empty() && !name.contains(',')
    })?;
    for path in ["method", "engine", "harness.name"] {
        check(path, "give one name, of letters, digits, `-` and `_`", |name| {
            !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
        })?;
    }
    Ok(())
}
