//! One streamed request, timed from this machine.
import "endpoints" as endpoints;
import "openai" as openai;

const MAX_TOKENS = 128;

fn once(stack, place, prompt, fields) {
    let endpoint = if type_of(place) == "map" { place } else { endpoints::find(cluster(), place) };
    let model = fields.model ?? endpoint.get("model") ?? openai::models(stack, endpoint)[0];
    let body = #{ max_tokens: global::MAX_TOKENS } + fields + #{ model: model, stream: true, stream_options: #{ include_usage: true } };
    let post = |path, own| openai::request(stack, endpoint, path, #{ json: own + body, timeout: "10m", timed: true });

    // A base model has no chat template.
    let api = server_url(endpoint.url).api;
    let reply = if api != "completions" { post.call("/v1/chat/completions", #{ messages: [#{ role: "user", content: prompt }] }) };
    if api == "completions" || (api == () && reply.status in [400, 404, 405, 501]) {
        reply = post.call("/v1/completions", #{ prompt: prompt });
    }
    if is_dry_run() {
        return;
    }
    if reply.status >= 300 {
        fail(`${endpoint.url} answered HTTP ${reply.status}`, #{ detail: reply.body.sub_string(0, 500) });
    }
    #{ model: model } + read(reply, endpoint.url)
}

private fn read(reply, url) {
    let answer = #{ text: "", finish_reason: (), input_tokens: (), output_tokens: () };
    let times = [];
    for (line, index) in reply.body.split("\n") {
        if !line.starts_with("data:") || "[DONE]" in line.sub_string(0, 12) {
            continue;
        }
        let event = from_json(line.sub_string(5));
        if event.get("error") != () {
            fail(`${url} sent an error in its reply`, #{ detail: json_text(event.error) });
        }
        let choice = event.get("choices")?.get(0) ?? #{};
        let delta = choice.get("delta") ?? #{};
        let text = [choice.get("text"), delta.get("content"), delta.get("reasoning"), delta.get("reasoning_content")].find(|part| (part ?? "") != "");
        if text != () {
            answer.text += text;
            times.push(reply.line_ms.get(index) ?? reply.line_ms[-1]);
        }
        answer.finish_reason = choice.get("finish_reason") ?? answer.finish_reason;
        answer.input_tokens = event.get("usage")?.get("prompt_tokens") ?? answer.input_tokens;
        answer.output_tokens = event.get("usage")?.get("completion_tokens") ?? answer.output_tokens;
    }
    if times.is_empty() || answer.finish_reason == () {
        fail(`${url} ${if times.is_empty() { "streamed no token" } else { "cut its reply short" }}`, #{ detail: reply.body.sub_string(0, 500) });
    }
    let tpot = if times.len() > 1 && (answer.output_tokens ?? 0) > 1 { tenths((times[-1] - times[0]) / (answer.output_tokens - 1)) };
    answer + #{ ttft_ms: tenths(times[0]), tpot_ms: tpot, e2e_ms: tenths(times[-1]) }
}

private fn tenths(number) {
    (number * 10.0).round() / 10.0
}
