//! The spec that the flags name.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use rhai::{Dynamic, Map};
use serde_json::Value;

use crate::error::Result;
use crate::script::Flags;
use crate::script::primitive::{Api, Call};
use crate::script::value::IntoScript;
use crate::spec::{self, Request, Spec, Stack};

#[derive(Default)]
struct Loaded(OnceLock<Result<Map>>);

pub fn declare(api: &mut Api) {
    api.topic("Specs");

    api.declare(
        "spec()",
        "The spec that the flags name, as `name`, `path` (for `--spec`, from any folder) and `stacks`. A stack has every key of specs/defaults.yaml; \
         its `huggingface.token` is a secret, or `()`. `flagged` lists, by stack name, the keys that flags set.",
    )
    .example("spec().stacks[0].model.name")
    .bind(|call: &Call| Ok(call.host.state::<Loaded>().0.get_or_init(|| load(&call.host.flags)).clone()?));

    api.declare("spec(name)", "Another spec, by name or path, with this process's flags applied to it.")
        .example(r#"spec("cicd/kind").stacks[0].harness.image"#)
        .bind(|call: &Call, name: String| Ok(load(&Flags { spec: Some(name), ..call.host.flags.clone() })?));

    api.declare(
        "spec_with(changes)",
        "Like `spec()`, with these values, by dotted key, laid over the file and the flags. Its `unused` lists the keys that have no effect.",
    )
    .example(r#"spec_with(#{ "model.maxModelLen": 4096 }).stacks[0].model.maxModelLen"#)
    .bind(|call: &Call, changes: BTreeMap<String, Value>| {
        let mut request = request(&call.host.flags)?;
        request.keys.extend(changes);
        Ok(as_map(spec::load(&request)?))
    });
}

fn load(flags: &Flags) -> Result<Map> {
    let spec = spec::load(&request(flags)?)?;
    if !spec.unused.is_empty() {
        tracing::info!("unused keys in {}: {}", spec.origin, Vec::from_iter(spec.unused.clone()).join(", "));
    }
    Ok(as_map(spec))
}

fn as_map(spec: Spec) -> Map {
    let flagged = spec.stacks.iter().map(|stack| {
        (stack.config["name"].as_str().unwrap_or_default().into(), stack.flagged.clone().into_script())
    });
    let flagged: Map = flagged.collect();
    let stacks: Vec<Dynamic> = spec.stacks.into_iter().map(for_scripts).collect();
    Map::from([
        ("unused".into(), Vec::from_iter(spec.unused).into_script()),
        ("flagged".into(), flagged.into()),
        ("name".into(), spec.name.into()),
        ("path".into(), spec.path.into()),
        ("stacks".into(), stacks.into()),
    ])
}

fn request(flags: &Flags) -> Result<Request> {
    // A script that writes `-m "$MODEL"` means no model when that is unset.
    let given = |flag: &Option<String>| flag.clone().filter(|value| !value.is_empty());
    let all_given = |flag: &[String]| flag.iter().filter(|value| !value.is_empty()).cloned().collect();
    let mut keys = flags.shorthands.keys()?;
    keys.push(("harness.namespace", given(&flags.load_namespace).into()));
    Ok(Request {
        spec: given(&flags.spec),
        cluster_config: flags.cluster_config.clone(),
        set: all_given(&flags.set),
        stacks: all_given(&flags.stack),
        namespace: given(&flags.namespace),
        method: given(&flags.method),
        model: given(&flags.model),
        harness: given(&flags.harness),
        workload: given(&flags.workload),
        keys: keys.into_iter().map(|(path, value)| (path.into(), value)).collect(),
        base: flags.base_dir.clone(),
        names_cluster: flags.kubeconfig.is_some()
            || flags.context.is_some()
            || given(&flags.server).is_some(),
        endpoint: given(&flags.endpoint_url),
        token: crate::hub::token_from_variables(),
    })
}

fn for_scripts(stack: Stack) -> Dynamic {
    let mut config = stack.config.into_script();
    if let Some(mut keys) = config.write_lock::<Map>()
        && let Some(mut hub) = keys.get_mut("huggingface").and_then(Dynamic::write_lock::<Map>)
    {
        hub.insert("token".into(), stack.token.into_script());
    }
    config
}
