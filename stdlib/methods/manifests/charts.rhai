//! The user's charts. They are rendered and then applied like any file, so that the spec's changes reach their objects.
import "internal/manifest" as manifest;
import "internal/manifests/files" as files;
import "internal/manifests/workloads" as workloads;

const KEYS = ["chart", "release", "repo", "version", "valuesFiles", "values"];

/// What installing an entry of `manifests.charts` would make. With a cluster `k`, the chart is told what that serves.
fn objects(stack, k, entry) {
    let wanted = if type_of(entry) == "map" { entry } else { #{ chart: `${entry}` } };
    let strange = keys(wanted).find(|key| key !in global::KEYS);
    if strange != () || type_of(wanted.get("chart")) != "string" || type_of(wanted.get("valuesFiles") ?? []) != "array" {
        fail(`an entry of manifests.charts ${if strange == () { "needs a chart, and a list for any valuesFiles" } else { `has no key ${strange}` }}`, #{
            kind: "input",
            hint: `its keys are ${global::KEYS.join(", ")}`,
        });
    }
    if type_of(wanted.get("version")) == "f64" {
        fail(`the version of the chart ${wanted.chart} must be text`, #{ kind: "input", hint: "put it in quotes, since 1.10 would be read as 1.1" });
    }
    let is_local = "://" !in wanted.chart && "repo" !in wanted;
    let chart = if is_local { files::locate(stack, "charts", wanted.chart) } else { wanted.chart };
    let values = (wanted.get("valuesFiles") ?? []).reduce(|all, path| merge(all, files::values(files::locate(stack, "charts", path))), #{});
    let options = manifest::compact(#{
        repo: wanted.get("repo"),
        version: wanted.get("version")?.to_string(),
        values: merge(values, wanted.get("values") ?? #{}),
        namespace: k?.namespace ?? stack.namespace.name,
        crds: true,
    }) + if k == () { #{} } else { capabilities(k) };

    let release = wanted.get("release") ?? stack_id(stack);
    let render = || helm_template(release, chart, options);
    // Every phase of a run gets the same version of a chart that is fetched.
    let rendered = if is_local { render.call() } else { once(json_text([release, chart, options]), render) };
    rendered.filter(|object| workloads::hooks(object).is_empty() || workloads::hooks(object).some(|hook| hook.ends_with("-install")))
}

private fn capabilities(k) {
    let groups = k.get_raw("/apis").groups;
    #{ kube_version: k.version, api_versions: groups.reduce(|all, group| all + group.versions.map(|version| version.groupVersion), []) }
}
