//! The one chunk that stock's cache is sure to hold: that of the last read, if it holds any.
//!
//! Reading it again needs no look at the file's stamp, which takes longer than the rest of a small read.

use crate::selection::ChunkKey;

/// Asking HDF5 for the size of its cache takes about as long as this many looks.
const REPAYS_ASKING: u32 = 16;

#[derive(Default)]
pub struct LastRead {
    chunk: Option<ChunkKey>,
    repeats: u32,
    /// Whether a chunk fits the cache of the dataset as it is open now, once HDF5 has been asked.
    fits: Option<bool>,
}

impl LastRead {
    #[inline]
    pub fn is_held_by_stock(&self, chunk: ChunkKey) -> bool {
        self.chunk == Some(chunk) && self.fits == Some(true)
    }

    /// For a read within one chunk, of a file that has just been found unchanged.
    #[inline]
    pub fn note(&mut self, chunk: ChunkKey) {
        self.repeats = self.repeats.saturating_add(u32::from(self.chunk.replace(chunk) == Some(chunk)));
    }

    /// For any other transfer, which may make stock's cache drop it.
    #[inline]
    pub fn forget(&mut self) {
        self.chunk = None;
    }

    #[inline]
    pub fn is_worth_asking(&self) -> bool {
        self.fits.is_none() && self.repeats >= REPAYS_ASKING
    }

    pub fn set_fits(&mut self, fits: bool) {
        self.fits = Some(fits);
    }
}
