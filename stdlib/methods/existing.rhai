//! A server that somebody else deployed, named with -U. Only the load Job is llmd's.

fn plan(stack) {
    []
}

fn preflight(stack) {
    endpoint(stack);
}

fn standup(stack) {
    endpoint(stack);
}

fn endpoint(stack) {
    fail("the method `existing` deploys nothing", #{ kind: "input", hint: "name a server: llmd run -U svc/NAME" })
}

fn pods(stack) {
    []
}
