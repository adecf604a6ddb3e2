//! The keys of two specs that differ, of those that had a say in both runs.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::deployment::has_engines;
use super::run::Run;
use super::setting::{Setting, between, leaves};
use crate::builtin::SPECS;
use crate::error::{Context, Kind, Result};
use crate::yaml;

/// `spec_keys.yaml` explains each.
#[derive(Deserialize)]
struct Keys {
    always: Vec<String>,
    of_a_method: BTreeMap<String, Vec<Vec<String>>>,
    of_other_methods: Vec<String>,
    of_other_methods_unobserved: Vec<String>,
    never: Vec<String>,
    never_ending_in: Vec<String>,
}

pub fn differences(a: &Run, b: &Run) -> Result<Vec<Setting>> {
    if a.spec.is_null() || b.spec.is_null() {
        return Ok(Vec::new());
    }
    let keys = yaml::parse(include_str!("spec_keys.yaml"), "spec_keys.yaml")?;
    let keys: Keys = serde_json::from_value(keys).context(Kind::Failed, "spec_keys.yaml")?;
    let observed = has_engines(&a.deployment) && has_engines(&b.deployment);
    let has_a_say = |run: &Run, setting: &Setting| match keys
        .of_a_method
        .get(run.spec["method"].as_str().unwrap_or_default())
    {
        Some(groups) => groups.iter().any(|group| setting.is_among(group)),
        None if run.spec["method"].as_str().is_some_and(|method| setting.is_among(&[method])) => true,
        None if observed => setting.is_among(&keys.of_other_methods),
        None => {
            setting.is_among(&keys.of_other_methods) || setting.is_among(&keys.of_other_methods_unobserved)
        }
    };
    let is_off = |setting: &Setting| {
        setting.is_among(&["prefill"]) && [a, b].iter().all(|run| run.spec["prefill"]["enabled"] == false)
    };

    // A key that one version of llmd did not have yet, and that the other left alone, is no change.
    let defaults = yaml::parse(SPECS.text("defaults.yaml").unwrap_or_default(), "defaults.yaml")?;
    let defaults = leaves(&defaults);
    let is_new = |it: &Setting| {
        !it.is_known_in_both()
            && defaults.get(&it.key).is_some_and(|usual| !usual.is_null() && [&it.a, &it.b].contains(usual))
    };

    let mut all = between(&a.spec, &b.spec);
    all.retain(|it| it.is_among(&keys.always) || (has_a_say(a, it) && has_a_say(b, it)));
    all.retain(|it| {
        !it.is_among(&keys.never) && !keys.never_ending_in.iter().any(|end| it.key.ends_with(end))
    });
    all.retain(|it| !is_off(it) && !is_new(it));
    Ok(all)
}
