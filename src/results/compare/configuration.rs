//! What differs in how two runs were set up, of what can move a figure.

use serde_json::{Value, json};

use super::run::Run;
use super::setting::{Setting, between};
use super::{deployment, spec};
use crate::error::Result;

const OF_A_CLUSTER: [&str; 4] = ["cluster.server", "cluster.platform", "cluster.version", "host.llmd"];
const OF_A_HOST: [&str; 6] =
    ["host.hostname", "host.arch", "host.cpus", "host.os", "host.kernel", "host.llmd"];

pub fn differences(a: &Run, b: &Run) -> Result<Vec<Setting>> {
    let mut all = deployment::differences(&a.deployment, &b.deployment);
    all.extend(between(&measured(a), &measured(b)));
    all.extend(spec::differences(a, b)?.into_iter().map(|setting| setting.under("spec")));
    if !a.platform.is_null() && !b.platform.is_null() {
        // The machine that only gave a cluster its orders has no part in the figures.
        let on_cluster = [a, b].iter().any(|run| !run.platform["cluster"].is_null());
        let keys = if on_cluster { &OF_A_CLUSTER[..] } else { &OF_A_HOST };
        let platform = between(&a.platform, &b.platform).into_iter().filter(|setting| setting.is_among(keys));
        all.extend(platform.map(|setting| setting.under("platform")));
    }
    Ok(all)
}

fn measured(Run { summary, .. }: &Run) -> Value {
    json!({
        "harness": summary.harness,
        "harness_version": summary.harness_version,
        "simulated": summary.simulated,
        "gpus": summary.gpus,
        "shards": summary.shards,
    })
}
