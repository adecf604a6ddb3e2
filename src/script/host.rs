//! What all primitives of one process share: flags, the async runtime, interruption and state.

use std::any::{Any, TypeId};
use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};

use futures::FutureExt;
use futures::future::{BoxFuture, join_all};
use rhai::{Dynamic, EvalAltResult, Position};
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use super::Flags;
use super::primitive::Outcome;
use crate::error::{Error, Kind, Result};
use crate::sync::lock;

thread_local! {
    static SHIELDED: Cell<bool> = const { Cell::new(false) };
    static EXITING: Cell<Option<u8>> = const { Cell::new(None) };
    /// Inside `parallel` and `with_timeout`, what interrupts the script in place of the host's token.
    static BRANCH: RefCell<Option<CancellationToken>> = const { RefCell::new(None) };
}

pub struct Host {
    pub flags: Flags,
    pub runtime: Handle,
    /// While it is set, `print` writes to standard error.
    pub prints_aside: AtomicBool,
    /// Mirrors the token, because the engine asks at every step of a script.
    interrupted: AtomicBool,
    token: Mutex<CancellationToken>,
    state: Mutex<HashMap<TypeId, Arc<dyn Any + Send + Sync>>>,
    at_exit: Mutex<Vec<BoxFuture<'static, ()>>>,
    parting_advice: Mutex<Option<String>>,
}

impl Host {
    pub fn new(flags: Flags, runtime: Handle) -> Arc<Self> {
        super::library::set_base(flags.base_dir.as_deref());
        Arc::new(Self {
            flags,
            runtime,
            prints_aside: AtomicBool::new(false),
            interrupted: AtomicBool::new(false),
            token: Mutex::default(),
            state: Mutex::default(),
            at_exit: Mutex::default(),
            parting_advice: Mutex::default(),
        })
    }

    /// Stops the script at its next step or inside the current primitive. Cleanups still run.
    pub fn interrupt(&self) {
        self.interrupted.store(true, Ordering::SeqCst);
        lock(&self.token).cancel();
    }

    /// Lets the next script run after an interrupt.
    pub fn resume(&self) {
        *lock(&self.token) = CancellationToken::new();
        self.interrupted.store(false, Ordering::SeqCst);
        EXITING.set(None);
    }

    pub fn is_interrupted(&self) -> bool {
        let branch = BRANCH.with_borrow(|branch| branch.as_ref().map(CancellationToken::is_cancelled));
        branch.unwrap_or_else(|| self.interrupted.load(Ordering::Relaxed)) && !SHIELDED.get()
    }

    /// Runs `work` where `token` alone interrupts it, even inside a cleanup.
    pub(super) fn interruptible_by<T>(&self, token: CancellationToken, work: impl FnOnce() -> T) -> T {
        let (branch, was_shielded) = (BRANCH.replace(Some(token)), SHIELDED.replace(false));
        let outcome = work();
        BRANCH.set(branch);
        SHIELDED.set(was_shielded);
        outcome
    }

    /// Notes a call of `exit`. Rhai lets `catch` swallow one made inside `map` or `import`, so it is repeated.
    pub(super) fn begin_exit(&self, code: u8) {
        EXITING.set(Some(code));
    }

    /// Why the script must not take another step: an exit code, or `()` for an interrupt.
    pub(super) fn reason_to_stop(&self) -> Option<Dynamic> {
        EXITING.get().map(Dynamic::from).or_else(|| self.is_interrupted().then_some(Dynamic::UNIT))
    }

    /// A stop that a script's last step outran, or caught, must not pass for success.
    pub(super) fn unless_stopped<T>(&self, outcome: Outcome<T>) -> Outcome<T> {
        let stop = self.reason_to_stop().map(|reason| EvalAltResult::ErrorTerminated(reason, Position::NONE));
        outcome.and_then(|value| stop.map_or(Ok(value), |stop| Err(stop.into())))
    }

    /// For work that must wind down by itself when interrupted, rather than be dropped.
    pub fn cancellation(&self) -> CancellationToken {
        if SHIELDED.get() {
            return CancellationToken::new();
        }
        BRANCH.with_borrow(|branch| branch.as_ref().unwrap_or(&lock(&self.token)).child_token())
    }

    /// Runs `work` out of reach of interrupts, as cleanups need.
    pub(super) fn shielded<T>(&self, work: impl FnOnce() -> T) -> T {
        let (was_shielded, exiting) = (SHIELDED.replace(true), EXITING.take());
        let outcome = work();
        SHIELDED.set(was_shielded);
        EXITING.set(exiting);
        outcome
    }

    /// Waits on the script's thread, and drops the future on an interrupt.
    pub fn block_on<T>(&self, future: impl Future<Output = Result<T>>) -> Result<T> {
        let token = self.cancellation();
        let outcome = self.runtime.block_on(token.run_until_cancelled(future));
        outcome.unwrap_or_else(|| Err(Error::new(Kind::Interrupted, "interrupted")))
    }

    /// The process's one value of a type, for a topic that keeps something between calls.
    pub fn state<T: Default + Send + Sync + 'static>(&self) -> Arc<T> {
        let mut state = lock(&self.state);
        let value = state.entry(TypeId::of::<T>()).or_insert_with(|| Arc::new(T::default()));
        Arc::clone(value).downcast().unwrap_or_default()
    }

    /// Runs after the last cleanup. The future must bound its own time.
    pub fn at_exit(&self, work: impl Future<Output = ()> + Send + 'static) {
        lock(&self.at_exit).push(work.boxed());
    }

    pub(super) fn exit(&self) {
        let work = std::mem::take(&mut *lock(&self.at_exit));
        self.runtime.block_on(join_all(work));
    }

    /// What to tell a user who leaves before the cleanups have run.
    pub fn parting_advice(&self) -> MutexGuard<'_, Option<String>> {
        lock(&self.parting_advice)
    }
}
