//! The pointers among a call's arguments, each with the one way in which it may be followed.
//!
//! They are followed only when a handler asks: after HDF5 has accepted them, or when it is about to follow them
//! itself. Each may be null. The constructors are unsafe, and all need the same promise: the word is an argument of
//! this type, in a call that lasts for `'a`.

use std::ffi::{CStr, c_char};
use std::marker::PhantomData;

use crate::hdf5::{Id, Session};
use crate::sys::c_heap::cast;
use crate::sys::rows::{Input, Output};

/// A `const char *`.
#[derive(Clone, Copy)]
pub struct Text<'a>(*const c_char, PhantomData<&'a CStr>);

impl<'a> Text<'a> {
    #[inline]
    pub(super) unsafe fn new(word: u64) -> Self {
        Self(word as _, PhantomData)
    }

    pub fn get(self) -> Option<&'a CStr> {
        if self.0.is_null() {
            return None;
        }
        // SAFETY: the constructor's promise.
        Some(unsafe { CStr::from_ptr(self.0) })
    }
}

/// A `const T *` to so many values.
#[derive(Clone, Copy)]
pub struct Array<'a, T>(*const T, usize, PhantomData<&'a [T]>);

impl<'a, T> Array<'a, T> {
    #[inline]
    pub(super) unsafe fn new(word: u64, length: usize) -> Self {
        Self(word as _, length, PhantomData)
    }

    /// Empty for a null pointer.
    #[inline]
    pub fn get(&self) -> &'a [T] {
        if self.0.is_null() {
            return &[];
        }
        // SAFETY: the constructor's promise.
        unsafe { std::slice::from_raw_parts(self.0, self.1) }
    }
}

/// A `T *` for a result.
pub struct Out<'a, T>(*mut T, PhantomData<&'a mut T>);

impl<T: Copy> Out<'_, T> {
    #[inline]
    pub(super) unsafe fn new(word: u64) -> Self {
        Self(word as _, PhantomData)
    }

    pub fn set(&self, value: T) {
        if !self.0.is_null() {
            // SAFETY: the constructor's promise.
            unsafe { self.0.write(value) };
        }
    }
}

/// A `const hsize_t *` with a number for each axis of a dataset or dataspace. The call does not say how many that is.
#[derive(Clone, Copy)]
pub struct AxisArray<'a> {
    owner: Id,
    word: u64,
    call: PhantomData<&'a [u64]>,
}

impl<'a> AxisArray<'a> {
    #[inline]
    pub(super) unsafe fn new(owner: Id, word: u64) -> Self {
        Self { owner, word, call: PhantomData }
    }

    /// The dataset or dataspace whose axes these are.
    #[inline]
    pub fn owner(self) -> Id {
        self.owner
    }

    /// Empty for a null pointer.
    ///
    /// # Safety
    /// `rank` must be that of the owner.
    #[inline]
    pub unsafe fn get(self, rank: usize) -> &'a [u64] {
        // SAFETY: the constructor's promise, and the caller's.
        unsafe { Array::new(self.word, rank) }.get()
    }

    /// Asks HDF5 for the rank of the owner, which is a dataset.
    pub fn get_by_asking(self, hdf5: &Session) -> Option<&'a [u64]> {
        let rank = hdf5.extent(self.owner)?.len();
        // SAFETY: HDF5 has just said so.
        Some(unsafe { self.get(rank) })
    }
}

/// An `hsize_t *` for a result with a number for each axis of a dataspace.
#[derive(Clone, Copy)]
pub struct AxisOut<'a>(*mut u64, PhantomData<&'a mut [u64]>);

impl AxisOut<'_> {
    #[inline]
    pub(super) unsafe fn new(word: u64) -> Self {
        Self(word as _, PhantomData)
    }

    /// # Safety
    /// There must be as many values as the call's dataspace has axes.
    #[inline]
    pub unsafe fn set(self, values: &[u64]) {
        if !self.0.is_null() {
            // SAFETY: the constructor's promise, and the caller's.
            unsafe { self.0.copy_from_nonoverlapping(values.as_ptr(), values.len()) };
        }
    }
}

/// The `void *` of a read or write. Only its type and dataspaces tell which bytes belong to it.
#[derive(Clone, Copy)]
pub struct ProgramBuffer<'a>(*mut u8, PhantomData<&'a mut [u8]>);

impl<'a> ProgramBuffer<'a> {
    #[inline]
    pub(super) unsafe fn new(word: u64) -> Self {
        Self(word as _, PhantomData)
    }

    #[inline]
    pub fn address(self) -> *mut u8 {
        self.0
    }

    /// Whether it is not null, and a buffer can be that large.
    #[inline]
    pub fn may_hold(self, bytes: usize) -> bool {
        !self.0.is_null() && bytes <= isize::MAX as usize
    }

    /// # Safety
    /// The call must be a write whose selection reaches `bytes` far, which the buffer may hold.
    #[inline]
    pub unsafe fn input(self, bytes: usize) -> Input<'a> {
        // SAFETY: HDF5 would read the same elements.
        unsafe { Input::new(self.0, bytes) }
    }

    /// # Safety
    /// The same for a read, which must have no other `Output`.
    #[inline]
    pub unsafe fn output(self, bytes: usize) -> Output<'a> {
        // SAFETY: HDF5 would fill the same elements.
        unsafe { Output::new(self.0, bytes) }
    }
}

/// A call that gives an id, in a form in which we can make it ourselves. It is made past the gate.
#[derive(Clone, Copy)]
pub struct Repeatable<'a> {
    function: usize,
    words: &'a [u64; 12],
    /// The place of its access list among the words, if it takes one.
    access: Option<usize>,
}

impl<'a> Repeatable<'a> {
    /// `function` must take only integers and pointers, and return an id.
    #[inline]
    pub(super) unsafe fn new(function: usize, words: &'a [u64; 12], access: Option<usize>) -> Self {
        Self { function, words, access }
    }

    pub fn takes_access_list(&self) -> bool {
        self.access.is_some()
    }

    /// Makes the call, with another access list if one is given.
    pub fn call(&self, _: &Session, access: Option<Id>) -> Id {
        type Function = unsafe extern "C" fn(u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64) -> Id;
        let mut words = *self.words;
        if let (Some(place), Some(access)) = (self.access, access) {
            words[place] = access.0 as u64;
        }
        let [a, b, c, d, e, f, g, h, i, j, k, l] = words;
        // SAFETY: the constructor's promise. Such a function ignores further arguments.
        unsafe { cast::<Function>(self.function)(a, b, c, d, e, f, g, h, i, j, k, l) }
    }
}
