//! Pausing, trying again and giving up.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use rhai::{Dynamic, FnPtr};

use crate::error::{Error, Kind};
use crate::net::Backoff;
use crate::progress;
use crate::script::primitive::{Api, Call, Outcome};
use crate::script::{cleanup, failure};
use crate::sync::lock;

#[derive(Default)]
struct Made(Mutex<HashMap<String, Dynamic>>);

pub fn declare(api: &mut Api) {
    api.declare("sleep(duration)", "Pauses. A duration is a number of seconds, or text such as \"2m\".")
        .example(r#"sleep("10ms")"#)
        .bind(|call: &Call, duration: Duration| pause(call, duration));

    api.declare(
        "retry(attempt)",
        "Calls `attempt` until it does not throw, and returns its value. Pauses grow from 20 ms to 2 s.",
    )
    .option("timeout", "When to give up, with the last error. Default: 1m.")
    .option("kinds", "The kinds of error worth another attempt. Default: `[\"unreachable\"]`.")
    .example(r#"retry(|| read_text("/dev/null"), #{ timeout: "5s", kinds: ["input"] })"#)
    .bind(retry);

    api.declare(
        "with_timeout(duration, body)",
        "Like `scope`, but stops `body` after that long, as Ctrl-C would, and throws a `timeout`. It works in a cleanup too.",
    )
    .example(r#"try { with_timeout("10ms", || sleep("1h")); } catch (error) { print(error.kind); }"#)
    .bind(with_timeout);

    api.declare("once(key, make)", "What `make` returned the first time that this process gave the key.")
        .internal()
        .bind(|call: &Call, key: String, make: FnPtr| {
            let made = call.host.state::<Made>();
            let known = lock(&made.0).get(&key).cloned();
            let value = known.map_or_else(|| call.invoke(&make, ()), Ok)?;
            Ok(lock(&made.0).entry(key).or_insert(value).clone())
        });
}

fn with_timeout(call: &Call, limit: Duration, body: FnPtr) -> Outcome<Dynamic> {
    let (host, token) = (call.host, call.host.cancellation());
    let expiry = token.clone();
    let timer = host.runtime.spawn(async move {
        tokio::time::sleep(limit).await;
        expiry.cancel();
    });
    cleanup::scope(host, call.context.engine(), || {
        let outcome = host.interruptible_by(token.clone(), || host.unless_stopped(call.invoke(&body, ())));
        timer.abort();
        outcome.map_err(|thrown| match failure::cause(host, &thrown).kind {
            Kind::Interrupted if token.is_cancelled() && !host.is_interrupted() => {
                Error::new(Kind::Timeout, format!("gave up after {}", humantime::format_duration(limit)))
                    .into()
            }
            _ => thrown,
        })
    })
}

fn pause(call: &Call, duration: Duration) -> Outcome<()> {
    Ok(call.block_on(async {
        tokio::time::sleep(duration).await;
        Ok(())
    })?)
}

fn retry(call: &Call, attempt: FnPtr) -> Outcome<Dynamic> {
    let timeout = call.option("timeout")?.unwrap_or(Duration::from_secs(60));
    let kinds = call.option("kinds")?.unwrap_or_else(|| vec![Kind::Unreachable]);
    let started = Instant::now();
    // Slowly, since it is mostly used to wait for something that is starting.
    let mut backoff = Backoff::new(Duration::from_millis(20), Duration::from_secs(2)).growing_by(1.15);
    loop {
        let thrown = match call.invoke(&attempt, ()) {
            Ok(value) => return Ok(value),
            Err(thrown) => thrown,
        };
        let error = failure::cause(call.host, &thrown);
        if !thrown.unwrap_inner().is_catchable() || !kinds.contains(&error.kind) {
            return Err(thrown);
        }
        let waited = started.elapsed();
        if waited >= timeout {
            let gave_up = format!("gave up after {}", humantime::format_duration(timeout));
            return Err(Error { kind: Kind::Timeout, ..error.during(gave_up) }.into());
        }
        if waited >= Duration::from_secs(1) {
            progress::status(format_args!("trying again: {error}"));
        }
        pause(call, backoff.pause().min(timeout - waited))?;
    }
}
