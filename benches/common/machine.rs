//! Readings of the machine and its processes. They need Linux.

use std::{
    fs,
    io::Write,
    path::Path,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};

use super::statistics::median;

/// The unit of the times in `/proc`, which is the same on every kernel build.
const TICK: Duration = Duration::from_millis(10);

pub fn description() -> Result<String> {
    let processors = fs::read_to_string("/proc/cpuinfo").context("the benchmarks need Linux's /proc")?;
    let model = processors.lines().find_map(|line| line.strip_prefix("model name\t: "));
    Ok(format!(
        "{} cores of {}",
        std::thread::available_parallelism()?,
        model.unwrap_or(std::env::consts::ARCH)
    ))
}

/// The user and system time that these processes have used so far, in all their threads.
pub fn cpu_time(processes: &[u32]) -> Result<Duration> {
    let mut ticks = 0;
    for pid in processes {
        let status = fs::read_to_string(format!("/proc/{pid}/stat"))
            .with_context(|| format!("process {pid} has ended"))?;
        let (_, after_name) = status.rsplit_once(") ").context("a process's status has no name")?;
        for field in after_name.split(' ').skip(11).take(2) {
            ticks += field.parse::<u32>()?;
        }
    }
    Ok(TICK * ticks)
}

/// The memory that these processes hold now, in megabytes.
pub fn resident_mb(processes: &[u32]) -> Result<f64> {
    processes
        .iter()
        .map(|pid| memory_mb(*pid, "VmRSS:").with_context(|| format!("process {pid} has ended")))
        .sum()
}

/// The most that it has held. None once it has ended.
pub fn peak_mb(pid: u32) -> Option<f64> {
    memory_mb(pid, "VmHWM:")
}

fn memory_mb(pid: u32, field: &str) -> Option<f64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let kib = status.lines().find_map(|line| line.strip_prefix(field)?.strip_suffix("kB"))?;
    Some(kib.trim().parse::<f64>().ok()? * 1024.0 / 1e6)
}

/// The disk space under a folder, in megabytes.
pub fn stored_mb(path: &Path) -> Result<f64> {
    if !path.is_dir() {
        return Ok(fs::metadata(path)?.len() as f64 / 1e6);
    }
    fs::read_dir(path)?.map(|entry| stored_mb(&entry?.path())).sum()
}

pub fn is_in_memory(folder: &Path) -> Result<bool> {
    const TMPFS_AND_RAMFS: [u32; 2] = [0x0102_1994, 0x8584_58f6];
    Ok(TMPFS_AND_RAMFS.contains(&(rustix::fs::statfs(folder)?.f_type as u32)))
}

/// The median microseconds that it takes to sync a small append to a file in this folder.
pub fn sync_micros(folder: &Path) -> Result<f64> {
    let mut file = tempfile::tempfile_in(folder)?;
    let syncs = (0..200).map(|_| {
        file.write_all(&[b'x'; 512])?;
        let start = Instant::now();
        file.sync_data()?;
        Ok(start.elapsed().as_secs_f64() * 1e6)
    });
    Ok(median(syncs.collect::<Result<Vec<_>>>()?))
}
