//! The stack of cleanups. It lives in Rust because Rhai has no `finally`, and an interrupt skips `catch`.

use std::cell::RefCell;

use rhai::{Dynamic, Engine, EvalAltResult, FnPtr, NativeCallContext, Position};

use super::primitive::Outcome;
use super::value::IntoScript;
use super::{Host, failure, postmortem};

// Rhai marks its stored context as unstable, but nothing else can call a closure after its script ends.
#[allow(deprecated)]
type StoredContext = rhai::NativeCallContextStore;

#[derive(Clone, Copy)]
pub enum When {
    Always,
    OnFailure,
    OnSuccess,
}

struct Cleanup {
    when: When,
    closure: FnPtr,
    context: StoredContext,
}

thread_local! {
    static PENDING: RefCell<Vec<Cleanup>> = const { RefCell::new(Vec::new()) };
}

#[allow(deprecated)]
pub fn register(context: &NativeCallContext, when: When, mut closure: FnPtr) {
    closure.iter_curry_mut().for_each(detach);
    let cleanup = Cleanup { when, closure, context: context.store_data() };
    PENDING.with_borrow_mut(|pending| pending.push(cleanup));
}

/// Replaces a captured variable with a copy of its value now. Closures made in a loop share the
/// loop's variable, so without this each would clean up the last item.
pub fn detach(captured: &mut Dynamic) {
    captured.deep_scan(|value| {
        if value.is_shared() {
            *value = value.flatten_clone();
        }
    });
}

/// How many cleanups are waiting.
pub fn depth() -> usize {
    PENDING.with_borrow(Vec::len)
}

/// The variables that the waiting cleanups captured, oldest first.
pub fn captured(engine: &Engine) -> Vec<(String, Dynamic)> {
    PENDING.with_borrow(|pending| pending.iter().flat_map(|cleanup| cleanup.captured(engine)).collect())
}

/// Runs `body`, and then the cleanups that it registered.
pub fn scope(host: &Host, engine: &Engine, body: impl FnOnce() -> Outcome<Dynamic>) -> Outcome<Dynamic> {
    let outer = depth();
    postmortem::note_progress();
    let outcome = body();
    // With nothing to clean up here, the pause can wait to see whether the error is caught.
    if let Err(thrown) = &outcome
        && depth() > outer
    {
        postmortem::pause(host, engine, thrown, "", Vec::new());
    }
    unwind(host, engine, outer, outcome)
}

/// Runs every cleanup above `depth`, newest first. One that fails neither stops the rest nor hides
/// an earlier error.
pub fn unwind(host: &Host, engine: &Engine, depth: usize, mut outcome: Outcome<Dynamic>) -> Outcome<Dynamic> {
    while let Some(cleanup) =
        PENDING.with_borrow_mut(|pending| if pending.len() > depth { pending.pop() } else { None })
    {
        let failed = outcome.as_ref().err().filter(|thrown| failure::exit_code(thrown) != Some(0));
        let arguments = match (cleanup.when, failed) {
            (When::Always, _) | (When::OnSuccess, None) => vec![],
            (When::OnFailure, Some(thrown)) => vec![failure::cause(host, thrown).into_script()],
            _ => continue,
        };
        let run = || scope(host, engine, || cleanup.call(engine, arguments));
        match (postmortem::undisturbed(|| host.shielded(run)), failed) {
            (Ok(_), _) => {}
            (Err(thrown), None) => outcome = Err(thrown),
            (Err(thrown), Some(_)) => report_secondary(host, &thrown),
        }
    }
    outcome
}

impl Cleanup {
    /// Rhai makes what a closure captures its first parameters.
    #[allow(deprecated)]
    fn captured(&self, engine: &Engine) -> Vec<(String, Dynamic)> {
        let context = self.context.create_context(engine);
        let mut functions = context.iter_namespaces().flat_map(|module| module.iter_script_fn_info());
        let definition = functions.find(|(_, _, name, ..)| *name == self.closure.fn_name());
        let names = definition.into_iter().flat_map(|(.., definition)| definition.params.iter());
        names.map(|name| name.to_string()).zip(self.closure.iter_curry().cloned()).collect()
    }

    #[allow(deprecated)]
    fn call(&self, engine: &Engine, arguments: Vec<Dynamic>) -> Outcome<Dynamic> {
        self.closure.call_raw(&self.context.create_context(engine), None, arguments).map_err(|mut thrown| {
            // That position is in the file that registered the cleanup, not the one now unwinding.
            thrown.set_position(Position::NONE);
            thrown
        })
    }
}

fn report_secondary(host: &Host, thrown: &EvalAltResult) {
    let error = failure::explain(host, thrown, "").during("a cleanup failed too");
    tracing::error!("{}", error.report());
}
