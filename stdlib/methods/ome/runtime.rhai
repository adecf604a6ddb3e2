//! A named runtime's own server. It runs as the runtime has it, with what the spec sets laid over that.
import "internal/manifest" as manifest;
import "internal/server/command" as command;
import "stacks" as stacks;

/// Whether the spec sets this key of a server, under `ome` or where `ome` takes it from.
fn is_given(stack, role, key) {
    let places = ["ome", "standalone"] + if role.name == "decoder" { ["ome.decoder.overrides"] } else { [] };
    sets(stack, places.map(|place| `${place}.${key}`))
}

/// Whether the spec sets any of these keys, or one under them.
fn sets(stack, wanted) {
    stack.ome.givenKeys.some(|given| wanted.some(|key| given == key || given.starts_with(`${key}.`)))
}

/// The container that the runtime has for `engine`, `decoder` or `router`.
fn runner(runtime, component) {
    runtime.spec.get(`${component}Config`)?.get("runner") ?? #{}
}

/// The engine that knows the container's command, or ().
fn engine_of(container) {
    for name in module_names("engines") {
        import module_path("engines", name) as engine;
        if engine::read_command(container).is_recognised {
            return name;
        }
    }
}

/// Whether the runtime starts the role's server. Where it could not be read, it is taken to.
fn starts(runtime, role) {
    let own = runner(runtime, role.name);
    command::is_generated(role) && ("unread" in runtime || "command" in own || "args" in own)
}

/// The stack with the engine that the runtime runs, and with the components that this engine cannot serve without.
fn settle(stack, runtime) {
    for component in ["engine", "decoder"].filter(|name| keys(runtime.spec.get(`${name}Config`) ?? #{}).some(|key| key in ["leader", "worker"])) {
        fail(`${runtime.kind} ${runtime.metadata.name} spans nodes, so OME would run its ${component} and drop the spec's flags`, #{
            kind: "input",
            hint: "set ome.runtime to one with no leader and worker, or leave it out",
        });
    }
    stack.ome.found = runtime;
    if !starts(runtime, stack.ome + #{ name: "engine" }) {
        return stack;
    }
    let own = runner(runtime, "engine");
    let engine = engine_of(own) ?? stack.engine;
    if engine != stack.engine && sets(stack, ["engine"]) {
        fail(`the spec's engine is ${stack.engine}, and the runtime ${runtime.metadata.name} runs ${engine}`, #{
            kind: "input",
            hint: "leave `engine` out, or name another runtime",
        });
    }
    stack.engine = engine;

    let words = command::words(own);
    let only_prefills = command::value(words, "--disaggregation-mode") == "prefill";
    if only_prefills && stack.ome.decoder.replicas == 0 {
        if sets(stack, ["ome.decoder.replicas"]) {
            fail(`the engine of the runtime ${runtime.metadata.name} only prefills`, #{ kind: "input", hint: "set ome.decoder.replicas to 1 or more" });
        }
        stack.ome.decoder.replicas = 1;
    }
    if (only_prefills || "--grpc-mode" in words) && stack.ome.router.is_empty() && "routerConfig" in runtime.spec {
        stack.ome.router = #{ minReplicas: 1 };
    }
    stack
}

/// The role, with the runtime's command, image and size.
fn adopt(stack, runtime, role) {
    let own = runner(runtime, role.name);
    let is_split = command::words(own).some(|word| word in ["--disaggregation-mode", "--kv-transfer-config"]);
    role += #{ image: image(stack, role, own), kv: if !is_split { role.kv }, is_runtimes: true };
    role = sized(stack, role, own);
    role.extraContainerConfig = launch(stack, role, runtime) + role.extraContainerConfig;
    role
}

private fn image(stack, role, own) {
    let given = |part| is_given(stack, role, `image.${part}`) || sets(stack, [`images.vllmOpenai.${part}`]);
    if given.call("repository") && stack.engine != "vllm" && role.image.repository.ends_with("/vllm-openai") {
        fail(`the spec's image is vLLM's, and the runtime ${stack.ome.runtime} runs ${stack.engine}`, #{ kind: "input", hint: "leave the image out" });
    }
    if given.call("repository") || "image" !in own {
        return role.image;
    }
    let name = own.image.split("@")[0];
    let has_tag = ":" in name.split("/")[-1];
    let repository = if has_tag { name.split_rev(":", 2)[1] } else { name };
    let tag = own.image.split("@").get(1) ?? if has_tag { name.split(":")[-1] } else { "" };
    role.image + #{ repository: repository, tag: if given.call("tag") { role.image.tag } else { tag } }
}

private fn sized(stack, role, own) {
    import stacks::engine(stack) as engine;
    let amounts = #{ limits: #{}, requests: #{} } + (own.get("resources") ?? #{});
    for name in ["cpu", "memory"] {
        let has_limit = is_given(stack, role, `resources.limits.${name}`);
        if !has_limit {
            role.resources.limits[name] = amounts.limits.get(name);
        }
        if !has_limit && !is_given(stack, role, `resources.requests.${name}`) {
            role.resources.requests[name] = amounts.requests.get(name);
        }
    }
    role.resources = #{ limits: manifest::compact(role.resources.limits), requests: manifest::compact(role.resources.requests) };

    let resource = keys(amounts.limits).find(|name| name.ends_with("/gpu"));
    if resource != () && !sets(stack, ["accelerator.resource"]) && !is_given(stack, role, "accelerator.resource") {
        role.accelerator.resource = resource;
    }
    let gpus = if resource == () { 0 } else { parse_int(`${amounts.limits[resource]}`) };
    if is_given(stack, role, "parallelism.tensor") {
        // Its pipeline stages and data-parallel ranks keep their number.
        let ranks = parse_int(engine::read_command(own).settings.get("tp") ?? `${max(gpus, 1)}`);
        gpus = max(gpus / ranks, 1) * role.parallelism.tensor;
    } else {
        role.parallelism.tensor = 0;
    }
    role.accelerator.count = role.accelerator.count ?? gpus;
    role
}

// The runtime's `command` and `args`, followed by the flags that the engine would write for the spec.
private fn launch(stack, role, runtime) {
    import stacks::engine(stack) as engine;
    let own = runner(runtime, role.name);
    if command::preprocess(stack, role) != "" {
        refuse(runtime, "a preprocess script");
    }
    for part in role.kv ?? [] {
        stack = engine::with_kv(stack, role, part);
    }
    let text = engine::container(stack, role + #{ launch: ["server"] }).args[0];
    text.replace("\\\n", "");
    let added = shell_words(text).extract(1);
    for word in added.filter(|word| word.split("$").extract(1).some(|rest| !rest.starts_with("("))) {
        refuse(runtime, `${word}, which needs a shell,`);
    }
    let read = engine::read_command(own);
    if "unread" in runtime {
        return #{ command: [], args: added };
    }
    if !read.is_recognised {
        for word in added { refuse(runtime, word); }
        return #{ command: [], args: [] } + own.filter(|key| key in ["command", "args"]);
    }
    // The catalog's vLLM runtimes call every model `vllm-model`.
    let naming = engine::spell(#{ "served-model-name": stack.model.name });
    #{ command: [], args: [] } + with_arguments(own, engine::signature(), naming + added)
}

private fn refuse(runtime, what) {
    fail(`llmd cannot add ${what} to the command of the runtime ${runtime.metadata.name}`, #{
        kind: "input",
        hint: "leave that out, or write the whole command in ome.vllm.customCommand",
    });
}
