//! A real server that one of the scripts beside this file starts, and what its Prometheus page says.

use std::fs::File;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::thread::sleep;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use serde_json::Value;

use crate::support::{Outcome, Sandbox, binary};

pub const MODEL: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";

pub struct Server {
    pub sandbox: Sandbox,
    child: Child,
}

pub fn beside(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/real").join(name)
}

impl Server {
    /// Returns once `url` lists the model.
    pub fn start(script: &str, arguments: &[&str], url: &str) -> Self {
        let sandbox = Sandbox::new();
        let log = File::create(sandbox.path("server.log")).unwrap();
        let mut command = Command::new(beside(script));
        command.args(arguments).env("VLLM_SERVER_DEV_MODE", "1").stdout(log.try_clone().unwrap()).stderr(log);
        let mut server = Self { child: command.process_group(0).spawn().unwrap(), sandbox };
        let give_up = Instant::now() + Duration::from_secs(600);
        loop {
            sleep(Duration::from_secs(2));
            if server.curl(&format!("{url}/v1/models")).contains(MODEL) {
                return server;
            }
            let is_alive = server.child.try_wait().unwrap().is_none();
            assert!(is_alive && Instant::now() < give_up, "{}", server.sandbox.read("server.log"));
        }
    }

    /// In the server's network, which may be its own.
    fn beside_it(&self, program: &Path, arguments: &[&str]) -> Outcome {
        let mut command = Command::new("nsenter");
        command.args(["-t", &self.child.id().to_string(), "-n"]).arg(program).args(arguments);
        command
            .current_dir(self.sandbox.path(""))
            .env("HOME", self.sandbox.path(""))
            .env("HF_HUB_OFFLINE", "1");
        command.output().unwrap().into()
    }

    pub fn llmd(&self, arguments: &[&str]) -> Outcome {
        self.beside_it(&binary(), arguments)
    }

    pub fn curl(&self, url: &str) -> String {
        self.beside_it(Path::new("curl"), &["--silent", "--noproxy", "*", url]).stdout
    }

    /// Sends a load, and returns its summary with what the page at `url` gained meanwhile.
    pub fn measure(&self, url: &str, flags: &str) -> (Value, Gain) {
        let before = self.curl(&format!("{url}/metrics"));
        let command = format!("load {url} -m {MODEL} --json {flags}");
        let summary = self.llmd(&command.split(' ').collect::<Vec<_>>()).succeeds().json();
        (summary, Gain { before, after: self.curl(&format!("{url}/metrics")) })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = killpg(Pid::from_raw(self.child.id() as i32), Signal::SIGTERM);
        let _ = self.child.wait();
    }
}

/// It reads the pages by itself, so that it shares no mistake with llmd.
pub struct Gain {
    before: String,
    after: String,
}

impl Gain {
    pub fn of(&self, name: &str) -> f64 {
        let sum = |page: &str| -> f64 {
            let lines = page.lines().filter(|line| line.starts_with(&format!("{name}{{")));
            lines.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
        };
        sum(&self.after) - sum(&self.before)
    }

    /// The client's mean has the way there and back on top of the server's, and nothing else.
    #[track_caller]
    pub fn assert_mean(&self, figure: &Value, histogram: &str, overhead_ms: f64) {
        let theirs = 1e3 * self.of(&format!("{histogram}_sum")) / self.of(&format!("{histogram}_count"));
        let ours = figure["mean"].as_f64().unwrap();
        println!("{histogram}: llmd {ours:.2} ms, the server {theirs:.2} ms");
        assert!((theirs * 0.95..theirs * 1.05 + overhead_ms).contains(&ours));
    }
}

/// Of all of a stage's requests.
pub fn total(figure: &Value) -> f64 {
    (figure["mean"].as_f64().unwrap() * figure["count"].as_f64().unwrap()).round()
}
