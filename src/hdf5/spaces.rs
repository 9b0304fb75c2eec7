//! Dataspaces as plain values, and back.

use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::ptr::null;

use smallvec::SmallVec;

use super::ffi::{self, H5S_MAX_RANK, Id};
use super::session::{Owned, Session, plainly, quietly};

/// A number for each axis.
pub type Dims = SmallVec<[u64; 4]>;

/// Listing more blocks than this would take more memory than serving them saves.
const MOST_BLOCKS: i64 = 1 << 16;

/// A regular hyperslab along one axis, as the program gave it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Slab {
    pub start: u64,
    pub stride: u64,
    pub count: u64,
    pub block: u64,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum SelectionKind {
    #[default]
    All,
    Slabs(SmallVec<[Slab; 3]>),
    /// For each block, its first element and its last.
    Blocks(Vec<u64>),
}

/// A simple dataspace without an offset.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Space {
    pub extent: Dims,
    pub max_dims: Dims,
    pub selection: SelectionKind,
}

impl Space {
    /// With everything selected. Nearly all have so few axes that a call of `memcpy` would take longer than this.
    #[inline(always)]
    pub fn reset(&mut self, extent: &[u64], max_dims: &[u64]) {
        for (own, sides) in [(&mut self.extent, extent), (&mut self.max_dims, max_dims)] {
            *own = match *sides {
                [] => Dims::new(),
                [a] => Dims::from_buf_and_len([a, 0, 0, 0], 1),
                [a, b] => Dims::from_buf_and_len([a, b, 0, 0], 2),
                _ => Dims::from_slice(sides),
            };
        }
        self.selection = SelectionKind::All;
    }
}

/// Room for a number for each axis, which HDF5 fills.
struct Axes(MaybeUninit<[u64; H5S_MAX_RANK]>);

impl Axes {
    fn new<const N: usize>() -> [Self; N] {
        [const { Self(MaybeUninit::uninit()) }; N]
    }

    fn room(&mut self) -> *mut u64 {
        self.0.as_mut_ptr().cast()
    }

    /// # Safety
    /// So many must have been filled.
    unsafe fn first(&self, rank: usize) -> &[u64] {
        // SAFETY: the caller's promise.
        unsafe { std::slice::from_raw_parts(self.0.as_ptr().cast(), rank) }
    }
}

impl Session<'_> {
    /// With everything selected. A scalar has no axes.
    pub fn space_extent(&self, space: Id) -> Option<Space> {
        let [mut extent, mut max_dims] = Axes::new();
        // SAFETY: the arrays have room for any rank, and HDF5 fills as many as it says.
        unsafe {
            let rank = quietly!(self, H5Sget_simple_extent_dims(space, extent.room(), max_dims.room()))? as usize;
            Some(Space {
                extent: Dims::from_slice(extent.first(rank)),
                max_dims: Dims::from_slice(max_dims.first(rank)),
                selection: SelectionKind::All,
            })
        }
    }

    /// `None` if it selects points or nothing.
    pub fn space(&self, space: Id) -> Option<Space> {
        // SAFETY: no pointers.
        match unsafe { quietly!(self, H5Sget_select_type(space))? } {
            ffi::H5S_SEL_ALL => self.space_extent(space).filter(|_| self.selected(space) != Some(0)),
            ffi::H5S_SEL_HYPERSLABS => {
                let whole = self.space_extent(space)?;
                Some(Space { selection: self.hyperslab(space, whole.extent.len())?, ..whole })
            }
            _ => None,
        }
    }

    pub fn selected(&self, space: Id) -> Option<u64> {
        // SAFETY: no pointers.
        unsafe { quietly!(self, H5Sget_select_npoints(space)).map(|elements| elements as u64) }
    }

    /// `None` if it has an offset, which HDF5 applies twice in some transfers. Only its bounds show one.
    fn hyperslab(&self, space: Id, rank: usize) -> Option<SelectionKind> {
        let [mut start, mut stride, mut count, mut block] = Axes::new();
        // SAFETY: the arrays have room for any rank, the list for all blocks, and each is read after it is filled.
        unsafe {
            let (selection, first): (_, Dims) = if quietly!(self, H5Sis_regular_hyperslab(space))? > 0 {
                quietly!(
                    self,
                    H5Sget_regular_hyperslab(space, start.room(), stride.room(), count.room(), block.room())
                )?;
                let [start, stride, count, block] = [&start, &stride, &count, &block].map(|axes| axes.first(rank));
                let slab = |axis: usize| Slab {
                    start: start[axis],
                    stride: stride[axis],
                    count: count[axis],
                    block: block[axis],
                };
                (SelectionKind::Slabs((0..rank).map(slab).collect()), Dims::from_slice(start))
            } else {
                let blocks =
                    quietly!(self, H5Sget_select_hyper_nblocks(space)).filter(|&blocks| blocks <= MOST_BLOCKS)?;
                let mut corners = vec![0; blocks as usize * 2 * rank];
                quietly!(self, H5Sget_select_hyper_blocklist(space, 0, blocks as u64, corners.as_mut_ptr()))?;
                let first = (0..rank)
                    .map(|axis| corners.iter().skip(axis).step_by(rank).copied().min())
                    .collect::<Option<_>>()?;
                (SelectionKind::Blocks(corners), first)
            };
            quietly!(self, H5Sget_select_bounds(space, start.room(), count.room()))?;
            (start.first(rank) == &first[..]).then_some(selection)
        }
    }

    pub fn new_space(&self, extent: &[u64], max_dims: &[u64]) -> Option<Owned<'_>> {
        assert_eq!(extent.len(), max_dims.len());
        // SAFETY: both arrays have a number for each axis.
        self.own(unsafe { quietly!(self, H5Screate_simple(extent.len() as c_int, extent.as_ptr(), max_dims.as_ptr())) })
    }

    /// For a dataspace with as many axes as there are slabs.
    pub fn select(&self, space: Id, slabs: impl Iterator<Item = Slab>) -> Option<()> {
        let mut numbers = [[0; H5S_MAX_RANK]; 4];
        for (axis, Slab { start, stride, count, block }) in slabs.enumerate() {
            numbers.iter_mut().zip([start, stride, count, block]).for_each(|(axes, number)| axes[axis] = number);
        }
        let [start, stride, count, block] = numbers.each_ref().map(|axes| axes.as_ptr());
        // SAFETY: the arrays have room for any rank.
        unsafe {
            quietly!(self, H5Sselect_hyperslab(space, ffi::H5S_SELECT_SET, start, stride, count, block)).map(drop)
        }
    }

    pub fn select_all(&self, space: Id) {
        // SAFETY: no pointers.
        unsafe { quietly!(self, H5Sselect_all(space)) };
    }

    /// A box within an extent.
    pub(super) fn new_box(&self, extent: &[u64], offset: Option<&[u64]>, shape: &[u64]) -> Option<Owned<'_>> {
        let (space, origin) = (self.new_space(extent, extent)?, [0; H5S_MAX_RANK]);
        let offset = offset.unwrap_or(&origin[..extent.len()]);
        assert!(offset.len() == extent.len() && shape.len() == extent.len());
        // SAFETY: both arrays have a number for each axis.
        unsafe {
            quietly!(
                self,
                H5Sselect_hyperslab(space.id, ffi::H5S_SELECT_SET, offset.as_ptr(), null(), shape.as_ptr(), null())
            )?
        };
        Some(space)
    }

    /// Makes a dataspace of one reference, and without an offset, into this one.
    pub fn impose(&self, id: Id, space: &Space, has_new_extent: bool, references: u32) -> Option<()> {
        // SAFETY: no pointers.
        unsafe {
            quietly!(self, H5Sselect_all(id))?;
            if has_new_extent {
                // Setting the extent would keep the mark of one that was shared in a file.
                quietly!(self, H5Sextent_copy(id, self.new_space(&space.extent, &space.max_dims)?.id))?;
                plainly!(self, H5Sselect_all(id))?;
            }
            if let SelectionKind::Slabs(slabs) = &space.selection {
                self.select(id, slabs.iter().copied())?;
            }
            (1..references).try_for_each(|_| quietly!(self, H5Iinc_ref(id)).map(drop))
        }
    }
}
