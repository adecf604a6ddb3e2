//! What the cluster remembers of a stack, as one ConfigMap.

use std::collections::BTreeMap;
use std::{fmt, fs, process};

use nix::errno::Errno;
use nix::sys::signal::kill;
use nix::unistd::Pid;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::identity::MANAGED_BY;
use crate::cluster::fields::Fields;
use crate::cluster::kinds::Target;
use crate::error::{Context, Error, Kind, Result};
use crate::machine;

const FORMAT: &str = "1";
const LABEL: &str = "llmd/record";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Record {
    pub lease: Option<Lease>,
    /// Oldest first. An object is listed before it is created, so it may not exist.
    pub objects: Vec<Target>,
    pub facts: BTreeMap<String, Value>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Lease {
    pub holder: Holder,
    /// Goes up with every write. Others time its standstill by their own clocks.
    pub renewals: u64,
    pub seconds: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Holder {
    user: String,
    host: String,
    pid: i32,
    since: String,
    /// Equal between two processes only if their pids mean the same.
    pid_space: Option<String>,
    nonce: u32,
}

impl Holder {
    pub fn this_process() -> Self {
        Self {
            user: machine::user(),
            host: machine::hostname(),
            pid: process::id() as i32,
            since: format!("{:.0}", jiff::Timestamp::now()),
            pid_space: pid_space(),
            nonce: rand::random(),
        }
    }

    pub fn is_known_dead(&self) -> bool {
        self.pid_space.is_some()
            && self.pid_space == pid_space()
            && kill(Pid::from_raw(self.pid), None) == Err(Errno::ESRCH)
    }
}

impl fmt::Display for Holder {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}@{} (pid {}, since {})", self.user, self.host, self.pid, self.since)
    }
}

fn pid_space() -> Option<String> {
    let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
    Some(format!("{} {}", boot.trim(), fs::read_link("/proc/self/ns/pid").ok()?.display()))
}

impl Record {
    pub fn name(stack_id: &str) -> String {
        format!("llmd-record-{stack_id}")
    }

    pub fn is_empty(&self) -> bool {
        self.objects.is_empty() && self.facts.is_empty()
    }

    pub fn is_held_by(&self, holder: &Holder) -> bool {
        self.lease.as_ref().is_some_and(|lease| lease.holder == *holder)
    }

    pub fn read(config_map: &Value) -> Result<Self> {
        let name = config_map.name();
        if config_map.label(LABEL).is_none() {
            return Err(Error::new(
                Kind::Conflict,
                format!("configmap/{name} is not a record that llmd made"),
            )
            .hint("give the stack another name"));
        }
        match config_map.text("/data/format") {
            FORMAT => serde_json::from_str(config_map.text("/data/record"))
                .context(Kind::Failed, format_args!("the record configmap/{name} is damaged")),
            format => {
                Err(Error::failed(format!("the record configmap/{name} has format `{format}`, not {FORMAT}"))
                    .hint("use the version of llmd that made the stack"))
            }
        }
    }

    pub fn to_config_map(&self, stack_id: &str, version: Option<&str>) -> Value {
        let labels = json!({MANAGED_BY.0: MANAGED_BY.1, LABEL: stack_id});
        json!({
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"name": Self::name(stack_id), "labels": labels, "resourceVersion": version},
            "data": {"format": FORMAT, "record": json!(self).to_string()},
        })
    }
}
