//! Where a start's time went, by vLLM's log. No two steps overlap.
import "internal/server/python_log" as python_log;

const STARTED = "Application startup complete";
const INIT = "init engine (profile, create kv cache, warmup model) took ";
const DAY = 86400;

fn of(whole) {
    let log = whole.split(global::STARTED, 2)[0];
    let slowest = |text, marks| marks.reduce(|all, mark| all + python_log::numbers_after(text, mark), []).reduce(|most, own| max(most ?? 0.0, own));
    let download = slowest.call(lines_with(log, "Time spent downloading weights for "), [": "]);
    let weights = slowest.call(log, ["Loading weights took "]);
    let model = slowest.call(lines_with(log, "Model loading took "), [" and "]);
    let init = slowest.call(log, [global::INIT]);
    let compile = slowest.call(lines_with(log, global::INIT), ["(compilation: "]) ?? slowest.call(log, ["torch.compile took ", "torch.compile takes "]);
    let graphs = slowest.call(log, ["Graph capturing finished in "]);
    [
        ["Start the engine's processes", between(log, ["INFO "], ["Starting to load model", "Loading model from scratch"])],
        ["Download the weights", download],
        ["Load the weights", weights],
        ["Set up the model", rest(model, [download, weights])],
        ["Compile", compile],
        ["Capture CUDA graphs", graphs],
        ["Profile memory and warm up", rest(init, [compile, graphs])],
        ["Start the API server", between(log, [global::INIT], ["Starting vLLM server", "Starting vLLM API server"])],
    ].filter(|step| step[1] != ()).map(|step| #{ name: step[0], seconds: (step[1] * 100.0).round() / 100.0 })
}

private fn rest(total, parts) {
    if total != () { max(0.0, parts.reduce(|left, part| left - (part ?? 0.0), total)) }
}

// What follows the mark on each line that has it.
private fn lines_with(log, mark) {
    log.split(mark).extract(1).map(|after| after.split("\n", 2)[0]).join("\n")
}

// The log's clock has whole seconds, and may pass midnight.
private fn between(log, from, to) {
    let times = [from, to].map(|marks| marks.map(|mark| time_of(log, mark)).find(|time| time != ()));
    if () !in times { 1.0 * ((times[1] - times[0] + global::DAY) % global::DAY) }
}

// Of the first line with the mark, which has `INFO 01-31 23:59:59`.
private fn time_of(log, mark) {
    let parts = log.split(mark, 2);
    let line = if parts.len() == 2 { parts[0].split_rev("\n", 2)[0] + mark + parts[1].sub_string(0, 20) } else { "" };
    let clock = line.split("INFO ", 2).get(1)?.split()?.get(1)?.split(":") ?? [];
    let numbers = clock.map(|part| python_log::numbers_after(`:${part}`, ":").get(0));
    if numbers.len() == 3 && () !in numbers { numbers.reduce(|sum, part| sum * 60 + part.to_int(), 0) }
}
