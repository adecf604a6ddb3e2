//! Where a start's time went inside the engine, and the harness that shows only that.

use serde_json::{Value, json};

use crate::support::{SHORT_WORKLOAD, Sandbox, binary};

const REAL_START: &str = include_str!("../support/vllm-logs/vllm-start.log");

fn with_log(log: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let script = format!(
        "cat {}; exec {} sim --port {{port}} --model m",
        sandbox.write("start.log", log).display(),
        binary().display()
    );
    let spec =
        json!({ "method": "local", "model": { "name": "m" }, "local": { "command": ["sh", "-c", script] } });
    sandbox.write("s.yaml", spec.to_string());
    sandbox.write("short.yaml", SHORT_WORKLOAD);
    sandbox
}

fn steps(of: &Value) -> Vec<(&str, f64)> {
    of.as_array()
        .unwrap()
        .iter()
        .map(|step| (step["name"].as_str().unwrap(), step["seconds"].as_f64().unwrap()))
        .collect()
}

#[test]
fn every_run_has_the_steps_of_a_real_start_and_nop_sends_no_load() {
    let sandbox = with_log(REAL_START);
    let nightly =
        |flags: &[&str]| sandbox.run([&["scripts/nightly.rhai", "--spec", "s.yaml"], flags].concat());
    for (flags, last_line) in
        [(["-w", "short.yaml"], "PASSED: 8 of 8"), (["-l", "nop"], "PASSED: s (local), with no load")]
    {
        nightly(&flags).succeeds().prints(last_line);
        let start = sandbox.read_json("llmd-results/latest/engine_start.json");
        let expected = [
            ("Start the engine's processes", 34.0),
            ("Load the weights", 1.47),
            ("Profile memory and warm up", 2.39),
            ("Start the API server", 2.0),
        ];
        assert_eq!(steps(&start["servers"][0]["steps"]), expected);
        let page = sandbox.read("llmd-results/latest/report.html");
        assert!(
            page.contains("Load the weights")
                && page.contains("badge passed")
                && !page.contains("is missing")
        );
    }
    assert!(!sandbox.path("llmd-results/latest/summary.json").exists());
    nightly(&["-l", "nop", "--slo", "ttft_ms.p99 < 1"]).exits(2).says("harness.slos would have no effect");
}

#[test]
fn nop_fails_where_the_log_shows_no_step() {
    let sandbox = Sandbox::new();
    sandbox.write("s.yaml", "{ method: local, engine: custom }");
    sandbox
        .run(["scripts/nightly.rhai", "--spec", "s.yaml", "-l", "nop"])
        .exits(1)
        .says("no server's log shows a step");
}

/// The lines are those of vLLM 0.33's source, as two ranks would write them around midnight.
#[test]
fn steps_inside_others_are_counted_once() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "log",
        "(APIServer pid=1) INFO 01-31 23:59:50 [a.py:1] version\n\
         (Worker_TP0 pid=3) INFO 02-01 00:00:10 [b.py:1] Loading model from scratch...\n\
         (Worker_TP0 pid=3) INFO 02-01 00:00:40 [c.py:1] Time spent downloading weights for a/b-3.1: 30.000000 seconds\n\
         (Worker_TP0 pid=3) INFO 02-01 00:00:49 [d.py:1] Loading weights took 9.00 seconds\n\
         (Worker_TP1 pid=4) INFO 02-01 00:00:50 [d.py:1] Loading weights took 10.00 seconds\n\
         (Worker_TP0 pid=3) INFO 02-01 00:00:52 [b.py:1] Model loading took 30.59 GiB memory and 42.500000 seconds\n\
         (Worker_TP0 pid=3) INFO 02-01 00:01:30 [e.py:1] torch.compile took 35.00 s in total\n\
         (Worker_TP0 pid=3) INFO 02-01 00:01:50 [b.py:1] Graph capturing finished in 12 secs, took 0.90 GiB\n\
         (EngineCore pid=2) INFO 02-01 00:01:52 [f.py:1] init engine (profile, create kv cache, warmup model) took 60.00 s (compilation: 36.00 s)\n\
         (APIServer pid=1) INFO 02-01 00:01:55 [g.py:1] Starting vLLM server on http://0.0.0.0:8000\n\
         INFO:     Application startup complete.\n\
         (Worker_TP0 pid=3) INFO 02-01 09:00:00 [d.py:1] Loading weights took 99.00 seconds\n",
    );
    let found = sandbox
        .eval(r#"import "engines/vllm" as vllm; print(json_text(vllm::start_steps(read_text("log"))))"#)
        .succeeds()
        .json();
    let seconds: Vec<f64> = steps(&found).into_iter().map(|(_, seconds)| seconds).collect();
    assert_eq!(seconds, [20.0, 30.0, 10.0, 2.5, 36.0, 12.0, 12.0, 3.0]);
}
