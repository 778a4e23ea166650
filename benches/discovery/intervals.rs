//! Figures with their 95% confidence intervals.

use crate::common::statistics::percentile;

const Z: f64 = 1.96;

/// The percentage that is true, with Wilson's interval.
pub fn share(outcomes: impl Iterator<Item = bool>) -> String {
    let (hits, count) = outcomes.fold((0.0, 0.0), |(hits, count), hit| (hits + f64::from(hit), count + 1.0));
    if count == 0.0 {
        return "-".into();
    }
    let spread = Z * f64::sqrt(hits * (count - hits) / count + Z * Z / 4.0);
    let [low, high] =
        [-spread, spread].map(|spread| (100.0 * (hits + Z * Z / 2.0 + spread) / (count + Z * Z)).abs());
    format!("{:.0}% ({low:.0}-{high:.0})", 100.0 * hits / count)
}

/// A percentile, with the interval that the samples' ranks give.
pub fn quantile(samples: &mut [f64], percent: usize, decimals: usize) -> String {
    let value = percentile(samples, percent);
    samples.sort_by(f64::total_cmp);
    let (count, share) = (samples.len() as f64, percent as f64 / 100.0);
    let spread = Z * (count * share * (1.0 - share)).sqrt();
    let [low, high] =
        [-spread, spread].map(|spread| samples[((count * share + spread) as usize).min(samples.len() - 1)]);
    format!("{value:.decimals$} ({low:.decimals$}-{high:.decimals$})")
}
