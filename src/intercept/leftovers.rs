//! Storing a filtered chunk early and rewriting it leaves old bytes in the file, where stock would have written nothing.
//!
//! HDF5 does not fill a contiguous dataset unless it is asked to, so the elements that are never written are whatever
//! was there. In stock that is nearly always zeros, and programs rely on it.

use std::sync::atomic::Ordering::Relaxed;

use super::Work;
use super::arguments::Arguments;
use super::open::Writes;
use super::requests::{BUFFER, ELEMENT, IN_FILE, IN_MEMORY, LIST};
use crate::hdf5::{Errors, IdKind, ObjectKey};
use crate::system::resources::file_size;

impl Work<'_> {
    /// Before a write that HDF5 makes, and that may give the dataset its place.
    #[inline]
    pub fn note_end_of_file(&mut self, key: ObjectKey, arguments: &Arguments) -> Option<()> {
        (self.library.has_served.load(Relaxed) && arguments.id(IN_FILE).is(IdKind::Dataspace)).then_some(())?;
        self.open.datasets.get(&key).filter(|dataset| matches!(dataset.writes, Writes::None))?;
        let file = self.open.files.get(&key.file).filter(|file| file.has_early_chunks)?;
        (!file.records.contains_key(&key.address) && !self.hdf5.has_address(self.subject)).then_some(())?;
        self.open.serving.end_of_file = Some((key, file_size(file.descriptor?)?));
        Some(())
    }

    /// After that write: if the place lies in space that has been used before, fills that with zeros and writes again.
    #[inline]
    pub fn wipe_leftovers(&mut self, arguments: &Arguments) -> Option<Result<(), Errors>> {
        let (key, end) = self.open.serving.end_of_file.take()?;
        let (hdf5, id) = (self.hdf5, self.subject);
        if self.key_of(id) != Some(key) {
            return None;
        }
        let used = end.checked_sub(hdf5.address(id)?).filter(|&used| used > 0)?;
        let elements: u64 = hdf5.extent(id)?.iter().product();
        (hdf5.selected(arguments.id(IN_FILE))? < elements && hdf5.is_left_unfilled(id)?).then_some(())?;
        // HDF5 may have converted within the program's buffer, or a callback may mind being called again.
        if !self.has_plain_list(arguments) || self.open.callbacks.conversion_may_jump {
            return Some(hdf5.keeping_selection(id, arguments.id(IN_FILE), || hdf5.write_zeros(id, used)));
        }
        let ids = [0, ELEMENT, IN_MEMORY, IN_FILE, LIST].map(|at| arguments.id(at));
        // HDF5 has just accepted the buffer with these dataspaces.
        let buffer = arguments.buffer(BUFFER, 0)?;
        Some(hdf5.write_zeros(id, used).and_then(|()| hdf5.transfer_for_program(ids, buffer, true)))
    }
}
