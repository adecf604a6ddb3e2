//! Whether a model fits a vLLM server, by the sum that vLLM itself does.
//! `docs/how-to/check-that-a-model-fits.md` has its limits and accuracy.
//!
//! A `config` gives the `architecture`. Its tensors come from the checkpoint or else from `shapes`, and
//! `weights` deals them out to GPUs. `budget` takes off the overheads, and `cache` says what the rest holds.

mod activation;
mod advice;
mod architecture;
mod assess;
mod budget;
mod cache;
mod command;
mod config;
mod context;
mod derived;
mod facts;
mod hybrid;
mod layers;
mod quantization;
mod report;
mod rules;
mod server;
mod shapes;
mod table;
mod weights;

pub use assess::{assess, look_up};
pub use command::{Launch, VLLM_COMMAND, VLLM_IMAGE, read_launch};
pub use facts::Gpu;
pub use report::{Report, Verdict};
pub use server::{SETTINGS, Server, Takes};
pub use table::table;

const GIB: f64 = (1u64 << 30) as f64;

/// As a float, which no config's sizes can overflow.
fn product<const N: usize>(factors: [u64; N]) -> f64 {
    factors.into_iter().map(|factor| factor as f64).product()
}
