//! Specs: finding, merging and checking them.
