//! The primitives, one file per topic. Bindings convert and delegate; the work is done below `script`.

mod arguments;
mod capacity;
mod cluster;
mod command;
mod compare;
mod control;
mod copy;
mod data;
mod files;
mod foreign;
mod helm;
mod help;
mod http;
mod hub;
mod lines;
mod load;
mod local;
mod logs;
mod objects;
mod output;
mod parallel;
mod pod;
mod profiles;
mod report;
mod results;
mod spec;
mod stack;
mod timing;
mod upload;
mod wait;

pub use self::cluster::ClusterHandle;
use super::primitive::Api;

pub fn declare_all(api: &mut Api) {
    control::declare(api);
    timing::declare(api);
    parallel::declare(api);
    arguments::declare(api);
    output::declare(api);
    data::declare(api);
    files::declare(api);
    lines::declare(api);
    spec::declare(api);
    command::declare(api);
    local::declare(api);
    results::declare(api);
    report::declare(api);
    compare::declare(api);
    upload::declare(api);
    cluster::declare(api);
    objects::declare(api);
    wait::declare(api);
    pod::declare(api);
    copy::declare(api);
    logs::declare(api);
    http::declare(api);
    stack::declare(api);
    profiles::declare(api);
    helm::declare(api);
    load::declare(api);
    foreign::declare(api);
    hub::declare(api);
    capacity::declare(api);
    help::declare(api);
}
