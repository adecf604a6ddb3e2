//! Containers' logs.

use std::path::PathBuf;

use futures::{StreamExt, TryStreamExt, stream};
use rhai::{FnPtr, Map};

use super::cluster::ClusterHandle;
use super::pod::{CONTAINER, PodHandle};
use crate::cluster::pod::Pod;
use crate::cluster::pod::logs::LogOptions;
use crate::error::Result;
use crate::script::primitive::{Api, Call, Outcome};
use crate::script::value::Handle;

const AT_ONCE: usize = 8;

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

    api.declare("pod.save_logs(path)", "Streams the log to a file, making its folders, with secrets masked.")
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
        "Calls the closure once with each line, from the first, until the container ends or the closure \
         returns false. A lost connection is resumed.",
    )
    .option("timeout", "How long to follow before throwing. Default: no limit.")
    .example(r#"cluster().pod("cli").follow_logs(|line| print(line), #{ timeout: "10m" })"#)
    .bind(follow);

    api.declare("k.logs(selector)", "A map from the name of each pod with these labels to its log.")
        .options(OPTIONS)
        .options(&[CONTAINER])
        .example(r#"cluster().logs("app=web", #{ tail: 20 })"#)
        .bind(by_selector);
}

fn options(call: &Call) -> Result<LogOptions> {
    Ok(LogOptions {
        previous: call.option("previous")?.unwrap_or_default(),
        tail: call.option::<usize>("tail")?.map(|lines| lines as i64),
        timestamps: call.option("timestamps")?.unwrap_or_default(),
    })
}

fn follow(call: &Call, pod: PodHandle, closure: FnPtr) -> Outcome<()> {
    let timeout = call.option("timeout")?;
    if call.dry_run(format_args!("follow the log of {}", pod.describe())) {
        return Ok(());
    }
    let mut follow = pod.connected(call)?.follow_logs(timeout);
    while let Some(lines) = call.block_on(follow.next())? {
        for line in lines {
            if call.invoke(&closure, (line,))?.as_bool() == Ok(false) {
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
