//! Replicas that differ. All get the same variables, from which llm-d-benchmark's preprocess script
//! picks the pod's own item, and with which it labels the pod.
import "internal/manifest" as manifest;
import "internal/server/command" as command;

const SETTINGS = #{
    maxModelLen: #{ variable: "VLLM_MAX_MODEL_LEN", flag: "--max-model-len" },
    maxNumSeq: #{ variable: "VLLM_MAX_NUM_SEQ", flag: "--max-num-seqs" },
    maxNumBatchedTokens: #{ variable: "VLLM_MAX_NUM_BATCHED_TOKENS", flag: "--max-num-batched-tokens" },
};

/// The role, with its `contextLengthRanges` and `vllmVariants` in the form that the script reads.
fn apply(stack, role) {
    let ranges = role.contextLengthRanges;
    if ranges.is_empty() && role.vllmVariants.is_empty() {
        return role;
    }
    if command::preprocess(stack, role) == "" && role.initContainers.is_empty() {
        fail(`nothing in the ${role.name} pods would read contextLengthRanges or vllmVariants`, #{
            kind: "input",
            hint: "run llm-d-benchmark's set_llmdbench_environment.py in vllmCommon.preprocessScript",
        });
    }

    let values = if ranges.is_empty() { #{} } else { labelling(ranges) };
    for key in settings_of(role) {
        let setting = global::SETTINGS[key];
        values[setting.variable] = role.vllmVariants.map(|variant| `${variant[key]}`).join(",,");
        if command::is_generated(role) {
            role.vllm.additionalFlags.insert(0, `${setting.flag} $${setting.variable}`);
        }
    }
    role.extraEnvVars = manifest::variables(values) + role.extraEnvVars;
    role
}

private fn labelling(ranges) {
    #{
        LLMDBENCH_POD_LABELS: ranges.map(|range| `llm-d.ai/context-length-range_eq_${range}`).join(","),
        LLMDBENCH_POD_LABELS_REQUIRED: true,
        KUBECONFIG: "/etc/kubeconfig/llmdbench-context",
    }
}

private fn settings_of(role) {
    let known = keys(global::SETTINGS);
    let given = keys(role.vllmVariants.get(0) ?? #{});
    if given.some(|key| key !in known) || role.vllmVariants.some(|variant| keys(variant) != given) {
        fail(`the items of ${role.name}.vllmVariants must all have the same keys, of ${known.join(", ")}`, #{ kind: "input" });
    }
    given
}
