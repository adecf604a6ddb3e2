//! Reading the log of a model server that is written in Python.
import "internal/excerpts" as excerpts;

const LONGEST_ERROR = 480;
const CHAIN_MARKS = ["The above exception was", "During handling of the above"];
// Of argparse and of click.
const USAGE_ERRORS = [": error: ", "Error: No such option", "Error: Invalid value", "Error: Missing ", "Error: Got unexpected"];

/// An engine's `cause`. It is the first error after one of the `fatal` phrases, or else the last error. `echoes` are
/// phrases of errors which only say that another process failed.
fn cause(log, fatal, echoes) {
    let chains = [];
    let goes_on = false;
    let announced = ();
    for line in log.split("\n") {
        if line.starts_with(" ") && "what():" !in line {
            continue;
        }
        if announced == () && fatal.some(|phrase| phrase in line) {
            announced = chains.len();
        }
        goes_on = goes_on || global::CHAIN_MARKS.some(|mark| mark in line);
        let error = error_in(line);
        if error != () {
            if goes_on && !chains.is_empty() { chains[-1].push(error); } else { chains.push([error]); }
            goes_on = false;
        }
    }
    let own = |chain| chain.filter(|error| !echoes.some(|echo| echo in error));
    let telling = |some| some.map(own).filter(|chain| !chain.is_empty());
    let chain = telling.call(chains.extract(announced ?? chains.len())).get(0) ?? telling.call(chains).get(-1) ?? chains.get(-1);
    if chain != () {
        let root = if chain[0] != chain[-1] { [`raised from ${excerpts::clipped(chain[0], global::LONGEST_ERROR / 2)}`] };
        #{ message: excerpts::clipped(chain[-1], global::LONGEST_ERROR), more: root ?? [] }
    }
}

/// The number after each `mark` in the text.
fn numbers_after(text, mark) {
    let numbers = [];
    for rest in text.split(mark).extract(1) {
        let digits = "";
        for character in rest.sub_string(0, 16) {
            if character !in "0123456789." { break; }
            digits += character;
        }
        if digits != "" && digits[0] != '.' && digits.split(".").len() <= 2 { numbers.push(parse_float(digits)); }
    }
    numbers
}

/// An engine's `start_steps`, from a name and its timings for each. Ranks work side by side, so the slowest counts.
fn steps(timings) {
    timings.filter(|step| !step[1].is_empty()).map(|step| #{ name: step[0], seconds: step[1].reduce(|most, own| max(most, own), 0.0) })
}

// As in `[rank0]: torch.OutOfMemoryError: CUDA out of memory`.
private fn error_in(line) {
    let text = if line.starts_with("[rank") { line.split("]: ", 2)[-1] } else { line };
    text.trim();
    let name = text.split(":", 2)[0];
    let is_exception = " " !in name && name != "Error" && ["Error", "Exception"].some(|ending| name.ends_with(ending));
    if is_exception || text.starts_with("what():") || global::USAGE_ERRORS.some(|phrase| phrase in text) { text }
}
