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

/// Returns one value of a figure for a whole run: the best stage's rate or cost, or else the mean over the stages,
/// each weighted by its requests. It is () if a stage lacks the figure.
fn overall(summary, name) {
    let values = summary.stages.map(|stage| of(stage, name));
    if () in values {
        ()
    } else if name.contains("_per_s") {
        values.reduce(|most, value| max(most, value), 0.0)
    } else if name.starts_with("cost") {
        values.reduce(|least, value| min(least, value), values[0])
    } else {
        values.reduce(|sum, value, index| sum + value * summary.stages[index].requests.ok, 0.0) / summary.requests.ok
    }
}

/// Says whether a higher value of the figure is the better one.
fn more_is_better(name) {
    name.contains("_per_s") || name == "good_share"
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
