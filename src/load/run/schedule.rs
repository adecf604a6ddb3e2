//! When each request of a stage is due.

use std::time::Duration;

use rand::Rng;
use rand::rngs::SmallRng;

use crate::summary::Rate;

/// Each request's index and its time from the start of the stage: evenly spaced or, given a generator,
/// a Poisson process held to the same count. The first is due at once.
pub fn arrivals(load: Rate, mut poisson: Option<SmallRng>) -> impl Iterator<Item = (u64, Duration)> {
    let (end, mut time) = (load.requests as f64 / load.rate, 0.0);
    (0..load.requests).map(move |index| {
        match &mut poisson {
            // Given their count, Poisson arrivals are uniform. This draws the earliest of those left.
            Some(random) if index > 0 => {
                let left = (load.requests - index) as f64;
                time += (end - time) * (1.0 - random.random::<f64>().powf(left.recip()));
            }
            _ => time = index as f64 / load.rate,
        }
        (index, Duration::from_secs_f64(time))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::load::prompts::random::{Purpose, generator};

    #[test]
    fn poisson_gaps_are_exponential_and_constant_gaps_are_even() {
        let load = Rate { rate: 100.0, requests: 10_000, max_in_flight: None };
        for (random, spread) in [(Some(generator(1, Purpose::Arrivals, 0, 0)), 1.0), (None, 0.0)] {
            let times: Vec<Duration> = arrivals(load, random).map(|(_, time)| time).collect();
            let gaps = times.windows(2).map(|pair| (pair[1] - pair[0]).as_secs_f64() * load.rate);
            let deviation = (gaps.map(|gap| (gap - 1.0).powi(2)).sum::<f64>() / 9999.0).sqrt();
            assert!((deviation - spread).abs() < 0.05, "{deviation}");
            assert!((99.9..100.0).contains(&times[9999].as_secs_f64()));
        }
    }
}
