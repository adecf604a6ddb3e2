//! genai-bench's result files and profiles, and the plan of an OME stack.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Sandbox, conformance_dir};

fn read(sandbox: &Sandbox) -> Value {
    sandbox.eval(&crate::foreign::summarise("genai-bench", "out", "#{}")).succeeds();
    sandbox.read_json("out/summary.json")
}

#[test]
#[ignore = "needs LLMD_CONFORMANCE_DIR"]
fn an_early_file_is_in_seconds_and_requests_per_minute() {
    let folder = conformance_dir();
    let sample = |name| fs::read(folder.join("harness-results/genai-bench").join(name)).unwrap();
    let sandbox = Sandbox::new();
    sandbox.write("native/experiment_metadata.json", sample("mock_experiment_data.json"));
    sandbox.write("native/D100_100_chat_concurrency_1_time_60s.json", sample("mock_run_data.json"));
    let summary = read(&sandbox);
    assert_eq!(summary["passed"], true, "{summary:#}");
    for (path, value) in [("/ttft_ms/p50", 32.41), ("/tpot_ms/mean", 17.91), ("/requests_per_s", 0.53)] {
        let found = summary["stages"][0].pointer(path).unwrap().as_f64().unwrap();
        assert!((found - value).abs() < 0.01, "{path} is {found}");
    }
}

#[test]
fn stages_follow_the_scenarios_and_a_damaged_file_costs_only_itself() {
    let sandbox = Sandbox::new();
    let (uniform, normal) = ("U(50,100)/(10,20)", "N(480,240)/(300,150)");
    sandbox.write(
        "native/experiment_metadata.json",
        json!({ "traffic_scenario": [uniform, normal] }).to_string(),
    );
    for (scenario, level, ttft) in [(normal, 2, 3), (uniform, 16, 2), (uniform, 2, 1)] {
        let report = json!({ "_time_unit": "ms", "aggregated_metrics": {
            "scenario": scenario, "num_concurrency": level, "num_completed_requests": 5, "num_error_requests": 0,
            "stats": { "ttft": { "mean": ttft } },
        } });
        sandbox.write(&format!("native/{}_{level}_time_9s.json", &scenario[..1]), report.to_string());
    }
    sandbox.write("native/N_16_time_9s.json", "{\"aggregated");
    let summary = read(&sandbox);
    let ttfts: Vec<_> =
        summary["stages"].as_array().unwrap().iter().map(|stage| &stage["ttft_ms"]["mean"]).collect();
    assert_eq!(ttfts, [1.0, 2.0, 3.0]);
    assert_eq!(summary["passed"], false);
    assert!(summary["problems"].to_string().contains("N_16_time_9s.json"), "{summary:#}");
}

#[test]
fn a_wrong_profile_is_refused_before_any_load() {
    let sandbox = Sandbox::new();
    let limits = "numConcurrency: [1]\nmaxRequestsPerIteration: 5\n";
    for (rest, complaint) in [
        ("maxTimePerIteration: 1", "needs trafficScenarios"),
        ("maxTimePerIteration: 1\ntrafficScenarios: [D(100,100)]", "quote each"),
        ("maxTimePerIteration: 0.5\ntrafficScenarios: ['D(1,1)']", "in minutes"),
        ("dataset: x", "has no key dataset"),
    ] {
        sandbox.write("load.yaml", format!("{limits}{rest}"));
        sandbox
            .run(["run", "--spec", "local", "-l", "genai-bench", "-w", "load.yaml"])
            .exits(2)
            .says(complaint);
    }
}

#[test]
fn the_engine_of_an_ordinary_spec_gets_its_flags() {
    let set = "standalone.parallelism.tensor=2";
    let plan = Sandbox::new().run(["plan", "--spec", "examples/ome", "--set", set]).succeeds();
    plan.prints("kind: InferenceService").prints("--tensor-parallel-size 2").prints("--max-num-seqs 64");
    let simulated = Sandbox::new().run(["plan", "--spec", "cicd/kind", "-t", "ome"]).succeeds();
    assert!(!simulated.prints("$(VLLM_INFERENCE_PORT)").stdout.contains("vllm serve"));
}
