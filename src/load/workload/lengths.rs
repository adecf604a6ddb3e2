//! Distributions of prompt and output lengths, with inference-perf's defaults.

use std::ops::RangeInclusive;

use rand::Rng;
use rand_distr::{Poisson, StandardNormal};

use super::fields::Fields;
use crate::error::{Error, Result};

pub const MAX_TOKENS: u64 = 10_000_000;
/// Published profiles write `std` for `std_dev`.
const KEYS: &[&str] = &["type", "min", "max", "mean", "std_dev", "std", "variance", "total_count"];

#[derive(Clone, Debug, PartialEq)]
pub struct Lengths {
    shape: Shape,
    min: u64,
    max: u64,
}

#[derive(Clone, Debug, PartialEq)]
enum Shape {
    Normal { mean: f64, std_dev: f64 },
    LogNormal { mean: f64, std_dev: f64, floor: f64 },
    Poisson { events: Poisson<f64>, scale: f64 },
    Uniform,
}

impl Lengths {
    pub fn fixed(tokens: u64) -> Self {
        Self { shape: Shape::Uniform, min: tokens, max: tokens }
    }

    pub fn max(&self) -> u64 {
        self.max
    }

    /// For random data, and for no other kind, inference-perf starts a log-normal curve at `min`.
    pub fn starting_at_min(mut self) -> Self {
        if let Shape::LogNormal { floor, .. } = &mut self.shape {
            *floor = self.min as f64;
        }
        self
    }

    /// Reads a bare number or a distribution.
    pub fn read(parent: &Fields, key: &str) -> Result<Option<Self>> {
        match parent.get(key).is_some_and(|value| value.is_object()) {
            true => Self::distribution(parent, key, 1),
            false => Ok(parent.count(key, 0..=MAX_TOKENS)?.map(Self::fixed)),
        }
    }

    /// Reads a duration or a distribution of seconds, to be sampled in milliseconds.
    pub fn milliseconds(parent: &Fields, key: &str) -> Result<Option<Self>> {
        match parent.get(key).is_some_and(|value| value.is_object()) {
            true => Self::distribution(parent, key, 1000),
            false => Ok(parent.duration(key)?.map(|time| Self::fixed(time.as_millis() as u64))),
        }
    }

    /// Reads only the limits of a distribution. With none, any length will do.
    pub fn bounds(parent: &Fields, key: &str) -> Result<RangeInclusive<u64>> {
        if parent.get(key).is_none() {
            return Ok(0..=MAX_TOKENS);
        }
        let (min, max) = limits(&parent.section(key).keys(KEYS, &["skew"])?)?;
        Ok(min..=max)
    }

    fn distribution(parent: &Fields, key: &str, scale: u64) -> Result<Option<Self>> {
        let fields = parent.section(key).keys(KEYS, &["skew"])?;
        let shapes = ["normal", "lognormal", "uniform", "poisson", "fixed"];
        let shape = fields.choice("type", &shapes, &["skew_normal"])?;
        let number = |key| fields.number(key, 0.0..=MAX_TOKENS as f64);
        let (min, max) = limits(&fields)?;
        let mean = number("mean")?.unwrap_or(512.0);
        let variance = fields.number("variance", 0.0..=1e14)?;
        let std_dev = number("std_dev")?.or(number("std")?).or(variance.map(f64::sqrt)).unwrap_or(200.0);
        let wrong = |fault: String| {
            Error::input(format!("`{}`: {fault}", parent.name(key)))
                .hint("set min, mean and max, which are otherwise 10, 512 and 1024")
        };
        let times = scale as f64;
        let shape = match shape {
            "fixed" => return Ok(Some(Self::fixed((mean * times) as u64))),
            _ if min > max => return Err(wrong(format!("min {min} is above max {max}"))),
            _ if min == max => Shape::Uniform,
            "uniform" => Shape::Uniform,
            _ if mean < min as f64 || mean > max as f64 || mean == 0.0 => {
                return Err(wrong(format!("mean {mean} is not between min {min} and max {max}")));
            }
            "poisson" => Shape::Poisson {
                events: Poisson::new(mean).map_err(|error| wrong(error.to_string()))?,
                scale: times,
            },
            "lognormal" => Shape::LogNormal { mean: mean * times, std_dev: std_dev * times, floor: 0.0 },
            _ => Shape::Normal { mean: mean * times, std_dev: std_dev * times },
        };
        Ok(Some(Self { shape, min: min * scale, max: max * scale }))
    }

    /// Samples outside the bounds are moved onto them.
    pub fn sample(&self, random: &mut impl Rng) -> u64 {
        let sample = match self.shape {
            Shape::Uniform => return random.random_range(self.min..=self.max),
            Shape::Poisson { events, scale } => random.sample(events) * scale,
            Shape::Normal { mean, std_dev } => mean + std_dev * random.sample::<f64, _>(StandardNormal),
            Shape::LogNormal { mean, std_dev, floor } => {
                let mean = (mean - floor).max(f64::EPSILON);
                let variance = (std_dev / mean).powi(2).ln_1p();
                floor
                    + mean
                        * (variance.sqrt() * random.sample::<f64, _>(StandardNormal) - variance / 2.0).exp()
            }
        };
        (sample.round() as u64).clamp(self.min, self.max)
    }
}

fn limits(fields: &Fields) -> Result<(u64, u64)> {
    let limit = |key| fields.count(key, 0..=MAX_TOKENS);
    Ok((limit("min")?.unwrap_or(10), limit("max")?.unwrap_or(1024)))
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use rand::rngs::StdRng;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_log_normal_curve_that_starts_at_min_piles_nothing_on_it() {
        let value =
            json!({ "n": { "type": "lognormal", "min": 900, "max": 9000, "mean": 1000, "std_dev": 100 } });
        let lengths = Lengths::read(&Fields::root(&value), "n").unwrap().unwrap().starting_at_min();
        let mut random = StdRng::seed_from_u64(1);
        let mut samples: Vec<u64> = (0..5000).map(|_| lengths.sample(&mut random)).collect();
        samples.sort_unstable();
        // The median is 900 + 100 / sqrt(2).
        assert!(samples[0] > 900 && (967..=974).contains(&samples[2500]), "{}", samples[2500]);
    }

    #[test]
    fn each_shape_has_the_mean_and_spread_asked_for() {
        for (shape, spread) in [("normal", 50.0), ("lognormal", 50.0), ("poisson", 20.0), ("uniform", 231.0)]
        {
            let value = json!({ "n": { "type": shape, "min": 0, "max": 800, "mean": 400, "std_dev": 50 } });
            let lengths = Lengths::read(&Fields::root(&value), "n").unwrap().unwrap();
            let mut random = StdRng::seed_from_u64(1);
            let samples: Vec<f64> = (0..5000).map(|_| lengths.sample(&mut random) as f64).collect();
            let mean = samples.iter().sum::<f64>() / 5000.0;
            let deviation = (samples.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / 5000.0).sqrt();
            assert!((mean - 400.0).abs() < spread / 20.0, "{shape}: mean {mean}");
            assert!((deviation / spread - 1.0).abs() < 0.05, "{shape}: deviation {deviation}");
        }
    }
}
