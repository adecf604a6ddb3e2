//! The highest rate, concurrency or speed of a trace that meets `harness.slos`. See docs/how-to/find-the-highest-load.md.
import "cycle" as cycle;
import "figures" as figures;
import "internal/ledger" as ledger;
import "internal/profiles" as profiles;
import "internal/search/bracket" as bracket;
import "internal/search/length" as length;
import "internal/search/stage" as stage;
import "phases" as phases;
import "results" as results;
import "stacks" as stacks;

const FEWEST_REQUESTS = 3.0;
// Requests that outgrow this many longer stages are slowing without end.
const MOST_LENGTHENINGS = 2;
const SLOWEST_SPEED = 0.01;
const FINEST_TOLERANCE = 0.005;

/// Refuses a search that could not give an answer. Touches no cluster.
fn check(stack) {
    let search = stack.search + #{ start: start_of(stack) };
    let kind = profiles::offline(stack).load.get("type");
    let slos = stack.harness.slos;
    refuse(slos.is_empty(), "a search needs an SLO", "give one, as in --slo 'ttft_ms.p99 < 500'");
    refuse(slos.some(|slo| slo.contains("_per_s")), "a search cannot use an SLO on throughput, which a light load misses too", "limit a latency, error_rate or good_share");
    refuse(stack.harness.name != "llmd", `a search cannot use the harness ${stack.harness.name}`, "use -l llmd");
    refuse(flags().detach || flags().resume != (), "a search cannot be detached or resumed", "search.start begins one near an earlier answer");
    refuse(search.start < 0.001 || search.start > search.limit, `search.start (${search.start}) must be from 0.001 to search.limit (${search.limit})`, "set both");
    refuse(search.by == "concurrency" && [search.start, search.limit].some(|streams| streams % 1.0 != 0.0), "search.start and search.limit must be whole numbers of streams", "or search by rate");
    refuse(search.tolerance < global::FINEST_TOLERANCE, `search.tolerance must be at least ${global::FINEST_TOLERANCE}`, "0.05 is 5%");
    refuse(kind == "trace_session_replay", "a search cannot vary replayed sessions", "sweep concurrent_sessions with an experiment");
    refuse(kind == "trace_replay" && search.by != "speed", `a search cannot change the ${search.by} of a trace`, "set search.by to speed");
    refuse(kind != "trace_replay" && search.by == "speed", "a search by speed needs a trace", "name a workload of the type trace_replay with -w");
    phases::check(stage::at_load(stack, range_of(stack)[if search.by == "speed" { "start" } else { "limit" }], ()));
}

/// Searches a stack that is up, and keeps the record until the caller's scope ends. Returns the `load`, its
/// stage's `figures`, its `dir`, the `headline`, and `at_limit`. Throws if no load passes, or there is no answer.
fn highest(stack, endpoint) {
    check(stack);
    conduct(stack, endpoint, ledger::open("search", stack.name, stack, ()))
}

/// Does the whole job for a stack that `check` has passed: stands it up unless -U names a server, searches it, and tears
/// it down. Returns what `highest` does.
fn run(stack) {
    let book = ledger::open("search", stack.name, stack, ());
    if stacks::is_deployed_by_llmd(stack) {
        cycle::with_stack(stack, |endpoint| conduct(stack, endpoint, book))
    } else {
        conduct(stack, phases::endpoint(stack), book)
    }
}

private fn conduct(stack, endpoint, book) {
    if flags().dry_run {
        phases::run(stage::at_load(stack, range_of(stack).start, ()), endpoint);
        return;
    }
    let dir = book.dir;
    let progress = #{ seconds: stack.search.stageDuration, was_refuted: false, lightest: (), rows: [] };
    let found = scope(|| {
        on_failure(|error| ledger::amend(dir, #{ headline: `Stopped: ${error.message}` }));
        bracket::close_in(range_of(stack), |load| progress.trial(stack, endpoint, dir, load, false), |load| progress.trial(stack, endpoint, dir, load, true))
    });
    let headline = headline(stack, found);
    ledger::amend(dir, #{ headline: headline, best: found.best?.name });
    print(figures::side_by_side(progress.rows));
    if found.ended == "doubtful" {
        fail(headline, #{ detail: found.above.reason, hint: "give the load more CPU with harness.resources, or more pods with -j", verdict: true });
    }
    if found.ended in ["none", "out_of_stages"] {
        fail(headline, #{ detail: found.above?.reason ?? "", verdict: true });
    }
    print(headline);
    let best = found.best;
    #{ load: best.load, figures: best.figures, dir: `${dir}/points/${best.name}`, headline: headline, at_limit: found.ended == "at_limit" }
}

private fn refuse(is_wrong, message, hint) {
    if is_wrong {
        fail(message, #{ kind: "input", hint: hint });
    }
}

private fn start_of(stack) {
    stack.search.start ?? if stack.search.by == "speed" { 1.0 } else { 16.0 }
}

private fn range_of(stack) {
    let search = stack.search + #{ start: start_of(stack) };
    if search.by == "speed" {
        search + #{ whole: false, least: min(search.start, global::SLOWEST_SPEED) }
    } else if search.by == "rate" {
        search + #{ whole: false, least: min(search.start, global::FEWEST_REQUESTS / search.stageDuration) }
    } else {
        search + #{ whole: true, least: 1, start: search.start.to_int(), limit: search.limit.to_int() }
    }
}

// A stage that was too short is run for longer. One that the client may have decided gets one more try, and then the search
// looks below it, where the server may give out first. `this` is what the search has learnt so far.
private fn trial(stack, endpoint, dir, load, confirms) {
    // Once a longer stage has refuted a shorter one, the shorter cannot be trusted on this server.
    let seconds = if confirms || this.was_refuted { length::confirming(this.seconds, stack.search.by, load) } else { this.seconds };
    let was_doubted = false;
    let lengthenings = 0;
    loop {
        stack.search.stageDuration = seconds;
        let verdict = point(stack, endpoint, dir, load, most_requests(stack, this.lightest, load), confirms);
        this.rows.push(verdict.row);
        this.seconds = max(this.seconds, length::fitting(verdict.request_seconds));
        if (verdict.passed || verdict.again_for != ()) && (this.lightest == () || load < this.lightest.load) {
            this.lightest = #{ load: load, seconds: verdict.figures.e2e_ms.mean / 1000.0 };
        }
        if verdict.again_for != () && lengthenings < global::MOST_LENGTHENINGS {
            seconds = max(verdict.again_for, seconds + 1);
            lengthenings += 1;
        } else if verdict.doubt && !was_doubted {
            warn(`${verdict.reason} Trying it again.`);
            was_doubted = true;
        } else {
            this.was_refuted = this.was_refuted || (confirms && !verdict.passed);
            stack.search.stageDuration = this.seconds;
            return verdict + #{ least: range_of(stack).least };
        }
    }
}

private fn point(stack, endpoint, dir, load, requests, confirms) {
    let earlier = ledger::read(dir).points;
    let name = `${earlier.len() + 1}-${stack.search.by}-${plain(load)}`;
    let settings = #{};
    settings[stack.search.by] = load;
    let began = now().unix_ms;
    let note = |fields| ledger::note(dir, [fields + #{ name: name, settings: settings, seconds: (now().unix_ms - began) / 1000.0 }]);

    heading(`Search: stage ${earlier.len() + 1}, ${amount(stack, load)} for ${stack.search.stageDuration} s${if confirms { ", to confirm it" } else { "" }}`);
    let staged = stage::at_load(stack, load, requests);
    // A stage is uploaded with the search's folder.
    staged += #{ folder: `${dir}/points/${name}`, output: "local" };
    if stack.search.by == "concurrency" {
        staged.harness.loadParallelism = min(stack.harness.loadParallelism, load);
    }
    let verdict = scope(|| {
        on_failure(|error| note.call(#{ status: "failed", reason: error.message }));
        stage::measure(staged, endpoint)
    });
    if stack.search.by == "speed" && verdict.capacity != () {
        verdict.capacity *= load / verdict.figures.load.rate;
    }
    let status = if verdict.passed { "passed" } else { "failed" };
    note.call(#{ status: status, reason: if !verdict.passed { verdict.reason } });
    info(if verdict.again_for != () { verdict.reason } else { `${amount(stack, load)} ${status}. ${verdict.reason}` });
    let shown = if verdict.again_for != () {
        "too short"
    } else if "stopped_early" in verdict.figures {
        "failed, stopped early"
    } else if confirms && verdict.passed {
        "confirmed"
    } else {
        status
    };
    verdict + #{ name: name, row: #{ name: name, status: shown, summary: results::outcome(staged.folder).summary } }
}

// Stopping early needs a total, which streams lack. They go no faster than fewer of them did.
private fn most_requests(stack, lightest, streams) {
    if stack.search.by == "concurrency" && lightest != () && lightest.load <= streams {
        streams * (1 + (stack.search.stageDuration / lightest.seconds).ceiling().to_int())
    }
}

private fn headline(stack, found) {
    let slos = stack.harness.slos.join(" and ");
    let best = if found.best != () { amount(stack, found.best.load) } else { "no load" };
    let above = if found.above != () { amount(stack, found.above.load) } else { "no load" };
    let simulated = if found.trials[0].row.summary.simulated { " (simulated)" } else { "" };
    switch found.ended {
        "found" => `The highest load that meets ${slos} is ${best}${simulated}; ${above} failed.`,
        "at_limit" => `The search's limit of ${best} meets ${slos}${simulated}, so the server may carry more.`,
        "none" => `No load meets ${slos}${simulated}: even ${above} failed.`,
        "doubtful" => `The search has no answer: the client could not keep up at ${above}, and ${best} passed.`,
        _ => `The search used its ${stack.search.maxStages} stages (search.maxStages) without an answer: ${best} passed and ${above} failed.`,
    }
}

private fn amount(stack, load) {
    let unit = if stack.search.by == "speed" { "times the trace's speed" } else if stack.search.by == "rate" { "requests/s" } else if load == 1 { "stream" } else { "streams" };
    `${plain(load)} ${unit}`
}

private fn plain(load) {
    if load == load.to_int() { load.to_int() } else { load }
}
