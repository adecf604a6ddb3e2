//! Charts: rendered here, or installed as part of a stack.

use std::time::Duration;

use serde_json::{Value, json};

use super::cluster::ClusterHandle;
use crate::cluster::helm::{self, Chart, Rendering};
use crate::error::Result;
use crate::script::primitive::{Api, Call};

const TIMEOUT: Duration = Duration::from_secs(300);
const CHART: [(&str, &str); 4] = [
    ("repo", "The URL of the repository that has a chart of this name."),
    ("version", "The chart's version. Default: the newest."),
    ("values", "A map. It reaches helm on standard input, so it may hold secrets."),
    ("timeout", "How long helm may take. Default: 5m."),
];

pub fn declare(api: &mut Api) {
    api.topic("Helm");

    api.declare("helm_version()", "The version of the `helm` on the PATH, such as `v4.2.0`, or `()`.")
        .example(r#"helm_version() ?? "no helm""#)
        .bind(|call: &Call| Ok(call.block_on(helm::version())?));

    api.declare(
        "helm_template(release, chart)",
        "The objects that a chart makes, as an array, with no cluster asked. `chart` is a name in `repo`, an `oci://` reference or a path.",
    )
    .options(&CHART)
    .option("namespace", "The release's namespace. Default: that of `-p`, else `default`.")
    .option("crds", "Include those in the chart's `crds` folder. Default: false.")
    .option("api_versions", "What the chart is told that the cluster serves, beside what helm knows.")
    .option("kube_version", "The version of Kubernetes that the chart is told. Default: helm's own.")
    .example(r#"helm_template("web", "./chart", #{ values: #{ replicas: 2 } })"#)
    .bind(|call: &Call, release: String, reference: String| {
        let chart = chart(call, release, reference)?;
        let namespace = text(call, "namespace")?.or_else(|| call.host.flags.namespace.clone());
        let rendering = Rendering {
            crds: call.option("crds")?.unwrap_or(false),
            api_versions: call.option("api_versions")?.unwrap_or_default(),
            kube_version: text(call, "kube_version")?,
        };
        Ok(Value::from(call.block_on(chart.render(namespace.as_deref().unwrap_or("default"), &rendering))?))
    });

    api.declare(
        "k.helm(release, chart)",
        "Installs a release of the handle's stack, or upgrades it to exactly these values, and does not \
         wait for its pods. A release that failed or is half done is removed, but for its claims, and \
         installed afresh. Throws `conflict` if the release is somebody else's. It needs Helm 3.13 or \
         later.\n\n\
         Helm gets a temporary kubeconfig with only llmd's own server and identity. `HELM_KUBE*`, \
         `HELM_NAMESPACE`, `HELM_DRIVER*` and `HELM_DEBUG` are withheld, while repository and registry \
         logins still count. Helm ends when llmd does, even by `kill -9`.\n\n\
         The release is recorded as `release/NAME`. Teardown needs no helm: it deletes the objects of \
         every revision, waits for their pods, and deletes helm's Secrets last. Delete hooks are not \
         run. Claims stay until a deep teardown. Namespaces, CRDs and objects marked \
         `helm.sh/resource-policy: keep` always stay.",
    )
    .options(&CHART)
    .option("share", "Let other stacks use it. One that is already there is used if its values and any pinned \
         version are the same. It goes with the last stack. Default: false.")
    .example(r#"cluster(#{ name: "demo", method: "standalone" }).helm("web", "./chart", #{ values: #{ replicas: 2 } })"#)
    .bind(|call: &Call, k: ClusterHandle, release: String, reference: String| {
        k.bound()?;
        let (chart, share) = (chart(call, release, reference)?, call.option("share")?.unwrap_or(false));
        if call.dry_run(format_args!("install release {} of the chart {}", chart.release, chart.reference)) {
            return Ok(());
        }
        Ok(call.block_on(async { k.stack().await?.install(chart, share).await })?)
    });
}

fn chart(call: &Call, release: String, reference: String) -> Result<Chart> {
    let chart = Chart {
        release,
        reference,
        repo: text(call, "repo")?,
        version: text(call, "version")?,
        values: call.option("values")?.unwrap_or_else(|| json!({})),
        timeout: call.option("timeout")?.unwrap_or(TIMEOUT),
    };
    chart.check().map(|()| chart)
}

/// Empty text counts as not given, since that is how a spec leaves a key open.
fn text(call: &Call, option: &str) -> Result<Option<String>> {
    Ok(call.option::<String>(option)?.filter(|text| !text.is_empty()))
}
