//! Request bodies. Each is a function of the seed, the stage and its index, whichever shard builds it.

use std::sync::Arc;

use bytes::Bytes;
use rand::Rng;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use serde_json::json;

use super::schedule::{Purpose, generator};
use super::vocabulary::Vocabulary;
use super::workload::{Api, Data, Workload};

pub struct Prompts {
    vocabulary: Arc<Vocabulary>,
    data: Data,
    seed: u64,
    /// The order in which shared prefixes take turns.
    groups: Vec<u64>,
    /// The JSON on either side of the prompt's text.
    opening: String,
    closing: &'static str,
}

pub struct Prompt {
    pub body: Bytes,
    pub input_tokens: u64,
    pub output_tokens: u64,
}

impl Prompts {
    pub fn new(workload: &Workload, model: &str, seed: u64, vocabulary: Arc<Vocabulary>) -> Self {
        let mut opening =
            format!(r#"{{"model":{},"stream":true,"stream_options":{{"include_usage":true}},"#, json!(model));
        if workload.ignore_eos {
            opening += r#""ignore_eos":true,"#;
            if workload.api == Api::Completions {
                // Past its natural end a model may repeat a special token, which vLLM would send as no text.
                opening += r#""skip_special_tokens":false,"#;
            }
        }
        let (field, closing) = match workload.api {
            Api::Completions => (r#""prompt":""#, r#"""#),
            Api::Chat => (r#""messages":[{"role":"user","content":""#, r#""}]"#),
        };
        let mut groups = match workload.data {
            Data::SharedPrefix { groups, .. } => (0..groups).collect(),
            Data::Random { .. } => Vec::new(),
        };
        groups.shuffle(&mut generator(seed, Purpose::Order, 0, 0));
        Self { vocabulary, data: workload.data.clone(), seed, groups, opening: opening + field, closing }
    }

    pub fn build(&self, stage: usize, index: u64) -> Prompt {
        let mut body = self.opening.clone().into_bytes();
        let mut own = generator(self.seed, Purpose::Prompt, stage as u64, index);
        let added = self.vocabulary.added_tokens;
        let mut write = |tokens: u64, random: &mut StdRng| {
            body.reserve(tokens as usize * 8);
            self.vocabulary.append(&mut body, tokens, random);
            tokens
        };
        let (words, output) = match &self.data {
            Data::Random { input, output } => {
                (write(input.sample(&mut own).saturating_sub(added).max(1), &mut own), output)
            }
            Data::SharedPrefix { groups, per_group, prefix, question, output } => {
                // Each round starts at another group, so that a round-robin balancer cannot fall into step.
                let round = index / groups;
                let shift = generator(self.seed, Purpose::Order, 1, round).random_range(0..*groups);
                let group = self.groups[((index + shift) % groups) as usize];
                let mut shared = generator(self.seed, Purpose::Prefix, group, 0);
                let mut asked = generator(self.seed, Purpose::Question, group, round % per_group);
                let prefix = write(prefix.sample(&mut shared).saturating_sub(added), &mut shared);
                (prefix + write(question.sample(&mut asked).max(1), &mut asked), output)
            }
        };
        let output_tokens = output.sample(&mut own).max(1);
        body.extend_from_slice(format!(r#"{},"max_tokens":{output_tokens}}}"#, self.closing).as_bytes());
        Prompt { body: body.into(), input_tokens: words + added, output_tokens }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use serde_json::Value;

    use super::*;

    fn texts(data: &Value, seed: u64, stage: usize) -> Vec<String> {
        let profile = json!({ "load": { "stages": [{ "rate": 1, "duration": 1 }] }, "data": data });
        let vocabulary = Arc::new(Vocabulary::load(None).unwrap());
        let prompts = Prompts::new(&Workload::parse(&profile).unwrap(), "a \"b\"", seed, vocabulary);
        let text = |prompt: Prompt| {
            let body: Value = serde_json::from_slice(&prompt.body).unwrap();
            let text = body["prompt"].as_str().unwrap();
            assert_eq!(body["model"], "a \"b\"");
            assert_eq!(text.split_whitespace().count() as u64, prompt.input_tokens);
            text.to_owned()
        };
        (0..24).map(|index| text(prompts.build(stage, index))).collect()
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
}
