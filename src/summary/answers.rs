//! Whether the answers to the canaries, which are questions with known answers, got worse under load.

use serde::{Deserialize, Serialize};

/// The share of right answers that batching alone may turn wrong.
const USUAL_FALL: f64 = 0.02;
/// A fall that chance gives less often than this is a fault.
const CHANCE: f64 = 1e-3;
const FEWEST_TO_TELL: u64 = 10;

/// Under load, llmd asks only the questions that the idle servers got right.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Canaries {
    pub idle_asked: u64,
    pub idle_right: u64,
    pub asked: u64,
    /// Those of `asked` that got a reply. The others say nothing of its text.
    pub answered: u64,
    pub right: u64,
    /// Why the last of the others got none.
    pub failure: Option<String>,
    /// Of those that were answered, for the audit.
    pub input_tokens: u64,
    pub output_tokens: u64,
    /// The first few.
    pub wrong: Vec<WrongAnswer>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct WrongAnswer {
    pub expected: String,
    pub reply: String,
}

impl Canaries {
    pub fn problem(&self) -> Option<String> {
        if let Some(cause) = self.failure.as_ref().filter(|_| self.answered * 2 < self.asked) {
            return Some(format!(
                "{} of {} canaries got no reply under load: {cause}",
                self.asked - self.answered,
                self.asked
            ));
        }
        let (wrong, example) = (self.answered - self.right, self.wrong.first()?);
        (chance_of_at_least(wrong, self.answered) < CHANCE).then(|| {
            format!(
                "{wrong} of {} canaries that were right when idle were wrong under load, as in `{}` for `{}`",
                self.answered, example.reply, example.expected
            )
        })
    }

    pub fn warning(&self) -> Option<String> {
        (self.answered < FEWEST_TO_TELL).then(|| {
            format!(
                "only {} canaries were answered under load, which is too few to show a small fall",
                self.answered
            )
        })
    }
}

/// The upper tail of the binomial distribution.
fn chance_of_at_least(wrong: u64, of: u64) -> f64 {
    let odds = USUAL_FALL / (1.0 - USUAL_FALL);
    let chances = (0..wrong).scan((1.0 - USUAL_FALL).powi(of as i32), |chance, count| {
        Some(std::mem::replace(chance, *chance * odds * (of - count) as f64 / (count + 1) as f64))
    });
    1.0 - chances.sum::<f64>()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn six_wrong_of_48_are_a_fall_and_five_are_not() {
        assert!((chance_of_at_least(5, 48) - 0.002_69).abs() < 1e-4);
        assert!(chance_of_at_least(6, 48) < CHANCE && chance_of_at_least(3, 3) < CHANCE);
    }
}
