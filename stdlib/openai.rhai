//! Requests to an OpenAI-compatible endpoint, made from this machine without starting a pod.
import "stacks" as stacks;

/// Returns the text of LLMD_API_KEY, which is masked from here on, or ().
fn api_key() {
    let key = env("LLMD_API_KEY") ?? "";
    key.trim();
    if key != "" {
        secret(key);
        key
    }
}

/// Returns the headers that the load's requests carry: the harness's, with LLMD_API_KEY in place of a profile's key.
fn headers(stack) {
    import stacks::harness(stack) as harness;
    let headers = harness::headers(stack);
    let key = api_key();
    if key == () {
        return headers;
    }
    headers.filter(|name| name.to_lower() != "authorization") + #{ Authorization: secret(`Bearer ${key}`) }
}

/// Sends one request, with the load's own credentials, and returns the reply whatever its status.
/// A path under /v1 goes to wherever the endpoint's URL has the API.
fn request(stack, endpoint, path, options) {
    let server = server_url(endpoint.url);
    let target = if path.starts_with("/v1/") { server.base + path.sub_string(3) } else { server.root + path };
    options += #{ check: false, headers: headers(stack) };
    if "via" !in endpoint {
        return directly(endpoint, target, options);
    }
    let url = parse_url(server.root);
    options.headers = #{ Host: url.authority } + options.headers;
    if url.scheme == "https" {
        options.tls_name = url.host;
    }
    let k = connect(#{ namespace: endpoint.via.namespace });
    k.http(endpoint.via.target, url.path + target.sub_string(server.root.len()), options)
}

/// Returns the names in /v1/models, and throws if there is none.
fn models(stack, endpoint) {
    let reply = request(stack, endpoint, "/v1/models", #{ timeout: "10s" });
    expect_success(reply, `${endpoint.url} did not list its models`);
    if type_of(reply.json) != "map" || type_of(reply.json.get("data")) != "array" {
        fail(`${endpoint.url} is not an OpenAI-compatible server`, #{ detail: excerpt(reply) });
    }
    if reply.json.data.is_empty() {
        fail(`${endpoint.url} lists no model yet`, #{ kind: "unreachable" });
    }
    reply.json.data.map(|model| model.id)
}

/// Calls `attempt` again for as long as its error is one that a starting server gives.
fn once_started(stack, attempt) {
    retry(attempt, #{ timeout: stack.harness.smoketest.modelReadyTimeout, kinds: ["unreachable", "timeout"] })
}

/// Returns the text of one short completion, by the API that the URL names. If it names none, chat is tried second.
fn complete(stack, endpoint, prompt) {
    let body = #{ model: endpoint.model, max_tokens: 5, temperature: 0 };
    let post = |path, fields| request(stack, endpoint, path, #{ method: "POST", json: body + fields, timeout: "2m" });

    let api = server_url(endpoint.url).api;
    let reply = if api != "chat" { post.call("/v1/completions", #{ prompt: prompt }) };
    if api == "chat" || (api == () && reply.status in [400, 404, 405, 501]) {
        reply = post.call("/v1/chat/completions", #{ messages: [#{ role: "user", content: prompt }] });
    }
    expect_success(reply, `${endpoint.url} did not complete a prompt`);

    let choice = reply.json?.get("choices")?.get(0) ?? #{};
    let message = choice.get("message") ?? #{};
    let channels = [choice.get("text")] + ["content", "reasoning", "reasoning_content"].map(|key| message.get(key));
    let text = channels.find(|text| text != () && text != "");
    text ?? fail(`${endpoint.url} answered a prompt with no token`, #{ detail: excerpt(reply) })
}

private fn directly(endpoint, url, options) {
    try {
        return http(url, options + #{ address: endpoint.get("address") });
    } catch (error) {
        if "hint" in endpoint && error.get("kind") in ["unreachable", "timeout"] {
            error.hint = endpoint.hint;
        }
        throw error;
    }
}

// A server that is still loading, or a gateway that has no route yet, is worth asking again.
private fn expect_success(reply, problem) {
    if reply.status >= 300 {
        let kind = if reply.status in [429, 502, 503, 504] { "unreachable" } else { "failed" };
        let hint = if reply.status in [401, 403] { "give the server's key in LLMD_API_KEY" };
        fail(`${problem}: HTTP ${reply.status}`, #{ kind: kind, detail: excerpt(reply), hint: hint });
    }
}

private fn excerpt(reply) {
    reply.body.sub_string(0, 500)
}
