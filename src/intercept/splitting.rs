//! Cuts a transfer that HDF5 must make into several, since it takes about 4 KiB for each chunk that one touches.

use super::Work;
use super::arguments::Arguments;
use super::open::Layout;
use super::requests::{ELEMENT, IN_FILE, LIST, plan};
use super::table::Direction;
use crate::chunks::{Grid, Selection};
use crate::hdf5::{Dims, Id, ObjectKey, Slab};
use crate::ledger::findings::Route;

/// A transfer over more chunks than the first is cut into parts of the second.
const MANY_CHUNKS: u64 = 2048;
const PART: u64 = 512;

/// The shape of a part: whole along the last axes, so that chunks are visited in HDF5's order.
fn part_shape(shape: &[u64], extent: &[u64]) -> Dims {
    let (mut part, mut left) = (Dims::from_slice(shape), PART);
    for (side, end) in part.iter_mut().zip(extent).rev() {
        let chunks = end.div_ceil(*side).clamp(1, left);
        (*side, left) = (*side * chunks, left / chunks);
    }
    part
}

/// Each axis as a hyperslab, if any range of its indices is one too.
fn slabs(selection: &Selection) -> Option<Vec<Slab>> {
    (0..selection.rank()).map(|axis| selection.even_slab(axis)).collect()
}

impl Work<'_> {
    /// Gives the call's result if it has been made here.
    #[inline]
    pub fn split(&mut self, key: ObjectKey, arguments: &Arguments, direction: Direction) -> Option<i64> {
        let dataset = self.open.datasets.get(&key)?;
        let (shape, extent) = match (&dataset.layout, &dataset.extent) {
            (Layout::Chunked(shape), Some(extent)) => (shape, &extent[..]),
            (Layout::NotChunked, _) => return None,
            _ => self
                .open
                .files
                .get(&key.file)?
                .records
                .get(&key.address)
                .map(|record| (&record.served.format.grid.shape, &record.stored_extent[..]))?,
        };
        let chunks =
            extent.iter().zip(shape).fold(1u64, |chunks, (end, &side)| chunks.saturating_mul(end.div_ceil(side)));
        let in_file = arguments.id(IN_FILE);
        (chunks > MANY_CHUNKS
            && (in_file == Id::DEFAULT || self.library.lanes.selected(self.hdf5, in_file)? > MANY_CHUNKS))
            .then_some(())?;
        self.split_large(&shape.clone(), arguments, direction)
    }

    #[cold]
    fn split_large(&mut self, shape: &[u64], arguments: &Arguments, direction: Direction) -> Option<i64> {
        let (hdf5, id, element) = (self.hdf5, self.subject, arguments.id(ELEMENT));
        let (spaces, extent, element_bytes) = (self.spaces(arguments)?, hdf5.extent(id)?, hdf5.type_bytes(element)?);
        let transfer = plan(arguments, &extent, spaces.each_ref().map(Option::as_ref), element_bytes)?;
        let (selection, parts) = (&transfer.selection, Grid::new(&part_shape(shape, &extent), &extent));
        (Grid::new(shape, &extent).count(selection) > MANY_CHUNKS
            && parts.has_keys_for(&extent)
            && self.has_plain_list(arguments)
            && !self.open.callbacks.any_may_jump())
        .then_some(())?;
        let in_file = slabs(selection)?;
        let sides: Dims = in_file.iter().map(|slab| slab.count).collect();
        let (memory_extent, in_memory) = match spaces.iter().flatten().next() {
            Some(space) if transfer.place.reach(selection) > selection.elements() => {
                (&space.extent, slabs(&Selection::of(space)?)?)
            }
            _ => (&sides, slabs(&Selection::all(&sides)?)?),
        };
        in_memory.iter().map(|slab| slab.count).eq(sides.iter().copied()).then_some(())?;

        let (file_space, memory_space) =
            (hdf5.new_space(&extent, &extent)?, hdf5.new_space(memory_extent, memory_extent)?);
        if direction == Direction::Write {
            self.stop_following(id);
        }
        for piece in parts.pieces(selection) {
            for (space, whole) in [(&file_space, &in_file), (&memory_space, &in_memory)] {
                let part = whole.iter().enumerate().map(|(axis, slab)| {
                    let indices = piece.part.indices(axis);
                    Slab {
                        start: slab.start + indices.start * slab.stride,
                        count: indices.end - indices.start,
                        ..*slab
                    }
                });
                hdf5.select(space.id, part)?;
            }
            let ids = [id, element, memory_space.id, file_space.id, arguments.id(LIST)];
            if let Err(errors) = hdf5.transfer_for_program(ids, transfer.memory, direction == Direction::Write) {
                self.fail_with(errors);
                return Some(-1);
            }
        }
        self.count_planned(direction, Route::Hdf5, selection, element_bytes);
        Some(0)
    }
}
