//! Asks questions with known answers of the idle servers, and again during each stage.

use std::time::Duration;

use futures::{StreamExt, stream};
use serde_json::{Map, Value};
use tokio::time::sleep;

use super::lanes::Lanes;
use crate::error::{Error, Result};
use crate::load::client::exchange::{Ending, Ticket};
use crate::load::prompts::body::Envelope;
use crate::load::prompts::own_requests::OwnRequest;
use crate::load::prompts::questions;
use crate::load::prompts::source::WARM_UP;
use crate::load::workload::canaries::{Canaries, Question};
use crate::summary::{self, Outcome, WrongAnswer, excerpt};

/// Few, so that they add little to the load.
const AT_ONCE: usize = 4;
/// The first part of a stage, so that the last of them still meets the load.
const SPREAD_OVER: f64 = 0.8;
const LOOK_EVERY: Duration = Duration::from_millis(10);
const EXAMPLES: usize = 5;

pub struct Examiner {
    envelope: Envelope,
    /// Those that the idle servers got right, with their requests.
    known: Vec<(Question, OwnRequest)>,
    idle_asked: u64,
    count: u64,
}

impl Examiner {
    /// Fails if most answers are wrong already, since no fall could then be seen.
    pub async fn when_idle(
        lanes: &Lanes,
        envelope: Envelope,
        canaries: &Canaries,
        extra_body: &Map<String, Value>,
        seed: u64,
    ) -> Result<Self> {
        let (api, count) = (envelope.api(), canaries.count);
        let all = if canaries.questions.is_empty() {
            questions::made_up(api, seed, count)
        } else {
            canaries.questions.clone()
        };
        let max_tokens = canaries.max_tokens.unwrap_or(questions::usual_max_tokens(api));
        let mut fields = extra_body.clone();
        fields.insert("temperature".into(), 0.into());
        tracing::info!("asking {} canaries of the idle servers", all.len());
        let mut examiner = Self { envelope, known: Vec::new(), idle_asked: all.len() as u64, count };
        let mut wrong = Vec::new();
        for question in all {
            let request = OwnRequest::of_text(api, &question.prompt, max_tokens, &fields);
            match reply_of(&examiner.ask(lanes, &request).await) {
                Ok(reply) if questions::is_right(&reply, &question.answer) => examiner.known.push((question, request)),
                Ok(reply) => wrong.push(
                    Error::failed(format!("the idle servers got most canaries wrong, as in `{}` for `{}`", excerpt(reply.as_bytes()), question.answer))
                        .hint("if the model is sound, give it `canaries.questions` that it can answer, or more `canaries.max_tokens`"),
                ),
                Err(cause) => wrong.push(Error::failed(format!("the idle servers did not answer the canaries: {cause}"))),
            }
            if wrong.len() as u64 * 2 > examiner.idle_asked {
                return Err(wrong.swap_remove(0));
            }
        }
        Ok(examiner)
    }

    /// Spreads them over a stage. `progress` gives the share of it that has begun, and nothing once it is over.
    pub async fn under_load(&self, lanes: &Lanes, progress: impl Fn() -> Option<f64>) -> summary::Canaries {
        let asks = stream::iter((0..self.count).zip(self.known.iter().cycle())).map(
            async |(number, (question, request))| {
                while progress()? <= SPREAD_OVER * number as f64 / self.count as f64 {
                    sleep(LOOK_EVERY).await;
                }
                Some((question, self.ask(lanes, request).await))
            },
        );
        let mut found = summary::Canaries {
            idle_asked: self.idle_asked,
            idle_right: self.known.len() as u64,
            ..Default::default()
        };
        for (question, ending) in
            asks.buffer_unordered(AT_ONCE).collect::<Vec<_>>().await.into_iter().flatten()
        {
            found.asked += 1;
            let Ok(reply) = reply_of(&ending).map_err(|cause| found.failure = Some(cause)) else { continue };
            found.answered += 1;
            found.input_tokens += u64::from(ending.input_tokens.unwrap_or(0));
            found.output_tokens += u64::from(ending.output_tokens.unwrap_or(0));
            if questions::is_right(&reply, &question.answer) {
                found.right += 1;
            } else if found.wrong.len() < EXAMPLES {
                found.wrong.push(WrongAnswer {
                    expected: question.answer.clone(),
                    reply: excerpt(reply.as_bytes()),
                });
            }
        }
        found
    }

    async fn ask(&self, lanes: &Lanes, request: &OwnRequest) -> Ending {
        lanes.send(Ticket::aside(WARM_UP, self.envelope.wrap(request), true)).await
    }
}

/// A reply with no text is an answer too, and a wrong one.
fn reply_of(ending: &Ending) -> Result<String, String> {
    let escaped = ending.reply.as_ref().filter(|_| matches!(ending.outcome, Outcome::Ok | Outcome::Empty));
    let escaped = escaped.ok_or_else(|| ending.error.clone().unwrap_or_default())?;
    Ok(serde_json::from_str(&format!("\"{escaped}\"")).unwrap_or_else(|_| escaped.clone()))
}
