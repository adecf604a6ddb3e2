//! Servers for the load generator's tests: the simulator, and one that says whatever a test wants.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

pub use crate::support::server::{DONE, Reply, TOKEN};
use crate::support::server::{Seen, serve};
use crate::support::{Outcome, Running, Sandbox};

/// The simulator's process and URL. Its model is `m`.
pub fn sim(sandbox: &Sandbox, flags: &str) -> (Running, String) {
    let mut sim = sandbox.start(format!("sim --port 0 --model m {flags}").split_whitespace());
    let url = sim.until("listening on ").split_whitespace().last().unwrap().to_owned();
    (sim, url)
}

pub fn load(sandbox: &Sandbox, url: &str, flags: &str) -> Outcome {
    sandbox.run(format!("load {url} --model m {flags}").split_whitespace())
}

pub fn records(sandbox: &Sandbox, dir: &str) -> Vec<Value> {
    sandbox
        .read(format!("{dir}/requests.jsonl"))
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

pub fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is not a number"))
}

pub fn outcomes(sandbox: &Sandbox, dir: &str) -> Vec<Value> {
    records(sandbox, dir).iter().map(|record| record["outcome"].clone()).collect()
}

/// Serves the model `m`, and answers completion number N as its script says.
pub struct Scripted {
    pub url: String,
    pub seen: Arc<Mutex<Vec<Seen>>>,
}

impl Scripted {
    pub fn start(script: impl Fn(usize, &mut Reply) + Send + Sync + 'static) -> Self {
        let seen = Arc::<Mutex<Vec<Seen>>>::default();
        let log = seen.clone();
        let url = serve(move |request, reply| {
            if request.body.is_null() {
                return reply.whole(200, json!({ "data": [{ "id": "m" }] }));
            }
            let number = {
                let mut log = log.lock().unwrap();
                log.push(request);
                log.len() - 1
            };
            script(number, reply);
        });
        Self { url, seen }
    }

    /// Its replies are as long as its script likes, so no length is demanded.
    pub fn load(&self, sandbox: &Sandbox, flags: &str) -> Outcome {
        load(sandbox, &self.url, &format!("--no-ignore-eos {flags}"))
    }
}

pub fn bodies(server: &Scripted) -> Vec<Value> {
    server.seen.lock().unwrap().iter().map(|seen| seen.body.clone()).collect()
}

pub fn prompts(server: &Scripted) -> Vec<String> {
    bodies(server).iter().map(|body| body["prompt"].as_str().unwrap().to_owned()).collect()
}
