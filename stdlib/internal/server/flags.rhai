//! What engines share in writing a command's flags, and in reading them back.
import "internal/defaults/engines" as usual;
import "internal/server/command" as command;

/// Shell text for each entry of the map that has a value. `true` is a bare flag, and `false` or 0 none.
fn lines(values) {
    let set = values.filter(|name| this != () && this != false && this != 0);
    keys(set).map(|name| words(name, set[name]).map(|word| shell_quote(word)).join(" "))
}

/// One flag, for a parser whose switches have no negative form.
fn words(name, value) {
    if value == false {
        fail(`the server has no flag that turns --${name} off`, #{ kind: "input", hint: `leave ${name} out, and out of the command` });
    }
    let one = #{};
    one[name] = value;
    usual::spell(one)
}

/// Throws for the keys that only vLLM heeds. A scenario has another default for the port.
fn refuse_vllms(stack, role) {
    let common = stack.vllmCommon;
    refuse_ineffective(stack, #{
        "vllm.workerMultiprocMethod": role.vllm.workerMultiprocMethod != "spawn",
        "vllmCommon.kvTransfer, with no prefill server,": common.kvTransfer.enabled && "connector" !in (role.get("kv") ?? []),
        "vllmCommon.kvTransfer.extraConfig": !common.kvTransfer.extraConfig.is_empty(),
        "vllmCommon.kvTransfer.role": common.kvTransfer.role != "kv_both",
        "vllmCommon.nixlSideChannelPort": common.nixlSideChannelPort !in [5557, 5600],
    });
    if !command::is_generated(role) {
        refuse_other_engine(stack, command::as_written(role));
        refuse_unwritten(stack, role);
    }
}

/// Throws if the user's own command plainly starts another engine than the spec names.
fn refuse_other_engine(stack, container) {
    for name in ["vllm", "sglang", "trtllm"].filter(|name| name != stack.engine) {
        import module_path("engines", name) as other;
        if server_command(container + #{ image: "" }, other::signature()) != () {
            fail(`the spec's engine is ${stack.engine}, and its command starts ${name}`, #{ kind: "input", hint: "make the two agree" });
        }
    }
}

// A number counts as heeded if the command has it, as it does after ${model.maxNumSeq}.
private fn refuse_unwritten(stack, role) {
    let written = command::words(command::as_written(role));
    let amounts = #{ "parallelism.tensor": if role.parallelism.tensor > 1 { role.parallelism.tensor } };
    for key in ["maxModelLen", "maxNumSeq", "maxNumBatchedTokens", "blockSize", "gpuMemoryUtilization"] {
        amounts[`model.${key}`] = stack.model[key];
    }
    let lost = keys(amounts).filter(|key| (amounts[key] ?? 0) > 0 && `${amounts[key]}` !in written);
    for key in lost + ["noPrefixCaching", "enforceEager"].filter(|key| stack.vllmCommon.flags[key]).map(|key| `vllmCommon.flags.${key}`) {
        fail(`${key} would not reach ${role.name}, since llmd does not write its command`, #{ kind: "input", hint: "write it into the command, or leave it out" });
    }
}

/// `asked` tells for each key of the spec whether it is set.
fn refuse_ineffective(stack, asked) {
    for key in keys(asked.filter(|key| this)) {
        fail(`${key} would have no effect on the engine ${stack.engine}`, #{
            kind: "input",
            hint: "leave it out; vllmCommon.extraFlags takes the engine's own flags",
        });
    }
}

/// Whether the spec turns the prefix cache off.
fn is_uncached(stack, role) {
    stack.vllmCommon.flags.noPrefixCaching || role.vllm.enablePrefixCaching == false
}

/// From what `server_command` found: the value of the first of these flags that is there, which is () if only the pod
/// knows it, or else `fallback`.
fn value(found, names, fallback) {
    let name = names.find(|name| name in found.flags);
    if name == () { fallback } else if found.flags[name] != true { found.flags[name] }
}

/// What `read_command` returns. `names` has the flags of `source`, `model` and each setting; a spelling that llmd adds
/// comes first, as it is the last in the command. `usual` has the `source` and `port` of a command without those flags.
fn read(found, names, usual) {
    let settings = #{};
    for key in ["tp", "pp", "dp", "revision"] {
        settings[key] = value(found, names[key], ());
    }
    let source = value(found, names.source, usual.source);
    let port = value(found, ["port"], usual.port) ?? "";
    #{
        is_recognised: true,
        source: source,
        model: value(found, ["served-model-name"], source),
        port: if port != "" && port.to_chars().all(|digit| digit in "0123456789") { parse_int(port) },
        settings: settings.filter(|key| this != ()),
        unread: found.unread,
    }
}

fn unrecognised() {
    usual::read_command(#{}) + #{ model: (), port: () }
}

/// Whether the container runs one of Dynamo's workers, which have no port of their own for requests.
fn is_dynamo_worker(container) {
    server_command(container, #{ command: #"(\bdynamo\.(?:sglang|trtllm|vllm))(?:\s|$)"# }) != ()
}

/// The JSON of `--kv-events-config` for `vllmCommon.kvEvents`. With no listener in `serviceName`, the server binds the
/// port itself. The kubelet fills in the topic.
fn event_settings(settings) {
    #{
        publisher: settings.publisher,
        endpoint: `tcp://${if settings.serviceName == "" { "*" } else { settings.serviceName }}:${settings.port}`,
        topic: `${settings.topicPrefix}@$(POD_IP):$(VLLM_INFERENCE_PORT)@$(MODEL_NAME)`,
    }
}

/// Whether the method has given the first words of Dynamo's worker.
fn is_worker(role) {
    "launch" in role && is_dynamo_worker(#{ args: role.launch })
}
