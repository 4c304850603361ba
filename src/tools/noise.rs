//! Whether two series of measurements differ by more than chance.

use serde::Serialize;

/// Student's t for 95%, by degrees of freedom from one. The last serves for all beyond.
const T: [f64; 12] = [12.71, 4.30, 3.18, 2.78, 2.57, 2.45, 2.36, 2.31, 2.26, 2.23, 2.20, 2.18];
/// The layout of a process in memory alone makes this much of a difference, and makes the same one in each run.
const LEAST_NOISE: f64 = 0.02;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Comparison {
    /// The medians.
    pub without: f64,
    pub with: f64,
    /// The geometric mean of `with` over `without`.
    pub ratio: f64,
    /// By what share of itself chance may have changed the ratio. One pair says nothing of that.
    pub noise: Option<f64>,
    pub within_noise: bool,
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    (values[(values.len() - 1) / 2] + values[values.len() / 2]) / 2.0
}

/// Each pair was measured back to back, so what drifts affects both halves alike. There must be at least one.
pub fn compare(pairs: &[(f64, f64)]) -> Comparison {
    let logs: Vec<f64> = pairs.iter().map(|(without, with)| (with.max(1e-9) / without.max(1e-9)).ln()).collect();
    let (count, freedom) = (logs.len() as f64, logs.len() - 1);
    let mean = logs.iter().sum::<f64>() / count;
    let margin = (freedom > 0).then(|| {
        let variance = logs.iter().map(|log| (log - mean).powi(2)).sum::<f64>() / freedom as f64;
        (T[freedom.min(T.len()) - 1] * (variance / count).sqrt()).max(LEAST_NOISE)
    });
    Comparison {
        without: median(pairs.iter().map(|pair| pair.0)),
        with: median(pairs.iter().map(|pair| pair.1)),
        ratio: mean.exp(),
        noise: margin.map(f64::exp_m1),
        within_noise: margin.is_none_or(|margin| mean.abs() <= margin),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_steady_difference_counts_even_on_a_machine_that_drifts() {
        let found = compare(&[(1.0, 0.9), (2.0, 1.82), (1.5, 1.34)]);
        assert!(!found.within_noise && (found.ratio - 0.9).abs() < 0.01, "{found:?}");
        assert_eq!((found.without, found.with), (1.5, 1.34));
    }

    #[test]
    fn scatter_a_tiny_difference_and_a_single_pair_do_not() {
        assert!(compare(&[(1.0, 0.7), (1.0, 1.1), (1.0, 0.8), (1.0, 1.05), (1.0, 0.9)]).within_noise);
        assert!(compare(&[(1.0, 0.99); 9]).within_noise);
        assert_eq!((compare(&[(9.0, 1.0)]).within_noise, compare(&[(9.0, 1.0)]).noise), (true, None));
    }
}
