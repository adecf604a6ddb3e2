//! Request bodies. Each is a function of the seed, the stage and its index, whichever shard builds it.

use std::sync::Arc;

use rand::rngs::SmallRng;
use rand::seq::SliceRandom;

use super::body::Envelope;
use super::random::{Purpose, generator};
use super::sharegpt::{Sample, TAG_WORDS};
use super::trace::Arrival;
use crate::load::client::exchange::Prompt;
use crate::load::workload::data::Data;
use crate::load::workload::parse::Workload;

/// The stage of requests that are not recorded.
pub const WARM_UP: usize = usize::MAX;

pub struct Prompts {
    pub envelope: Envelope,
    pub data: Data,
    pub trace: Arc<Vec<Arrival>>,
    samples: Vec<Sample>,
    /// The first of each stage, so that stages go on through the samples.
    first_samples: Vec<u64>,
    word_seed: u64,
    /// The profile's, if it has one. It leaves the words alone, or a second run would hit the prefix cache.
    length_seed: u64,
    /// Shared-prefix prompts come shuffled, as in inference-perf. Groups that took turns would each have
    /// left a small cache by the time that they came again.
    order: Vec<u64>,
}

impl Prompts {
    pub fn new(
        workload: &Workload,
        envelope: Envelope,
        seed: u64,
        samples: Vec<Sample>,
        trace: Arc<Vec<Arrival>>,
    ) -> Self {
        let length_seed = workload.seed.unwrap_or(seed);
        let mut order = match workload.data {
            Data::SharedPrefix { groups, per_group, .. } => (0..groups * per_group).collect(),
            _ => Vec::new(),
        };
        order.shuffle(&mut generator(length_seed, Purpose::Order, 0, 0));
        let sizes = workload.stages.iter().map(|stage| stage.requests().unwrap_or(0));
        Self {
            envelope,
            data: workload.data.clone(),
            trace,
            samples,
            first_samples: sizes.scan(0, |sent, size| Some(std::mem::replace(sent, *sent + size))).collect(),
            word_seed: seed,
            length_seed,
            order,
        }
    }

    /// Decides lengths, orders and times.
    pub fn lengths(&self, purpose: Purpose, major: u64, minor: u64) -> SmallRng {
        generator(self.length_seed, purpose, major, minor)
    }

    /// Decides text. A warm-up has its own, even where stages share theirs.
    pub fn words(&self, stage: usize, purpose: Purpose, major: u64, minor: u64) -> SmallRng {
        // Seeds have 53 bits, so the top two set these streams apart from those of any lengths.
        let space = if stage == WARM_UP { 1 << 63 } else { 1 << 62 };
        generator(self.word_seed | space, purpose, major, minor)
    }

    /// None for a conversation, whose prompts depend on the replies.
    pub fn build(&self, stage: usize, index: u64) -> Option<Prompt> {
        let (envelope, overhead) = (&self.envelope, self.envelope.overhead);
        let mut lengths = self.lengths(Purpose::Prompt, stage as u64, index);
        let mut own = self.words(stage, Purpose::Prompt, stage as u64, index);
        let mut random = |input: u64, output: u64| {
            let words = input.saturating_sub(overhead).max(1);
            envelope.open(words, 0).words(words, &mut own).close(input.max(1), output.max(1))
        };
        Some(match &self.data {
            Data::Conversations(_) => return None,
            Data::Random { input, output } => random(input.sample(&mut lengths), output.sample(&mut lengths)),
            Data::Traced => {
                let arrival = self.trace[index as usize % self.trace.len()];
                random(arrival.input.into(), arrival.output.into())
            }
            Data::ShareGpt(_) => {
                let position = self.first_samples.get(stage).unwrap_or(&0) + index;
                let Sample { text, input, output } = &self.samples[position as usize % self.samples.len()];
                let body = envelope.open(TAG_WORDS, text.len()).words(TAG_WORDS, &mut own).text(text);
                body.close(overhead + TAG_WORDS + input, *output)
            }
            Data::SharedPrefix { per_group, prefix, question, output, .. } => {
                let number = self.order[index as usize % self.order.len()];
                let (group, member) = (number / per_group, number % per_group);
                let prefix = prefix.sample(&mut self.lengths(Purpose::Prefix, group, 0));
                let input =
                    prefix + question.sample(&mut self.lengths(Purpose::Question, group, member)).max(1);
                let shared = prefix.saturating_sub(overhead);
                let asked = input.saturating_sub(overhead + shared).max(1);
                (envelope.open(shared + asked, 0))
                    .words(shared, &mut self.words(stage, Purpose::Prefix, group, 0))
                    .words(asked, &mut self.words(stage, Purpose::Question, group, member))
                    .close(input, output.sample(&mut lengths).max(1))
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use serde_json::{Value, json};

    use super::*;
    use crate::load::prompts::vocabulary::Vocabulary;

    fn texts(data: &Value, seed: u64, stage: usize) -> Vec<String> {
        let profile = json!({ "load": { "stages": [{ "rate": 1, "duration": 1 }] }, "data": data });
        let vocabulary = Arc::new(Vocabulary::common());
        let workload = Workload::parse(&profile).unwrap();
        let envelope = Envelope::new(&workload, "a \"b\"", vocabulary);
        let prompts = Prompts::new(&workload, envelope, seed, Vec::new(), Arc::default());
        let text = |prompt: Prompt| {
            let body: Value = serde_json::from_slice(&prompt.body).unwrap();
            let text = body["prompt"].as_str().unwrap();
            assert_eq!(body["model"], "a \"b\"");
            assert_eq!(text.split_whitespace().count() as u64, prompt.input_tokens);
            text.to_owned()
        };
        (0..24).map(|index| text(prompts.build(stage, index).unwrap())).collect()
    }

    fn distinct_starts(texts: &[String], words: usize) -> usize {
        let starts = texts.iter().map(|text| text.split_whitespace().take(words).collect::<Vec<_>>());
        starts.collect::<HashSet<_>>().len()
    }

    #[test]
    fn random_prompts_differ_by_seed_stage_and_index_and_repeat_under_one_seed() {
        let data = json!({ "input_distribution": 32, "output_distribution": 4 });
        let all = [texts(&data, 1, 0), texts(&data, 1, 1), texts(&data, 2, 0)].concat();
        assert_eq!(distinct_starts(&all, 8), 72);
        assert_eq!(texts(&data, 1, 0), all[..24]);
    }

    #[test]
    fn shared_prefixes_come_in_the_groups_asked_for() {
        let shared = json!({ "num_groups": 3, "num_prompts_per_group": 4, "system_prompt_len": 20 });
        let all = texts(&json!({ "type": "shared_prefix", "shared_prefix": shared }), 1, 0);
        assert_eq!((distinct_starts(&all, 20), distinct_starts(&all, 70)), (3, 12));
    }

    #[test]
    fn a_shared_prefix_may_come_again_before_every_other_has_come() {
        let shared = json!({ "num_groups": 24, "num_prompts_per_group": 4, "system_prompt_len": 20 });
        let all = texts(&json!({ "type": "shared_prefix", "shared_prefix": shared }), 1, 0);
        assert!((12..22).contains(&distinct_starts(&all, 20)));
    }
}
