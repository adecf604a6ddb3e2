//! Deploys a stack and waits until it is ready.
import "internal/autoscaler" as autoscaler;
import "internal/crashes" as crashes;
import "internal/identity" as identity;
import "internal/server/checks" as checks;
import "internal/server/restarts" as restarts;
import "internal/timing" as timing;
import "phases/endpoint" as endpoint;
import "phases/plan" as plan;
import "serving" as serving;
import "stacks" as stacks;

/// Calls the method's `standup`, notes where the time went, and returns the endpoint.
fn phase(stack) {
    stacks::open_phase("Standup", stack);
    let started = now().unix_ms / 1000.0;
    if flags().dry_run {
        plan::phase(stack);
    } else {
        stacks::advise("teardown", stack);
        if stacks::on_cluster(stack) {
            timing::keep_alive(cluster(stack), stack);
            identity::remember(stack);
        }
        crashes::explaining(stack, || restarts::standup(stack));
        for object in autoscaler::objects(stack) {
            cluster(stack).apply(object);
        }
    }
    let endpoint = endpoint::phase(stack);
    info(`endpoint: ${endpoint.url}`);
    if !flags().dry_run {
        keep_standup_times(stack, times(stack, endpoint, started));
    }
    endpoint
}

/// Where the time went, as standup.json has it. What was there before this standup is left out.
private fn times(stack, endpoint, started) {
    let times = #{ format: 1, seconds: (now().unix_ms - started * 1000.0).round() / 1000.0, steps: [] };
    if !stacks::on_cluster(stack) {
        return times;
    }
    let k = cluster(stack);
    let job = checks::if_allowed("the download's time", || k.find(`job/${stack_id(stack)}-download`));
    if job != () && made_since(job, started) {
        times.steps += step("Download the model", job.status.get("startTime"), job.status.get("completionTime"));
    }
    let pods = serving::running(k, endpoint).filter(|pod| made_since(pod, started) && reached(pod, "Ready") != ());
    pods.sort(|a, b| (unix_seconds(reached(a, "Ready")) - unix_seconds(reached(b, "Ready"))).to_int());
    if !pods.is_empty() {
        times.pod = pods[-1].metadata.name;
        times.steps += pod_steps(pods[-1]);
    }
    times
}

private fn pod_steps(pod) {
    let starts = pod.status.containerStatuses.map(|status| status.state.get("running")?.get("startedAt"));
    starts = starts.filter(|time| time != ());
    starts.sort();
    let scheduled = reached(pod, "PodScheduled");
    step("Schedule the pod", pod.metadata.creationTimestamp, scheduled)
        + step("Pull and start", scheduled, starts.get(-1))
        + step("Load until ready", starts.get(-1), reached(pod, "Ready"))
}

// A list of one step, or of none if a time is not known.
private fn step(name, from, to) {
    if from == () || to == () { [] } else { [#{ name: name, seconds: max(0.0, 1.0 * unix_seconds(to) - unix_seconds(from)) }] }
}

private fn reached(pod, condition) {
    (pod.status.get("conditions") ?? []).find(|own| own.type == condition && own.status == "True")?.get("lastTransitionTime")
}

// Kubernetes gives times in whole seconds.
private fn made_since(object, time) {
    unix_seconds(object.metadata.creationTimestamp) >= time.floor()
}
