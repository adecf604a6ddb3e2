//! Runs the binary as a user would, in a folder and an environment of its own.

// Each test binary uses its own part of this module.
#![allow(dead_code)]

pub mod examples;
pub mod hub;
pub mod odd;
pub mod server;
pub mod store;
pub mod terminal;
pub mod tutorial;

use std::ffi::OsStr;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStderr, Command, Output, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;
use tempfile::TempDir;

/// The binary under test: the one just built, unless `LLMD_TEST_BINARY` names another.
pub fn binary() -> PathBuf {
    env::var_os("LLMD_TEST_BINARY").map_or_else(|| env!("CARGO_BIN_EXE_llmd").into(), PathBuf::from)
}

/// The size that keeps a test quick, or with `LLMD_TEST_FULL_SIZE` the size that users meet.
pub fn sized<T>(quick: T, full: T) -> T {
    if env::var_os("LLMD_TEST_FULL_SIZE").is_some() { full } else { quick }
}

/// An empty folder that is both working directory and home, so no test sees the caller's kubeconfig.
pub struct Sandbox {
    folder: TempDir,
    variables: Vec<(String, String)>,
}

impl Sandbox {
    pub fn new() -> Self {
        Self { folder: TempDir::new().unwrap(), variables: vec![("HF_HUB_OFFLINE".into(), "1".into())] }
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.set_env(name, value);
        self
    }

    pub fn set_env(&mut self, name: &str, value: &str) {
        self.variables.push((name.into(), value.into()));
    }

    pub fn path(&self, relative: impl AsRef<Path>) -> PathBuf {
        self.folder.path().join(relative)
    }

    pub fn write(&self, relative: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    #[track_caller]
    pub fn read(&self, relative: impl AsRef<Path>) -> String {
        let path = self.path(relative);
        fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
    }

    #[track_caller]
    pub fn read_json(&self, relative: impl AsRef<Path>) -> Value {
        serde_json::from_str(&self.read(relative)).unwrap()
    }

    pub fn command<S: AsRef<OsStr>>(&self, arguments: impl IntoIterator<Item = S>) -> Command {
        let mut command = Command::new(binary());
        command.args(arguments).current_dir(self.folder.path()).stdin(Stdio::null()).env_clear();
        command.env("PATH", env::var_os("PATH").unwrap()).env("HOME", self.folder.path());
        command.envs(self.variables.iter().cloned());
        command
    }

    pub fn run<S: AsRef<OsStr>>(&self, arguments: impl IntoIterator<Item = S>) -> Outcome {
        self.command(arguments).output().unwrap().into()
    }

    pub fn eval(&self, code: &str) -> Outcome {
        self.run(["eval", code])
    }

    pub fn start<S: AsRef<OsStr>>(&self, arguments: impl IntoIterator<Item = S>) -> Running {
        let mut child =
            self.command(arguments).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let stderr = BufReader::new(child.stderr.take().unwrap());
        Running { child, stderr, seen: String::new() }
    }
}

/// A process that is killed when dropped.
pub struct Running {
    child: Child,
    stderr: BufReader<ChildStderr>,
    seen: String,
}

impl Running {
    /// Reads standard error up to a line that holds `text`, and returns that line.
    #[track_caller]
    pub fn until(&mut self, text: &str) -> String {
        loop {
            let mut line = String::new();
            assert!(self.stderr.read_line(&mut line).unwrap() > 0, "ended without `{text}`:\n{}", self.seen);
            self.seen += &line;
            if line.contains(text) {
                return line;
            }
        }
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.child.id() as i32), signal).unwrap();
    }

    pub fn finish(mut self) -> Outcome {
        let mut pipe = self.child.stdout.take().unwrap();
        let stdout = std::thread::spawn(move || std::io::read_to_string(&mut pipe).unwrap());
        self.stderr.read_to_string(&mut self.seen).unwrap();
        let code = self.child.wait().unwrap().code();
        Outcome { code, stdout: stdout.join().unwrap(), stderr: self.seen.clone() }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

pub struct Outcome {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Outcome {
    fn from(output: Output) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self { code: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }
}

impl Outcome {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "stdout:\n{}\nstderr:\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn succeeds(self) -> Self {
        self.exits(0)
    }

    /// Asserts on standard error.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "`{text}` is not in stderr:\n{}", self.stderr);
        self
    }

    /// Asserts on standard output.
    #[track_caller]
    pub fn prints(self, text: &str) -> Self {
        assert!(
            self.stdout.contains(text),
            "`{text}` is not in stdout:\n{}\nstderr:\n{}",
            self.stdout,
            self.stderr
        );
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}:\n{}", self.stdout))
    }
}

/// Other projects' files, which the repository does not hold. A test that calls this is marked `ignore`.
pub fn conformance_dir() -> PathBuf {
    conformance_path("").expect("set LLMD_CONFORMANCE_DIR to the folder of other projects' files")
}

/// One of those files or folders, for a test that is sound without it and stricter with it.
pub fn conformance_path(relative: &str) -> Option<PathBuf> {
    let folder = env::var_os("LLMD_CONFORMANCE_DIR").filter(|folder| !folder.is_empty())?;
    Some(Path::new(&folder).join(relative)).filter(|path| path.exists())
}

/// A profile that is over in well under a second.
pub const SHORT_WORKLOAD: &str = "
load: { type: concurrent, stages: [{ concurrency_level: 2, num_requests: 8 }] }
api: { type: completion, streaming: true }
data:
  type: random
  input_distribution: { min: 16, max: 16, mean: 16, std_dev: 0 }
  output_distribution: { min: 4, max: 4, mean: 4, std_dev: 0 }
";

/// Writes `server.pem`, a certificate for `name` with its key, and `ca.pem`, which vouches for it.
pub fn make_certificate(sandbox: &Sandbox, name: &str) {
    let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -keyout key.pem -out ca.pem \
                   -subj /CN=test -addext basicConstraints=CA:false -addext";
    openssl(sandbox, &format!("{request} subjectAltName=DNS:{name}"));
    sandbox.write("server.pem", sandbox.read("ca.pem") + &sandbox.read("key.pem"));
}

pub fn files_under(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect()
}

/// Logs of a real vLLM that died, each with the start of its own first error.
pub fn recorded_failures() -> [(&'static str, &'static str); 5] {
    [
        (include_str!("vllm-logs/vllm-fail-flag.log"), "vllm: error: unrecognized arguments: --enable-prefx"),
        (include_str!("vllm-logs/vllm-fail-len.log"), "ValueError: To serve at least one request with"),
        (include_str!("vllm-logs/vllm-fail-mem.log"), "Exception: WorkerProc initialization failed"),
        (
            include_str!("vllm-logs/vllm-fail-name.log"),
            "OSError: HuggingFaceTB/SmolLM2-135M-Instrct is not a",
        ),
        (include_str!("vllm-logs/vllm-fail-worker-killed.log"), "Worker proc VllmWorker-0 died unexpectedly"),
    ]
}

/// Of 50 rows and 120 columns, from the start of the standup on.
#[track_caller]
pub fn assert_fits_a_screen(output: &str) {
    let report = &output[output.find("== Preflight").unwrap()..];
    let rows: usize = report.lines().map(|line| line.chars().count().div_ceil(120).max(1)).sum();
    assert!(rows <= 50, "{rows} rows:\n{report}");
}

/// The config of a model with 131 GiB of weights.
pub fn large_model_config() -> Value {
    serde_json::json!({
        "model_type": "llama", "hidden_size": 8192, "intermediate_size": 28672, "num_hidden_layers": 80,
        "num_attention_heads": 64, "num_key_value_heads": 8, "vocab_size": 128256, "max_position_embeddings": 8192,
    })
}

/// The newest run's Benchmark Report of a stage, checked against the published schema if that is at hand.
#[track_caller]
pub fn assert_valid_report(sandbox: &Sandbox, stage: usize) -> Value {
    let text = sandbox.read(format!("llmd-results/latest/benchmark_report_v0.2,_stage_{stage}.yaml"));
    let report: Value = serde_saphyr::from_str(&text).unwrap();
    if let Some(file) = conformance_path("llm-d-benchmark/br_v0_2_json_schema.json") {
        let mut schemas = boon::Schemas::new();
        let schema = boon::Compiler::new().compile(file.to_str().unwrap(), &mut schemas).unwrap();
        schemas.validate(&report, schema).unwrap_or_else(|error| panic!("{error:#}"));
    }
    report
}

/// Runs openssl in the sandbox.
#[track_caller]
pub fn openssl(sandbox: &Sandbox, arguments: &str) -> Outcome {
    let mut openssl = Command::new("openssl");
    openssl.args(arguments.split_whitespace()).current_dir(sandbox.path("")).stdin(Stdio::null());
    Outcome::from(openssl.output().expect("openssl is on the path")).succeeds()
}

/// Waits for what another process does in its own time.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let give_up = Instant::now() + Duration::from_secs(150);
    while !holds() {
        assert!(Instant::now() < give_up, "waited in vain for {what}");
        std::thread::sleep(Duration::from_millis(500));
    }
}
