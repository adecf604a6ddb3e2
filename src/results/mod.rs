//! Results folders.

pub mod folder;
