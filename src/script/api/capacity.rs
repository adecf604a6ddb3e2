//! Whether a model fits its GPUs.

use serde_json::{Value, json};

use super::hub::{TOKEN_OPTION, hub};
use crate::capacity::{self, Gpu, Report, SETTINGS, Server};
use crate::error::{Context, Kind, Result};
use crate::script::primitive::{Api, Call};
use crate::script::value::data;

pub fn declare(api: &mut Api) {
    api.topic("Capacity");

    let settings: Vec<_> = SETTINGS.iter().map(|setting| (setting.name, setting.help)).collect();
    api.declare(
        "capacity(model)",
        "Says whether vLLM could serve a Hub id or a folder, as `llmd capacity --json` does. The `verdict` is \
         `unknown` when the Hub cannot be reached; a model that is missing, gated or malformed throws.",
    )
    .options(&settings)
    .options(&[TOKEN_OPTION])
    .example(r#"capacity("Qwen/Qwen3-32B", #{ gpu: "H100", tp: 2, max_model_len: 8192 }).verdict"#)
    .bind(|call: &Call, model: String| {
        let (hub, server) = (hub(call)?, server(call)?);
        Ok(data(&call.block_on(capacity::look_up(&hub, &model, &server))?)?)
    });

    api.declare(
        "capacity_table(report)",
        "What `capacity` returned, as the text that `llmd capacity` prints.",
    )
    .example(r#"print(capacity_table(capacity("Qwen/Qwen3-32B")))"#)
    .bind(|_: &Call, report: Value| {
        let report: Report =
            serde_path_to_error::deserialize(report).context(Kind::Input, "not a capacity report")?;
        Ok(capacity::table(&report))
    });

    api.declare(
        "vllm_launch(container)",
        "Reads a container's image, command and variables. Returns `is_vllm`, the model's `source`, `settings` to \
         pass to `capacity`, and the flags that are `unread` because only the pod will know their values.",
    )
    .internal()
    .bind(|_: &Call, container: Value| {
        Ok(data(&capacity::read_launch(&super::launch::container(container)?))?)
    });

    api.declare("vllm_signature()", "The signature by which `vllm_launch` knows vLLM.")
        .internal()
        .bind(|_: &Call| Ok(json!({ "command": capacity::VLLM_COMMAND, "image": capacity::VLLM_IMAGE })));

    api.declare(
        "gpu_gib(name)",
        "The memory of a GPU, by its name or node label, or `()` if llmd does not know it.",
    )
    .internal()
    .bind(|_: &Call, name: String| Ok(name.parse::<Gpu>().ok().map(|gpu| gpu.gib)));
}

fn server(call: &Call) -> Result<Server> {
    let text = |value: Value| value.as_str().map_or_else(|| value.to_string(), String::from);
    Server::read(|setting| Ok(call.option(setting.name)?.map(text))).map_err(|error| error.during("capacity"))
}
