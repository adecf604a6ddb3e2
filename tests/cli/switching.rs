//! llm-d-benchmark's flags, variables and files, given to llmd.

use serde_json::{Value, json};

use crate::support::{SHORT_WORKLOAD, Sandbox, assert_valid_report};

fn value(sandbox: &Sandbox, expression: &str, flags: &str) -> Value {
    let code =
        format!("let stack = spec().stacks[0]; import \"profiles\" as profiles; json_text({expression})");
    sandbox.run(["eval", &code].into_iter().chain(flags.split_whitespace())).succeeds().json()
}

#[test]
fn a_flag_beats_its_variable_and_may_be_cut_short() {
    let variables = [
        ("MODELS", "org/m"),
        ("PARALLELISM", "3"),
        ("WAIT_TIMEOUT", "90"),
        ("DESCRIPTION_KEYWORDS", "a, b"),
        ("DRY_RUN", "YES"),
    ];
    let sandbox = variables
        .iter()
        .fold(Sandbox::new(), |sandbox, (name, value)| sandbox.env(&format!("LLMDBENCH_{name}"), value));
    let read = "[stack.model.path, stack.harness.loadParallelism, stack.harness.waitTimeout, stack.description.keywords, flags().dry_run]";
    assert_eq!(value(&sandbox, read, "-i"), json!(["models/org/m", 3, 90, ["a", "b"], true]));
    assert_eq!(
        value(&sandbox, read, "-j 2 --wait-t 5m --models org/n"),
        json!(["models/org/n", 2, 300, ["a", "b"], true])
    );
    Sandbox::new().env("LLMDBENCH_DEEP_CLEAN", "perhaps").run(["teardown"]).exits(2).says("perhaps");
}

#[test]
fn letters_mean_what_they_do_to_each_command() {
    let sandbox = Sandbox::new();
    for phase in ["run", "teardown"] {
        sandbox
            .write(&format!("scripts/{phase}.rhai"), "print(`${spec().stacks[0].output} ${flags().deep}`);");
    }
    sandbox.run(["run", "-r", "s3://bucket"]).succeeds().prints("s3://bucket false");
    sandbox.run(["-r", "night", "teardown", "-d"]).succeeds().prints("local true");
    sandbox.run(["run", "-d"]).exits(2).says("no --debug");
    sandbox.run(["standup", "-s", "0,3-5"]).exits(2).says("no --step");
}

#[test]
fn overrides_reach_into_lists_and_one_that_matches_nothing_is_an_error() {
    let sandbox = Sandbox::new();
    let profile = "model: REPLACE_ENV_LLMDBENCH_DEPLOY_CURRENT_MODEL\nlength: REPLACE_ENV_LLMDBENCH_DEPLOY_CURRENT_MAX_MODEL_LEN\n\
                   stages: [{ rate: 1 }, { rate: 2 }]\nfile: REPLACE_ENV_LLMDBENCH_RUN_DATASET_FILE\n";
    sandbox.write("checkout/workload/profiles/tool/p.yaml.in", profile);
    let flags = "--base-dir checkout -l tool -w p.yaml";
    let found =
        value(&sandbox, "profiles::offline(stack)", &format!("{flags} -o stages.1.rate=5,file=f,+seed=7"));
    let stages = json!([{"rate": 1}, {"rate": 5}]);
    assert_eq!(
        found,
        json!({"file": "f", "length": 16384, "model": "llmd/simulated", "seed": 7, "stages": stages})
    );
    for (overrides, cause) in [
        ("stages.2.rate=5", "has no item `2`"),
        ("stages.0.rat=5", "did you mean `rate`"),
        ("model.name=x", "a single value"),
        ("length=1", "nothing fills the placeholder"),
    ] {
        let code = "import \"profiles\" as profiles; profiles::offline(spec().stacks[0])";
        sandbox.run(["eval", code, "-o", overrides].into_iter().chain(flags.split(' '))).exits(2).says(cause);
    }
    sandbox.run(["scripts/nightly.rhai", "-o", "load.stages.0.rat=5"]).exits(2).says("did you mean `rate`");
}

#[test]
fn a_run_leaves_a_benchmark_report_and_adds_its_table_to_the_step_summary() {
    let sandbox = Sandbox::new().env("GITHUB_STEP_SUMMARY", "page.md");
    sandbox.write("page.md", "earlier\n");
    sandbox.write("workload/profiles/inference-perf/quick.yaml.in", SHORT_WORKLOAD);
    sandbox
        .run(["scripts/nightly.rhai", "-o", "load.stages.0.num_requests=6", "--run-description", "night"])
        .succeeds();
    let report = assert_valid_report(&sandbox, 0);
    let (aggregate, summary) = (
        &report["results"]["request_performance"]["aggregate"],
        sandbox.read_json("llmd-results/latest/summary.json"),
    );
    assert_eq!(
        (&aggregate["requests"]["total"], &report["run"]["description"]),
        (&json!(6), &json!("night"))
    );
    assert_eq!(aggregate["latency"]["time_to_first_token"]["p99"], summary["stages"][0]["ttft_ms"]["p99"]);
    let page = sandbox.read("page.md");
    assert!(page.starts_with("earlier\n") && page.contains("\n    PASSED: 6 of 6"), "{page}");
}

#[test]
fn results_are_uploaded_once_final_and_a_destination_that_cannot_work_stops_the_run_early() {
    let sandbox = Sandbox::new();
    sandbox.write("short.yaml", SHORT_WORKLOAD);
    let nightly =
        |output: &str| sandbox.run(["scripts/nightly.rhai", "-w", "short.yaml", "--output", output]);
    nightly("short.yaml/inside").exits(1);
    assert!(!sandbox.path("llmd-results").exists());
    nightly("copies").succeeds();
    let name = std::fs::read_link(sandbox.path("llmd-results/latest")).unwrap();
    assert_eq!(sandbox.read_json(sandbox.path("copies").join(name).join("run.json"))["status"], "passed");
}

#[test]
fn bash_completes_commands_and_flags() {
    let sandbox = Sandbox::new();
    let script = sandbox.write("llmd.bash", sandbox.run(["completions", "bash"]).succeeds().stdout);
    let ask = r#"source "$0"; COMP_WORDS=(llmd run --deta); COMP_CWORD=2; _llmd llmd --deta run; echo "${COMPREPLY[@]}""#;
    let answer = std::process::Command::new("bash").args(["-c", ask]).arg(script).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&answer.stdout), "--detach\n");
}
