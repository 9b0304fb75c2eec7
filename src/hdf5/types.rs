//! Element types, conversions between them, and the lists that can change a transfer.

use std::ptr::null_mut;

use super::ffi::{self, Id};
use super::session::{Owned, Session, Variable, quietly};

impl Session<'_> {
    pub fn type_of(&self, dataset: Id) -> Option<Owned<'_>> {
        // SAFETY: no pointers.
        self.own(unsafe { quietly!(self, H5Dget_type(dataset)) })
    }

    pub fn type_bytes(&self, element: Id) -> Option<usize> {
        // SAFETY: no pointers.
        unsafe { quietly!(self, H5Tget_size(element)) }
    }

    pub fn are_same_type(&self, a: Id, b: Id) -> Option<bool> {
        // SAFETY: no pointers.
        unsafe { quietly!(self, H5Tequal(a, b)).map(|equal| equal > 0) }
    }

    pub fn is_named_type(&self, element: Id) -> bool {
        // SAFETY: no pointers.
        unsafe { quietly!(self, H5Tcommitted(element)) != Some(0) }
    }

    /// Converting these needs nothing but the source.
    pub fn is_number(&self, element: Id) -> bool {
        // SAFETY: no pointers.
        matches!(unsafe { quietly!(self, H5Tget_class(element)) }, Some(ffi::H5T_INTEGER | ffi::H5T_FLOAT))
    }

    /// Those of a compound. Any other type has none.
    pub fn members(&self, element: Id) -> u64 {
        // SAFETY: no pointers.
        unsafe {
            match quietly!(self, H5Tget_class(element)) {
                Some(ffi::H5T_COMPOUND) => quietly!(self, H5Tget_nmembers(element)).unwrap_or(0) as u64,
                _ => 0,
            }
        }
    }

    /// Whether an element is only its own bytes. An opaque one is, in a file; in memory it may be a Python object.
    pub fn is_plain(&self, element: Id, is_in_file: bool) -> Option<bool> {
        let inner = |inner| self.is_plain(self.own(inner)?.id, is_in_file);
        // SAFETY: no pointers.
        unsafe {
            match quietly!(self, H5Tget_class(element))? {
                ffi::H5T_VLEN | ffi::H5T_REFERENCE => Some(false),
                ffi::H5T_OPAQUE => Some(is_in_file),
                ffi::H5T_STRING => Some(quietly!(self, H5Tis_variable_str(element))? == 0),
                ffi::H5T_ARRAY => inner(quietly!(self, H5Tget_super(element))),
                ffi::H5T_COMPOUND => (0..quietly!(self, H5Tget_nmembers(element))? as u32)
                    .try_fold(true, |all, member| {
                        Some(all && inner(quietly!(self, H5Tget_member_type(element, member)))?)
                    }),
                _ => Some(true),
            }
        }
    }

    /// In place. Both buffers must have room for the elements in the wider of the types.
    pub fn convert(
        &self,
        [from, to]: [Id; 2],
        widest: usize,
        count: usize,
        data: &mut [u8],
        background: Option<&mut [u8]>,
    ) -> Option<()> {
        assert!(data.len() >= count * widest && background.as_ref().is_none_or(|bytes| bytes.len() >= count * widest));
        let background = background.map_or(null_mut(), |bytes| bytes.as_mut_ptr().cast());
        // SAFETY: checked above.
        unsafe {
            quietly!(self, H5Tconvert(from, to, count, data.as_mut_ptr().cast(), background, Id::DEFAULT)).map(drop)
        }
    }

    /// Whether a transfer list is valid and, if any list `may_differ`, the same as the default one.
    pub fn is_plain_transfer(&self, list: Id, may_differ: bool) -> bool {
        // SAFETY: no pointers.
        let is_plain = || unsafe {
            match may_differ {
                true => quietly!(self, H5Pequal(list, self.variable(Variable::DefaultTransfer)?)),
                false => quietly!(self, H5Pisa_class(list, self.variable(Variable::TransferClass)?)),
            }
        };
        list == Id::DEFAULT || is_plain() == Some(1)
    }
}
