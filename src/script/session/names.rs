//! What a session can name, for the REPL's prompt and for Tab.

use std::sync::OnceLock;
use std::time::Duration;

use rhai::{Array, Dynamic, FuncInfo, Map};

use super::Session;
use crate::error::Result;
use crate::progress;
use crate::script::api::ClusterHandle;
use crate::script::primitive::Catalog;

/// The longest that Tab waits for the cluster.
const PATIENCE: Duration = Duration::from_millis(1500);

impl Session {
    /// The context and namespace of `cluster()`, which reads the kubeconfig but does not connect.
    pub fn place(&self) -> Option<String> {
        self.engine.eval("let k = cluster(); `${k.context}/${k.namespace}`").ok()
    }

    /// Variables, modules as `name::` and functions as `name(`.
    pub fn global_names(&self) -> Vec<String> {
        let catalog = self.host.state::<OnceLock<Catalog>>();
        let primitives = catalog.get().into_iter().flat_map(|catalog| &catalog.primitives);
        let internal = catalog.get().into_iter().flat_map(|catalog| &catalog.internal);
        let methods: Vec<&str> =
            primitives.clone().chain(internal).map(|primitive| primitive.name()).collect();
        let plain =
            primitives.filter(|primitive| primitive.signature.starts_with(&format!("{}(", primitive.name())));
        let mut prelude = self.engine.collect_fn_metadata(
            None,
            |function: FuncInfo| function.namespace.is_empty().then(|| function.metadata.name.to_string()),
            false,
        );
        prelude.retain(|name| !methods.contains(&name.as_str()));
        let functions = plain
            .map(|primitive| primitive.name())
            .chain(prelude.iter().map(String::as_str))
            .chain(self.functions.iter_functions().map(|function| function.name))
            .chain(["print", "type_of"]);
        let variables = self.scope.iter_raw().map(|(name, ..)| name.to_owned());
        let modules = self.imports.keys().map(|alias| format!("{alias}::"));
        functions.filter_map(as_call).chain(variables).chain(modules).collect()
    }

    pub fn names_in_module(&self, alias: &str) -> Vec<String> {
        let Some((module, _)) = self.imports.get(alias) else { return Vec::new() };
        let signatures = module.gen_fn_signatures_with_mapper(Into::into);
        let functions = signatures.filter_map(|signature| as_call(signature.split('(').next()?));
        functions.chain(module.iter_var().map(|(name, _)| name.to_owned())).collect()
    }

    /// The fields and methods of the value at a path such as `pods[0].metadata`.
    pub fn members(&self, path: &str) -> Vec<String> {
        let Some(value) = self.value_at(path) else { return Vec::new() };
        let receiver = Dynamic::type_id(&value);
        let member = |function: FuncInfo| {
            let name = function.metadata.name.as_str();
            let spelt = || name.strip_prefix("get$").map(String::from).or_else(|| as_call(name));
            (function.metadata.param_types.first() == Some(&receiver)).then(spelt).flatten()
        };
        let fields = value.try_cast::<Map>().into_iter().flat_map(Map::into_keys).map(|key| key.to_string());
        fields.filter(|key| is_name(key)).chain(self.engine.collect_fn_metadata(None, member, true)).collect()
    }

    /// The names of a kind's objects, if the value at `path` is a cluster that answers in time.
    pub fn live_names(&self, path: &str, kind: &str) -> Vec<String> {
        let Some(k) = self.value_at(path).and_then(Dynamic::try_cast::<ClusterHandle>) else {
            return Vec::new();
        };
        let list = async {
            let cluster = k.connected().await?;
            cluster.list(&cluster.query(kind).await?).await
        };
        let objects: Result<_> = self
            .host
            .block_on(async { tokio::time::timeout(PATIENCE, list).await.unwrap_or(Ok(Vec::new())) });
        progress::idle();
        objects
            .iter()
            .flatten()
            .filter_map(|object| Some(object["metadata"]["name"].as_str()?.into()))
            .collect()
    }

    /// Follows keys and indexes only, since a call or a handle's property could do anything.
    fn value_at(&self, path: &str) -> Option<Dynamic> {
        let mut steps = path.trim_start_matches('[').split(['.', '[']);
        let variable = self.scope.get(steps.next()?)?.flatten_clone();
        steps.try_fold(variable, |value, step| {
            let inner = match step.strip_suffix(']') {
                Some(index) => value.try_cast::<Array>()?.into_iter().nth(index.parse().ok()?),
                None => value.try_cast::<Map>()?.remove(step),
            };
            inner.map(Dynamic::flatten)
        })
    }
}

/// Leaves out operators, accessors and closures.
fn as_call(name: &str) -> Option<String> {
    is_name(name).then(|| format!("{name}("))
}

fn is_name(text: &str) -> bool {
    text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}
