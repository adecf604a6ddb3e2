//! Ctrl-C, SIGTERM and a closed terminal: the first winds down, the second leaves at once.

use std::sync::atomic::{AtomicU8, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use nix::sys::signal::{SigHandler, Signal};
use tokio::runtime::Handle;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::error::{Context, Kind, Result};
use crate::repl::Presence;
use crate::script::Host;

/// `timeout` signals its child and then its whole group, and other wrappers pass on a Ctrl-C that llmd got too.
const ECHO: Duration = Duration::from_millis(100);

static LAST_SIGNAL: AtomicU8 = AtomicU8::new(SignalKind::interrupt().as_raw_value() as u8);

pub fn exit_code() -> u8 {
    128 + LAST_SIGNAL.load(Ordering::SeqCst)
}

/// Calls `react` at each signal, on the runtime.
pub fn listen(runtime: &Handle, react: impl Fn(SignalKind) + Clone + Send + 'static) -> Result<()> {
    let _inside = runtime.enter();
    let hangup = (!ignores_hangups()?).then_some(SignalKind::hangup());
    for kind in [SignalKind::interrupt(), SignalKind::terminate()].into_iter().chain(hangup) {
        let mut stream = signal(kind).context(Kind::Failed, "cannot listen for signals")?;
        let react = react.clone();
        runtime.spawn(async move {
            while stream.recv().await.is_some() {
                LAST_SIGNAL.store(kind.as_raw_value() as u8, Ordering::SeqCst);
                react(kind);
            }
        });
    }
    Ok(())
}

/// Whether llmd was started to outlive its terminal, as by nohup. A disposition is read by setting another.
#[allow(unsafe_code)]
fn ignores_hangups() -> Result<bool> {
    // SAFETY: no handler is installed, and each command listens only once, so none is removed.
    let before = unsafe { nix::sys::signal::signal(Signal::SIGHUP, SigHandler::SigIgn) };
    Ok(matches!(before.context(Kind::Failed, "cannot listen for signals")?, SigHandler::SigIgn))
}

/// Tells a user who insists from one signal that arrives twice.
#[derive(Clone, Default)]
struct FirstSignal(Arc<OnceLock<(SignalKind, Instant)>>);

impl FirstSignal {
    fn is_shown_by(&self, kind: SignalKind, now: Instant) -> bool {
        kind != SignalKind::hangup() && {
            let (first, at) = *self.0.get_or_init(|| (kind, now));
            kind != first || now - at > ECHO
        }
    }
}

/// Cancelled by the first signal, for a command that has nothing to clean up.
pub fn token(runtime: &Handle) -> Result<CancellationToken> {
    let token = CancellationToken::new();
    let (signalled, first_signal) = (token.clone(), FirstSignal::default());
    listen(runtime, move |kind| {
        if first_signal.is_shown_by(kind, Instant::now()) {
            std::process::exit(exit_code().into());
        }
        signalled.cancel();
    })?;
    Ok(token)
}

pub fn interrupt_scripts(host: &Arc<Host>) -> Result<()> {
    let (runtime, host, first_signal) = (host.runtime.clone(), host.clone(), FirstSignal::default());
    listen(&runtime, move |kind| {
        let presence = host.state::<Presence>();
        if kind == SignalKind::interrupt() && presence.open.load(Ordering::SeqCst) {
            return host.interrupt();
        }
        if first_signal.is_shown_by(kind, Instant::now()) {
            let advice =
                host.parting_advice().as_ref().map(|advice| format!("\nhint: {advice}")).unwrap_or_default();
            tracing::error!("left before the cleanups finished{advice}");
            std::process::exit(exit_code().into());
        }
        if !presence.leaving.swap(true, Ordering::SeqCst) {
            tracing::warn!("stopping and cleaning up; a second signal leaves at once");
        }
        host.interrupt();
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_echo_or_a_hangup_is_no_second_signal() {
        let (first_signal, start) = (FirstSignal::default(), Instant::now());
        let at =
            |kind, milliseconds| first_signal.is_shown_by(kind, start + Duration::from_millis(milliseconds));
        let (term, hangup) = (SignalKind::terminate(), SignalKind::hangup());
        assert_eq!([at(hangup, 0), at(term, 500), at(term, 505), at(hangup, 900)], [false; 4]);
        assert!(at(SignalKind::interrupt(), 506) && at(term, 900));
    }
}
