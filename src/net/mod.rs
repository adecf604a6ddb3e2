//! Sockets, TLS and retries, for clients and for the simulator.

mod backoff;
pub mod read_batching;
pub mod socket;
pub mod tls;

pub use backoff::Backoff;

/// The `owned_by` of the simulator's model.
pub const SIMULATOR_OWNER: &str = "llmd-sim";
/// Marks every reply of the simulator, for clients behind a gateway that does not pass `/v1/models` on.
pub const SIMULATOR_HEADER: &str = "x-llmd-simulated";
