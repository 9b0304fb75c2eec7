//! Handlers for what HDF5 asks of its default driver. They tell when metadata is read again, remember what stock's
//! cache would still hold, and commit a file when HDF5 has flushed it.

use std::os::fd::RawFd;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use super::Library;
use super::disk::{Descriptor, Descriptors, LargeHeap};
use crate::KIB;
use crate::ledger;
use crate::limits::blocks::{self, Metadata};
use crate::limits::groups::SMALLEST;
use crate::storage::Content;

/// A file's cache is looked at whenever this much more has been loaded into it.
const LOOK_BYTES: u64 = 256 * KIB;
/// The time of a larger read tells of copying, not of the storage.
const SMALL_READ: u64 = 16 * KIB;

impl Library {
    /// Hands `copy` a block that is read for the second time, if stock would still have had it. Says whether it has.
    #[inline]
    pub fn with_kept_block(&self, fd: RawFd, offset: u64, size: usize, copy: impl FnOnce(&[u8])) -> bool {
        let serve = |seen: &mut Descriptor| {
            if seen.awaits_journal {
                self.start_journal(seen);
            }
            seen.kept.as_ref().filter(|_| seen.is_smaller).and_then(|kept| kept.get(offset, size)).map(copy).is_some()
        };
        self.disk.with(Some(fd), serve) == Some(true)
    }

    #[inline]
    pub fn on_driver_read(
        &self,
        fd: RawFd,
        offset: u64,
        block: &mut [u8],
        content: Content,
        was_kept: bool,
        began: Option<Instant>,
    ) {
        let mut descriptors = self.disk.descriptors();
        let Descriptors { open, history, busy, any_global_heap, loads_own_chunks, .. } = &mut *descriptors;
        let Some(seen) = open.get_mut(&fd) else { return };
        let is_rest_of_heap = seen.rest_of_heap.take() == Some(offset);
        if content == Content::RawData && !is_rest_of_heap && !blocks::is_global_heap(block) {
            if let Some(journal) = seen.journal.as_mut().filter(|_| *loads_own_chunks == Some(fd)) {
                journal.allow_overwriting(offset..offset + block.len() as u64);
                self.disk.allows_overwriting.store(true, Relaxed);
            }
            return self.watch_raw_read();
        }
        if !was_kept {
            seen.remember_metadata(offset, block);
        }
        if is_rest_of_heap {
            return;
        }

        let metadata = blocks::describe(block);
        seen.rest_of_heap = (metadata.bytes > block.len() as u64).then_some(offset + block.len() as u64);
        seen.largest_name_heap = seen.largest_name_heap.max(metadata.name_heap);
        seen.has_global_heap |= blocks::is_global_heap(block);
        seen.has_chunk_nodes |= blocks::is_chunk_node(block);
        *any_global_heap |= seen.has_global_heap;

        let reloads = &mut seen.reloads;
        if let Some(began) = began.filter(|_| metadata.bytes <= SMALL_READ) {
            reloads.timed(began.elapsed().as_nanos() as f64);
        }
        let looks = reloads.loaded_bytes / LOOK_BYTES;
        if reloads.loaded(history, (seen.serial, offset), metadata) || reloads.loaded_bytes / LOOK_BYTES > looks {
            self.disk.announce(busy, fd);
        }
        // HDF5's own threads read only raw data, which may look like a global heap, and must never call HDF5.
        let is_overdue = content == Content::Metadata && reloads.is_overdue();
        if ledger::watches() {
            self.watch_metadata(&mut descriptors, fd, block, Some(metadata));
        }
        drop(descriptors);
        if is_overdue {
            self.interject(|work| work.grow_within_call(fd));
        }
    }

    /// Before the write is made.
    #[inline]
    pub fn on_driver_write(&self, fd: RawFd, offset: u64, block: &[u8], content: Content) {
        let descriptors = &mut *self.disk.descriptors();
        self.before_own_change(descriptors, fd);
        let Some(seen) = descriptors.open.get_mut(&fd) else { return };
        let (place, is_global_heap) = (offset..offset + block.len() as u64, blocks::is_global_heap(block));
        seen.content = if is_global_heap { Content::Metadata } else { content };
        seen.has_global_heap |= is_global_heap;
        seen.has_been_written = true;
        if let Some(kept) = &mut seen.kept {
            kept.forget();
        }
        if let Some(snapshot) = &mut seen.snapshot {
            snapshot.thaw(place.clone());
            if seen.content == Content::Metadata {
                snapshot.note(place);
            }
        }
        if ledger::watches() && content == Content::Metadata {
            self.watch_metadata(descriptors, fd, block, None);
        }
    }

    /// HDF5 truncates in the course of flushing a whole file, and never for a single object.
    pub fn on_driver_truncate(&self, fd: RawFd) {
        let descriptors = &mut *self.disk.descriptors();
        self.before_own_change(descriptors, fd);
        if let Some(seen) = descriptors.open.get_mut(&fd) {
            seen.is_flushing = true;
        }
    }

    /// At the end of a flush. HDF5 writes some more as a file closes, so that commit waits for the `close`.
    pub fn on_driver_flush(&self, fd: RawFd, is_closing: bool) {
        let descriptors = &mut *self.disk.descriptors();
        self.store_owed_view(descriptors, fd);
        let Some(seen) = descriptors.open.get_mut(&fd).filter(|seen| seen.is_flushing && !is_closing) else { return };
        seen.has_flushed_data = true;
        if seen.is_unprotected() && seen.is_smaller {
            self.disk.announce(&mut descriptors.busy, fd);
        }
        self.commit(descriptors, fd);
        if let Some(seen) = descriptors.open.get_mut(&fd) {
            seen.is_flushing = false;
        }
    }

    fn watch_raw_read(&self) {
        let activity = self.activity();
        if ledger::watches()
            && activity.moves_data
            && let Some(watch) = self.book.accounts().watch(activity.owner)
        {
            watch.raw_reads += 1;
        }
    }

    /// Tells the findings of a block of metadata that has been `loaded`, or is being written.
    #[inline(never)]
    fn watch_metadata(&self, descriptors: &mut Descriptors, fd: RawFd, block: &[u8], loaded: Option<Metadata>) {
        let Some(seen) = descriptors.open.get_mut(&fd) else { return };
        let (file, activity) = (self.account_of_file(seen), self.activity());
        let mut accounts = self.book.accounts();
        if activity.moves_data {
            if let Some(node) = loaded.filter(|_| blocks::is_chunk_node(block))
                && let Some(watch) = accounts.watch(activity.owner)
            {
                watch.index_bytes += node.memory;
            }
            return;
        }
        match blocks::name_heap(block) {
            Some(heap) if heap.bytes >= SMALLEST => {
                let Some(watch) = accounts.file_watch(file) else { return };
                watch.add_heap(heap.address, heap.bytes);
                let large = LargeHeap { bytes: heap.bytes, file, call: activity.owner, later_heaps: 0 };
                descriptors.large_heap = loaded.and(Some(large));
            }
            Some(_) if loaded.is_some() => descriptors.large_heap.iter_mut().for_each(|large| large.later_heaps += 1),
            _ => {}
        }
        if loaded.is_some()
            && block.len() as u64 >= SMALLEST
            && let Some(watch) = accounts.file_watch(file)
        {
            watch.loaded(block.len() as u64);
        }
    }
}

impl Descriptor {
    /// For a block that has just come from the disk. After a fork, it may first be set back to what it was then.
    fn remember_metadata(&mut self, offset: u64, block: &mut [u8]) {
        if let Some(snapshot) = &mut self.snapshot {
            snapshot.patch(offset, block);
            snapshot.note(offset..offset + block.len() as u64);
        }
        if let Some(kept) = &mut self.kept {
            kept.keep(offset, block);
        }
    }
}
