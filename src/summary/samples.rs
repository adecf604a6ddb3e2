//! Percentiles in bounded memory: exact while the samples are few, from a histogram after that.

use hdrhistogram::Histogram;
use serde::{Deserialize, Serialize};

/// How many samples are kept as they are, of a figure that each request has once.
const EXACT_SAMPLES: usize = 100_000;
/// Three digits put a percentile within 0.1% of a true sample.
const SIGNIFICANT_DIGITS: u8 = 3;

/// llmd measures every field. Another tool may give only the mean.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Statistics {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub count: Option<u64>,
    pub mean: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub p50: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub p90: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub p95: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub p99: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max: Option<f64>,
    /// False when the percentiles come from a histogram. The rest is always exact.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exact: Option<bool>,
}

pub struct Samples {
    kept: Vec<u64>,
    keep_at_most: usize,
    histogram: Option<Histogram<u64>>,
    count: u64,
    sum: u128,
    min: u64,
    max: u64,
}

impl Default for Samples {
    fn default() -> Self {
        Self::exact_up_to(EXACT_SAMPLES)
    }
}

impl Samples {
    pub fn exact_up_to(keep_at_most: usize) -> Self {
        Self { kept: Vec::new(), keep_at_most, histogram: None, count: 0, sum: 0, min: u64::MAX, max: 0 }
    }

    /// Every value is divided by `unit`. `None` when there are no samples.
    pub fn statistics(mut self, unit: f64) -> Option<Statistics> {
        let last = self.count.checked_sub(1)? as usize;
        self.kept.sort_unstable();
        let percentile = |share: f64| match &self.histogram {
            Some(histogram) => histogram.value_at_quantile(share).clamp(self.min, self.max) as f64,
            None => {
                let rank = share * last as f64;
                let (below, above) = (self.kept[rank.floor() as usize], self.kept[rank.ceil() as usize]);
                below as f64 + (above - below) as f64 * rank.fract()
            }
        };
        let scaled = |value: f64| rounded(value / unit);
        Some(Statistics {
            count: Some(self.count),
            mean: scaled(self.sum as f64 / self.count as f64),
            min: Some(scaled(self.min as f64)),
            p50: Some(scaled(percentile(0.5))),
            p90: Some(scaled(percentile(0.9))),
            p95: Some(scaled(percentile(0.95))),
            p99: Some(scaled(percentile(0.99))),
            max: Some(scaled(self.max as f64)),
            exact: Some(self.histogram.is_none()),
        })
    }

    fn add(&mut self, value: u64) {
        self.count += 1;
        self.sum += u128::from(value);
        (self.min, self.max) = (self.min.min(value), self.max.max(value));
        if self.kept.len() == self.keep_at_most
            && let Ok(mut histogram) = Histogram::new(SIGNIFICANT_DIGITS)
        {
            std::mem::take(&mut self.kept).into_iter().for_each(|kept| record(&mut histogram, kept));
            self.histogram = Some(histogram);
        }
        match &mut self.histogram {
            Some(histogram) => record(histogram, value),
            None => self.kept.push(value),
        }
    }
}

impl Extend<u64> for Samples {
    fn extend<I: IntoIterator<Item = u64>>(&mut self, values: I) {
        values.into_iter().for_each(|value| self.add(value));
    }
}

/// Only `record` grows the histogram, and only `saturating_record` takes any value.
fn record(histogram: &mut Histogram<u64>, value: u64) {
    histogram.record(value).unwrap_or_else(|_| histogram.saturating_record(value));
}

/// To six decimal places, which is finer than anything measured.
pub fn rounded(value: f64) -> f64 {
    (value * 1e6).round() / 1e6
}

#[cfg(test)]
mod tests {
    use super::*;

    fn statistics(limit: usize, values: impl IntoIterator<Item = u64>) -> Option<Statistics> {
        let mut samples = Samples::exact_up_to(limit);
        samples.extend(values);
        samples.statistics(1.0)
    }

    #[test]
    fn percentiles_interpolate_between_ranks_and_no_samples_give_none() {
        let found = statistics(4, [40, 10, 30, 20]).unwrap();
        assert_eq!(
            (found.mean, found.p50, found.p90, found.p99, found.exact),
            (25.0, Some(25.0), Some(37.0), Some(39.7), Some(true))
        );
        assert_eq!(statistics(4, []), None);
    }

    #[test]
    fn past_the_limit_percentiles_stay_within_a_thousandth() {
        let values = || (1..=50_000).map(|value| value * 977);
        let (exact, rough) = (statistics(50_000, values()).unwrap(), statistics(100, values()).unwrap());
        assert_eq!(
            (rough.exact, rough.count, rough.mean, rough.max),
            (Some(false), Some(50_000), exact.mean, exact.max)
        );
        for (rough, exact) in [(rough.p50, exact.p50), (rough.p90, exact.p90), (rough.p99, exact.p99)] {
            let (rough, exact) = (rough.unwrap(), exact.unwrap());
            assert!((rough / exact - 1.0).abs() < 0.001, "{rough} against {exact}");
        }
    }
}
