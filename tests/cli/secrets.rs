//! Keys on this machine: in help, in a tool's arguments and logs, and in what `llmd load` writes.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use nix::sys::signal::Signal;
use serde_json::json;

use crate::load_servers::{Scripted, load, sim};
use crate::support::{Sandbox, eventually, files_under};

fn holds_canary(sandbox: &Sandbox, folder: &str) -> bool {
    files_under(&sandbox.path(folder))
        .iter()
        .any(|file| fs::read_to_string(file).is_ok_and(|text| text.contains("canary")))
}

#[test]
fn a_password_in_a_url_is_in_no_help_message_or_file() {
    let sandbox = Sandbox::new().env("LLMDBENCH_ENDPOINT_URL", "http://me:canary-word@127.0.0.1:9");
    assert!(!sandbox.run(["run", "--help"]).succeeds().stdout.contains("canary"));

    let (_sim, url) = sim(&sandbox, "--ttft 0 --itl 0");
    let with_login = url.replace("//", "//me:canary-word@");
    let outcomes = [
        load(&sandbox, &url, &format!("--requests 2 --metrics {with_login}/metrics --out llmd-results/load"))
            .succeeds(),
        sandbox.run(["run", "-U", &with_login]).exits(2),
    ];
    assert!(
        outcomes.iter().all(|outcome| !format!("{}{}", outcome.stdout, outcome.stderr).contains("canary"))
    );
    assert!(!holds_canary(&sandbox, "llmd-results"));
}

#[test]
fn a_key_that_a_server_echoes_as_json_is_masked() {
    let key = r#"a"canary/key\"#;
    let sandbox = Sandbox::new().env("LLMD_API_KEY", key);
    let server = Scripted::start(move |_, reply| reply.whole(400, json!({ "bad": key })));
    server.load(&sandbox, "--requests 1 --out out").exits(1).prints("********");
    assert!(!holds_canary(&sandbox, "out"));
}

#[test]
fn a_tool_has_its_key_in_no_argument_list_and_a_kill_leaves_it_in_no_file() {
    let mut sandbox = Sandbox::new().env("LLMD_API_KEY", "sk-canary-of-a-tool");
    let tool = r#"#!/usr/bin/env python3
import os, sys, time
print(sys.argv, flush=True)
listed = open("/proc/self/cmdline").read() + open(f"/proc/{os.getppid()}/cmdline").read()
open("seen", "w").write(f"{os.getpid()} {'--api-key=sk-canary-of-a-tool' in sys.argv} {'canary' in listed}")
time.sleep(60)"#;
    fs::set_permissions(sandbox.write("bin/aiperf", tool), Permissions::from_mode(0o755)).unwrap();
    sandbox.write("tmp/.keep", "");
    sandbox.set_env("PATH", &format!("{}:{}", sandbox.path("bin").display(), std::env::var("PATH").unwrap()));
    sandbox.set_env("TMPDIR", sandbox.path("tmp").to_str().unwrap());
    let (_sim, url) = sim(&sandbox, "");
    let running = sandbox.start(["run", "-U", &url, "-l", "aiperf"]);
    eventually("the tool", || fs::read_to_string(sandbox.path("seen")).is_ok_and(|seen| !seen.is_empty()));
    let seen = sandbox.read("seen");
    let (pid, facts) = seen.split_once(' ').unwrap();
    assert_eq!(facts, "True False");

    running.signal(Signal::SIGKILL);
    eventually("the tool to end", || fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default().is_empty());
    eventually("its files to go", || fs::read_dir(sandbox.path("tmp")).unwrap().count() == 1);
    assert!(!holds_canary(&sandbox, "llmd-results"));
}

#[test]
fn a_key_in_a_spec_is_planned_into_a_secret_under_every_method() {
    let sandbox = Sandbox::new();
    let common = json!({ "extraEnvVars": [{ "name": "VLLM_API_KEY", "value": "canary-in-a-spec" }] });
    sandbox.write(
        "s.yaml",
        json!({ "common": common, "vllmCommon": { "extraFlags": { "api-key": "canary-as-a-flag" } } })
            .to_string(),
    );
    for method in ["standalone", "modelservice", "dynamo", "ome"] {
        let plan = sandbox.run(["plan", "--spec", "s.yaml", "-t", method]).succeeds().stdout;
        let masked = plan.lines().filter(|line| line.contains("********") && !line.contains("LLMD_SECRET_"));
        assert!(
            plan.contains("--api-key $(LLMD_SECRET_") && !plan.contains("canary") && masked.count() == 0,
            "{plan}"
        );
    }
}

#[test]
fn a_key_names_no_point_and_an_ordinary_word_as_a_key_spoils_no_result() {
    let sandbox = Sandbox::new().env("LLMD_API_KEY", "requests");
    let (_sim, url) = sim(&sandbox, "--ttft 0 --itl 0");
    sandbox.write("w.yaml", crate::support::SHORT_WORKLOAD);
    sandbox.write("e.yaml", "grid: { api.headers.x-api-key: [canary-one, canary-two] }");
    sandbox.run(["run", "-U", &url, "-w", "w.yaml", "-e", "e.yaml"]).succeeds().says("2 passed");
    assert!(!format!("{:?}", files_under(&sandbox.path("llmd-results"))).contains("canary"));
    assert!(!holds_canary(&sandbox, "llmd-results"));
}

#[test]
fn a_value_that_is_no_secret_can_be_declared_so() {
    let sandbox = Sandbox::new();
    let variables = "[{ name: CACHE_KEY, value: standalone }, { name: ROUTING_KEY, value: tenant-alpha }]";
    sandbox.write("s.yaml", format!("method: standalone\nstandalone: {{ labels: {{ tenant: tenant-alpha }}, extraEnvVars: {variables} }}"));
    sandbox
        .run(["plan", "--spec=s.yaml"])
        .exits(2)
        .says("`metadata.labels.tenant` of deployment/s-standalone");
    sandbox
        .run(["plan", "--spec=s.yaml", "--set=control.notSecret=[tenant-alpha]"])
        .succeeds()
        .prints("value: tenant-alpha");
}
