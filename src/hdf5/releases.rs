//! Which releases of HDF5 we trust with the direct chunk calls, on which the chunk cache and the write queue rest.
//!
//! docs/reference/releases.md has the table of what each release gets.

use super::Version;
use super::chunks::Location;
use super::ffi::{self, Id};
use super::session::{Owned, Session, Variable, quietly};

/// Before this release, a chunk that `H5Dwrite_chunk` has just stored looks absent at the next look-up.
const FIRST_WITH_SOUND_DIRECT_CHUNKS: Version = Version(1, 10, 6);

/// The releases from then on that the differential tester runs on.
const TESTED: [Version; 15] = [
    Version(1, 10, 6),
    Version(1, 10, 8),
    Version(1, 12, 0),
    Version(1, 12, 1),
    Version(1, 12, 2),
    Version(1, 14, 0),
    Version(1, 14, 1),
    Version(1, 14, 2),
    Version(1, 14, 3),
    Version(1, 14, 4),
    Version(1, 14, 6),
    Version(2, 0, 0),
    Version(2, 1, 0),
    Version(2, 2, 0),
    Version(2, 3, 0),
];

/// The trial's dataset has two chunks of this many bytes.
const CHUNK: usize = 4;

impl Session<'_> {
    /// Whether we may store and find chunks ourselves. A release that was not tested has to pass a trial.
    pub fn has_direct_chunks(&self) -> bool {
        let version = self.api.version;
        if version < FIRST_WITH_SOUND_DIRECT_CHUNKS {
            return false;
        }
        *self.api.has_direct_chunks.get_or_init(|| TESTED.contains(&version) || self.try_direct_chunks() == Some(true))
    }

    /// Stores chunks in a file in memory, and says whether each is found and read back as we would expect.
    #[cold]
    fn try_direct_chunks(&self) -> Option<bool> {
        let dataset = self.trial_dataset()?;
        let second = [CHUNK as u64];
        let mut is_sound = matches!(self.read_trial_chunk(dataset.id, &[0]), Err(Some(Location::NoStorage)));
        self.store_chunk(dataset.id, &[0], &[1; CHUNK]).ok()?;
        is_sound &= matches!(self.read_trial_chunk(dataset.id, &second), Err(Some(Location::Absent)));
        for chunk in [[2; CHUNK], [3; CHUNK]] {
            self.store_chunk(dataset.id, &second, &chunk).ok()?;
            is_sound &= self.read_trial_chunk(dataset.id, &second).is_ok_and(|found| found == chunk);
            let (mut all, bytes) = ([0; 2 * CHUNK], self.variable(Variable::ByteType)?);
            let everything = [dataset.id, bytes, Id::DEFAULT, Id::DEFAULT, Id::DEFAULT];
            self.transfer_for_program(everything, (&mut all[..]).into(), false).ok()?;
            is_sound &= all[..CHUNK] == [1; CHUNK] && all[CHUNK..] == chunk;
        }
        Some(is_sound)
    }

    /// Its file closes with it.
    fn trial_dataset(&self) -> Option<Owned<'_>> {
        // HDF5 looks on disk for the name of a file in memory, and nothing can have this one.
        let name = c"/dev/null/h5tame";
        let space = self.new_space(&[2 * CHUNK as u64], &[ffi::H5S_UNLIMITED])?;
        // SAFETY: the name ends in a zero, and the shape has one number.
        unsafe {
            let access = self.own(quietly!(self, H5Pcreate(self.variable(Variable::FileAccessClass)?)))?;
            let creation = self.own(quietly!(self, H5Pcreate(self.variable(Variable::DatasetCreationClass)?)))?;
            quietly!(self, H5Pset_fapl_core(access.id, 1 << 16, false))?;
            quietly!(self, H5Pset_chunk(creation.id, 1, &(CHUNK as u64)))?;
            let file = self.own(quietly!(self, H5Fcreate(name.as_ptr(), ffi::H5F_ACC_EXCL, Id::DEFAULT, access.id)))?;
            let layout = [self.variable(Variable::ByteType)?, space.id, creation.id];
            self.own(self.create_dataset(file.id, c"trial", layout, Id::DEFAULT))
        }
    }

    fn read_trial_chunk(&self, dataset: Id, offset: &[u64]) -> Result<[u8; CHUNK], Option<Location>> {
        let mut chunk = [0; CHUNK];
        // SAFETY: the trial's dataset has no filter, and chunks of this size.
        match unsafe { self.read_chunk(dataset, offset, chunk.as_mut_ptr()) } {
            Some(_) => Ok(chunk),
            None => Err(self.why_chunk_is_missing()),
        }
    }
}
