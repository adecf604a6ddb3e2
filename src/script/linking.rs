//! Turns a compiled file into a module, and the layers of a module into one.

use std::any::TypeId;
use std::sync::Arc;

use rhai::{AST, Dynamic, Engine, Expr, FuncRegistration, Module, NativeCallContext, RhaiFunc, Scope, Stmt};

use super::primitive::Outcome;
use crate::error::Error;

/// Runs the top level of each layer, nearest first, and returns what they export. The nearer replaces the further.
pub fn module(engine: &Engine, layers: Vec<AST>) -> Outcome<Module> {
    let mut parts: Vec<Arc<Module>> = Vec::new();
    for layer in layers {
        let layer = if parts.is_empty() { layer } else { overridden(layer, &parts) };
        parts.push(Arc::new(Module::eval_ast_as_new(Scope::new(), &layer, engine)?));
    }
    let mut front = Module::new();
    for part in parts.iter().rev() {
        for (name, value) in part.iter_var() {
            front.set_var(name, value.clone());
        }
        for (_, _, name, arity, _) in part.iter_script_fn_info() {
            add_entrance(&mut front, part.clone(), name, arity);
        }
    }
    front.build_index();
    Ok(front)
}

/// The original, using the functions and constants of the `nearer` layers wherever they have one of the same name.
fn overridden(mut original: AST, nearer: &[Arc<Module>]) -> AST {
    let built_in = original.shared_lib().clone();
    let replacer = |name: &str, arity| nearer.iter().find(|own| own.get_script_fn(name, arity).is_some());
    original.retain_functions(|_, _, name, arity| replacer(name, arity).is_none());
    let mut functions = Module::clone(original.shared_lib());
    for (_, _, name, arity, _) in built_in.iter_script_fn_info() {
        if let Some(own) = replacer(name, arity) {
            add_entrance(&mut functions, own.clone(), name, arity);
        }
    }
    let statements = original.statements().iter().cloned().map(|mut statement| {
        if let Stmt::Var(variable, _, at) = &mut statement
            && let Some(value) = nearer.iter().find_map(|own| own.get_var(&variable.0.name))
        {
            variable.1 = Expr::DynamicConstant(Box::new(value), *at);
        }
        statement
    });
    AST::new_with_source(statements, functions, original.source().unwrap_or_default())
}

/// Rhai looks a name up in every file on the call chain, and takes `k.apply(x)` for a call of any
/// `fn apply(x)` it finds there. Entering a module with a clean slate keeps its callers' names out.
fn add_entrance(front: &mut Module, module: Arc<Module>, name: &str, arity: usize) {
    let function = name.to_owned();
    let enter = move |caller: Option<NativeCallContext>, arguments: &mut [&mut Dynamic]| {
        let caller = caller.ok_or_else(|| Error::failed("a module was called with no context"))?;
        let mut state = caller.engine().new_global_runtime_state();
        state.level = caller.call_level();
        state.lib.push(module.clone());
        let inside = NativeCallContext::from((caller.engine(), "", None, &state, caller.call_position()));
        inside.call_fn_raw(&function, false, false, arguments)
    };
    let enter = RhaiFunc::Pure { func: Arc::new(enter), has_context: true, is_pure: true, is_volatile: true };
    FuncRegistration::new(name).set_into_module_raw(front, vec![TypeId::of::<Dynamic>(); arity], enter);
}
