//! Closures on several threads at once.

use std::sync::{Mutex, OnceLock};
use std::thread;

use rhai::{Dynamic, FnPtr};
use tokio_util::sync::CancellationToken;

use crate::error::{Context, Error, Kind};
use crate::script::STACK_BYTES;
use crate::script::primitive::{Api, Call, Outcome};
use crate::script::{cleanup, failure};
use crate::sync::lock;

const DEFAULT_LIMIT: usize = 32;
const HIGHEST_LIMIT: usize = 256;

pub fn declare(api: &mut Api) {
    api.declare(
        "parallel(items, body)",
        "Calls `body` with each item at once, and returns the values in order. Each call has its own scope and its \
         own copy of what `body` captures. The first error interrupts the rest, and is thrown after their cleanups.",
    )
    .option("limit", "How many calls run at a time, up to 256. Default: 32.")
    .example("parallel([1, 2, 3], |n| n * n, #{ limit: 2 })")
    .bind(parallel);

    api.declare(
        "alongside(background, body)",
        "Calls `body` and returns its value. Meanwhile `background` runs with its own copy of what it captures, and is \
         interrupted when `body` ends. An error in `background` is only a warning.",
    )
    .option("needed", "`background` must succeed too: it is waited for, and its error interrupts `body` and is thrown.")
    .example(r#"alongside(|| loop { print("waiting"); sleep(1); }, || sleep("10ms"))"#)
    .bind(alongside);
}

fn alongside(call: &Call, mut background: FnPtr, body: FnPtr) -> Outcome<Dynamic> {
    background.iter_curry_mut().for_each(cleanup::detach);
    let (host, stop) = (call.host, call.host.cancellation());
    let is_needed = call.option("needed")?.unwrap_or(false);
    let work = || {
        let scope = || cleanup::scope(host, call.context.engine(), || call.invoke(&background, ()));
        let thrown = host.interruptible_by(stop.child_token(), scope).err();
        let thrown = thrown.filter(|thrown| thrown.unwrap_inner().is_catchable())?;
        if !is_needed {
            tracing::warn!("{}", failure::cause(host, &thrown).message);
            return None;
        }
        stop.cancel();
        Some(thrown)
    };
    thread::scope(|scope| {
        let stop_at_the_end = stop.clone().drop_guard();
        let started = thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work);
        let started = started.context(Kind::Failed, "alongside: cannot start a thread")?;
        if !is_needed {
            return call.invoke(&body, ());
        }
        let outcome = host.interruptible_by(stop.child_token(), || call.invoke(&body, ()));
        let _stop_later = outcome.is_ok().then_some(stop_at_the_end);
        let thrown = started.join().map_err(|_| Error::failed("alongside: a thread crashed"))?;
        host.unless_stopped(thrown.map_or(outcome, Err))
    })
}

struct Group<'a> {
    call: &'a Call<'a>,
    body: FnPtr,
    waiting: Mutex<std::iter::Enumerate<std::vec::IntoIter<Dynamic>>>,
    stop: CancellationToken,
    first_to_fail: OnceLock<usize>,
}

fn parallel(call: &Call, items: Vec<Dynamic>, body: FnPtr) -> Outcome<Vec<Dynamic>> {
    let (count, limit) = (items.len(), call.option("limit")?.unwrap_or(DEFAULT_LIMIT));
    if !(1..=HIGHEST_LIMIT).contains(&limit) {
        return Err(Error::input(format!("parallel: `limit` is 1 to {HIGHEST_LIMIT}, not {limit}")).into());
    }
    let group = Group {
        call,
        body,
        waiting: Mutex::new(items.into_iter().enumerate()),
        stop: call.host.cancellation(),
        first_to_fail: OnceLock::new(),
    };
    let mut outcomes = group.run_on(limit.min(count))?;
    outcomes.sort_by_key(|(index, _)| *index);

    let (mut values, mut cause) = (Vec::new(), None);
    for (index, outcome) in outcomes {
        match outcome {
            Ok(value) => values.push(value),
            Err(thrown) if group.first_to_fail.get() == Some(&index) => cause = Some(thrown),
            Err(thrown) if thrown.unwrap_inner().is_catchable() => {
                let error =
                    failure::explain(call.host, &thrown, "").during(format_args!("item {index} failed too"));
                tracing::error!("{}", error.report());
            }
            Err(_) => {}
        }
    }
    match cause {
        Some(thrown) => {
            if let Some(code) = failure::exit_code(&thrown) {
                call.host.begin_exit(code);
            }
            Err(thrown)
        }
        None if values.len() < count => Err(Error::new(Kind::Interrupted, "interrupted").into()),
        None => Ok(values),
    }
}

impl Group<'_> {
    fn run_on(&self, threads: usize) -> Outcome<Vec<(usize, Outcome<Dynamic>)>> {
        thread::scope(|scope| {
            let _stop_on_early_return = self.stop.clone().drop_guard();
            let start =
                |_| thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, || self.work());
            let workers: Result<Vec<_>, _> = (0..threads).map(start).collect();
            let mut outcomes = Vec::new();
            for worker in workers.context(Kind::Failed, "parallel: cannot start a thread")? {
                outcomes.extend(worker.join().map_err(|_| Error::failed("parallel: a thread crashed"))?);
            }
            Ok(outcomes)
        })
    }

    fn work(&self) -> Vec<(usize, Outcome<Dynamic>)> {
        let next = || lock(&self.waiting).next().filter(|_| !self.stop.is_cancelled());
        let attempts = std::iter::from_fn(next).map(|(index, item)| (index, self.attempt(index, item)));
        self.call.host.interruptible_by(self.stop.child_token(), || attempts.collect())
    }

    fn attempt(&self, index: usize, mut item: Dynamic) -> Outcome<Dynamic> {
        // Rhai locks a captured variable during a method call on it, so threads must not share one.
        let mut body = self.body.clone();
        body.iter_curry_mut().chain([&mut item]).for_each(cleanup::detach);

        let host = self.call.host;
        let outcome = cleanup::scope(host, self.call.context.engine(), || {
            let outcome = host.unless_stopped(self.call.invoke(&body, (item,)));
            // The others stop now, not after this one's cleanups.
            outcome.inspect_err(|_| self.fail(index))
        });
        outcome.inspect_err(|_| self.fail(index))
    }

    fn fail(&self, index: usize) {
        self.first_to_fail.get_or_init(|| index);
        self.stop.cancel();
    }
}
