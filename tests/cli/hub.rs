//! Reading models from a mock Hub, a folder and the real Hub.

use std::net::TcpListener;
use std::{env, fs};

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::support::hub::{APPROVED_TOKEN, COMMIT, MockHub, PLAIN_TOKEN, Reply, framed, safetensors};
use crate::support::{Outcome, Sandbox, files_under};

const MODEL: &str = "org/model";
const CONFIG: &str = r#"{"hidden_size": 8}"#;
const INDEX: &str = "model.safetensors.index.json";
const CACHE: &str = ".cache/huggingface/llmd";
const POINTER: &str = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n";

/// 64 bytes of weights.
fn weights() -> Vec<u8> {
    safetensors(&[("embed.weight", "BF16", &[4, 8])])
}

fn index(shards: &[&str]) -> String {
    let map: serde_json::Map<_, _> =
        shards.iter().map(|shard| (format!("in {shard}"), json!(shard))).collect();
    json!({ "weight_map": map }).to_string()
}

fn hub() -> MockHub {
    let hub = MockHub::start();
    hub.put(MODEL, "config.json", CONFIG).put(MODEL, "model.safetensors", weights());
    hub
}

fn ask(sandbox: &Sandbox, primitive: &str, model: &str, options: &str) -> Outcome {
    sandbox.eval(&format!("print(to_json({primitive}({model:?}, #{{ {options} }})))"))
}

#[track_caller]
fn access(sandbox: &Sandbox, model: &str) -> Value {
    ask(sandbox, "model_access", model, "").succeeds().json()
}

#[track_caller]
fn info(sandbox: &Sandbox, model: &str) -> Value {
    ask(sandbox, "model_info", model, "").succeeds().json()
}

#[track_caller]
fn refused(sandbox: &Sandbox, model: &str, kind: &str, cause: &str) {
    let code =
        format!("try {{ model_info({model:?}); }} catch (e) {{ print(`${{e.kind}}! ${{e.message}}`) }}");
    sandbox.eval(&code).prints(&format!("{kind}! ")).prints(cause);
}

/// Makes every remembered branch old enough to be asked about again.
fn age_cache(sandbox: &Sandbox) {
    let digest = |text: &str| format!("{:x}", Sha256::digest(text));
    for path in
        files_under(&sandbox.path(CACHE)).iter().filter(|path| path.parent().unwrap().ends_with("refs"))
    {
        let mut listing = sandbox.read_json(path);
        listing["checked"]["secs_since_epoch"] = json!(0);
        let key = format!("refs/{}", path.file_name().unwrap().display());
        let checksum = path.ancestors().nth(3).unwrap().join("checksums").join(digest(&key));
        fs::write(path, listing.to_string()).unwrap();
        fs::write(checksum, digest(&listing.to_string())).unwrap();
    }
}

#[test]
fn gates_tokens_and_missing_models_are_told_apart() {
    let hub = hub();
    hub.put("org/gated", "config.json", CONFIG).gate("org/gated");
    hub.put("org/gguf", "q4.gguf", "GGUF").gate("org/gguf").put("ownerless", "config.json", CONFIG);
    // One cache throughout: what one token was granted must not answer for another.
    let mut sandbox = hub.sandbox();
    for (token, model, expected) in [
        ("", MODEL, "open"),
        ("", "ownerless", "open"),
        (APPROVED_TOKEN, "org/gated", "granted"),
        (APPROVED_TOKEN, "org/gguf", "granted"),
        ("", "org/gated", "gated"),
        (PLAIN_TOKEN, "org/gated", "gated"),
        (PLAIN_TOKEN, "org/gguf", "gated"),
        ("hf_expired", MODEL, "bad_token"),
        (PLAIN_TOKEN, "org/absent", "missing"),
        ("", "org/absent", "missing"),
    ] {
        sandbox.set_env("HF_TOKEN", token);
        assert_eq!(access(&sandbox, model)["access"], expected, "{model} with `{token}`");
    }
    assert!(
        access(&sandbox, "org/gated")["hint"].as_str().unwrap().contains(&format!("{}/org/gated", hub.url))
    );
    refused(&sandbox, "org/gated", "forbidden", "is gated");
    refused(&sandbox, "org/absent", "not_found", "or is private");
    ask(&sandbox, "model_access", MODEL, r#"revision: "refs/pr/9""#).prints("no revision `refs/pr/9`");
    hub.put("org/absent", "README.md", "");
    refused(&sandbox, "org/absent", "not_found", "has no config.json");
}

#[test]
fn an_answer_that_is_not_the_hubs_is_unreachable() {
    let hub = hub();
    hub.gate(MODEL).intercept(|request| request.path.contains("/resolve/").then(|| Reply::new(403)));
    assert_eq!(access(&hub.sandbox(), MODEL)["access"], "unreachable");
    hub.intercept(|_| Some(Reply::new(200).body("<html>Sign in to this network</html>")));
    assert_eq!(access(&hub.sandbox(), MODEL)["access"], "unreachable");
}

#[test]
fn a_hub_that_never_answers_is_unreachable() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let endpoint = format!("http://{}", silent.local_addr().unwrap());
    let sandbox = Sandbox::new().env("HF_HUB_OFFLINE", "0").env("HF_ENDPOINT", &endpoint);
    refused(&sandbox, MODEL, "unreachable", "timed out");
}

#[test]
fn the_saved_token_is_sent_unless_the_script_says_none() {
    let hub = hub();
    let sandbox = hub.gate(MODEL).sandbox();
    sandbox.write(".cache/huggingface/token", format!("{APPROVED_TOKEN}\r\n"));
    assert_eq!(access(&sandbox, MODEL)["access"], "granted");
    assert!(
        files_under(&sandbox.path(CACHE)).iter().all(|path| !sandbox.read(path).contains(APPROVED_TOKEN))
    );
    hub.take_requests();
    assert_eq!(ask(&sandbox, "model_access", MODEL, "token: false").json()["access"], "gated");
    assert_eq!(hub.take_requests().iter().map(|request| &request.token).collect::<Vec<_>>(), [&None, &None]);
    ask(&sandbox, "model_access", MODEL, "token: true").says("a Secret or false");
}

#[test]
fn the_token_stays_with_the_endpoint_over_redirects() {
    let (front, store) = (MockHub::start(), hub());
    let target = store.url.clone();
    front.intercept(move |request| {
        let next = match request.path.strip_prefix("/moved") {
            Some(path) => format!("{target}/hop{path}"),
            None => format!("/moved{}", request.path),
        };
        Some(Reply::new(307).header("Location", &next))
    });
    store.intercept(|request| {
        request.path.strip_prefix("/hop").map(|path| Reply::new(302).header("Location", path))
    });
    assert_eq!(info(&front.sandbox().env("HF_TOKEN", APPROVED_TOKEN), MODEL)["checkpoint_bytes"], 64);
    assert!(front.take_requests().iter().all(|request| request.token.as_deref() == Some(APPROVED_TOKEN)));
    let stored = store.take_requests();
    assert!(stored.iter().all(|request| request.token.is_none()), "{stored:?}");
    assert!(stored.last().unwrap().length.is_some(), "the range was lost");

    front.intercept(|request| Some(Reply::new(302).header("Location", &request.path)));
    refused(&front.sandbox(), MODEL, "unreachable", "too many redirects");
}

#[test]
fn a_short_rate_limit_is_waited_out_and_a_long_one_reported() {
    let hub = hub();
    let mut limited = std::collections::BTreeSet::new();
    hub.intercept(move |request| {
        let (name, value) = if request.path.starts_with("/api") {
            ("Retry-After", "0")
        } else {
            ("RateLimit", "\"r\";r=0;t=0")
        };
        limited.insert(request.path.clone()).then(|| Reply::new(429).header(name, value))
    });
    assert_eq!(info(&hub.sandbox(), MODEL)["checkpoint_bytes"], 64);
    hub.take_requests();
    hub.intercept(|_| Some(Reply::new(429).header("RateLimit", "\"api\";r=0;t=200")));
    assert_eq!(access(&hub.sandbox(), MODEL)["access"], "rate_limited");
    assert_eq!(hub.take_requests().len(), 1);
}

#[test]
fn an_old_answer_outlasts_an_outage_but_not_a_refusal() {
    let hub = hub();
    let sandbox = hub.sandbox();
    let first = info(&sandbox, MODEL);
    let outage = |_: &_| Some(Reply::new(429).header("Retry-After", "200"));
    age_cache(&sandbox);
    hub.intercept(outage);
    assert_eq!(ask(&sandbox, "model_info", MODEL, "").says("using what it said earlier").json(), first);
    hub.gate(MODEL).intercept(|_| None);
    refused(&sandbox, MODEL, "forbidden", "is gated");
    hub.intercept(outage);
    refused(&sandbox, MODEL, "unreachable", "rate-limiting");
}

#[test]
fn a_cached_answer_makes_no_request_and_a_broken_cache_is_harmless() {
    let hub = hub();
    let mut sandbox = hub.sandbox();
    let expected = json!({ "commit": COMMIT, "config": { "hidden_size": 8 }, "checkpoint_bytes": 64 });
    assert_eq!(info(&sandbox, MODEL), expected);
    for path in files_under(&sandbox.path(CACHE)).iter().filter(|path| path.extension().is_some()) {
        fs::write(path, "[]").unwrap();
    }
    assert_eq!(info(&sandbox, MODEL), expected);

    hub.take_requests();
    assert_eq!(info(&sandbox, MODEL), expected);
    age_cache(&sandbox);
    sandbox.set_env("HF_HUB_OFFLINE", "yes");
    assert_eq!(info(&sandbox, MODEL), expected);
    refused(&sandbox, "org/other", "unreachable", "offline mode");
    assert!(hub.take_requests().is_empty());

    let not_a_folder = sandbox.write("file", "");
    assert_eq!(info(&hub.sandbox().env("HF_HOME", not_a_folder.to_str().unwrap()), MODEL), expected);
}

#[test]
fn offline_reads_what_huggingface_hub_downloaded() {
    let (sandbox, home) = (Sandbox::new(), ".cache/huggingface/hub/models--org--model");
    assert_eq!(access(&sandbox, MODEL)["access"], "unreachable");
    sandbox.write(&format!("{home}/refs/main"), COMMIT);
    sandbox.write(&format!("{home}/snapshots/{COMMIT}/config.json"), CONFIG);
    assert_eq!(access(&sandbox, MODEL)["access"], "open");
    assert_eq!(info(&sandbox, MODEL)["commit"], COMMIT);
}

#[test]
fn one_set_of_files_is_counted_in_real_bytes() {
    let hub = MockHub::start();
    let bytes = || info(&hub.sandbox(), MODEL)["checkpoint_bytes"].clone();
    hub.put(MODEL, "config.json", CONFIG).put(MODEL, "pytorch_model.bin", "");
    assert_eq!(bytes(), Value::Null);
    hub.put(MODEL, "consolidated.safetensors", safetensors(&[("w", "F32", &[5])]));
    assert_eq!(bytes(), 20);
    hub.put(MODEL, "model.safetensors", weights());
    assert_eq!(bytes(), 64);

    // A header longer than the first read, of packed 4-bit experts.
    let names: Vec<_> =
        (0..4000).map(|expert| format!("model.layers.0.mlp.experts.{expert}.up.qweight")).collect();
    let experts: Vec<(&str, &str, &[u64])> = names.iter().map(|name| (&**name, "U32", &[8, 2][..])).collect();
    hub.put(MODEL, INDEX, index(&["a.safetensors", "b.safetensors"])).put(MODEL, "a.safetensors", weights());
    assert_eq!(bytes(), Value::Null);
    hub.put(MODEL, "b.safetensors", safetensors(&experts));
    assert_eq!(bytes(), 64 + 4000 * 64);
}

#[test]
fn reading_stops_when_a_server_does_not() {
    let hub = hub();
    let endless = |file: &'static str, body: Vec<u8>| {
        hub.intercept(move |request| {
            request.path.ends_with(file).then(|| Reply::new(200).body(&body[..]).endless())
        });
    };
    endless("model.safetensors", weights());
    assert_eq!(info(&hub.sandbox(), MODEL)["checkpoint_bytes"], 64);
    endless("config.json", CONFIG.into());
    refused(&hub.sandbox(), MODEL, "input", "config.json is over the limit of 16 MiB");
}

#[test]
fn a_folder_is_read_as_people_keep_it() {
    let sandbox = Sandbox::new();
    sandbox.write("m/config.json", "\u{feff}{\"limit\": [0, Infinity]}\r\n");
    sandbox.write("m/hf_quant_config.json", r#"{"quantization": {"quant_algo": "FP8"}}"#);
    sandbox.write("m/model.safetensors", weights());
    let quantization = json!({ "quant_algo": "FP8", "quant_method": "modelopt" });
    let config = json!({ "limit": [0, null], "quantization_config": quantization });
    for name in ["m", "./m/", "m/config.json"] {
        assert_eq!(info(&sandbox, name), json!({ "commit": null, "config": config, "checkpoint_bytes": 64 }));
    }
    sandbox.write("m/another.json", CONFIG);
    assert_eq!(info(&sandbox, "m/another.json")["checkpoint_bytes"], Value::Null);
    sandbox.write("m/model.safetensors", POINTER);
    assert_eq!(info(&sandbox, "m")["checkpoint_bytes"], Value::Null);
    sandbox.write(&format!("m/{INDEX}"), index(&["absent.safetensors"]));
    assert_eq!(info(&sandbox, "m")["checkpoint_bytes"], Value::Null);
}

#[test]
fn malformed_files_are_named() {
    let tensor = |length: u64, begin: u64, end: u64| {
        framed(&json!({ "w": { "dtype": "U8", "shape": [length], "data_offsets": [begin, end] } }))
    };
    let cases: [(&str, Vec<u8>, &str); 12] = [
        ("config.json", "[]".into(), "config.json is not a JSON object"),
        ("config.json", POINTER.into(), "Git LFS pointer"),
        ("hf_quant_config.json", "{}".into(), "no `quantization`"),
        (INDEX, "{}".into(), "weight_map"),
        (INDEX, index(&["../outside.safetensors"]).into(), "inside the model"),
        ("model.safetensors", Vec::new(), "ends inside its header"),
        ("model.safetensors", weights()[..20].into(), "ends inside its header"),
        ("model.safetensors", vec![0xff; 16], "over the limit of 24 MiB"),
        ("model.safetensors", framed(&json!({ "w": { "dtype": "U8" } })), "missing field"),
        ("model.safetensors", tensor(8, 9, 1), "ends before it begins"),
        ("model.safetensors", tensor(8, 0, 1 << 40), "which its shape and dtype do not take"),
        ("model.safetensors", tensor(u64::MAX, 0, u64::MAX), "over the limit of 1 PiB"),
    ];
    for (name, content, cause) in cases {
        let sandbox = Sandbox::new();
        sandbox.write("m/config.json", CONFIG);
        sandbox.write(&format!("m/{name}"), content);
        refused(&sandbox, "m", "input", cause);
    }
}

#[test]
fn a_name_that_would_alter_the_url_is_never_sent() {
    let hub = hub();
    let sandbox = hub.sandbox();
    for model in ["", "org/..", "org/model?x", "org/model#x", "org/a%2fb", "a/b/c", "org/", "./absent"] {
        refused(&sandbox, model, "input", model);
    }
    ask(&sandbox, "model_info", MODEL, r#"revision: "..""#).says("is not a branch");
    assert!(hub.take_requests().is_empty());
}

#[test]
#[ignore = "needs the Hub"]
fn the_real_hub_describes_a_small_model() {
    let (mut sandbox, model) =
        (Sandbox::new().env("HF_HUB_OFFLINE", "0"), "HuggingFaceTB/SmolLM2-135M-Instruct");
    for name in ["SSL_CERT_FILE", "SSL_CERT_DIR", "HTTPS_PROXY", "https_proxy", "HF_ENDPOINT"] {
        if let Ok(value) = env::var(name) {
            sandbox.set_env(name, &value);
        }
    }
    let standing = access(&sandbox, model);
    assert_eq!(standing["access"], "open", "{standing}");
    let info = info(&sandbox, model);
    assert_eq!(info["config"]["hidden_size"], 576);
    assert_eq!(info["checkpoint_bytes"], 2 * 134_515_008);
}
