//! Fits the containers that llmd sizes itself into the namespace's LimitRanges.
import "internal/server/checks" as checks;

const UNITS = #{ cpu: [0.001, "m"], memory: [1048576.0, "Mi"], "ephemeral-storage": [1048576.0, "Mi"] };
// Where a ratio ties a CPU limit to its request, the limit comes down this far before the request goes up.
const LEAST_CPU_LIMIT = 0.5;

/// The Job, with the containers of these names fitted.
fn fit(k, job, names) {
    let ranges = checks::if_allowed("the LimitRanges", || k.list("limitranges")) ?? [];
    let rules = ranges.reduce(|all, range| all + range.spec.limits, []).filter(|rule| rule.type == "Container");
    for rule in rules {
        job.spec.template.spec.containers = job.spec.template.spec.containers.map(|container| {
            if container.name in names { container + #{ resources: within(container.resources, rule) } } else { container }
        });
    }
    job
}

private fn within(resources, rule) {
    for name in keys(global::UNITS).filter(|name| name in resources.requests && name in resources.limits) {
        let bound = |key| if rule.get(key)?.get(name) != () { quantity(rule[key][name]) };
        let least = bound.call("min") ?? 0.0;
        let ratio = bound.call("maxLimitRequestRatio");
        let request = max(quantity(resources.requests[name]), least);
        let limit = max(quantity(resources.limits[name]), least);
        limit = min(limit, bound.call("max") ?? limit);
        if ratio != () && name == "cpu" {
            limit = min(limit, max(request * ratio, global::LEAST_CPU_LIMIT));
        }
        if ratio != () {
            request = max(request, limit / ratio);
        }
        resources.requests[name] = written(name, min(request, limit));
        resources.limits[name] = written(name, limit);
    }
    resources
}

private fn written(name, amount) {
    let unit = global::UNITS[name];
    `${(amount / unit[0] - 1e-6).ceiling().to_int()}${unit[1]}`
}
