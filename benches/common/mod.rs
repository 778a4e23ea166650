//! What the benchmarks share. Each takes it in by `#[path]`, and brings `support` into its root.

#![allow(clippy::unwrap_used, reason = "the tests' helpers may panic")]
#![allow(dead_code, reason = "each benchmark uses a part")]

pub mod catalog;
pub mod gateway;
pub mod machine;
pub mod past;
pub mod statistics;
#[allow(unused, reason = "the tests use the rest")]
#[path = "../../tests/gateway/support/mod.rs"]
pub mod support;

/// The benchmark's arguments under `cargo bench`. None under `cargo test --all-targets`, which starts it too.
pub fn options<T: clap::Parser>() -> Option<T> {
    let (marker, arguments): (Vec<_>, Vec<_>) = std::env::args().partition(|argument| argument == "--bench");
    (!marker.is_empty()).then(|| T::parse_from(arguments))
}
