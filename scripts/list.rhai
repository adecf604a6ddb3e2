// Shows the stacks of the namespace or, with -A, of every namespace that the user may see.
import "stacks" as stacks;

let found = stacks::list(#{ all_namespaces: flags().all_namespaces });
if flags().json {
    print(json_text(found));
} else if found.is_empty() {
    info(if flags().all_namespaces { "no stacks" } else { `no stacks in namespace ${cluster().namespace}; -A looks in all` });
} else {
    print(table(["namespace", "id", "owner", "GPUs", "age", "expires", "load"], found.map(|stack| [
        stack.namespace,
        stack.id,
        if stack.damaged { "(damaged record)" } else { stack.owner ?? "unknown" },
        stack.gpus ?? "?",
        span(-from_now(stack.created)),
        if stack.expired { "expired" } else if stack.expires == () { "never" } else { `in ${span(from_now(stack.expires))}` },
        stack.load ?? "-",
    ])));
}

fn from_now(time) {
    unix_seconds(time) - now().unix_ms / 1000.0
}

// In the largest unit of which there are two.
fn span(seconds) {
    let unit = [["d", 86400], ["h", 3600], ["m", 60]].find(|unit| seconds >= 2 * unit[1]) ?? ["s", 1];
    `${max(0, (seconds / unit[1]).to_int())}${unit[0]}`
}
