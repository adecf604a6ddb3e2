//! Sets up the Rhai engine: strictness, limits, interruption and the primitives.

use std::sync::{Arc, OnceLock};

use rhai::{Dynamic, Engine, OptimizationLevel, Position};

use super::check::Gate;
use super::check::runaway::Watch;
use super::modules::Resolver;
use super::primitive::{Api, Catalog};
use super::{Host, aliases, api, failure};
use crate::error::Result;
use crate::progress;

/// The stdlib module whose functions need no import.
pub const PRELUDE: &str = "prelude";

/// Rhai's own limits differ between debug and release, and refuse an ordinary Deployment literal.
const MAX_CALL_DEPTH: usize = 200;
const MAX_EXPRESSION_DEPTH: usize = 256;

pub fn build(host: &Arc<Host>) -> Result<Engine> {
    let (mut engine, printing) = (Engine::new(), host.clone());
    engine
        .set_strict_variables(true)
        .set_fail_on_invalid_map_property(true)
        // The optimiser folds a missing key of a literal map to `()`, despite the setting above.
        .set_optimization_level(OptimizationLevel::None)
        // Evicting from its small cache takes a quarter of the time to parse the stdlib.
        .set_max_strings_interned(0)
        .set_max_call_levels(MAX_CALL_DEPTH)
        .set_max_expr_depths(MAX_EXPRESSION_DEPTH, MAX_EXPRESSION_DEPTH)
        .set_module_resolver(Gate { host: host.clone(), resolver: Resolver::new(host.clone()) })
        .on_print(move |text| match printing.prints_aside.load(std::sync::atomic::Ordering::Relaxed) {
            true => tracing::info!("{text}"),
            false => progress::data(text),
        })
        .on_debug(|text, _, _| tracing::info!("{text}"));

    aliases::install(&mut engine);

    let watch = Watch::start(host.clone())?;
    watch.bound_allocations(&mut engine);
    let (watched, memory) = (host.clone(), watch.clone());
    engine.on_progress(move |_| watched.reason_to_stop().or_else(|| memory.step()));

    let mut declarations = Api::new(&mut engine, host.clone());
    api::declare_all(&mut declarations);
    let catalog = declarations.finish();
    intercept_variables(&mut engine, &catalog, watch);
    host.state::<OnceLock<Catalog>>().get_or_init(|| catalog);

    let prelude = engine.module_resolver().resolve(&engine, None, PRELUDE, Position::NONE);
    engine.register_global_module(prelude.map_err(|thrown| failure::explain(host, &thrown, PRELUDE))?);
    Ok(engine)
}

/// Rhai locks a captured variable for the length of a method call on it, so the closure in
/// `k.wait_for(target, |o| k.get(other))` could not use `k`. A handle's copy is as good, and needs no lock.
#[allow(deprecated)]
fn intercept_variables(engine: &mut Engine, catalog: &Catalog, watch: Arc<Watch>) {
    let handles = catalog.handles.clone();
    engine.on_var(move |name, _, context| {
        watch.variable(|| context.scope().get(name))?;
        let captured = context.scope().get(name).filter(|value| value.is_shared());
        let value = captured.and_then(Dynamic::read_lock::<Dynamic>);
        Ok(value.filter(|value| handles.contains(&Dynamic::type_id(value))).map(|value| value.clone()))
    });
}
