//! llm-d-benchmark's flags, variables and files, given to llmd.

use serde_json::{Value, json};

use crate::support::{SHORT_WORKLOAD, Sandbox, assert_valid_report, conformance_dir};

fn value(sandbox: &Sandbox, expression: &str, flags: &str) -> Value {
    let code = format!(
        "let stack = spec().stacks[0]; import \"internal/profiles\" as profiles; json_text({expression})"
    );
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
fn flags_before_the_command_count_however_they_are_written() {
    let sandbox = Sandbox::new().env("LLMDBENCH_PARALLELISM", "");
    sandbox.write("scripts/teardown.rhai", "print(`${spec().name} in ${flags().namespace}`);");
    for flags in ["--spe cicd/kind --names run", "-ip run --spec=cicd/kind"] {
        sandbox.run(flags.split(' ').chain(["teardown"])).succeeds().prints("kind in run");
    }
}

#[test]
fn a_tag_that_moves_is_always_pulled() {
    let sandbox = Sandbox::new();
    let policy = |set: &str| value(&sandbox, "stack.standalone.image.pullPolicy", &format!("--set {set}"));
    assert_eq!(policy("standalone.image.tag=nightly"), "Always");
    assert_eq!(policy("images.vllmOpenai.tag=v1"), "IfNotPresent");
    assert_eq!(policy("images.vllmOpenai.tag=latest,images.vllmOpenai.pullPolicy=Never"), "Never");
    let run = "run -n --spec cicd/kind -l guidellm --set images.benchmark.tag=nightly";
    sandbox.run(run.split(' ')).succeeds().prints("imagePullPolicy: Always");
}

#[test]
fn a_variable_exported_for_one_command_does_not_stop_another() {
    let variables = [("DEBUG", "1"), ("WVA", "1"), ("POD_RESTART_BUDGET", "2")];
    let sandbox = variables
        .iter()
        .fold(Sandbox::new(), |sandbox, (name, value)| sandbox.env(&format!("LLMDBENCH_{name}"), value));
    sandbox.run(["teardown"]).succeeds();
    sandbox.run(["run"]).exits(2).says("no --debug");
    sandbox.run(["standup"]).exits(2).says("takes no autoscaler");

    let sandbox = Sandbox::new().env("LLMDBENCH_WAIT_TIMEOUT", "0").env("LLMDBENCH_ENDPOINT_URL", "svc/a");
    sandbox.run(["standup", "--dry-run", "--spec", "cicd/kind"]).succeeds().prints("kind: Deployment");
}

#[test]
fn standup_takes_stacks_at_once_unless_told_otherwise() {
    let sandbox = Sandbox::new();
    sandbox.write("two.yaml", "{ shared: { method: local }, scenario: [{ name: a }, { name: b }] }");
    let standup = |body: &str, flags: &[&str]| {
        sandbox.write("stdlib/phases/standup.rhai", format!("fn phase(stack) {{ {body}; #{{}} }}"));
        sandbox.run([&["standup", "--spec", "two.yaml", "--skip-smoketest"], flags].concat()).succeeds()
    };
    let meet =
        r#"write_text(stack.name, ""); retry(|| read_text("a") + read_text("b"), #{ kinds: ["input"] })"#;
    standup(meet, &[]);
    let in_turn = r#"print(`${stack.name} starts`); sleep("50ms"); print(`${stack.name} ends`)"#;
    standup(in_turn, &["--parallel", "1"]).prints("a starts\na ends\nb starts\nb ends");
}

#[test]
#[ignore = "needs LLMD_CONFORMANCE_DIR"]
fn every_harness_gets_a_valid_report_for_each_stage() {
    let data = conformance_dir();
    let aiperf = "profile_export_aiperf.json";
    for (tool, folder, source, name) in [
        ("inference-perf", "inference-perf", "stage_0_lifecycle_metrics.json", None),
        ("guidellm", "guidellm", "guidellm_report_v2.json", Some("results.json")),
        ("vllm-benchmark", "vllm-bench-serve", "benchmark_2025-05-13_04-37-51.json", Some("results.json")),
        ("aiperf", "aiperf", aiperf, None),
        ("genai-perf", "genai-perf", "profile_export_genai_perf.json", None),
    ] {
        let sandbox = Sandbox::new();
        let sample = std::fs::read(data.join("harness-results").join(folder).join(source)).unwrap();
        sandbox.write(&format!("native/{}", name.unwrap_or(source)), sample);
        let code = format!(
            r#"import "internal/run_folder" as folder; {};
            folder::publish(spec().stacks[0], "llmd-results/latest", [])"#,
            crate::foreign::summarise(tool, "llmd-results/latest", "#{}")
        );
        sandbox.eval(&code).succeeds();
        let summary = sandbox.read_json("llmd-results/latest/summary.json");
        for (index, stage) in summary["stages"].as_array().unwrap().iter().enumerate() {
            let report = assert_valid_report(&sandbox, index);
            let latency = &report["results"]["request_performance"]["aggregate"]["latency"];
            assert_eq!(latency["time_per_output_token"]["mean"], stage["tpot_ms"]["mean"], "{tool}");
            assert_eq!(report["scenario"]["load"]["standardized"]["tool"], tool);
        }
        assert_valid_report(&sandbox, 0);
    }
}

#[test]
fn a_report_has_the_profiles_distributions_and_prefix_and_not_its_keys() {
    let load = |data: Value| {
        let sandbox = Sandbox::new();
        let stages = json!([{ "concurrency_level": 1, "num_requests": 2 }]);
        let api = json!({ "headers": { "X-Key": "canary" } });
        let profile = json!({ "load": { "type": "concurrent", "stages": stages }, "data": data, "api": api });
        sandbox.write("p.yaml", profile.to_string());
        sandbox.run(["scripts/nightly.rhai", "-w", "p.yaml"]).succeeds();
        let mut report = assert_valid_report(&sandbox, 0);
        assert!(!report.to_string().contains("canary"));
        report["scenario"]["load"]["standardized"].take()
    };
    let lengths = json!({ "min": 2, "max": 8, "mean": 4, "std_dev": 1.5 });
    let random =
        load(json!({ "type": "random", "input_distribution": lengths, "output_distribution": lengths }));
    assert_eq!(
        random["input_seq_len"],
        json!({ "distribution": "gaussian", "value": 4.0, "std_dev": 1.5, "min": 2, "max": 8 })
    );
    let groups = json!({ "num_groups": 2, "num_prompts_per_group": 3, "system_prompt_len": 20, "question_len": 4, "output_len": 2 });
    let prefix = load(json!({ "type": "shared_prefix", "shared_prefix": groups }))["prefix"].take();
    assert_eq!(
        [&prefix["prefix_len"]["value"], &prefix["num_groups"], &prefix["num_users_per_group"]],
        [20, 2, 3]
    );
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
        let code = "import \"internal/profiles\" as profiles; profiles::offline(spec().stacks[0])";
        sandbox.run(["eval", code, "-o", overrides].into_iter().chain(flags.split(' '))).exits(2).says(cause);
    }
    sandbox.run(["scripts/nightly.rhai", "-o", "load.stages.0.rat=5"]).exits(2).says("did you mean `rate`");
}

#[test]
fn a_data_set_is_a_file_or_a_folder() {
    let sandbox = Sandbox::new();
    sandbox
        .write("p.yaml", "[REPLACE_ENV_LLMDBENCH_RUN_DATASET_DIR, REPLACE_ENV_LLMDBENCH_RUN_DATASET_FILE]");
    sandbox.write("traces/a.json", "");
    let folder = sandbox.path("traces").canonicalize().unwrap();
    for (path, file) in [("traces/a.json", "a.json"), ("traces", ""), ("traces/", "")] {
        let filled = value(&sandbox, "profiles::offline(stack)", &format!("-l tool -w p.yaml -x {path}"));
        assert_eq!(filled, json!([folder, file]), "{path}");
    }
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
