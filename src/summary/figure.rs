//! The figures of a stage that SLOs, tables, reports and comparisons name.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use self::Figure::*;
use super::record::Record;

/// What a latency gives, in the order in which it is shown.
pub const STATISTICS: [&str; 7] = ["mean", "min", "p50", "p90", "p95", "p99", "max"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Figure {
    Ttft,
    Tpot,
    Itl,
    E2e,
    FirstAnswer,
    TtftFromScheduled,
    E2eFromScheduled,
    ErrorRate,
    Requests,
    Goodput,
    GoodShare,
    InputTokens,
    OutputTokens,
    SteadyOutputTokens,
    OutputTokensPerGpu,
    Cost,
}

impl Figure {
    /// In ms, each with its statistics.
    pub const LATENCIES: [Self; 7] = [Ttft, Tpot, Itl, E2e, FirstAnswer, TtftFromScheduled, E2eFromScheduled];
    /// Those that any harness may give.
    pub const MAIN_LATENCIES: [Self; 4] = [Ttft, Tpot, Itl, E2e];
    /// One number each.
    pub const RATES: [Self; 9] = [
        ErrorRate,
        Requests,
        Goodput,
        GoodShare,
        InputTokens,
        OutputTokens,
        SteadyOutputTokens,
        OutputTokensPerGpu,
        Cost,
    ];

    /// Its key in `summary.json`.
    pub fn name(self) -> &'static str {
        self.words().0
    }

    /// What a table for people calls it.
    pub fn label(self) -> &'static str {
        self.words().1
    }

    /// As in `ttft_ms.p99`.
    pub fn path(self, statistic: Option<&str>) -> String {
        statistic.map_or(self.name().into(), |statistic| format!("{}.{statistic}", self.name()))
    }

    /// One request's latency in microseconds. Its inter-token latency is its mean gap.
    pub fn of_request(self, record: &Record) -> Option<u64> {
        match self {
            Ttft => record.ttft_us,
            Tpot => Some(record.tpot_ns()? / 1000),
            Itl => record.e2e_us?.saturating_sub(record.ttft_us?).checked_div(record.gaps_us.len() as u64),
            E2e => record.e2e_us,
            FirstAnswer => record.first_answer_us,
            TtftFromScheduled => Some(record.waited_us() + record.ttft_us?),
            E2eFromScheduled => Some(record.waited_us() + record.e2e_us?),
            _ => None,
        }
    }

    /// What a sentence calls it.
    fn phrase(self) -> &'static str {
        match self {
            E2e => "end-to-end latency",
            TtftFromScheduled => "time from falling due to the first token",
            E2eFromScheduled => "time from falling due to the last token",
            Requests => "requests a second",
            Goodput => "good requests a second",
            GoodShare => "share of good requests",
            InputTokens => "prompt tokens a second",
            OutputTokens => "output tokens a second",
            SteadyOutputTokens => "steady output tokens a second",
            OutputTokensPerGpu => "output tokens a second per GPU",
            Cost => "cost of a million output tokens",
            _ => self.label(),
        }
    }

    fn words(self) -> (&'static str, &'static str) {
        match self {
            Ttft => ("ttft_ms", "time to first token"),
            Tpot => ("tpot_ms", "time per output token"),
            Itl => ("itl_ms", "inter-token latency"),
            E2e => ("e2e_ms", "end to end"),
            FirstAnswer => ("first_answer_ms", "time to first answer"),
            TtftFromScheduled => ("ttft_from_scheduled_ms", "first token, from scheduled"),
            E2eFromScheduled => ("e2e_from_scheduled_ms", "end to end, from scheduled"),
            ErrorRate => ("error_rate", "error rate"),
            Requests => ("requests_per_s", "req/s"),
            Goodput => ("goodput_per_s", "good/s"),
            GoodShare => ("good_share", "good share"),
            InputTokens => ("input_tokens_per_s", "in tok/s"),
            OutputTokens => ("output_tokens_per_s", "out tok/s"),
            SteadyOutputTokens => ("steady_output_tokens_per_s", "steady"),
            OutputTokensPerGpu => ("output_tokens_per_s_per_gpu", "per GPU"),
            Cost => ("cost_per_million_output_tokens", "cost/M"),
        }
    }
}

/// The text with each figure's key, and any SLO on it, written out for a reader who knows no keys.
pub fn in_words(text: &str) -> String {
    static NAMED: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"\b([a-z0-9]+(?:_[a-z]+)+)(?:\.(mean|min|max|p\d\d))?(?: ([<>]=?) ([\d.]*\d))?")
            .expect("a fixed pattern")
    });
    let written = NAMED.replace_all(text, |found: &Captures| {
        let mut all = Figure::LATENCIES.into_iter().chain(Figure::RATES);
        let Some(figure) = all.find(|figure| figure.name() == &found[1]) else { return found[0].to_owned() };
        let statistic =
            found.get(2).map(|own| format!("{} ", own.as_str().replace("p50", "median"))).unwrap_or_default();
        let limit = found.get(3).map(|comparison| {
            let words = [("<", "under"), ("<=", "at most"), (">", "over"), (">=", "at least")];
            let word =
                words.iter().find(|(sign, _)| *sign == comparison.as_str()).map_or("", |(_, word)| word);
            format!(" {word} {}{}", &found[4], if found[1].ends_with("_ms") { " ms" } else { "" })
        });
        format!("{statistic}{}{}", figure.phrase(), limit.unwrap_or_default())
    });
    written.into_owned()
}

#[cfg(test)]
mod tests {
    #[test]
    fn keys_become_words_and_other_names_stay() {
        assert_eq!(
            super::in_words(
                "It missed ttft_ms.p99 < 0.5. And error_rate <= 1, e2e_ms.p50 +8%, with max_num_seqs."
            ),
            "It missed p99 time to first token under 0.5 ms. And error rate at most 1, median end-to-end latency +8%, with max_num_seqs."
        );
    }
}
