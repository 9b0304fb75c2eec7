//! Counters and the log: a book of accounts for each attached library, and when their records are written.
//!
//! Nothing here calls HDF5, so any thread may ask for a catch-up.

mod accounts;
mod counters;
pub mod findings;
mod log;
mod meter;
mod records;
mod samples;
mod summary;
mod timer;
mod words;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::time::{Duration, Instant, SystemTime};

pub use accounts::{AccountId, Accounts};
pub use counters::Counters;
pub use findings::{Cured, Finding};
pub use meter::Meter;
pub use records::{FileNotes, Leak, LeakMoment};
pub use words::text;

use self::findings::{Circumstances, Growth, Level};
use self::log::Log;
use self::records::{LibraryRecord, Record, Sample};
use self::samples::{Schedule, Worth};
use crate::KIB;
use crate::chunks::budget;
use crate::settings::{self, LogTarget, Mode};
use crate::system::lock::{Guard, Lock, RawLock};
use crate::system::{clock, process};

/// Records are written this many at a time, which bounds both memory and the time that a book is locked.
const BATCH: u32 = 256;
/// A library adds to the process's live bytes in steps of this, so that libraries seldom share a cache line.
const LIVE_STEP: u64 = 64 * KIB;
/// A sample of memory names this many files.
const LARGEST_FILES: usize = 8;

static COUNTS_CALLS: AtomicBool = AtomicBool::new(false);
static WATCHES: AtomicBool = AtomicBool::new(false);
static TRACKS_ALLOCATIONS: AtomicBool = AtomicBool::new(false);
static LAST_LIBRARY: AtomicU32 = AtomicU32::new(0);
static PROCESS_LIVE: AtomicU64 = AtomicU64::new(0);
static PROCESS_PEAK: AtomicU64 = AtomicU64::new(0);
static LEDGER: Lock<Option<Ledger>> = Lock::new(None);

#[derive(Default)]
struct Ledger {
    log: Log,
    books: Vec<&'static Book>,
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
    samples: Vec<Record>,
    has_ended: bool,
}

/// The accounts of one library.
pub struct Book {
    pub library: u32,
    accounts: Lock<Accounts>,
    /// All time in this library. Calls that have no owner add only here, without a lock.
    pub ticks: AtomicU64,
    /// Its share of `PROCESS_LIVE`.
    published: AtomicU64,
}

#[inline]
pub fn counts_calls() -> bool {
    COUNTS_CALLS.load(Relaxed)
}

/// Whether there is a log for findings.
#[inline]
pub fn watches() -> bool {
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
        timer::IS_NEEDED.store(watches(), Relaxed);
        if watches() {
            let mut tamed = settings.clone();
            self.budget = tamed.set("mode", b"tame").ok().and_then(|()| tamed.policy().budget);
            self.circumstances.observes = settings.policy().mode == Mode::Observe;
            self.circumstances.memory = process::memory_limit();
            self.books.iter().for_each(|book| book.accounts().set_circumstances(self.circumstances(false)));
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

    fn sample(&self, status: &process::Status, last: bool) -> Sample {
        let (mut hdf5_bytes, mut files) = (0, Vec::new());
        for accounts in self.books.iter().map(|book| book.accounts()) {
            hdf5_bytes += accounts.hdf5_bytes(AccountId::LIBRARY);
            files.extend(accounts.largest_files(LARGEST_FILES));
        }
        files.sort_by_key(|file| std::cmp::Reverse(file.hdf5_bytes));
        files.truncate(LARGEST_FILES);
        let (rss_bytes, peak_rss_bytes) = (status.resident, status.peak_resident);
        let (time, held_bytes, budget_bytes) = (SystemTime::now(), budget::used(), budget::limit());
        Sample { time, rss_bytes, peak_rss_bytes, hdf5_bytes, held_bytes, budget_bytes, files, last }
    }

    fn measure(&mut self, status: &process::Status) -> Worth {
        if tracks_allocations() {
            let &process::Status { anonymous, data, code, .. } = status;
            let mut level = Level { age: self.age(), anonymous, data, code, ..Level::default() };
            for mut accounts in self.books.iter().map(|book| book.settled()) {
                let total = *accounts.total(AccountId::LIBRARY);
                level.known += total.peak_bytes + accounts.unseen_bytes();
                level.activity += total.hdf5_ns + total.reads + total.writes;
                level.bytes_read += total.bytes_read;
                level.fresh_bytes += accounts.watching.fresh_bytes;
            }
            self.run.growth.measured(level);
        }
        let worth = self.run.schedule.measured(self.age(), status.resident);
        if worth != Worth::Nothing {
            self.run.samples.push(Record::Memory(self.sample(status, false)));
        }
        worth
    }

    /// Writes samples and findings.
    fn write_news(&mut self, is_last: bool) {
        let mut records = std::mem::take(&mut self.run.samples);
        if watches() {
            let circumstances = self.circumstances(is_last);
            let findings = self.books.iter().flat_map(|book| book.accounts().findings(circumstances));
            records.extend(findings.chain(self.run.growth.news(is_last)).map(Record::Finding));
        }
        self.log.write(records);
    }

    /// Says whether any account had changed. `is_last` if the findings should be exact, since no more may follow.
    fn catch_up(&mut self, is_last: bool) -> bool {
        let (mut any, tick_ns) = (false, clock::tick_ns());
        for book in self.books.iter().filter(|_| counts_calls()) {
            let count = book.settled().begin_round();
            for first in (0..count).step_by(BATCH as usize) {
                let records = book.accounts().records(first..first + BATCH, tick_ns);
                any |= !records.is_empty();
                self.log.write(records);
            }
        }
        self.write_news(is_last);
        any
    }
}

impl Book {
    #[inline]
    pub fn accounts(&self) -> Guard<'_, Accounts> {
        self.accounts.lock()
    }

    fn take_closed(&self) -> Vec<Record> {
        std::mem::take(&mut self.accounts().closed)
    }

    pub fn lock(&self) -> &RawLock {
        self.accounts.raw()
    }

    /// Runs a thread's wait for the library's turn.
    pub fn time_wait<T>(&self, wait: impl FnOnce() -> T) -> T {
        let began = watches().then(Instant::now);
        let result = wait();
        // A signal handler may have interrupted this thread in the accounts.
        if let Some(began) = began.filter(|_| !self.lock().is_mine()) {
            let waits = &mut self.accounts().watching.waits;
            (waits.count, waits.ns) = (waits.count + 1, waits.ns + began.elapsed().as_nanos() as u64);
        }
        result
    }

    fn settled(&self) -> Guard<'_, Accounts> {
        let mut accounts = self.accounts();
        accounts.total(AccountId::LIBRARY).hdf5_ns = self.ticks.load(Relaxed);
        accounts
    }

    pub fn counters(&self, id: AccountId) -> Counters {
        self.settled().total(id).in_ns(clock::tick_ns())
    }

    #[inline]
    pub fn allocated(&self, owner: AccountId, address: usize, bytes: u64) {
        let mut accounts = self.accounts();
        accounts.allocated(owner, address, bytes);
        self.publish(accounts.total(AccountId::LIBRARY).live_bytes, LIVE_STEP);
    }

    #[inline]
    pub fn freed(&self, address: usize) {
        let mut accounts = self.accounts();
        accounts.freed(address);
        self.publish(accounts.total(AccountId::LIBRARY).live_bytes, LIVE_STEP);
    }

    #[inline]
    fn publish(&self, live: u64, step: u64) {
        if live.abs_diff(self.published.load(Relaxed)) >= step {
            let change = live.wrapping_sub(self.published.swap(live, Relaxed));
            PROCESS_PEAK.fetch_max(PROCESS_LIVE.fetch_add(change, Relaxed).wrapping_add(change), Relaxed);
        }
    }

    /// Ends a counted call: charges its time to its owner, closes an account that was the call's alone, and keeps the
    /// log going.
    #[inline]
    pub fn end_call(&self, owner: AccountId, ticks: u64, closes: bool) {
        self.ticks.store(self.ticks.load(Relaxed) + ticks, Relaxed);
        if owner != AccountId::LIBRARY {
            let mut accounts = self.accounts();
            accounts.add(owner, |total| total.hdf5_ns += ticks);
            if closes {
                accounts.close(owner);
            }
            if accounts.closed.len() >= BATCH as usize {
                drop(accounts);
                process::contain(|| with_ledger(|ledger| ledger.log.write(self.take_closed())));
            }
        }
        timer::keep_going();
    }
}

fn announce(ledger: &mut Ledger, path: &[u8], version: &str, reason: Option<&'static str>) -> u32 {
    let library = LAST_LIBRARY.fetch_add(1, Relaxed) + 1;
    let attached = reason.is_none();
    ledger.log.loaded(LibraryRecord { library, path: text(path), version: version.into(), attached, reason });
    library
}

/// Logs a library that we attach to, and opens its book.
pub fn attached(path: &[u8], version: &str) -> &'static Book {
    with_ledger(|ledger| {
        let library = announce(ledger, path, version, None);
        let accounts = Lock::new(Accounts::new(library));
        let book = &*Box::leak(Box::new(Book { library, accounts, ticks: 0.into(), published: 0.into() }));
        book.accounts().set_circumstances(ledger.circumstances(false));
        ledger.books.push(book);
        book
    })
}

pub fn not_attached(path: &[u8], version: &str, reason: &'static str) {
    with_ledger(|ledger| announce(ledger, path, version, Some(reason)));
}

/// Writes a library's last records and empties its book.
pub fn unloaded(book: &Book) {
    with_ledger(|ledger| {
        ledger.catch_up(true);
        ledger.unloaded.absorb(&Counters { live_bytes: 0, held_bytes: 0, ..book.counters(AccountId::LIBRARY) });
        ledger.books.retain(|other| other.library != book.library);
        ledger.log.unloaded(book.library);
        *book.accounts() = Accounts::new(book.library);
        book.publish(0, 0);
    });
}

/// How many are attached.
pub fn libraries() -> u32 {
    with_ledger(|ledger| ledger.books.len() as u32)
}

pub fn report(finding: Finding) {
    with_ledger(|ledger| ledger.log.write(vec![Record::Finding(finding)]));
}

pub fn report_leaks(leaks: Vec<Leak>) {
    with_ledger(|ledger| ledger.log.write(leaks.into_iter().map(Record::Leak).collect()));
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

pub fn finish() {
    if let Some(ledger) = &mut *LEDGER.lock() {
        ledger.catch_up(true);
        ledger.timer += 1;
        // A forked child that has had nothing to say stays silent.
        if counts_calls()
            && ledger.log.has_begun()
            && (!ledger.books.is_empty() || ledger.unloaded != Counters::default())
            && !std::mem::replace(&mut ledger.run.has_ended, true)
            && let Some(status) = process::status()
        {
            ledger.log.write(vec![Record::Memory(ledger.sample(&status, true))]);
        }
        ledger.log.finish();
    }
}

pub fn process_counters() -> Counters {
    with_ledger(|ledger| {
        let mut sum = ledger.unloaded;
        let mut peak_bytes = PROCESS_PEAK.load(Relaxed).max(sum.peak_bytes);
        for book in &ledger.books {
            let counters = book.counters(AccountId::LIBRARY);
            sum.absorb(&counters);
            peak_bytes = peak_bytes.max(counters.peak_bytes).max(sum.live_bytes);
        }
        Counters { peak_bytes, peak_held_bytes: budget::peak(), ..sum }
    })
}

/// In a forked child.
pub fn restart() {
    if let Some(ledger) = &mut *LEDGER.lock() {
        for book in &ledger.books {
            book.ticks.store(0, Relaxed);
            book.accounts().restart();
        }
        PROCESS_PEAK.store(PROCESS_LIVE.load(Relaxed), Relaxed);
        (ledger.unloaded, ledger.run) = Default::default();
        ledger.log.restart();
        // The timer thread did not come along.
        ledger.configure();
    }
}

/// The lock that is taken before any book's.
pub fn lock() -> &'static RawLock {
    LEDGER.raw()
}
