//! The handler for `H5Dread` and `H5Dwrite`: it serves the call, or leaves it to HDF5 with nothing held back.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::Work;
use super::arguments::Arguments;
use super::open::Layout;
use super::recent_chunks::RecentChunks;
use super::serving::Reason;
use super::settling::Occasion;
use super::table::Direction;
use crate::chunks::{
    self, Balance, ChunkKey, Conversion, Format, OtherType, Place, Selection, Served, Source, State, Transfer, budget,
};
use crate::hdf5::{Id, IdKind, Location, ObjectKey, Owned, Picked, Session, Space};
use crate::ledger::findings::Route;
use crate::limits::chunk_cache::is_crowd;

/// The positions of a transfer's arguments.
pub const ELEMENT: u8 = 1;
pub const IN_MEMORY: u8 = 2;
pub const IN_FILE: u8 = 3;
pub const LIST: u8 = 4;
pub const BUFFER: u8 = 5;

/// A passed write empties the dataset's share of the cache, which takes about this many transfers to repay, and one
/// more for each so many bytes of a chunk.
const REPAYS_WRITE: (u64, usize) = (64, 256);

/// Asking for the size of HDF5's cache takes as long as a small transfer, so it waits until there have been this many,
/// or one has touched so many bytes of chunks.
const ASKS_AFTER: (u64, u64) = (2, 256 << 10);

const TYPE: Reason = "its elements need a conversion that only HDF5 can make";
const LOSS: Reason = "HDF5 is faster at these transfers, with its own chunk cache";

/// What a transfer selects, in a dataset of this extent. A dataspace is `None` for `H5S_ALL`. `None` also if HDF5
/// would refuse it.
#[inline]
pub fn plan<'a>(
    arguments: &Arguments,
    extent: &[u64],
    [in_memory, in_file]: [Option<&Space>; 2],
    element_bytes: usize,
) -> Option<Transfer<'a>> {
    let selection = match in_file {
        None => Selection::all(extent)?,
        Some(space) if matches!(space.picked, Picked::All) && space.extent[..] != *extent => return None,
        Some(space) => Selection::of(space).filter(|selection| selection.lies_within(extent))?,
    };
    let place = match (in_memory, in_file) {
        (Some(space), _) => Place::of(&selection, &Selection::of(space)?, &space.extent)?,
        (None, _) => Place::of(&selection, &selection, in_file.map_or(extent, |space| &space.extent))?,
    };
    let memory =
        arguments.buffer(BUFFER, usize::try_from(place.reach(&selection)).ok()?.checked_mul(element_bytes)?)?;
    Some(Transfer { selection, place, memory, element_bytes })
}

/// HDF5, as a read of one dataset sees it.
struct Stored<'a> {
    hdf5: &'a Session<'a>,
    id: Id,
    served: &'a Served,
    extent: &'a [u64],
    recent: Option<RecentChunks>,
}

impl Source for Stored<'_> {
    #[inline]
    fn locate(&mut self, corner: &[u64]) -> Option<Location> {
        let location = self.hdf5.locate(self.id, corner, self.served.format.descriptor)?;
        if let (Some(recent), Location::Stored(stored)) = (&self.recent, &location) {
            recent.located(corner, stored.offset);
        }
        Some(location)
    }

    fn read_chunk(&mut self, key: ChunkKey, chunk: &mut [u8]) -> Option<()> {
        let format = &self.served.format;
        self.hdf5.transfer_chunk(self.id, format.chunk_box(key, self.extent), chunk, false).ok()?;
        if self.recent.as_ref().is_some_and(|recent| recent.wants(&format.grid.corner(key))) {
            // We have not seen its stored bytes, so HDF5's cache keeps it.
            return Some(());
        }
        // Otherwise HDF5's cache would hold it too.
        self.locate(&format.grid.corner(key)).map(drop)
    }
}

impl Work<'_> {
    /// Gives the call's result if it has been made here.
    #[inline]
    pub fn before_transfer(&mut self, arguments: &Arguments, direction: Direction) -> Option<i64> {
        let key = self.key_of(self.subject);
        let is_plain = |key| self.open.datasets.get(&key).is_some_and(|dataset| dataset.layout == Layout::NotChunked);
        if !self.library.has_served.load(Relaxed) && key.is_some_and(is_plain) {
            return None;
        }
        let writes = direction == Direction::Write;
        // A read too must fail, rather than give what was there before the lost write.
        let has_failed = |work: &mut Self| key.is_some_and(|key| work.reports_failure_of(key));
        if has_failed(self) {
            return Some(-1);
        }
        let key = key.filter(|_| self.may_serve(direction));
        if key.is_some_and(|key| self.try_to_serve(key, arguments, direction).is_some()) {
            return Some(-i64::from(has_failed(self)));
        }
        self.settle_dataset(self.subject, if writes { Occasion::Write } else { Occasion::Look });
        key.filter(|_| writes).map(|key| self.note_end_of_file(key, arguments));
        if has_failed(self) { Some(-1) } else { self.split(key?, arguments, direction) }
    }

    #[inline]
    pub fn may_serve(&self, direction: Direction) -> bool {
        self.is_calm
            && !self.open.serving.is_closing
            && !self.library.is_exiting.load(Relaxed)
            && self.open.passive.is_none()
            && self.serves(direction)
    }

    fn try_to_serve(&mut self, key: ObjectKey, arguments: &Arguments, direction: Direction) -> Option<()> {
        if self.spares_as_brief(key, arguments.id(IN_FILE)) {
            return None;
        }
        let served = self.served(key, direction, arguments.id(IN_FILE))?;
        self.forget_last_read(&served);
        if self.record(key)?.rest.skips() {
            return None;
        }
        if direction == Direction::Read || served.state.lock().has_clean {
            self.drop_stale_chunks(key.file).ok()?;
        }
        let outcome = self.serve(&served, arguments, direction);
        let rest = &mut self.record(key)?.rest;
        match (outcome, direction) {
            (Ok(()), Direction::Read) => rest.served(1),
            (Ok(()), Direction::Write) => {}
            (Err(_), Direction::Read) => rest.interrupted(1),
            (Err(_), Direction::Write) => {
                rest.served(served.state.lock().pending.progress(true));
                rest.interrupted(REPAYS_WRITE.0 + (served.format.chunk_bytes / REPAYS_WRITE.1) as u64);
            }
        }
        outcome.map_err(|reason| self.note_passed(self.subject, reason)).ok()
    }

    fn forget_last_read(&self, served: &Served) {
        let last_read = &mut served.state.lock().last_read;
        last_read.forget();
        if last_read.is_worth_asking() {
            let cache = self.hdf5.chunk_cache_of_dataset(self.subject);
            last_read.set_fits(cache.is_some_and(|cache| cache.slots > 0 && cache.bytes >= served.format.chunk_bytes));
        }
    }

    /// The dataspaces of a transfer. One that is `H5S_ALL` is `None`.
    pub fn spaces(&self, arguments: &Arguments) -> Option<[Option<Space>; 2]> {
        let space = |at| match arguments.id(at) {
            Id::DEFAULT => Some(None),
            id if id.is(IdKind::Dataspace) => self.library.lanes.space(self.hdf5, id).map(Some),
            _ => None,
        };
        let in_file = space(IN_FILE)?;
        Some([space(IN_MEMORY)?, in_file])
    }

    pub fn has_plain_list(&self, arguments: &Arguments) -> bool {
        self.hdf5.is_plain_transfer(arguments.id(LIST), self.open.serving.transfers_may_differ)
    }

    fn serve(&mut self, served: &Arc<Served>, arguments: &Arguments, direction: Direction) -> Result<(), Reason> {
        const SELECTION: Reason = "a selection is empty, invalid, of points, or not a product of its axes";
        let (hdf5, element, format) = (self.hdf5, arguments.id(ELEMENT), &served.format);
        let refusal = Self::refuses_writes(served);
        refusal.filter(|_| direction == Direction::Write).map_or(Ok(()), Err)?;
        let spaces = self.spaces(arguments).ok_or(SELECTION)?;
        self.has_plain_list(arguments)
            .then_some(())
            .ok_or("its transfer list has a transform, a callback or a buffer")?;
        (format.filters.is_some() || !self.open.callbacks.filter_may_jump)
            .then_some(())
            .ok_or("a filter of the program's may throw or jump")?;
        let state = &mut *served.state.lock();
        let _handling = (direction == Direction::Write || !state.pending.is_empty()).then(|| served.handling());
        self.activate(served, state).ok_or("it has too many chunks along too many axes")?;

        if state.balance.is_a_loss(format, is_crowd(self.open.datasets.len())) {
            self.step_aside(served, state);
            return Err(LOSS);
        }
        state.balance.count_transfer();

        // A program that makes a new type for each call, as h5py does to write, could never do without the turn.
        let keeps_type = state.same_type.is_some_and(|(known, _)| known == element);
        let other_type = self.type_unless_same(hdf5, state, element).ok_or(TYPE)?;
        let element_bytes = other_type.as_ref().map_or(format.element_bytes, |(_, other)| other.bytes);
        let transfer =
            plan(arguments, &state.extent, spaces.each_ref().map(Option::as_ref), element_bytes).ok_or(SELECTION)?;
        let convert = |count, data: &mut [u8], background: Option<&mut [u8]>| {
            let own = other_type.as_ref()?.0.id;
            let types = if direction == Direction::Read { [own, element] } else { [element, own] };
            hdf5.convert(types, element_bytes.max(format.element_bytes), count, data, background)
        };
        let conversion = match &other_type {
            None => None,
            Some(_) if self.open.callbacks.conversion_may_jump => {
                return Err("a conversion of the program's may throw or jump");
            }
            Some((_, other)) if other.are_numbers => Some(false),
            // In a write, the background would have to come from the file.
            Some(_) if direction == Direction::Write => return Err(TYPE),
            Some(_) if format.has_cheap_filters() => {
                return Err("converting its elements takes longer than loading them, and HDF5 is faster at that");
            }
            Some(_) => Some(true),
        };
        let conversion = conversion.map(|needs_background| Conversion { convert: &convert, needs_background });
        if self.only_hdf5_can_hold(format, &mut state.balance, &transfer.selection, direction) {
            return Err("its chunks fit HDF5's own cache, but not the budget");
        }
        match direction {
            Direction::Read => self
                .read(served, state, &transfer, conversion)
                .ok_or("a chunk is missing, unusual or in HDF5's cache")?,
            Direction::Write => self.write(served, state, &transfer, conversion)?,
        }

        self.count_planned(direction, Route::Served, &transfer.selection, element_bytes);
        self.library.lanes.clear_errors(hdf5);
        // No shortcut takes such a selection, and a lane would only slow the many calls that make it.
        let has_blocks = spaces.iter().flatten().any(|space| matches!(space.picked, Picked::Blocks(_)));
        if keeps_type
            && !has_blocks
            && self.is_outermost
            && self.open.policy.is_some_and(|policy| policy.pools_dataspaces)
        {
            state.allows_quick_reads = self.serves(Direction::Read);
            state.allows_quick_writes |= direction == Direction::Write;
            self.vouch_for_list(arguments.id(LIST));
            self.open_lane(served, [IN_MEMORY, IN_FILE].map(|at| arguments.id(at)), spaces);
        }
        Ok(())
    }

    #[cold]
    fn step_aside(&mut self, served: &Served, state: &mut State) {
        let transfers = std::mem::take(&mut state.balance).transfers();
        if let Some(record) = self.record(served.key) {
            record.rest.step_aside(transfers);
        }
        state.allows_quick_reads = false;
        served.drop_clean_chunks(state);
        self.hand_over_recent_chunks(served.key.file);
    }

    /// Whether a read takes a small part of more chunks than the budget holds, all of which HDF5's cache would keep for
    /// the reads that follow.
    fn only_hdf5_can_hold(
        &self,
        format: &Format,
        balance: &mut Balance,
        selection: &Selection,
        direction: Direction,
    ) -> bool {
        let chunks = format.grid.count(selection);
        let bytes = chunks.saturating_mul(format.chunk_bytes as u64);
        let overflows = direction == Direction::Read
            && !format.is_unfiltered()
            && bytes > budget::within_reach()
            && selection.elements() < bytes / format.element_bytes as u64 / 2;
        if !balance.knows_stock_cache()
            && (overflows || balance.transfers() > ASKS_AFTER.0 || bytes >= ASKS_AFTER.1)
            && let Some(cache) = self.hdf5.chunk_cache_of_dataset(self.subject)
        {
            balance.learn_stock_cache(format, cache);
        }
        overflows && balance.stock_would_hold(format, chunks)
    }

    /// Once it is used twice in a row. Many programs make one for each call.
    fn vouch_for_list(&mut self, list: Id) {
        let serving = &mut self.open.serving;
        let is_kept = list != Id::DEFAULT && serving.last_list.replace(list) == Some(list);
        if is_kept && !serving.transfers_may_differ && self.library.plain_list.swap(list.0, Relaxed) == 0 {
            self.library.recall_passes();
        }
    }

    /// The dataset's type, if the one in memory is another. `None` if we cannot have them converted.
    #[inline]
    fn type_unless_same<'s>(
        &mut self,
        hdf5: &'s Session,
        state: &mut State,
        element: Id,
    ) -> Option<Option<(Owned<'s>, OtherType)>> {
        let verdict = (element, self.library.type_changes.load(Relaxed));
        if state.same_type == Some(verdict) {
            return Some(None);
        }
        let own = hdf5.type_of(self.subject)?;
        if let Some((_, other)) = state.other_type.filter(|&(known, _)| known == verdict) {
            state.balance.fetched_type(other.members, false);
            return Some(Some((own, other)));
        }
        if hdf5.are_same_type(own.id, element)? {
            self.open.serving.vouched_types.insert(element);
            state.same_type = Some(verdict);
            return Some(None);
        }
        let are_numbers = hdf5.is_number(own.id) && hdf5.is_number(element);
        if !are_numbers && !hdf5.is_plain(element, false)? {
            return None;
        }
        let members = if are_numbers { 0 } else { hdf5.members(own.id) };
        let other = OtherType { bytes: hdf5.type_bytes(element)?, are_numbers, members };
        state.balance.fetched_type(members, true);
        self.open.serving.vouched_types.insert(element);
        state.other_type = Some((verdict, other));
        Some(Some((own, other)))
    }

    /// Before a call that may change or close a type.
    pub fn before_type_changes(&mut self, element: Id) {
        if self.open.serving.vouched_types.remove(&element) {
            self.library.type_changes.fetch_add(1, Relaxed);
        }
    }

    fn read(
        &mut self,
        served: &Arc<Served>,
        state: &mut State,
        transfer: &Transfer,
        conversion: Option<Conversion>,
    ) -> Option<()> {
        if served.format.is_writable {
            self.store_all_of(served);
            self.tell_extent(served, &state.extent)?;
        }
        let (extent, recent) = (state.extent.clone(), self.record(served.key)?.recent.clone());
        chunks::read(
            served,
            state,
            transfer,
            conversion,
            Stored { hdf5: self.hdf5, id: self.subject, served, extent: &extent, recent },
        )
    }
}
