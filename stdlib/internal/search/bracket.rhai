//! Chooses each load to try, until the highest that passed and the lowest that failed are close.
//!
//! A stage that overloaded the server shows how many requests a second it completed, and the next load is a guess just
//! below that. With no such figure the gap is halved. A guess is moved as far as it takes for bisection to still end
//! within `STAGES` loads, whether it passes or fails.

const STAGES = 8;
const WIDEN_BY = 6.0;
// A stage far above what the server carries takes long to drain, so this outranks the count of stages.
const WIDEN_AT_MOST = 16.0;

/// `range` has `start`, `least`, `limit`, `tolerance`, `maxStages` and `whole`, which is true for streams.
/// `measure` takes a load and returns `passed`; if the server was full, an estimate of its `capacity`;
/// `doubt` if a failure may be the client's; and maybe a new `least`.
/// Returns the `trials`, the `best` that passed and the lowest that failed (`above`), and how it `ended`:
/// `found`, `at_limit`, `none`, `out_of_stages`, or `doubtful` if the lowest failure was in doubt.
fn close_in(range, measure) {
    close_in(range, measure, ())
}

/// The same, but a load is the answer only once `confirm`, which is like `measure`, has passed it too.
fn close_in(range, measure, confirm) {
    let state = #{ trials: [], loads: 0, best: (), above: (), capacity: (), was_refuted: false };
    loop {
        let ended = ending(range, state);
        let confirms = ended in ["found", "at_limit"] && confirm != ();
        if ended != () && !confirms {
            return outcome(state, ended);
        }
        let load = if confirms { state.best.load } else { next_load(range, state) };
        let stage = if confirms { confirm } else { measure };
        let trial = stage.call(load) + #{ load: load };
        state.trials.push(trial);
        state.loads += if confirms { 0 } else { 1 };
        state.was_refuted = confirms && !trial.passed;
        range.least = min(range.least, trial.get("least") ?? range.least);
        if !trial.passed {
            state.above = trial;
            state.capacity = trial.get("capacity") ?? state.capacity;
        }
        // Each load that passed is above the last, unless that was refuted.
        let ceiling = state.above?.load;
        state.best = state.trials.filter(|trial| trial.passed && (ceiling == () || trial.load < ceiling)).get(-1);
        if confirms && trial.passed {
            return outcome(state, ended);
        }
    }
}

private fn outcome(state, ended) {
    #{ trials: state.trials, best: state.best, above: state.above, ended: ended }
}

private fn ending(range, state) {
    let low = state.best?.load;
    let high = state.above?.load;
    let is_closed = high != () && high <= if low == () { range.least } else { step_up(range, low) };
    if is_closed {
        if state.above.get("doubt") == true { "doubtful" } else if low == () { "none" } else { "found" }
    } else if low != () && low >= range.limit {
        "at_limit"
    } else if state.loads >= range.maxStages {
        "out_of_stages"
    }
}

private fn next_load(range, state) {
    if state.trials.is_empty() {
        return range.start;
    }
    let low = state.best?.load;
    let high = state.above?.load;
    // A load closer than the tolerance to either end would tell less than it could.
    let lowest = if low == () { range.least } else { min(step_up(range, low), range.limit) };
    let highest = if high == () { range.limit } else { max(step_down(range, high), lowest) };
    if state.was_refuted {
        // A load that passed once is seldom far too high.
        return highest;
    }
    let window = affordable(range, lowest, highest, global::STAGES - state.loads);
    let load = max(window.from, min(guess(range, low, high, state.capacity), window.to));
    if high == () { min(load, max(lowest, tidy(range, low * global::WIDEN_AT_MOST))) } else { load }
}

private fn guess(range, low, high, capacity) {
    tidy(range, if capacity != () {
        capacity * (1.0 - range.tolerance / 3.0)
    } else if high == () {
        low * global::WIDEN_BY
    } else if low == () {
        high / global::WIDEN_BY
    } else {
        (1.0 * low * high).sqrt()
    })
}

// The loads after which bisection could end in the stages left, pass or fail. So a wrong guess costs no stage too many.
// Where there are none, it takes the fewest stages that do.
private fn affordable(range, lowest, highest, stages) {
    let window = #{ from: highest, to: lowest };
    for step in 1..2 ** max(0, stages - 1) {
        window.from = max(lowest, step_down(range, window.from));
        window.to = min(highest, step_up(range, window.to));
    }
    if window.from <= window.to { window } else { affordable(range, lowest, highest, max(1, stages) + 1) }
}

// These two undo each other exactly, or the count of stages would be off by one.
private fn step_up(range, load) {
    let higher = tidy(range, load * (1.0 + range.tolerance), |digits| (digits + 1e-6).floor());
    if range.whole { max(load + 1, higher) } else { higher }
}

private fn step_down(range, load) {
    let lower = tidy(range, load / (1.0 + range.tolerance), |digits| (digits - 1e-6).ceiling());
    if range.whole { min(load - 1, lower) } else { lower }
}

private fn tidy(range, load) {
    tidy(range, load, |digits| digits.round())
}

// To whole streams, or four significant digits.
private fn tidy(range, load, rounding) {
    if range.whole {
        return rounding.call(load).to_int();
    }
    let scale = 10.0 ** max(0.0, 3.0 - load.log().floor());
    rounding.call(load * scale) / scale
}
