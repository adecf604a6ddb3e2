//! The weights that a server loads are those of the revision that it names.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Outcome, Sandbox};

const CLAIM: &str = "model: { name: org/m }\nstorage: { modelPvc: { size: 1Gi } }";

/// Stands in for the Hub's client. Every revision is at the commit in `$HEAD`, and with none the Hub is down.
const HF: &str = r#"#!/bin/sh
note=$4/.cache/huggingface/download/weights.metadata
[ -n "$HEAD" ] || exit 1
case "$*" in
  *--dry-run*) echo "Will download 0 files" ;;
  *) mkdir -p "${note%/*}"; printf '%s\n' "$HEAD" etag > "$note"; echo "$*" > "$4/weights" ;;
esac"#;

fn plan(method: &str, keys: &str) -> Outcome {
    let sandbox = Sandbox::new();
    sandbox.write("s.yaml", format!("{CLAIM}\n{keys}"));
    let code = format!(r#"import "methods/{method}" as m; print(json_text(m::plan(spec().stacks[0])))"#);
    sandbox.run(["eval", &code, "--spec", "s.yaml", "-t", method])
}

fn container(objects: &Value, kind: &str) -> Value {
    let object = objects.as_array().unwrap().iter().find(|object| object["kind"] == kind).unwrap();
    object["spec"]["template"]["spec"]["containers"][0].clone()
}

fn variable<'a>(container: &'a Value, name: &str) -> &'a str {
    let entry = container["env"].as_array().unwrap().iter().find(|entry| entry["name"] == name);
    entry.map_or("", |entry| entry["value"].as_str().unwrap())
}

/// Runs the download Job's script here, with `claim` for its folder and `message` for its termination log.
fn download(sandbox: &Sandbox, revision: &str, head: &str) -> Outcome {
    let job = container(&plan("standalone", "").succeeds().json(), "Job");
    let script = job["command"][2].as_str().unwrap().replace("/dev/termination-log", "../message");
    std::fs::set_permissions(sandbox.write("bin/hf", HF), Permissions::from_mode(0o755)).unwrap();
    sandbox.write("message", "");
    let mut command = Command::new("/bin/sh");
    command.args(["-ec", &script]).env("PATH", format!("{}:/usr/bin:/bin", sandbox.path("bin").display()));
    command.envs([("HF_MODEL_ID", "org/m"), ("HF_REVISION", revision), ("HEAD", head)]);
    command
        .env("TMPDIR", sandbox.path("bin"))
        .env("MODEL_DIR", sandbox.path("claim"))
        .output()
        .unwrap()
        .into()
}

#[test]
fn the_download_and_the_server_agree_on_the_revision_however_it_is_named() {
    for keys in [
        "standalone: { vllm: { additionalFlags: [--revision refs/pr/2] } }",
        "standalone: { vllm: { additionalFlags: [--revision, v1, '--revision=refs/pr/2'] } }",
        "standalone: { vllm: { modelCommand: imageDefault, args: [$(MODEL_SOURCE), --revision, refs/pr/2] } }",
        "standalone: { vllm: { customCommand: 'hf download lora --revision x; R=refs/pr/2; vllm serve $MODEL_SOURCE --revision $R' } }",
        "standalone: { vllm: { customCommand: 'sglang --revision \"$R\"' }, extraEnvVars: [{ name: R, value: refs/pr/2 }] }",
        "vllmCommon: { extraFlags: { revision: refs/pr/2 } }",
    ] {
        let objects = plan("standalone", keys).succeeds().json();
        let (job, server) = (container(&objects, "Job"), container(&objects, "Deployment"));
        assert_eq!(
            [variable(&job, "HF_REVISION"), variable(&job, "MODEL_DIR"), variable(&server, "MODEL_SOURCE")],
            ["refs/pr/2", "/cache/models/org/m@refs--pr--2", "/model-cache/models/org/m@refs--pr--2"],
            "{keys}"
        );
    }
}

#[test]
fn the_folder_that_the_command_reads_is_the_one_filled() {
    for (read, filled) in [
        ("${model.path}", "/cache/models/org/m"),
        ("models/$MODEL_NAME", "/cache/models/org/m"),
        ("$MODEL_PATH", "/cache/models/org/m@v2"),
    ] {
        let command = format!("vllm serve /model-cache/{read} --revision v2");
        let keys = format!("standalone: {{ vllm: {{ customCommand: '{command}' }} }}");
        let job = container(&plan("standalone", &keys).succeeds().json(), "Job");
        assert_eq!([variable(&job, "HF_REVISION"), variable(&job, "MODEL_DIR")], ["v2", filled], "{read}");
    }
}

#[test]
fn every_method_fetches_the_revision() {
    let keys = "vllmCommon: { extraFlags: { revision: v2 } }";
    plan("modelservice", keys).succeeds().prints("pvc://model-pvc/models/org/m@v2");
    plan("dynamo", keys).succeeds().prints("/model-cache/models/org/m@v2").prints("/cache/models/org/m@v2");
    let objects = plan("ome", keys).succeeds().json();
    assert_eq!(objects[0]["spec"]["storage"]["storageUri"], "hf://org/m@v2");
    assert_eq!(objects[2]["metadata"]["annotations"]["llmd/revision"], json!("v2"));
}

#[test]
fn a_revision_that_the_download_cannot_heed_is_refused() {
    let flags = |flag| format!("standalone: {{ vllm: {{ additionalFlags: [{flag}] }} }}");
    plan("standalone", &flags("--revision $LATER")).exits(2).says("--revision cannot be");
    plan("standalone", &flags("--tokenizer-revision v1")).exits(2).says("would have no effect");
    for method in ["modelservice", "dynamo"] {
        plan(method, "prefill: { enabled: true, replicas: 1, vllm: { additionalFlags: [--revision v2] } }")
            .exits(2)
            .says("different revisions");
    }
}

#[test]
fn a_folder_is_taken_only_for_the_revision_that_it_holds() {
    let sandbox = Sandbox::new();
    download(&sandbox, "v2", "c1").succeeds();
    assert_eq!(sandbox.read("claim/weights"), "download org/m --local-dir . --revision v2\n");
    download(&sandbox, "v2", "c1").succeeds().prints("already downloaded");
    assert_eq!(sandbox.read("message"), "c1");

    download(&sandbox, "", "c1").exits(1).says("holds org/m@v2, not org/m:");
    download(&sandbox, "v3", "c1").exits(1).says("holds org/m@v2, not org/m@v3");
    download(&sandbox, "v2", "c2").exits(1).says("holds commit c1, and org/m@v2 is now c2");
    download(&sandbox, "v2", "").exits(1).says("did not say which commit");
}

#[test]
fn a_commit_or_the_default_revision_is_reused_without_the_hub() {
    for revision in ["c1", ""] {
        let sandbox = Sandbox::new();
        download(&sandbox, revision, "c1").succeeds();
        download(&sandbox, revision, "").succeeds();
        assert_eq!(sandbox.read("message"), "c1");
    }
}
