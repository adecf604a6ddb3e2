//! Specs: finding one, and merging defaults, file and flags into the stacks that scripts read.

mod explain;
mod find;
mod layout;
mod reference;
mod schema;
mod set;
mod stack;
mod tree;
mod types;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

pub use self::explain::Keys;
use self::find::Source;
use self::layout::Layout;
use self::schema::Schema;
use self::set::Assignment;
pub use self::set::dotted_values;
use self::stack::Layers;
pub use self::stack::Stack;
use crate::error::{Error, Result};
use crate::secret::Secret;
use crate::text;

/// What the command line says about the spec.
#[derive(Clone, Debug, Default)]
pub struct Request {
    pub spec: Option<String>,
    pub cluster_config: Option<PathBuf>,
    pub set: Vec<String>,
    /// The stacks to keep; all of them when empty.
    pub stacks: Vec<String>,
    pub namespace: Option<String>,
    pub method: Option<String>,
    pub model: Option<String>,
    pub harness: Option<String>,
    pub workload: Option<String>,
    /// What other flags set, by dotted key.
    pub keys: Vec<(String, Value)>,
    /// The folder in which names are looked up.
    pub base: Option<PathBuf>,
    /// Whether `--kubeconfig`, `--context` or `--server` was given.
    pub names_cluster: bool,
    /// What `-U` names.
    pub endpoint: Option<String>,
    /// The defaults of the settings that methods declare, by the method's name.
    pub method_settings: BTreeMap<String, Value>,
    /// For stacks that name no token; see [`crate::hub::token_from_variables`].
    pub token: Option<Secret>,
}

#[derive(Clone, Debug)]
pub struct Spec {
    pub name: String,
    /// The file that it came from.
    pub origin: String,
    /// What to give `--spec` to find it again from any folder.
    pub path: String,
    pub stacks: Vec<Stack>,
    /// Keys that were set and that only llm-d-benchmark acts on.
    pub unused: BTreeSet<String>,
}

/// Reads the defaults on another thread, while this one builds the script's engine.
pub fn read_defaults_ahead() {
    std::thread::spawn(Schema::builtin);
}

/// Merges, weakest first: defaults, `shared`, the stack, `--cluster-config`, `--set`, dedicated flags.
pub fn load(request: &Request) -> Result<Spec> {
    let schema = Schema::builtin()?.with_sections(&request.method_settings)?;
    let Source { stem, origin, path, text } = request.source()?;
    let document = schema.parse(&text, &origin)?;
    let layout = Layout::read(document, &stem, &schema).map_err(|error| error.during(&origin))?;
    let cluster_config = request.cluster_layer(&schema)?;
    let assignments = Assignment::parse_all(&request.set)?;
    request.check_stack_names(&layout, &assignments)?;

    let mut stacks: Vec<Stack> = Vec::new();
    let methods = request.methods();
    for ((name, layer), method) in
        layout.stacks.iter().flat_map(|stack| methods.iter().map(move |method| (stack, method)))
    {
        if !request.stacks.is_empty() && !request.stacks.contains(name) {
            continue;
        }
        let mut layers = Layers::new(&schema, layout.is_scenario);
        for layer in [&layout.shared, layer, &json!({ "name": name })] {
            layers.add(layer);
        }
        layers.add_cluster(&cluster_config);
        for assignment in assignments.iter().filter(|assignment| assignment.applies_to(name)) {
            let layer = assignment.layer(&layers.config, &schema);
            layer.and_then(|layer| layers.check_and_add(layer)).map_err(|error| error.during("--set"))?;
        }
        layers.add_flags(request.flag_layer(*method));
        for (path, value) in request.keys.iter().filter(|(_, value)| !value.is_null()) {
            layers.check_and_add(Assignment::of(path, value.clone()).layer(&layers.config, &schema)?)?;
        }
        let mut stack = layers.settle(request.token.as_ref()).map_err(|error| match layout.stacks.len() {
            1 => error.during(&origin),
            _ => error.during(format_args!("{origin}, stack `{name}`")),
        })?;
        if stacks
            .iter()
            .any(|other| ["name", "method"].iter().all(|key| other.config[key] == stack.config[key]))
        {
            return Err(Error::input(format!("two stacks end up with the name {}", stack.config["name"]))
                .hint("rename one stack at a time: --set STACK:name=NEW"));
        }
        for unused in
            request.method_settings.keys().filter(|name| stack.config["method"] != **name).collect::<Vec<_>>()
        {
            tree::take(&mut stack.config, unused);
        }
        stacks.push(stack);
    }
    let unused = stacks.iter().flat_map(|stack| schema.unused_in(&stack.config)).cloned().collect();
    Ok(Spec { name: stem, origin, path, stacks, unused })
}

impl Request {
    fn source(&self) -> Result<Source> {
        let base = self.base.as_deref().unwrap_or(Path::new("."));
        match &self.spec {
            Some(spec) => find::find(spec, base),
            None if self.endpoint.as_ref().is_some_and(|place| place.contains("://")) => {
                find::fallback("endpoint.yaml", base)
            }
            None if self.endpoint.is_some() => find::fallback("cluster-endpoint.yaml", base),
            // Whoever names a cluster must not be handed a simulator's figures.
            None if self.names_cluster || self.namespace.is_some() || self.method.is_some() => {
                Err(Error::input("-p, -t, --kubeconfig, --context and --server need a spec")
                    .hint("add --spec NAME_OR_FILE, as in --spec cicd/kind"))
            }
            None => find::fallback("local.yaml", base),
        }
    }

    fn cluster_layer(&self, schema: &Schema) -> Result<Value> {
        let Some(path) = &self.cluster_config else { return Ok(Value::Null) };
        let origin = path.display().to_string();
        layout::flatten(schema.parse(&text::read(path)?, &origin)?, schema)
            .map_err(|error| error.during(origin))
    }

    /// `-t a,b` gives each stack once for each. With no spec there is nothing to deploy, whatever it says.
    fn methods(&self) -> Vec<Option<&str>> {
        let named = self.spec.as_ref().and(self.method.as_ref());
        named.map_or(vec![None], |names| names.split(',').map(|name| Some(name.trim())).collect())
    }

    fn flag_layer(&self, method: Option<&str>) -> Value {
        json!({
            "namespace": { "name": self.namespace },
            "method": method,
            "endpointUrl": self.endpoint,
            "model": {
                "name": self.model,
                "huggingfaceId": self.model,
                "path": self.model.as_ref().map(|model| format!("models/{model}")),
            },
            "harness": { "name": self.harness, "profile": self.workload },
        })
    }

    /// A name that matches no stack would otherwise be dropped without a word.
    fn check_stack_names(&self, layout: &Layout, assignments: &[Assignment]) -> Result<()> {
        let names = || layout.stacks.iter().map(|(name, _)| name);
        let unknown = self.stacks.iter().find(|wanted| !names().any(|name| name == *wanted));
        let unmatched =
            assignments.iter().find(|assignment| !names().any(|name| assignment.applies_to(name)));
        match unknown.or(unmatched.and_then(|assignment| assignment.scope.as_ref())) {
            Some(name) => Err(Error::input(format!("the spec has no stack `{name}`")).suggest(name, names())),
            None => Ok(()),
        }
    }
}
