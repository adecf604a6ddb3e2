//! A phase on the terminal: one line, with its time, once it has ended.

use std::cell::RefCell;
use std::collections::HashSet;
use std::sync::Mutex;
use std::time::Instant;

use rhai::FnPtr;

use crate::progress;
use crate::script::Host;
use crate::script::primitive::{Api, Call};
use crate::sync::lock;

thread_local! {
    static OPEN: RefCell<Option<(String, Instant)>> = const { RefCell::new(None) };
}

#[derive(Default)]
struct Said(Mutex<HashSet<String>>);

pub fn declare(api: &mut Api) {
    api.declare(
        "begin_phase(title, setting)",
        "Ends the phase before, and says those lines of `setting` that are new.",
    )
    .internal()
    .bind(|call: &Call, title: String, setting: Vec<String>| {
        end(call.host, true);
        let said = call.host.state::<Said>();
        setting
            .iter()
            .filter(|line| lock(&said.0).insert(line.to_string()))
            .for_each(|line| tracing::info!("{line}"));
        OPEN.set(Some((title, Instant::now())));
        Ok(())
    });

    api.declare("as_phase(body)", "Calls `body`, and ends the phase that it began.").internal().bind(
        |call: &Call, body: FnPtr| {
            let outcome = call.invoke(&body, ());
            end(call.host, outcome.is_ok());
            outcome
        },
    );
}

/// Ends this thread's phase, if it has one.
pub fn end(host: &Host, went_well: bool) {
    let Some((title, began)) = OPEN.take() else { return };
    let seconds = began.elapsed().as_secs_f64();
    progress::heading(match (went_well, host.flags.dry_run) {
        (true, true) => format!("{title}: dry run"),
        (true, false) => format!("{title}: {seconds:.1} s"),
        (false, _) => format!("{title}: failed after {seconds:.1} s"),
    });
}
