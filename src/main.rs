//! The `toolgate` binary: sets up the allocator and the runtime, and hands over to the command line.

use std::{
    cell::Cell,
    process::ExitCode,
    time::{Duration, Instant},
};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::io::Result<ExitCode> {
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().on_thread_park(tidy).build()?;
    Ok(runtime.block_on(toolgate::cli::main()))
}

/// By itself the allocator returns a thread's freed memory only while it is in use, so a quiet gateway would keep
/// its peak.
fn tidy() {
    thread_local!(static TIDIED: Cell<Instant> = Instant::now().into());
    if TIDIED.get().elapsed() > Duration::from_secs(1) {
        mimalloc::collect(false);
        TIDIED.set(Instant::now());
    }
}
