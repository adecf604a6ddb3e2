//! Canaries that llmd makes up. Each asks for four words back, which even a very small model can do.

use std::sync::LazyLock;

use rand::seq::IndexedRandom;
use regex::Regex;

use super::random::{Purpose, generator};
use crate::load::workload::canaries::Question;
use crate::summary::Api;

const NOUNS: &str = "apple river table horse cloud paper green stone music chair window garden bread tiger ocean \
    candle silver forest doctor winter button yellow market pencil bridge coffee rabbit island engine flower";
const WORDS: usize = 4;

/// No two have one answer, so a reply that reaches the wrong request is wrong.
pub fn made_up(api: Api, seed: u64, count: u64) -> Vec<Question> {
    let nouns: Vec<&str> = NOUNS.split_whitespace().collect();
    let question = |number| {
        let mut random = generator(seed, Purpose::Canary, number, 0);
        let answer = nouns.choose_multiple(&mut random, WORDS).copied().collect::<Vec<_>>().join(" ");
        let prompt = match api {
            Api::Chat => format!("The password is \"{answer}\". What is the password?"),
            Api::Completions => format!(
                "The password is: {answer}.\nAgain, the password is: {answer}.\nAgain, the password is:"
            ),
        };
        Question { prompt, answer }
    };
    (0..count).map(question).collect()
}

/// Enough for the answer. In chat, a model may think first.
pub fn usual_max_tokens(api: Api) -> u64 {
    if api == Api::Chat { 256 } else { 16 }
}

/// Whether the reply has the answer's words in a row, whatever their case and the marks between them.
pub fn is_right(reply: &str, answer: &str) -> bool {
    static WORD: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\B-\d+(?:\.\d+)?|\d+\.\d+|[^\W_]+").expect("a fixed pattern"));
    let words = |text| Vec::from_iter(WORD.find_iter(text).map(|word| word.as_str().to_lowercase()));
    let answer = words(answer);
    words(reply).windows(answer.len().max(1)).any(|run| run == answer)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_number_must_match_whole() {
        let verdicts =
            ["It is 51.", "**51**", "-51", "51.7", "151"].map(|reply| super::is_right(reply, "51"));
        assert_eq!(verdicts, [true, true, false, false, false]);
    }
}
