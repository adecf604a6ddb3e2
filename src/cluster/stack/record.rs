//! What the cluster remembers of a stack, as one ConfigMap.

use std::collections::BTreeMap;
use std::{fmt, fs, process};

use nix::errno::Errno;
use nix::sys::signal::kill;
use nix::unistd::Pid;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::expiry::reference;
use super::identity::MANAGED_BY;
use crate::cluster::fields::Fields;
use crate::cluster::kinds::Target;
use crate::error::{Context, Error, Kind, Result};
use crate::machine;

const FORMAT: &str = "1";
pub const LABEL: &str = "llmd/record";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Record {
    pub lease: Option<Lease>,
    /// Oldest first. An object is listed before it is created, so it may not exist.
    pub objects: Vec<Target>,
    pub facts: BTreeMap<String, Value>,
    #[serde(default)]
    pub origin: Option<Origin>,
    #[serde(default)]
    pub expiry: Option<Expiry>,
    /// Those of `objects` that stay when the stack expires. The record then stays too, to lead a teardown to them.
    #[serde(default)]
    pub lasting: Vec<Target>,
    /// Its results have yet to be collected.
    #[serde(default)]
    pub has_load: bool,
}

/// Who made the stack, from where, and from what.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Origin {
    /// As the cluster knows them, if it says.
    pub user: Option<String>,
    pub login: String,
    pub host: String,
    pub at: String,
    pub spec: Option<String>,
    pub name: String,
    pub method: String,
}

/// Times are seconds since the timer was made.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Expiry {
    /// The timer's.
    pub uid: String,
    /// How long the stack outlives its process, and a load.
    pub grace_s: u64,
    /// For a stack that was left up with a time to live.
    pub until_s: Option<u64>,
    pub load_until_s: Option<u64>,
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

impl Origin {
    pub fn here(name: &str, method: &str, spec: Option<String>) -> Self {
        let (login, host) = (machine::user(), machine::hostname());
        Self { login, host, spec, name: name.into(), method: method.into(), ..Self::default() }
    }

    /// People may share one credential. A machine's login tells them apart, but not a CI job from its last night's.
    pub fn is_other_than(&self, newcomer: &Self, was_left_on_purpose: bool) -> bool {
        // An AWS role's name ends in that of one session with it.
        let person = |origin: &Self| {
            let user = origin.user.as_deref()?;
            Some(
                user.rsplit_once('/')
                    .filter(|_| user.contains(":assumed-role/"))
                    .map_or(user, |(role, _)| role)
                    .to_owned(),
            )
        };
        person(self).zip(person(newcomer)).is_some_and(|(one, other)| one != other)
            || (was_left_on_purpose && self.login != newcomer.login)
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { login, host, at, .. } = self;
        write!(formatter, "{}, who made it at {at} as {login}@{host}", self.user.as_ref().unwrap_or(login))?;
        self.spec.iter().try_for_each(|spec| write!(formatter, " from {spec}"))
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
        self.objects.is_empty() && self.facts.is_empty() && self.expiry.is_none()
    }

    pub fn retain(&mut self, stays: impl Fn(&Target) -> bool) {
        self.objects.retain(&stays);
        self.lasting.retain(&stays);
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
                    .detail("if it is not damaged, use the version of llmd that made the stack"))
            }
        }
    }

    pub fn to_config_map(&self, stack_id: &str, version: Option<&str>) -> Value {
        let labels = json!({MANAGED_BY.0: MANAGED_BY.1, LABEL: stack_id});
        let expiry = self.expiry.iter().filter(|_| self.lasting.is_empty() && !self.has_load);
        let owners: Vec<Value> = expiry.map(|expiry| reference(stack_id, expiry)).collect();
        json!({
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"name": Self::name(stack_id), "labels": labels, "ownerReferences": owners, "resourceVersion": version},
            "data": {"format": FORMAT, "record": json!(self).to_string()},
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_from_before_owners_and_expiry_opens() {
        let text = r#"{"lease":null,"objects":[{"apiVersion":"v1","kind":"Service","plural":"services",
            "namespaced":true,"namespace":"a","name":"web"}],"facts":{"port":80}}"#;
        let stored = json!({"metadata": {"labels": {LABEL: "s"}}, "data": {"format": "1", "record": text}});
        let record = Record::read(&stored).unwrap();
        assert_eq!(
            (record.objects[0].to_string(), &record.facts["port"]),
            ("service/web".into(), &json!(80))
        );
    }

    #[test]
    fn a_ci_job_is_its_last_nights_self_and_two_people_are_two() {
        let of = |user: &str, login: &str| Origin {
            user: Some(user.into()),
            login: login.into(),
            ..Origin::default()
        };
        let role = |session: &str| of(&format!("arn:aws:sts::1:assumed-role/ci/{session}"), session);
        assert!(!role("monday").is_other_than(&role("tuesday"), false));
        assert!(role("ann").is_other_than(&role("bo"), true));
        assert!(of("ann", "root").is_other_than(&of("bo", "root"), false));
    }
}
