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
        "Says whether a Hub id or a folder can be read, as `access`, `message` and `hint`. It reads a \
         file to find out, since a gated model's listing is public. No answer throws.\n\n\
         `access` is `open` (anyone may read it, or it is on this machine), `granted` (this token may), \
         `gated` (the token is absent or not approved), `bad_token`, `missing` (no such model or \
         revision, or a private or disabled one), `rate_limited` or `unreachable` (no answer, or one \
         that says nothing of the model, such as a proxy's 403).",
    )
    .options(OPTIONS)
    .example(r#"model_access("Qwen/Qwen3-0.6B").access"#)
    .bind(|call: &Call, model: String| {
        let revision = call.option::<String>("revision")?;
        Ok(json!(call.block_on(hub(call)?.access(&model, revision.as_deref()))?))
    });

    api.declare(
        "model_info(model)",
        "Reads a Hub id, a folder or a config file without downloading weights, and returns `commit`, \
         `config` and `checkpoint_bytes`. A path that exists wins over an id. Throws `forbidden`, \
         `not_found` or `unreachable`.\n\n\
         `checkpoint_bytes` is the stored size of the tensors in `model.safetensors.index.json`, else \
         `model.safetensors`, else `consolidated*.safetensors`. It is () if there are none, or if a \
         file is absent or only a Git LFS pointer. A tensor whose size disagrees with its shape is an \
         error. In the config, Python's `Infinity` and `NaN` become (), and ModelOpt's \
         `hf_quant_config.json` stands in for a missing `quantization_config`.\n\n\
         Connecting may take 3 s, a silence 5 s, a listing 15 s and a file 120 s. Each request waits up \
         to 10 s on a 429 or 5xx. A config may have 16 MiB, an index 64, a header 24 and another file \
         128. A checkpoint may have 4,096 files, which are read 16 at a time.",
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
