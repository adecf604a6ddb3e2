//! A release is a map: its `release` name, its `chart`, and the `options` that helm takes.

/// `key` is an entry of `charts`, and `source` of `chartVersions` and `helmRepositories`.
fn release(stack, name, key, source, values) {
    let chart = stack.charts[key];
    let options = #{ values: values };
    if !is_local(chart) {
        options.version = stack.chartVersions[source];
        if "://" !in chart {
            options.repo = stack.helmRepositories.get(source)?.get("url") ?? fail(`charts.${key} cannot be ${chart}`, #{
                kind: "input",
                hint: "give an oci:// reference, or a path that starts with . or /",
            });
        }
    }
    #{ release: name, chart: chart, options: options }
}

fn is_local(chart) {
    chart.starts_with(".") || chart.starts_with("/")
}

/// The objects of a release. An empty `namespace` leaves the choice to helm.
fn render(release, namespace) {
    let place = if namespace == "" { #{} } else { #{ namespace: namespace } };
    helm_template(release.release, release.chart, release.options + place)
}
