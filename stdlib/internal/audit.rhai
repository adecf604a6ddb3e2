//! Takes the servers' word on a load, and puts it before the judge. docs/reference/verdict.md has the rules.
import "internal/course" as course;
import "internal/serving/census" as census;
import "internal/serving/replicas" as replicas;
import "stacks" as stacks;

/// What `judge` needs from before the load. llmd's own load reads the servers itself, around each stage.
fn open(stack, endpoint) {
    let known = if stacks::on_cluster(stack) { replicas::options(cluster(stack), endpoint) } else { #{ replicas: [], routed: false } };
    known + #{ at: now().unix_ms, before: if stack.harness.name != "llmd" { counters(stack, endpoint) } }
}

/// Gives the summary in `dir` its verdict. `servers` is the census from before the load.
fn judge(stack, dir, servers) {
    let harness = stack.harness;
    let options = #{
        error_budget: harness.errorBudget,
        slos: harness.slos,
        slos_only_report: harness.slosOnlyReport,
        shared_server: harness.sharedServer,
        gpus: servers.get("gpus"),
        gpu_hour: stack.cost.gpuHour,
    };
    let happened = course::settle(stack, dir);
    let opened = servers.get("audit");
    if opened?.before != () && read_json(`${dir}/summary.json`).get("audit")?.status != "audited" {
        options += #{ replicas: opened.replicas, routed: opened.routed };
        options.counters = #{
            before: opened.before,
            after: counters(stack, servers.endpoint),
            seconds: (now().unix_ms - opened.at) / 1000.0,
            late: servers.get("late") ?? false,
        };
        // Behind other URLs there may be servers that llmd cannot see.
        if !stacks::on_cluster(stack) && stacks::is_deployed_by_llmd(stack) && servers.endpoint.get("routed") != true {
            options.replicas = [#{ name: servers.endpoint.url }];
        }
    }
    let summary = judge_run(dir, options);
    if options.gpu_hour != () && (summary.get("gpus") ?? 0) == 0 {
        warn("cost.gpuHour gives no cost, since llmd knows of no GPU that the servers hold");
    }

    if !servers.pods.is_empty() {
        let changes = servers.get("restarts") ?? census::restarts(cluster(stack), servers);
        if servers.get("late") == true && summary.audit.status == "audited" {
            // Each server was read after the last stage, so one that has gone without a trace went later.
            changes.retain(|change| change.at != ());
        }
        changes += happened.lost.filter(|lost| changes.all(|change| change.pod != lost.pod));
        note_restarts(dir, changes.filter(|change| if "joined" in change {
            !harness.sharedServer && !happened.may_scale
        } else {
            change.pod !in happened.excused
        }));
    }
    import stacks::method(stack) as method;
    note_findings(dir, happened.findings + method::findings(stack, servers.endpoint, summary));
}

// By server. One that gives no page is left out, and the judge says what follows from that.
private fn counters(stack, endpoint) {
    let engines = if stacks::on_cluster(stack) { replicas::engines(cluster(stack), endpoint) } else { [] };
    let servers = if engines.is_empty() { [endpoint + #{ name: endpoint.url }] } else { engines };
    let found = #{};
    for (read, index) in parallel(servers, |server| replicas::metrics(stack, server)) {
        found[servers[index].name] = read;
    }
    found.filter(|name| !this.is_empty())
}
