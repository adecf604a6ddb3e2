//! What the manifests method finds in a team's files and makes of them, with no cluster.

use serde_json::{Value, json};

use crate::support::{Outcome, Sandbox};

const SERVER: &str = include_str!("../deploy/server/server.yaml");
const SERVICE: &str = include_str!("../deploy/service.yaml");
const SPEC: &str = "method: manifests\nmanifests: { paths: [deploy] }\n";

/// With the spec in another folder than the one that llmd runs in.
fn with_files(files: &[&str]) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("team/spec.yaml", SPEC);
    for (index, text) in files.iter().enumerate() {
        sandbox.write(&format!("team/deploy/part-{index}/objects.yaml"), text);
    }
    sandbox
}

fn run(sandbox: &Sandbox, command: &[&str], sets: &[&str]) -> Outcome {
    let flags = sets.iter().flat_map(|set| ["--set", set]);
    sandbox.run(command.iter().copied().chain(["--spec", "team/spec.yaml"]).chain(flags))
}

fn plan(sandbox: &Sandbox, sets: &[&str]) -> Outcome {
    run(sandbox, &["plan"], sets)
}

fn planned(sandbox: &Sandbox, sets: &[&str], name: &str) -> Value {
    let code = r#"import "methods/manifests" as m; print(json_text(m::plan(spec().stacks[0])))"#;
    let objects = run(sandbox, &["eval", code], sets).succeeds().json();
    let is_wanted = |object: &&Value| object["kind"] == "Deployment" && object["metadata"]["name"] == name;
    objects.as_array().unwrap().iter().find(is_wanted).unwrap()["spec"].clone()
}

fn deployment(name: &str, container: Value) -> String {
    let labels = json!({ "app": name });
    let template = json!({ "metadata": { "labels": labels }, "spec": { "containers": [container] } });
    let spec = json!({ "replicas": 4, "selector": { "matchLabels": labels }, "template": template });
    json!({ "apiVersion": "apps/v1", "kind": "Deployment", "metadata": { "name": name }, "spec": spec })
        .to_string()
}

fn service(name: &str, app: &str, port: u16) -> String {
    let spec = json!({ "selector": { "app": app }, "ports": [{ "port": port }] });
    json!({ "apiVersion": "v1", "kind": "Service", "metadata": { "name": name }, "spec": spec }).to_string()
}

fn vllm(name: &str, model: &str) -> String {
    let limits = json!({ "limits": { "nvidia.com/gpu": 2 } });
    let args = json!([model, "-tp", "2"]);
    deployment(
        name,
        json!({ "name": "main", "image": "host:5000/vllm/vllm-openai:v1", "args": args, "resources": limits }),
    )
}

#[test]
fn the_server_its_model_and_its_endpoint_are_found_among_the_rest() {
    let cache = deployment("cache", json!({ "name": "main", "image": "redis" }));
    let sandbox = with_files(&[SERVER, SERVICE, &cache, &service("cache", "cache", 6379), "replicas: 3"]);
    let found = "deployment/llm (decode, 1 pod): the engine vllm serves team/model, behind svc/llm:9000";
    plan(&sandbox, &[]).succeeds().says(found).prints("name: cache");
    run(&sandbox, &["scripts/nightly.rhai", "--dry-run"], &[]).succeeds().says("(manifests), team/model");

    let template = &planned(&sandbox, &[], "llm")["template"];
    let notes = ["engine-container", "engine-ports", "gpus-per-pod"]
        .map(|key| &template["metadata"]["annotations"][format!("llmd/{key}")]);
    assert_eq!(notes, ["engine", "8100", "1"]);
    assert!(planned(&sandbox, &[], "cache")["template"]["metadata"]["labels"]["llmd/server"].is_null());

    for (command, found) in [
        (json!(["python3", "-m", "sglang.launch_server", "--model-path", "a/b"]), "sglang serves a/b"),
        (json!(["trtllm-serve", "a/b", "--port", "80"]), "trtllm serves a/b"),
        (json!(["vllm", "serve", "/weights", "--served-model-name", "mine", "alias"]), "vllm serves mine"),
        (json!(["llama-server", "--port", "80", "--model", "a.gguf", "--alias", "b"]), "custom serves b"),
    ] {
        let server = deployment("one", json!({ "name": "main", "image": "own:1", "command": command }));
        plan(&with_files(&[&server]), &[]).succeeds().says(found).prints("kind: Service");
    }
}

#[test]
fn replicas_image_and_flags_reach_the_objects_and_a_default_does_not() {
    let sandbox =
        with_files(&[&vllm("one", "a/b"), &vllm("one-prefill", "a/b"), &service("front", "one", 8000)]);
    assert_eq!(planned(&sandbox, &[], "one")["replicas"], 4);
    let sets = [
        "decode.replicas=1,decode.image.tag=1.10,decode.parallelism.tensor=4",
        "vllmCommon.extraFlags={enable-prefix-caching: false}",
        "prefill.vllm.additionalFlags=[\"--x 'a b'\"]",
    ];
    let [decode, prefill] = ["one", "one-prefill"].map(|name| planned(&sandbox, &sets, name));
    let [first, second] = [&decode, &prefill].map(|spec| &spec["template"]["spec"]["containers"][0]);
    assert_eq!([&decode["replicas"], &prefill["replicas"]], [1, 4]);
    assert_eq!(
        [&first["image"], &second["image"]],
        ["host:5000/vllm/vllm-openai:1.10", "host:5000/vllm/vllm-openai:v1"]
    );
    assert_eq!(
        first["args"],
        json!(["a/b", "-tp", "2", "--no-enable-prefix-caching", "--tensor-parallel-size", "4"])
    );
    assert_eq!(second["args"], json!(["a/b", "-tp", "2", "--x", "a b", "--no-enable-prefix-caching"]));
    assert_eq!(first["resources"]["limits"]["nvidia.com/gpu"], "4");
    assert_eq!(prefill["template"]["metadata"]["labels"]["llm-d.ai/role"], "prefill");

    let scripted = planned(&with_files(&[SERVER]), &["vllmCommon.extraFlags.max-num-seqs=8"], "llm");
    let script = scripted["template"]["spec"]["containers"][1]["args"][0].as_str().unwrap();
    assert!(script.contains("--port 8100 --max-num-seqs 8 2>&1\necho ended"), "{script}");
}

#[test]
fn a_setting_that_would_change_nothing_is_refused() {
    let sandbox = with_files(&[SERVER, SERVICE]);
    for (set, cause) in [
        ("model.maxModelLen=99", "model.maxModelLen would change nothing"),
        ("standalone.replicas=2", "standalone.replicas would change nothing"),
        ("decode.shm.size=1Gi", "decode.shm.size would change nothing"),
        ("prefill.replicas=2", "the files have no prefill server"),
        ("model.name=other/model", "the files serve team/model"),
        ("engine=sglang", "the files run vllm"),
        ("kustomize.guideName=a", "kustomize.guideName would change nothing"),
        ("vllmCommon.extraFlags.port=1", "cannot change the port"),
        ("vllmCommon.extraFlags.served-model-name=a,model.name=b", "the files serve a"),
    ] {
        plan(&sandbox, &[set]).exits(2).says(cause);
    }
    let scaler = "{ apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: { name: h }, spec: { scaleTargetRef: { name: llm } } }";
    plan(&with_files(&[SERVER, scaler]), &["decode.replicas=2"])
        .exits(2)
        .says("horizontalpodautoscaler/h sets them");

    let limits = json!({ "limits": { "nvidia.com/gpu": 1 } });
    let hidden = deployment(
        "one",
        json!({ "name": "main", "image": "a", "command": ["/start.sh"], "ports": [{ "containerPort": 80 }], "resources": limits }),
    );
    plan(&with_files(&[&hidden]), &["vllmCommon.extraFlags.seed=1"])
        .exits(2)
        .says("not seen to start the engine");
}

#[test]
fn what_is_missing_or_ambiguous_gets_its_cause_and_the_key_that_settles_it() {
    let web =
        deployment("web", json!({ "name": "main", "image": "nginx", "ports": [{ "containerPort": 80 }] }));
    let (one, two) = (vllm("one", "a/one"), vllm("two", "a/two"));
    let (to_one, to_two, to_web) =
        (service("one", "one", 8000), service("two", "two", 8000), service("web", "web", 80));
    for (files, cause, key, cure, found) in [
        (
            vec![&web],
            "no model server",
            "manifests.servers",
            "manifests.servers=[web]",
            "deployment/web (decode",
        ),
        (
            vec![&one, &to_one, &web, &to_web],
            "svc/one:8000 or svc/web:80",
            "manifests.endpoint",
            "manifests.endpoint=svc/web",
            "behind svc/web:80",
        ),
        (
            vec![&one, &web, &to_web],
            "svc/web:80 or the servers directly",
            "manifests.endpoint",
            "manifests.endpoint=own",
            "behind svc/spec-manifests-",
        ),
        (
            vec![&one, &two],
            "a/one and a/two",
            "model.name",
            "model.name=a/two",
            "deployment/two (decode, 4 pods): the",
        ),
        (
            vec![&one, &two, &to_one, &to_two],
            "could go to",
            "manifests.endpoint",
            "manifests.endpoint=svc/two",
            "serves a/two",
        ),
    ] {
        let sandbox = with_files(&files.iter().map(|text| text.as_str()).collect::<Vec<_>>());
        plan(&sandbox, &[]).exits(2).says(cause).says(key);
        plan(&sandbox, &[cure]).succeeds().says(found);
    }
    plan(&with_files(&[&one, &one]), &[]).exits(2).says("deployment/one is among the objects twice");
    plan(&with_files(&[&one, "kind: Service\nmetadata: [\n"]), &[]).exits(2).says("part-1/objects.yaml");
    plan(&with_files(&[&one, "kind: Service\nmetadata: {name: a}"]), &[])
        .exits(2)
        .says("has no `apiVersion`");
    plan(&with_files(&[]), &[]).exits(2).says("manifests.paths names deploy, and there is no");

    let sandbox = with_files(&[&one]);
    sandbox.write("team/deploy/base/kustomization.yaml", "resources: []");
    plan(&sandbox, &[]).exits(2).says("name the overlay that you mean");
}

#[test]
fn a_plan_shows_no_value_of_a_teams_secret() {
    let secret = "{ apiVersion: v1, kind: Secret, metadata: { name: s }, data: { a: aHVudGVyMg== }, stringData: { b: pin } }";
    let settings =
        "{ apiVersion: v1, kind: ConfigMap, metadata: { name: c }, data: { DB_PASSWORD: hunter2-in-a-map } }";
    let web = json!({ "name": "a", "args": ["--api-key", "hunter2-as-a-flag"], "env": [{ "name": "HF_TOKEN", "value": "hunter2-as-text" }] });
    plan(&with_files(&[SERVER, settings]), &[]).exits(2).says("`data.DB_PASSWORD` of configmap/c would show");
    let files = [SERVER, secret, &deployment("web", web)];
    let shown = plan(&with_files(&files), &[]).succeeds().prints("kind: Secret").stdout;
    assert!(
        ["aHVudGVyMg", "hunter2", "cGlu", "b: pin"].iter().all(|value| !shown.contains(value)),
        "{shown}"
    );
}

#[test]
fn servers_that_one_figure_would_misdescribe_are_refused() {
    let started =
        |name, command: &str| deployment(name, json!({ "name": "main", "command": ["sh", "-c", command] }));
    let shared_name = [
        started("a", "vllm serve org/a --served-model-name m"),
        started("b", "vllm serve org/b --served-model-name m"),
    ];
    plan(&with_files(&[&shared_name[0], &shared_name[1]]), &[]).exits(2).says("one name to different models");
    let ports = [started("a", "vllm serve org/a"), started("b", "vllm serve org/a --port 8001")];
    plan(&with_files(&[&ports[0], &ports[1]]), &[]).exits(2).says("servers on several ports");
    let branches = started("a", "if x; then vllm serve org/big; else vllm serve org/small; fi");
    plan(&with_files(&[&branches]), &[]).succeeds().says("a model that its command does not name");
    let from_file = started("a", "vllm serve org/a --port 80 --config /c.yaml");
    plan(&with_files(&[&from_file]), &["decode.parallelism.tensor=2"])
        .exits(2)
        .says("cannot tell how many GPUs");
}

#[test]
fn a_malformed_object_is_named() {
    let one = vllm("one", "a/one");
    for (old, new, cause) in [
        (r#""replicas":4"#, r#""replicas":"two""#, "replicas must be a whole number"),
        (r#""nvidia.com/gpu":2"#, r#""nvidia.com/gpu":"${GPUS}""#, "`${GPUS}` is not a quantity"),
        (r#""name":"main""#, r#""name":"main","env":{"A":"b"}"#, "a container's env must be a list"),
    ] {
        plan(&with_files(&[&one.replace(old, new)]), &[]).exits(2).says(&format!("deployment/one: {cause}"));
    }
}

#[test]
fn a_clusters_keys_apply_where_they_can_and_an_exported_service_loses_its_address() {
    let exported = service("one", "one", 8000)
        .replace(r#""ports""#, r#""clusterIP":"10.0.0.9","clusterIPs":["10.0.0.9"],"ports""#);
    let sandbox = with_files(&[&vllm("one", "a/one"), &exported]);
    let both = "{ nodeSelector: { pool: fast } }";
    sandbox.write("cluster.yaml", format!("decode: {both}\nprefill: {both}\nschedulerName: mine"));
    let shown =
        run(&sandbox, &["plan", "--cluster-config", "cluster.yaml"], &[]).succeeds().prints("pool: fast");
    assert!(!shown.stdout.contains("10.0.0.9"), "{}", shown.stdout);
}
