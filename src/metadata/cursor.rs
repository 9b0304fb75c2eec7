//! Reads the fields of a block of metadata in turn.

use crate::storage::format::superblock::checksum;

/// The file is not as we expect it, or cannot be read.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Unexpected;

pub type Result<T> = std::result::Result<T, Unexpected>;

pub fn expect(is_so: bool) -> Result<()> {
    if is_so { Ok(()) } else { Err(Unexpected) }
}

pub const CHECKSUM: u64 = 4;

/// Little-endian, as all numbers in the format are.
#[inline]
pub fn number_in(bytes: &[u8]) -> u64 {
    match bytes.try_into() {
        Ok(word) => u64::from_le_bytes(word),
        Err(_) => bytes.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte)),
    }
}

pub struct Cursor<'a>(&'a [u8]);

impl<'a> Cursor<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self(bytes)
    }

    /// For a block that ends with the checksum of the rest.
    pub fn checked(block: &'a [u8]) -> Result<Self> {
        let (bytes, sum) = block.split_last_chunk().ok_or(Unexpected)?;
        expect(!bytes.is_empty() && checksum(bytes) == *sum)?;
        Ok(Self(bytes))
    }

    pub fn left(&self) -> u64 {
        self.0.len() as u64
    }

    #[inline]
    pub fn take(&mut self, count: u64) -> Result<&'a [u8]> {
        self.0.split_off(..count as usize).ok_or(Unexpected)
    }

    /// Passes over bytes that must be these.
    pub fn expect(&mut self, bytes: &[u8]) -> Result<()> {
        expect(self.take(bytes.len() as u64)? == bytes)
    }

    #[inline]
    pub fn number(&mut self, bytes: u64) -> Result<u64> {
        Ok(number_in(self.take(bytes)?))
    }

    /// `None` for the address that stands for nowhere.
    #[inline]
    pub fn address(&mut self) -> Result<Option<u64>> {
        Ok(Some(self.number(8)?).filter(|&address| address != u64::MAX))
    }

    pub fn string(&mut self) -> Result<&'a [u8]> {
        let length = self.0.iter().position(|&byte| byte == 0).ok_or(Unexpected)?;
        Ok(&self.take(length as u64 + 1)?[..length])
    }
}
