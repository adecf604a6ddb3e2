//! The command with which a container starts a server.

use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::error::{Context, Error, Kind, Result};
use crate::launch::{Container, Signature, UNKNOWN};
use crate::script::primitive::{Api, Call};
use crate::script::value::{Word, data};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Patterns {
    command: String,
    image: Option<String>,
}

pub fn declare(api: &mut Api) {
    api.topic("Servers' commands");

    api.declare(
        "server_command(container, signature)",
        "Reads the command with which a container starts a server, in its words or in a shell script, with its \
         variables filled in. The signature has a regular expression for the `command`, and may have one for the name \
         of an `image` whose entry point is the server. Returns `()` if there is no such command. Otherwise it returns \
         the `operand` before the first flag, the `flags` by name, the `strays` that follow a flag's value, and what \
         is `unread` because only the pod will know it. A name has dashes for underscores, and a bare flag is `true`.",
    )
    .example(r#"server_command(#{ args: ["llama-server", "--port", "80"] }, #{ command: "llama-server" }).flags.port"#)
    .bind(|_: &Call, written: Value, patterns: Value| {
        let Some(command) = container(written)?.read(&signature(patterns)?) else { return Ok(None) };
        let is_known = |word: &&String| !word.contains(UNKNOWN);
        let mut flags = Map::new();
        for (name, value) in &command.flags {
            let value = value.as_ref().map_or(true.into(), |value| json!(Some(value).filter(is_known)));
            flags.insert(name.clone(), value);
        }
        let mut unread: Vec<_> =
            flags.iter().filter(|(_, value)| value.is_null()).map(|(name, _)| format!("--{name}")).collect();
        unread.extend(command.is_open().then(|| "a variable that may hold flags".into()));
        let (operand, strays) = (command.operand.iter().find(is_known), command.strays.iter().filter(is_known));
        Ok(Some(json!({ "operand": operand, "flags": flags, "strays": Vec::from_iter(strays), "unread": unread })))
    });

    api.declare(
        "with_arguments(container, signature, words)",
        "The container's `command` and `args` with these words after the server's last argument, wherever a script \
         starts it. Returns `()` if `server_command` would.",
    )
    .example(r#"with_arguments(#{ args: ["sh", "-c", "llama-server | tee log"] }, #{ command: "llama-server" }, ["-t", 2]).args"#)
    .bind(|_: &Call, written: Value, patterns: Value, words: Vec<Word>| {
        let words: Vec<String> = words.into_iter().map(|word| word.0).collect();
        let changed = container(written)?.with_arguments(&signature(patterns)?, &words);
        Ok(changed.as_ref().map(data).transpose()?)
    });

    api.declare(
        "shell_words(text)",
        "The words that a shell would make of the text, with no variable filled in.",
    )
    .internal()
    .bind(|_: &Call, text: String| {
        Ok(shlex::split(&text).ok_or_else(|| Error::input(format!("a quote is left open in: {text}")))?)
    });
}

pub fn container(written: Value) -> Result<Container> {
    serde_path_to_error::deserialize(written).context(Kind::Input, "not a container")
}

fn signature(patterns: Value) -> Result<Signature> {
    let Patterns { command, image } =
        serde_path_to_error::deserialize(patterns).context(Kind::Input, "not a server's signature")?;
    Signature::new(&command, image.as_deref())
}
