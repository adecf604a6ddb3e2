//! Reports: of runs and experiments, whole and damaged.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::support::{Sandbox, files_under};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// Copies a folder that the first release wrote. It is never made again: later releases must open it.
fn stored(sandbox: &Sandbox, dir: &str) {
    let source = Path::new(ROOT).join("tests/cli/format-1");
    for file in files_under(&source) {
        let name = file.strip_prefix(&source).unwrap().display();
        sandbox.write(&format!("{dir}/{name}"), fs::read(&file).unwrap());
    }
}

fn edit(sandbox: &Sandbox, file: &str, change: impl FnOnce(&mut Value)) {
    let mut value = sandbox.read_json(file);
    change(&mut value);
    sandbox.write(file, value.to_string());
}

fn sheet(sandbox: &Sandbox, dir: &str) -> Vec<HashMap<String, String>> {
    let mut reader = csv::Reader::from_path(sandbox.path(dir).join("summary.csv")).unwrap();
    reader.deserialize().map(Result::unwrap).collect()
}

fn column(sandbox: &Sandbox, dir: &str, name: &str) -> Vec<String> {
    sheet(sandbox, dir).iter().map(|row| row[name].clone()).collect()
}

#[track_caller]
fn page(sandbox: &Sandbox, dir: &str, present: &[&str], absent: &[&str]) {
    let page = sandbox.read(format!("{dir}/report.html"));
    present.iter().for_each(|text| assert!(page.contains(text), "the page lacks {text}"));
    absent.iter().for_each(|text| assert!(!page.contains(text), "the page has {text}"));
}

fn experiment(sandbox: &Sandbox, points: Value) {
    let file = json!({
        "format": 1, "kind": "tune", "name": "sweep", "status": "passed", "started": "2026-01-01T00:00:00Z",
        "headline": "a wins", "best": "a", "points": points,
    });
    sandbox.write("e/experiment.json", file.to_string());
}

#[test]
fn a_folder_of_format_1_opens_whole() {
    let sandbox = Sandbox::new();
    stored(&sandbox, "r");
    assert_eq!(sandbox.eval(r#"write_report("r").damage"#).succeeds().json(), json!([]));
    let parts = ["· passed ·", "Simulated.", "Pareto front", "Latency distributions", "KV cache", "SLOs"];
    page(&sandbox, "r", &parts, &["half-written", "<script", "src="]);
    page(&sandbox, "r", &["Whole phase", "spec.yaml", "platform.json"], &[]);

    let (rows, summary) = (sheet(&sandbox, "r"), sandbox.read_json("r/summary.json"));
    assert_eq!(rows.len(), 2);
    assert_eq!(rows[1]["ttft_ms.p99"].parse().ok(), summary["stages"][1]["ttft_ms"]["p99"].as_f64());
}

#[test]
fn a_run_uploads_its_report_and_a_failed_one_says_why() {
    let (sandbox, nightly) = (Sandbox::new(), format!("{ROOT}/scripts/nightly.rhai"));
    let output = format!("output={}", sandbox.path("copy").display());
    sandbox.run([&nightly, "--set", &output]).succeeds();
    let copy = Path::new("copy").join(sandbox.path("llmd-results/latest").read_link().unwrap());
    page(&sandbox, copy.to_str().unwrap(), &["· passed ·", "Whole phase"], &["half-written"]);

    sandbox.run([&nightly, "--set", "local.command=[sh, -c, 'exit 3', '{port}']"]).exits(1);
    let why = ["· failed ·", "the model server exited before it was ready"];
    page(&sandbox, "llmd-results/latest", &why, &["half-written", "<svg"]);
    assert_eq!(column(&sandbox, "llmd-results/latest", "status"), ["failed"]);
}

#[test]
fn damage_is_named_and_the_rest_still_loads() {
    let sandbox = Sandbox::new();
    ["cut", "newer", "killed"].iter().for_each(|dir| stored(&sandbox, dir));

    let records = sandbox.read("cut/requests.jsonl");
    sandbox.write("cut/requests.jsonl", &records[..records.len() - 4]);
    sandbox.run(["report", "cut"]).succeeds().says("holds 11 of 12 requests");
    page(&sandbox, "cut", &["1 of 12 lines cannot be read", "Latency distributions"], &[]);

    edit(&sandbox, "newer/summary.json", |summary| summary["format"] = json!(2));
    sandbox.run(["report", "newer"]).succeeds().says("summary.json: its format is 2");
    page(&sandbox, "newer", &["· unknown ·", "Timeline"], &["Pareto"]);

    edit(&sandbox, "killed/run.json", |run| run["status"] = json!("running"));
    fs::remove_file(sandbox.path("killed/spec.yaml")).unwrap();
    sandbox.run(["report", "killed"]).succeeds().says("was killed").says("spec.yaml is missing");
    page(&sandbox, "killed", &["· running ·", "Pareto front"], &[]);

    sandbox.run(["report", "."]).exits(2).says("is not a results folder");
}

#[test]
fn another_harness_gets_only_what_its_summary_holds() {
    let sandbox = Sandbox::new();
    stored(&sandbox, "r");
    edit(&sandbox, "r/summary.json", |summary| {
        summary["harness"] = json!("guidellm");
        summary["stages"][0]["ttft_ms"] = json!({ "mean": 51.0 });
    });
    for name in ["requests.jsonl", "metrics.jsonl", "setup.json"] {
        fs::remove_file(sandbox.path("r").join(name)).unwrap();
    }
    sandbox.run(["report", "r"]).succeeds();
    page(&sandbox, "r", &["Time to first token, mean"], &["Timeline", "distributions", "half-written"]);
}

#[test]
fn an_experiment_has_a_row_for_each_point_and_stage() {
    let sandbox = Sandbox::new();
    ["e/points/a", "e/points/b", "outside"].iter().for_each(|dir| stored(&sandbox, dir));
    let points = json!([
        { "name": "a", "dir": "points/a", "settings": { "tp": -1 }, "status": "passed" },
        { "name": "b", "dir": "points/b", "settings": { "tp": 2 }, "status": "failed", "reason": "too slow" },
        { "name": "c", "dir": "points/c", "settings": {}, "status": "skipped", "reason": "does not fit" },
        { "name": "d", "dir": "../outside", "settings": {}, "status": "passed" },
    ]);
    experiment(&sandbox, points);
    sandbox.run(["report", "e"]).succeeds().says("d: its folder is missing");
    page(&sandbox, "e", &["a wins", "The best point", "does not fit", "not passed"], &[]);
    assert_eq!(
        column(&sandbox, "e", "status"),
        ["passed", "passed", "failed", "failed", "skipped", "unknown"]
    );
    assert_eq!(column(&sandbox, "e", "settings.tp"), ["-1", "-1", "2", "2", "", ""]);

    edit(&sandbox, "e/experiment.json", |file| file["points"][0]["status"] = json!("failed"));
    sandbox.run(["report", "e"]).succeeds();
    page(&sandbox, "e", &["not passed"], &["Pareto front", "The best"]);

    sandbox.write("e/experiment.json", "{\"format\": 1, \"poi");
    sandbox.run(["report", "e"]).succeeds().says("cannot read experiment.json");
    assert_eq!(column(&sandbox, "e", "name"), ["a", "a", "b", "b"]);
}

#[test]
fn setups_get_curves_and_what_needs_care_comes_before_the_table() {
    let sandbox = Sandbox::new();
    ["e/points/a", "e/points/b"].iter().for_each(|dir| stored(&sandbox, dir));
    edit(&sandbox, "e/points/b/summary.json", |summary| {
        summary["warnings"] = json!(["The client ran late."]);
        summary["stages"][0]["ttft_ms"]["p99"] = json!(90_000.0);
    });
    let point = |name: &str| {
        let settings = json!({ "model.name": "m", "decode.replicas": name, "prefill.replicas": name });
        json!({ "name": name, "dir": format!("points/{name}"), "setup": format!("setup {name}"), "settings": settings, "status": "passed" })
    };
    experiment(&sandbox, json!([point("a"), point("b")]));
    sandbox.run(["report", "e"]).succeeds();
    let parts = [
        "setup a</li>",
        "setup b</li>",
        "log scale",
        "b: The client ran late.",
        "All have <code>model.name=m",
    ];
    page(&sandbox, "e", &parts, &["title=\"model.name\""]);
}

#[test]
fn names_and_messages_stay_text() {
    let (sandbox, text) = (Sandbox::new(), "=1+1\"><blink>,\n");
    stored(&sandbox, "e/points/a");
    edit(&sandbox, "e/points/a/summary.json", |summary| {
        summary["model"] = json!(text);
        summary["stages"][0]["requests"]["failed"] = json!(1);
        summary["stages"][0]["failures"] = json!({ "http": { "count": 1, "example": "<blink>503" } });
    });
    let point = json!({ "name": text, "dir": "points/a", "settings": { text: text }, "status": "failed", "reason": text });
    experiment(&sandbox, json!([point]));
    sandbox.run(["report", "e"]).succeeds();
    page(&sandbox, "e", &["=1+1&quot;&gt;&lt;blink&gt;", "&lt;blink&gt;503"], &["<blink"]);
    for name in ["name", "reason", "model", &format!("settings.{text}")] {
        assert_eq!(column(&sandbox, "e", name)[0], format!("'{text}"));
    }
}
