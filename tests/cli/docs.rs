//! The manual: its links, its worked test, and its glossary.

use std::fs;
use std::path::Path;

use regex::Regex;

use crate::support::{SHORT_WORKLOAD, Sandbox, files_under};

#[test]
fn every_link_leads_to_a_page_and_a_heading() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let mut pages = files_under(&root.join("docs"));
    pages.retain(|page| page.extension().unwrap() == "md");
    let link = Regex::new(r"\]\(([^):#]*)(?:#([^)]+))?\)").unwrap();
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches(['#', ' ']).to_lowercase();
        words.replace(|c: char| !c.is_alphanumeric() && !" -_".contains(c), "").replace(' ', "-")
    };
    for page in pages.into_iter().chain(["README.md", "CHANGELOG.md"].map(|name| root.join(name))) {
        for found in link.captures_iter(&fs::read_to_string(&page).unwrap()) {
            let target = if found[1].is_empty() { page.clone() } else { page.with_file_name(&found[1]) };
            let has = |wanted: regex::Match| {
                let text = fs::read_to_string(&target).unwrap();
                text.lines().any(|line| line.starts_with('#') && anchor(line) == wanted.as_str())
            };
            assert!(target.exists() && found.get(2).is_none_or(has), "{}: {}", page.display(), &found[0]);
        }
    }
}

#[test]
fn the_worked_test_passes() {
    let sandbox = Sandbox::new();
    let page = include_str!("../../docs/how-to/test-scripts.md");
    sandbox.write("tests/standup.rhai", page.split("```").nth(1).unwrap().trim_start_matches("rhai"));
    sandbox.run(["test"]).succeeds().prints("1 passed");
}

#[test]
fn every_column_of_a_run_and_a_comparison_is_in_the_glossary() {
    let sandbox = Sandbox::new();
    sandbox.write("short.yaml", SHORT_WORKLOAD);
    let night = ["nightly", "-w", "short.yaml", "--slo", "ttft_ms.p99 < 60000", "--set", "cost.gpuHour=2"];
    let shown = sandbox.run(night).succeeds().stdout
        + &sandbox.run(["compare", "llmd-results/latest", "llmd-results/latest"]).stdout;
    let headers = shown.lines().filter(|line| line.starts_with("stage  ") || line.contains("  change  "));
    let columns: Vec<_> = headers
        .flat_map(|line| line.split("  "))
        .map(str::trim)
        .filter(|own| !own.is_empty() && !own.starts_with("stage 1"))
        .collect();
    assert!(columns.contains(&"good/s") && columns.contains(&"99% interval"), "{shown}");
    let glossary = include_str!("../../docs/reference/glossary.md");
    assert!(columns.iter().all(|column| glossary.contains(&format!("`{column}`"))), "{columns:?}");
    sandbox.run(["explain", "KV", "use"]).succeeds().prints("How full the KV cache is");
    sandbox.run(["explain", "ttft_ms.p99"]).succeeds().prints("first output");
    sandbox.run(["explain", "engine"]).succeeds().prints("The model server").prints("Default: \"vllm\"");
}
