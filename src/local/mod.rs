//! Servers on this machine that outlive the llmd process that started them.
//!
//! Each has a name and a folder under `$XDG_STATE_HOME/llmd`, so any later process can find and stop it.

mod command;
mod process;
mod slot;

pub use command::{Command, Ending};
pub use process::Launch;
pub use slot::Slot;
