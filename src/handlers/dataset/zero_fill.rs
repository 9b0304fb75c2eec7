//! Storing a filtered chunk early and rewriting it leaves old bytes in the file, where stock would have written nothing.
//!
//! HDF5 does not fill a contiguous dataset unless it is asked to, so the elements that are never written are whatever
//! was there. In stock that is nearly always zeros, and programs rely on it.

use super::{eligibility, request};
use crate::api::{Direction, Transfer};
use crate::handlers::Context;
use crate::hdf5::{Errors, IdKind};
use crate::state::open_dataset::Writes;
use crate::sys::resources::file_size;

/// Before a write that HDF5 makes. Gives the size of the file, if the write may give its dataset a place with such
/// leftovers.
#[inline]
pub fn end_of_file(cx: &Context, write: &Transfer) -> Option<u64> {
    if !cx.library.involvement.has_served() || !write.file_space.is(IdKind::Dataspace) {
        return None;
    }
    let key = cx.key_of(write.dataset)?;
    let is_first_write = matches!(cx.tables.objects.dataset(key)?.writes, Writes::None);
    let file = cx.tables.objects.file(key.file)?;
    if !is_first_write
        || !file.space.may_have_leftovers()
        || !eligibility::may_serve(cx, Direction::Write)
        || cx.tables.serving.datasets.contains(key)
        || cx.hdf5.has_address(write.dataset)
    {
        return None;
    }
    file_size(file.descriptor()?)
}

/// After that write: if the place lies in space that has been used before, fills that with zeros and writes again.
#[cold]
pub fn wipe_leftovers(cx: &Context, write: &Transfer, end_of_file: u64) -> Result<(), Errors> {
    let hdf5 = cx.hdf5;
    let id = write.dataset;
    let Some(bytes) = bytes_to_wipe(cx, write, end_of_file) else { return Ok(()) };
    // HDF5 may have converted within the program's buffer, or a callback may mind being called again.
    if !request::has_plain_list(cx, write) || cx.tables.callbacks.conversion_may_jump() {
        return hdf5.keeping_selection(id, write.file_space, || hdf5.write_zeros(id, bytes));
    }
    hdf5.write_zeros(id, bytes)?;
    // SAFETY: these are the arguments of the program's own write.
    unsafe { hdf5.transfer(Direction::Write, write.ids(), write.buffer.address()) }
}

/// How much of the dataset lies in used space, if that shows in any element.
fn bytes_to_wipe(cx: &Context, write: &Transfer, end_of_file: u64) -> Option<u64> {
    let hdf5 = cx.hdf5;
    let used = end_of_file.checked_sub(hdf5.address(write.dataset)?).filter(|&used| used > 0)?;
    let elements: u64 = hdf5.extent(write.dataset)?.iter().product();
    if hdf5.selected(write.file_space)? < elements && hdf5.is_left_unfilled(write.dataset)? { Some(used) } else { None }
}
