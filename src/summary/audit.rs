//! Holds what the client counted against what each server counted. `docs/reference/verdict.md` has the rules.

use serde::{Deserialize, Serialize};

use super::counters::Counters;
use super::observing::Observing;
use super::prometheus::Metric;
use super::replica::PREFILL;
use super::shares::{self, Picker, Share};

/// What health probes that generate may add on each server: a few at once, and then so many each second.
const PROBE_REQUESTS: (f64, f64) = (2.0, 1.5);
const PROBE_OUTPUT_TOKENS: (f64, f64) = (32.0, 6.0);
/// The most prompt and output tokens of one probe.
const PROBE_SIZE: [f64; 2] = [64.0, 16.0];
/// A tool that counts for itself sees no chat template, and may split the output into other tokens.
const ESTIMATED_WITHIN: f64 = 0.5;
const TEMPLATE_TOKENS: f64 = 256.0;
const REPORTED_WITHIN: f64 = 0.01;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Audit {
    pub status: Status,
    /// Why it is unaudited.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// Where the counts disagree.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub problems: Vec<String>,
    /// What the servers did for others, which is a problem unless they are declared shared.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub other_traffic: Option<String>,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Audited,
    #[default]
    Unaudited,
}

/// How many requests a harness sends that its results leave out, as a warm-up.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(untagged, expecting = "a number of requests, or \"unknown\"")]
pub enum Unreported {
    Count(u64),
    Unknown(Unknown),
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Unknown {
    Unknown,
}

/// The client's side of the account.
pub struct Sent {
    pub(super) ok: f64,
    /// Requests that a server may have counted in whole, in part or not at all.
    pub(super) uncertain: f64,
    /// Prompt and output.
    pub(super) tokens: [Option<Tokens>; 2],
    /// The tokens are those of the server's own `usage`.
    pub(super) reported: bool,
    /// The mean number of requests in flight, in the busiest stage.
    pub(super) in_flight: Option<f64>,
}

#[derive(Clone, Copy)]
pub(super) struct Tokens {
    pub(super) total: f64,
    /// Of one request.
    pub(super) most: f64,
}

pub struct Outcome {
    pub audit: Audit,
    pub shares: Vec<Share>,
    /// The pages are not those of all the servers that took the load, so nothing on them is the stack's.
    pub is_partial: bool,
}

impl Audit {
    pub fn unaudited(reason: impl Into<String>) -> Self {
        Self { reason: Some(reason.into()), ..Self::default() }
    }

    pub(super) fn is_unaudited(&self) -> bool {
        self.status == Status::Unaudited
    }
}

impl Sent {
    /// The fewest and the most tokens that the servers can have counted for this load.
    fn range(&self, side: usize, also_uncertain: f64) -> Option<(f64, f64)> {
        let Tokens { total, most } = self.tokens[side]?;
        let uncertain = (self.uncertain + also_uncertain) * most.max(1.0);
        Some(match self.reported {
            // An engine may count a closing token that `usage` does not, or the reverse.
            true => (
                total * (1.0 - REPORTED_WITHIN) - self.ok,
                total * (1.0 + REPORTED_WITHIN) + self.ok + uncertain,
            ),
            false => {
                let template = if side == 0 { self.ok * TEMPLATE_TOKENS } else { self.ok };
                (total * ESTIMATED_WITHIN - self.ok, (total + uncertain) / ESTIMATED_WITHIN + template)
            }
        })
    }
}

pub fn audit(sent: &Sent, counters: &Counters, observing: &Observing, picker: Picker) -> Outcome {
    let are_known = !observing.replicas.is_empty();
    let shares = shares::counted(counters, &observing.replicas, probes(PROBE_REQUESTS, counters));
    let unaudited = |reason: String, is_partial: bool| Outcome {
        audit: Audit::unaudited(reason),
        shares: if is_partial { Vec::new() } else { shares.clone() },
        is_partial,
    };
    if let Some(server) = &counters.discontinuous {
        return match are_known {
            true => unaudited(format!("the counters of {server} started anew"), false),
            false => {
                unaudited(format!("{server} answers for several servers, or for one that restarted"), true)
            }
        };
    }
    // A request that a prefill server begins is counted again by the one that decodes it.
    let (prefilling, answering): (Vec<&Share>, Vec<&Share>) =
        shares.iter().partition(|share| share.role.as_deref() == Some(PREFILL));
    let counted = Counted::of(&answering);
    if counted.requests.or(counted.tokens[1]).is_none() {
        return unaudited("no server gave counters of requests or tokens".into(), false);
    }
    if let Some(server) = counters.unbounded() {
        return unaudited(format!("{server} was not read both before the load and after it"), false);
    }

    let mut problems = Vec::new();
    let names = || answering.iter().map(|share| share.name.as_str()).collect::<Vec<_>>().join(", ");
    match counted.shortfall(sent) {
        Some(Shortfall { of, client, servers }) => {
            let counts =
                format!("{} counted {servers:.0} {of} where the client counted {client:.0}", names());
            let lacks_requests = counted.requests.is_none_or(|requests| requests < sent.ok);
            let has_counters =
                |name: &str| shares.iter().any(|share| share.name == name && share.is_counted());
            let silent = observing.replicas.iter().find(|replica| !has_counters(&replica.name));
            let prefilled = Counted::of(&prefilling).requests.unwrap_or_default();
            problems.push(if !lacks_requests {
                format!("{counts}, so the client's count cannot be true")
            } else if !are_known {
                return unaudited(format!("{counts}, so that is not all of the stack"), true);
            } else if let Some(silent) = silent {
                return unaudited(format!("{counts}, and {} gave no counters", silent.name), true);
            } else if prefilled > 0.0 && servers + prefilled >= client {
                format!(
                    "{counts}: the prefill pods answered the rest themselves, so nothing was disaggregated"
                )
            } else {
                format!("{counts}, so something that is not one of the stack's servers answered the rest")
            });
        }
        None => problems.extend(shares::imbalance(
            &answering,
            sent.in_flight,
            picker,
            probes(PROBE_REQUESTS, counters),
        )),
    }
    let other_traffic =
        counted.surplus(sent, counters).map(|surplus| format!("{} counted {surplus}", names()));
    let audit = Audit { status: Status::Audited, reason: None, problems, other_traffic };
    Outcome { audit, shares, is_partial: false }
}

/// Whether the counters have caught up with so many requests, or never will.
pub fn has_settled(counters: &Counters, observing: &Observing, succeeded: u64) -> bool {
    let prefills = |name: &str| {
        observing
            .replicas
            .iter()
            .any(|replica| replica.name == name && replica.role.as_deref() == Some(PREFILL))
    };
    let answering = counters.gained.iter().filter(|(name, _)| !prefills(name));
    let counted = answering.filter_map(|(_, page)| page.get(&Metric::Requests).copied()).reduce(|a, b| a + b);
    counters.discontinuous.is_some()
        || counters.unbounded().is_none() && counted.is_none_or(|counted| counted >= succeeded as f64)
}

fn probes((at_once, each_second): (f64, f64), counters: &Counters) -> f64 {
    at_once + each_second * counters.seconds
}

/// The servers' side of the account.
struct Counted {
    servers: f64,
    requests: Option<f64>,
    tokens: [Option<f64>; 2],
}

struct Shortfall {
    of: &'static str,
    client: f64,
    servers: f64,
}

const SIDES: [&str; 2] = ["prompt tokens", "output tokens"];

impl Counted {
    fn of(shares: &[&Share]) -> Self {
        let sum = |of: fn(&Share) -> Option<u64>| {
            shares.iter().filter_map(|share| of(share)).map(|count| count as f64).reduce(|a, b| a + b)
        };
        Self {
            servers: shares.len() as f64,
            requests: sum(|share| share.requests),
            tokens: [sum(|share| share.input_tokens), sum(|share| share.output_tokens)],
        }
    }

    fn shortfall(&self, sent: &Sent) -> Option<Shortfall> {
        if let Some(servers) = self.requests.filter(|requests| *requests < sent.ok) {
            return Some(Shortfall { of: "requests", client: sent.ok, servers });
        }
        [1, 0].into_iter().find_map(|side| {
            let (servers, (fewest, _)) = (self.tokens[side]?, sent.range(side, 0.0)?);
            (servers < fewest).then_some(Shortfall {
                of: SIDES[side],
                client: sent.tokens[side]?.total,
                servers,
            })
        })
    }

    /// What is more than this load, its leftovers and health probes account for.
    fn surplus(&self, sent: &Sent, counters: &Counters) -> Option<String> {
        let more = self
            .requests
            .map(|requests| (requests - sent.ok - sent.uncertain - counters.busy_before).max(0.0));
        let most_probes = self.servers * probes(PROBE_REQUESTS, counters);
        // One request for several choices is counted as several, but leaves no output unaccounted for.
        let output_agrees = sent.reported
            && self.tokens[1]
                .zip(sent.tokens[1])
                .is_some_and(|(servers, client)| servers < client.total + 0.5);
        if output_agrees {
            return None;
        }
        let requests =
            self.requests.map(|requests| format!("{requests:.0} requests for the client's {:.0}", sent.ok));
        if more.is_some_and(|more| more > most_probes) {
            return requests;
        }
        // A probe may still have been under way at either end.
        let probed = PROBE_SIZE.map(|size| size * (more.unwrap_or(most_probes) + self.servers));
        let allowed = [probed[0], probed[1].min(self.servers * probes(PROBE_OUTPUT_TOKENS, counters))];
        let tokens = [1, 0].into_iter().find_map(|side| {
            let (servers, (_, most)) = (self.tokens[side]?, sent.range(side, counters.busy_before)?);
            let client = sent.tokens[side]?.total;
            (servers > most + allowed[side])
                .then(|| format!("{servers:.0} {} for the client's {client:.0}", SIDES[side]))
        })?;
        Some(requests.map_or_else(|| tokens.clone(), |requests| format!("{requests}, and {tokens}")))
    }
}
