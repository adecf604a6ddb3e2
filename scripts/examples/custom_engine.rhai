//! A whole engine: llama.cpp's server. Save it as stdlib/engines/llamacpp.rhai, and run:
//!     llmd scripts/nightly.rhai --spec S -p NS --set engine=llamacpp,extra.gguf=/models/model.gguf
//! The role's image must have llama-server on its PATH. Without `extra.gguf`, it downloads the model's GGUF file.
import "containers" as containers;
import "openai" as openai;

/// `containers::start` adds the spec's own flags and variables, and puts a `customCommand` in this script's place.
fn container(stack, role) {
    let file = stack.extra.get("gguf");
    let model = stack.model;
    // The context is shared out among the slots, and 0 leaves it to the model.
    let slots = if model.maxNumSeq > 0 { model.maxNumSeq } else { 4 };
    let words = [
        "exec llama-server",
        if file == () { #"--hf-repo "$MODEL_SOURCE""# } else { `--model ${shell_quote(file)}` },
        #"--alias "$MODEL_NAME""#,
        `--host 0.0.0.0 --port ${role.vllm.port}`,
        `--parallel ${slots} --ctx-size ${model.maxModelLen * slots}`,
        // Without a folder for slots, it refuses to erase them.
        "--metrics --slot-save-path /tmp --cache-ram 0",
    ];
    containers::start(stack, role, #{ script: words.join(" ") })
}

/// What its /metrics page calls the figures that llmd follows and audits.
fn metrics() {
    #{
        running: ["llamacpp:requests_processing"],
        waiting: ["llamacpp:requests_deferred"],
        output_tokens: ["llamacpp:tokens_predicted_total"],
    }
}

/// Each slot keeps its last prompt. llmd then proves with a trial prompt that nothing is left.
fn reset_caches(stack, server) {
    let slots = openai::request(stack, server, "/slots", #{});
    let replies = if slots.status != 200 {
        [slots]
    } else {
        slots.json.map(|slot| openai::request(stack, server, `/slots/${slot.id}?action=erase`, #{ method: "POST", json: #{} }))
    };
    for reply in replies.filter(|reply| reply.status != 200) {
        fail(`the cache of ${server.name} was not reset: it answered HTTP ${reply.status}`, #{ verdict: true });
    }
}

/// Why a server died, from its log. The first error is the cause, and the later ones follow from it.
fn cause(log) {
    let errors = log.split("\n").filter(|line| "error" in line || "failed to" in line);
    if !errors.is_empty() { #{ message: errors[0], more: errors.extract(1, 2) } }
}
