//! A waker for futures that one task polls together and that wake each other.
//!
//! hyper's connection and its body do so for every token, which would have the task run twice.

use std::sync::Arc;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use std::task::{Context, Poll, Wake, Waker};

use futures::task::AtomicWaker;

const WAITING: u8 = 0;
const POLLING: u8 = 1;
const WOKEN: u8 = 2;

pub struct SharedWaker {
    state: Arc<State>,
    waker: Waker,
}

#[derive(Default)]
struct State {
    phase: AtomicU8,
    task: AtomicWaker,
}

impl SharedWaker {
    pub fn new() -> Self {
        let state = Arc::<State>::default();
        Self { waker: state.clone().into(), state }
    }

    /// A wake during a `poll` that is ready is dropped: the caller polls again before it waits.
    pub fn poll<T>(&self, task: &Context, poll: impl FnOnce(&mut Context) -> Poll<T>) -> Poll<T> {
        self.state.phase.store(POLLING, Release);
        let polled = poll(&mut Context::from_waker(&self.waker));
        if polled.is_pending() {
            self.state.task.register(task.waker());
            if self.state.phase.compare_exchange(POLLING, WAITING, AcqRel, Acquire).is_err() {
                task.waker().wake_by_ref();
            }
        }
        polled
    }

    /// Since the current `poll` began.
    pub fn was_woken(&self) -> bool {
        self.state.phase.load(Acquire) == WOKEN
    }
}

impl Wake for State {
    fn wake(self: Arc<Self>) {
        if self.phase.swap(WOKEN, AcqRel) == WAITING {
            self.task.wake();
        }
    }
}
