//! Handlers for libhdf5's own allocations, and what we do to its free lists and the C heap.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI64, AtomicUsize};
use std::time::Instant;

use super::arguments::Arguments;
use super::{Library, Work};
use crate::chunks::budget;
use crate::ledger;
use crate::limits::heap::{self, Swing};
use crate::queue::workers;
use crate::settings::{self, Mode};
use crate::system::c_heap::{self, CHeap, footprint};
use crate::system::process::contain_without_io;

/// A smaller table has too few whole pages to be worth a system call.
const LARGE_TABLE: usize = 16 << 10;
const NOT_WATCHING: usize = usize::MAX;

/// Plain loads and stores suffice: HDF5 runs on one thread at a time, and a lost update costs only precision.
pub struct Memory {
    pub heap: Option<CHeap>,
    /// Bytes taken less bytes freed since the last trim, and the highest that has been.
    level: AtomicI64,
    high: AtomicI64,
    /// The size of block that glibc has been told to expect; `usize::MAX` while we leave it alone.
    churn_block: AtomicUsize,
    /// The largest block that the present call has taken and not freed, while we watch for one.
    table: AtomicUsize,
    table_size: AtomicUsize,
}

impl Memory {
    pub fn new(heap: Option<CHeap>) -> Self {
        let (level, high, churn_block) = (0.into(), 0.into(), usize::MAX.into());
        Self { heap, level, high, churn_block, table: 0.into(), table_size: NOT_WATCHING.into() }
    }

    /// HDF5 gives each dataset and each file a hash table that it fills with zeros and then hardly uses. Watching
    /// is only for an outermost call that runs no filter: others can free a block without our seeing it.
    pub fn watch_for_table(&self) {
        self.table.store(0, Relaxed);
        self.table_size.store(LARGE_TABLE, Relaxed);
    }

    #[inline]
    pub fn stop_watching(&self) {
        self.table_size.store(NOT_WATCHING, Relaxed);
    }

    /// Gives back the unused pages of the table that the call just ended has made, if it was watched.
    pub fn thin_out_table(&self) {
        let (table, size) = (self.table.swap(0, Relaxed), self.table_size.swap(NOT_WATCHING, Relaxed));
        if table != 0 && size != NOT_WATCHING && self.heap.is_some() {
            // SAFETY: HDF5 took the block in this call and has not freed it, and this thread has the turn.
            unsafe { c_heap::release_zero_pages(table, size) };
        }
    }

    fn expect_blocks_of(&self, bytes: usize) {
        self.churn_block.store(bytes, Relaxed);
        self.heap.inspect(|heap| heap.expect_blocks_of(bytes));
    }

    fn swing(&self) -> Swing {
        let high = self.high.load(Relaxed);
        Swing { rise: high as u64, fall: (high - self.level.load(Relaxed)).max(0) as u64 + budget::fall() }
    }

    pub fn trim(&self) {
        self.heap.inspect(|heap| heap.trim());
        crate::system::own_heap::trim();
        budget::trimmed();
        self.level.store(0, Relaxed);
        self.high.store(0, Relaxed);
    }
}

impl Library {
    #[inline(always)]
    pub fn on_allocation(&self, block: usize, size: usize) {
        let memory = &self.memory;
        let level = memory.level.load(Relaxed) + footprint(size) as i64;
        memory.level.store(level, Relaxed);
        if level > memory.high.load(Relaxed) {
            memory.high.store(level, Relaxed);
        }
        if size > LARGE_TABLE {
            self.on_notable_allocation(block, size);
        }
        if ledger::tracks_allocations() {
            self.track_allocation(block, size);
        }
    }

    #[cold]
    fn on_notable_allocation(&self, block: usize, size: usize) {
        let memory = &self.memory;
        if size > memory.table_size.load(Relaxed) {
            memory.table.store(block, Relaxed);
            memory.table_size.store(size, Relaxed);
        }
        if heap::churn_block(size) > memory.churn_block.load(Relaxed) && self.activity().moves_data {
            memory.expect_blocks_of(heap::churn_block(size));
        }
    }

    #[inline(never)]
    fn track_allocation(&self, block: usize, size: usize) {
        contain_without_io(|| self.book.allocated(self.activity().owner, block, footprint(size)));
    }

    #[inline(never)]
    fn track_free(&self, block: usize) {
        contain_without_io(|| self.book.freed(block));
    }

    /// Before the block is freed, since another thread may get its address straight after.
    #[inline]
    pub fn on_free(&self, block: usize, footprint: u64) {
        let memory = &self.memory;
        memory.level.store(memory.level.load(Relaxed) - footprint as i64, Relaxed);
        if block == memory.table.load(Relaxed) {
            memory.table.store(0, Relaxed);
        }
        if ledger::tracks_allocations() {
            self.track_free(block);
        }
    }
}

impl Work<'_> {
    /// Takes up the settings, and applies those for memory.
    #[cold]
    pub fn adopt_settings(&mut self) {
        self.open.revision = Some(settings::revision());
        let (earlier, policy) = (self.open.policy, *self.open.policy.insert(settings::policy()));
        if earlier.is_some() {
            self.open.file_numbers().into_iter().for_each(|number| _ = self.stop_serving(number));
        }
        self.library.disk.descriptors().policy = policy;
        if self.library.has_writable_files() {
            super::checkpoints::start_if_wanted(policy);
        }
        budget::set_limit(policy.budget);
        workers::set_count(policy.threads);
        match policy.mode {
            Mode::Tame => self.library.memory.expect_blocks_of(heap::churn_block(0)),
            _ => self.library.memory.churn_block.store(usize::MAX, Relaxed),
        }
        if let Some(limits) = heap::free_list_limits(policy.free_lists, self.open.free_lists) {
            self.hdf5.limit_free_lists(limits);
        }
    }

    pub fn before_set_free_list_limits(&mut self, arguments: &mut Arguments) {
        self.open.free_lists = Some(std::array::from_fn(|at| arguments.word(at as u8) as i32));
        let limits = heap::free_list_limits(settings::policy().free_lists, self.open.free_lists);
        for (at, limit) in (0..).zip(limits.into_iter().flatten()) {
            arguments.set_word(at, limit as u64);
        }
    }

    /// `is_running` is false after `H5close`, when any call would start HDF5 again.
    #[inline]
    pub fn trim_if_due(&mut self, is_running: bool) {
        let swing = self.library.memory.swing();
        let all_closed = self.open.files.is_empty();
        if self.open.policy.is_some_and(|policy| policy.trim) && self.open.pace.is_due(swing, all_closed, Instant::now)
        {
            let began = Instant::now();
            if is_running {
                // Pooled dataspaces lie all over the heap, and each would pin a page.
                (all_closed && self.is_outermost).then(|| self.library.lanes.empty(self.hdf5));
                self.hdf5.collect_garbage();
            }
            self.library.book.accounts().compact();
            self.library.memory.trim();
            self.open.pace.trimmed(swing.fall, ledger::libraries(), began, Instant::now());
        }
    }
}
