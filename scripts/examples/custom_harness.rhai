//! A whole harness, which sends one request after another with curl. Save it as stdlib/harnesses/curl.rhai, and run:
//!     llmd scripts/nightly.rhai -l curl -w curl.yaml
//! where curl.yaml holds `{ requests: 20, max_tokens: 16 }`. It sends no API key.

/// llmd runs this command: here, or in its Job where the stack is on a cluster.
fn tool(stack, setting) {
    let body = #{ model: setting.model, prompt: "Once upon a time", max_tokens: setting.profile.max_tokens };
    #{
        command: [
            // curl repeats a request for each number of a range, and does not send what follows `#`.
            "curl", `${setting.url}/v1/completions#[1-${setting.profile.requests}]`,
            "--silent", "--header", "Content-Type: application/json", "--data-raw", json_text(body),
            "--output", `${setting.results}/reply-#1.json`, "--write-out", "%{json}\\n",
        ],
    }
}

/// Returns one stage. From its records llmd works out the percentiles and rates, and gives the verdict.
fn read(folder) {
    let transfers = read_text(`${folder}/stdout.log`).split("\n").filter(|line| line != "").map(|line| from_json(line));
    [#{
        concurrency: 1,
        duration_s: transfers.reduce(|sum, transfer| sum + transfer.time_total, 0.0),
        records: transfers.map(|transfer, index| record(transfer, `${folder}/reply-${index + 1}.json`)),
        own: #{ largest_reply_bytes: transfers.reduce(|most, transfer| max(most, transfer.size_download), 0) },
    }]
}

private fn record(transfer, reply) {
    if transfer.http_code != 200 {
        return #{ error: `HTTP ${transfer.http_code}` };
    }
    let usage = read_json(reply).usage;
    #{ e2e_ms: transfer.time_total * 1000, input_tokens: usage.prompt_tokens, output_tokens: usage.completion_tokens }
}
