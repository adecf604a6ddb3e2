//! Learns how many tokens the server's chat template adds, by asking for one token.

use std::time::Duration;

use tokio::time::timeout;

use super::lanes::Lanes;
use crate::load::client::exchange::{Prompt, Ticket};
use crate::load::prompts::body::Envelope;
use crate::load::prompts::random::{Purpose, generator};
use crate::load::prompts::source::WARM_UP;

pub const MOST_REQUESTS: u64 = 2;
const WORDS: u64 = 8;
const PATIENCE: Duration = Duration::from_secs(60);

pub async fn learn_template(lanes: &Lanes, envelope: &mut Envelope, seed: u64, with_turns: bool) {
    let mut random = generator(seed, Purpose::Probe, lanes.settings.shard, 0);
    let single = envelope.open(WORDS, 0).words(WORDS, &mut random).close(WORDS, 1);
    let Some(overhead) = excess(lanes, single).await else {
        tracing::warn!(
            "the server did not count a trial prompt, so its chat template comes on top of each length"
        );
        return;
    };
    envelope.overhead = overhead;
    if with_turns {
        let body = envelope.open(2 * WORDS, 0).words(WORDS, &mut random).reply("Yes");
        let double = body.words(WORDS, &mut random).close(overhead + 2 * WORDS + 1, 1);
        envelope.turn_overhead = excess(lanes, double).await.unwrap_or(envelope.turn_overhead);
    }
}

/// How many more tokens the server counts than the prompt is known to have.
async fn excess(lanes: &Lanes, prompt: Prompt) -> Option<u64> {
    let (known, ticket) = (prompt.input_tokens, Ticket::aside(WARM_UP, prompt, false));
    u64::from(timeout(PATIENCE, lanes.send(ticket)).await.ok()?.input_tokens?).checked_sub(known)
}
