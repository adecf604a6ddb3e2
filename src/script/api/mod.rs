//! The primitives, one file per topic. Bindings convert and delegate; the work is done below `script`.

mod control;
mod data;
mod files;
pub mod help;
mod local;
mod output;
mod results;
mod spec;

use super::primitive::Api;

pub fn declare_all(api: &mut Api) {
    control::declare(api);
    output::declare(api);
    data::declare(api);
    files::declare(api);
    spec::declare(api);
    local::declare(api);
    results::declare(api);
    help::declare(api);
}
