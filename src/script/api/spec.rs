//! The spec that the flags name.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::OnceLock;

use rhai::{CallFnOptions, Dynamic, Engine, FnAccess, Map, Scope};
use serde_json::{Value, json};

use crate::error::Result;
use crate::script::primitive::{Api, Call};
use crate::script::source::Sources;
use crate::script::value::{FromScript, IntoScript};
use crate::script::{Flags, Host, Source, library};
use crate::spec::{self, Keys, Request, Spec, Stack};

const GLOSSARY: &str = include_str!("../../../docs/reference/glossary.md");

#[derive(Default)]
struct Loaded(OnceLock<Result<Map>>);

#[derive(Default)]
struct MethodSettings(OnceLock<BTreeMap<String, Value>>);

pub fn declare(api: &mut Api) {
    api.topic("Specs");

    api.declare(
        "spec()",
        "The spec that the flags name, as `name`, `path` (for `--spec`, from any folder) and `stacks`. A stack has every key of specs/defaults.yaml; \
         its `huggingface.token` is a secret, or `()`. `flagged` lists, by stack name, the keys that flags set, and `is_narrowed` says that `--stack` was given.",
    )
    .example("spec().stacks[0].model.name")
    .bind(|call: &Call| Ok(call.host.state::<Loaded>().0.get_or_init(|| load(call, &call.host.flags)).clone()?));

    api.declare("spec(name)", "Another spec, by name or path, with this process's flags applied to it.")
        .example(r#"spec("cicd/kind").stacks[0].harness.image"#)
        .bind(|call: &Call, name: String| {
            Ok(load(call, &Flags { spec: Some(name), ..call.host.flags.clone() })?)
        });

    api.declare(
        "parse_settings(text)",
        "Reads `a.b=1,c=2` as `--set` does, into a map by dotted key for `spec_with`.",
    )
    .example(r#"parse_settings("model.maxModelLen=4096,engine=sglang")"#)
    .bind(|_: &Call, text: String| Ok(Value::from(spec::dotted_values(&[text])?)));

    api.declare(
        "spec_with(changes)",
        "Like `spec()`, with these values, by dotted key, laid over the file and the flags. Its `unused` lists the keys that have no effect.",
    )
    .example(r#"spec_with(#{ "model.maxModelLen": 4096 }).stacks[0].model.maxModelLen"#)
    .bind(|call: &Call, changes: BTreeMap<String, Value>| {
        let mut request = request(call, &call.host.flags)?;
        request.keys.extend(changes);
        Ok(as_map(call, spec::load(&request)?))
    });

    api.declare(
        "explain(key)",
        "What a key of the spec holds: its `type`, `default`, `choices` and `note`, and the same for the `keys` under it.",
    )
    .example(r#"explain("harness.errorBudget").note"#)
    .bind(|call: &Call, key: String| Ok(keys(call.host, call.context.engine())?.explain(&key)?));

    api.declare("glossary(word)", "What a word in llmd's output means, or `()`.").internal().bind(
        |_: &Call, word: String| {
            let rows = GLOSSARY
                .lines()
                .filter_map(|row| row.strip_prefix("| ")?.strip_suffix(" |")?.split_once(" | "));
            let rows: Vec<_> = rows.collect();
            let find = |word: String, spell: fn(&str) -> String| {
                rows.iter().find(|(words, _)| spell(words).contains(&format!("`{word}`")))
            };
            let found =
                find(word.clone(), str::to_owned).or_else(|| find(word.to_lowercase(), str::to_lowercase));
            Ok(found.map(|(_, meaning)| meaning.to_string()))
        },
    );

    api.declare("spec_schema()", "A JSON Schema of specs for an editor, as text.")
        .example("spec_schema().len()")
        .bind(|call: &Call| Ok(format!("{:#}", keys(call.host, call.context.engine())?.json_schema())));
}

pub fn keys(host: &Host, engine: &Engine) -> Result<Keys> {
    Keys::new(&method_settings(host, engine))
}

fn load(call: &Call, flags: &Flags) -> Result<Map> {
    let spec = spec::load(&request(call, flags)?)?;
    if !spec.unused.is_empty() {
        tracing::info!("unused keys in {}: {}", spec.origin, Vec::from_iter(spec.unused.clone()).join(", "));
    }
    Ok(as_map(call, spec))
}

fn as_map(call: &Call, spec: Spec) -> Map {
    let flagged = spec.stacks.iter().map(|stack| {
        (stack.config["name"].as_str().unwrap_or_default().into(), stack.flagged.clone().into_script())
    });
    let flagged: Map = flagged.collect();
    let stacks: Vec<Dynamic> = spec.stacks.into_iter().map(|stack| for_scripts(stack, &spec.path)).collect();
    Map::from([
        ("unused".into(), Vec::from_iter(spec.unused).into_script()),
        ("flagged".into(), flagged.into()),
        ("is_narrowed".into(), (!call.host.flags.stack.is_empty()).into()),
        ("name".into(), spec.name.into()),
        ("path".into(), spec.path.into()),
        ("stacks".into(), stacks.into()),
    ])
}

fn request(call: &Call, flags: &Flags) -> Result<Request> {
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
        method_settings: call
            .host
            .state::<MethodSettings>()
            .0
            .get_or_init(|| method_settings(call.host, call.context.engine()))
            .clone(),
        token: crate::hub::token_from_variables(),
    })
}

/// Nothing else of a method's file is run, since its top level may ask for the spec.
fn method_settings(host: &Host, engine: &Engine) -> BTreeMap<String, Value> {
    let of_file = |source: &Source| {
        // The section of a method that is broken takes any keys, so that its stack can still be torn down.
        let Ok(ast) = host.state::<Sources>().compile(engine, &Scope::new(), source) else {
            return Some(json!({}));
        };
        ast.iter_functions()
            .find(|it| it.name == "settings" && it.params.is_empty() && it.access == FnAccess::Public)?;
        let options = CallFnOptions::new().eval_ast(false);
        let found = engine.call_fn_with_options::<Map>(options, &mut Scope::new(), &ast, "settings", ());
        let found = found
            .map_err(|error| error.to_string())
            .and_then(|map| Value::from_script(map.into()).map_err(|error| error.message));
        Some(found.unwrap_or_else(|error| {
            tracing::warn!("settings() of {} must return a map that is written out: {error}", source.name);
            json!({})
        }))
    };
    let of_method = |name: String| {
        let layers = library::layers(&format!("methods/{name}.rhai")).ok()?;
        let mut declaring = layers.iter().filter(|source| source.text.contains("fn settings"));
        Some((name, declaring.find_map(of_file)?))
    };
    library::names_in("methods").into_iter().filter_map(of_method).collect()
}

fn for_scripts(mut stack: Stack, path: &str) -> Dynamic {
    // A method that asks which keys were given is also told where they came from.
    let method = stack.config["method"].as_str().unwrap_or_default().to_owned();
    if let Some(section) = stack.config.get_mut(&method).filter(|section| section["given"].is_object()) {
        let folder = Path::new(path).parent().filter(|folder| folder.is_absolute());
        section["given"]["flagged"] = json!(stack.flagged);
        section["given"]["folder"] = json!(folder);
    }
    let mut config = stack.config.into_script();
    if let Some(mut keys) = config.write_lock::<Map>()
        && let Some(mut hub) = keys.get_mut("huggingface").and_then(Dynamic::write_lock::<Map>)
    {
        hub.insert("token".into(), stack.token.into_script());
    }
    config
}
