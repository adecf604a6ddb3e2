//! Finds the error that ended a model server in its log. Each of vLLM's processes prints a traceback, and only the first has the cause.
import "internal/excerpts" as excerpts;

const LONGEST_ERROR = 480;
const LEVELS = ["DEBUG", "INFO", "WARNING", "ERROR", "CRITICAL"];
const STARTED = "Application startup complete";
const WORKER_DIED = "died unexpectedly";
// The engine's word that it cannot go on. Other errors it may survive.
const FATAL = [
    "EngineCore failed to start", "EngineCore encountered a fatal error", "WorkerProc failed",
    "WorkerProc hit an exception", "Scheduler hit an exception",
];
// Errors that only say that another process failed.
const ECHOES = ["root cause", "check the logs", "check the stack trace", "EngineDeadError", "RuntimeError: cancelled", "KeyboardInterrupt"];
// From an argument parser, C++, Rust and the interpreter.
const LAST_WORDS = [": error: ", "what():", "panicked at", "Fatal Python error", "Segfault encountered"];
const CHAINS = ["The above exception was the direct cause", "During handling of the above exception"];
const KILLED = "The worker left no error of its own, as when it is killed for lack of memory.";

/// Whether the engine has said that it cannot go on, though its process may not have ended yet.
fn has_given_up(log) {
    let recent = since_start(log);
    global::WORKER_DIED in recent || global::FATAL.some(|words| words in recent)
}

/// The error on one line as `message`, and the lines that say `more` of it. () if the log holds no error.
fn cause(log) {
    let errors = errors_in(since_start(log));
    let found = own_error(errors) ?? first(errors, "died") ?? first(errors, "echo") ?? last(errors, "said");
    if found == () {
        return;
    }
    let message = excerpts::clipped(found.text, global::LONGEST_ERROR);
    let is_silent_worker = found.kind == "died" || (found.kind == "echo" && "WorkerProc" in message);
    let of_nccl = if "NCCL" in message { first(errors, "nccl") };
    let more = [if "root" in found { `raised from ${found.root}` }, of_nccl?.text].filter(|line| line != ());
    #{
        message: if is_silent_worker { `${message} ${global::KILLED}` } else { message },
        more: more.map(|line| excerpts::clipped(line, global::LONGEST_ERROR / 2)),
    }
}

// The engine survived what it logged before it began to serve.
private fn since_start(log) {
    log.split(global::STARTED)[-1]
}

private fn own_error(errors) {
    let end = errors.index_of(|error| error.kind in ["fatal", "died"]);
    if end < 0 {
        return errors.find(|error| error.kind in ["uncaught", "crash"]) ?? last(errors, "logged");
    }
    // What follows a worker's death is its effect, and a worker that crashes has its say before it is missed.
    let announced = if errors[end].kind == "fatal" { errors.extract(end).find(|error| error.kind in ["uncaught", "logged"]) };
    announced ?? last(errors.extract(0, end), "crash")
}

private fn first(errors, kind) {
    errors.find(|error| error.kind == kind)
}

private fn last(errors, kind) {
    errors.filter(|error| error.kind == kind).get(-1)
}

// Each with its `kind` and `text`, in order. Lines of several processes may be mixed, so each is followed alone.
private fn errors_in(log) {
    let errors = [];
    let processes = #{};
    for raw in log.split("\n") {
        // Most of a log is progress and the frames of tracebacks, which are not worth taking apart.
        if ") INFO " in raw || raw.starts_with("INFO") || "  File \"" in raw || raw.starts_with("    ") || "]     " in raw || ")     " in raw {
            continue;
        }
        let line = parsed(raw);
        if line.level in ["DEBUG", "INFO", "WARNING"] || line.text == "" {
            continue;
        }
        let process = processes.get(line.process) ?? #{ last: (), is_chained: false, lines_to_join: 0 };
        let text = trimmed(line.text);
        let kind = kind_of(line, text);
        if global::CHAINS.some(|chain| text.starts_with(chain)) {
            process.is_chained = process.last != ();
        } else if kind in [(), "said"] && process.last != () && (process.lines_to_join > 0 || text == "Last error:") {
            errors[process.last].text += " " + text.split(" [type=")[0];
            process.lines_to_join = if text == "Last error:" { 1 } else if " [type=" in text { 0 } else { process.lines_to_join - 1 };
        } else if kind in ["uncaught", "logged", "echo"] && process.is_chained {
            // The last of a chain is the one worded for the user.
            let earlier = errors[process.last];
            if kind != "echo" {
                errors[process.last] = #{ kind: kind, text: text, root: earlier.get("root") ?? earlier.text };
            }
            process += #{ is_chained: false, lines_to_join: if kind == "echo" { 0 } else { lines_to_join(text) } };
        } else if kind != () {
            errors.push(#{ kind: kind, text: text });
            if kind in ["uncaught", "logged", "echo"] {
                process += #{ last: errors.len() - 1, lines_to_join: lines_to_join(text) };
            }
        }
        processes[line.process] = process;
    }
    errors
}

// Pydantic, which checks vLLM's settings, gives the reason on the lines after.
private fn lines_to_join(text) {
    if "validation error" in text { 2 } else if text.ends_with(":") { 1 } else { 0 }
}

private fn kind_of(line, text) {
    let is_indented = line.text.starts_with(" ");
    if is_indented && !text.starts_with("what():") {
        ()
    } else if is_exception(text) {
        if global::ECHOES.some(|echo| echo in text) { "echo" } else if line.level == () { "uncaught" } else { "logged" }
    } else if global::LAST_WORDS.some(|words| words in text) {
        "crash"
    } else if global::FATAL.some(|words| words in text) {
        "fatal"
    } else if global::WORKER_DIED in text {
        "died"
    } else if "NCCL WARN" in text {
        "nccl"
    } else if line.level != () && !text.starts_with("Traceback") {
        "said"
    }
}

// As in `torch.OutOfMemoryError: CUDA out of memory`. NCCL's own names, such as ncclSystemError, go on from one.
private fn is_exception(text) {
    let name = text.split(":", 2)[0];
    let class = name.split(".")[-1];
    " " !in name && ["Error", "Exception", "Interrupt"].some(|ending| class.ends_with(ending)) && class[0] == class[0].to_upper()
}

// Takes apart `(EngineCore pid=22) ERROR 01-01 06:40:21 [core.py:1510] text`, of which any part may be missing.
private fn parsed(raw) {
    let text = without_colours(raw);
    let process = "";
    loop {
        let end = if text.starts_with("(") { text.index_of(")") } else if text.starts_with("[rank") { text.index_of(":") } else { -1 };
        let prefix = text.sub_string(0, end + 1);
        if "pid=" !in prefix && !prefix.ends_with("]:") {
            break;
        }
        process += prefix;
        text = text.sub_string(end + 2);
    }
    let level = text.split(" ", 2)[0];
    let header = if level in global::LEVELS { text.index_of("]") } else { -1 };
    #{ process: process, level: if header >= 0 { level }, text: if header >= 0 { text.sub_string(header + 2) } else { text } }
}

private fn without_colours(text) {
    let parts = text.split("\x1b[");
    parts.extract(1).reduce(|plain, part| plain + part.sub_string(part.index_of("m") + 1), parts[0])
}

private fn trimmed(text) {
    text.trim();
    text
}
