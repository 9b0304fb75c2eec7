//! Where a file's bytes are. Tests put memory in the place of a file, and stop it at any write.

use std::fs::File;
use std::io::{ErrorKind, Result};
use std::os::unix::fs::FileExt;

pub trait Device {
    /// What lies past the end reads as zeros, as it does for HDF5.
    fn read(&self, offset: u64, into: &mut [u8]) -> Result<()>;
    fn write(&self, offset: u64, bytes: &[u8]) -> Result<()>;
    fn length(&self) -> Result<u64>;
    fn set_length(&self, length: u64) -> Result<()>;
}

impl Device for File {
    fn read(&self, mut offset: u64, mut into: &mut [u8]) -> Result<()> {
        while !into.is_empty() {
            match self.read_at(into, offset) {
                Ok(0) => break,
                Ok(read) => {
                    into = &mut into[read..];
                    offset += read as u64;
                }
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        into.fill(0);
        Ok(())
    }

    fn write(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        self.write_all_at(bytes, offset)
    }

    fn length(&self) -> Result<u64> {
        Ok(self.metadata()?.len())
    }

    fn set_length(&self, length: u64) -> Result<()> {
        self.set_len(length)
    }
}
