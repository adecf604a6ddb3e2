//! Reading the command line that a spec or a manifest gives a server.
import "internal/manifest" as manifest;

/// What the spec itself says of the role's container. Of a command that the engine writes, that is only the added flags.
fn as_written(role) {
    let vllm = role.vllm;
    let container = #{ image: manifest::image_as_written(role.image), env: manifest::overridden([], role.extraEnvVars) };
    if vllm.modelCommand == "imageDefault" {
        container.args = vllm.args + vllm.additionalFlags;
    } else {
        let script = if vllm.customCommand == "" { vllm.additionalFlags.join(" ") } else { vllm.customCommand };
        container += #{ command: ["sh", "-c"], args: [script] };
    }
    container + role.extraContainerConfig.filter(|key| key in ["command", "args"])
}

/// The words of a container's `command` and `args` and of any script in them, without quotes and comment lines.
/// `--a=b` gives two, and a word that is a variable of the container gives its value.
fn words(container) {
    let lines = ((container.get("command") ?? []) + (container.get("args") ?? [])).map(|word| `${word}`).join("\n").split("\n");
    let text = lines.filter(|line| !(line.split().get(0) ?? "").starts_with("#")).join(" ");
    for mark in ["\"", "'", "\\", ";", "="] {
        text.replace(mark, " ");
    }
    text.split().map(|word| {
        let variable = (container.get("env") ?? []).find(|entry| ["$" + entry.name, "${" + entry.name + "}", `$(${entry.name})`].contains(word));
        variable?.get("value") ?? word
    })
}

/// The word after the last `flag`, or ().
fn value(words, flag) {
    let found = ();
    for (word, index) in words {
        if word == flag { found = words.get(index + 1); }
    }
    found
}

/// Whether the spec gives the role's server this flag, which is named without dashes.
fn has_flag(stack, role, name) {
    let spellings = [name, name.split("-").join("_")];
    let given = words(as_written(role));
    spellings.some(|name| name in stack.vllmCommon.extraFlags || `--${name}` in given)
}

/// Custom commands use these values unquoted, so they may hold nothing that a shell acts on.
fn require_plain(key, text) {
    let plain = text != "" && !text.starts_with("-") && !text.contains("..");
    for character in text.to_lower() {
        plain = plain && "abcdefghijklmnopqrstuvwxyz0123456789._-/:@+".contains(character);
    }
    if !plain {
        fail(`${key} cannot be ${json_text(text)}`, #{
            kind: "input",
            hint: "use letters, digits and . _ - / : @ +, with no `..` and no leading dash",
        });
    }
}

/// Whether llmd writes the command, so that flags can be added to it.
fn is_generated(role) {
    role.vllm.modelCommand == "custom" && role.vllm.customCommand == ""
}

/// The shell text that runs before the server, or "".
fn preprocess(stack, role) {
    let script = role.vllm.customPreprocessCommand;
    if script == "" { stack.vllmCommon.preprocessScript } else { script }
}
