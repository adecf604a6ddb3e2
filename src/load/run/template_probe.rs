//! Learns how many tokens the server's chat template adds, by asking for one token.

use std::time::Duration;

use tokio::time::{Instant, timeout};

use crate::load::client::exchange::{Client, Prompt, Ticket};
use crate::load::prompts::body::Envelope;
use crate::load::prompts::random::{Purpose, generator};
use crate::load::prompts::source::WARM_UP;

pub const MOST_REQUESTS: u64 = 2;
const WORDS: u64 = 8;
const PATIENCE: Duration = Duration::from_secs(60);

pub async fn learn_template(client: &Client, envelope: &mut Envelope, seed: u64, with_turns: bool) {
    let mut random = generator(seed, Purpose::Probe, client.shard, 0);
    let single = envelope.open(WORDS, 0).words(WORDS, &mut random).close(WORDS, 1);
    let Some(overhead) = excess(client, single).await else {
        tracing::warn!(
            "the server did not count a trial prompt, so its chat template comes on top of each length"
        );
        return;
    };
    envelope.overhead = overhead;
    if with_turns {
        let body = envelope.open(2 * WORDS, 0).words(WORDS, &mut random).reply("Yes");
        let double = body.words(WORDS, &mut random).close(overhead + 2 * WORDS + 1, 1);
        envelope.turn_overhead = excess(client, double).await.unwrap_or(envelope.turn_overhead);
    }
}

/// How many more tokens the server counts than the prompt is known to have.
async fn excess(client: &Client, prompt: Prompt) -> Option<u64> {
    let (known, now) = (prompt.input_tokens, Instant::now());
    let ticket =
        Ticket { stage: WARM_UP, index: 0, prompt, scheduled: now, released: now, keep_reply: false };
    u64::from(timeout(PATIENCE, client.send(ticket)).await.ok()?.input_tokens?).checked_sub(known)
}
