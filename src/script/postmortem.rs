//! Pauses a script where it failed, before its cleanups take the evidence away.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use rhai::{ASTNode, Dynamic, Engine, EvalAltResult, NativeCallContext, Position, Stmt};

use super::source::Sources;
use super::value::IntoScript;
use super::{Host, cleanup, failure};
use crate::error::{Error, Kind, Result};

pub struct FailureSite {
    pub error: Error,
    /// Of two with one name, the later is nearer to the failure.
    pub variables: Vec<(String, Dynamic)>,
}

type Visitor = Rc<dyn Fn(FailureSite) -> Result<()>>;

thread_local! {
    static VISITOR: RefCell<Option<Visitor>> = const { RefCell::new(None) };
    /// Where each scope now open was called.
    static SCOPES: RefCell<Vec<(String, Position)>> = const { RefCell::new(Vec::new()) };
    /// The message of each failure shown.
    static SHOWN: RefCell<Vec<String>> = const { RefCell::new(Vec::new()) };
    /// No scope has begun since the last one was shown, so it may still be on its way out.
    static UNWINDING: Cell<bool> = const { Cell::new(false) };
}

pub fn install(visitor: impl Fn(FailureSite) -> Result<()> + 'static) {
    VISITOR.set(Some(Rc::new(visitor)));
}

/// Runs `work` with no pauses, as cleanups and the visitor itself need.
pub(super) fn undisturbed<T>(work: impl FnOnce() -> T) -> T {
    let (visitor, unwinding) = (VISITOR.take(), UNWINDING.get());
    let outcome = work();
    VISITOR.set(visitor);
    UNWINDING.set(unwinding);
    outcome
}

pub(super) fn note_progress() {
    UNWINDING.set(false);
}

/// Runs a scope, and remembers its place in the script meanwhile.
pub(super) fn called_at<T>(context: &NativeCallContext, scope: impl FnOnce() -> T) -> T {
    let place = (context.call_source().unwrap_or_default().to_owned(), context.call_position());
    SCOPES.with_borrow_mut(|scopes| scopes.push(place));
    let outcome = scope();
    SCOPES.with_borrow_mut(Vec::pop);
    outcome
}

/// Shows a failure to the visitor, unless it is deliberate, shown already or about to be caught.
pub(super) fn pause(
    host: &Host,
    engine: &Engine,
    thrown: &EvalAltResult,
    entry: &str,
    mut variables: Vec<(String, Dynamic)>,
) {
    let Some(visitor) = VISITOR.with_borrow(Clone::clone) else { return };
    let cause = failure::cause(host, thrown);
    let stopped = cause.kind == Kind::Interrupted || host.reason_to_stop().is_some();
    if stopped || was_shown(&cause) || is_inside_try(host, engine) {
        return;
    }
    SHOWN.with_borrow_mut(|shown| shown.push(cause.message.clone()));
    UNWINDING.set(true);
    variables.extend(cleanup::captured(engine));
    variables.push(("error".into(), cause.into_script()));
    let site = FailureSite { error: failure::explain(host, thrown, entry), variables };
    if let Err(error) = undisturbed(|| visitor(site))
        && error.kind != Kind::Interrupted
    {
        tracing::error!("{}", error.report());
    }
}

/// `try_each` ends with an error whose detail lists those of its items.
fn was_shown(error: &Error) -> bool {
    SHOWN.with_borrow(|shown| {
        let same = UNWINDING.get() && shown.last().is_some_and(|last| error.message.contains(last));
        same || error
            .detail
            .as_ref()
            .is_some_and(|detail| shown.iter().any(|message| detail.ends_with(message)))
    })
}

/// Rhai does not say whether a `catch` awaits, but the source shows a scope written inside a `try`.
fn is_inside_try(host: &Host, engine: &Engine) -> bool {
    let encloses = |node: &ASTNode, at: Position| {
        matches!(node, ASTNode::Stmt(Stmt::TryCatch(parts, _))
            if (parts.body.position()..=parts.body.end_position()).contains(&at))
    };
    SCOPES.with_borrow(Clone::clone).into_iter().any(|(source, at)| {
        let ast = host.state::<Sources>().text(&source).and_then(|text| engine.compile(text).ok());
        ast.is_some_and(|ast| {
            !ast.walk(&mut |path: &[ASTNode]| !path.last().is_some_and(|node| encloses(node, at)))
        })
    })
}
