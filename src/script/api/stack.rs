//! Cluster handles bound to a stack: its record and its teardown.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fs;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::future::try_join_all;
use serde_json::Value;
use tokio::sync::OnceCell;

use super::cluster::{ClusterHandle, Link};
use super::objects::{DELETE_TIMEOUT, delete_timeout};
use crate::cluster::fields::Fields;
use crate::cluster::stack::{
    self, Inventory, LogKeeper, Origin, Requester, Stack, TeardownOptions, stack_id,
};
use crate::error::{Error, Result};
use crate::script::primitive::{Api, Call, Outcome};
use crate::script::value::data;
use crate::sync::lock;

const LEAVE_UP_WITHIN: Duration = Duration::from_secs(20);
const LAST_DELETIONS_WITHIN: Duration = Duration::from_secs(60);
const DEEP: (&str, &str) = ("deep", "Also remove the stack's kept claims. Default: false.");

/// What all handles of one stack in this process share.
#[derive(Default)]
pub struct StackBinding {
    pub id: String,
    origin: Origin,
    any_owner: bool,
    stack: OnceCell<Stack>,
    opened: OnceCell<()>,
    pub logs: tokio::sync::Mutex<Option<LogKeeper>>,
    dry_run_facts: Mutex<HashMap<String, Value>>,
}

/// By namespace and stack id.
type StackBindings = Mutex<HashMap<(String, String), Arc<StackBinding>>>;

thread_local! {
    static CURRENT: RefCell<Option<ClusterHandle>> = const { RefCell::new(None) };
}

impl ClusterHandle {
    pub fn bound(&self) -> Result<&StackBinding> {
        self.binding.as_deref().ok_or_else(|| {
            Error::input("this handle is bound to no stack")
                .hint("get one with cluster(stack), not cluster()")
        })
    }

    pub async fn stack(&self) -> Result<&Stack> {
        let binding = self.bound()?;
        let open = async || {
            let requester = Requester { origin: binding.origin.clone(), any_owner: binding.any_owner };
            Stack::new(&self.connected().await?, &binding.id, requester).await
        };
        binding.stack.get_or_try_init(open).await
    }
}

pub fn declare(api: &mut Api) {
    api.topic("Stacks");

    api.declare(
        "cluster(stack)",
        "A handle whose `apply` labels and records objects as the stack's. It reads `namespace.name`, and `id` or else `name` and `method`. It throws `conflict` if another process is working on that stack, or somebody else made it.",
    )
    .example(r#"let k = cluster(#{ name: "demo", method: "standalone" });"#)
    .bind(bind_to_stack);

    api.declare("current_stack()", "The handle that `cluster(stack)` last gave on this thread, or `()`.")
        .internal()
        .bind(|_: &Call| Ok(CURRENT.with_borrow(Clone::clone)));

    api.declare(
        "stack_id(stack)",
        "The value of the stack's `llmd/stack` label: a DNS label of at most 40 characters.",
    )
    .example(r#"stack_id(#{ name: "demo", method: "standalone" })"#)
    .bind(|_: &Call, stack: Value| Ok(id_of(&stack)?));

    api.declare("k.stack_id", "The id of the stack that the handle is bound to.")
        .example(r#"cluster(#{ name: "demo", method: "standalone" }).stack_id"#)
        .bind(|_: &Call, k: ClusterHandle| Ok(k.bound()?.id.clone()));

    api.declare(
        "k.remember(key, value)",
        "Keeps up to 16 KiB in the stack's record until teardown. `()` forgets it.",
    )
    .example(r#"cluster(#{ name: "demo", method: "standalone" }).remember("port", 8000)"#)
    .bind(|call: &Call, k: ClusterHandle, key: String, value: Value| {
        if call.host.flags.dry_run {
            lock(&k.bound()?.dry_run_facts).insert(key, value);
            return Ok(());
        }
        Ok(call.block_on(async { k.stack().await?.remember(&key, value).await })?)
    });

    api.declare("k.recall(key)", "What this or an earlier process remembered, or `()`.")
        .example(r#"cluster(#{ name: "demo", method: "standalone" }).recall("port") ?? 8000"#)
        .bind(|call: &Call, k: ClusterHandle, key: String| {
            if call.host.flags.dry_run {
                return Ok(lock(&k.bound()?.dry_run_facts).get(&key).cloned());
            }
            Ok(call.block_on(async { k.stack().await?.recall(&key).await })?)
        });

    api.declare(
        "k.teardown()",
        "Deletes what the stack made, newest first, and waits until its pods are gone. Returns `deleted`, `kept` (claims) and `in_use` (left to other stacks), as arrays of `kind/name`.",
    )
    .options(&[DEEP, DELETE_TIMEOUT])
    .option("spare", "Objects, as `kind/name`, to leave in place and in the record.")
    .option("keep_record", "Keep what was remembered, for a later teardown that has more to do.")
    .example(r#"cluster(#{ name: "demo", method: "standalone" }).teardown(#{ deep: true }).deleted"#)
    .bind(|call: &Call, k: ClusterHandle| {
        let (deep, timeout) = (call.option("deep")?.unwrap_or(false), delete_timeout(call)?);
        if call.dry_run(format_args!("tear down stack {}", k.bound()?.id)) {
            return Ok(data(&Inventory::default())?);
        }
        let spare: Vec<String> = call.option("spare")?.unwrap_or_default();
        let keep_record = call.option("keep_record")?.unwrap_or(false);
        let inventory = call.block_on(async {
            let cluster = k.connected().await?;
            let spared = try_join_all(spare.iter().map(|target| cluster.target(target))).await?;
            k.stack().await?.teardown(TeardownOptions { deep, spared, keep_record }, timeout).await
        })?;
        Ok(data(&inventory)?)
    });

    api.declare(
        "k.own(pods)",
        "Those of the pods whose owners lead, by UID, to an object that the stack made. If none does, all but known copies of its objects. A handle that is bound to no stack goes by the one that `cluster(stack)` last gave.",
    )
    .example(r#"let k = cluster(#{ name: "demo", method: "standalone" }); k.own(k.list("pods"))"#)
    .bind(|call: &Call, k: ClusterHandle, pods: Vec<Value>| {
        if call.host.flags.dry_run {
            return Ok(pods);
        }
        let k = if k.binding.is_some() { k } else { CURRENT.with_borrow(Clone::clone).unwrap_or(k) };
        Ok(call.block_on(async { k.stack().await?.own(pods, false).await })?)
    });

    api.declare(
        "k.stacks()",
        "The namespace's stacks, each with `id`, `namespace`, `name`, `method`, `owner`, `from`, `spec`, `gpus`, `created`, `expires`, `expired`, `damaged` and the `facts` that it remembers.",
    )
    .option("all_namespaces", "Look wherever the user may.")
    .example("cluster().stacks().map(|stack| stack.id)")
    .bind(|call: &Call, k: ClusterHandle| {
        let everywhere = call.option("all_namespaces")?.unwrap_or(false);
        Ok(data(&call.block_on(async { stack::list(&k.connected().await?, everywhere).await })?)?)
    });

    api.declare("k.inventory()", "What `teardown` would return, with nothing changed.")
        .options(&[DEEP])
        .example(r#"cluster(#{ name: "demo", method: "standalone" }).inventory().kept"#)
        .bind(|call: &Call, k: ClusterHandle| {
            let deep = call.option("deep")?.unwrap_or(false);
            Ok(data(&call.block_on(async { k.stack().await?.inventory(deep).await })?)?)
        });
}

fn id_of(stack: &Value) -> Result<String> {
    if let Some(id) = stack["id"].as_str() {
        return Ok(id.into());
    }
    match (stack.text("/name"), stack.text("/method")) {
        ("", _) | (_, "") => Err(Error::input("a stack is a map with a `name` and a `method`")
            .hint("pass one of spec().stacks; for another kubeconfig or namespace, use connect(#{ ... })")),
        (name, method) => Ok(stack_id(name, method)),
    }
}

fn namespace_of(stack: &Value) -> Result<Option<String>> {
    match (&stack["namespace"], &stack["namespace"]["name"]) {
        (_, Value::String(name)) => Ok(Some(name.clone())),
        (Value::Null | Value::Object(_), Value::Null) => Ok(None),
        _ => Err(Error::input("a stack's `namespace.name` must be a string")),
    }
}

fn bind_to_stack(call: &Call, stack: Value) -> Outcome<ClusterHandle> {
    let id = id_of(&stack)?;
    let mut k = ClusterHandle::new(call, Link::of_flags(call), namespace_of(&stack)?)?;
    let key = (k.namespace(call)?, id.clone());
    let flags = &call.host.flags;
    let new_binding = || {
        let path =
            |spec: &String| fs::canonicalize(spec).map_or(spec.clone(), |path| path.display().to_string());
        let origin = Origin::here(stack.text("/name"), stack.text("/method"), flags.spec.as_ref().map(path));
        let binding =
            Arc::new(StackBinding { id, origin, any_owner: flags.id.is_some(), ..StackBinding::default() });
        call.host.at_exit(let_go(binding.clone(), flags.ttl.map(Duration::from_secs)));
        binding
    };
    k.binding =
        Some(lock(&call.host.state::<StackBindings>()).entry(key).or_insert_with(new_binding).clone());
    if !flags.dry_run {
        // Scripts ask for the handle dozens of times. Whoever comes later is found out by the first write.
        let open = async || {
            let stack = k.stack().await?;
            stack.open().await?;
            stack.learn_secrets().await;
            Ok(())
        };
        call.block_on(k.bound()?.opened.get_or_try_init(open))?;
    }
    CURRENT.set(Some(k.clone()));
    Ok(k)
}

/// A script that ends with no attempt at a teardown has left its stack up on purpose.
async fn let_go(binding: Arc<StackBinding>, ttl: Option<Duration>) {
    let Some(stack) = binding.stack.get() else { return };
    let finished =
        tokio::time::timeout(LAST_DELETIONS_WITHIN, stack.finish_deleting(LAST_DELETIONS_WITHIN)).await;
    if !matches!(finished, Ok(Ok(()))) {
        tracing::warn!(
            "not all that stack {} deleted has gone yet; its teardown will look again",
            binding.id
        );
    }
    let leave_up = async { if stack.is_attended().await { stack.leave_up(ttl).await } else { Ok(()) } };
    if !matches!(tokio::time::timeout(LEAVE_UP_WITHIN, leave_up).await, Ok(Ok(()))) {
        tracing::warn!("stack {} could not be marked as left up, so it may expire", binding.id);
    }
    stack.release().await;
}
