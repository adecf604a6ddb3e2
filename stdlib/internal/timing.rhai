//! How long a stack and its load may take, as far as that is known beforehand.
import "internal/profiles" as profiles;

// For the last replies, and for a tool that starts slowly.
const STRETCH = 1.1;
const LEAST_MARGIN = 60;

/// The stack with a `harness.waitTimeout` that its workload fits into.
fn with_timeout_for_load(stack) {
    let needed = (known(stack).least * global::STRETCH).ceiling().to_int();
    let timeout = seconds(stack.harness.waitTimeout);
    if needed > timeout {
        stack.harness.waitTimeout = needed + max(timeout, global::LEAST_MARGIN);
    }
    stack
}

/// The most seconds for which the load needs its servers.
fn longest(stack) {
    // Another tool may take any time to prepare its data.
    let most = if stack.harness.name == "llmd" { known(stack).most };
    if most == () { seconds(stack.harness.waitTimeout) } else { min(seconds(stack.harness.waitTimeout), seconds(most * global::STRETCH) + 5) }
}

/// The most seconds that llmd's own load can last, or a year if that is not known.
fn longest_sending(stack) {
    known(stack).most ?? 31536000
}

/// Throws if the login will lapse before the load can have ended, since the results and the teardown need it.
fn check_login(k, stack) {
    let expires = k.token_expires;
    if expires == () {
        return;
    }
    let left = expires - now().unix_ms / 1000;
    let needed = known(stack).least.to_int() + global::LEAST_MARGIN;
    if left < needed {
        fail(`the cluster's token expires in ${max(left, 0)} s, and this run needs at least ${needed} s`, #{
            kind: "forbidden",
            hint: "get one that lasts longer, or use a credential plugin or a tokenFile that is renewed",
        });
    }
}

/// The seconds that the method's servers may take to become ready.
fn deploy_seconds(stack) {
    let section = stack.get(stack.method);
    (if type_of(section) == "map" { section.get("deployTimeout") }) ?? stack.standalone.deployTimeout
}

/// Has what `k` applies go by itself if this process dies.
fn keep_alive(k, stack) {
    if stack.control.abandonAfter > 0 {
        k.keep_alive(stack.control.abandonAfter);
    }
}

private fn known(stack) {
    if stack.harness.name in ["llmd", "inference-perf"] {
        try {
            return sending_time(profiles::offline(stack));
        } catch { /* a profile that only inference-perf can read */ }
    }
    #{ least: 0.0, most: () }
}
