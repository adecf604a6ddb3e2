//! The reference pages, drawn from the primitives' declarations and the stdlib's comments.

mod definitions;
pub mod primitives;
pub mod stdlib;

use super::engine::PRELUDE;
use super::primitive::Catalog;
use crate::error::Result;
use crate::spec::Keys;

#[derive(Clone, Copy)]
pub enum Page {
    Primitives,
    Stdlib,
    Definitions,
    Keys,
}

impl Page {
    pub(super) fn write(self, catalog: &Catalog, keys: impl FnOnce() -> Result<Keys>) -> Result<String> {
        Ok(match self {
            Self::Primitives => primitives::page(catalog),
            Self::Keys => keys()?.page(),
            Self::Stdlib => stdlib::page(&stdlib::modules()?),
            Self::Definitions => definitions::file(catalog, &stdlib::Module::read(PRELUDE)?),
        })
    }
}
