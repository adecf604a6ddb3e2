//! Applying, reading and deleting Kubernetes objects.

use std::time::Duration;

use rhai::Map;
use serde_json::{Value, json};

use super::cluster::ClusterHandle;
use crate::cluster::Cluster;
use crate::cluster::fields::Fields;
use crate::cluster::kinds::Target;
use crate::cluster::objects::Query;
use crate::cluster::patch::PatchType;
use crate::cluster::stack::{ApplyOptions, Identity};
use crate::cluster::{manifest, sealing};
use crate::error::Result;
use crate::progress;
use crate::script::primitive::{Api, Call, Outcome};
use crate::script::value::IntoScript;

pub const DELETE_TIMEOUT: (&str, &str) = ("timeout", "How long things may take to go. Default: 5m.");

pub fn delete_timeout(call: &Call) -> Result<Duration> {
    Ok(call.option("timeout")?.unwrap_or(Duration::from_secs(300)))
}

/// Connects, resolves `kind/name` and waits for `work` on it.
pub fn on_target<T>(
    call: &Call,
    k: &ClusterHandle,
    target: &str,
    work: impl AsyncFnOnce(&Cluster, &Target) -> Result<T>,
) -> Outcome<T> {
    Ok(call.block_on(async {
        let cluster = k.connected().await?;
        work(&cluster, &cluster.target(target).await?).await
    })?)
}

pub fn declare(api: &mut Api) {
    api.topic("Objects");

    api.declare(
        "k.apply(manifest)",
        "Applies a map, an array or YAML text on the server side, refusing unknown fields. Returns the object, or an array for an array or several documents.",
    )
    .option("keep", "On a stack handle: this claim outlives teardown, unless that is deep.")
    .option("share", "On a stack handle: other stacks may use it too, and it goes with the last.")
    .option("server_dry_run", "Have the server check it, admission included, and store nothing.")
    .example(r#"cluster().apply(#{ apiVersion: "v1", kind: "ConfigMap", metadata: #{ name: "demo" } })"#)
    .bind(apply);

    api.declare("k.get(target)", "Reads the object `kind/name`, or throws `not_found`.")
        .example(r#"cluster().get("deploy/web").spec.replicas"#)
        .bind(|call: &Call, k: ClusterHandle, target: String| {
            on_target(call, &k, &target, async |cluster, target| cluster.get(target).await)
        });

    api.declare("k.find(target)", "Like `get`, but gives `()` if the object does not exist.")
        .example(r#"cluster().find("secret/hf-token") != ()"#)
        .bind(|call: &Call, k: ClusterHandle, target: String| {
            on_target(call, &k, &target, async |cluster, target| cluster.find(target).await)
        });

    api.declare(
        "k.secret(name)",
        "A Secret's values by key, each as a secret, or `()` if it does not exist.",
    )
    .example(r#"cluster().secret("hf-token")?.keys()"#)
    .bind(|call: &Call, k: ClusterHandle, name: String| {
        let target = format!("secret/{name}");
        let found = on_target(call, &k, &target, async |cluster, target| cluster.find(target).await)?;
        Ok(found.map(|secret| {
            manifest::secret_values(&secret)
                .map(|(key, value)| (key.into(), value.into_script()))
                .collect::<Map>()
        }))
    });

    api.declare("k.get_raw(path)", "Reads JSON from any path of the API server.")
        .example(r#"cluster().get_raw("/version").gitVersion"#)
        .bind(|call: &Call, k: ClusterHandle, path: String| {
            Ok(call.block_on(async { k.connected().await?.get_raw(&path).await })?)
        });

    api.declare("k.list(kind)", "Every object of a kind in the namespace.")
        .example(r#"cluster().list("pods").len()"#)
        .bind(|call: &Call, k: ClusterHandle, kind: String| list(call, k, &kind, |query| query));

    api.declare("k.list(kind, selector)", "The objects of a kind whose labels match.")
        .option("fields", "A field selector, as in `status.phase=Running`.")
        .option("all_namespaces", "Look in the whole cluster.")
        .example(r#"cluster().list("pods", "app=web")"#)
        .bind(|call: &Call, k: ClusterHandle, kind: String, selector: String| {
            let fields: String = call.option("fields")?.unwrap_or_default();
            let scope =
                if call.option("all_namespaces")? == Some(true) { Query::everywhere } else { |query| query };
            list(call, k, &kind, |query| scope(query.labels(&selector).fields(&fields)))
        });

    api.declare(
        "k.patch(target, changes)",
        "Merges a map into an object as `kubectl patch` does, and returns it. `()` removes a key.",
    )
    .option("type", "`strategic`, the default, merges lists such as `containers` by name; `merge` replaces lists; `json` takes a list of operations.")
    .example(r#"cluster().patch("deploy/web", #{ spec: #{ replicas: 2 } })"#)
    .bind(|call: &Call, k: ClusterHandle, target: String, changes: Value| {
        let kind = call.option::<String>("type")?.map_or(Ok(PatchType::Strategic), |name| PatchType::named(&name))?;
        if call.dry_run(format_args!("patch {target}")) {
            return Ok(json!({}));
        }
        on_target(call, &k, &target, async |cluster, target| match k.binding {
            Some(_) => k.stack().await?.patch_as(kind, target, &changes).await,
            None => cluster.patch_as(kind, target, &changes).await,
        })
    });

    api.declare(
        "k.delete(target)",
        "Deletes an object, if it exists, and waits until it and its pods are gone. A stack handle deletes only the stack's own.",
    )
    .options(&[DELETE_TIMEOUT])
    .option("wait", "On a stack handle, false returns at once. The stack's teardown, or else the end of the script, waits.")
    .example(r#"cluster().delete("configmap/old")"#)
    .bind(|call: &Call, k: ClusterHandle, target: String| {
        let (timeout, waits) = (delete_timeout(call)?, call.option("wait")?.unwrap_or(true));
        if call.dry_run(format_args!("delete {target}")) {
            return Ok(());
        }
        on_target(call, &k, &target, async |cluster, target| match k.binding {
            _ if !waits => k.stack().await?.delete_later(target).await,
            Some(_) => k.stack().await?.delete(target, timeout).await,
            None => cluster.delete(target, timeout).await,
        })
    });

    api.declare("status_column(object)", "What kubectl shows under STATUS, or `()`.")
        .internal()
        .bind(|_: &Call, object: Value| Ok(crate::cluster::columns::status(&object)));

    api.declare("held_gpus(pod)", "The GPUs that a pod holds on its node, of any vendor.")
        .internal()
        .bind(|_: &Call, pod: Value| Ok(crate::cluster::stack::gpus(&pod)));

    api.declare("k.stop_pod(name)", "Deletes a pod, whoever made it, and returns at once.")
        .option("grace", "The seconds that it has to end by itself. Default: the pod's own.")
        .example(r#"cluster().stop_pod("web-0", #{ grace: 1 })"#)
        .bind(|call: &Call, k: ClusterHandle, name: String| {
            let (target, grace) = (format!("pod/{name}"), call.option::<usize>("grace")?);
            if call.dry_run(format_args!("delete {target}")) {
                return Ok(());
            }
            on_target(call, &k, &target, async |cluster, target| cluster.stop_pod(target, grace).await)
        });

    api.declare(
        "k.serves(kind)",
        "Whether the cluster has that kind, such as `gateways.gateway.networking.k8s.io`.",
    )
    .example(r#"cluster().serves("deployments.apps")"#)
    .bind(|call: &Call, k: ClusterHandle, kind: String| {
        Ok(call.block_on(async { k.connected().await?.serves(&kind).await })?)
    });

    api.declare("k.events(target)", "The events about an object, oldest first.")
        .example(r#"cluster().events("deploy/web").map(|event| event.message)"#)
        .bind(|call: &Call, k: ClusterHandle, target: String| {
            on_target(call, &k, &target, async |cluster, target| cluster.events(target).await)
        });
}

fn list(
    call: &Call,
    k: ClusterHandle,
    kind: &str,
    narrow: impl FnOnce(Query) -> Query,
) -> Outcome<Vec<Value>> {
    Ok(call.block_on(async {
        let cluster = k.connected().await?;
        cluster.list(&narrow(cluster.query(kind).await?)).await
    })?)
}

fn apply(call: &Call, k: ClusterHandle, manifest: Value) -> Outcome<Value> {
    let flag = |name| call.option(name).map(|given| given.unwrap_or(false));
    let (options, server_dry_run) =
        (ApplyOptions { keep: flag("keep")?, share: flag("share")? }, flag("server_dry_run")?);
    if options.keep || options.share {
        k.bound().map_err(|error| error.during("`keep` and `share` need a stack"))?;
    }
    let wants_array = manifest.is_array();
    let mut objects = manifest::objects(manifest)?;
    for object in &mut objects {
        *object = if call.host.flags.dry_run {
            let planned = plan(&k, object.take(), options)?;
            if !server_dry_run {
                progress::data(manifest::masked_document(&planned)?);
            }
            planned
        } else {
            call.block_on(send(&k, object, options, server_dry_run))?
        };
    }
    Ok(if wants_array || objects.len() != 1 { objects.into() } else { objects.remove(0) })
}

async fn send(
    k: &ClusterHandle,
    object: &mut Value,
    options: ApplyOptions,
    server_dry_run: bool,
) -> Result<Value> {
    let cluster = k.connected().await?;
    cluster.forget_origin(object).await?;
    if k.binding.is_some() {
        return k.stack().await?.apply(object, options, server_dry_run).await;
    }
    cluster.apply(&cluster.target_of(object).await?, object, server_dry_run).await
}

/// The object as it would be sent, as far as that can be known without a cluster.
fn plan(k: &ClusterHandle, mut object: Value, options: ApplyOptions) -> Result<Value> {
    if object["kind"] == "Namespace" {
        return Ok(object);
    }
    if let Some(home) = k.named_namespace.as_deref().filter(|_| object.text("/metadata/namespace").is_empty())
    {
        object["metadata"]["namespace"] = home.into();
    }
    if let Some(binding) = &k.binding {
        sealing::seal_object(&mut object)?;
        let namespace = object.text("/metadata/namespace").to_string();
        let home = k.named_namespace.clone().unwrap_or_else(|| namespace.clone());
        Identity { id: binding.id.clone(), namespace: home }.mark(&mut object, &namespace, options)?;
    }
    Ok(object)
}
