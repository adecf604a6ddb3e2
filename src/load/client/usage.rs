//! The server's own counts of a request's tokens.

use serde::Deserialize;

#[derive(Default)]
pub struct Usage {
    pub prompt_tokens: Option<u32>,
    pub cached_tokens: Option<u32>,
    completion_tokens: Option<u32>,
    reasoning_tokens: Option<u32>,
    total_tokens: Option<u32>,
}

/// As one event gives them: maybe only some, and with 0 or -1 for one that is not known.
#[derive(Deserialize)]
pub struct Counts {
    prompt_tokens: Option<f64>,
    completion_tokens: Option<f64>,
    total_tokens: Option<f64>,
    /// Where SGLang puts it.
    reasoning_tokens: Option<f64>,
    prompt_tokens_details: Option<PromptDetails>,
    completion_tokens_details: Option<CompletionDetails>,
}

#[derive(Deserialize)]
struct PromptDetails {
    cached_tokens: Option<f64>,
}

#[derive(Deserialize)]
struct CompletionDetails {
    reasoning_tokens: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Generated {
    /// Reasoning included.
    pub tokens: u32,
    /// Those of them that are reasoning which the stream did not show.
    pub hidden: u32,
}

impl Usage {
    pub fn update(&mut self, counts: Counts) {
        let known =
            |count: Option<f64>, least| count.filter(|count| *count >= least).map(|count| count as u32);
        let cached = counts.prompt_tokens_details.and_then(|details| details.cached_tokens);
        let reasoning = counts.completion_tokens_details.and_then(|details| details.reasoning_tokens);
        self.prompt_tokens = known(counts.prompt_tokens, 1.0).or(self.prompt_tokens);
        self.cached_tokens = known(cached, 0.0).or(self.cached_tokens);
        self.completion_tokens = known(counts.completion_tokens, 1.0).or(self.completion_tokens);
        self.reasoning_tokens = known(reasoning.or(counts.reasoning_tokens), 1.0).or(self.reasoning_tokens);
        self.total_tokens = known(counts.total_tokens, 1.0).or(self.total_tokens);
    }

    /// A count from before further output is no longer the total.
    pub fn outdate(&mut self) {
        *self =
            Self { prompt_tokens: self.prompt_tokens, cached_tokens: self.cached_tokens, ..Self::default() };
    }

    /// For a stream of so many `events` with output, of which `reasoning_events` came before any answer.
    ///
    /// OpenAI and vLLM count reasoning in `completion_tokens`. Others leave it out, and no field says which.
    pub fn generated(&self, events: u32, reasoning_events: u32) -> Option<Generated> {
        let completion = self.completion_tokens.or(self.reasoning_tokens.map(|_| 0))?;
        let surplus = self
            .total_tokens
            .zip(self.prompt_tokens)
            .map_or(0, |(total, prompt)| total.saturating_sub(prompt).saturating_sub(completion));
        let reported = self.reasoning_tokens.or((surplus > 0 && reasoning_events > 0).then_some(surplus));
        let reasoning = reported.unwrap_or(reasoning_events);
        let is_left_out = reported.is_some_and(|reasoning| reasoning > completion || reasoning == surplus)
            || (reasoning / 2 + 1..=reasoning).contains(&events.saturating_sub(completion));
        let tokens = completion.saturating_add(if is_left_out { reasoning } else { 0 });
        // More events than the answer has tokens means that the reasoning came as ordinary text.
        let is_hidden = reasoning_events == 0 && events <= tokens.saturating_sub(reasoning);
        Some(Generated { tokens, hidden: if is_hidden { reasoning } else { 0 } })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn reasoning_is_counted_once_whichever_way_it_is_reported() {
        // Each reply has 40 tokens, after a prompt of 100.
        for (completion, reasoning, total, events, reasoning_events, hidden) in [
            (40, 30, 140, 40, 30, 0),
            (40, 0, 140, 41, 30, 0),
            (40, 30, 140, 10, 8, 0),
            (40, 40, 140, 40, 40, 0),
            (40, 30, 140, 40, 0, 0),
            (40, 0, 156, 40, 0, 0),
            (10, 30, 110, 10, 8, 0),
            (30, 10, 140, 10, 3, 0),
            (30, 10, 130, 40, 10, 0),
            (30, 0, 140, 10, 3, 0),
            (30, 0, 130, 40, 10, 0),
            (0, 40, 0, 40, 40, 0),
            (40, 30, 140, 10, 0, 30),
            (10, 30, 140, 10, 0, 30),
        ] {
            let counts = json!({
                "prompt_tokens": 100, "completion_tokens": completion, "total_tokens": total,
                "completion_tokens_details": { "reasoning_tokens": reasoning },
            });
            let mut usage = Usage::default();
            usage.update(Counts::deserialize(&counts).unwrap());
            let found = usage.generated(events, reasoning_events);
            assert_eq!(found, Some(Generated { tokens: 40, hidden }), "{counts} in {events} events");
        }
    }
}
