//! The stdlib's public functions, and what may import what, in Rhai and in Rust.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use regex::Regex;

use crate::support::{Sandbox, files_under};

const PLUG_INS: [&str; 5] = ["methods", "engines", "harnesses", "runners", "strategies"];

/// The text of each file with this extension, by its path without that.
fn files(folder: &str, extension: &str) -> BTreeMap<String, String> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join(folder);
    let paths = files_under(&root).into_iter().filter(|path| path.extension().unwrap() == extension);
    let name = |path: &Path| path.strip_prefix(&root).unwrap().with_extension("").display().to_string();
    paths.map(|path| (name(&path), fs::read_to_string(path).unwrap())).collect()
}

fn captured(pattern: &str, text: &str) -> BTreeSet<String> {
    Regex::new(pattern).unwrap().captures_iter(text).map(|found| found[1].to_owned()).collect()
}

fn imports(text: &str) -> BTreeSet<String> {
    captured(r#"(?m)^\s*import "([^"]+)""#, text)
}

/// `methods/ome` for itself and for each of its parts.
fn plug_in_of(module: &str) -> Option<String> {
    let parts: Vec<&str> = module.split('/').take(2).collect();
    PLUG_INS.contains(&parts[0]).then(|| parts.join("/"))
}

fn reached(start: &str, edges: &impl Fn(&str) -> BTreeSet<String>) -> BTreeSet<String> {
    let (mut seen, mut next) = (BTreeSet::new(), Vec::from_iter(edges(start)));
    while let Some(module) = next.pop() {
        if seen.insert(module.clone()) {
            next.extend(edges(&module));
        }
    }
    seen
}

/// A function may join this list, and none may leave it.
#[test]
fn the_public_functions_are_few_described_and_listed() {
    let page = Sandbox::new().run(["reference", "--stdlib"]).succeeds().stdout;
    let (mut module, mut listed) = ("", Vec::new());
    for line in page.lines() {
        if let Some(name) = line.strip_prefix("## ") {
            module = name.trim_matches('`');
        } else if let Some((signature, rest)) = line.strip_prefix("- `").and_then(|line| line.split_once('`'))
        {
            assert!(rest.split_whitespace().count() > 3, "{module}::{signature} has no description");
            listed.push(format!("{module}::{signature}"));
        }
    }
    assert!(listed.len() <= 115, "{} public functions", listed.len());
    insta::assert_snapshot!("public", listed.join("\n"));
}

#[test]
fn scripts_import_only_what_is_public() {
    for (script, text) in files("scripts", "rhai") {
        for module in imports(&text) {
            assert!(
                !module.starts_with("internal/") && plug_in_of(&module).is_none(),
                "{script} imports {module}"
            );
        }
    }
}

#[test]
fn only_a_plug_in_imports_its_own_parts_and_the_phases_load_none() {
    let stdlib = files("stdlib", "rhai");
    for (module, text) in &stdlib {
        // The public modules under dynamo/ are the face of that method's tools.
        let own =
            if module.starts_with("dynamo/") { Some("methods/dynamo".into()) } else { plug_in_of(module) };
        for other in imports(text) {
            assert!(plug_in_of(&other).is_none_or(|other| Some(other) == own), "{module} imports {other}");
        }
    }
    let loaded = reached("phases", &|module| imports(&stdlib[module]));
    let vendors = ["dynamo", "ome_", "genai", "aiperf"];
    assert!(!loaded.iter().any(|module| vendors.iter().any(|name| module.contains(name))), "{loaded:?}");
}

#[test]
fn flags_are_read_only_by_entry_scripts_and_phases() {
    let entries = ["phases", "prelude", "cycle", "search", "experiment", "tuning", "study"];
    let call = Regex::new(r"\bflags\(\)").unwrap();
    for (module, text) in files("stdlib", "rhai") {
        let may = entries.contains(&module.as_str()) || module.starts_with("phases/");
        assert!(may || !call.is_match(&text), "{module} reads flags()");
    }
}

#[test]
fn every_module_that_moved_is_there_and_in_the_changelog() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let read = |path| fs::read_to_string(root.join(path)).unwrap();
    let (stdlib, changelog, moved) =
        (files("stdlib", "rhai"), read("CHANGELOG.md"), read("src/script/check/moved.yaml"));
    for (old, new) in moved.lines().skip(1).map(|line| line.split_once(": ").unwrap()) {
        assert!(!stdlib.contains_key(old) && stdlib.contains_key(new), "{old} is not at {new}");
        assert!(changelog.contains(&format!("`{old}`")), "the changelog lacks {old}");
    }
}

/// A part is a folder or file directly in `src` or in `src/load`.
#[test]
fn the_parts_of_the_rust_form_no_circle() {
    let part = |path: &str| {
        let words: Vec<&str> = path.split(['/', ':']).filter(|word| !word.is_empty()).collect();
        let is_inner = words[0] == "load" && words.get(1).is_some_and(|word| LOAD.contains(word));
        words[..1 + usize::from(is_inner)].join("/")
    };
    const LOAD: [&str; 4] = ["run", "prompts", "client", "workload"];
    let mut uses: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
    for (path, text) in files("src", "rs") {
        let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
        let mut named = captured(r"(?m)^[^/\n]*?crate::(\w+(?:::\w+)?)", code);
        named.extend(
            captured(r"use crate::\{([^}]+)\}", code).iter().flat_map(|list| captured(r"(\w+)", list)),
        );
        let own = part(&path);
        uses.entry(own.clone())
            .or_default()
            .extend(named.iter().map(|name| part(name)).filter(|other| *other != own));
    }
    let edges = |part: &str| uses.get(part).cloned().unwrap_or_default();
    for part in uses.keys() {
        assert!(!reached(part, &edges).contains(part), "{part} is in a circle: {uses:#?}");
    }
    for (part, other) in
        [("load/client", "load/run"), ("load/run", "sim"), ("summary", "load"), ("net", "summary")]
    {
        assert!(!reached(part, &edges).iter().any(|found| found.starts_with(other)), "{part} uses {other}");
    }
}
