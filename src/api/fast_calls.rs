//! The functions that the fast path may answer without HDF5: those of an append or a small read, and of the dataspaces
//! that go with them. None takes more than the six arguments that come in registers.

use super::calls::{Direction, Transfer};
use super::pointers::{Array, AxisArray, AxisOut};
use crate::hdf5::{H5S_MAX_RANK, Id};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FastFunction {
    Open,
    SetExtent,
    GetSpace,
    Transfer(Direction),
    CreateSpace,
    CreateSimpleSpace,
    SelectHyperslab,
    GetDims,
    OfSpace(SpaceFunction),
}

/// Those whose only argument is a dataspace, or an id that may be one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SpaceFunction {
    SelectAll,
    Close,
    Class,
    Rank,
    Elements,
    Selected,
    AddReference,
    DropReference,
    References,
    IsValid,
    IdKind,
}

pub enum FastCall<'a> {
    /// `H5open`, which each `H5T_NATIVE_*` calls.
    Open,
    SetExtent {
        dataset: Id,
        extent: AxisArray<'a>,
    },
    GetSpace {
        dataset: Id,
    },
    Transfer(Transfer<'a>),
    CreateSpace {
        class: i32,
    },
    /// The arrays are empty if the rank is out of range.
    CreateSimpleSpace {
        extent: Array<'a, u64>,
        max_dims: Array<'a, u64>,
    },
    SelectHyperslab(SelectHyperslab<'a>),
    GetDims {
        space: Id,
        extent: AxisOut<'a>,
        max_dims: AxisOut<'a>,
    },
    OfSpace(SpaceFunction, Id),
}

pub struct SelectHyperslab<'a> {
    pub space: Id,
    pub operation: i32,
    pub start: AxisArray<'a>,
    pub stride: AxisArray<'a>,
    pub count: AxisArray<'a>,
    pub block: AxisArray<'a>,
}

impl FastFunction {
    pub(super) fn named(name: &str) -> Option<Self> {
        Some(match name {
            "H5open" => Self::Open,
            "H5Dset_extent" => Self::SetExtent,
            "H5Dget_space" => Self::GetSpace,
            "H5Dread" => Self::Transfer(Direction::Read),
            "H5Dwrite" => Self::Transfer(Direction::Write),
            "H5Screate" => Self::CreateSpace,
            "H5Screate_simple" => Self::CreateSimpleSpace,
            "H5Sselect_hyperslab" => Self::SelectHyperslab,
            "H5Sget_simple_extent_dims" => Self::GetDims,
            "H5Sselect_all" => Self::OfSpace(SpaceFunction::SelectAll),
            "H5Sclose" => Self::OfSpace(SpaceFunction::Close),
            "H5Sget_simple_extent_type" => Self::OfSpace(SpaceFunction::Class),
            "H5Sget_simple_extent_ndims" => Self::OfSpace(SpaceFunction::Rank),
            "H5Sget_simple_extent_npoints" => Self::OfSpace(SpaceFunction::Elements),
            "H5Sget_select_npoints" => Self::OfSpace(SpaceFunction::Selected),
            "H5Iinc_ref" => Self::OfSpace(SpaceFunction::AddReference),
            "H5Idec_ref" => Self::OfSpace(SpaceFunction::DropReference),
            "H5Iget_ref" => Self::OfSpace(SpaceFunction::References),
            "H5Iis_valid" => Self::OfSpace(SpaceFunction::IsValid),
            "H5Iget_type" => Self::OfSpace(SpaceFunction::IdKind),
            _ => return None,
        })
    }

    /// # Safety
    /// The words must be the arguments of a call in progress to this function.
    #[inline(always)]
    pub unsafe fn decode(self, words: &[u64; 6]) -> FastCall<'_> {
        let first = Id(words[0] as i64);
        // SAFETY: each word gets the type that it has in the function's declaration.
        unsafe {
            match self {
                Self::Open => FastCall::Open,
                Self::SetExtent => FastCall::SetExtent { dataset: first, extent: AxisArray::new(first, words[1]) },
                Self::GetSpace => FastCall::GetSpace { dataset: first },
                Self::Transfer(direction) => FastCall::Transfer(Transfer::decode(direction, words)),
                Self::CreateSpace => FastCall::CreateSpace { class: words[0] as i32 },
                Self::CreateSimpleSpace => {
                    let rank = words[0] as u32 as usize;
                    let rank = if rank <= H5S_MAX_RANK { rank } else { 0 };
                    FastCall::CreateSimpleSpace {
                        extent: Array::new(words[1], rank),
                        max_dims: Array::new(words[2], rank),
                    }
                }
                Self::SelectHyperslab => FastCall::SelectHyperslab(SelectHyperslab {
                    space: first,
                    operation: words[1] as i32,
                    start: AxisArray::new(first, words[2]),
                    stride: AxisArray::new(first, words[3]),
                    count: AxisArray::new(first, words[4]),
                    block: AxisArray::new(first, words[5]),
                }),
                Self::GetDims => {
                    FastCall::GetDims { space: first, extent: AxisOut::new(words[1]), max_dims: AxisOut::new(words[2]) }
                }
                Self::OfSpace(function) => FastCall::OfSpace(function, first),
            }
        }
    }
}
