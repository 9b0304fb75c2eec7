//! Handlers for the program's `H5Dwrite_chunk`, which can leave a chunk with its old filter mask.
//!
//! Whether it does depends on the old chunk's size and on what is cached, and both differ under h5tame.

use super::Work;
use super::arguments::Arguments;
use super::table::Direction;
use crate::hdf5::{Dims, Id, Location};

/// The positions of its arguments.
const LIST: u8 = 1;
pub const MASK: u8 = 2;
pub const CORNER: u8 = 3;
pub const SIZE: u8 = 4;
const DATA: u8 = 5;

impl Work<'_> {
    /// HDF5 updates its index only if the size changes. So a chunk that we may have encoded, and that happens to have
    /// the size of its replacement, is first given another.
    pub fn make_way_for_mask(&mut self, arguments: &Arguments) -> Option<()> {
        let (hdf5, id, size) = (self.hdf5, self.subject, arguments.word(SIZE));
        let is_valid = || arguments.word(DATA) != 0 && hdf5.is_plain_transfer(arguments.id(LIST), false);
        (arguments.word(MASK) as u32 != 0 && size > 1 && self.may_serve(Direction::Write) && is_valid())
            .then_some(())?;
        let served = self.served(self.key_of(id)?, Direction::Write, Id::DEFAULT)?;
        let (format, rank) = (&served.format, self.record(served.key)?.stored_extent.len());
        let corner = Some(arguments.array(CORNER, rank)).filter(|corner| !corner.is_empty())?;
        (format.is_writable && !format.is_unfiltered()).then_some(())?;
        let Location::Stored(old) = hdf5.locate(id, corner, format.descriptor)? else { return None };
        (old.mask == 0 && old.bytes == size).then(|| hdf5.store_chunk(id, corner, &[0]).ok())?
    }

    /// The old mask also stays in HDF5's record of its last look-up. So that the next read does not trip over
    /// it, the record is replaced by another chunk's.
    pub fn renew_last_lookup(&mut self, arguments: &Arguments) -> Option<()> {
        let key = self.key_of(self.subject).filter(|_| self.is_calm)?;
        let (hdf5, id) = (self.hdf5, self.subject);
        let record = self.record(key).filter(|record| !record.served.format.is_unfiltered())?;
        let (format, extent) = (&record.served.format, &record.stored_extent);
        let is_first = arguments.array::<u64>(CORNER, extent.len()).iter().all(|&index| index == 0);
        let other =
            if is_first { format.grid.corner(format.grid.last_key(extent)?) } else { Dims::from_elem(0, extent.len()) };
        hdf5.locate(id, &other, format.descriptor).map(drop)
    }
}
