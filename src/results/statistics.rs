//! Deciding from noisy runs. `docs/performance.md` says how often these methods err.

/// The chance that an interval ever misses the true mean, however often it is looked at.
const MISS: f64 = 0.02;
/// It suits effects of about twice the noise, and costs smaller or larger ones only a few rounds.
const PRIOR_PRECISION: f64 = 0.3;
/// No series is taken to be steadier than this, as a share.
const LEAST_NOISE: f64 = 0.005;
/// A run so many deviations from both its neighbours is an accident, and no step.
const SPIKE: f64 = 4.0;

pub fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

fn squares_about_mean(values: &[f64]) -> f64 {
    let centre = mean(values);
    values.iter().map(|value| (value - centre).powi(2)).sum()
}

/// The confidence sequence of the t-test with a normal mixture (Wang and Ramdas, 2023). None while it is endless.
pub fn anytime_interval(values: &[f64]) -> Option<[f64; 2]> {
    let (count, weight) = (values.len() as f64, values.len() as f64 + PRIOR_PRECISION);
    let root = (MISS * MISS * PRIOR_PRECISION / weight).powf(count.recip());
    let room = Some(root * weight - PRIOR_PRECISION).filter(|room| *room > 0.0 && count > 1.0)?;
    let half = (squares_about_mean(values) / count * weight * (1.0 - root) / room).sqrt();
    Some([mean(values) - half, mean(values) + half])
}

/// For each of so many places, the chance that the one step up in these samples is just before it.
pub fn step_chances(samples: &[(usize, f64)], places: usize) -> Vec<f64> {
    let evidence = |place| {
        let side = |is_after| {
            Vec::from_iter(samples.iter().filter(|own| (own.0 >= place) == is_after).map(|own| own.1))
        };
        let (before, after) = (side(false), side(true));
        let squares = squares_about_mean(&before) + squares_about_mean(&after) + LEAST_NOISE * LEAST_NOISE;
        let log = -(samples.len() as f64 - 2.0) / 2.0 * squares.ln()
            - ((before.len() * after.len()) as f64).ln() / 2.0;
        if mean(&after) > mean(&before) { log } else { f64::NEG_INFINITY }
    };
    let logs: Vec<f64> = (0..places).map(evidence).collect();
    let most = logs.iter().copied().fold(f64::MIN, f64::max);
    let total: f64 = logs.iter().map(|log| (log - most).exp()).sum();
    logs.iter().map(|log| (log - most).exp() / total.max(1.0)).collect()
}

/// Where a series of logarithms moved to another level and stayed, and by how much.
pub fn steps(series: &[f64]) -> Vec<(usize, f64)> {
    let mut moves: Vec<f64> = series.windows(2).map(|pair| (pair[1] - pair[0]).abs()).collect();
    moves.sort_by(f64::total_cmp);
    // Half of the moves of normal noise are within 0.954 of its deviation.
    let Some(noise) = moves.get(moves.len() / 2).map(|median| (median / 0.954).max(LEAST_NOISE)) else {
        return Vec::new();
    };
    let mut calm = series.to_vec();
    for (place, near) in (1..).zip(series.windows(3)) {
        let (low, high) = (near[0].min(near[2]), near[0].max(near[2]));
        if !(low - SPIKE * noise..=high + SPIKE * noise).contains(&near[1]) {
            calm[place] = near[1].clamp(low, high);
        }
    }
    let count = series.len() as f64;
    // A few runs may well understate their noise.
    let penalty = noise * noise * (2.0 * count.ln() + 12.0) * (1.0 + 20.0 / count);
    let bounds = level_bounds(&calm, penalty);
    bounds.windows(3).map(|at| (at[1], mean(&calm[at[1]..at[2]]) - mean(&calm[at[0]..at[1]]))).collect()
}

/// The division into levels with the least squared error, where each level costs `penalty`.
fn level_bounds(series: &[f64], penalty: f64) -> Vec<usize> {
    let sums = series.iter().scan(0.0, |sum, value| {
        *sum += value - series[0];
        Some(*sum)
    });
    let sums: Vec<f64> = [0.0].into_iter().chain(sums).collect();
    let mut best = vec![(0.0, 0)];
    for end in 1..=series.len() {
        let cost =
            |start: usize| best[start].0 + penalty - (sums[end] - sums[start]).powi(2) / (end - start) as f64;
        best.extend((0..end).map(|start| (cost(start), start)).min_by(|a, b| a.0.total_cmp(&b.0)));
    }
    let mut bounds: Vec<_> =
        std::iter::successors(Some(series.len()), |end| (*end > 0).then(|| best[*end].1)).collect();
    bounds.reverse();
    bounds
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{Rng, SeedableRng};
    use rand_distr::StandardNormal;

    use super::*;

    fn noise(random: &mut StdRng, deviation: f64, count: usize) -> Vec<f64> {
        (0..count).map(|_| deviation * random.sample::<f64, _>(StandardNormal)).collect()
    }

    #[test]
    fn an_interval_that_is_looked_at_after_every_value_seldom_misses() {
        let mut random = StdRng::seed_from_u64(1);
        let ever_misses = |values: &Vec<f64>| {
            (1..=values.len())
                .filter_map(|count| anytime_interval(&values[..count]))
                .any(|[low, high]| low > 0.0 || high < 0.0)
        };
        let misses = (0..1000).map(|_| noise(&mut random, 1.0, 60)).filter(ever_misses).count();
        assert!((3..=20).contains(&misses), "{misses}");
    }

    #[test]
    fn a_step_is_found_where_it_is_and_a_spike_or_noise_is_none() {
        let mut random = StdRng::seed_from_u64(1);
        for (count, step) in [(8, 5), (30, 12), (30, 29), (300, 100)].repeat(10) {
            let mut series = noise(&mut random, 0.01, count);
            series[2] += 0.5 * f64::from(count > 8);
            assert_eq!(steps(&series), []);
            series[step..].iter_mut().for_each(|value| *value += 0.15);
            let found = steps(&series);
            assert!(
                found.len() == 1 && found[0].0 == step && (found[0].1 - 0.15).abs() < 0.04,
                "{count}: {found:?}"
            );
        }
    }
}
