//! Summaries of samples, of which there must be at least one.

pub fn median(samples: impl IntoIterator<Item = f64>) -> f64 {
    percentile(&mut Vec::from_iter(samples), 50)
}

/// By nearest rank, so the answer is one of the samples.
pub fn percentile(samples: &mut [f64], percent: usize) -> f64 {
    let rank = (samples.len() * percent).div_ceil(100);
    *samples.select_nth_unstable_by(rank - 1, f64::total_cmp).1
}
