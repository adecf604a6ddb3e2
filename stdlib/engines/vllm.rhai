//! vLLM. The names of its metrics are in vllm/metrics.yaml.
import "containers" as containers;
import "engines/vllm/kv" as kv;
import "engines/vllm/launch" as launch;
import "openai" as openai;

// Those of SGLang and of Dynamo's workers, which a custom command or -U may lead to.
const OTHER_RESETS = ["/flush_cache", "/engine/flush_cache"];
const NO_SUCH_CALL = [404, 405, 501];

fn container(stack, role) {
    containers::start(stack, role, #{
        script: launch::script(stack, role),
        kv_arguments: kv::arguments(stack, role),
        variables: launch::variables(stack, role),
        env: launch::pod_variables(),
    })
}

fn spell(flags) {
    import "internal/defaults/engines" as usual;
    keys(flags).reduce(|words, name| words + if flags[name] == false { [`--no-${name}`] } else { usual::spell(flags.filter(|key| key == name)) }, [])
}

fn local_variables(stack) {
    if stack.vllmCommon.flags.serverDevMode { #{ VLLM_SERVER_DEV_MODE: "1" } } else { #{} }
}

fn reset_caches(stack, server) {
    let post = |path| openai::request(stack, server, path, #{ method: "POST", json: #{} });
    let reply = post.call("/reset_prefix_cache?reset_external=true");
    if reply.status < 300 {
        // Only some releases have these.
        post.call("/reset_mm_cache");
        post.call("/reset_encoder_cache");
    }
    for path in global::OTHER_RESETS {
        if reply.status in global::NO_SUCH_CALL {
            reply = post.call(path);
        }
    }

    let problem = `the cache of ${server.name} was not reset`;
    let said = if type_of(reply.json) == "map" { reply.json } else { #{} };
    if reply.status in global::NO_SUCH_CALL {
        fail(`${problem}: it has no call for that (HTTP ${reply.status})`, #{
            hint: "vLLM needs VLLM_SERVER_DEV_MODE=1, which llmd sets when it deploys for an experiment with reset_caches",
            verdict: true,
        });
    } else if reply.status >= 300 || said.get("success") == false || said.get("status") == "error" {
        fail(`${problem}: it answered HTTP ${reply.status} ${reply.body.sub_string(0, 200)}`, #{ kind: "conflict", verdict: true });
    }
}

fn cause(log) {
    import "engines/vllm/errors" as errors;
    errors::cause(log)
}

fn has_given_up(log) {
    import "engines/vllm/errors" as errors;
    errors::has_given_up(log)
}

fn start_steps(log) {
    import "engines/vllm/steps" as steps;
    steps::of(log)
}

fn signature() {
    vllm_signature()
}

fn read_command(container) {
    let found = vllm_launch(container);
    let flags = server_command(container, signature())?.flags ?? #{};
    let named = flags.get("served-model-name");
    found + #{
        is_recognised: found.is_vllm,
        model: if "served-model-name" in flags { named } else { found.source },
        ports: launch::ports(container, flags),
    }
}

/// vLLM may read what llmd cannot, so llmd's own failure stops nothing.
fn estimate(stack, server, model, options) {
    let found = vllm_launch(server.pod.containers[0]);
    if !found.unread.is_empty() {
        return warn(`capacity of ${server.name}: unknown, as only the pod will know ${found.unread.join(", ")}`);
    }
    try {
        return capacity(model, if found.is_vllm { found.settings } else { as_specified(stack, server.role) + found.settings } + options);
    } catch (error) {
        warn(`capacity of ${server.name}: unknown: ${error.message}`);
    }
}

fn lacks_kv(stack, role, part) {
    if part == "connector" { kv::lacks_connector(stack, role) } else { kv::lacks_events(stack, role) }
}

fn with_kv(stack, role, part) {
    if part == "connector" { kv::with_connector(stack, role) } else { kv::with_events(stack, role) }
}

// A command that is not seen to be vLLM's is judged by what the spec says of it.
private fn as_specified(stack, role) {
    let model = stack.model;
    let amounts = #{
        tp: role.parallelism.tensor,
        max_model_len: model.maxModelLen,
        gpu_memory_utilization: model.gpuMemoryUtilization,
        block_size: model.blockSize,
        max_num_seqs: model.maxNumSeq,
        max_num_batched_tokens: model.maxNumBatchedTokens,
    };
    // Only vLLM is known to refuse to start when the model's whole context does not fit.
    #{ max_model_len: "auto" } + amounts.filter(|key| this != () && this > 0)
}
