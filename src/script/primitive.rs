//! Declares a primitive once: its signature, documentation, options, example and binding.
//!
//! ```text
//! api.declare("k.get(target)", "Reads one object.")
//!     .option("timeout", "How long to wait. Default: 30s.")
//!     .example(r#"cluster().get("deploy/web")"#)
//!     .bind(|call: &Call, k: ClusterHandle, target: String| Ok(call.block_on(k.get(&target))?));
//! ```
//!
//! A signature is `name(a, b)` for a function, `x.name(a)` for a method and `x.name` for a property.
//! With options, the primitive also takes a map as an extra last argument, and refuses unknown keys.

use std::any::TypeId;
use std::sync::Arc;

use rhai::{Dynamic, Engine, EvalAltResult, FnPtr, FuncArgs, Map, NativeCallContext};

use super::Host;
use super::value::{FromScript, Handle, IntoScript};
use crate::error::{Error, Result};

/// What a binding returns. `?` turns an [`Error`] into a script exception.
pub type Outcome<T> = Result<T, Box<EvalAltResult>>;

#[derive(Clone, Default)]
pub struct Primitive {
    pub topic: &'static str,
    pub signature: &'static str,
    pub doc: &'static str,
    pub options: Vec<(&'static str, &'static str)>,
    pub example: &'static str,
    /// It exists for the stdlib's own use, and is in no reference.
    pub is_internal: bool,
    pub parameter_types: Vec<&'static str>,
    pub return_type: &'static str,
}

impl Primitive {
    pub fn head(&self) -> &'static str {
        self.signature.split('(').next().unwrap_or_default()
    }

    pub fn name(&self) -> &'static str {
        self.head().rsplit('.').next().unwrap_or_default()
    }

    /// The receiver, if there is one, and then the parameters.
    pub fn parameters(&self) -> Vec<&'static str> {
        let receiver = self.head().split_once('.').map(|(receiver, _)| receiver);
        let list = self.signature.split_once('(').map_or("", |(_, list)| list.trim_end_matches(')'));
        receiver.into_iter().chain(list.split(", ").filter(|name| !name.is_empty())).collect()
    }

    fn checked_options(&self, value: Dynamic) -> Result<Map> {
        let options = Map::from_script(value)
            .map_err(|error| error.during(format_args!("{}: options", self.name())))?;
        let known = || self.options.iter().map(|(name, _)| *name);
        match options.keys().find(|key| !known().any(|name| name == key.as_str())) {
            Some(key) => {
                Err(Error::input(format!("{} has no option `{key}`", self.name())).suggest(key, known()))
            }
            None => Ok(options),
        }
    }
}

/// Every primitive that the engine knows.
#[derive(Default)]
pub struct Catalog {
    /// The public ones.
    pub primitives: Vec<Arc<Primitive>>,
    pub internal: Vec<Arc<Primitive>>,
    pub handles: Vec<TypeId>,
}

pub struct Api<'e> {
    engine: &'e mut Engine,
    host: Arc<Host>,
    topic: &'static str,
    catalog: Catalog,
}

impl<'e> Api<'e> {
    pub fn new(engine: &'e mut Engine, host: Arc<Host>) -> Self {
        Self { engine, host, topic: "", catalog: Catalog::default() }
    }

    /// Names the section of the reference that the next declarations go in.
    pub fn topic(&mut self, title: &'static str) {
        self.topic = title;
    }

    pub fn handle<H: Handle>(&mut self) {
        self.engine.register_type_with_name::<H>(H::NAME);
        for printer in ["to_string", "to_debug", "print", "debug"] {
            self.engine.register_fn(printer, |handle: H| handle.describe());
        }
        self.catalog.handles.push(TypeId::of::<H>());
    }

    pub fn declare(&mut self, signature: &'static str, doc: &'static str) -> Declaration<'_, 'e> {
        Declaration {
            primitive: Primitive { topic: self.topic, signature, doc, ..Primitive::default() },
            api: self,
        }
    }

    pub fn finish(self) -> Catalog {
        self.catalog
    }
}

#[must_use = "a declaration does nothing until it is bound"]
pub struct Declaration<'a, 'e> {
    api: &'a mut Api<'e>,
    primitive: Primitive,
}

type Erased = Arc<dyn Fn(&Call, &mut [&mut Dynamic]) -> Outcome<Dynamic> + Send + Sync>;

impl Declaration<'_, '_> {
    pub fn option(mut self, name: &'static str, doc: &'static str) -> Self {
        self.primitive.options.push((name, doc));
        self
    }

    /// Adds options that several primitives share.
    pub fn options(mut self, options: &[(&'static str, &'static str)]) -> Self {
        self.primitive.options.extend(options);
        self
    }

    pub fn example(mut self, code: &'static str) -> Self {
        self.primitive.example = code;
        self
    }

    /// In place of an example.
    pub fn internal(mut self) -> Self {
        self.primitive.is_internal = true;
        self
    }

    pub fn bind<Arguments, B: Binding<Arguments>>(mut self, binding: B) {
        (self.primitive.parameter_types, self.primitive.return_type) = B::types();
        self.register(B::selectors(), Arc::new(move |call, arguments| binding.invoke(call, arguments)));
    }

    fn register(self, selectors: Vec<Vec<TypeId>>, function: Erased) {
        let primitive = Arc::new(self.primitive);
        let arity = selectors.len();
        debug_assert_eq!(arity, primitive.parameters().len(), "{}", primitive.signature);
        let is_property = !primitive.signature.contains('(');
        let name = format!("{}{}", if is_property { "get$" } else { "" }, primitive.name());
        let any = TypeId::of::<Dynamic>();

        for count in arity..=arity + usize::from(!primitive.options.is_empty()) {
            for first in selectors.first().cloned().unwrap_or_else(|| vec![any]) {
                let types: Vec<TypeId> =
                    [first].into_iter().chain(std::iter::repeat(any)).take(count).collect();
                let (host, primitive, function) =
                    (self.api.host.clone(), primitive.clone(), function.clone());
                self.api.engine.register_raw_fn(name.as_str(), types, move |context, arguments| {
                    let options =
                        arguments.get(arity).map(|value| primitive.checked_options(value.flatten_clone()));
                    let options = options.transpose()?.unwrap_or_default();
                    function(&Call { host: &host, context, primitive: &primitive, options }, arguments)
                });
            }
        }
        let catalog = &mut self.api.catalog;
        if primitive.is_internal { &mut catalog.internal } else { &mut catalog.primitives }.push(primitive);
    }
}

/// One call of a primitive.
pub struct Call<'a> {
    pub host: &'a Arc<Host>,
    pub context: NativeCallContext<'a>,
    primitive: &'a Primitive,
    options: Map,
}

impl Call<'_> {
    /// An option's value. `()` counts as not given.
    pub fn option<T: FromScript>(&self, name: &str) -> Result<Option<T>> {
        debug_assert!(self.primitive.options.iter().any(|(declared, _)| *declared == name), "{name}");
        let value = self.options.get(name).map(Dynamic::flatten_clone).unwrap_or_default();
        Option::from_script(value)
            .map_err(|error| error.during(format_args!("{}: option `{name}`", self.primitive.name())))
    }

    fn argument<T: FromScript>(&self, index: usize, value: &Dynamic) -> Result<T> {
        T::from_script(value.flatten_clone()).map_err(|error| {
            let parameter = self.primitive.parameters()[index];
            error.during(format_args!("{}: argument `{parameter}`", self.primitive.signature))
        })
    }

    pub fn block_on<T>(&self, future: impl Future<Output = Result<T>>) -> Result<T> {
        self.host.block_on(future)
    }

    /// Calls a script's closure. Never from inside `block_on`: the closure may block too.
    pub fn invoke(&self, closure: &FnPtr, arguments: impl FuncArgs) -> Outcome<Dynamic> {
        closure.call_within_context(&self.context, arguments)
    }

    /// In a dry run, says what would have been done and returns true.
    pub fn dry_run(&self, action: impl std::fmt::Display) -> bool {
        if self.host.flags.dry_run {
            tracing::info!("dry run: would {action}");
        }
        self.host.flags.dry_run
    }
}

/// A closure that takes a [`Call`] and then the primitive's arguments.
pub trait Binding<Arguments>: Send + Sync + 'static {
    /// The types of the parameters and of the result, as an editor shows them.
    fn types() -> (Vec<&'static str>, &'static str);
    fn selectors() -> Vec<Vec<TypeId>>;
    fn invoke(&self, call: &Call, arguments: &mut [&mut Dynamic]) -> Outcome<Dynamic>;
}

macro_rules! binding {
    ($($index:tt $Type:ident),*) => {
        impl<F, R, $($Type: FromScript),*> Binding<(R, $($Type,)*)> for F
        where
            F: Fn(&Call, $($Type),*) -> Outcome<R> + Send + Sync + 'static,
            R: IntoScript,
        {
            fn types() -> (Vec<&'static str>, &'static str) {
                (vec![$($Type::TYPE),*], R::TYPE)
            }

            fn selectors() -> Vec<Vec<TypeId>> {
                vec![$($Type::selectors()),*]
            }

            fn invoke(&self, call: &Call, _arguments: &mut [&mut Dynamic]) -> Outcome<Dynamic> {
                self(call, $(call.argument::<$Type>($index, _arguments[$index])?),*).map(R::into_script)
            }
        }
    };
}

binding!();
binding!(0 A);
binding!(0 A, 1 B);
binding!(0 A, 1 B, 2 C);
binding!(0 A, 1 B, 2 C, 3 D);
