//! Containers' logs.

use std::collections::BTreeMap;
use std::path::PathBuf;

use futures::{StreamExt, TryStreamExt, stream};
use rhai::{Dynamic, FnPtr, Map};
use serde_json::Value;

use super::cluster::ClusterHandle;
use super::pod::{CONTAINER, PodHandle};
use crate::cluster::pod::Pod;
use crate::cluster::pod::logs::LogOptions;
use crate::error::{Context, Error, Kind, Result};
use crate::script::primitive::{Api, Call, Outcome};
use crate::script::value::Handle;

const AT_ONCE: usize = 8;

const FOLLOW_TIMEOUT: (&str, &str) = ("timeout", "How long to follow before throwing. Default: no limit.");

const OPTIONS: &[(&str, &str)] = &[
    ("previous", "With true, the log of the container's run before this one."),
    ("tail", "Only this many lines from the end."),
    ("timestamps", "With true, each line starts with its time."),
];

pub fn declare(api: &mut Api) {
    api.topic("Pods");

    api.declare("pod.logs()", "The container's log, up to 64 MiB. Throws `not_found` if it has none.")
        .options(OPTIONS)
        .example(r#"cluster().pod("cli").logs(#{ tail: 20 })"#)
        .bind(|call: &Call, pod: PodHandle| Ok(call.block_on(pod.connected(call)?.logs(options(call)?))?));

    api.declare(
        "pod.save_logs(path)",
        "Streams the log to a file, whole or not at all, making its folders, with secrets masked.",
    )
    .options(OPTIONS)
    .example(r#"cluster().pod("cli").save_logs("logs/cli.log")"#)
    .bind(|call: &Call, pod: PodHandle, path: PathBuf| {
        let options = options(call)?;
        if !call.dry_run(format_args!("save the log of {} as {}", pod.describe(), path.display())) {
            call.block_on(pod.connected(call)?.save_logs(&path, options))?;
        }
        Ok(())
    });

    api.declare(
        "pod.follow_logs(closure)",
        "Waits for the container to start, and calls the closure once with each line, from the first, \
         until the container ends or the closure returns false. It reconnects after a lost connection \
         or 20 s of silence. Lines that the kubelet rotates away meanwhile are lost.",
    )
    .options(&[FOLLOW_TIMEOUT])
    .example(
        r#"cluster().pod("cli").follow_logs(|line| { print(line); line != "ready" }, #{ timeout: "1m" })"#,
    )
    .bind(follow);

    api.declare(
        "k.keep_logs(groups, folder)",
        "Writes the logs of a stack's own pods to `ROLE-POD-CONTAINER.log` as they come, up to 1 GiB each, with gaps marked. \
         Each group has a `role` and a `selector`. Other arguments first bring the earlier logs up to date and stop them; `[]` only does that.",
    )
    .internal()
    .bind(keep);

    api.declare("k.logs(selector)", "A map from the name of each pod with these labels to its log.")
        .options(OPTIONS)
        .options(&[CONTAINER])
        .example(r#"cluster().logs("app=web", #{ tail: 20 })"#)
        .bind(by_selector);

    api.declare(
        "k.follow_logs(selector, closure)",
        "Like `pod.follow_logs`, for all the pods that have these labels now. The closure gets a pod's name and a line.",
    )
    .options(&[FOLLOW_TIMEOUT, CONTAINER])
    .example(r#"cluster().follow_logs("job-name=load", |pod, line| print(`${pod}: ${line}`))"#)
    .bind(follow_by_selector);
}

fn keep(call: &Call, k: ClusterHandle, groups: Value, folder: PathBuf) -> Outcome<()> {
    let (binding, groups): (_, Vec<_>) =
        (k.bound()?, serde_json::from_value(groups).context(Kind::Input, "groups")?);
    if call.host.flags.dry_run {
        return Ok(());
    }
    Ok(call.block_on(async {
        let mut keeper = binding.logs.lock().await;
        if let Some(earlier) = keeper.take_if(|keeper| keeper.groups != groups || keeper.folder != folder) {
            earlier.finish().await;
        }
        if keeper.is_none() && !groups.is_empty() {
            *keeper = Some(k.stack().await?.keep_logs(groups, folder).await?);
        }
        Ok(())
    })?)
}

fn options(call: &Call) -> Result<LogOptions> {
    Ok(LogOptions {
        previous: call.option("previous")?.unwrap_or_default(),
        tail: call.option::<usize>("tail")?.map(|lines| lines as i64),
        timestamps: call.option("timestamps")?.unwrap_or_default(),
    })
}

fn follow(call: &Call, pod: PodHandle, closure: FnPtr) -> Outcome<()> {
    if call.dry_run(format_args!("follow the log of {}", pod.describe())) {
        return Ok(());
    }
    follow_all(call, [(String::new(), pod.connected(call)?.clone())].into(), |_, line| {
        call.invoke(&closure, (line,))
    })
}

fn follow_by_selector(call: &Call, k: ClusterHandle, selector: String, closure: FnPtr) -> Outcome<()> {
    if call.dry_run(format_args!("follow the logs of pods with {selector}")) {
        return Ok(());
    }
    let cluster = call.block_on(k.connected())?;
    let pods = call.block_on(Pod::matching(&cluster, &selector, call.option("container")?))?;
    if pods.is_empty() {
        return Err(Error::new(Kind::NotFound, format!("no pod has the labels {selector}")).into());
    }
    follow_all(call, pods, |name, line| call.invoke(&closure, (name.to_owned(), line)))
}

fn follow_all(
    call: &Call,
    pods: BTreeMap<String, Pod>,
    take: impl Fn(&str, String) -> Outcome<Dynamic>,
) -> Outcome<()> {
    let timeout = call.option("timeout")?;
    let mut batches = stream::select_all(pods.iter().map(|(name, pod)| {
        Box::pin(stream::try_unfold(pod.follow_logs(timeout), move |mut follow| async move {
            Ok(follow.next().await?.map(|lines| ((name, lines), follow)))
        }))
    }));
    while let Some((name, lines)) = call.block_on(batches.try_next())? {
        for line in lines {
            if take(name, line)?.as_bool() == Ok(false) {
                return Ok(());
            }
        }
    }
    Ok(())
}

fn by_selector(call: &Call, k: ClusterHandle, selector: String) -> Outcome<Map> {
    let (options, container) = (options(call)?, call.option("container")?);
    let cluster = call.block_on(k.connected())?;
    let pods = call.block_on(Pod::matching(&cluster, &selector, container))?;
    let read = async |(name, pod): (String, Pod)| Ok((name.into(), pod.logs(options).await?.into()));
    Ok(call.block_on(stream::iter(pods).map(read).buffered(AT_ONCE).try_collect())?)
}
