//! The REPL against an API server.

use serde_json::json;

use crate::manifests::{IDLE, deployment, job, pod};
use crate::namespace::{Namespace, kubeconfig};
use crate::simulated::{llmd, prepared};
use crate::support::eventually;
use crate::support::terminal::Terminal;

#[test]
fn tab_completes_live_names_and_objects_print_as_tables() {
    let namespace = Namespace::new();
    namespace.kubectl(&["create", "deployment", "decoder", "--image=none", "--replicas=0"]).succeeds();
    namespace.kubectl(&["create", "secret", "generic", "login", "--from-literal=a=b"]).succeeds();
    let mut terminal = Terminal::open(&namespace.sandbox, &["-k", &kubeconfig(), "-p", &namespace.name]);
    terminal
        .until(&format!("/{}> ", namespace.name))
        .press("k.list(\"deploy\")\r")
        .until("NAME     READY")
        .until("decoder  0/0");
    terminal.enter("k.get(\"dep\tdec\t\")\r").until("name: decoder");
    terminal.enter("#{ all: k.list(\"secret\") }\r").until("********").until("name: login");
    terminal.enter("\x04").exits(0);
    assert!(!terminal.screen.contains("Yg=="));
}

#[test]
fn tables_agree_with_kubectl_and_why_names_each_cause() {
    let namespace = Namespace::new();
    let with = |name: &str, script: &str, fields: serde_json::Value| {
        let mut pod = pod(name, script);
        pod["spec"]["restartPolicy"] = "Never".into();
        pod["spec"].as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        pod
    };
    let init = |script, policy: Option<&str>| {
        let mut container = pod("", script)["spec"]["containers"][0].take();
        (container["name"], container["restartPolicy"]) = ("first".into(), policy.into());
        json!({"initContainers": [container]})
    };
    let mut web = deployment("web", IDLE);
    web["spec"]["template"]["spec"]["nodeSelector"] = json!({"pool": "none"});
    for object in [
        with("done", "true", json!({})),
        with("failed", "echo no room; exit 3", json!({})),
        with("gated", IDLE, json!({"schedulingGates": [{"name": "example.com/wait"}]})),
        with("init-failed", IDLE, init("false", None)),
        with("init-slow", IDLE, init(IDLE, None)),
        with("sidecar", IDLE, init(IDLE, Some("Always"))),
        web,
        job("once", "true"),
        json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "port"},
            "spec": {"selector": {"is": "up"}, "ports": [{"port": 80, "targetPort": "htp"}]}}),
        json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "typo"},
            "spec": {"selector": {"app": "wbe"}, "ports": [{"port": 80}]}}),
    ] {
        namespace.create(&object.to_string());
    }
    let cells = |table: &str, columns: usize| -> Vec<Vec<String>> {
        table.lines().map(|row| row.split_whitespace().take(columns).map(String::from).collect()).collect()
    };
    let shown = |kind: &str| namespace.kubectl(&["get", kind]).succeeds().stdout;
    eventually("the pods to settle", || {
        let pods = shown("pods");
        ["Init:Error", "Init:0/1", "2/2", " Error"].iter().all(|state| pods.contains(state))
            && pods.matches("Completed").count() == 2
            && shown("jobs").contains("Complete")
    });
    let mut terminal = Terminal::open(&namespace.sandbox, &["-k", &kubeconfig(), "-p", &namespace.name]);
    let mut table = |kind: &str| {
        let start = terminal
            .enter(&format!("k.list({kind:?})\r"))
            .until("\x1b[?2004l")
            .screen
            .rfind("\x1b[?2004l")
            .unwrap();
        terminal.until("\x1b[?2004h").press("\r").screen[start..]
            .split("\x1b[?2004h")
            .next()
            .unwrap()
            .split_once('\n')
            .unwrap()
            .1
            .to_owned()
    };
    assert_eq!(cells(&table("pods"), 4), cells(&shown("pods"), 4));
    assert_eq!(cells(&table("jobs"), 3)[1], ["once", "1/1", "Complete"]);
    let events = table("events");
    assert_eq!(cells(&events, 6)[0], cells(&shown("events"), 6)[0]);
    assert!(cells(&events, 4).iter().any(|row| row[1..] == ["Normal", "Completed", "job/once"]), "{events}");

    let why = |target: &str| namespace.eval(&format!("k.why({target:?})")).succeeds();
    why("deploy/web")
        .prints("deployment/web is not ready: 0 of 1")
        .prints("didn't match")
        .prints("events of pod/");
    why("pod/failed").prints("exit code 3").prints("no room");
    why("svc/typo").prints("no pod has the labels app=wbe");
    namespace.kubectl(&["label", "pod/sidecar", "is=up"]).succeeds();
    why("svc/port").prints("is not ready: none of its pods has a port named htp");
    namespace.kubectl(&["scale", "deploy/web", "--replicas=0"]).succeeds();
    why("deploy/web").prints("it asks for no pods");
    why("pod/sidecar").prints("pod/sidecar is ready");
    why("job/once").prints("has succeeded");
    namespace.eval(r#"k.why("deploy/absent")"#).exits(1).says("there is no deployment/absent");
}

#[test]
fn top_shows_what_serves_and_ask_reaches_it() {
    let namespace = prepared(Namespace::new());
    namespace.eval("top()").succeeds().prints("nothing serves");
    llmd(&namespace, "standup", &["--skip-smoketest"]).succeeds();
    let asked = r#"let prompt = ""; for n in 0..200 { prompt += `word${n} `; }
        ask("sim", prompt, #{ max_tokens: 2 }); print(ask("sim", prompt, #{ max_tokens: 2 }).output_tokens); top()"#;
    let shown = namespace.eval(asked).succeeds().prints("2\npod ").stdout;
    let row: Vec<_> = shown.lines().last().unwrap().split_whitespace().collect();
    assert_eq!(row[1..5], ["Running", "1", "0", "0"], "{shown}");
    let hit_rate: f64 = row[6].trim_end_matches('%').parse().unwrap();
    assert!((40.0..=50.0).contains(&hit_rate), "{shown}");
}
