//! Distributions of prompt and output lengths, with inference-perf's defaults.

use rand::Rng;
use rand_distr::{Poisson, StandardNormal};

use super::fields::Fields;
use crate::error::{Error, Result};

const MAX_TOKENS: u64 = 10_000_000;

#[derive(Clone, Debug, PartialEq)]
pub struct Lengths {
    shape: Shape,
    min: u64,
    max: u64,
}

#[derive(Clone, Debug, PartialEq)]
enum Shape {
    Normal { mean: f64, std_dev: f64 },
    LogNormal { mean: f64, std_dev: f64 },
    Poisson(Poisson<f64>),
    Uniform,
}

impl Lengths {
    pub fn fixed(tokens: u64) -> Self {
        Self { shape: Shape::Uniform, min: tokens, max: tokens }
    }

    /// Reads a bare number or a distribution.
    pub fn read(parent: &Fields, key: &str) -> Result<Option<Self>> {
        if !parent.get(key).is_some_and(|value| value.is_object()) {
            return Ok(parent.count(key, 0..=MAX_TOKENS)?.map(Self::fixed));
        }
        // Published profiles write `std` for `std_dev`.
        let known = ["type", "min", "max", "mean", "std_dev", "std", "variance", "total_count"];
        let fields = parent.section(key).keys(&known, &["skew"])?;
        let shapes = ["normal", "lognormal", "uniform", "poisson", "fixed"];
        let shape = fields.choice("type", &shapes, &["skew_normal"])?;
        let number = |key| fields.number(key, 0.0..=MAX_TOKENS as f64);
        let min = fields.count("min", 0..=MAX_TOKENS)?.unwrap_or(10);
        let max = fields.count("max", 0..=MAX_TOKENS)?.unwrap_or(1024);
        let mean = number("mean")?.unwrap_or(512.0);
        let variance = fields.number("variance", 0.0..=1e14)?;
        let std_dev = number("std_dev")?.or(number("std")?).or(variance.map(f64::sqrt)).unwrap_or(200.0);
        let wrong = |fault: String| {
            Error::input(format!("`{}`: {fault}", parent.name(key)))
                .hint("set min, mean and max, which are otherwise 10, 512 and 1024")
        };
        let shape = match shape {
            "fixed" => return Ok(Some(Self::fixed(mean as u64))),
            _ if min > max => return Err(wrong(format!("min {min} is above max {max}"))),
            _ if min == max => Shape::Uniform,
            "uniform" => Shape::Uniform,
            _ if mean < min as f64 || mean > max as f64 || mean == 0.0 => {
                return Err(wrong(format!("mean {mean} is not between min {min} and max {max}")));
            }
            "poisson" => Shape::Poisson(Poisson::new(mean).map_err(|error| wrong(error.to_string()))?),
            "lognormal" => Shape::LogNormal { mean, std_dev },
            _ => Shape::Normal { mean, std_dev },
        };
        Ok(Some(Self { shape, min, max }))
    }

    /// Samples outside the bounds are moved onto them.
    pub fn sample(&self, random: &mut impl Rng) -> u64 {
        let sample = match self.shape {
            Shape::Uniform => return random.random_range(self.min..=self.max),
            Shape::Poisson(poisson) => random.sample(poisson),
            Shape::Normal { mean, std_dev } => mean + std_dev * random.sample::<f64, _>(StandardNormal),
            Shape::LogNormal { mean, std_dev } => {
                let variance = (std_dev / mean).powi(2).ln_1p();
                mean * (variance.sqrt() * random.sample::<f64, _>(StandardNormal) - variance / 2.0).exp()
            }
        };
        (sample.round() as u64).clamp(self.min, self.max)
    }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use rand::rngs::StdRng;
    use serde_json::json;

    use super::*;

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
