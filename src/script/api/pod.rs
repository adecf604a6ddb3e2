//! The pod handle, and commands in it.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use rhai::{Dynamic, FnPtr, Map};
use tokio::task::JoinSet;

use super::cluster::ClusterHandle;
use crate::cluster::pod::Pod;
use crate::cluster::pod::exec::{ExecOptions, Step};
use crate::error::{Error, Result};
use crate::script::primitive::{Api, Call, Outcome};
use crate::script::value::{FromScript, Handle, Word};
use crate::secret::Secret;

/// Needs no cluster until it is used, so a dry run can hold one.
#[derive(Clone)]
pub struct PodHandle {
    k: ClusterHandle,
    name: String,
    container: Option<String>,
    pod: Arc<OnceLock<Pod>>,
}

impl Handle for PodHandle {
    const NAME: &'static str = "Pod";

    fn describe(&self) -> String {
        format!("pod/{}", self.name)
    }
}

impl PodHandle {
    pub fn connected(&self, call: &Call) -> Result<&Pod> {
        let cluster = call.block_on(self.k.connected())?;
        Ok(self.pod.get_or_init(|| Pod::new(&cluster, &self.name, self.container.clone())))
    }
}

pub const CONTAINER: (&str, &str) =
    ("container", "Which container. Default: the one that kubectl would pick.");

pub fn declare(api: &mut Api) {
    api.topic("Pods");
    api.handle::<PodHandle>();

    api.declare(
        "k.pod(name)",
        "A handle on one container of a pod, for commands, files and logs. The built-in `edit` role in \
         the namespace is enough for all of them.",
    )
    .options(&[CONTAINER])
    .example(r#"cluster().pod("cli", #{ container: "main" })"#)
    .bind(|call: &Call, k: ClusterHandle, name: String| {
        let name = name.strip_prefix("pod/").or(name.strip_prefix("pods/")).unwrap_or(&name).into();
        Ok(PodHandle { k, name, container: call.option("container")?, pod: Arc::default() })
    });

    api.declare("pod.name", "The pod's name.")
        .example(r#"cluster().pod("cli").name"#)
        .bind(|_: &Call, pod: PodHandle| Ok(pod.name));

    api.declare(
        "pod.exec(argv)",
        "Runs a command once, with no shell, and returns `code`, `stdout` and `stderr`. Throws `failed` \
         if it exits non-zero or cannot start. Throws `unreachable` if the connection is lost before \
         the exit status; the command may have run, so it is not started again.\n\n\
         A time-out or an interrupt ends the connection but not the command, so long work belongs in a \
         Job. More than 64 MiB on an output is an error, unless it goes to a file or to `on_line`; the \
         result then holds only its last 1 to 2 MiB. A quiet connection is pinged every 5 s and counts \
         as lost after 45 s with no answer, except with more than 16 KiB of `stdin`.",
    )
    .option("timeout", "How long to wait. The command itself is not stopped. Default: no limit.")
    .option("check", "With false, a non-zero exit is returned and not thrown.")
    .option(
        "stdin",
        "Text or a secret for standard input. A secret is refused as an argument, since API servers log \
         those. If the image lacks `sh`, `head` or `cat`, the input needs exec protocol v5, on which \
         Kubernetes 1.34 can report a lost connection to the node as exit code 0.",
    )
    .option("stdout_file", "Streams standard output to this file, with secrets masked.")
    .option("stderr_file", "The same for standard error.")
    .option("on_line", "A closure to call with each line of either output as it comes.")
    .example(r#"cluster().pod("cli").exec(["ls", "/work"], #{ timeout: "10m" }).stdout"#)
    .bind(exec);

    api.declare(
        "pod.with_heartbeat(argv, every, body)",
        "Calls `body` and returns its value, while a command is run in the pod again and again. By its absence \
         the pod can tell that llmd has died.",
    )
    .internal()
    .bind(with_heartbeat);
}

fn with_heartbeat(
    call: &Call,
    pod: PodHandle,
    argv: Vec<Argument>,
    every: Duration,
    body: FnPtr,
) -> Outcome<Dynamic> {
    let mut heartbeat = JoinSet::new();
    if !call.host.flags.dry_run {
        let argv = argv.into_iter().map(|argument| argument.0).collect();
        heartbeat.spawn_on(pod.connected(call)?.clone().repeat(argv, every), &call.host.runtime);
    }
    call.invoke(&body, ())
}

fn exec(call: &Call, pod: PodHandle, argv: Vec<Argument>) -> Outcome<Map> {
    let argv: Vec<String> = argv.into_iter().map(|argument| argument.0).collect();
    let on_line: Option<FnPtr> = call.option("on_line")?;
    let check = call.option("check")?.unwrap_or(true);
    let options = ExecOptions {
        timeout: call.option("timeout")?,
        stdin: call.option::<Word>("stdin")?.map(|text| text.0.into()),
        stdout_file: call.option("stdout_file")?,
        stderr_file: call.option("stderr_file")?,
        lines: on_line.is_some(),
    };
    if call.dry_run(format_args!("run {argv:?} in {}", pod.describe())) {
        return Ok(result(0, String::new(), String::new()));
    }
    let mut exec = call.block_on(pod.connected(call)?.start(&argv, options))?;
    loop {
        match call.block_on(exec.advance())? {
            Step::Lines(lines) => {
                let Some(on_line) = &on_line else { continue };
                lines.into_iter().try_for_each(|line| call.invoke(on_line, (line,)).map(drop))?;
            }
            Step::Exited(output) => {
                let output = if check { output.check()? } else { output };
                return Ok(result(output.code, output.stdout, output.stderr));
            }
        }
    }
}

fn result(code: i32, stdout: String, stderr: String) -> Map {
    let code = i64::from(code).into();
    Map::from([("code".into(), code), ("stdout".into(), stdout.into()), ("stderr".into(), stderr.into())])
}

struct Argument(String);

impl FromScript for Argument {
    fn from_script(value: Dynamic) -> Result<Self> {
        if value.is::<Secret>() {
            return Err(Error::input("a secret cannot be an argument, since the cluster logs arguments")
                .hint("pass it as `stdin`"));
        }
        Word::from_script(value).map(|word| Self(word.0))
    }
}
