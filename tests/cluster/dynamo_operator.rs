//! A namespace with Dynamo's CRDs, watched by the stand-in operator of `dynamo_operator.rhai`.

use std::fs;
use std::ops::Deref;

use serde_json::json;

use crate::namespace::{Namespace, llmd_image, simulator_spec};
use crate::simulated::prepared;
use crate::support::Running;

pub struct Dynamo {
    operator: Option<Running>,
    namespace: Namespace,
}

impl Dynamo {
    /// Its `sim.yaml` is an aggregated v1alpha1 stack with no GPU.
    pub fn new() -> Self {
        let mut dynamo = Self::without_operator();
        dynamo.sandbox.write("operator.rhai", include_str!("dynamo_operator.rhai"));
        dynamo.operator = Some(dynamo.start(&["operator.rhai"]));
        dynamo
    }

    pub fn without_operator() -> Self {
        let namespace = prepared(Namespace::new());
        let image = llmd_image();
        let (repository, tag) = image.rsplit_once(':').unwrap();
        let spec = json!({
            "method": "dynamo",
            "model": { "name": "org/model" },
            "accelerator": { "count": 0 },
            "dynamo": { "apiVersion": "v1alpha1", "image": { "repository": repository, "tag": tag }, "operator": { "check": false } },
            "harness": simulator_spec()["harness"],
        });
        namespace.sandbox.write("sim.yaml", spec.to_string());
        crate::dynamo_crds::install(&namespace);
        Self { operator: None, namespace }
    }

    pub fn stop_operator(&mut self) {
        self.operator = None;
    }

    /// Dynamo's own objects, as `kind/name`.
    pub fn resources(&self) -> Vec<String> {
        self.kubectl(&["get", "dgd,dgdr", "--output=name"]).stdout.lines().map(String::from).collect()
    }
}

impl Deref for Dynamo {
    type Target = Namespace;

    fn deref(&self) -> &Namespace {
        &self.namespace
    }
}

impl Drop for Dynamo {
    /// With the operator gone, its finalizer would hold the namespace for good.
    fn drop(&mut self) {
        self.stop_operator();
        eprint!("{}", fs::read_to_string(self.sandbox.path("operator.log")).unwrap_or_default());
        for target in self.resources() {
            self.kubectl(&["patch", &target, "--type=merge", r#"--patch={"metadata":{"finalizers":null}}"#]);
        }
    }
}
