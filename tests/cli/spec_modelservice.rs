//! What the modelservice method makes of a spec, with no cluster and no helm.

use std::process::Command;

use serde_json::{Value, json};

use crate::load_servers::sim;
use crate::support::{Outcome, Sandbox, conformance_dir};

const PLAN: &str = r#"import "methods/modelservice" as m; print(json_text(m::plan(spec().stacks[0])))"#;

fn run(command: &[&str], spec: &str) -> Outcome {
    let sandbox = Sandbox::new().env("PATH", "");
    sandbox.write("s.yaml", spec);
    sandbox.run(command.iter().chain(&["--spec", "s.yaml", "-t", "modelservice"]))
}

/// The first planned item whose kind or chart ends so.
#[track_caller]
fn planned(spec: &str, ending: &str) -> Value {
    let items = run(&["eval", PLAN], spec).succeeds().json();
    let is_meant =
        |item: &&Value| item.get("kind").unwrap_or(&item["chart"]).as_str().unwrap().ends_with(ending);
    items.as_array().unwrap().iter().find(is_meant).unwrap().clone()
}

#[track_caller]
fn values(spec: &str, chart: &str) -> Value {
    planned(spec, chart)["options"]["values"].take()
}

#[test]
fn releases_are_planned_as_comments_with_pinned_versions() {
    let spec = "{ chartVersions: { llmDRouter: auto }, images: { vllm: { tag: auto } }, huggingface: { token: hf_canary } }";
    let plan = run(&["plan"], spec).succeeds().prints("# version: v0.10.0").prints("vllm-openai:v0.33.0");
    let kinds: Vec<_> = plan.stdout.lines().filter(|line| line.starts_with("kind:")).collect();
    assert_eq!(kinds, ["kind: Secret"]);
    assert!(!plan.stdout.contains("canary"));
}

#[test]
fn only_decode_moves_aside_for_the_sidecar() {
    let port = |spec, role: &str| {
        values(spec, "modelservice")[role]["containers"][0]["extraConfig"]["ports"][0]["containerPort"].take()
    };
    assert_eq!([port(SPLIT, "decode"), port(SPLIT, "prefill")], [8200, 8000]);
    assert_eq!(port("gateway: { className: none }", "decode"), 8000);
}

const SPLIT: &str = "prefill: { enabled: true, replicas: 1 }";

fn arguments(spec: &str, role: &str) -> String {
    values(spec, "modelservice")[role]["containers"][0]["args"].to_string()
}

#[test]
fn prefill_brings_the_routers_handler_and_a_connector_for_each_role() {
    let epp = values(SPLIT, "router-standalone")["router"]["epp"].take();
    let text = &epp["pluginsCustomConfig"][epp["pluginsConfigFile"].as_str().unwrap()];
    let config = run(&["eval", &format!("print(json_text(from_yaml({text})))")], "{}").succeeds().json();
    let plugins = config["plugins"].as_array().unwrap();
    let plugin = |name: &Value| plugins.iter().find(|plugin| plugin["type"] == *name).unwrap();
    let decider = &plugin(&json!("disagg-profile-handler"))["parameters"]["deciders"]["prefill"];
    assert_eq!(plugin(decider)["type"], "always-disagg-pd-decider");
    for (index, role) in ["prefill", "decode"].into_iter().enumerate() {
        let profile = &config["schedulingProfiles"][index];
        assert_eq!(profile["name"], role);
        assert_eq!(plugin(&profile["plugins"][0]["pluginRef"])["type"], format!("{role}-filter"));
        assert!(arguments(SPLIT, role).contains("NixlConnector"), "{role}");
    }
    assert_eq!(values("{}", "router-standalone")["router"]["epp"].get("pluginsConfigFile"), None);
    assert!(!arguments("{}", "decode").contains("kv-transfer"));
}

#[test]
fn the_connector_is_added_once_and_only_to_vllm() {
    for (vllm, nixl, flags) in [
        ("{ customCommand: vllm serve m }", true, 1),
        ("{ modelCommand: imageDefault }", true, 1),
        ("{ additionalFlags: [--kv-transfer-config=$MINE] }", false, 1),
        ("{ customCommand: llmd sim }", false, 0),
    ] {
        let text = arguments(&format!("{SPLIT}\ndecode: {{ vllm: {vllm} }}"), "decode");
        assert_eq!(
            (text.contains("Nixl"), text.matches("--kv-transfer-config").count()),
            (nixl, flags),
            "{text}"
        );
    }
}

#[test]
fn a_router_config_of_the_specs_own_is_kept() {
    let own =
        "{ pluginsConfigFile: a, pluginsCustomConfig: { a: 'plugins: [{ type: disagg-profile-handler }]' } }";
    let epp =
        values(&format!("{SPLIT}\nrouter: {{ epp: {own} }}"), "router-standalone")["router"]["epp"].take();
    assert_eq!(epp["pluginsConfigFile"], "a");
}

#[test]
fn prefill_that_would_get_no_prefill_to_do_is_refused() {
    for (keys, cause) in [
        ("gateway: { className: none }", "class none has no router"),
        ("routing: { connector: shared-storage }", "no KV connector"),
        ("router: { latencyPredictor: { enabled: true } }", "router.latencyPredictor"),
        ("router: { epp: { pluginsConfigFile: payload-agnostic.yaml } }", "no disagg-profile-handler"),
        (
            "router: { epp: { pluginsConfigFile: a, pluginsCustomConfig: { a: 'plugins: [{ type: queue-scorer }]' } } }",
            "no disagg-profile-handler",
        ),
        ("decode: { vllm: { customCommand: 'vllm serve m | tee log' } }", "goes on after it starts vLLM"),
    ] {
        run(&["plan"], &format!("{SPLIT}\n{keys}")).exits(2).says(cause);
    }
}

#[test]
fn a_router_that_reads_kv_events_gets_them_or_is_refused() {
    let spec = |settings: Value, events: Value| {
        let plugin =
            json!({"type": "precise-prefix-cache-producer", "parameters": {"kvEventsConfig": settings}});
        let files = json!({"a": json!({"plugins": [plugin]}).to_string()});
        let epp = json!({"pluginsConfigFile": "a", "pluginsCustomConfig": files});
        json!({"router": {"epp": epp}, "vllmCommon": {"kvEvents": events}}).to_string()
    };
    let on = json!({"enabled": true});
    assert!(arguments(&spec(json!({}), on.clone()), "decode").contains("tcp://*:5557"));
    assert!(
        arguments(&spec(json!({"zmqEndpoint": "tcp://*:5557"}), on.clone()), "decode").contains("-epp:5557")
    );
    run(&["plan"], &spec(json!({}), json!({}))).exits(2).says("would get no KV events");
    run(&["plan"], &spec(json!({"podDiscoveryConfig": {"socketPort": 5556}}), on))
        .exits(2)
        .says("with port 5556");
}

#[test]
fn teardown_does_not_wait_for_the_router_to_drain() {
    let plan = run(&["plan"], "{}").succeeds().stdout;
    assert!(
        plan.find("router-standalone").unwrap() < plan.find("llm-d-modelservice").unwrap(),
        "the newest goes first"
    );
    for (spec, drain) in [
        ("{}", json!("0s")),
        ("router: { epp: { flags: { drain-timeout: 5s } } }", json!("5s")),
        ("router: { epp: { replicas: 2 } }", Value::Null),
        ("images: { routerEndpointPicker: { tag: v0.9.0 } }", Value::Null),
        ("images: { routerEndpointPicker: { repository: other/epp, tag: v1.5.0 } }", Value::Null),
    ] {
        assert_eq!(
            values(spec, "router-standalone")["router"]["epp"]["flags"]["drain-timeout"],
            drain,
            "{spec}"
        );
    }
}

#[test]
fn a_proxy_with_pods_of_its_own_is_the_way_in() {
    let decode = values("router: { proxy: { mode: service } }", "modelservice")["decode"].take();
    assert!(decode["annotations"]["llmd/entrance"].as_str().unwrap().ends_with("-proxy:80"), "{decode}");
}

const WORKER_INDEX: &str = "leaderworkerset.sigs.k8s.io/worker-index";

fn spanning(flags: &str) -> Value {
    let vllm = json!({ "customCommand": format!("vllm serve m {flags}") });
    json!({ "enabled": true, "replicas": 1, "parallelism": { "workers": 2 }, "vllm": vllm })
}

#[test]
fn headless_workers_get_no_requests_and_are_no_replicas() {
    let by_selector = json!({ "modelServers": { "matchLabels": { WORKER_INDEX: "0" } } });
    for (flags, router, is_headless) in [
        ("--nnodes 2 --node-rank $LWS_WORKER_INDEX", json!({}), true),
        ("${IS_WORKER:+--headless}", json!({}), true),
        ("--nnodes 2 --data-parallel-hybrid-lb", json!({}), false),
        ("$FLAGS", json!({}), false),
        ("$FLAGS", by_selector, true),
    ] {
        let mut spec =
            json!({ "multinode": { "enabled": true }, "decode": spanning(flags), "router": router });
        let pool =
            values(&spec.to_string(), "router-standalone")["router"]["modelServers"]["matchLabels"].take();
        spec["gateway"]["className"] = "none".into();
        let direct = planned(&spec.to_string(), "Service")["spec"]["selector"].take();
        assert_eq!([pool[WORKER_INDEX] == "0", direct[WORKER_INDEX] == "0"], [is_headless; 2], "{flags}");

        let decode = values(&spec.to_string(), "modelservice")["decode"].take();
        let pods = ["0", "1"].map(|index| {
            let metadata =
                json!({ "labels": { WORKER_INDEX: index }, "annotations": decode["podAnnotations"] });
            json!({ "metadata": metadata, "spec": { "containers": decode["containers"] } })
        });
        let sandbox = Sandbox::new();
        sandbox.write("pods.json", json!(pods).to_string());
        let code = r#"import "internal/serving/pods" as pods; print(json_text(read_json("pods.json").map(|pod| pods::engine_ports(pod) == [])))"#;
        assert_eq!(sandbox.eval(code).succeeds().json(), json!([false, is_headless]), "{flags}");
    }
}

#[test]
fn the_router_filters_out_headless_workers_that_the_pool_must_keep() {
    let roles = [spanning("--headless"), spanning("--data-parallel-hybrid-lb")];
    let spec = json!({ "multinode": { "enabled": true }, "prefill": roles[0], "decode": roles[1] });
    let router = values(&spec.to_string(), "router-standalone")["router"].take();
    assert_eq!(router["modelServers"]["matchLabels"].get(WORKER_INDEX), None);
    let text = router["epp"]["pluginsCustomConfig"]["llmd-disaggregation.yaml"].as_str().unwrap();
    let config: Value = serde_saphyr::from_str(text).unwrap();
    let firsts = [0, 1].map(|profile| &config["schedulingProfiles"][profile]["plugins"][0]["pluginRef"]);
    assert_eq!(firsts, ["leaders", "decode-filter"]);
    let filter = config["plugins"].as_array().unwrap().iter().find(|plugin| plugin["name"] == "leaders");
    assert_eq!(filter.unwrap()["parameters"]["matchLabels"], json!({ WORKER_INDEX: "0" }));
}

#[test]
fn a_headless_worker_passes_the_probes_and_its_leader_only_while_it_serves() {
    let sandbox = Sandbox::new();
    let (server, url) = sim(&sandbox, "--ttft 0");
    let port: u16 = url.rsplit(':').next().unwrap().parse().unwrap();
    let mut spec = json!({ "multinode": { "enabled": true }, "decode": spanning("--headless") });
    spec["routing"]["proxy"]["targetPort"] = port.into();
    spec["decode"]["probes"]["readiness"]["path"] = "/absent".into();
    let container =
        values(&spec.to_string(), "modelservice")["decode"]["containers"][0]["extraConfig"].take();
    let passed = |index: &str| {
        ["startupProbe", "readinessProbe", "livenessProbe"].map(|probe| {
            let words: Vec<String> =
                serde_json::from_value(container[probe]["exec"]["command"].clone()).unwrap();
            let mut command = Command::new(&words[0]);
            command.args(&words[1..]).env("LWS_WORKER_INDEX", index).output().unwrap().status.success()
        })
    };
    assert_eq!(passed("0"), [true, false, true]);
    drop(server);
    assert_eq!([passed("0"), passed("1")], [[false; 3], [true; 3]]);
}

#[test]
fn gpus_follow_the_preset_and_the_local_ranks() {
    let gpus = |spec| {
        values(spec, "modelservice")["decode"]["containers"][0]["resources"]["limits"]["nvidia.com/gpu"]
            .take()
    };
    assert_eq!(gpus("resourcePreset: large"), "4");
    assert_eq!(gpus("decode: { parallelism: { tensor: 2, dataLocal: 3 } }"), "6");
    assert_eq!(gpus("accelerator: { count: 0 }"), Value::Null);
}

fn variable(container: &Value, name: &str) -> Value {
    let entry = container["env"].as_array().unwrap().iter().find(|entry| entry["name"] == name);
    entry.cloned().unwrap_or_default()
}

#[test]
fn a_written_gpu_limit_is_never_overruled() {
    let limits = "{ parallelism: { tensor: 8 }, resources: { limits: { nvidia.com/gpu: 4 } } }";
    let decode = values(&format!("decode: {limits}"), "modelservice")["decode"].take();
    assert_eq!(decode["containers"][0]["resources"]["limits"]["nvidia.com/gpu"], "4");
    assert_eq!(decode["annotations"]["llmd/gpus-per-pod"], "4");

    let sandbox = Sandbox::new();
    sandbox.write("s.yaml", format!("standalone: {limits}"));
    sandbox.run(["plan", "--spec", "s.yaml"]).exits(2).says("set accelerator.count to 4");
}

#[test]
fn keys_that_llm_d_benchmark_has_no_default_for_take_effect() {
    let spec = "
        harness: { runAsUser: 0 }
        routing: { proxy: { prefillerUseTLS: false } }
        multinode: { enabled: true }
        decode:
          hostIPC: true
          podSecurityContext: { fsGroup: 7 }
          subGroupPolicy: { subGroupSize: 2 }
          probes: { readiness: { port: 8000 } }
          initContainers: [{ name: first }]
          vllm: { modelCommand: imageDefault, additionalFlags: [--max-loras, '2'] }";
    run(&["plan"], spec).succeeds().says("unused keys in s.yaml: harness.runAsUser");
    let values = values(spec, "modelservice");
    for (path, expected) in [
        ("/routing/proxy/prefillerUseTLS", json!(false)),
        ("/decode/extraConfig/hostIPC", json!(true)),
        ("/decode/extraConfig/securityContext/fsGroup", json!(7)),
        ("/decode/subGroupPolicy/subGroupSize", json!(2)),
        ("/decode/initContainers/0/image", json!("ghcr.io/llm-d/llm-d-benchmark:v0.8.0")),
        ("/decode/containers/0/extraConfig/readinessProbe/httpGet/port", json!(8000)),
        ("/decode/containers/0/args", json!(["--max-loras", "2"])),
    ] {
        assert_eq!(values.pointer(path), Some(&expected), "{path}");
    }
    let server = &values["decode"]["containers"][0];
    assert_eq!(variable(server, "VLLM_HTTP_TIMEOUT_KEEP_ALIVE")["value"], "120");
}

#[test]
fn variants_reach_the_preprocess_script_and_are_refused_without_one() {
    let decode = "decode: { contextLengthRanges: [0-9, 9-99], vllmVariants: [{ maxModelLen: 9 }, { maxModelLen: 99 }] }";
    run(&["plan"], decode).exits(2).says("nothing in the decode pods would read");
    let spec = format!("{decode}\nvllmCommon: {{ preprocessScript: . /pick }}");
    let server = values(&spec, "modelservice")["decode"]["containers"][0].take();
    assert_eq!(variable(&server, "VLLM_MAX_MODEL_LEN")["value"], "9,,99");
    assert!(variable(&server, "LLMDBENCH_POD_LABELS")["value"].as_str().unwrap().ends_with("range_eq_9-99"));
    assert!(server["args"][0].as_str().unwrap().ends_with("--max-model-len $VLLM_MAX_MODEL_LEN"));
}

#[test]
fn the_routers_tokenizer_gets_the_token_and_the_monitoring_flags_reach_the_router() {
    let spec = "{ huggingface: { token: hf_x }, router: { tokenizer: { enabled: true }, monitoring: { prometheus: { enabled: true } } } }";
    let tokenizer = values(spec, "router-standalone")["router"]["tokenizer"].take();
    assert_eq!(variable(&tokenizer, "HF_TOKEN")["valueFrom"]["secretKeyRef"]["name"], "llm-d-hf-token");
    assert_eq!(variable(&tokenizer, "HF_HOME")["value"], tokenizer["volumeMounts"][0]["mountPath"]);

    let router = |flag| {
        let mut items = run(&["eval", PLAN, flag], spec).succeeds().json();
        let mut routers =
            items.as_array_mut().unwrap().iter_mut().map(|item| item["options"]["values"]["router"].take());
        routers.find(Value::is_object).unwrap()
    };
    assert_eq!(router("--monitoring")["epp"]["flags"]["v"], 4);
    assert_eq!(router("--no-monitoring")["monitoring"]["prometheus"]["enabled"], false);
}

#[test]
fn the_pool_selects_the_stacks_own_pods_whatever_labels_it_asks_for() {
    let spec = "router: { modelServers: { matchLabels: { llm-d.ai/guide: mine } } }";
    let labels = &values(spec, "modelservice")["modelArtifacts"]["labels"];
    assert_eq!(
        values(spec, "router-standalone")["router"]["modelServers"]["matchLabels"],
        json!({ "llm-d.ai/guide": labels["llm-d.ai/guide"], "llmd/server": labels["llmd/server"] })
    );
}

#[test]
fn the_uri_protocol_decides_on_the_claim() {
    let uri = |spec| values(spec, "modelservice")["modelArtifacts"]["uri"].take();
    assert_eq!(uri("modelservice: { uriProtocol: pvc }"), "pvc://model-pvc/models/facebook/opt-125m");
    assert_eq!(
        uri("{ modelservice: { uriProtocol: hf }, storage: { modelPvc: { size: 1Gi } } }"),
        "hf://facebook/opt-125m"
    );
}

#[test]
fn a_shared_route_has_the_stacks_prefix() {
    let spec = "{ gateway: { className: istio }, httpRoute: { mode: shared } }";
    assert_eq!(planned(spec, "HTTPRoute")["spec"]["rules"][0]["matches"][0]["path"]["value"], "/s/v1");
    assert_eq!(values(spec, "modelservice")["decode"]["annotations"]["llmd/path"], "/s");
}

#[test]
fn what_would_measure_something_else_is_refused() {
    for (spec, cause) in [
        ("decode: { replicas: 0 }", "no decode server"),
        ("{ multinode: { enabled: true }, decode: { parallelism: { workers: 2 } } }", "spans 2 pods"),
        ("resourcePreset: larg", "`large`?"),
        ("decode: { autoscaling: { enabled: true } }", "autoscaling"),
    ] {
        run(&["plan"], spec).exits(2).says(cause);
    }
}

#[test]
#[ignore = "needs LLMD_CONFORMANCE_DIR"]
fn every_default_of_llm_d_benchmark_is_a_known_key() {
    let folder = conformance_dir();
    let defaults = folder.join("llm-d-benchmark/defaults.yaml");
    for method in ["standalone", "modelservice"] {
        Sandbox::new().run(["plan", "--spec", defaults.to_str().unwrap(), "-t", method]).succeeds();
    }
}
