//! One conversation: each turn's prompt is its system prompt, the turns so far and a new question.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::time::Instant;

use super::body::Body;
use super::random::Purpose;
use super::source::{Prompts, WARM_UP};
use crate::load::client::exchange::{Ending, Prompt};
use crate::load::workload::data::Conversations;
use crate::summary::Outcome;

/// Kept free once a prompt holds replies, which a server may count a little differently.
const MARGIN: u64 = 200;

pub struct Conversation {
    stage: usize,
    number: u64,
    /// The words in the two parts of the system prompt.
    shared: u64,
    own: u64,
    /// After so many turns it starts again from the system prompt.
    turns: u64,
    asked: u64,
    history: VecDeque<Turn>,
    /// When the user has finished thinking about the last reply.
    pub ready: Option<Instant>,
}

/// Words are drawn again for each prompt, so only replies take memory.
pub struct Turn {
    key: u64,
    words: u64,
    reply: String,
    /// All that it adds to later prompts.
    tokens: u64,
    expected_input: u64,
    output: u64,
    think: Duration,
}

impl Conversation {
    pub fn new(prompts: &Prompts, shape: &Conversations, stage: usize, number: u64) -> Self {
        let shared = shape.shared.sample(&mut prompts.lengths(Purpose::Prefix, number % shape.groups, 0));
        let mut random = prompts.lengths(Purpose::Persona, number, 0);
        Self {
            stage,
            number,
            shared: shared.saturating_sub(prompts.envelope.overhead),
            own: shape.own.sample(&mut random),
            turns: shape.turns.as_ref().map_or(u64::MAX, |turns| turns.sample(&mut random).max(1)),
            asked: 0,
            history: VecDeque::new(),
            ready: None,
        }
    }

    pub fn thinking_until(&self) -> Option<Instant> {
        self.ready.filter(|ready| *ready > Instant::now())
    }

    pub fn ask(&mut self, prompts: &Prompts, shape: &Conversations) -> (Prompt, Turn) {
        let round = self.asked % self.turns;
        if round == 0 {
            self.history.clear();
        }
        let mut random = prompts.lengths(Purpose::Question, self.number, round);
        let (question, output) =
            (shape.question.sample(&mut random), shape.output.sample(&mut random).max(1));
        let think_ms = if self.stage == WARM_UP { 0 } else { shape.think_ms.sample(&mut random) };
        let overhead = prompts.envelope.overhead;
        let room = shape.max_model_len.saturating_sub(output + overhead);
        let words = question.min(room).max(1);
        let input = overhead + words + self.fit(room.saturating_sub(words));
        let key = self.asked.wrapping_mul(shape.count).wrapping_add(self.number);
        self.asked += 1;
        let think = Duration::from_millis(think_ms);
        let turn = Turn { key, words, reply: String::new(), tokens: 0, expected_input: input, output, think };
        (self.write(prompts, shape, &turn), turn)
    }

    /// Drops the oldest turns and then the end of the system prompt, and returns the tokens left.
    fn fit(&mut self, room: u64) -> u64 {
        let mut past: u64 = self.history.iter().map(|turn| turn.tokens).sum();
        while self.shared + self.own + past + MARGIN > room
            && let Some(oldest) = self.history.pop_front()
        {
            past -= oldest.tokens;
        }
        self.shared = self.shared.min(room);
        self.own = self.own.min(room - self.shared);
        self.shared + self.own + past
    }

    fn write(&self, prompts: &Prompts, shape: &Conversations, next: &Turn) -> Prompt {
        let draw = |purpose, major, minor| prompts.words(self.stage, purpose, major, minor);
        let question = |turn: &Turn| draw(Purpose::Question, self.stage as u64, turn.key);
        let sharing = if shape.shared_across_stages { 0 } else { self.stage as u64 };
        let words =
            self.shared + self.own + next.words + self.history.iter().map(|turn| turn.words).sum::<u64>();
        let replies = self.history.iter().map(|turn| turn.reply.len() + Body::REPLY_BYTES).sum();
        let mut body = (prompts.envelope.open(words, replies))
            .words(self.shared, &mut draw(Purpose::Prefix, self.number % shape.groups, sharing))
            .words(self.own, &mut draw(Purpose::Persona, self.number, self.stage as u64));
        for turn in &self.history {
            body = body.words(turn.words, &mut question(turn)).reply(&turn.reply);
        }
        let system = prompts.envelope.overhead + self.shared;
        let (stage, first) = (self.stage, self.history.front().unwrap_or(next));
        // The turns are one text that grows, and the next turn finds this one's reply in it.
        let turns = (next.expected_input + next.output).saturating_sub(system + self.own);
        let prefix = vec![
            prompts.segment(stage, Purpose::Prefix, self.number % shape.groups, sharing, system),
            prompts.segment(stage, Purpose::Persona, self.number, stage as u64, self.own),
            prompts.segment(stage, Purpose::Question, stage as u64, first.key, turns),
        ];
        Prompt {
            prefix,
            ..body.words(next.words, &mut question(next)).close(next.expected_input, next.output)
        }
    }

    /// A turn that failed is left out, and the conversation goes on from the one before.
    pub async fn hear(&mut self, prompts: &Prompts, turn: Turn, ending: Ending) {
        self.ready = Some(Instant::now());
        let Some(reply) = ending.reply.filter(|_| ending.outcome == Outcome::Ok) else { return };
        let Ok(text) = serde_json::from_str::<String>(&format!("\"{reply}\"")) else { return };
        self.ready = Some(Instant::now() + turn.think);
        // The server's count corrects that of the last reply, so that errors do not add up.
        if let (Some(counted), Some(last)) = (ending.input_tokens, self.history.back_mut()) {
            last.tokens = (last.tokens + u64::from(counted)).saturating_sub(turn.expected_input);
        }
        let mut tokens = None;
        if prompts.envelope.vocabulary.can_count() {
            // Off this thread, which is timing other streams.
            let (vocabulary, chat) = (prompts.envelope.vocabulary.clone(), prompts.envelope.chat);
            let count =
                move || if chat { vocabulary.count(&text) } else { vocabulary.count_after_word(&text) };
            tokens = tokio::task::spawn_blocking(count).await.ok().flatten();
        }
        let tokens = tokens.or(ending.output_tokens.map(u64::from)).unwrap_or(turn.output);
        let tokens = turn.words + tokens + prompts.envelope.turn_overhead;
        self.history.push_back(Turn { reply, tokens, ..turn });
    }
}
