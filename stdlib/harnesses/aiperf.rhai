//! aiperf. A profile maps its flags to their values.
import "internal/aiperf_report" as aiperf_report;
import "stacks" as stacks;
import "tools" as tools;

fn tool(stack, setting) {
    let api = if setting.api == () { #{} } else { #{ "endpoint-type": setting.api, endpoint: () } };
    let flags = #{ model: setting.model } + setting.profile + api + #{
        url: setting.url,
        "api-key": setting.api_key ?? setting.profile.get("api-key"),
        tokenizer: tools::tokenizer(stack, setting, setting.profile.get("tokenizer")),
        // Its dashboard needs a terminal. In a list, `none` is a value.
        "ui-type": ["none"],
        "output-artifact-dir": setting.results,
    };
    #{
        command: ["aiperf", "profile"] + tools::arguments(flags),
        python_package: "aiperf",
        stop_signal: "INT",
        unreported: tools::unreported_if(setting.profile, ["warmup", "duration", "cancellation", "profile-runs"]),
    }
}

fn read(folder) {
    let path = `${folder}/profile_export_aiperf.json`;
    tools::read(path, #{}, |report| {
        // Later versions list phases, with any warm-up first.
        let config = report.get("input_config");
        let asked = config?.get("phases")?.get(-1) ?? config?.get("loadgen") ?? #{};
        let is_cut_short = report.get("was_cancelled") == true || report.get("is_complete") == false;
        #{
            version: report.get("aiperf_version"),
            faults: if is_cut_short { [`${path} is of a run that did not finish.`] },
            stages: [aiperf_report::stage(report) + #{
                rate: asked.get("rate") ?? asked.get("request_rate"),
                concurrency: asked.get("concurrency"),
                error: report.get("error_summary")?.get(0)?.get("error_details")?.get("message"),
            }],
        }
    })
}

/// Behind Dynamo it runs in the frontend's pod. A server named with -U has none.
fn runner(stack) {
    if stack.method == "dynamo" && stacks::is_deployed_by_llmd(stack) { "exec" }
}

fn headers(stack) {
    tools::bearer(tools::profile(stack).get("api-key"))
}
