//! Stacks that go by themselves.

use std::time::Duration;

use super::cluster::ClusterHandle;
use crate::cluster::stack::Stack;
use crate::error::Result;
use crate::script::primitive::{Api, Call, Outcome};

pub fn declare(api: &mut Api) {
    api.topic("Stacks");

    api.declare(
        "k.keep_alive(grace)",
        "From now on the stack goes by itself, this long after the process has died or lost the cluster. A script that \
         ends with no attempt at a teardown leaves it up, for `--ttl` if that is given.",
    )
    .example(r#"let k = cluster(#{ name: "timed", method: "standalone" }); k.keep_alive("15m"); k.teardown()"#)
    .bind(|call: &Call, k: ClusterHandle, grace: Duration| on_stack(call, &k, async |stack| stack.keep_alive(grace).await));

    api.declare(
        "k.leave_up(ttl)",
        "The stack outlives this process: for this long or, with `()`, until an earlier time to live ends or it is torn down.",
    )
    .example(r#"cluster(#{ name: "demo", method: "standalone" }).leave_up(())"#)
    .bind(|call: &Call, k: ClusterHandle, ttl: Option<Duration>| {
        on_stack(call, &k, async |stack| stack.leave_up(ttl).await)
    });

    api.declare(
        "k.hold(duration)",
        "A load may run for this long, so the stack does not expire sooner, and its record stays. `()` says that the load is collected.",
    )
    .example(r#"cluster(#{ name: "demo", method: "standalone" }).hold(())"#)
    .bind(|call: &Call, k: ClusterHandle, load: Option<Duration>| on_stack(call, &k, async |stack| stack.hold(load).await));

    api.declare("k.exempt(target)", "One of the stack's objects does not go when the stack expires.")
        .example(r#"let k = cluster(#{ name: "exempt", method: "standalone" }); k.exempt("configmap/results"); k.teardown()"#)
        .bind(|call: &Call, k: ClusterHandle, target: String| {
            on_stack(call, &k, async |stack| stack.exempt(&k.connected().await?.target(&target).await?).await)
        });
}

fn on_stack(call: &Call, k: &ClusterHandle, work: impl AsyncFnOnce(&Stack) -> Result<()>) -> Outcome<()> {
    k.bound()?;
    if call.host.flags.dry_run {
        return Ok(());
    }
    Ok(call.block_on(async { work(k.stack().await?).await })?)
}
