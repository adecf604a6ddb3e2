//! The summary of an endpoint picker's log. The logs are made up, with lines like those that v0.10.0 writes.

use serde_json::{Value, json};

use crate::support::{Outcome, Sandbox};

/// 2026-01-01T00:00:00Z.
const START: f64 = 1_767_225_600.0;

fn request(id: &str, endpoint: &str, assembled: Value, handled: Value) -> [String; 2] {
    // The second has two of its keys twice.
    let about = format!(
        r#""x-request-id":"{id}","objectiveKey":"","incomingModelName":"m","targetModelName":"m","priority":0"#
    );
    let picked =
        format!(r#""objectiveKey":"","incomingModelName":"m","targetModel":"m","endpoint":"{endpoint}""#);
    [
        format!(
            r#"{{"level":"debug","ts":{assembled},"caller":"a.go:1","msg":"LLM request assembled",{about}}}"#
        ),
        format!(
            r#"{{"level":"info","ts":{handled},"caller":"a.go:2","msg":"Request handled",{about},{picked}}}"#
        ),
    ]
    .map(|line| line + "\n")
}

fn timed(id: &str, endpoint: &str, at: f64, milliseconds: f64) -> [String; 2] {
    request(id, endpoint, json!(START + at), json!(START + at + milliseconds / 1000.0))
}

fn report(sandbox: &Sandbox, log: &str) -> Outcome {
    let pod = |name: &str, role: &str, ip: &str| {
        json!({"metadata": {"name": name, "labels": {"llm-d.ai/role": role}},
            "spec": {"containers": [{"name": "main"}]}, "status": {"phase": "Running", "podIP": ip}})
    };
    let servers = [("a", "10.0.0.1"), ("b", "fd00::2"), ("idle", "10.0.0.3")];
    let mut pods = servers.map(|(name, ip)| pod(name, "decode", ip)).to_vec();
    pods.push(pod("router", "", "10.0.0.4"));
    sandbox.write("pods.json", json!(pods).to_string());
    sandbox.write("run/logs/epp-router-main.log", log);
    sandbox.eval(
        r#"import "internal/picker" as picker; let pods = from_json(read_text("pods.json"));
        picker::report("run", picker::logs("run", pods), pods);"#,
    )
}

#[test]
fn the_loads_requests_are_counted_by_pod_and_timed() {
    let sandbox = Sandbox::new();
    let load = json!({"started": "2026-01-01T00:00:00Z", "stages": [{"requests": {"ok": 6}}]});
    sandbox.write("run/summary.json", load.to_string());
    let [first, first_handled] = timed("1", "10.0.0.1:8000", 1.0, 40.0);
    let log = [
        timed("smoketest", "10.0.0.3:8000", -5.0, 900.0).concat(),
        first,
        timed("2", "10.0.0.1:8001,10.0.0.3:8000", 1.0, 10.0).concat(),
        first_handled,
        "I0101 Request handled, but not JSON\n{\"msg\":\"Request handled\",\"ts\n".into(),
        format!(
            "{}\n",
            json!({"ts": START + 2.0, "msg": "body", "prompt": "Request handled", "endpoint": "x"})
        ),
        timed("3", "[fd00::2]:8000", 2.0, 20.0).concat(),
        request("4", "10.9.9.9:8000", json!("2026-01-01T00:00:03Z"), json!("2026-01-01T00:00:03.03Z"))
            .concat(),
        timed("its start was cut off", "10.0.0.1:8000", 4.0, 5.0)[1].clone(),
        timed("refused", "", 5.0, 0.0)[0].clone(),
    ];
    report(&sandbox, &log.concat()).succeeds().prints("60%").prints("p50 25").says("only 5 of the load's 6");
    let expected = json!({"format": 1, "requests": 5,
        "requests_per_pod": {"a": 3, "b": 1, "idle": 0, "10.9.9.9:8000": 1},
        "schedule_ms": {"count": 4, "mean": 25.0, "p50": 25.0, "p90": 37.0, "p99": 39.7}});
    assert_eq!(sandbox.read_json("run/picker.json"), expected);
}

#[test]
fn a_warm_up_is_left_out_and_a_clock_that_is_a_little_behind_loses_nothing() {
    let sandbox = Sandbox::new();
    let load = json!({"started": "2026-01-01T00:00:00Z", "unreported_requests": 2, "stages": [{"requests": {"ok": 1}}]});
    sandbox.write("run/summary.json", load.to_string());
    let log = [("smoketest", 3, -2.0), ("warm-up", 3, -0.05), ("more warm-up", 3, 0.1), ("load", 1, 0.2)]
        .map(|(id, pod, at)| timed(id, &format!("10.0.0.{pod}:8000"), at, 1.0).concat());
    report(&sandbox, &log.concat()).succeeds();
    assert_eq!(sandbox.read_json("run/picker.json")["requests_per_pod"], json!({"a": 1, "b": 0, "idle": 0}));
}

#[test]
fn whole_seconds_time_nothing() {
    let sandbox = Sandbox::new();
    let log = request("1", "10.0.0.1:8000", json!("2026-01-01T00:00:03Z"), json!("2026-01-01T00:00:04Z"));
    report(&sandbox, &log.concat()).succeeds();
    let summary = sandbox.read_json("run/picker.json");
    assert_eq!((&summary["requests"], &summary["schedule_ms"]), (&json!(1), &Value::Null));
}

#[test]
fn a_quiet_log_gives_advice_and_no_figures() {
    let sandbox = Sandbox::new();
    report(&sandbox, "{\"msg\":\"starting\"}\n").succeeds().says("router.epp.flags.v");
    assert!(!sandbox.path("run/picker.json").exists());
}
