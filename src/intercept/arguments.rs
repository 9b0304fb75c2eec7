//! The arguments of an intercepted call: the only place where handlers touch the program's memory.
//!
//! Which position holds what comes from the table. Pointers are followed only after HDF5 has accepted them, unless
//! it is about to follow them itself.

use std::ffi::CStr;

use crate::hdf5::Id;
use crate::system::bytes::Memory;

/// More than any function takes, which is 12.
pub const WORDS: usize = 14;

pub struct Arguments<'a> {
    words: &'a mut [u64],
    skipped: usize,
    function: usize,
    /// The address that the call returns to.
    pub(super) caller: usize,
}

impl<'a> Arguments<'a> {
    /// # Safety
    /// `words` must be the integer arguments of a call in progress to the function at this address, and the handlers
    /// that receive the result must be those that the table gives for that function.
    #[inline]
    pub unsafe fn new(words: &'a mut [u64], skipped: u8, function: usize, caller: usize) -> Self {
        Self { words, skipped: skipped.into(), function, caller }
    }

    #[inline]
    pub(super) fn word(&self, at: u8) -> u64 {
        self.words[self.skipped + usize::from(at)]
    }

    pub(super) fn set_word(&mut self, at: u8, word: u64) {
        self.words[self.skipped + usize::from(at)] = word;
    }

    #[inline]
    pub(super) fn id(&self, at: u8) -> Id {
        Id(self.word(at) as i64)
    }

    /// An access list that the function may not take.
    pub(super) fn id_or_default(&self, at: Option<u8>) -> Id {
        at.map_or(Id::DEFAULT, |at| self.id(at))
    }

    pub(super) fn text(&self, at: u8) -> Option<&CStr> {
        // SAFETY: the table says that this is a string.
        (self.word(at) != 0).then(|| unsafe { CStr::from_ptr(self.word(at) as *const _) })
    }

    pub(super) fn array<T: Copy>(&self, at: u8, length: usize) -> &[T] {
        // SAFETY: the table says that this is such an array.
        if self.word(at) == 0 { &[] } else { unsafe { std::slice::from_raw_parts(self.word(at) as *const T, length) } }
    }

    /// Writes through a pointer for a result, unless it is null.
    pub(super) fn put<T: Copy>(&mut self, at: u8, value: T) {
        // SAFETY: the table says that the function writes a `T` here.
        if let Some(place) = unsafe { (self.word(at) as *mut T).as_mut() } {
            *place = value;
        }
    }

    pub(super) fn put_array(&mut self, at: u8, values: &[u64]) {
        if self.word(at) != 0 {
            // SAFETY: the table says that the function writes a number for each axis here.
            unsafe { (self.word(at) as *mut u64).copy_from_nonoverlapping(values.as_ptr(), values.len()) };
        }
    }

    /// The buffer of a transfer, as far as its selection reaches.
    #[inline]
    pub(super) fn buffer<'b>(&self, at: u8, bytes: usize) -> Option<Memory<'b>> {
        // SAFETY: HDF5 would use the same elements of it.
        (self.word(at) != 0 && bytes <= isize::MAX as usize)
            .then(|| unsafe { Memory::new(self.word(at) as *mut u8, bytes) })
    }

    /// Calls a function that returns an id, with one argument changed if need be.
    pub(super) fn call(&self, change: Option<(u8, Id)>) -> Id {
        let mut words = [0; WORDS];
        words.copy_from_slice(self.words);
        if let Some((at, id)) = change {
            words[self.skipped + usize::from(at)] = id.0 as u64;
        }
        type Function = unsafe extern "C" fn(u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64) -> Id;
        let [a, b, c, d, e, f, g, h, i, j, k, l, ..] = words;
        // SAFETY: such functions take only integers and pointers, and ignore further arguments.
        unsafe { crate::system::c_heap::cast::<Function>(self.function)(a, b, c, d, e, f, g, h, i, j, k, l) }
    }
}
