//! The `toolgate` binary: sets up the allocator, and hands over to the command line.

use std::{process::ExitCode, thread, time::Duration};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    // By itself the allocator returns freed memory only while it is in use, so a quiet gateway would keep its peak.
    thread::spawn(|| {
        loop {
            thread::sleep(Duration::from_secs(1));
            mimalloc::collect(false);
        }
    });
    toolgate::cli::main()
}
