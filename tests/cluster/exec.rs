use std::time::Duration;

use serde_json::json;
use sha2::{Digest, Sha256};

use crate::bad_link::{BadLink, Fault};
use crate::namespace::Namespace;
use crate::shell_pod::{IDLE, caught, interrupt, manifest, sized, with_handles};

#[test]
fn every_ending_is_told_apart() {
    let namespace = Namespace::with_pod(IDLE);
    let failing = r#"["sh", "-c", "echo out; echo err >&2; exit 7"]"#;
    let out = namespace.on_pod(&format!("print(json_text(pod.exec({failing}, #{{ check: false }})))"));
    assert_eq!(out.succeeds().json(), json!({ "code": 7, "stdout": "out\n", "stderr": "err\n" }));
    namespace.on_pod(&format!("pod.exec({failing})")).exits(1).says("exited with code 7").says("out\n");
    namespace.on_pod(r#"pod.exec(["nonesuch"], #{ check: false })"#).exits(1).says("failed to start");
    namespace.on_pod(&caught(r#"k.pod("absent").exec(["true"])"#)).prints("not_found");
    namespace.on_pod(r#"pod.exec(["echo", secret("hf_exec_canary")])"#).exits(2).says("pass it as `stdin`");

    let link = BadLink::new(&namespace, Fault::Cut { after: 100_000, times: 1 });
    let noisy = r#"pod.exec(["sh", "-c", "echo ran >>runs; seq 100000"], #{ check: false })"#;
    link.on_pod(&caught(noisy)).prints("unreachable").prints("without an exit status");
    assert_eq!(namespace.in_pod("cat runs"), "ran\n");
}

#[test]
fn large_streams_flow_together() {
    let namespace = Namespace::with_pod(IDLE);
    let code = r#"
        let out = pod.exec(["sh", "-c", "head -c 5000000 /dev/zero >&2; cat"], #{ stdin: text, timeout: "3m" });
        print(`${out.stdout == text} ${out.stderr.len()} ${pod.exec(["wc", "-c"], #{ stdin: "" }).stdout}`);
        print(pod.exec(["sh", "-c", "exit 3"], #{ stdin: text, check: false, timeout: "3m" }).code);
    "#;
    namespace.sandbox.write("text", "0123456789".repeat(sized(100_000, 1_250_000)));
    namespace
        .on_pod(&format!(r#"let text = read_text("text"); text += text; text += text; {code}"#))
        .succeeds()
        .prints("true 5000000 0\n\n3");
}

#[test]
fn the_end_of_input_does_not_lose_the_output() {
    let namespace = Namespace::with_pod(IDLE);
    let text = "0123456789".repeat(sized(100_000, 1_000_000));
    namespace.sandbox.write("text", &text);
    let code = r#"pod.exec(["sha256sum"], #{ stdin: read_text("text") }).stdout"#;
    let digest = format!("{:x}", Sha256::digest(&text));
    namespace.on_pod(code).succeeds().prints(&digest);
    BadLink::new(&namespace, Fault::OnlyV4).on_pod(code).succeeds().prints(&digest);
}

#[test]
fn unread_input_never_turns_a_failure_into_success() {
    let namespace = Namespace::with_pod(IDLE);
    let code = r#"
        let text = "0123456789abcdef";
        for n in 0..19 { text += text; }
        for n in 0..12 { print(pod.exec(["sh", "-c", "exit 3"], #{ stdin: text, check: false, timeout: "3m" }).code); }
    "#;
    assert_eq!(namespace.on_pod(code).succeeds().stdout, "3\n".repeat(12));
    namespace
        .on_pod(r#"pod.exec(["nonesuch"], #{ stdin: "a", check: false })"#)
        .exits(1)
        .says("failed to start");
}

#[test]
fn output_is_streamed_and_survives_a_time_out_or_a_signal() {
    let namespace = Namespace::with_pod(IDLE);
    let nested = r#"|line| print(pod.exec(["echo", "got", line]).stdout)"#;
    let code = format!(r#"k.pod("cli").exec(["printf", "a\\nb"], #{{ on_line: {nested} }});"#);
    namespace.on_pod(&code).succeeds().prints("got a\n\ngot b\n");

    let stalls = r#"["sh", "-c", "echo early $(cat); sleep 600"]"#;
    let options = r#"stdin: secret("hf_exec_canary"), stdout_file: "new/out""#;
    let code = format!(r#"pod.exec({stalls}, #{{ {options}, timeout: "10s" }})"#);
    namespace.on_pod(&code).exits(1).says("not finished after 10s").says("early ********");
    assert_eq!(namespace.sandbox.read("new/out"), "early ********\n");

    let code = with_handles(&format!("pod.exec({stalls}, #{{ on_line: |line| warn(line) }})"));
    let mut running = namespace.start(&["eval", &code]);
    running.until("early");
    interrupt(running);
}

#[test]
fn a_silent_command_outlives_an_idle_limit() {
    let namespace = Namespace::with_pod(IDLE);
    let (limit, silence) = sized((12, 14), (30, 600));
    let link = BadLink::new(&namespace, Fault::IdleLimit(Duration::from_secs(limit)));
    link.on_pod(&format!(r#"pod.exec(["sh", "-c", "sleep {silence}; echo awake"]).stdout"#))
        .succeeds()
        .prints("awake");
}

#[test]
fn the_container_is_picked_as_kubectl_does() {
    let namespace = Namespace::new();
    let mut pod = manifest("cli", IDLE);
    let mut second = pod["spec"]["containers"][0].clone();
    second["name"] = "second".into();
    second["env"] = json!([{ "name": "WHO", "value": "two" }]);
    pod["spec"]["containers"].as_array_mut().unwrap().push(second);
    pod["metadata"]["annotations"] = json!({ "kubectl.kubernetes.io/default-container": "second" });
    namespace.start_pod(&pod);

    let who = r#"exec(["sh", "-c", "echo is=$WHO."]).stdout"#;
    namespace.on_pod(&format!("pod.{who}")).prints("is=two.");
    namespace.on_pod(&format!(r#"k.pod("cli", #{{ container: "main" }}).{who}"#)).prints("is=.");
    namespace.on_pod(&format!(r#"k.pod("cli", #{{ container: "mian" }}).{who}"#)).exits(2).says("`main`?");
}

#[test]
fn a_dry_run_only_says_what_it_would_do() {
    let code = with_handles(
        r#"pod.exec(["rm", "a"]); pod.copy_to("a", "/b"); pod.carry_llmd("/work");
           k.http("svc/web:80", "/reset", #{ method: "post" });"#,
    );
    let out = Namespace::unmade().run(&["eval", &code, "--dry-run"]).succeeds();
    out.says("would run").says("would copy a").says("would carry").says("would send POST svc/web:80/reset");
}
