//! Chooses each load to try, until the highest that passed and the lowest that failed are close.

const WIDEN_BY = 6.0;
// An estimate from far above the capacity is rough. One more overloaded stage, close by, makes it exact.
const ROUGH_BEYOND = 1.5;
const ROUGH_MARGIN = 1.15;
// Each miss moves this many times further from an estimate.
const STRIDE = 4.0;

/// `range` has `start`, `least`, `limit`, `tolerance`, `maxStages` and `whole`, which is true for streams.
/// `measure` takes a load and returns `passed` and, if the server was full, an estimate of its `capacity`.
/// Returns the `trials`, the `best` that passed and the lowest that failed (`above`), and how it `ended`:
/// `found`, `at_limit`, `none` or `out_of_stages`.
fn close_in(range, measure) {
    let state = #{ trials: [], best: (), above: (), full: () };
    loop {
        let ended = ending(range, state);
        if ended != () {
            return #{ trials: state.trials, best: state.best, above: state.above, ended: ended };
        }
        let load = next_load(range, state);
        let trial = measure.call(load) + #{ load: load };
        state.trials.push(trial);
        if trial.passed {
            state.best = trial;
        } else {
            state.above = trial;
            if trial.get("capacity") != () {
                state.full = trial;
            }
        }
    }
}

private fn ending(range, state) {
    let low = state.best?.load;
    let high = state.above?.load;
    if low != () && high != () && high <= step_up(range, low) {
        "found"
    } else if low != () && low >= range.limit {
        "at_limit"
    } else if high != () && high <= range.least {
        "none"
    } else if state.trials.len() >= range.maxStages {
        "out_of_stages"
    }
}

private fn next_load(range, state) {
    let low = state.best?.load;
    let high = state.above?.load;
    if high == () {
        let wider = if low == () { range.start } else { tidy(range, low * global::WIDEN_BY) };
        return min(wider, range.limit);
    }
    let middle = if low == () { high / global::WIDEN_BY } else { (1.0 * low * high).sqrt() };
    let load = tidy(range, if state.full == () { middle } else { near_capacity(range, state, middle) });
    // A load closer than the tolerance to either end would tell less than it could.
    load = min(load, step_down(range, high));
    max(load, if low == () { range.least } else { step_up(range, low) })
}

// The SLOs may give out well below the capacity, or allow a queue above it: hence never past the middle.
private fn near_capacity(range, state, middle) {
    let capacity = state.full.capacity;
    let low = state.best?.load ?? 0;
    let high = state.above.load;
    if low > capacity * (1.0 - range.tolerance) {
        min(middle, low * (low / capacity) ** (global::STRIDE - 1.0))
    } else if high <= capacity {
        max(middle, high * (high / capacity) ** (global::STRIDE - 1.0))
    } else if !range.whole && high > capacity * global::ROUGH_BEYOND {
        capacity * global::ROUGH_MARGIN
    } else {
        capacity * (1.0 - range.tolerance / 3.0)
    }
}

private fn step_up(range, load) {
    let higher = load * (1.0 + range.tolerance);
    if range.whole { max(load + 1, higher.floor().to_int()) } else { to_digits(higher, |x| x.floor()) }
}

private fn step_down(range, load) {
    let lower = load / (1.0 + range.tolerance);
    if range.whole { min(load - 1, lower.ceiling().to_int()) } else { to_digits(lower, |x| x.floor() + 1.0) }
}

private fn tidy(range, load) {
    if range.whole { load.round().to_int() } else { to_digits(load, |x| x.round()) }
}

// Four significant ones.
private fn to_digits(value, rounding) {
    let scale = 10.0 ** max(0.0, 3.0 - value.log().floor());
    rounding.call(value * scale) / scale
}
