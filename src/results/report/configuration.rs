//! What served a run, and how its spec differs from the defaults.

use std::sync::LazyLock;

use maud::{Markup, html};
use serde_json::Value;

use super::page::{self, plain};
use crate::builtin::SPECS;
use crate::results::compare::{Setting, between};
use crate::results::stored::Run;
use crate::yaml;

const OF_AN_ENGINE: [(&str, &str); 6] = [
    ("role", "Role"),
    ("image", "Image"),
    ("version", "Version"),
    ("gpu", "GPU"),
    ("gpus", "GPUs each"),
    ("replicas", "Replicas"),
];
/// The sections that only some methods read.
const OF_METHODS: [&str; 8] =
    ["local", "standalone", "modelservice", "dynamo", "ome", "decode", "prefill", "router"];

static DEFAULTS: LazyLock<Value> = LazyLock::new(|| {
    yaml::parse(SPECS.text("defaults.yaml").unwrap_or_default(), "defaults.yaml")
        .expect("built in, and tested")
});

pub fn section(run: &Run) -> Markup {
    let [spec, deployment] =
        ["spec.yaml", "deployment.json"].map(|name| run.parsed(name).unwrap_or_default());
    let engines = deployment["engines"].as_array().map_or(&[][..], Vec::as_slice);
    let columns = Vec::from_iter(
        OF_AN_ENGINE.into_iter().filter(|(key, _)| engines.iter().any(|own| !own[key].is_null())),
    );
    let own: &[&str] = match spec["method"].as_str().unwrap_or_default() {
        "modelservice" | "kustomize" => &["modelservice", "decode", "prefill", "router"],
        "dynamo" | "manifests" => &["dynamo", "decode", "prefill"],
        method => &[method],
    };
    let is_chosen = |setting: &Setting| {
        let is_derived = setting.a.as_str().is_some_and(|usual| usual.contains("${") || usual == "auto");
        let is_idle = setting.is_among(&OF_METHODS) && !setting.is_among(own);
        !is_derived && !is_idle && !setting.b.is_null() && !setting.key.contains(".given")
    };
    let chosen = Vec::from_iter(between(&DEFAULTS, &spec).into_iter().filter(is_chosen));
    html! {
        @if !run.configuration.is_empty() {
            h2 { "Configuration" }
            @if !columns.is_empty() {
                @let rows = engines.iter().map(|engine| columns.iter().map(|(key, _)| plain(&engine[key])).collect());
                (page::grid(&Vec::from_iter(columns.iter().map(|(_, title)| title)), rows, columns.len()))
            }
            @if !chosen.is_empty() {
                details {
                    summary { "The settings that are not defaults" }
                    (page::grid(&["Setting", "Value"], chosen.iter().map(|own| vec![own.key.clone(), plain(&own.b)]), 2))
                }
            }
            p.note { "All of it is in the run's folder: " (Vec::from_iter(run.configuration.iter().map(|(name, _)| *name)).join(", ")) "." }
        }
    }
}
