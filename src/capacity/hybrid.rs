//! Whether vLLM's hybrid cache manager is on. Without it window layers keep every token, and recurrent layers cannot run.
//!
//! Up to vLLM 0.21 a KV connector turns it off, and up to 0.19 so do KV events; from 0.13
//! `--no-disable-hybrid-kv-cache-manager` turns it on again. From 0.22 it stays on if the connector's class supports
//! it, as `NixlConnector` and `OffloadingConnector` do and `LMCacheConnectorV1` does not. A `MultiConnector` needs all
//! of its children to. An unknown connector is taken to lack support, and where that alone would give `no`
//! the answer is `unknown`.

use super::architecture::Architecture;
use super::facts::VLLM;
use super::layers::Attention;
use super::report::{Check, Verdict};
use super::server::Server;

/// Why the manager is off, if it is.
pub fn off_because(server: &Server) -> Option<String> {
    let release = server.release();
    let is_chosen = release >= VLLM.hybrid.may_be_forced_from;
    match server.disable_hybrid_kv_cache_manager {
        Some(true) => Some("--disable-hybrid-kv-cache-manager".into()),
        Some(false) if is_chosen => None,
        _ if !server.connectors().is_empty() && release < VLLM.hybrid.asks_the_connector_from => {
            Some(format!("a KV connector in vLLM {release}"))
        }
        _ => obstacle(server).or_else(|| unknown_connector(server)),
    }
}

/// What is known not to work with the manager.
fn obstacle(server: &Server) -> Option<String> {
    let release = server.release();
    if server.kv_events_config.is_some() && release < VLLM.hybrid.allows_events_from {
        return Some(format!("publishing KV events in vLLM {release}"));
    }
    let lacks_support = |name: &String| {
        VLLM.hybrid.connectors.get(name).is_some_and(|from| from.is_none_or(|from| release < from))
    };
    server.connectors().into_iter().find(lacks_support).map(|name| format!("the connector {name}"))
}

/// One that is not vLLM's own is taken to lack support, which is the costlier case.
pub fn unknown_connector(server: &Server) -> Option<String> {
    let name = server.connectors().into_iter().find(|name| !VLLM.hybrid.connectors.contains_key(name))?;
    Some(if name.is_empty() { "an unnamed connector".into() } else { format!("the connector {name}") })
}

pub fn check(model: &Architecture, server: &Server) -> Option<Check> {
    let check = |verdict, detail| Check::new("hybrid cache", verdict, detail);
    let Some(cause) = off_because(server) else {
        let detail = format!("the hybrid cache manager is asked for, and {} rules it out", obstacle(server)?);
        return Some(check(Verdict::No, detail));
    };
    let has = |kind: fn(Attention) -> bool| model.layers.iter().filter_map(|layer| layer.attention).any(kind);
    let off = format!("{cause} turns the hybrid cache manager off");
    if model.has_states() {
        Some(check(Verdict::No, format!("{off}, which recurrent layers need")))
    } else if has(|kind| kind == Attention::Full) && has(|kind| kind != Attention::Full) {
        Some(check(Verdict::Fits, format!("{off}, so window layers keep every token")))
    } else {
        None
    }
}
