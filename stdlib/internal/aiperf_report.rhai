//! The figures that aiperf and genai-perf both write: an object for each metric, with its own unit.
import "tools" as tools;

const MS_PER_UNIT = #{ ms: 1.0, sec: 1000.0 };

fn stage(report) {
    // `request_count` is of successes only. Either is left out when it would be 0.
    let ok = average(report, "request_count");
    let failed = average(report, "error_request_count");
    if (ok ?? failed) == () {
        fail("it has no `request_count`");
    }
    let seconds = average(report, "benchmark_duration");
    let prompt_tokens = average(report, "total_isl");
    #{
        ok: (ok ?? 0).to_int(),
        failed: (failed ?? 0).to_int(),
        duration_s: seconds,
        requests_per_s: average(report, "request_throughput"),
        input_tokens_per_s: if (seconds ?? 0.0) > 0.0 && prompt_tokens != () { prompt_tokens / seconds },
        output_tokens_per_s: average(report, "output_token_throughput"),
        ttft_ms: latency(report, "time_to_first_token"),
        // A request's decode time over its tokens after the first, whatever the name says.
        tpot_ms: latency(report, "inter_token_latency"),
        itl_ms: latency(report, "inter_chunk_latency"),
        e2e_ms: latency(report, "request_latency"),
        input_tokens: statistics(report.get("input_sequence_length"), 1.0),
        output_tokens: statistics(report.get("output_sequence_length"), 1.0),
    }
}

/// () unless it is above 0.
fn average(report, metric) {
    let value = report.get(metric)?.get("avg") ?? 0;
    if value > 0 { 1.0 * value }
}

private fn latency(report, metric) {
    let unit = report.get(metric)?.get("unit");
    if unit != () {
        statistics(report[metric], global::MS_PER_UNIT.get(unit) ?? fail("`" + metric + "` is in the unknown unit `" + unit + "`"))
    }
}

private fn statistics(metric, scale) {
    tools::statistics(scale, |name| metric?.get(if name == "mean" { "avg" } else { name }))
}
