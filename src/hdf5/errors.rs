//! The error stack: why one of our calls failed, and making one of the program's fail for that reason.

use std::collections::BTreeSet;
use std::ffi::{CStr, CString, c_char, c_int, c_uint, c_void};
use std::sync::{Mutex, PoisonError};

use super::ffi::{self, ErrorRecord, Id};
use super::session::{Session, Variable, plainly};
use crate::sys::c_heap::cast;

/// A copy of an error stack, innermost record first.
#[derive(Clone, Default)]
pub struct Errors {
    /// The class and the two messages, the line, and the file, function and description.
    records: Vec<([Id; 3], c_uint, [CString; 3])>,
    is_late: bool,
    /// The cause, if it was not HDF5's and not a lack of memory.
    own_cause: Option<String>,
}

/// A copy of the name of one of HDF5's source files or functions that is never freed. 1.14.3 keeps the very pointers
/// that `H5Epush2` is given.
fn lasting(name: &CStr) -> *const c_char {
    // Only the holder of a library's turn comes here, but there may be several libraries.
    static NAMES: Mutex<BTreeSet<CString>> = Mutex::new(BTreeSet::new());
    let mut names = NAMES.lock().unwrap_or_else(PoisonError::into_inner);
    names.insert(name.into());
    names.get(name).map_or(c"".as_ptr(), |kept| kept.as_ptr())
}

impl Errors {
    pub fn of_own_fault() -> Self {
        Self { own_cause: Some("a fault in h5tame may have damaged it".into()), ..Self::default() }
    }

    /// For a write that the disk has refused, of which HDF5 has not been told. h5py reads the number from these words.
    pub fn of_disk(file_name: &str, error: &std::io::Error) -> Self {
        let errno = error.raw_os_error().unwrap_or(libc::ENOMEM);
        let message = error.to_string().replace(&format!(" (os error {errno})"), "");
        let cause =
            format!("file write failed: filename = '{file_name}', errno = {errno}, error message = '{message}'");
        Self { own_cause: Some(cause), is_late: true, ..Self::default() }
    }

    /// Adds a record that says why a call fails that seems to have nothing to do with the failure.
    pub fn of_earlier_write(self) -> Self {
        Self { is_late: true, ..self }
    }

    /// Whether a call of HDF5's has failed, and so may have been left half done.
    pub fn are_hdf5s(&self) -> bool {
        !self.records.is_empty()
    }

    /// The innermost description, on one line.
    pub fn cause(&self) -> String {
        let cause = self
            .records
            .first()
            .map_or(self.own_cause.as_deref().unwrap_or("out of memory").into(), |(_, _, [.., description])| {
                description.to_string_lossy()
            });
        cause.replace(char::is_control, " ")
    }
}

type Visit<'a> = &'a mut dyn FnMut(&ErrorRecord, [&CStr; 3]) -> bool;

unsafe extern "C" fn visit_record(_: c_uint, record: *const ErrorRecord, visit: *mut c_void) -> c_int {
    // SAFETY: HDF5 passes a record, whose strings may be null, and the pointer that `walk` gave it.
    unsafe {
        let (record, visit) = (&*record, &mut *visit.cast::<Visit>());
        let text = |text: *const c_char| if text.is_null() { c"" } else { CStr::from_ptr(text) };
        c_int::from(!visit(record, [record.file_name, record.func_name, record.desc].map(text)))
    }
}

impl Session<'_> {
    /// From the innermost record, for as long as `visit` says so.
    fn walk(&self, mut visit: Visit) {
        let (callback, data) = (visit_record as *const () as usize, (&raw mut visit).cast());
        // SAFETY: the callback is an `H5E_walk2_t`, and takes this pointer.
        self.api.functions.H5Ewalk2.map(|walk| unsafe { walk(Id::DEFAULT, ffi::H5E_WALK_UPWARD, callback, data) });
    }

    /// Asks something of the innermost description of the failure just before.
    pub(super) fn cause<T>(&self, ask: impl Fn(&CStr) -> Option<T>) -> Option<T> {
        let mut answer = None;
        self.walk(&mut |_, [.., description]| {
            answer = ask(description);
            false
        });
        answer
    }

    /// Whether the failure just before came through this function of HDF5's.
    pub fn has_failed_in(&self, function: &CStr) -> bool {
        let mut has = false;
        self.walk(&mut |_, [_, name, _]| {
            has = name == function;
            !has
        });
        has
    }

    /// Runs a call, and copies the stack if it fails.
    pub(super) fn noting_errors<T>(&self, call: impl FnOnce() -> Option<T>) -> Result<T, Errors> {
        call().ok_or_else(|| {
            let mut errors = Errors::default();
            self.walk(&mut |record, texts| {
                errors.records.push((
                    [record.cls_id, record.maj_num, record.min_num],
                    record.line,
                    texts.map(CString::from),
                ));
                true
            });
            errors
        })
    }

    pub fn clear_errors(&self) {
        // SAFETY: no pointers.
        unsafe { plainly!(self, H5Eclear2(Id::DEFAULT)) };
    }

    /// Runs our calls at a moment when the program has made none, and may yet ask for its errors. They get a session
    /// that ends before the stack is put back, since its end may clear the stack.
    pub fn keeping_errors<T>(&self, calls: impl FnOnce(&Session) -> T) -> T {
        // SAFETY: no pointers. Setting the stack closes its id.
        let saved = (!self.has_no_errors()).then(|| unsafe { plainly!(self, H5Eget_current_stack()) }).flatten();
        let result = calls(&self.inner());
        // SAFETY: as above.
        saved.map(|stack| unsafe { plainly!(self, H5Eset_current_stack(stack)) });
        result
    }

    /// Leaves the stack as a call that failed for this reason would, and calls the program's handler as HDF5 would.
    pub fn raise(self, errors: &Errors) -> Option<()> {
        type Push =
            unsafe extern "C" fn(Id, *const c_char, *const c_char, c_uint, Id, Id, Id, *const c_char, ...) -> c_int;
        let own_ids = [Variable::ErrorClass, Variable::DatasetError, Variable::WriteError]
            .map(|id| self.variable(id).unwrap_or(Id(-1)));
        let cause = errors.own_cause.as_deref().unwrap_or("can't store data of an earlier write");
        let own = (own_ids, 0, [c"h5tame".into(), c"h5tame_store".into(), CString::new(cause).unwrap_or_default()]);
        // Asking for it clears the stack.
        let handler = self.error_handler();
        self.clear_errors();
        // SAFETY: this is the declaration of `H5Epush2`, and the format takes one string. The handler is of the
        // generation that it was set as.
        unsafe {
            let push: Push = cast(self.api.push_error?);
            for &([class, major, minor], line, [ref file, ref function, ref text]) in
                errors.records.iter().chain(errors.is_late.then_some(&own))
            {
                push(
                    Id::DEFAULT,
                    lasting(file),
                    lasting(function),
                    line,
                    class,
                    major,
                    minor,
                    c"%s".as_ptr(),
                    text.as_ptr(),
                );
            }
            let handler = handler.filter(|handler| handler.function != 0)?;
            match handler.is_v2 {
                true => cast::<unsafe extern "C-unwind" fn(Id, *mut c_void) -> c_int>(handler.function)(
                    Id::DEFAULT,
                    handler.data,
                ),
                false => cast::<unsafe extern "C-unwind" fn(*mut c_void) -> c_int>(handler.function)(handler.data),
            };
        }
        Some(())
    }
}
