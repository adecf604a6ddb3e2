//! Copies a results folder to where `output` says. With `output: local` nothing is copied.

/// Proves that `output` can be written, so that a long run never ends on a missing key.
fn check(stack) {
    if stack.output != "local" {
        check_upload(stack.output);
    }
}

/// Copies `dir` to `OUTPUT/<its name>`. A failure throws, and leaves `dir` as it is.
fn phase(stack, dir) {
    if stack.output == "local" {
        return;
    }
    let name = dir.split("/").filter(|part| part != "").pop();
    let separator = if stack.output.ends_with("/") { "" } else { "/" };
    upload(dir, `${stack.output}${separator}${name}`);
}
