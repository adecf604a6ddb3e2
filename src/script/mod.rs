//! The script host: a Rhai engine with llmd's primitives, modules, cleanups and error reports.

mod aliases;
mod api;
pub mod check;
mod cleanup;
pub mod eject;
mod engine;
mod failure;
mod flags;
mod host;
mod library;
mod linking;
mod modules;
pub mod postmortem;
mod primitive;
mod reference;
mod session;
mod shorthands;
mod source;
mod value;

pub use eject::outdated_overrides;
pub use flags::{Flags, OnFailure};
pub use host::Host;
pub use library::scripts_under;
pub use reference::Page;
pub use session::{Ending, Session};
pub use source::Source;

/// Of a thread that runs Rhai: room for the deepest call chain. Only the pages in use become memory.
pub const STACK_BYTES: usize = 256 << 20;
