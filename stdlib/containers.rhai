//! What every engine's `container` shares.
import "internal/manifest" as manifest;
import "internal/server/command" as command;
import "internal/server/token" as token;
import "internal/storage" as storage;
import "stacks" as stacks;

/// Returns a server's `command`, `args` and `env`, heeding the spec's `customCommand`, `additionalFlags`, `extraFlags`,
/// `preprocessScript` and `extraEnvVars`. `own` has the engine's `script`: shell text that starts the server, and may use
/// $MODEL_SOURCE and $MODEL_NAME. It may have `variables` as a map, further `env` entries, and `kv_arguments`, the words
/// that `vllmCommon.kvTransfer` and `kvEvents` stand for.
fn start(stack, role, own) {
    import stacks::engine(stack) as engine;
    refuse_ineffective(stack, role);
    if "kv_arguments" !in own {
        let kv = stack.vllmCommon.filter(|key| key in ["kvTransfer", "kvEvents"] && this.enabled);
        refuse_dropped(kv, `engine: ${stack.engine}`, "write its flags into the command");
    }
    let started = if command::is_generated(role) { #{ command: ["sh", "-c"], args: [own.script] } } else { command::as_written(role) };
    // These come last, so they win.
    let added = (own.get("kv_arguments") ?? []) + engine::spell_for(started, stack.vllmCommon.extraFlags);
    let launch = if role.vllm.modelCommand == "imageDefault" {
        manifest::compact(#{ args: role.vllm.args + added })
    } else {
        #{ command: shell(stack), args: [script(stack, role, own.script, added)] }
    };
    let entries = manifest::variables(variables(stack, role) + (own.get("variables") ?? #{})) + (own.get("env") ?? []);
    launch + #{ env: manifest::overridden(entries + token::variables(stack), role.extraEnvVars) }
}

private fn script(stack, role, generated, added) {
    let text = if command::is_generated(role) { ([generated] + role.vllm.additionalFlags).join(" \\\n  ") } else { role.vllm.customCommand };
    text.trim();
    for word in added {
        text += ` ${shell_quote(word)}`;
    }
    let first = command::preprocess(stack, role);
    // In braces rather than a subshell, since it may export variables.
    if first == "" { text } else { "{\n" + first + "\n} || exit\n" + text }
}

private fn shell(stack) {
    if stack.vllmCommon.shell == "auto" {
        ["/bin/sh", "-c", #"exec "$(command -v bash || echo /bin/sh)" -c "$1""#, "sh"]
    } else {
        [stack.vllmCommon.shell, "-c"]
    }
}

// Custom commands rely on these, whatever the engine.
private fn variables(stack, role) {
    let model = stack.model;
    for key in ["name", "huggingfaceId", "path"] {
        command::require_plain(`model.${key}`, model[key]);
    }
    let path = storage::model_folder(stack, role);
    #{
        MODEL_NAME: model.name,
        MODEL_PATH: path,
        MODEL_SOURCE: if storage::caches_model(stack, role) { `${role.modelMountPath}/${path}` } else { model.huggingfaceId },
        HOME: stack.vllmCommon.containerHome,
        // PyTorch looks the user up, and an arbitrary UID has no entry in /etc/passwd.
        USER: "llm-d",
        HF_HOME: stack.vllmCommon.hfHome,
        VLLM_INFERENCE_PORT: role.vllm.port,
    }
}

// The results would record keys that the chosen way of starting the server drops.
private fn refuse_ineffective(stack, role) {
    let vllm = role.vllm;
    let first = command::preprocess(stack, role);
    if vllm.modelCommand == "imageDefault" {
        let dropped = #{
            customCommand: vllm.customCommand,
            additionalFlags: vllm.additionalFlags,
            preprocessScript: if first != "/bin/true" { first },
        };
        refuse_dropped(dropped, "modelCommand: imageDefault", "the image's entry point takes only `args`");
    } else if vllm.customCommand != "" {
        let hint = "write the flags into the command, or set vllmCommon.extraFlags, which are added to any command";
        refuse_dropped(#{ additionalFlags: vllm.additionalFlags, args: vllm.args }, "a customCommand", hint);
    } else {
        refuse_dropped(#{ args: vllm.args }, "llmd's own command", "use additionalFlags, or set modelCommand to imageDefault");
    }
}

private fn refuse_dropped(settings, way, hint) {
    for key in keys(manifest::compact(settings)) {
        fail(`${key} would have no effect beside ${way}`, #{ kind: "input", hint: hint });
    }
}
