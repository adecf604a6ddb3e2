//! `llmd reference`.

use clap::Args;

use crate::error::Result;
use crate::script::Page;

#[derive(Args)]
#[group(multiple = false)]
pub struct Arguments {
    /// The stdlib's modules and functions, with those of ./stdlib
    #[arg(long)]
    stdlib: bool,

    /// Definitions for an editor, to save as llmd.d.rhai
    #[arg(long)]
    definitions: bool,

    /// Every key of a spec, with its default and its meaning
    #[arg(long)]
    keys: bool,

    /// Every command, with its flags
    #[arg(long)]
    commands: bool,
}

pub fn run(arguments: Arguments) -> Result<u8> {
    if arguments.commands {
        crate::progress::data(super::help::page());
        return Ok(0);
    }
    super::script::reference(match arguments {
        Arguments { keys: true, .. } => Page::Keys,
        Arguments { stdlib: true, .. } => Page::Stdlib,
        Arguments { definitions: true, .. } => Page::Definitions,
        _ => Page::Primitives,
    })
}
