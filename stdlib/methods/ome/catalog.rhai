//! The model and the runtime that an InferenceService names: ones that exist, or the stack's own.
import "internal/manifest" as manifest;
import "internal/ome_operator" as ome_operator;
import "internal/server/checks" as checks;
import "internal/server/command" as command;
import "internal/server/revision" as revision;
import "internal/server/token" as token;

const USUAL_ROOT = "/mnt/data/models";

/// Whether OME supplies the weights. If not, the server fetches them.
fn has_model(stack) {
    stack.ome.baseModel != "none"
}

fn names_model(stack) {
    stack.ome.baseModel !in ["", "none"]
}

/// The folder on the nodes that OME's model agent can write to. Throws if the cluster is seen to have no agent.
fn model_root(k) {
    let all = checks::if_allowed("the folder of OME's model agent, which ome.modelRoot can name", || k.list("daemonsets", "", #{ all_namespaces: true }));
    let containers = (all ?? []).reduce(|found, set| found + set.spec.template.spec.containers, []);
    let agent = containers.find(|container| "model-agent" in container.image || container.name == "model-agent");
    if all != () && agent == () {
        fail("the cluster has no model agent of OME's, so nothing would download a BaseModel", #{
            kind: "not_found",
            hint: "set ome.baseModel to none, which needs OME 1.3; or have the chart's modelAgent.enabled set; "
                + "or set ome.modelRoot, if the agent runs under another name",
        });
    }
    command::value(command::words(agent ?? #{}), "--models-root-dir") ?? global::USUAL_ROOT
}

/// The model that `ome.baseModel` names, or () if it names none.
fn existing_model(k, stack) {
    let model = if names_model(stack) { existing(k, "basemodels", "ome.baseModel", stack.ome.baseModel) };
    let source = model?.spec?.storage?.storageUri ?? "";
    let wanted = `hf://${stack.model.huggingfaceId}`;
    // The results would bear the name of a model that was never measured.
    if source.starts_with("hf://") && source.split("@")[0].to_lower() != wanted.to_lower() {
        fail(`${model.kind} ${model.metadata.name} holds ${source}, and the spec is about ${wanted}`, #{
            kind: "input",
            hint: "set model.name, or model.huggingfaceId, to the model that it holds",
        });
    }
    let asked = revision::to_fetch(stack, stack.ome);
    if model != () && asked != () && source.split("@").get(1) != asked {
        fail(`${model.kind} ${model.metadata.name} holds ${source}, and the spec asks for revision ${asked}`, #{
            kind: "input",
            hint: "leave ome.baseModel out, so that llmd has that revision downloaded, or take --revision out",
        });
    }
    model
}

/// The runtime that `ome.runtime` names, or () if it names none.
fn existing_runtime(k, stack) {
    existing(k, "servingruntimes", "ome.runtime", stack.ome.runtime)
}

/// As much of an object as is known without a cluster.
fn named(kind, name) {
    #{ kind: kind, metadata: #{ name: name }, spec: #{}, unread: true }
}

/// OME downloads it to the nodes that could serve it.
fn own_model(stack, namespace, machine) {
    let hub = stack.huggingface;
    let id = stack.model.huggingfaceId;
    let asked = revision::to_fetch(stack, stack.ome);
    let storage = manifest::compact(#{
        storageUri: if asked == () { `hf://${id}` } else { `hf://${id}@${asked}` },
        // OME removes the folder with the model, so no other stack may share it.
        path: [if stack.ome.modelRoot == "auto" { global::USUAL_ROOT } else { stack.ome.modelRoot }, "llmd", namespace, stack_id(stack), revision::folder(id, asked)].join("/"),
        nodeSelector: machine.placement.nodeSelector,
        nodeAffinity: machine.placement.affinity.get("nodeAffinity"),
    });
    if !token::secrets(stack).is_empty() {
        storage += #{ key: hub.secretName, parameters: #{ secretKey: hub.tokenKey } };
    }
    let body = #{ modelFormat: #{ name: "safetensors", version: "1.0.0" }, storage: storage };
    // A runtime must name a framework, and OME learns none of a model whose config it cannot read.
    // Somebody else's runtime wants the version too, so for that it is left to OME.
    if stack.ome.runtime == "" {
        body.modelFramework = #{ name: "transformers" };
    }
    own(stack, "BaseModel", body)
}

/// Makes the stack's own model. An earlier one that differs or has failed goes first:
/// OME never revises what it has learnt of a model, and its status does not say which spec it is about.
fn provide_model(k, stack, machine) {
    let model = own_model(stack, k.namespace, machine);
    let earlier = k.find(ome_operator::target(model));
    if earlier != () && (merge(earlier.spec, model.spec) != earlier.spec || ome_operator::state(earlier) == "Failed") {
        k.delete(ome_operator::target(model));
    }
    k.apply(model)
}

/// OME checks a runtime against what it has learnt of the `model`, so this one repeats that.
fn own_runtime(stack, model) {
    let format = (model?.spec ?? #{}).filter(|key| key in ["modelFormat", "modelFramework", "modelArchitecture", "quantization"]);
    let usual = #{ modelFormat: #{ name: "safetensors" }, modelFramework: #{ name: "transformers" }, autoSelect: false };
    own(stack, "ServingRuntime", #{
        supportedModelFormats: [usual + format],
        protocolVersions: ["openAI"],
        engineConfig: #{ runner: #{ name: "ome-container", image: manifest::image_as_written(stack.ome.image) } },
    })
}

private fn own(stack, kind, body) {
    #{ apiVersion: "ome.io/v1beta1", kind: kind, metadata: #{ name: stack_id(stack) }, spec: body }
}

// The namespace's own comes first, as it does for OME.
private fn existing(k, kind, key, name) {
    if name == "" {
        return;
    }
    let found = k.find(`${kind}.ome.io/${name}`) ?? k.find(`cluster${kind}.ome.io/${name}`);
    if found == () {
        fail(`${key} is ${name}, which is among neither the ${kind} of namespace ${k.namespace} nor the cluster${kind}`, #{
            kind: "not_found",
            hint: `name one of: kubectl get ${kind}.ome.io,cluster${kind}.ome.io -n ${k.namespace}; or leave ${key} out`,
        });
    }
    if found.spec.get("disabled") == true {
        fail(`${found.kind} ${name} is disabled`, #{ kind: "conflict", hint: `set ${key} to another, or leave it out` });
    }
    found
}
