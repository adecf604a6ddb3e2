//! Reads the settings out of a container that starts vLLM, so that the server is judged as it will run.

use std::sync::LazyLock;

use serde::Serialize;
use serde_json::{Map, Value, json};

use super::facts::Release;
use super::server::{SETTINGS, Takes};
use crate::launch::{Command, Container, Signature, UNKNOWN};

/// Settings of the estimate that are not flags of vLLM.
const OWN_SETTINGS: [&str; 4] = ["gpu", "gpu_memory", "gpus", "vllm_version"];
/// Flags that change memory in ways that the estimate cannot follow.
const OPAQUE: [&str; 4] = ["config", "decode-context-parallel-size", "dcp", "num-gpu-blocks-override"];
/// The flags that choose CUDA graphs. Each may go on with a dot and a key.
const COMPILATION: [&str; 6] = ["compilation-config", "cc", "optimization-level", "O", "O0", "O1"];

pub const VLLM_COMMAND: &str = r"(?:\bvllm\s+serve|vllm\.entrypoints\.openai\.api_server|dynamo\.vllm)\b";
pub const VLLM_IMAGE: &str = "^vllm(?:$|-openai)";

static VLLM: LazyLock<Signature> =
    LazyLock::new(|| Signature::new(VLLM_COMMAND, Some(VLLM_IMAGE)).expect("the patterns are valid"));

#[derive(Debug, Default, Serialize)]
pub struct Launch {
    /// The container is seen to start vLLM.
    pub is_vllm: bool,
    /// The Hub id or path that it loads.
    pub source: Option<String>,
    /// Options for `capacity`.
    pub settings: Map<String, Value>,
    /// Flags that matter and could not be read.
    pub unread: Vec<String>,
}

pub fn read_launch(container: &Container) -> Launch {
    let command = container.read(&VLLM);
    let mut launch = Launch { is_vllm: command.is_some(), ..Launch::default() };
    command.iter().for_each(|command| launch.read_flags(command));
    let variables = command.map_or_else(|| container.variables(), |command| command.variables);
    // Other projects' images have versions of their own.
    if let Some(release) = container.image().1.parse::<Release>().ok().filter(|_| VLLM.is_image_of(container))
    {
        launch.settings.insert("vllm_version".into(), release.to_string().into());
    }
    if let Some(backend) = variables.get("VLLM_ALL2ALL_BACKEND") {
        launch.settings.entry("all2all_backend").or_insert(backend.as_str().into());
    }
    let allows_long = variables.get("VLLM_ALLOW_LONG_MAX_MODEL_LEN").map(|value| value.trim().to_lowercase());
    launch.settings.insert(
        "allow_long_max_model_len".into(),
        matches!(allows_long.as_deref(), Some("1" | "true")).into(),
    );
    launch
}

impl Launch {
    fn read_flags(&mut self, command: &Command) {
        self.source = command.operand.clone();
        self.unread.extend(command.is_open().then(|| "a variable that may hold flags".into()));
        for (name, value) in &command.flags {
            let value = value.as_deref();
            let (is_on, name) = name.strip_prefix("no-").map_or((true, name.as_str()), |name| (false, name));
            let setting = SETTINGS.iter().find(|setting| {
                (setting.flag() == name || setting.aliases.contains(&name))
                    && !OWN_SETTINGS.contains(&setting.name)
            });
            match (setting, value.filter(|value| !value.contains(UNKNOWN))) {
                (Some(flag), _) if !matches!(flag.takes, Takes::Value(_)) => {
                    self.settings.insert(flag.name.into(), is_on.into());
                }
                _ if name.split('.').next().is_some_and(|flag| COMPILATION.contains(&flag)) => {
                    self.settings.insert("compilation_config".into(), value.unwrap_or_default().into());
                }
                (Some(flag), Some(value)) => _ = self.settings.insert(flag.name.into(), value.into()),
                // The part that matters is seldom the part that only the pod knows.
                (Some(flag), None) if name.starts_with("kv-") && name.ends_with("-config") => {
                    self.settings.insert(flag.name.into(), value.unwrap_or_default().into());
                }
                (None, connector) if name == "kv-transfer-config.kv-connector" => {
                    let config = json!({ "kv_connector": connector.unwrap_or_default() });
                    self.settings.insert("kv_transfer_config".into(), config.to_string().into());
                }
                (Some(_), None) => self.unread.push(format!("--{name}")),
                (None, _) if name == "model" => self.source = value.map(String::from),
                (None, _) => self.unread.extend(OPAQUE.contains(&name).then(|| format!("--{name}"))),
            }
        }
        if self.source.take_if(|source| source.contains(UNKNOWN)).is_some() {
            self.unread.push("the model".into());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn launch(container: Value) -> Launch {
        read_launch(&serde_json::from_value(container).unwrap())
    }

    fn script(text: &str) -> Launch {
        let env = json!([{"name": "LEN", "value": "4096"}, {"name": "POD_IP", "valueFrom": {}}]);
        launch(
            json!({"image": "ghcr.io/llm-d/llm-d-cuda:v0.5.0", "command": ["sh", "-c"], "args": [text], "env": env}),
        )
    }

    #[test]
    fn compilation_settings_are_seen_in_each_spelling() {
        for flag in ["-cc.cudagraph_mode=PIECEWISE", "-O1", "--compilation_config=$UNSET"] {
            let read = launch(json!({"command": ["vllm", "serve", "m", flag]}));
            assert!(read.settings.contains_key("compilation_config") && read.unread.is_empty(), "{flag}");
        }
    }

    #[test]
    fn flags_are_read_through_variables_quotes_and_continued_lines() {
        let found = script(
            "# vllm serve other\nexport TP=2; VLLM_ALLOW_LONG_MAX_MODEL_LEN=1 exec vllm serve org/m \\\n  \
             --host $POD_IP -tp \"$TP\" --max_model_len=${LEN} --block-size ${BLOCK:-32} --enforce-eager \\\n  \
             --no-enforce-eager --kv-transfer-config '{\"a\": \"b;c\"}' 2>&1 | tee --dtype half",
        );
        let expected = json!({
            "tp": "2", "max_model_len": "4096", "block_size": "32", "enforce_eager": false,
            "kv_transfer_config": "{\"a\": \"b;c\"}", "allow_long_max_model_len": true,
        });
        assert_eq!((Value::Object(found.settings), found.source.as_deref()), (expected, Some("org/m")));
        assert!(found.unread.is_empty());
    }

    #[test]
    fn what_only_the_pod_knows_is_reported_and_not_guessed() {
        for (text, unread) in [
            ("vllm serve m --tensor-parallel-size $(nvidia-smi -L | wc -l)", "--tensor-parallel-size"),
            ("N=1; if x; then N=2; fi; vllm serve m -tp $N", "--tp"),
            ("vllm serve m $EXTRA", "a variable that may hold flags"),
            ("vllm serve m --config c.yaml", "--config"),
        ] {
            assert_eq!(script(text).unread, [unread], "{text}");
        }
        assert!(!script("exec llama-server --model m").is_vllm);
    }

    #[test]
    fn flags_are_read_after_a_python_module_that_no_shell_starts() {
        let found = launch(
            json!({"command": ["python3", "-m", "dynamo.vllm"], "args": ["--model", "org/m", "-tp", 2]}),
        );
        assert_eq!((found.source.as_deref(), &found.settings["tp"]), (Some("org/m"), &json!("2")));
    }

    #[test]
    fn the_entry_point_and_the_version_are_those_of_a_vllm_image() {
        let env = json!([{"name": "M", "value": "org/m"}]);
        let args = json!(["--model", "$(M)", "--max-model-len", -1]);
        let found = launch(json!({"image": "host:5000/vllm/vllm-openai:v0.19.1", "args": args, "env": env}));
        assert_eq!(found.source.as_deref(), Some("org/m"));
        assert_eq!(
            (&found.settings["vllm_version"], &found.settings["max_model_len"]),
            (&json!("0.19"), &json!("-1"))
        );
    }
}
