//! The objects of one genai-bench run. A `trial` has its `load`, `endpoint`, `claim`, `folder` on that claim, and `tokenizer`.
//!
//! Given an InferenceService, OME asks for a model called `vllm-model`. Given a URL, it passes no tokenizer
//! and no key. So the job gets a URL, and a script that is first on its PATH adds what is missing.
import "internal/genai_bench_profile" as genai_bench_profile;
import "internal/manifest" as manifest;
import "internal/server/token" as token;

export const RESULTS = "results";
export const NOTE = "llmd/trial";
const SCRIPTS = "/llmd-bin";

fn name(stack) {
    `${stack_id(stack)}-bench`
}

fn claim(stack) {
    let settings = stack.ome.benchmark;
    let body = #{ accessModes: ["ReadWriteOnce"], resources: #{ requests: #{ storage: settings.size } } };
    if settings.storageClassName != "auto" {
        body.storageClassName = settings.storageClassName;
    }
    #{ apiVersion: "v1", kind: "PersistentVolumeClaim", metadata: #{ name: name(stack) }, spec: body }
}

/// The ConfigMap with the script and the trial, the Secret and the BenchmarkJob, which share a name.
fn all(stack, trial) {
    let notes = #{};
    notes[global::NOTE] = to_yaml(masked(trial));
    let metadata = #{ name: name(stack) };
    let added = genai_bench_profile::other_arguments(trial.load, trial.tokenizer).map(|word| shell_quote(word)).join(" ");
    let script = ["#!/bin/sh", "PATH=${PATH#*:}", `exec genai-bench "$@" ${added}`, ""].join("\n");
    let secrets = #{};
    for variable in stack.harness.forwardEnv {
        secrets[variable] = secret(env(variable));
    }
    // OME's own field for the token sets a variable that the tool no longer reads.
    if !token::secrets(stack).is_empty() {
        secrets.HF_TOKEN = stack.huggingface.token;
    }
    [
        #{ apiVersion: "v1", kind: "ConfigMap", metadata: metadata + #{ annotations: notes }, data: #{ "genai-bench": script } },
        #{ apiVersion: "v1", kind: "Secret", metadata: metadata, stringData: secrets },
        #{
            apiVersion: "ome.io/v1beta1",
            kind: "BenchmarkJob",
            metadata: metadata,
            spec: trial.load.filter(|key| key !in ["backend", "tokenizer"]) + #{
                endpoint: #{ endpoint: #{ url: server_url(trial.endpoint.url).root, apiFormat: "openai", modelName: trial.endpoint.model } },
                outputLocation: #{ storageUri: `pvc://${trial.claim}/${trial.folder}` },
                resultFolderName: global::RESULTS,
                podOverride: pod(stack),
            },
        },
    ]
}

private fn pod(stack) {
    let harness = stack.harness;
    let resources = manifest::compact(harness.resources);
    let path = #{ name: "PATH", value: `${global::SCRIPTS}:${stack.ome.benchmark.path}` };
    manifest::compact(#{
        // The image in OME's chart is older than the tool's `vllm` backend and its HF_TOKEN.
        image: if harness.image == "auto" { stack.ome.benchmark.image } else { harness.image },
        env: manifest::overridden([path], harness.extraEnvVars),
        envFrom: [#{ secretRef: #{ name: name(stack) } }],
        resources: if !resources.is_empty() { #{ requests: resources, limits: resources } },
        nodeSelector: harness.nodeSelector,
        tolerations: harness.tolerations,
        volumes: [#{ name: "llmd-bin", configMap: #{ name: name(stack), defaultMode: 0o755 } }],
        volumeMounts: [#{ name: "llmd-bin", mountPath: global::SCRIPTS }],
    })
}
