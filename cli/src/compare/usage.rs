//! Measures one run: the time and memory of the program and all that it starts.

use std::io;
use std::process::Command;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use libc::{pid_t, rusage, timeval};
use procfs::WithCurrentSystemInfo;
use procfs::process::{Process, Stat};

use crate::launch::{Ending, Family, Supervisor};

/// Between samples of the processes' memory. Allocating much more than 100 MiB takes longer than this.
const SAMPLE_PAUSE: Duration = Duration::from_millis(50);
/// A sample walks the processes' page tables, so the pause is also this many times its cost: 2% of one processor.
const REST_FACTOR: u32 = 50;
/// For the processes that the program leaves. What they and their children used is known only when they end.
const GRACE: Duration = Duration::from_secs(2);
/// The units of `rusage`.
const RSS_UNIT: u64 = 1024;
const BLOCK_BYTES: u64 = 512;

#[derive(Default)]
pub struct Usage {
    pub elapsed: Duration,
    pub cpu: Duration,
    /// The kernel's exact figure for the one process that was largest.
    pub largest_bytes: u64,
    /// The highest sample of all processes together. `None` if there never were several.
    pub together_bytes: Option<u64>,
    /// What was read from storage rather than the page cache.
    pub storage_bytes: u64,
    pub was_suspended: bool,
    /// Processes that outlived the program and its grace.
    pub left_running: usize,
}

impl Usage {
    fn add(&mut self, used: &rusage) {
        let time = |time: timeval| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000);
        self.cpu += time(used.ru_utime) + time(used.ru_stime);
        self.largest_bytes = self.largest_bytes.max(used.ru_maxrss as u64 * RSS_UNIT);
        self.storage_bytes += used.ru_inblock as u64 * BLOCK_BYTES;
    }

    /// A sample can miss a peak, but all together took no less than the largest.
    pub fn peak_bytes(&self) -> u64 {
        self.largest_bytes.max(self.together_bytes.unwrap_or(0))
    }
}

/// Its resident memory, with each shared page divided among its users, so that the processes' shares add up.
/// A process that we may not inspect counts in full.
fn share_of(process: &Stat) -> u64 {
    let proportional = || {
        let rollup = Process::new(process.pid).ok()?.smaps_rollup().ok()?;
        rollup.memory_map_rollup.0.first()?.extension.map.get("Pss").copied()
    };
    let resident = || Some(Process::new(process.pid).ok()?.stat().ok()?.rss_bytes().get());
    proportional().or_else(resident).unwrap_or(0)
}

/// Until the channel closes. A lone process is left in peace, since the kernel knows its peak.
fn highest_sample(family: &Family, ended: &Receiver<()>) -> Option<u64> {
    let (mut highest, mut pause) = (None, SAMPLE_PAUSE);
    while ended.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
        let (began, members) = (own_cpu_time(), family.members());
        if members.len() > 1 {
            highest = highest.max(Some(members.iter().map(share_of).sum()));
        }
        pause = SAMPLE_PAUSE.max(own_cpu_time().saturating_sub(began) * REST_FACTOR);
    }
    highest
}

/// Unlike the time that passes, it does not grow while the program keeps the processors busy.
fn own_cpu_time() -> Duration {
    nix::time::ClockId::CLOCK_THREAD_CPUTIME_ID.now().map(Duration::from).unwrap_or_default()
}

/// Fails if the program cannot be started.
pub fn measure(supervisor: &mut Supervisor, command: Command) -> io::Result<(Ending, Usage)> {
    let (family, mut usage) = (Family::from_now(), Usage::default());
    let mut count = |pid: pid_t, used: &rusage| {
        if family.includes(pid) {
            usage.add(used);
        }
    };
    let (ending, elapsed, was_suspended, together_bytes) = std::thread::scope(|scope| {
        let ((running, ended), family) = (mpsc::channel(), &family);
        let sampler = std::thread::Builder::new().spawn_scoped(scope, move || highest_sample(family, &ended))?;
        let began = Instant::now();
        let mut job = supervisor.start(command)?;
        let ending = supervisor.wait(&mut job, &mut count);
        let elapsed = began.elapsed();
        drop(running);
        io::Result::Ok((ending, elapsed, job.was_suspended, sampler.join().expect("sampling does not panic")))
    })?;
    let left_running = supervisor.linger(&family, GRACE, count);
    Ok((ending, Usage { elapsed, together_bytes, was_suspended, left_running, ..usage }))
}
