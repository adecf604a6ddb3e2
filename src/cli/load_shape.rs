//! The flags of `llmd load` that stand for a workload.

use clap::{Args, ValueEnum, value_parser};
use serde_json::{Value, json};

use crate::error::Result;
use crate::text;

const DEFAULT_REQUESTS: u64 = 100;

#[derive(Args)]
pub struct Shape {
    #[arg(long, value_enum, default_value_t = Api::Completions)]
    api: Api,

    /// Keep this many requests in flight [default: 1]
    #[arg(long, value_name = "N", conflicts_with_all = ["rate", "poisson", "max_in_flight"])]
    #[arg(value_parser = value_parser!(u64).range(1..))]
    concurrency: Option<u64>,

    /// Send this many requests a second, evenly spaced
    #[arg(long, value_name = "R")]
    rate: Option<String>,

    /// Space the requests at random
    #[arg(long, requires = "rate")]
    poisson: bool,

    /// Hold requests back while this many are in flight
    #[arg(long, value_name = "N", requires = "rate", value_parser = value_parser!(u64).range(1..))]
    max_in_flight: Option<u64>,

    /// Stop after this many requests [default: 100, or one for each stream]
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    requests: Option<u64>,

    /// Stop sending after this long, as in 90s
    #[arg(long, value_name = "D")]
    duration: Option<String>,

    /// The length of each prompt
    #[arg(long, value_name = "N", default_value_t = 128, value_parser = value_parser!(u64).range(1..))]
    input_tokens: u64,

    /// The length of each output
    #[arg(long, value_name = "N", default_value_t = 100, value_parser = value_parser!(u64).range(1..))]
    output_tokens: u64,

    /// Fail a request that takes longer than this [default: 1h]
    #[arg(long, value_name = "D")]
    timeout: Option<String>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Api {
    #[value(alias = "completion")]
    Completions,
    Chat,
}

impl Shape {
    pub fn profile(&self) -> Result<Value> {
        let seconds = |flag: &Option<String>| -> Result<Option<f64>> {
            Ok(flag.as_deref().map(text::duration).transpose()?.map(|duration| duration.as_secs_f64()))
        };
        let (kind, concurrency) = match (&self.rate, self.poisson) {
            (None, _) => ("concurrent", Some(self.concurrency.unwrap_or(1))),
            (Some(_), true) => ("poisson", None),
            (Some(_), false) => ("constant", None),
        };
        let by_default = self.duration.is_none().then_some(DEFAULT_REQUESTS.max(concurrency.unwrap_or(0)));
        Ok(json!({
            "load": {
                "type": kind,
                "worker_max_concurrency": self.max_in_flight,
                "request_timeout": seconds(&self.timeout)?,
                "stages": [{
                    "rate": self.rate,
                    "concurrency_level": concurrency,
                    "num_requests": self.requests.or(by_default),
                    "duration": seconds(&self.duration)?,
                }],
            },
            "api": { "type": if self.api == Api::Chat { "chat" } else { "completion" } },
            "data": { "input_distribution": self.input_tokens, "output_distribution": self.output_tokens },
        }))
    }
}
