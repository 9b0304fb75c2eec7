//! Counters and the log: a book of accounts for each attached library, and when their records are written.
//!
//! Nothing here calls HDF5, so any thread may ask for a catch-up.

mod accounts;
mod counters;
pub mod findings;
mod library;
mod log;
mod measuring;
mod meter;
mod records;
mod samples;
mod summary;
mod timer;
mod words;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::{Duration, Instant};

pub use accounts::{AccountId, Accounts};
pub use counters::Counters;
pub use findings::{Cured, Finding};
pub use library::LibraryStats;
pub use measuring::ExitKind;
pub use meter::Meter;
pub use records::{FileNotes, Leak, LeakMoment};
pub use words::text;

use self::findings::{Circumstances, Growth};
use self::library::{PROCESS_LIVE, PROCESS_PEAK};
use self::log::Log;
use self::records::{LibraryRecord, LogRecord};
use self::samples::Schedule;
use crate::policy::budget;
use crate::settings::{self, LogTarget, Mode};
use crate::sys::lock::{Lock, LockHandle};
use crate::sys::lock_order::Rank;
use crate::sys::{clock, resources};

/// Records are written this many at a time, which bounds both memory and the time that a book is locked.
const BATCH: u32 = 256;

static COUNTS_CALLS: AtomicBool = AtomicBool::new(false);
static WATCHES: AtomicBool = AtomicBool::new(false);
static TRACKS_ALLOCATIONS: AtomicBool = AtomicBool::new(false);
static LAST_LIBRARY: AtomicU32 = AtomicU32::new(0);
static LEDGER: Lock<Option<Ledger>> = Lock::new(Rank::Log, None);

#[derive(Default)]
struct Ledger {
    log: Log,
    libraries: Vec<&'static LibraryStats>,
    /// The totals of libraries that have been unloaded.
    unloaded: Counters,
    /// Changes with the settings, which retires a timer that sleeps on the old interval.
    timer: u64,
    run: Run,
    /// The budget of `tame` mode if one is set, and what else findings need to know.
    budget: Option<u64>,
    circumstances: Circumstances,
}

/// What a forked child begins anew.
#[derive(Default)]
struct Run {
    began: Option<Instant>,
    schedule: Schedule,
    growth: Growth,
    /// Samples that wait for the log.
    samples: Vec<LogRecord>,
    has_ended: bool,
}

#[inline]
pub fn counts_calls() -> bool {
    COUNTS_CALLS.load(Relaxed)
}

/// Whether there is a log for findings.
#[inline]
pub fn makes_findings() -> bool {
    WATCHES.load(Relaxed)
}

#[inline]
pub fn tracks_allocations() -> bool {
    TRACKS_ALLOCATIONS.load(Relaxed)
}

fn with_ledger<T>(work: impl FnOnce(&mut Ledger) -> T) -> T {
    work(LEDGER.lock().get_or_insert_with(|| {
        let mut ledger = Ledger::default();
        ledger.configure();
        ledger
    }))
}

impl Ledger {
    fn configure(&mut self) {
        let settings = settings::current();
        clock::start();
        COUNTS_CALLS.store(settings.counts_calls(), Relaxed);
        TRACKS_ALLOCATIONS.store(settings.tracks_allocations(), Relaxed);
        WATCHES.store(settings.counts_calls() && settings.log != LogTarget::None, Relaxed);
        timer::IS_NEEDED.store(makes_findings(), Relaxed);
        if makes_findings() {
            let mut tamed = settings.clone();
            self.budget = tamed.set("mode", b"tame").ok().and_then(|()| tamed.policy().budget);
            self.circumstances.observes = settings.policy().mode == Mode::Observe;
            self.circumstances.memory = resources::memory_limit();
            self.libraries.iter().for_each(|library| library.accounts().set_circumstances(self.circumstances(false)));
        }
        self.run.began.get_or_insert_with(Instant::now);
        self.timer += 1;
        self.log.configure(settings);
    }

    fn age(&self) -> Duration {
        self.run.began.map_or(Duration::ZERO, |began| began.elapsed())
    }

    fn circumstances(&self, is_last: bool) -> Circumstances {
        let budget = self.budget.unwrap_or_else(budget::limit);
        Circumstances { age: self.age(), is_last, budget, most_held: budget::peak(), ..self.circumstances }
    }

    /// Writes samples and findings.
    fn write_news(&mut self, is_last: bool) {
        let mut records = std::mem::take(&mut self.run.samples);
        if makes_findings() {
            let circumstances = self.circumstances(is_last);
            let findings = self.libraries.iter().flat_map(|library| library.accounts().findings(circumstances));
            records.extend(findings.chain(self.run.growth.news(is_last)).map(LogRecord::Finding));
        }
        self.log.write(records);
    }

    /// Says whether any account had changed. `is_last` if the findings should be exact, since no more may follow.
    fn catch_up(&mut self, is_last: bool) -> bool {
        let (mut any, tick_ns) = (false, clock::tick_ns());
        for library in self.libraries.iter().filter(|_| counts_calls()) {
            let count = library.settled().begin_round();
            for first in (0..count).step_by(BATCH as usize) {
                let records = library.accounts().records(first..first + BATCH, tick_ns);
                any |= !records.is_empty();
                self.log.write(records);
            }
        }
        self.write_news(is_last);
        any
    }
}

fn announce(ledger: &mut Ledger, path: &[u8], version: &str, reason: Option<&'static str>) -> u32 {
    let library = LAST_LIBRARY.fetch_add(1, Relaxed) + 1;
    let attached = reason.is_none();
    ledger.log.loaded(LibraryRecord { library, path: text(path), version: version.into(), attached, reason });
    library
}

/// Logs a library that we attach to, and opens its book.
pub fn attached(path: &[u8], version: &str) -> &'static LibraryStats {
    with_ledger(|ledger| {
        let number = announce(ledger, path, version, None);
        let library = &*Box::leak(Box::new(LibraryStats::new(number)));
        library.accounts().set_circumstances(ledger.circumstances(false));
        ledger.libraries.push(library);
        library
    })
}

pub fn not_attached(path: &[u8], version: &str, reason: &'static str) {
    with_ledger(|ledger| announce(ledger, path, version, Some(reason)));
}

/// Writes a library's last records and empties its book.
pub fn unloaded(library: &LibraryStats) {
    with_ledger(|ledger| {
        ledger.catch_up(true);
        ledger.unloaded.absorb(&Counters { live_bytes: 0, held_bytes: 0, ..library.counters(AccountId::LIBRARY) });
        ledger.libraries.retain(|other| other.number() != library.number());
        ledger.log.unloaded(library.number());
        *library.accounts() = Accounts::new(library.number());
        library.publish(0, 0);
    });
}

/// How many are attached.
pub fn libraries() -> u32 {
    with_ledger(|ledger| ledger.libraries.len() as u32)
}

pub fn report(finding: Finding) {
    with_ledger(|ledger| ledger.log.write(vec![LogRecord::Finding(finding)]));
}

pub fn report_leaks(leaks: Vec<Leak>) {
    with_ledger(|ledger| ledger.log.write(leaks.into_iter().map(LogRecord::Leak).collect()));
}

/// Takes note of changed settings.
pub fn configure() {
    with_ledger(Ledger::configure);
}

pub fn catch_up() {
    if let Some(ledger) = &mut *LEDGER.lock() {
        ledger.catch_up(true);
    }
}

/// The process is exiting. HDF5 is about to free everything, which must not hide what the program left open.
pub fn freeze_allocations() {
    TRACKS_ALLOCATIONS.store(false, Relaxed);
}

pub fn finish(ending: ExitKind) {
    if let Some(ledger) = &mut *LEDGER.lock() {
        ledger.catch_up(true);
        ledger.timer += 1;
        // A forked child that has had nothing to say stays silent.
        if counts_calls()
            && ledger.log.has_begun()
            && (!ledger.libraries.is_empty() || ledger.unloaded != Counters::default())
            && !std::mem::replace(&mut ledger.run.has_ended, true)
            && let Some(status) = resources::status()
        {
            ledger.log.write(vec![LogRecord::Memory(ledger.sample(&status, Some(ending)))]);
        }
        ledger.log.finish();
    }
}

pub fn process_counters() -> Counters {
    with_ledger(|ledger| {
        let mut sum = ledger.unloaded;
        let mut peak_bytes = PROCESS_PEAK.load(Relaxed).max(sum.peak_bytes);
        for library in &ledger.libraries {
            let counters = library.counters(AccountId::LIBRARY);
            sum.absorb(&counters);
            peak_bytes = peak_bytes.max(counters.peak_bytes).max(sum.live_bytes);
        }
        Counters { peak_bytes, peak_held_bytes: budget::peak(), ..sum }
    })
}

/// In a forked child.
pub fn restart() {
    if let Some(ledger) = &mut *LEDGER.lock() {
        for library in &ledger.libraries {
            library.restart();
        }
        PROCESS_PEAK.store(PROCESS_LIVE.load(Relaxed), Relaxed);
        (ledger.unloaded, ledger.run) = Default::default();
        measuring::restart();
        ledger.log.restart();
        // The timer thread did not come along.
        ledger.configure();
    }
}

/// The lock that is taken before any book's.
pub fn lock() -> &'static LockHandle {
    LEDGER.handle()
}
