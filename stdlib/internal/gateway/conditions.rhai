//! What a Gateway's controller says against a Gateway, a listener or a route. Each gives an array of sentences.

/// A Gateway with one bad listener may still serve on the others, so that is left to `of_listener`.
fn of_gateway(gateway) {
    let own = current(gateway, gateway.get("status")).filter(|condition| condition.reason != "ListenersNotValid");
    sentences(`gateway/${gateway.metadata.name}`, own.filter(|condition| is_refusal(condition)))
}

fn of_listener(gateway, listener) {
    // A listener that was told of an unknown kind of route still takes the kinds that it knows.
    let own = current(gateway, listener_status(gateway, listener)).filter(|condition| {
        is_refusal(condition) || (is_unresolved(condition) && condition.reason != "InvalidRouteKinds")
    });
    sentences(`the listener ${listener.name} of gateway/${gateway.metadata.name}`, own)
}

/// `parent` is one of its `parentRefs`. A reference that does not resolve may be another rule's, so it
/// counts only if the rule in question `is_doubtful`.
fn of_route(route, parent, is_doubtful) {
    let status = route.get("status")?.get("parents")?.find(|status| {
        ["name", "sectionName", "port"].all(|key| status.parentRef.get(key) == parent.get(key))
    });
    let own = current(route, status).filter(|condition| is_refusal(condition) || (is_doubtful && is_unresolved(condition)));
    sentences(`httproute/${route.metadata.name}`, own)
}

/// Whether the controller has counted the routes of every listener, and found none.
fn has_no_route(gateway) {
    let listeners = gateway.spec.listeners;
    listeners.all(|listener| listener_status(gateway, listener)?.attachedRoutes == 0)
}

private fn listener_status(gateway, listener) {
    gateway.get("status")?.get("listeners")?.find(|status| status.name == listener.name)
}

// A condition may be about the object as it was before its last change.
private fn current(object, status) {
    let generation = object.metadata.generation;
    (status?.get("conditions") ?? []).filter(|condition| (condition.get("observedGeneration") ?? generation) == generation)
}

// A Gateway that is only waiting for its load balancer is not Programmed either, and its proxy works.
private fn is_refusal(condition) {
    switch condition.type {
        "Accepted" => condition.status == "False" && condition.reason != "Pending",
        "Programmed" => condition.status == "False" && condition.reason == "Invalid",
        "Conflicted" => condition.status == "True",
        _ => false,
    }
}

private fn is_unresolved(condition) {
    condition.type == "ResolvedRefs" && condition.status == "False"
}

private fn sentences(subject, conditions) {
    conditions.map(|condition| {
        let message = if condition.message == "" { "" } else { `: ${condition.message}` };
        `${subject} has ${condition.type}=${condition.status} (${condition.reason})${message}`
    })
}
