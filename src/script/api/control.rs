//! Scopes, cleanups and failing.

use std::sync::atomic::Ordering::Relaxed;

use rhai::{Dynamic, EvalAltResult, FnPtr, Position};

use crate::error::{Context, Error, Kind, Result};
use crate::script::cleanup::{self, When};
use crate::script::primitive::{Api, Call, Outcome};
use crate::script::value::{FromScript, data};
use crate::script::{failure, postmortem};

pub fn declare(api: &mut Api) {
    api.topic("Control");

    api.declare(
        "scope(body)",
        "Calls `body`, then the cleanups it registered, newest first. Returns its value.",
    )
    .example(r#"scope(|| { defer(|| print("second")); print("first"); })"#)
    .bind(|call: &Call, body: FnPtr| {
        let scope = || cleanup::scope(call.host, call.context.engine(), || call.invoke(&body, ()));
        postmortem::called_at(&call.context, scope)
    });

    api.declare(
        "aside(body)",
        "Calls `body` and returns its value. What it prints goes to standard error, which leaves standard output to the answer.",
    )
    .example(r#"print(aside(|| { print("working"); 42 }))"#)
    .bind(|call: &Call, body: FnPtr| {
        let before = call.host.prints_aside.swap(true, Relaxed);
        let outcome = call.invoke(&body, ());
        call.host.prints_aside.store(before, Relaxed);
        outcome
    });

    api.declare(
        "try_each(items, body)",
        "Calls `body` with each item, in a scope of its own. An error is shown and the next item goes on; at the end, any error throws.",
    )
    .example(r#"try_each(["a", "b"], |name| print(name))"#)
    .bind(try_each);

    api.declare(
        "defer(cleanup)",
        "Calls `cleanup` when the scope, or else the script, ends in any way. What it captures is copied now.",
    )
    .example(r#"defer(|| print("done"))"#)
    .bind(register(When::Always));

    api.declare(
        "on_failure(cleanup)",
        "Like `defer`, but only after an error or an interrupt, which it is given.",
    )
    .example("on_failure(|error| warn(error.message))")
    .bind(register(When::OnFailure));

    api.declare(
        "on_success(cleanup)",
        "Like `defer`, but only if nothing has failed, newer cleanups included.",
    )
    .example(r#"on_success(|| print("all is well"))"#)
    .bind(register(When::OnSuccess));

    api.declare(
        "if_abandoned(advice)",
        "Sets what is shown if a second Ctrl-C ends llmd before its cleanups have run.",
    )
    .internal()
    .bind(|call: &Call, advice: String| {
        *call.host.parting_advice() = Some(advice);
        Ok(())
    });

    api.declare("fail(message)", "Throws an error: a map of `kind`, `message`, `detail` and `hint`.")
        .option("kind", "`input` or `unknown_key` (exit code 2), `not_found`, `forbidden`, `conflict`, `unreachable`, `timeout` or, by default, `failed`.")
        .option("detail", "Evidence, on any number of lines.")
        .option("hint", "What to do about it.")
        .option("verdict", "It judges a run, so it is shown without the script's lines.")
        .example(r#"try { fail("no GPUs", #{ hint: "ask for some" }); } catch (error) { print(error.hint); }"#)
        .bind(fail);

    api.declare("exit()", "Ends the script with code 0, after its cleanups.")
        .example("exit()")
        .bind(|call: &Call| exit(call, 0));

    api.declare("exit(code)", "Ends the script with that code, after its cleanups. Any but 0 is a failure.")
        .example("exit(0)")
        .bind(|call: &Call, code: i64| {
            exit(call, u8::try_from(code).map_err(|_| Error::input("an exit code is 0 to 255"))?)
        });

    api.declare(
        "flags()",
        "The command line's flags, by their long names with `_` for `-`. One not given is `()`.",
    )
    .example("flags().dry_run")
    .bind(|call: &Call| Ok(data(&call.host.flags)?));

    api.declare("is_dry_run()", "Whether primitives are holding back, as with `--dry-run`.")
        .example("is_dry_run()")
        .bind(|call: &Call| Ok(call.host.flags.dry_run));
}

fn try_each(call: &Call, items: Vec<Dynamic>, body: FnPtr) -> Outcome<()> {
    let (count, mut failed) = (items.len(), Vec::new());
    for item in items {
        match cleanup::scope(call.host, call.context.engine(), || call.invoke(&body, (item,))) {
            Ok(_) => {}
            Err(thrown) if count == 1 || !thrown.unwrap_inner().is_catchable() => return Err(thrown),
            Err(thrown) => {
                let error = failure::explain(call.host, &thrown, "");
                tracing::error!("{}", error.report());
                failed.push(error.message);
            }
        }
    }
    match failed.len() {
        0 => Ok(()),
        some => {
            let tally = Error::failed(format!("{some} of {count} failed")).detail(failed.join("\n"));
            Err(Error { verdict: true, ..tally }.into())
        }
    }
}

fn register(when: When) -> impl Fn(&Call, FnPtr) -> Outcome<()> {
    move |call, closure| {
        cleanup::register(&call.context, when, closure);
        Ok(())
    }
}

impl FromScript for Kind {
    fn from_script(value: Dynamic) -> Result<Self> {
        serde_json::from_value(String::from_script(value)?.into()).context(Kind::Input, "not a kind of error")
    }
}

fn fail(call: &Call, message: String) -> Outcome<()> {
    let kind = call.option("kind")?.unwrap_or(Kind::Failed);
    let verdict = call.option("verdict")?.unwrap_or(false);
    Err(Error {
        detail: call.option("detail")?,
        hint: call.option("hint")?,
        verdict,
        ..Error::new(kind, message)
    }
    .into())
}

/// Rhai's own `exit(1)` would end the process with code 0.
fn exit(call: &Call, code: u8) -> Outcome<()> {
    call.host.begin_exit(code);
    Err(EvalAltResult::ErrorTerminated(Dynamic::from(code), Position::NONE).into())
}
