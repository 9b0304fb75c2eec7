//! What a read or write asks for, as plain values.

use crate::api::Transfer;
use crate::chunks::Plan;
use crate::handlers::Context;
use crate::hdf5::{Id, IdKind, SelectionKind, Space};
use crate::selection::{BufferLayout, Selection};

/// A transfer with its own two dataspaces. One that is `H5S_ALL` is `None`.
pub struct Request<'a> {
    transfer: Transfer<'a>,
    memory_space: Option<Space>,
    file_space: Option<Space>,
}

impl<'a> Request<'a> {
    /// `None` if a dataspace is invalid, or selects points or nothing.
    pub fn of(cx: &Context, transfer: &Transfer<'a>) -> Option<Self> {
        let space = |id| match id {
            Id::DEFAULT => Some(None),
            id if id.is(IdKind::Dataspace) => cx.library.dataspaces().space(cx.hdf5, id).map(Some),
            _ => None,
        };
        let file_space = space(transfer.file_space)?;
        Some(Self { transfer: *transfer, memory_space: space(transfer.memory_space)?, file_space })
    }

    /// In a dataset of this extent, with elements of this size in memory. `None` if HDF5 would refuse the transfer, or
    /// if a selection is no product of its axes.
    #[inline]
    pub fn plan(&self, extent: &[u64], element_bytes: usize) -> Option<Plan> {
        plan(&self.transfer, self.memory_space.as_ref(), self.file_space.as_ref(), extent, element_bytes)
    }

    /// The dataspace that describes the program's buffer, unless the dataset's own does.
    pub fn space_of_buffer(&self) -> Option<&Space> {
        self.memory_space.as_ref().or(self.file_space.as_ref())
    }

    pub fn has_irregular_selection(&self) -> bool {
        self.memory_space
            .iter()
            .chain(&self.file_space)
            .any(|space| matches!(space.selection, SelectionKind::Blocks(_)))
    }

    /// With their ids, that in memory first.
    pub fn into_spaces(self) -> impl Iterator<Item = (Id, Space)> {
        let both = [(self.transfer.memory_space, self.memory_space), (self.transfer.file_space, self.file_space)];
        both.into_iter().filter_map(|(id, space)| Some((id, space?)))
    }
}

/// See [`Request::plan`].
#[inline]
pub fn plan(
    transfer: &Transfer,
    memory_space: Option<&Space>,
    file_space: Option<&Space>,
    extent: &[u64],
    element_bytes: usize,
) -> Option<Plan> {
    let selection = match file_space {
        None => Selection::all(extent)?,
        Some(space) if matches!(space.selection, SelectionKind::All) && space.extent[..] != *extent => return None,
        Some(space) => Selection::of(space).filter(|selection| selection.lies_within(extent))?,
    };
    let layout = match memory_space {
        Some(space) => BufferLayout::of(&selection, &Selection::of(space)?, &space.extent)?,
        None => BufferLayout::of(&selection, &selection, file_space.map_or(extent, |space| &space.extent))?,
    };
    let buffer_bytes = usize::try_from(layout.reach(&selection)).ok()?.checked_mul(element_bytes)?;
    if !transfer.buffer.may_hold(buffer_bytes) {
        return None;
    }
    Some(Plan { selection, layout, element_bytes, buffer_bytes })
}

/// Whether the transfer's list has no effect that we would have to reproduce.
pub fn has_plain_list(cx: &Context, transfer: &Transfer) -> bool {
    if cx.tables.serving.id_checks.lists_may_differ() {
        cx.hdf5.equals_default_transfer_list(transfer.list)
    } else {
        cx.hdf5.is_transfer_list(transfer.list)
    }
}
