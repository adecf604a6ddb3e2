//! Experiments and tuning, on the simulator.

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::support::{Outcome, SHORT_WORKLOAD, Sandbox, conformance_dir};

fn with_file(file: Value) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("short.yaml", SHORT_WORKLOAD);
    sandbox.write("e.yaml", file.to_string());
    sandbox
}

fn run(sandbox: &Sandbox, command: &str) -> Outcome {
    sandbox.run(format!("{command} -w short.yaml -e e.yaml").split(' '))
}

fn column(sandbox: &Sandbox, key: &str) -> Value {
    let ledger = sandbox.read_json("llmd-results/latest/experiment.json");
    ledger["points"].as_array().unwrap().iter().map(|point| point[key].clone()).collect()
}

fn stage(sandbox: &Sandbox, point: &str) -> Value {
    sandbox.read_json(format!("llmd-results/latest/points/{point}/summary.json"))["stages"][0].take()
}

#[test]
fn a_stack_is_redeployed_only_when_its_settings_change_and_a_bad_value_fails_only_its_point() {
    let setup = json!({"treatments": [
        {"name": "slow", "vllmCommon.extraFlags.ttft": "200ms"},
        {"name": "bad", "model.maxModelLen": "many"},
        {"name": "crash", "vllmCommon.extraFlags.no-such-flag": true},
        {"name": "plain"},
    ]});
    let sandbox = with_file(json!({"setup": setup, "grid": {"load.stages.0.num_requests": [2, -1, 4]}}));
    let ended = run(&sandbox, "experiment").exits(1).says("4 passed, 8 failed").says(" s left");
    assert_eq!(ended.stderr.matches("== Standup").count(), 3);
    let (served, broken) = (["passed", "failed", "passed"], ["failed"; 3]);
    assert_eq!(column(&sandbox, "status"), json!([served, broken, broken, served].concat()));
    assert!(sandbox.read("llmd-results/latest/report.html").contains("plain--num_requests-4"));
    let slow = stage(&sandbox, "slow--num_requests-4");
    assert!(slow["requests"]["ok"] == 4 && slow["ttft_ms"]["min"].as_f64() > Some(199.0));
    assert!(
        sandbox
            .read("llmd-results/latest/points/crash--num_requests-2/diagnostics/logs/model.log")
            .contains("no-such-flag")
    );
    sandbox.run(["teardown"]).succeeds().says("nothing to delete");
}

#[test]
fn a_wrong_key_anywhere_stops_the_experiment_before_the_first_standup() {
    for (file, cause) in [
        (
            json!({"setup": {"treatments": [{"name": "a"}, {"model.blockSize": "x", "model.maxModelLength": 1}]}}),
            "maxModelLength",
        ),
        (json!({"setup": {"grid": {"dataAccess.port": [1, 2]}}}), "no effect"),
        (json!({"setup": {"grid": {"decode.replicas": [1, 2]}}}), "no effect with the method local"),
        (json!({"treatments": [{"name": "a"}, {"load.stages.0.num_request": 1}]}), "num_request"),
        (json!({"treatments": [{"load.stages.1.num_requests": 1}]}), "matches nothing"),
        (json!({"treatments": [{"name": "a"}, {"name": "a"}]}), "two points"),
        (json!({"treatments": [{"load.interval": null}]}), "no value"),
        (json!(null), "is empty"),
        (json!({"treatment": []}), "unknown key treatment"),
        (json!({"grid": {"load.interval": 1}}), "must be a list"),
    ] {
        let sandbox = with_file(file);
        run(&sandbox, "experiment").exits(2).says(cause);
        assert!(!sandbox.path("llmd-results").exists());
    }
}

#[test]
fn a_server_has_its_development_routes_only_when_caches_are_to_be_reset() {
    for (reset, variable) in [(false, "\n"), (true, "1\n")] {
        let sandbox = with_file(json!({"reset_caches": reset}));
        let script = r#"echo "$VLLM_SERVER_DEV_MODE" > "$2"; exec "$0" sim --port "$1" --model m"#;
        let command = json!(["sh", "-c", script, crate::support::binary(), "{port}", sandbox.path("mode")]);
        let spec = json!({"method": "local", "model": {"name": "m"}, "local": {"command": command}});
        sandbox.write("s.yaml", spec.to_string());
        run(&sandbox, "experiment --spec s.yaml").succeeds();
        assert_eq!(sandbox.read("mode"), variable);
    }
}

#[test]
fn caches_are_reset_on_request() {
    for (reset, cached) in [(false, 32), (true, 0)] {
        let sandbox = with_file(json!({"reset_caches": reset, "treatments": [{"name": "a"}, {"name": "b"}]}));
        let harness = r#"
            fn check(stack) {} fn headers(stack) { #{} } fn in_job(stack) { false }
            fn run(stack, endpoint, dir) {
                let once = workload("short.yaml", #{ overrides: #{ "load.stages.0.num_requests": 1, "data.input_distribution": 33 } });
                load(endpoint.url, #{ model: endpoint.model, workload: once, seed: 1, tokenizer: "none", dir: dir })
            }"#;
        sandbox.write("stdlib/harnesses/same.rhai", harness);
        run(&sandbox, "experiment -l same").succeeds();
        assert_eq!(stage(&sandbox, "b")["cached_tokens"], cached);
    }
}

#[test]
fn resuming_after_a_kill_repeats_nothing_that_finished() {
    let sandbox = with_file(json!({"grid": {"load.stages.0.num_requests": [2, 60, 4]}}));
    let mut running = sandbox.start(["experiment", "-w", "short.yaml", "-e", "e.yaml"]);
    running.until("Point 2 of 3");
    running.until("stage 1 of 1");
    running.signal(Signal::SIGSTOP);
    run(&sandbox, "experiment --resume").exits(1).says("still writing");
    assert_eq!(sandbox.read_json("llmd-results/latest/experiment.json")["status"], "running");
    running.signal(Signal::SIGKILL);
    drop(running);
    run(&sandbox, "experiment --resume --set model.blockSize=16").exits(2).says("other settings");
    let resumed = run(&sandbox, "experiment --resume").succeeds().says("Point 2 of 3");
    assert!(!resumed.stderr.contains("Point 1 of"));
    assert_eq!(column(&sandbox, "status"), json!(["passed", "passed", "passed"]));
    assert_eq!(stage(&sandbox, "num_requests-60")["requests"]["total"], 60);
    sandbox.run(["teardown"]).succeeds().says("nothing to delete");
}

#[test]
#[ignore = "needs LLMD_CONFORMANCE_DIR"]
fn published_experiments_give_their_points() {
    let folder = conformance_dir().join("llm-d-benchmark");
    let sandbox = Sandbox::new();
    std::fs::create_dir(sandbox.path("workload")).unwrap();
    std::os::unix::fs::symlink(folder.join("profiles"), sandbox.path("workload/profiles")).unwrap();
    for (name, point) in [
        ("pd-disaggregation", "sa-d1xTP2--"),
        ("precise-prefix-cache-aware", "routing-estimate--grp40-splen5k"),
    ] {
        let (spec, file) = (
            folder.join("scenarios/guides/pd-disaggregation.yaml"),
            folder.join(format!("experiments/{name}.yaml")),
        );
        let listed =
            sandbox.run(["experiment", "-n", "--spec", spec.to_str().unwrap(), "-e", file.to_str().unwrap()]);
        let listed = listed.succeeds().prints(point);
        assert!(listed.stdout.lines().skip(1).all(|line| line.ends_with('}')), "{}", listed.stdout);
    }
}

#[test]
fn tuning_never_crowns_a_failed_trial_and_its_winner_runs() {
    // The fastest first token comes with a time per token that misses the SLO, and `soon` crashes the server.
    let strategy = r#"
        fn count(task) { 4 }
        fn next(task, trials) { [["0", "400ms"], ["soon", "0"], ["600ms", "0"], ["200ms", "0"]].map(|pair| #{ ttft: pair[0], itl: pair[1] })[trials.len()] }"#;
    let sandbox = with_file(
        json!({"strategy": "listed", "objective": "ttft", "slos": ["tpot_ms.mean < 300"], "parameters": {"ttft": []}, "confirm": 0}),
    );
    sandbox.write("stdlib/strategies/listed.rhai", strategy);
    run(&sandbox, "tune -o load.stages.0.num_requests=2").succeeds().prints(r#""ttft":"200ms"}."#);
    assert_eq!(column(&sandbox, "status"), json!(["failed", "failed", "passed", "passed"]));

    sandbox.write("winner.yaml", sandbox.read("llmd-results/latest/best.yaml"));
    sandbox.run(["scripts/nightly.rhai", "--spec", "winner.yaml"]).succeeds();
    let summary = sandbox.read_json("llmd-results/latest/summary.json");
    assert!(summary["stages"][0]["ttft_ms"]["min"].as_f64() > Some(199.0) && summary["requests"]["ok"] == 2);
}

#[test]
fn a_grid_is_never_cut_short_and_a_random_choice_follows_its_seed() {
    let sandbox = with_file(json!({"parameters": {"max-batch": [1, 2]}}));
    run(&sandbox, "tune").succeeds().prints(r#"with {"max-batch":2}"#);
    run(&with_file(json!({"trials": 1, "parameters": {"max-batch": [1, 2]}})), "tune")
        .exits(2)
        .says("grid has 2 points");
    run(&with_file(json!({"parameters": {"max-batch": [0]}})), "tune")
        .exits(1)
        .says("none of the 1 trials passed");

    let draws = |seed: u32| {
        let task = format!("#{{ seed: {seed}, parameters: #{{ n: #{{ low: 1, high: 6, log: true }} }} }}");
        let code = format!(
            "import \"strategies/random\" as random; let trials = [];
             for i in 0..7 {{ trials.push(#{{ settings: random::next({task}, trials) }}); }} json_text(trials.map(|trial| trial.settings?.n))"
        );
        sandbox.eval(&code).succeeds().json()
    };
    let mut first: Vec<_> = draws(1).as_array().unwrap().iter().map(Value::as_u64).collect();
    assert!(draws(1) == json!(first) && draws(2) != json!(first));
    first.sort();
    assert_eq!(json!(first), json!([null, 1, 2, 3, 4, 5, 6]));
}

#[test]
fn resuming_frees_a_stack_that_outlived_the_last_point() {
    let sandbox = with_file(json!({}));
    run(&sandbox, "experiment --skip-teardown").succeeds();
    let resumed = run(&sandbox, "experiment --resume").succeeds().says("deleted the server process");
    assert!(!resumed.stderr.contains("== Point"));
}

#[test]
fn each_stack_is_stood_up_once_and_only_the_last_is_left_up() {
    let sandbox =
        with_file(json!({"setup": {"grid": {"harness.errorBudget": [0, 0.5], "model.blockSize": [16, 32]}}}));
    assert_eq!(run(&sandbox, "experiment").succeeds().stderr.matches("== Standup").count(), 2);

    let stack = |name| json!({"name": name, "method": "local", "harness": {"tokenizer": "none"}});
    sandbox.write("two.yaml", json!({"scenario": [stack("one"), stack("two")]}).to_string());
    sandbox.write("e.yaml", json!({"treatments": [{"name": "a"}, {"name": "b"}]}).to_string());
    let ended = run(&sandbox, "experiment --spec two.yaml --skip-teardown").succeeds();
    let left = ["one", "two"].map(|name| sandbox.run(["teardown", "--spec", "two.yaml", "--stack", name]));
    assert_eq!(left.map(|left| left.stderr.contains("deleted the server")), [false, true]);
    assert_eq!(ended.stderr.matches("== Standup").count(), 2);
}

#[test]
fn points_that_a_broken_cluster_kept_from_running_are_left_for_resume() {
    let sandbox = with_file(
        json!({"treatment_stop_on_error": true, "setup": {"grid": {"model.blockSize": ["x", 16, 32]}}}),
    );
    sandbox.run(["eject", "hooks"]).succeeds();
    let hooks = sandbox.read("stdlib/hooks.rhai");
    let broken = r#"fn before_teardown(stack) { fail("the login has expired"); "#;
    sandbox.write("stdlib/hooks.rhai", hooks.replace("fn before_teardown(stack) {", broken));
    run(&sandbox, "experiment").exits(1).says("the login has expired");
    assert_eq!(column(&sandbox, "status"), json!(["failed", "pending", "pending"]));
    assert!(sandbox.read("llmd-results/latest/report.html").contains("the login has expired"));

    sandbox.write("stdlib/hooks.rhai", hooks);
    run(&sandbox, "experiment --resume").exits(1).says("2 passed, 1 failed");
}

#[test]
fn any_name_gets_a_folder_of_its_own() {
    let names = ["", "..", "../up", "a/b", "a b", "unknown key"];
    let sandbox =
        with_file(json!({"treatments": names.map(|name| json!({"name": name, "load.interval": name}))}));
    sandbox.write("e.yaml", sandbox.read("e.yaml").replace(r#""load.interval":"""#, r#""load.interval":0"#));
    run(&sandbox, "experiment").exits(1).says("1 passed, 5 failed");
    for name in column(&sandbox, "name").as_array().unwrap().iter().filter_map(Value::as_str) {
        assert!(!name.is_empty() && !name.starts_with('.') && !name.contains('/'), "{name}");
    }
}

#[test]
fn a_tuned_tensor_size_reaches_the_engine_of_any_command() {
    let sandbox = with_file(json!({"parameters": {"tp": [2]}}));
    run(&sandbox, "tune").exits(1);
    assert!(
        sandbox
            .read("llmd-results/latest/points/1-tp-2/diagnostics/logs/model.log")
            .contains("--tensor-parallel-size")
    );
}

#[test]
fn a_point_that_cannot_fit_is_skipped_and_stops_nothing() {
    let sandbox = with_file(json!({"setup": {"grid": {"model.blockSize": [16, 32]}}}));
    sandbox.run(["eject", "hooks"]).succeeds();
    let refusal = r#"fn after_preflight(stack) {
        if stack.model.blockSize == 16 { throw #{ kind: "failed", message: "too large", does_not_fit: true }; }"#;
    sandbox.write(
        "stdlib/hooks.rhai",
        sandbox.read("stdlib/hooks.rhai").replace("fn after_preflight(stack) {", refusal),
    );
    run(&sandbox, "experiment --stop-on-error").succeeds().prints("blockSize-16 skipped: too large");
    assert_eq!(column(&sandbox, "status"), json!(["skipped", "passed"]));
}

#[test]
fn repeats_get_deployments_of_their_own_and_a_range() {
    let sandbox = with_file(json!({"repeats": 2, "treatments": [{"name": "only"}]}));
    run(&sandbox, "experiment").succeeds().prints("2 of 2");
    assert_eq!(column(&sandbox, "name"), json!(["only--1", "only--2"]));
    assert_eq!(sandbox.read_json("llmd-results/latest/experiment.json")["standups"], 2);
}

#[test]
fn a_leader_that_was_only_lucky_loses_to_the_runner_up() {
    let sandbox = with_file(json!({"objective": "ttft", "parameters": {"ttft": ["1ms", "200ms"]}}));
    let rematch = r#"fn fresh(dir, side, round, figure) { #{ value: round + if side.name == "leader" { 900.0 } else { 500.0 } } }"#;
    sandbox.write("stdlib/study.rhai", rematch);
    run(&sandbox, "tune")
        .succeeds()
        .prints(r#"with {"ttft":"200ms"}. In 4 more rounds it beat {"ttft":"1ms"}."#);
}
