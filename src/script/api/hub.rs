//! Models on the Hugging Face Hub or in a folder.

use rhai::Dynamic;
use serde_json::json;

use crate::error::Result;
use crate::hub::{self, Hub, Model};
use crate::script::primitive::{Api, Call};
use crate::script::value::mismatch;
use crate::secret::Secret;

pub(super) const TOKEN_OPTION: (&str, &str) =
    ("token", "A Secret, or false for none. Default: `HF_TOKEN`, else the token that `hf auth login` saved.");

const OPTIONS: &[(&str, &str)] = &[TOKEN_OPTION, ("revision", "A branch, a tag or a commit. Default: main.")];

pub fn declare(api: &mut Api) {
    api.topic("Models");

    api.declare(
        "model_access(model)",
        "Says whether a Hub id or a folder can be read: `access`, `message` and `hint`. `access` is `open`, \
         `granted`, `gated`, `bad_token`, `missing`, `rate_limited` or `unreachable`, and none of them throws.",
    )
    .options(OPTIONS)
    .example(r#"model_access("Qwen/Qwen3-0.6B").access"#)
    .bind(|call: &Call, model: String| {
        let revision = call.option::<String>("revision")?;
        Ok(json!(call.block_on(hub(call)?.access(&model, revision.as_deref()))?))
    });

    api.declare(
        "model_info(model)",
        "Reads a Hub id or a folder without downloading weights: `commit`, `config` and `checkpoint_bytes`, \
         which is () without safetensors files. Throws `forbidden`, `not_found` or `unreachable`.",
    )
    .options(OPTIONS)
    .example(r#"model_info("Qwen/Qwen3-0.6B").config.num_hidden_layers"#)
    .bind(|call: &Call, model: String| {
        let revision = call.option::<String>("revision")?;
        let Model { commit, config, tensors, .. } =
            call.block_on(hub(call)?.describe(&model, revision.as_deref()))?;
        let bytes = tensors.map(|tensors| tensors.iter().map(|tensor| tensor.bytes).sum::<u64>());
        Ok(json!({ "commit": commit, "config": config, "checkpoint_bytes": bytes }))
    });
}

/// For a primitive that declares [`TOKEN_OPTION`].
pub(super) fn hub(call: &Call) -> Result<Hub> {
    Hub::new(match call.option::<Dynamic>("token")? {
        None => hub::token_from_environment(),
        Some(token) if token.as_bool() == Ok(false) => None,
        Some(token) => Some(
            token
                .try_cast_result::<Secret>()
                .map_err(|found| mismatch("a Secret or false", &found).during("option `token`"))?,
        ),
    })
}
