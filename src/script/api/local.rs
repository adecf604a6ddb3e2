//! Servers on this machine.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::net::{Ipv4Addr, TcpListener};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use crate::error::{Context, Kind};
use crate::local::{Launch, Slot};
use crate::script::primitive::{Api, Call, Outcome};
use crate::script::value::{Handle, Word};
use crate::secret;
use crate::sync::lock;

#[derive(Clone)]
struct LocalServer(Arc<Slot>);

impl Handle for LocalServer {
    const NAME: &'static str = "LocalServer";

    fn describe(&self) -> String {
        format!("local server {}", self.0.name)
    }
}

#[derive(Default)]
struct Held(Mutex<BTreeMap<String, LocalServer>>);

/// Those that `free_port` has given out.
#[derive(Default)]
struct Ports(Mutex<Vec<u16>>);

pub fn declare(api: &mut Api) {
    api.topic("Local servers");
    api.handle::<LocalServer>();

    api.declare(
        "local_server(name)",
        "The place for a named server on this machine, running or not. Another llmd process is refused it until this one ends.",
    )
    .example(r#"local_server("demo").running"#)
    .bind(local_server);

    api.declare("server.start(command)", "Starts an argument list that runs until `stop`, even after llmd ends. A first word `llmd` is this program.")
        .option("env", "A map of extra environment variables.")
        .option("facts", "Any data, which `server.facts` gives back in any process.")
        .example(r#"let server = local_server("demo"); server.start(["sleep", 60]); server.stop()"#)
        .bind(start);

    api.declare(
        "server.stop()",
        "Ends the server and its children, by force after 10 s. Returns whether it was running.",
    )
    .example(r#"local_server("demo").stop()"#)
    .bind(|call: &Call, server: LocalServer| {
        Ok(!call.dry_run(format_args!("stop the {}", server.describe())) && call.block_on(server.0.stop())?)
    });

    api.declare("server.running", "Whether the server is alive.")
        .example(r#"local_server("demo").running"#)
        .bind(|_: &Call, server: LocalServer| Ok(server.0.is_running()));

    api.declare(
        "server.facts",
        "The `facts` it was started with, or `()` if it has not been started since its last `stop`.",
    )
    .example(r#"local_server("demo").facts"#)
    .bind(|_: &Call, server: LocalServer| Ok(server.0.facts()?));

    api.declare("server.save_log(path)", "Copies all that it has written to a file, with secrets masked.")
        .example(
            r#"let server = local_server("demo"); server.start(["echo", "hi"]); server.save_log("demo.log")"#,
        )
        .bind(|call: &Call, server: LocalServer, path: PathBuf| {
            if !call.dry_run(format_args!("write {}", path.display())) {
                open_log(&server)?;
                secret::copy_masked(&server.0.log_path(), &path)
                    .context(Kind::Failed, format_args!("cannot write {}", path.display()))?;
            }
            Ok(())
        });

    api.declare("server.log_tail(lines)", "The last lines that it has written, within its last 4 MiB.")
        .example(r#"let server = local_server("demo"); server.start(["echo", "hi"]); server.log_tail(5)"#)
        .bind(|_: &Call, server: LocalServer, count: usize| {
            let log = end_of(open_log(&server)?).context(Kind::Failed, "cannot read the server's log")?;
            let lines: Vec<&str> = log.lines().collect();
            Ok(lines[lines.len().saturating_sub(count)..].join("\n"))
        });

    api.declare(
        "local_commands()",
        "The argument list of each running server that this process has asked for, by its name. Each port from \
         `free_port` reads `{port}`.",
    )
    .internal()
    .bind(|call: &Call| {
        let held = call.host.state::<Held>();
        let mut commands = BTreeMap::new();
        for (name, server) in lock(&held.0).iter().filter(|(_, server)| server.0.is_running()) {
            commands.insert(name.clone(), server.0.shown_command()?);
        }
        Ok(serde_json::json!(commands))
    });

    api.declare("free_port()", "A TCP port that nothing listens on at loopback.")
        .example("free_port()")
        .bind(|call: &Call| {
            let address =
                TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).and_then(|listener| listener.local_addr());
            let port = address.context(Kind::Failed, "cannot find a free port")?.port();
            lock(&call.host.state::<Ports>().0).push(port);
            Ok(i64::from(port))
        });
}

fn local_server(call: &Call, name: String) -> Outcome<LocalServer> {
    let held = call.host.state::<Held>();
    let mut held = lock(&held.0);
    if !held.contains_key(&name) {
        let slot = Arc::new(Slot::hold(&name, call.host.flags.test_folder.clone())?);
        held.insert(name.clone(), LocalServer(slot.clone()));
        if call.host.flags.test_folder.is_some() {
            call.host.at_exit(async move {
                if let Err(error) = slot.stop().await {
                    tracing::warn!("{error}");
                }
            });
        }
    }
    Ok(held[&name].clone())
}

fn start(call: &Call, server: LocalServer, command: Vec<Word>) -> Outcome<()> {
    let command: Vec<String> = command.into_iter().map(|word| word.0).collect();
    let variables: BTreeMap<String, Word> = call.option("env")?.unwrap_or_default();
    let variables = variables.into_iter().map(|(name, word)| (name, word.0)).collect();
    let facts = call.option("facts")?.unwrap_or_else(|| serde_json::json!({}));
    if !call.dry_run(format_args!("start {}", command.join(" "))) {
        let ports = lock(&call.host.state::<Ports>().0).clone();
        let shown = |word: &String| {
            ports
                .iter()
                .fold(secret::mask(word).to_string(), |word, port| word.replace(&port.to_string(), "{port}"))
        };
        server.0.start(Launch {
            shown_command: command.iter().map(shown).collect(),
            command,
            variables,
            facts,
        })?;
    }
    Ok(())
}

fn open_log(server: &LocalServer) -> Outcome<File> {
    Ok(File::open(server.0.log_path())
        .context(Kind::NotFound, format_args!("the {} has no log", server.describe()))?)
}

fn end_of(mut log: File) -> io::Result<String> {
    const TAIL: u64 = 4 << 20;
    let mut bytes = Vec::new();
    log.seek(SeekFrom::Start(log.metadata()?.len().saturating_sub(TAIL)))?;
    log.take(TAIL).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
