//! The figures of a stage that SLOs, tables, reports and comparisons name.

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
}

impl Figure {
    /// In ms, each with its statistics.
    pub const LATENCIES: [Self; 7] = [Ttft, Tpot, Itl, E2e, FirstAnswer, TtftFromScheduled, E2eFromScheduled];
    /// Those that any harness may give.
    pub const MAIN_LATENCIES: [Self; 4] = [Ttft, Tpot, Itl, E2e];
    /// One number each.
    pub const RATES: [Self; 8] = [
        ErrorRate,
        Requests,
        Goodput,
        GoodShare,
        InputTokens,
        OutputTokens,
        SteadyOutputTokens,
        OutputTokensPerGpu,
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
        }
    }
}
