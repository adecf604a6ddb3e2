//! How long a search's stages last. A server takes a request's time to fill, so a shorter stage ends before any queue can form.

// A stage is planned to outlast this many requests in a row, and counts if it outlasted one fewer.
const REQUEST_TIMES = 5.0;
// At a low rate, a few lucky requests must not make an answer.
const FEWEST_TO_CONFIRM = 30.0;

/// The seconds to plan for requests of this length.
fn fitting(request_seconds) {
    (request_seconds * global::REQUEST_TIMES).ceiling().to_int()
}

/// Whether the stage of a summary was too short for requests of this length.
fn is_short(stage, request_seconds) {
    let planned = stage.load.get("duration_s") ?? stage.load.requests / stage.load.rate;
    planned < request_seconds * (global::REQUEST_TIMES - 1.0)
}

/// The seconds of the stage that confirms an answer. It is longer, so that it also sees what builds up slowly.
fn confirming(seconds, by, load) {
    max(2 * seconds, if by == "rate" { (global::FEWEST_TO_CONFIRM / load).ceiling().to_int() } else { 0 })
}
