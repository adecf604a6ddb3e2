//! A tool that runs by exec in the frontend pod. The frontend is `llmd sim`, and the tool a shell script.

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::bad_link::{BadLink, Fault};
use crate::namespace::{Namespace, llmd_image, simulator_spec};
use crate::shell_pod::{IDLE, manifest};
use crate::simulated::{llmd, start};
use crate::support::files_under;

const METHOD: &str = r#"
fn on_cluster() { true }
fn pods(stack) { [#{ role: "frontend", selector: "app=cli" }, #{ role: "decode", selector: "app=worker" }] }
fn endpoint(stack) {
    let via = #{ namespace: cluster(stack).namespace, target: "pod/cli:8000" };
    #{ url: "http://frontend.invalid:8000", model: "org/model", via: via, frontend: "app=cli", pods: "app" }
}"#;

/// Ignores SIGTERM, in a session of its own.
const STUBBORN: &str = r#"setsid sh -c 'trap "" TERM; sleep 987' & echo under way; wait"#;

fn frontend() -> Namespace {
    let namespace = Namespace::new();
    let mut pod = manifest("cli", "exec llmd sim --host 0.0.0.0 --port 8000 --model org/model");
    let container = &mut pod["spec"]["containers"][0];
    container["image"] = json!(llmd_image());
    container["volumeMounts"] = json!([{ "name": "work", "mountPath": "/tmp" }]);
    container["workingDir"] = json!("/tmp");
    container["env"] = json!([{ "name": "PATH", "value": "/tmp:/usr/local/bin:/usr/bin:/bin" }]);
    namespace.start_pod(&pod);

    let mut spec = simulator_spec();
    spec["method"] = json!("dynamo");
    spec["harness"] = json!({ "name": "genai-perf", "profile": "sanity_random" });
    namespace.sandbox.write("sim.yaml", spec.to_string());
    namespace.sandbox.write("stdlib/methods/dynamo.rhai", METHOD);
    namespace
}

/// The tool runs `script`, in which `report` writes whole results.
fn install(namespace: &Namespace, script: &str) {
    let report = json!({
        "request_count": { "avg": 20 },
        "time_to_first_token": { "unit": "ms", "avg": 50 },
        "input_config": { "endpoint": { "streaming": true } },
    });
    namespace.in_pod(&format!(
        r#"cat > genai-perf <<'END'
#!/bin/sh
for word; do case $word in --artifact-dir=*) out=${{word#*=}}/model;; esac; done
send() {{ wget -qO /dev/null --post-data '{{"prompt": "a", "max_tokens": 1}}' http://127.0.0.1:8000/v1/completions; }}
report() {{ for _ in $(seq 20); do send; done; mkdir "$out"; echo '{report}' > "$out/profile_export_genai_perf.json"; }}
{script}
END
chmod +x genai-perf"#
    ));
}

fn result(namespace: &Namespace, path: &str) -> String {
    namespace.sandbox.read(format!("llmd-results/latest/{path}"))
}

fn summary(namespace: &Namespace) -> Value {
    namespace.sandbox.read_json("llmd-results/latest/summary.json")
}

fn await_streamed_log(namespace: &Namespace) {
    let code = r#"let log = "llmd-results/latest/genai-perf/stdout.log";
        retry(|| if !path_exists(log) || read_text(log) != "under way\n" { fail("no output yet") }, #{ kinds: ["failed"] })"#;
    namespace.sandbox.eval(code).succeeds();
}

/// The simulator is process 1, and reaps no orphan that has ended.
#[track_caller]
fn assert_clean(namespace: &Namespace) {
    assert_eq!(
        namespace.in_pod(
            "ls /tmp/llmd-load 2>/dev/null || :; ps -o stat,comm | grep -E '^[^Z].*(sleep|tail)' || :"
        ),
        ""
    );
}

#[test]
fn results_and_logs_are_collected_however_the_tool_ends() {
    let mut namespace = frontend();
    namespace.start_pod(&manifest("worker", &format!("echo decoding; {IDLE}")));
    namespace.sandbox.set_env("HF_TOKEN", "hf_madeUpForThisTest");
    llmd(&namespace, "run", &["-l", "aiperf"])
        .exits(1)
        .says("aiperf is not in the image of the frontend pod cli");

    install(&namespace, r#"echo "$@"; echo ${#HF_TOKEN} >&2; report"#);
    llmd(&namespace, "run", &[]).succeeds().prints("shared the frontend's CPU");
    assert_eq!(summary(&namespace)["stages"][0]["ttft_ms"]["mean"], 50.0);
    let arguments = result(&namespace, "genai-perf/stdout.log");
    assert!(arguments.contains("--url=http://localhost:8000"), "{arguments}");
    assert_eq!(result(&namespace, "genai-perf/stderr.log"), "20\n");
    assert_eq!(result(&namespace, "logs/decode-worker-main.log"), "decoding\n");

    install(&namespace, "echo once >> /tmp/starts; report; echo disk full >&2; exit 3");
    llmd(&namespace, "run", &[]).exits(1).says("genai-perf ended with code 3").says("disk full");
    assert_eq!(
        (&summary(&namespace)["passed"], &summary(&namespace)["requests"]["ok"]),
        (&json!(false), &json!(20))
    );
    assert_eq!(namespace.in_pod("cat starts"), "once\n");
    assert_clean(&namespace);
}

#[test]
fn a_time_out_or_an_interrupt_stops_the_tool_and_its_children() {
    let namespace = frontend();
    install(&namespace, STUBBORN);
    let running = start(&namespace, "run", &[]);
    await_streamed_log(&namespace);
    running.signal(Signal::SIGINT);
    running.finish().exits(130);
    assert_clean(&namespace);

    llmd(&namespace, "run", &["--set", "harness.waitTimeout=2"]).exits(1).says("did not end within 2 s");
    assert_eq!(result(&namespace, "genai-perf/stdout.log"), "under way\n");
    assert_clean(&namespace);
}

#[test]
fn what_a_killed_run_left_is_stopped_and_saved_but_never_read() {
    let namespace = frontend();
    install(&namespace, &format!("report; {STUBBORN}"));
    let running = start(&namespace, "run", &[]);
    await_streamed_log(&namespace);
    running.signal(Signal::SIGKILL);
    drop(running);

    install(&namespace, "true");
    llmd(&namespace, "run", &[]).exits(1).says("an earlier run left").says("no file named");
    let saved = files_under(&namespace.sandbox.path("llmd-results"));
    assert!(saved.iter().any(|file| file.ends_with("abandoned/stdout.log")), "{saved:?}");
    assert_clean(&namespace);
}

#[test]
fn a_worker_that_goes_away_fails_the_run() {
    let namespace = frontend();
    namespace.start_pod(&manifest("worker", IDLE));
    install(&namespace, "echo under way; until [ -e /tmp/gone ]; do sleep 1; done; report");
    let running = start(&namespace, "run", &[]);
    await_streamed_log(&namespace);
    namespace.kubectl(&["delete", "pod", "worker"]).succeeds();
    namespace.in_pod("touch gone");
    running.finish().exits(1).says("the serving pod worker restarted or went away");
}

#[test]
fn the_tool_outlives_a_lost_connection_and_is_started_once() {
    let namespace = frontend();
    // Its output cuts the first two connections that follow it.
    install(&namespace, "echo once >> /tmp/starts; yes $(seq -s '' 500) | head -n 300; sleep 3; report");
    let link = BadLink::new(&namespace, Fault::Cut { after: 300_000, times: 2 });
    namespace.sandbox.run([&["run", "--spec", "sim.yaml"], &link.flags()[..]].concat()).succeeds();
    assert_eq!((link.faults(), namespace.in_pod("cat starts").as_str()), (2, "once\n"));
    assert_eq!(result(&namespace, "genai-perf/stdout.log").lines().count(), 300);
    assert_clean(&namespace);
}
