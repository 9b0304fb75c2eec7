//! Answers the calls of an append, or of a read that hits the cache, without entering HDF5 or taking the turn.
//!
//! Whatever is invalid or unusual gives `None`, and the call then goes the long way.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::Library;
use super::arguments::Arguments;
use super::creators::{Creator, Site};
use super::gathering::is_straight_write;
use super::lanes::Lane;
use super::pool::{Pool, Quarantine};
use super::requests::{BUFFER, ELEMENT, IN_FILE, IN_MEMORY, LIST, plan};
use super::table::{Direction, Quick};
use crate::chunks::{self, Format, Origin, Piece, Served, State, Transfer};
use crate::hdf5::{self, Id, IdKind, Picked, Slab, Space};
use crate::queue::Route;
use crate::settings;
use crate::system::lock::Lock;

/// A write to more chunks than this is long enough to wait for the turn.
const MOST_PIECES: usize = 16;
/// Sums and products of sizes below this cannot come near `H5S_UNLIMITED`.
const HUGE: u64 = 1 << 62;

fn product(sides: impl IntoIterator<Item = u64>) -> Option<i64> {
    sides.into_iter().try_fold(1, u64::checked_mul).filter(|&all| all < HUGE).map(|all| all as i64)
}

#[inline]
fn create_simple(pool: &mut Pool, arguments: &Arguments, quarantine: &Lock<Quarantine>) -> Option<Id> {
    let rank = Some(arguments.word(0) as u32 as usize).filter(|rank| (1..=hdf5::H5S_MAX_RANK).contains(rank))?;
    let extent: &[u64] = Some(arguments.array(1, rank)).filter(|extent| !extent.is_empty())?;
    let most = if arguments.word(2) == 0 { extent } else { arguments.array(2, rank) };
    product(extent.iter().copied())
        .filter(|_| extent.iter().zip(most).all(|(side, most)| side <= most && *side < HUGE))?;
    pool.hand_out(extent, most, Site { creator: Creator::SIMPLE_SPACE, caller: arguments.caller }, quarantine)
}

#[inline]
fn select_hyperslab(pool: &mut Pool, arguments: &Arguments) -> Option<()> {
    let space = &mut pool.change(arguments.id(0))?.space;
    let [start, stride, count, block] = [2, 3, 4, 5].map(|at| arguments.array::<u64>(at, space.extent.len()));
    (arguments.word(1) as i32 == hdf5::H5S_SELECT_SET && !start.is_empty() && !count.is_empty()).then_some(())?;
    let slab = |axis: usize| Slab {
        start: start[axis],
        stride: stride.get(axis).map_or(1, |&stride| stride),
        count: count[axis],
        block: block.get(axis).map_or(1, |&block| block),
    };
    let is_usual = |Slab { start, stride, count, block }| {
        let reach = u128::from(start) + u128::from(stride.max(block)) * u128::from(count);
        stride > 0 && count > 0 && block > 0 && (count == 1 || stride >= block) && reach < HUGE.into()
    };
    (0..start.len()).map(slab).all(is_usual).then_some(())?;
    space.picked = Picked::Slabs(Default::default());
    if let Picked::Slabs(slabs) = &mut space.picked {
        (0..start.len()).for_each(|axis| slabs.push(slab(axis)));
    }
    Some(())
}

/// Whether HDF5 would allocate chunks for this growth, which therefore cannot wait.
#[inline]
fn allocates(format: &Format, old: &[u64], new: &[u64]) -> bool {
    let gains_chunks = |axis: usize| {
        let side = format.grid.shape[axis];
        old[axis].div_ceil(side) != new[axis].div_ceil(side)
    };
    format.allocates_early && (0..old.len()).any(gains_chunks)
}

fn describe_to_program(space: &Space, arguments: &mut Arguments) -> i64 {
    arguments.put_array(1, &space.extent);
    arguments.put_array(2, &space.most);
    space.extent.len() as i64
}

impl Library {
    #[inline(always)]
    pub(super) fn answer(&self, quick: Quick, arguments: &mut Arguments) -> Option<i64> {
        // `H5open` leaves the error stack alone. All others clear it, which we need not do if it is empty.
        if quick == Quick::Open {
            return Some(0);
        }
        (!quick.takes_any_id() || arguments.id(0).is(IdKind::Dataspace)).then_some(())?;
        let mut lane =
            self.lanes.own().filter(|lane| lane.revision == settings::revision() && self.lanes.is_cleared(lane))?;
        let answer = self.answer_from(&mut lane, quick, arguments)?;
        drop(lane);
        if quick == Quick::Transfer(Direction::Write) && self.queue.is_full() {
            self.store_excess();
        }
        Some(answer)
    }

    #[inline(always)]
    fn answer_from(&self, lane: &mut Lane, quick: Quick, arguments: &mut Arguments) -> Option<i64> {
        let (id, Lane { pool, datasets, .. }) = (arguments.id(0), lane);
        let (caller, quarantine) = (arguments.caller, &self.lanes.quarantine);
        let site = |creator| Site { creator, caller };
        Some(match quick {
            Quick::Open => 0,
            // The C++ API makes a scalar for each dataspace that it asks for.
            Quick::Create => {
                (id.0 as i32 == hdf5::H5S_SCALAR)
                    .then(|| pool.hand_out(&[], &[], site(Creator::SCALAR), quarantine))??
                    .0
            }
            Quick::CreateSimple => create_simple(pool, arguments, quarantine)?.0,
            Quick::SelectHyperslab => select_hyperslab(pool, arguments).map(|()| 0)?,
            Quick::SelectAll => pool.change(id).map(|shadow| shadow.space.picked = Picked::All).map(|()| 0)?,
            Quick::Close => pool.close(id, quarantine).map(|_| 0)?,
            Quick::DropReference => pool.close(id, quarantine)?.into(),
            Quick::AddReference => {
                let references = &mut pool.change(id)?.references;
                *references += 1;
                (*references).into()
            }
            Quick::References => pool.get(id)?.references.into(),
            Quick::IsValid => pool.get(id).map(|_| 1)?,
            Quick::Kind => pool.get(id).map(|_| IdKind::Dataspace as i64)?,
            Quick::Class => {
                if pool.get(id)?.space.extent.is_empty() { hdf5::H5S_SCALAR } else { hdf5::H5S_SIMPLE }.into()
            }
            Quick::Rank => pool.get(id)?.space.extent.len() as i64,
            Quick::Extent => describe_to_program(&pool.get(id)?.space, arguments),
            Quick::Elements | Quick::Selected => match &pool.get(id)?.space {
                Space { picked: Picked::Slabs(slabs), .. } if quick == Quick::Selected => {
                    product(slabs.iter().map(|slab| slab.count * slab.block))?
                }
                space => product(space.extent.iter().copied())?,
            },
            Quick::GetSpace => {
                let served = &datasets.get(&id)?.0;
                let state =
                    served.state.try_lock().filter(|state| state.allows_quick_reads || state.allows_quick_writes)?;
                pool.hand_out(&state.extent, &served.format.grid.most, site(Creator::DATASETS_SPACE), quarantine)?.0
            }
            Quick::SetExtent => {
                let served = &datasets.get(&id)?.0;
                let mut state = served.state.try_lock().filter(|state| state.allows_quick_writes)?;
                let extent = arguments.array(1, state.extent.len());
                if !state.may_grow_to(&served.format, extent) || allocates(&served.format, &state.extent, extent) {
                    return None;
                }
                state.extent.iter_mut().zip(extent).for_each(|(side, new)| *side = *new);
                0
            }
            Quick::Transfer(direction) => {
                let (served, meter) = datasets.get(&id)?;
                let bytes = self.transfer(served, pool, arguments, direction)?;
                // Once for each of its two dataspaces.
                pool.was_used();
                pool.was_used();
                let in_file = || pool.get(arguments.id(IN_FILE)).map(|shadow| &shadow.space);
                meter.as_ref().inspect(|meter| direction.count_shortcut(meter, bytes, in_file()));
                0
            }
        })
    }

    /// Says how many bytes it moved.
    #[inline(never)]
    fn transfer(&self, served: &Arc<Served>, pool: &Pool, arguments: &Arguments, direction: Direction) -> Option<u64> {
        let state = &mut *served.state.try_lock()?;
        let is_allowed =
            if direction == Direction::Read { state.allows_quick_reads } else { state.allows_quick_writes };
        let is_same_type = state.same_type == Some((arguments.id(ELEMENT), self.type_changes.load(Relaxed)));
        (is_allowed && is_same_type && [0, self.plain_list.load(Relaxed)].contains(&arguments.id(LIST).0))
            .then_some(())?;
        let space = |at| {
            if arguments.id(at) == Id::DEFAULT { Some(None) } else { Some(Some(&pool.get(arguments.id(at))?.space)) }
        };
        let (format, spaces) = (&served.format, [space(IN_MEMORY)?, space(IN_FILE)?]);
        if direction == Direction::Read && (!state.has_clean || state.last_read.is_worth_asking()) {
            return None;
        }
        let _handling = (direction == Direction::Write).then(|| served.handling());
        if direction == Direction::Write {
            let must_store = self.queue.calls_consumer() && self.turn.is_free();
            (!must_store && !served.has_failed.load(Relaxed)).then_some(())?;
        }
        // Most small transfers are one run of bytes on both sides, and need no more geometry than that.
        if let [Some(Space { picked: Picked::All, extent: in_memory, .. }), Some(in_file)] = spaces
            && let Some(run) = format.grid.run(in_file, &state.extent)
            && product(in_memory.iter().copied()) == Some(run.elements as i64)
            && let Some(memory) = arguments.buffer(BUFFER, run.elements as usize * format.element_bytes)
        {
            match direction {
                Direction::Read => {
                    if !state.last_read.is_held_by_stock(run.key) {
                        if !format.file.is_unchanged() {
                            return None;
                        }
                        state.last_read.note(run.key);
                    }
                    return chunks::read_held_run(served, state, run, memory);
                }
                Direction::Write if state.pending.extend_run(run, format, memory).is_some() => {
                    state.balance.served_quickly(1);
                    state.last_read.forget();
                    return Some(run.elements * format.element_bytes as u64);
                }
                Direction::Write => {}
            }
        }
        state.last_read.forget();
        if direction == Direction::Read && !format.file.is_unchanged() {
            return None;
        }
        self.transfer_pieces(served, state, &plan(arguments, &state.extent, spaces, format.element_bytes)?, direction)
    }

    #[inline(never)]
    fn transfer_pieces(
        &self,
        served: &Arc<Served>,
        state: &mut State,
        transfer: &Transfer,
        direction: Direction,
    ) -> Option<u64> {
        match direction {
            Direction::Read => chunks::read_held(served, state, transfer)?,
            Direction::Write => self.write(served, state, transfer)?,
        }
        Some(transfer.selection.elements() * transfer.element_bytes as u64)
    }

    #[inline]
    fn write(&self, served: &Arc<Served>, state: &mut State, transfer: &Transfer) -> Option<()> {
        let format = &served.format;
        (!is_straight_write(format, transfer) && !state.pending.may_be_stale(format)).then_some(())?;
        let mut pieces = format.grid.pieces(&transfer.selection);
        let first = pieces.next()?;
        if pieces.is_done {
            return self.gather(served, state, transfer, &[first]);
        }
        let all: Vec<Piece> = std::iter::once(first).chain(pieces.by_ref()).take(MOST_PIECES).collect();
        pieces.is_done.then(|| self.gather(served, state, transfer, &all))?
    }

    #[inline]
    fn gather(&self, served: &Arc<Served>, state: &mut State, transfer: &Transfer, pieces: &[Piece]) -> Option<()> {
        let format = &served.format;
        pieces
            .iter()
            .all(|piece| state.pending.accepts(piece, format).unwrap_or(state.is_beyond_frontier(piece.key)))
            .then_some(())?;
        state.pending.writes += 1;
        state.balance.served_quickly(pieces.len() as u64);
        for piece in pieces {
            if !state.pending.contains(piece.key) {
                state.balance.wrote(format, piece.key, false);
                served.begin_chunk(state, piece.key, Origin::New);
            }
            // A finished chunk that cannot leave now stays until it is stale.
            if state.pending.gather(piece, format, (transfer.memory, &transfer.place))?
                && self.queue.reserve().is_some()
            {
                match state.pending.take_whole(piece.key, format) {
                    Some(chunk) => self.queue.push(served, state, piece.key, chunk, Route::Early),
                    None => self.queue.unreserve(),
                }
            }
        }
        Some(())
    }
}
