//! Results and logs that are on this machine before the cluster can lose them.

use std::fs;

use serde_json::json;

use crate::namespace::Namespace;
use crate::simulated::{NIGHTLY, NOTHING, llmd, prepared, start, statuses};
use crate::support::{SHORT_WORKLOAD, eventually, files_under, sized};

#[test]
fn finished_stages_outlast_the_loads_pod() {
    let namespace = prepared(Namespace::new());
    let stages = "num_requests: 8 }, { concurrency_level: 1, duration: 600 }";
    namespace.sandbox.write("short.yaml", SHORT_WORKLOAD.replace("num_requests: 8 }", stages));
    let mut nightly = start(&namespace, NIGHTLY, &[]);
    nightly.until("sending load");
    eventually("the first stage", || {
        namespace.sandbox.path("llmd-results/latest/shards/0/requests.jsonl").exists()
    });
    namespace.kubectl(&["delete", "pods", "-l", "llmd/role=load", "--force"]).succeeds();
    nightly.finish().exits(1).says("was lost");
    let summary = namespace.sandbox.read_json("llmd-results/latest/summary.json");
    assert_eq!((&summary["passed"], &summary["stages"][0]["requests"]["ok"]), (&json!(false), &json!(8)));
    assert_eq!(namespace.contents(), NOTHING);
}

#[test]
fn a_log_that_the_node_rotates_is_whole_and_a_later_reader_marks_the_gap() {
    let namespace = prepared(Namespace::new());
    // The kubelet rotates at 10 MiB, and looks every 10 s. It gives a log only once it has seen the container run.
    let lines = sized(1_500, 20_000);
    let chatter = format!(
        r#"(sleep 4; awk 'BEGIN {{ for (n = 0; n < {lines}; n++) printf "%010000d\n", n }}'; sleep 12; echo last) & sleep 17"#
    );
    let flags = ["--set", &format!("standalone.vllm.customPreprocessCommand={}", json!(chatter))];
    let log = || {
        let files = files_under(&namespace.sandbox.path("llmd-results/latest/logs"));
        fs::read_to_string(files.iter().find(|file| file.to_string_lossy().contains("/model-")).unwrap())
            .unwrap()
    };
    let script = r#"import "phases" as p; let s = spec().stacks[0]; p::run(s, p::standup_for_load(s));"#;
    llmd(&namespace, "eval", &[&[script], &flags[..]].concat()).succeeds();
    let numbers: Vec<usize> = log().lines().filter_map(|line| line.parse().ok()).collect();
    assert!(numbers.iter().copied().eq(0..lines), "{} lines", numbers.len());

    llmd(&namespace, "run", &[]).succeeds();
    assert!(log().starts_with("[llmd: lines may be missing"), "{:.80}", log());
}

#[test]
fn results_that_are_rescued_after_the_servers_have_gone_pass() {
    let namespace = prepared(Namespace::new());
    llmd(&namespace, "standup", &[]).succeeds();
    llmd(&namespace, "run", &["--detach"]).succeeds();
    eventually("the load to end", || namespace.run(&["list"]).stdout.contains("uncollected"));
    namespace.sandbox.write("full", "not a folder");
    llmd(&namespace, "teardown", &["--workspace=full"])
        .exits(1)
        .says("deleted service/")
        .says("could not be copied");
    llmd(&namespace, "teardown", &[]).succeeds();
    assert_eq!(statuses(&namespace), ["passed"]);
    assert_eq!(namespace.contents(), NOTHING);
}
