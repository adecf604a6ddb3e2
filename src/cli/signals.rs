//! Ctrl-C, SIGTERM and a closed terminal: the first winds down, the second leaves at once.

use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};

use tokio::runtime::Handle;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::error::{Context, Kind, Result};
use crate::repl::Presence;
use crate::script::Host;

static LAST_SIGNAL: AtomicU8 = AtomicU8::new(SignalKind::interrupt().as_raw_value() as u8);

pub fn exit_code() -> u8 {
    128 + LAST_SIGNAL.load(Ordering::SeqCst)
}

/// Calls `react` at each signal, on the runtime.
pub fn listen(runtime: &Handle, react: impl Fn(SignalKind) + Clone + Send + 'static) -> Result<()> {
    let _inside = runtime.enter();
    // With no terminal to lose, as under nohup, a hangup keeps the meaning it was started with.
    let hangup = std::io::IsTerminal::is_terminal(&std::io::stderr()).then_some(SignalKind::hangup());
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

/// Cancelled by the first signal, for a command that has nothing to clean up.
pub fn token(runtime: &Handle) -> Result<CancellationToken> {
    let token = CancellationToken::new();
    let signalled = token.clone();
    listen(runtime, move |_| {
        if signalled.is_cancelled() {
            std::process::exit(exit_code().into());
        }
        signalled.cancel();
    })?;
    Ok(token)
}

pub fn interrupt_scripts(host: &Arc<Host>) -> Result<()> {
    let (runtime, host) = (host.runtime.clone(), host.clone());
    listen(&runtime, move |kind| {
        let presence = host.state::<Presence>();
        if kind == SignalKind::interrupt() && presence.open.load(Ordering::SeqCst) {
            return host.interrupt();
        }
        if presence.leaving.swap(true, Ordering::SeqCst) && kind != SignalKind::hangup() {
            let advice =
                host.parting_advice().as_ref().map(|advice| format!("\nhint: {advice}")).unwrap_or_default();
            tracing::error!("left before the cleanups finished{advice}");
            std::process::exit(exit_code().into());
        }
        tracing::warn!("stopping and cleaning up; a second signal leaves at once");
        host.interrupt();
    })
}
