//! Reading the sizes in stored chunks, none of which is trusted.

use crate::filters::error::CodecError;

/// A size as a codec takes it, or as it has returned it.
pub fn size<T: TryFrom<S>, S>(size: S) -> Result<T, CodecError> {
    T::try_from(size).map_err(|_| CodecError::BadData)
}

pub fn check(is_right: bool) -> Result<(), CodecError> {
    if is_right { Ok(()) } else { Err(CodecError::BadData) }
}

/// Takes bytes off the front of stored data.
pub fn take<'a>(stored: &mut &'a [u8], len: usize) -> Result<&'a [u8], CodecError> {
    stored.split_off(..len).ok_or(CodecError::BadData)
}

/// The same for a big-endian number.
pub fn take_number(stored: &mut &[u8], len: usize) -> Result<usize, CodecError> {
    Ok(take(stored, len)?.iter().fold(0, |number, &byte| number << 8 | usize::from(byte)))
}
