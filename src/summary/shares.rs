//! Each replica's share of a load, and what the shares say of how it was divided.

use serde::{Deserialize, Serialize};

use super::counters::Counters;
use super::prometheus::Metric;
use super::replica::{PREFILL, Replica};

/// A division that a fair coin gives less often than this is no accident.
const CHANCE: f64 = 1e-3;
/// Through a Service, a replica with less than this part of an even share was slighted.
const LEAST_OF_EVEN: f64 = 0.6;
/// A router may keep to a few replicas while each has no more requests at once than this.
const UNCROWDED: f64 = 1.25;

/// As the replica counted. With no counters, `requests` are those that llmd sent it.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Share {
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub role: Option<String>,
    pub requests: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input_tokens: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output_tokens: Option<u64>,
    /// Prompt tokens whose KV cache came from another server.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub transferred_tokens: Option<u64>,
}

/// What chose a replica for each request.
#[derive(Clone, Copy, PartialEq)]
pub enum Picker {
    Llmd,
    Router,
    /// It picks for each connection, by chance.
    Service,
}

impl Share {
    /// Its part of the requests of those among `all` that do the same work.
    pub fn percent_of(&self, all: &[Self]) -> Option<f64> {
        let peers = all.iter().filter(|other| other.prefills() == self.prefills());
        let total = peers.map(|other| other.requests).sum::<Option<u64>>().filter(|total| *total > 0)?;
        Some(100.0 * self.requests? as f64 / total as f64)
    }

    pub(super) fn is_counted(&self) -> bool {
        self.requests.or(self.output_tokens).is_some()
    }

    fn prefills(&self) -> bool {
        self.role.as_deref() == Some(PREFILL)
    }

    /// What a prefill server is asked for is one token.
    fn gave_one_token_each(&self, probes: f64) -> bool {
        self.requests.is_some_and(|requests| requests as f64 > probes && self.output_tokens == Some(requests))
    }
}

/// `probes` is how many requests a replica may have counted that were only health probes.
pub(super) fn counted(counters: &Counters, replicas: &[Replica], probes: f64) -> Vec<Share> {
    let share = |(name, gained): (&String, &super::prometheus::Page)| {
        let count = |metric| gained.get(&metric).map(|count: &f64| count.round() as u64);
        Share {
            name: name.clone(),
            role: replicas.iter().find(|replica| replica.name == *name).and_then(|own| own.role.clone()),
            requests: count(Metric::Requests),
            input_tokens: count(Metric::InputTokens),
            output_tokens: count(Metric::OutputTokens),
            transferred_tokens: count(Metric::TransferredTokens),
        }
    };
    let mut shares: Vec<Share> = counters.gained.iter().map(share).filter(Share::is_counted).collect();
    if !shares.iter().any(Share::prefills) && shares.iter().any(|share| share.output_tokens > share.requests)
    {
        for unlabelled in shares.iter_mut().filter(|share| share.gave_one_token_each(probes)) {
            unlabelled.role.get_or_insert_with(|| PREFILL.into());
        }
    }
    shares
}

/// Each replica's shares of several stages, added up.
pub(super) fn added_up<'a>(shares: impl Iterator<Item = &'a Share>) -> Vec<Share> {
    let mut totals: Vec<Share> = Vec::new();
    for share in shares {
        let Some(total) = totals.iter_mut().find(|total| total.name == share.name) else {
            totals.push(share.clone());
            continue;
        };
        for (sum, part) in [
            (&mut total.requests, share.requests),
            (&mut total.input_tokens, share.input_tokens),
            (&mut total.output_tokens, share.output_tokens),
            (&mut total.transferred_tokens, share.transferred_tokens),
        ] {
            *sum = sum.iter().copied().chain(part).reduce(|sum, part| sum + part);
        }
    }
    totals
}

/// Names the replicas that were left out, or that a Service slighted by chance.
pub(super) fn imbalance(
    answering: &[&Share],
    in_flight: Option<f64>,
    picker: Picker,
    probes: f64,
) -> Option<String> {
    let counts: Vec<(&str, f64)> = answering
        .iter()
        .map(|share| Some((share.name.as_str(), share.requests? as f64)))
        .collect::<Option<_>>()?;
    let (replicas, total) = (counts.len() as f64, counts.iter().map(|(_, count)| count).sum::<f64>());
    let names = |is_slighted: &dyn Fn(f64) -> bool| {
        let slighted = counts.iter().filter(|(_, count)| is_slighted(*count));
        let named: Vec<String> = slighted.map(|(name, count)| format!("{name} served {count:.0}")).collect();
        (!named.is_empty())
            .then(|| (named.len() as f64, format!("{} of {total:.0} requests", named.join(" and "))))
    };
    // Chernoff's bound on a fair division that leaves some replica with so few.
    let is_no_accident = |count: f64| {
        let (even, found) = (1.0 / replicas, count / total);
        let part = |found: f64, even: f64| if found > 0.0 { found * (found / even).ln() } else { 0.0 };
        found < even
            && replicas * (-total * (part(found, even) + part(1.0 - found, 1.0 - even))).exp() < CHANCE
    };
    let even = total / replicas;
    if let Some((idle, named)) = names(&|count| count <= probes.min(even / 10.0) && is_no_accident(count)) {
        let was_needed = in_flight.is_none_or(|in_flight| in_flight > UNCROWDED * (replicas - idle));
        if picker != Picker::Router || was_needed {
            return Some(format!("a replica was left out: {named}"));
        }
    }
    let (_, named) =
        names(&|count| picker == Picker::Service && count < even * LEAST_OF_EVEN && is_no_accident(count))?;
    Some(format!(
        "the Service divided the connections unevenly: {named}; llmd's own load, or a router, picks for each request"
    ))
}

/// Why a run over these shares was not disaggregated, if some of them are meant to prefill.
pub(super) fn failed_disaggregation(shares: &[Share], succeeded: u64) -> Option<String> {
    let (prefilling, decoding): (Vec<&Share>, Vec<&Share>) =
        shares.iter().partition(|share| share.prefills());
    let names =
        |shares: &[&Share]| shares.iter().map(|share| share.name.as_str()).collect::<Vec<_>>().join(", ");
    let sum = |shares: &[&Share], of: fn(&Share) -> Option<u64>| {
        shares.iter().map(|own| of(own)).sum::<Option<u64>>()
    };
    if prefilling.is_empty() || decoding.is_empty() || succeeded == 0 {
        return None;
    }
    // Health probes are requests too, but have next to no prompt.
    let work = |of| Some((sum(&prefilling, of)?, sum(&decoding, of)?));
    let (prefilled, decoded) = work(|share| share.input_tokens).or_else(|| work(|share| share.requests))?;
    if prefilled * 100 <= decoded {
        return Some(format!(
            "The prefill pods did no prefill: {} got none of the load.",
            names(&prefilling)
        ));
    }
    (sum(&decoding, |share| share.transferred_tokens) == Some(0)).then(|| {
        format!(
            "The prefill pods' work was thrown away: {} received no KV cache from them.",
            names(&decoding)
        )
    })
}
