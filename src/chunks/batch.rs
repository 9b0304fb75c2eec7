//! The loads of one read that are made together: in parallel, and with one read of the file for adjacent chunks.

use super::deliver::Destination;
use super::error::ChunkError;
use super::format::Format;
use super::load::Load;
use super::replacement::Admission;
use crate::filters::codec::{Codec, with_codec};
use crate::filters::workers;
use crate::policy::budget::OVERHEAD;
use crate::selection::BufferLayout;
use crate::sys::bytes::Buffer;

/// A batch ends at this many chunks, or when the buffers that it takes for the time being reach this size.
pub const BATCH_CHUNKS: usize = 256;
const BATCH_BYTES: usize = 4 << 20;
/// Less than this takes no longer to decode than a worker takes to wake. Plain reading is some eight times faster.
const WORTH_SHARING: usize = 64 << 10;
/// Adjacent chunks are read together up to this size, which stays in the processor's cache.
const JOINED_BYTES: u64 = 256 << 10;
/// Joining costs a copy of each chunk, which from this size on takes longer than a read of its own from a local disk.
const LARGEST_JOINED: u64 = 64 << 10;
/// Each thread gets so many shares of a batch, so that all end at about the same time.
const SHARES_PER_THREAD: usize = 2;

pub struct Batched {
    pub load: Load,
    /// Its place among the pieces that are yet to be converted.
    staged: Option<BufferLayout>,
    /// How many bytes it has read. It stays an error if a panic ends the load.
    pub outcome: Result<u64, ChunkError>,
}

#[derive(Default)]
pub struct Batch {
    items: Vec<Batched>,
    passing_bytes: usize,
}

impl Batch {
    pub fn len(&self) -> usize {
        self.items.len()
    }

    pub fn add(&mut self, format: &Format, load: Load, staged: Option<BufferLayout>) {
        if load.keep.as_ref().is_some_and(|keep| keep.admission != Admission::Returned) {
            self.passing_bytes += format.chunk_bytes + OVERHEAD;
        }
        self.items.push(Batched { load, staged, outcome: Err(ChunkError::Undecodable) });
    }

    /// `has_grown` says whether the read's last piece has joined it.
    pub fn is_full(&self, is_stage_full: bool, has_grown: bool) -> bool {
        let is_large = self.passing_bytes >= BATCH_BYTES || is_stage_full;
        // Each worker should have a chunk to load, unless the pieces that needed no loading fill the room.
        let needs_more = || has_grown && self.len() <= workers::count();
        self.len() == BATCH_CHUNKS || is_large && !needs_more()
    }

    /// Makes the loads, and gives them in the order in which they were added.
    pub fn run(&mut self, format: &Format, to: Destination) -> impl Iterator<Item = Batched> + use<'_> {
        match &mut self.items[..] {
            [] => {}
            [only] => with_codec(|codec| only.run(format, None, to, codec)),
            items => {
                items.sort_by_key(|item| item.load.stored.address);
                run_several(items, format, to);
                items.sort_by_key(|item| item.load.piece.key);
            }
        }
        self.passing_bytes = 0;
        self.items.drain(..)
    }
}

impl Batched {
    fn run(&mut self, format: &Format, fetched: Option<&[u8]>, to: Destination, codec: &mut Codec) {
        let layout = self.staged.as_ref().unwrap_or(to.layout);
        self.outcome = self.load.run(format, fetched, Destination { buffer: to.buffer, layout }, codec);
    }
}

#[allow(unsafe_code, reason = "threads share the buffer")]
fn run_several(items: &mut [Batched], format: &Format, to: Destination) {
    let effort = |item: &Batched| item.load.spread.map_or(format.chunk_bytes, |spread| spread.cost / 8);
    let is_shared = items.iter().map(effort).sum::<usize>() >= WORTH_SHARING;
    let shares = if is_shared && workers::count() > 0 { SHARES_PER_THREAD * (workers::count() + 1) } else { 1 };
    let most_joined = items.len().div_ceil(shares);
    let mut groups = adjacent_groups(items, format, most_joined);
    let run = |group: &mut &mut [Batched], codec: &mut Codec| {
        // SAFETY: each load fills only its own piece, and no element of a read lies in two chunks.
        let buffer = unsafe { to.buffer.share() };
        run_group(group, format, Destination { buffer, layout: to.layout }, codec);
    };
    if is_shared {
        workers::share(&mut groups, &run);
    } else {
        with_codec(|codec| groups.iter_mut().for_each(|group| run(group, codec)));
    }
}

/// Cuts loads that are in the order of their addresses into groups that one read can fetch.
fn adjacent_groups<'a>(mut items: &'a mut [Batched], format: &Format, most: usize) -> Vec<&'a mut [Batched]> {
    let may_join = |item: &Batched| item.load.stored.bytes <= LARGEST_JOINED && item.load.needs_whole_chunk(format);
    let mut groups = Vec::new();
    while let Some(first) = items.first() {
        let start = first.load.stored.address;
        let is_joined = |[before, after]: &[Batched; 2]| {
            let next = after.load.stored;
            may_join(before)
                && may_join(after)
                && before.load.stored.address + before.load.stored.bytes == next.address
                && next.address + next.bytes - start <= JOINED_BYTES
        };
        let count = 1 + items.array_windows().take(most - 1).take_while(|pair| is_joined(pair)).count();
        let (group, rest) = items.split_at_mut(count);
        groups.push(group);
        items = rest;
    }
    groups
}

fn run_group(group: &mut [Batched], format: &Format, mut to: Destination, codec: &mut Codec) {
    // If this fails, each is read by itself, and fails by itself.
    let joined = if group.len() > 1 { fetch(group, format).ok() } else { None };
    let mut rest = joined.as_deref();
    for item in group {
        let fetched = rest.as_mut().and_then(|rest| rest.split_off(..item.load.stored.bytes as usize));
        item.run(format, fetched, Destination { buffer: to.buffer.reborrow(), layout: to.layout }, codec);
    }
}

fn fetch(group: &[Batched], format: &Format) -> Result<Buffer, ChunkError> {
    let mut bytes = Buffer::zeroed(group.iter().map(|item| item.load.stored.bytes as usize).sum())?;
    format.file.read(group[0].load.stored.address, &mut bytes)?;
    Ok(bytes)
}
