//! Waiting for objects and pods.

use std::time::Duration;

use futures::TryStreamExt;
use rhai::{Dynamic, FnPtr};
use serde_json::{Value, json};

use super::cluster::ClusterHandle;
use super::objects::on_target;
use crate::cluster::wait::pods;
use crate::error::Result;
use crate::script::primitive::{Api, Call, Outcome};
use crate::script::value::{FromScript, IntoScript, mismatch};

const TIMEOUT: (&str, &str) = ("timeout", "How long to wait. Default: 10m.");

fn timeout(call: &Call) -> Result<Duration> {
    Ok(call.option("timeout")?.unwrap_or(Duration::from_secs(600)))
}

pub fn declare(api: &mut Api) {
    api.topic("Waiting");

    api.declare(
        "k.wait_ready(target)",
        "Waits for a pod, a rollout, a claim, a Job's pods to run, or a Ready or Available condition, and returns the object. A doomed or refused pod ends the wait early.",
    )
    .options(&[TIMEOUT])
    .example(r#"cluster().wait_ready("deploy/web", #{ timeout: "2m" })"#)
    .bind(|call: &Call, k: ClusterHandle, target: String| {
        let timeout = timeout(call)?;
        if call.host.flags.dry_run {
            return Ok(json!({}));
        }
        on_target(call, &k, &target, async |cluster, target| cluster.wait_ready(target, timeout).await)
    });

    api.declare(
        "k.why(target)",
        "Says at once whether a pod, workload, Service, claim or custom resource is ready, and if not, why: a sentence, and then log lines and events.",
    )
    .example(r#"print(cluster().why("deploy/web"))"#)
    .bind(|call: &Call, k: ClusterHandle, target: String| {
        on_target(call, &k, &target, async |cluster, target| cluster.why(target).await)
    });

    api.declare(
        "k.wait_scheduled(target)",
        "Like `wait_ready`, but only until a workload's pods are admitted and have nodes.",
    )
    .options(&[TIMEOUT])
    .example(r#"cluster().wait_scheduled("deploy/web")"#)
    .bind(|call: &Call, k: ClusterHandle, target: String| {
        let timeout = timeout(call)?;
        if call.host.flags.dry_run {
            return Ok(json!({}));
        }
        on_target(call, &k, &target, async |cluster, target| cluster.wait_scheduled(target, timeout).await)
    });

    api.declare("k.wait_pods(selector)", "Waits for matching pods to be ready, and returns them by name.")
        .option("count", "How many must be ready. Default: all that exist, and at least one.")
        .options(&[TIMEOUT])
        .example(r#"cluster().wait_pods("app=web", #{ count: 2 })"#)
        .bind(|call: &Call, k: ClusterHandle, selector: String| {
            let (count, timeout) = (call.option("count")?, timeout(call)?);
            if call.host.flags.dry_run {
                return Ok(Vec::new());
            }
            Ok(call.block_on(async { k.connected().await?.wait_pods(&selector, count, timeout).await })?)
        });

    api.declare(
        "k.wait_done(target)",
        "Waits for a Job or pod to succeed, and returns it. Throws if it fails or goes.",
    )
    .options(&[TIMEOUT])
    .example(r#"cluster().wait_done("job/load")"#)
    .bind(|call: &Call, k: ClusterHandle, target: String| {
        let timeout = timeout(call)?;
        if call.host.flags.dry_run {
            return Ok(json!({}));
        }
        on_target(call, &k, &target, async |cluster, target| cluster.wait_done(target, timeout).await)
    });

    api.declare("k.wait_gone(target)", "Waits until an object no longer exists.")
        .options(&[TIMEOUT])
        .example(r#"cluster().wait_gone("configmap/old")"#)
        .bind(|call: &Call, k: ClusterHandle, target: String| {
            let timeout = timeout(call)?;
            if call.host.flags.dry_run {
                return Ok(());
            }
            on_target(call, &k, &target, async |cluster, target| {
                cluster.wait_gone(target, None, timeout).await
            })
        });

    api.declare(
        "k.wait_for(target, until)",
        "Waits until a closure is true of the object, or a condition such as \"Ready\" or \"Ready=False\" holds, and returns the object.",
    )
    .option("pods", "A selector. A doomed pod among these ends the wait.")
    .option("must_exist", "With a closure: throw if the object is absent, and do not wait for it to appear.")
    .options(&[TIMEOUT])
    .example(r#"cluster().wait_for("deploy/web", |o| o.get("status")?.get("readyReplicas") == 2)"#)
    .bind(wait_for);

    api.declare(
        "k.watch(kind, selector, closure)",
        "Calls the closure with all the matching objects: now, and after each change, until it returns false.",
    )
    .example(r#"cluster().watch("pods", "app=web", |pods| pods.len() < 2)"#)
    .bind(|call: &Call, k: ClusterHandle, kind: String, selector: String, closure: FnPtr| {
        if call.host.flags.dry_run {
            return Ok(());
        }
        let cluster = call.block_on(k.connected())?;
        let mut versions = cluster.watch(call.block_on(cluster.query(&kind))?.labels(&selector));
        while let Some(objects) = call.block_on(versions.try_next())? {
            if call.invoke(&closure, (objects.into_script(),))?.as_bool() == Ok(false) {
                break;
            }
        }
        Ok(())
    });

    api.declare(
        "pod_problem(pod)",
        "Why a pod is not ready, as a sentence. `()` if it is ready or has succeeded.",
    )
    .internal()
    .bind(|_: &Call, pod: Value| Ok(pods::problem(&pod)));
}

enum Until {
    Condition(String),
    Closure(FnPtr),
}

impl FromScript for Until {
    fn from_script(value: Dynamic) -> Result<Self> {
        if value.is_string() {
            return String::from_script(value).map(Self::Condition);
        }
        value
            .try_cast_result()
            .map(Self::Closure)
            .map_err(|found| mismatch("a closure or a condition", &found))
    }
}

fn wait_for(call: &Call, k: ClusterHandle, target: String, until: Until) -> Outcome<Value> {
    let (pods, timeout) = (call.option::<String>("pods")?, timeout(call)?);
    if call.host.flags.dry_run {
        return Ok(json!({}));
    }
    let closure = match until {
        Until::Closure(closure) => closure,
        Until::Condition(name) => {
            return on_target(call, &k, &target, async |cluster, target| {
                cluster.wait_condition(target, &name, pods.as_deref(), timeout).await
            });
        }
    };
    let mut watcher = on_target(call, &k, &target, async |cluster, target| {
        cluster.watch_object(target, "to pass the script's test", pods.as_deref(), timeout).await
    })?;
    watcher.must_exist = call.option("must_exist")?.unwrap_or(false);
    loop {
        let object = call.block_on(watcher.next_version())?;
        let answer = Option::<bool>::from_script(call.invoke(&closure, (object.clone().into_script(),))?);
        if answer.map_err(|error| error.during("wait_for: the closure's answer"))? == Some(true) {
            return Ok(object);
        }
    }
}
