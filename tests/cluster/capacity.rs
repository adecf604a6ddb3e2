//! The capacity check in preflight, on a node that is labelled as eight H100.

use serde_json::json;

use crate::manifests::{IDLE, pod};
use crate::namespace::Namespace;
use crate::simulated::{NOTHING, llmd, prepared};
use crate::support::hub::{APPROVED_TOKEN, MockHub};
use crate::support::{Outcome, large_model_config};

fn with_large_model() -> Namespace {
    let namespace = prepared(Namespace::new());
    namespace.sandbox.write("org/model/config.json", large_model_config().to_string());
    namespace
}

fn preflight(namespace: &Namespace, set: &str) -> Outcome {
    let code = r#"import "phases" as phases; phases::preflight(spec().stacks[0]);"#;
    llmd(namespace, "eval", &[code, "--set", set])
}

#[test]
fn a_model_that_cannot_fit_stops_standup_before_anything_is_made() {
    let namespace = with_large_model();
    llmd(&namespace, "standup", &[]).exits(1).says("standalone would not start").says("use TP ");
    assert_eq!(namespace.contents(), NOTHING);
    preflight(&namespace, "control.ignoreFailedValidation=true").succeeds().says("going on");
    let too_long = "accelerator.count=0,model.maxModelLen=16384";
    preflight(&namespace, too_long).exits(1).says("limit of 8192");
    preflight(&namespace, &format!("{too_long},vllmCommon.flags.allowLongMaxModelLen=1"))
        .succeeds()
        .says("VLLM_ALLOW_LONG_MAX_MODEL_LEN lets it start");
    preflight(&namespace, "acceleratorType.labelValue=NVIDIA-B200")
        .succeeds()
        .says("B200")
        .says("0 GPUs of this kind");
    preflight(&namespace, "acceleratorType.labelValue=other").succeeds().says("Verdict: unknown");
}

#[test]
fn the_command_is_judged_as_it_will_run() {
    let namespace = with_large_model();
    let image = "standalone.image.repository=vllm/vllm-openai,standalone.image.tag=v0.19.0";
    let command = |text: &str| {
        format!("{image},standalone.parallelism.tensor=4,standalone.vllm.customCommand='{text}'")
    };
    preflight(&namespace, &command(""))
        .succeeds()
        .says("H100, TP 4, 8192 tokens, vLLM 0.19")
        .says("Verdict: fits");
    preflight(&namespace, &command("vllm serve $MODEL_NAME")).exits(1).says("more than the budget");
    preflight(&namespace, &command("vllm serve $MODEL_NAME -tp 8")).exits(1).says("which asks for 4");
    preflight(&namespace, &command("vllm serve $MODEL_NAME -tp $N"))
        .succeeds()
        .says("only the pod will know --tp");
}

#[test]
fn gpus_that_another_namespace_holds_are_not_free() {
    let (namespace, other) = (with_large_model(), Namespace::new());
    let mut holder = pod("holder", IDLE);
    holder["spec"]["containers"][0]["resources"] = json!({"limits": {"nvidia.com/gpu": 1}});
    other.create(&holder.to_string());
    other.kubectl(&["wait", "--for=condition=PodScheduled", "--timeout=5m", "pod/holder"]).succeeds();
    preflight(&namespace, "standalone.parallelism.tensor=8").succeeds().says("room for 0 of 1 pods of 8");
}

#[test]
fn a_gated_model_needs_a_token_and_that_of_the_namespace_counts() {
    let (mut namespace, hub) = (prepared(Namespace::new()), MockHub::start());
    hub.put("org/model", "config.json", large_model_config().to_string()).gate("org/model");
    namespace.sandbox.set_env("HF_HUB_OFFLINE", "0");
    namespace.sandbox.set_env("HF_ENDPOINT", &hub.url);
    let enough = "standalone.parallelism.tensor=4";
    preflight(&namespace, enough).exits(1).says("gated").says(&format!("{}/org/model", hub.url));
    preflight(&namespace, "model.name=org/other").succeeds().says("the model is unchecked");
    preflight(&namespace, "model.name=org/other,standalone.vllm.customCommand=''").exits(1).says("org/other");

    let token = format!("--from-literal=HF_TOKEN={APPROVED_TOKEN}");
    namespace.kubectl(&["create", "secret", "generic", "hf-token", &token]).succeeds();
    preflight(&namespace, enough).succeeds().says("Verdict: fits");
}
