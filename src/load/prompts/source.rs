//! Request bodies. Each is a function of the seed, the stage and its index, whichever shard builds it.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use rand::Rng;
use rand::rngs::SmallRng;
use rand::seq::SliceRandom;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::body::Envelope;
use super::own_requests::OwnRequest;
use super::random::{Purpose, generator};
use super::sharegpt::{Sample, TAG_WORDS};
use super::trace::Trace;
use crate::load::client::exchange::Prompt;
use crate::load::workload::data::Data;
use crate::load::workload::parse::{MAX_SEED, Workload};
use crate::summary::Segment;

/// The stage of requests that are not recorded.
pub const WARM_UP: usize = usize::MAX;

/// What a `data` section takes from files.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Material {
    pub samples: Vec<Sample>,
    pub requests: Vec<OwnRequest>,
}

/// The requests of one class, or of a load with none.
pub struct Prompts {
    pub envelope: Envelope,
    pub data: Data,
    trace: Arc<Trace>,
    material: Arc<Material>,
    extra_body: Map<String, Value>,
    /// The first of each stage, so that stages go on through the material.
    first_samples: Vec<u64>,
    word_seed: u64,
    /// The profile's, if it has one. It leaves the words alone, or a second run would hit the prefix cache.
    length_seed: u64,
    /// Shared-prefix prompts come shuffled, as in inference-perf. Groups that took turns would each have
    /// left a small cache by the time that they came again.
    order: Vec<u64>,
}

/// What one `Prompts` draws on.
pub struct Source {
    pub data: Data,
    pub material: Arc<Material>,
    pub trace: Arc<Trace>,
    /// Sets its words and lengths apart from another source's. The profile's own is 0.
    pub number: u64,
    /// How many requests it has in each stage, as far as that is known.
    pub sizes: Vec<u64>,
}

impl Prompts {
    pub fn new(workload: &Workload, envelope: Envelope, seed: u64, source: Source) -> Self {
        let Source { data, material, trace, number, sizes } = source;
        let apart = |seed| {
            if number == 0 {
                seed
            } else {
                generator(seed, Purpose::Class, number, 0).random_range(0..=MAX_SEED)
            }
        };
        let length_seed = apart(workload.seed.unwrap_or(seed));
        let mut order = match data {
            Data::SharedPrefix { groups, per_group, .. } => (0..groups * per_group).collect(),
            _ => Vec::new(),
        };
        order.shuffle(&mut generator(length_seed, Purpose::Order, 0, 0));
        Self {
            envelope,
            data,
            trace,
            material,
            extra_body: workload.extra_body.clone(),
            first_samples: sizes
                .iter()
                .scan(0, |sent, size| Some(std::mem::replace(sent, *sent + size)))
                .collect(),
            word_seed: apart(seed),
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

    /// Names the first tokens of the text that `words` gives for the same arguments.
    pub fn segment(&self, stage: usize, purpose: Purpose, major: u64, minor: u64, tokens: u64) -> Segment {
        // Another model or adapter has its own cache of the same words.
        let text = (self.words(stage, purpose, major, minor).random::<u64>(), &self.envelope.model);
        (BuildHasherDefault::<DefaultHasher>::new().hash_one(text) & MAX_SEED, tokens as u32)
    }

    /// None for a conversation, whose prompts depend on the replies.
    pub fn build(&self, stage: usize, index: u64) -> Option<Prompt> {
        let (envelope, overhead) = (&self.envelope, self.envelope.overhead);
        let mut lengths = self.lengths(Purpose::Prompt, stage as u64, index);
        let mut own = self.words(stage, Purpose::Prompt, stage as u64, index);
        Some(match &self.data {
            Data::Conversations(_) => return None,
            Data::Random { input, output } => {
                let (input, output) = (input.sample(&mut lengths), output.sample(&mut lengths));
                let words = input.saturating_sub(overhead).max(1);
                envelope.open(words, 0).words(words, &mut own).close(input.max(1), output.max(1))
            }
            Data::Traced => self.traced(stage, index),
            Data::Requests { .. } => envelope.wrap(self.next_of(&self.material.requests, stage, index)),
            Data::Template { text, repeat, max_tokens } => {
                // A warm-up counts down from the far end, so that it leaves no stage's prompt in the cache.
                let number =
                    self.first_samples.get(stage).map_or(u64::from(u32::MAX) - index, |first| first + index);
                let text = text.replace("{index}", &number.to_string()).repeat(*repeat);
                envelope.wrap(&OwnRequest::of_text(envelope.api(), &text, *max_tokens, &self.extra_body))
            }
            Data::ShareGpt(_) => {
                let Sample { text, input, output } = self.next_of(&self.material.samples, stage, index);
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
                let prompt = (envelope.open(shared + asked, 0))
                    .words(shared, &mut self.words(stage, Purpose::Prefix, group, 0))
                    .words(asked, &mut self.words(stage, Purpose::Question, group, member))
                    .close(input, output.sample(&mut lengths).max(1));
                let prefix = vec![
                    self.segment(stage, Purpose::Prefix, group, 0, envelope.opening() + shared),
                    self.segment(stage, Purpose::Question, group, member, asked),
                ];
                Prompt { prefix, ..prompt }
            }
        })
    }

    /// A warm-up takes them from the end, which the stages come to last if at all.
    fn next_of<'a, T>(&self, all: &'a [T], stage: usize, index: u64) -> &'a T {
        let (place, last) = (index as usize % all.len(), all.len() - 1);
        &all[self
            .first_samples
            .get(stage)
            .map_or(last - place, |first| (*first as usize + place) % all.len())]
    }

    /// A block's words follow from its id. Each stage, and each round through the trace, has other words.
    fn traced(&self, stage: usize, index: u64) -> Prompt {
        let (Trace { arrivals, prefixes, block_size, .. }, envelope) = (&*self.trace, &self.envelope);
        let (arrival, round) = (arrivals[index as usize % arrivals.len()], index / arrivals.len() as u64);
        let mut left = u64::from(arrival.input).saturating_sub(envelope.overhead).max(1);
        let (mut body, mut prefix, path) =
            (envelope.open(left, 0), Vec::new(), prefixes.path(arrival.prefix));
        let scope = generator(stage as u64, Purpose::Block, round, path[0].0.into()).random();
        for (branch, ids) in path {
            let before = left;
            for id in ids.iter().take(left.div_ceil((*block_size).into()) as usize) {
                let words = left.min((*block_size).into());
                body = body.words(words, &mut self.words(stage, Purpose::Block, *id, scope));
                left -= words;
            }
            // What the server puts in front is shared along with the first block.
            let tokens = before - left + if prefix.is_empty() { envelope.opening() } else { 0 };
            prefix.extend(
                (left < before).then(|| self.segment(stage, Purpose::Block, branch.into(), scope, tokens)),
            );
        }
        let body = body.words(left, &mut self.words(stage, Purpose::Prompt, stage as u64, index));
        Prompt { prefix, ..body.close(arrival.input.max(1).into(), arrival.output.max(1).into()) }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use serde_json::json;

    use super::*;
    use crate::load::prompts::vocabulary::Vocabulary;

    fn texts(data: &Value, seed: u64, stage: usize) -> Vec<String> {
        let profile = json!({ "load": { "stages": [{ "rate": 1, "duration": 1 }] }, "data": data });
        let vocabulary = Arc::new(Vocabulary::common());
        let workload = Workload::parse(&profile).unwrap();
        let envelope = Envelope::new(&workload, None, "a \"b\"", vocabulary);
        let (data, sizes) = (workload.data.clone().unwrap(), Vec::new());
        let source = Source { data, material: Arc::default(), trace: Arc::default(), number: 0, sizes };
        let prompts = Prompts::new(&workload, envelope, seed, source);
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
