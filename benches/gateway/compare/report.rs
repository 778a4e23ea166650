//! The results, as a Markdown table of medians over the rounds.

use std::time::Duration;

use super::cases::Case;
use crate::{common::statistics::median, targets::BASELINE};

/// One round of one case at one target. Times are in microseconds.
pub struct Sample {
    pub target: &'static str,
    pub calls: usize,
    pub calls_per_second: f64,
    pub p50: f64,
    pub p99: f64,
    pub cpu_per_call: Option<f64>,
    pub megabytes: Option<f64>,
    /// How long after the last reply Activity showed every call.
    pub lag: Option<Duration>,
}

pub fn print_header() {
    println!(
        "| Case | Target | Calls/s | Range | × {BASELINE} | p50 µs | p99 µs | CPU µs a call | MB | Activity lag ms | Calls checked |"
    );
    println!("|---|---|{}", "--:|".repeat(9));
}

pub fn print_row(case: &Case, target: &str, samples: &[Sample]) {
    let rounds = |target| samples.iter().filter(move |sample| sample.target == target);
    let cell = |measure: fn(&Sample) -> Option<f64>| {
        let values: Option<Vec<f64>> = rounds(target).map(measure).collect();
        values.map_or("-".into(), |values| format!("{:.0}", median(values)))
    };
    let rates = |target| rounds(target).map(|sample| sample.calls_per_second);
    let cells = [
        cell(|sample| Some(sample.calls_per_second)),
        format!("{:.0}-{:.0}", rates(target).fold(f64::MAX, f64::min), rates(target).fold(0.0, f64::max)),
        // Taken within each round, so that a slow spell of the machine falls on both sides.
        format!("{:.2}", median(rates(target).zip(rates(BASELINE)).map(|(rate, baseline)| rate / baseline))),
        cell(|sample| Some(sample.p50)),
        cell(|sample| Some(sample.p99)),
        cell(|sample| sample.cpu_per_call),
        cell(|sample| sample.megabytes),
        cell(|sample| sample.lag.map(|lag| lag.as_secs_f64() * 1e3)),
        rounds(target).map(|sample| sample.calls).sum::<usize>().to_string(),
    ];
    println!("| {} | {target} | {} |", case.name, cells.join(" | "));
}
