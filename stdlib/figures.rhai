//! Summaries side by side.

const COLUMNS = [
    ["req/s", "requests_per_s"],
    ["out tok/s", "output_tokens_per_s"],
    ["per GPU", "output_tokens_per_s_per_gpu"],
    ["TTFT p50", "ttft_ms.p50"],
    ["TTFT p99", "ttft_ms.p99"],
    ["TPOT p50", "tpot_ms.p50"],
    ["e2e p99", "e2e_ms.p99"],
];

/// Returns a stage's figure by dotted name, as in `ttft_ms.p99`, or () if it was not measured.
fn of(stage, name) {
    name.split(".").reduce(|value, key| value?.get(key), stage)
}

/// Returns a table with a row for each stage of each run. A run has `name`, `status`, and `summary`, which may be ().
fn side_by_side(runs) {
    let rows = [];
    for run in runs {
        let stages = run.summary?.stages ?? [];
        if stages.is_empty() {
            rows.push([run.name, run.status]);
        }
        for (stage, index) in stages {
            let status = if run.summary.simulated { `${run.status}, simulated` } else { run.status };
            rows.push([run.name, status, index + 1] + global::COLUMNS.map(|column| rounded(of(stage, column[1]))));
        }
    }
    table(["", "status", "stage"] + global::COLUMNS.map(|column| column[0]), rows) + "\nLatencies are in ms."
}

private fn rounded(value) {
    if value == () { "-" } else { `${(value * 100.0).round() / 100.0}` }
}
