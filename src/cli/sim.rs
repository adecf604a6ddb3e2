//! `llmd sim`.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, value_parser};

use super::signals;
use crate::error::{Context, Kind, Result};
use crate::{sim, text};

#[derive(Args)]
pub struct Arguments {
    /// The address to listen on
    #[arg(long, default_value = "127.0.0.1")]
    host: String,

    /// The port to listen on; 0 picks a free one
    #[arg(long, default_value_t = 8000)]
    port: u16,

    /// Serve HTTPS, with the certificate chain and key in this PEM file
    #[arg(long, value_name = "FILE")]
    tls: Option<PathBuf>,

    /// The name of the model to serve
    #[arg(short, long, default_value = "sim")]
    model: String,

    /// The time from joining the batch to the first token
    #[arg(long, default_value = "50ms", value_parser = latency)]
    ttft: Duration,

    /// The time between tokens
    #[arg(long, default_value = "10ms", value_parser = latency)]
    itl: Duration,

    /// The time to read each prompt token that is not cached, as in 50us. Prompts are read one at a time
    #[arg(long, default_value = "0", value_parser = latency)]
    prefill_per_token: Duration,

    /// How many requests run at once
    #[arg(long, default_value_t = 1024, value_parser = value_parser!(u32).range(1..))]
    max_batch: u32,

    /// How many requests may wait; the next one gets a 429
    #[arg(long, default_value_t = 10_000)]
    max_queue: u32,

    /// The most tokens of prompt and output together
    #[arg(long, default_value_t = 131_072, value_parser = value_parser!(u32).range(2..))]
    max_model_len: u32,

    /// The size of the prefix cache, in tokens
    #[arg(long, default_value_t = 4_000_000, value_parser = value_parser!(u32).range(1..))]
    cache_tokens: u32,

    /// Be a router: pass each completion on to this server
    #[arg(long, value_name = "URL")]
    forward_to: Option<url::Url>,

    /// Be a decode server: have this one prefill each prompt first
    #[arg(long, value_name = "URL", conflicts_with = "forward_to")]
    prefill_at: Option<url::Url>,
}

pub fn run(arguments: Arguments) -> Result<u8> {
    let Arguments { host, port, model, ttft, itl, max_batch, max_queue, max_model_len, cache_tokens, .. } =
        arguments;
    let tls = arguments.tls.as_deref().map(crate::net::tls::acceptor).transpose()?;
    let forward_to = arguments.forward_to.map(sim::Upstream::new).transpose()?;
    let prefill_at = arguments.prefill_at.map(sim::Upstream::new).transpose()?;
    let config = sim::Config {
        model,
        ttft,
        itl,
        prefill_per_token: arguments.prefill_per_token,
        max_batch,
        max_queue,
        max_model_len,
        cache_tokens,
        forward_to,
        prefill_at,
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.context(Kind::Failed, "cannot start the async runtime")?;
    let stop = signals::token(runtime.handle())?;
    runtime.block_on(stop.run_until_cancelled(sim::serve(&host, port, tls, config))).transpose()?;
    Ok(signals::exit_code())
}

/// A bare number would be seconds, which nobody who writes `--ttft 50` means.
fn latency(text: &str) -> Result<Duration, String> {
    let has_unit = !text.trim().parse::<f64>().is_ok_and(|number| number != 0.0);
    text::duration(text).ok().filter(|_| has_unit).ok_or_else(|| "write it with a unit, as in 50ms".into())
}
