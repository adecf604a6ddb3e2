//! One stage of a search: an ordinary run at one load, and what it says of the server.
import "internal/profiles" as profiles;
import "internal/search/length" as length;
import "phases" as phases;
import "results" as results;
import "stacks" as stacks;

// Latency that rises by this many seconds each second means as large a share of the load is piling up.
const MOST_GROWTH = 0.02;
// A server that carried less than this share of the load was full.
const FULL_BELOW = 0.97;
const TIMEOUTS = ["first_token_timeout", "stall", "total_timeout"];
const CLIENT_FLAGS = ["client_lagged", "client_throttled"];
const ANSWER_WITHIN_SECONDS = 30;

/// The stack with one stage at this load in place of its workload's own. `requests` may be ().
fn at_load(stack, load, requests) {
    let stage = #{ duration: stack.search.stageDuration };
    let kind = "concurrent";
    let window = #{};
    if stack.search.by == "speed" {
        kind = "trace_replay";
        stage = #{};
        window = #{ "load.trace.speed": load, "load.trace.duration": load * stack.search.stageDuration };
    } else if stack.search.by == "rate" {
        stage.rate = load;
        kind = if profiles::offline(stack).load.get("type") == "poisson" { "poisson" } else { "constant" };
    } else {
        stage += #{ concurrency_level: load, num_requests: requests };
    }
    let kept = stack.harness.overrides.filter(|key| !key.contains("load.stages") && !key.contains("load.type"));
    // A cap on requests in flight would be found in place of the server's limit.
    stack.harness.overrides = kept + window + #{ "load.type": kind, "load.stages": [stage], "load.worker_max_concurrency": () };
    stack.harness.stopEarly = true;
    stack.harness.slosOnlyReport = false;
    stack
}

/// Returns `passed`, the `reason` if not, the stage's `figures`, the server's `capacity` if it was full, and
/// `doubt` if the client may be to blame. `request_seconds` is what later stages must allow for, and `again_for`
/// is the seconds to repeat a stage for that was too short to tell. Throws if the run says nothing of the server.
fn measure(stack, endpoint) {
    let dir = results_folder(stack);
    let failure = ();
    try {
        scope(|| {
            results::record(stack);
            let verdict = judge(phases::run(stack, endpoint).summary);
            if !verdict.passed {
                fail(verdict.reason);
            }
        });
    } catch (error) {
        failure = error;
    }
    let summary = results::outcome(dir).summary;
    if summary == () || !summary.complete {
        throw failure;
    }
    let verdict = judge(summary);
    if verdict.passed && failure != () {
        throw failure;
    }
    if !verdict.passed {
        await_server(stack, endpoint, summary.stages[0]);
    }
    verdict
}

/// The same, from a summary.
fn judge(summary) {
    let stage = summary.stages[0];
    if "server_restarted" in summary.flags {
        fail("the search has no answer: a serving pod restarted or went away", #{ detail: summary.problems.join("\n") });
    }
    let refusal = keys(stage.failures).find(|kind| kind !in global::TIMEOUTS);
    if stage.requests.ok == 0 && refusal != () {
        fail(`the search has no answer: no request succeeded (${refusal}: ${stage.failures[refusal].example})`);
    }
    let reasons = summary.problems;
    let is_missed = stage.requests.ok == 0
        || "stopped_early" in stage
        || stage.error_rate > summary.error_budget
        || stage.slos.some(|result| !result.met);
    // Such as counts that the server's own contradict. A lighter load would not mend that.
    if !reasons.is_empty() && !is_missed && !has_client_flag(stage) {
        fail(`the search has no answer: ${reasons[0]}`, #{ detail: reasons.extract(1).join("\n") });
    }
    if is_piling_up(stage) {
        reasons.push(`The queue grew: latency rose by ${(stage.latency_growth * 1000.0).round().to_int()} ms each second.`);
    }
    // Under overload only the quickest request shows how long one takes.
    let request_seconds = (if reasons.is_empty() { stage.e2e_ms.p90 } else { stage.get("e2e_ms")?.min } ?? 0.0) / 1000.0;
    let unfit = if reasons.is_empty() { request_seconds } else if !is_missed && may_have_been_filling(stage) { served_seconds(stage) };
    let is_short = unfit != () && length::is_short(stage, unfit);
    let doubt = if !is_short { doubt(stage, summary.error_budget, reasons.is_empty()) };
    if is_short {
        reasons = [`The stage was too short to tell, with requests of ${(unfit * 10.0).round() / 10.0} s.`];
    } else if doubt != () {
        reasons = [doubt];
    }
    #{
        passed: reasons.is_empty(),
        reason: reasons.join(" "),
        doubt: doubt != (),
        figures: stage,
        capacity: if doubt == () && !is_short { capacity(stage) },
        request_seconds: request_seconds,
        again_for: if is_short { length::fitting(unfit) },
    }
}

/// How a run of any workload shows that its servers were too few, or (). Throws if the client may be to blame.
fn overload(stack, summary) {
    if "server_restarted" in summary.flags {
        return;
    }
    // A trace's own bursts raise latency too.
    let is_steady = stack.harness.name == "llmd" && profiles::offline(stack).load.get("type") in ["constant", "poisson"];
    for stage in summary.stages {
        let is_refused = stage.requests.ok == 0 && keys(stage.failures).some(|kind| kind !in global::TIMEOUTS);
        let slos = (stage.get("classes") ?? []).reduce(|all, class| all + class.slos, stage.slos);
        let missed = slos.find(|result| !result.met);
        let reason = if missed != () {
            `It missed ${missed.slo}.`
        } else if "stopped_early" in stage || stage.error_rate > summary.error_budget {
            summary.problems[0]
        } else if is_steady && is_piling_up(stage) && !may_have_been_filling(stage) {
            "The queue grew for as long as the load lasted."
        };
        if reason != () && !is_refused {
            let lag = doubt(stage, summary.error_budget, false);
            if lag != () {
                fail(lag, #{ detail: reason, hint: "give the load more CPU with harness.resources, or more pods with -j", verdict: true });
            }
            return reason;
        }
    }
}

// Tokens come slower as a batch fills, and that looks like a queue. But in a queue, requests wait for their first.
private fn may_have_been_filling(stage) {
    is_piling_up(stage) && (stage.ttft_ms.max - stage.ttft_ms.min) / 1000.0 < served_seconds(stage) / 2.0
}

// A request's time outside the queue.
private fn served_seconds(stage) {
    (stage.e2e_ms.mean - stage.ttft_ms.mean + stage.ttft_ms.min) / 1000.0
}

private fn has_client_flag(stage) {
    stage.flags.some(|flag| flag in global::CLIENT_FLAGS)
}

private fn is_piling_up(stage) {
    "rate" in stage.load && (stage.get("latency_growth") ?? 0.0) > global::MOST_GROWTH
}

// A late client only adds to latencies, so a pass stands if the load was sent, and a miss if it is by more than the lag.
private fn doubt(stage, error_budget, passed) {
    if !has_client_flag(stage) {
        return;
    }
    let lag = stage.client_lag_ms.p99;
    let stands = if passed {
        if "rate" in stage.load {
            stage.sent_per_s >= stage.load.rate * global::FULL_BELOW
        } else {
            stage.client_lag_ms.mean <= stage.e2e_ms.mean * 0.1
        }
    } else {
        stage.error_rate > error_budget
            || (is_piling_up(stage) && stage.ttft_from_scheduled_ms.max - stage.ttft_ms.min > 2.0 * stage.client_lag_ms.max)
            || judge_slos(without_lag(stage, lag), stage.slos.map(|result| result.slo)).some(|result| !result.met)
    };
    if !stands { `The client ran ${lag.round().to_int()} ms late (p99), which may have decided the stage.` }
}

private fn without_lag(stage, lag) {
    for name in keys(stage).filter(|name| name.ends_with("_ms")) {
        let share = if name == "tpot_ms" { lag / max(1.0, stage.output_tokens.mean - 1.0) } else { lag };
        for statistic in ["mean", "min", "p50", "p90", "p95", "p99", "max"] {
            stage[name][statistic] -= share;
        }
    }
    stage
}

private fn capacity(stage) {
    let carried = stage.get("carried_per_s");
    if carried == () || carried <= 0.0 {
        return;
    }
    // By Little's law, the streams being served are the rate times a request's time outside the queue.
    let room = if "rate" in stage.load { carried } else { carried * served_seconds(stage) };
    if room < (stage.load.get("rate") ?? stage.load.concurrency) * global::FULL_BELOW { room }
}

// A run ends only when all its requests have. One more token shows that the server lives, and has worked off
// whatever timed out here and not there.
private fn await_server(stack, endpoint, stage) {
    if "via" in endpoint || !stacks::on_cluster(stack) {
        stack.harness.smoketest.modelReadyTimeout = min(stack.harness.smoketest.modelReadyTimeout, global::ANSWER_WITHIN_SECONDS);
        try {
            phases::smoketest(stack, endpoint);
        } catch (error) {
            fail(`the search has no answer: the server stopped answering (${error.message})`);
        }
    } else if "connect" in stage.failures {
        fail(`the search has no answer: the server took no connection (${stage.failures.connect.example})`);
    }
}
