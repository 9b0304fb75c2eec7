//! Datasets, their selections and HDF5's own chunk cache.

use std::ffi::{CStr, CString, c_int, c_void};
use std::ptr::null_mut;

use super::ffi::{self, H5S_MAX_RANK, Id, IdKind};
use super::session::{Owned, Session, Variable, plainly, quietly};
use super::{ObjectKey, Space};

/// Filters that give back exactly what they were given: deflate, shuffle and Fletcher32, and by their registered
/// numbers bzip2, LZF, Blosc, LZ4, bitshuffle and Zstandard. szip drops the bits beyond a type's precision.
const LOSSLESS_FILTERS: [c_int; 9] = [1, 2, 3, 307, 32000, 32001, 32004, 32008, 32015];

/// The settings of HDF5's chunk cache. In a dataset's access list, each may be left to the file.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ChunkCache {
    pub slots: usize,
    pub bytes: usize,
    pub w0: f64,
}

impl ChunkCache {
    const LEFT_TO_FILE: Self = Self { slots: usize::MAX, bytes: usize::MAX, w0: -1.0 };

    pub fn or(self, file: Self) -> Self {
        let size = |own, file| if own == usize::MAX { file } else { own };
        let w0 = if self.w0 < 0.0 { file.w0 } else { self.w0 };
        Self { slots: size(self.slots, file.slots), bytes: size(self.bytes, file.bytes), w0 }
    }
}

/// How a chunked dataset is stored.
#[derive(Clone, Debug, Default)]
pub struct Chunking {
    pub shape: Vec<u64>,
    pub chunk_bytes: u64,
    pub extent: Vec<u64>,
    pub max_dims: Vec<u64>,
    pub is_unlimited: bool,
    pub is_filtered: bool,
    /// True also without filters.
    pub is_lossless: bool,
    pub allocates_early: bool,
}

/// The box around a selection.
#[derive(Clone, Debug)]
pub struct Region {
    pub first: [u64; H5S_MAX_RANK],
    pub last: [u64; H5S_MAX_RANK],
    pub elements: u64,
}

impl Session<'_> {
    /// How many elements a read or write has just moved, and their size in memory.
    pub fn transfer_size(&self, dataset: Id, element: Id, file_space: Id) -> Option<[u64; 2]> {
        let whole = if file_space.is(IdKind::Dataspace) { None } else { Some(self.space_after_transfer(dataset)?) };
        // SAFETY: no pointers. HDF5 has just accepted both ids.
        unsafe {
            let elements = plainly!(self, H5Sget_select_npoints(whole.as_ref().map_or(file_space, |space| space.id)))?;
            Some([elements as u64, plainly!(self, H5Tget_size(element))? as u64])
        }
    }

    /// The first and the last position along each axis, of a selection that HDF5 has just moved elements of. It goes
    /// on past the last axis.
    #[inline]
    pub fn bounds(&self, space: Id) -> Option<impl Iterator<Item = (u64, u64)>> {
        let (mut first, mut last) = ([0; H5S_MAX_RANK], [0; H5S_MAX_RANK]);
        // SAFETY: the arrays have room for any rank.
        unsafe { plainly!(self, H5Sget_select_bounds(space, first.as_mut_ptr(), last.as_mut_ptr()))? };
        Some((0..H5S_MAX_RANK).map(move |axis| (first[axis], last[axis])))
    }

    /// For a dataspace that HDF5 has just accepted. `None` if it selects nothing.
    #[inline]
    pub fn region(&self, space: Id) -> Option<Region> {
        let (mut first, mut last) = ([0; H5S_MAX_RANK], [0; H5S_MAX_RANK]);
        // SAFETY: the arrays have room for any rank.
        unsafe {
            let elements = plainly!(self, H5Sget_select_npoints(space)).filter(|&elements| elements > 0)? as u64;
            plainly!(self, H5Sget_select_bounds(space, first.as_mut_ptr(), last.as_mut_ptr()))?;
            Some(Region { first, last, elements })
        }
    }

    /// Points may repeat, so their number does not tell whether they fill their box.
    pub fn selects_points(&self, space: Id) -> bool {
        // SAFETY: no pointers.
        unsafe { plainly!(self, H5Sget_select_type(space)) == Some(ffi::H5S_SEL_POINTS) }
    }

    /// Not for a virtual dataset: HDF5 would mark it as set up, and open sources to bring its extent up to date.
    fn space_of(&self, dataset: Id) -> Option<Owned<'_>> {
        // SAFETY: no pointers.
        self.own(unsafe { quietly!(self, H5Dget_space(dataset)) })
    }

    /// A transfer has set a virtual dataset up, so asking changes nothing, unless its extent follows its sources.
    fn space_after_transfer(&self, dataset: Id) -> Option<Owned<'_>> {
        if self.may_be_virtual(dataset) && self.has_unlimited_mapping(self.creation_of(dataset)?.id) {
            return None;
        }
        self.space_of(dataset)
    }

    /// Errs towards yes.
    fn has_unlimited_mapping(&self, creation: Id) -> bool {
        let is_limited = |mapping| {
            // SAFETY: no pointers. The count of an unlimited selection reads as -1.
            unsafe {
                let space = self.own(quietly!(self, H5Pget_virtual_vspace(creation, mapping)));
                space.is_some_and(|space| quietly!(self, H5Sget_select_npoints(space.id)).is_some())
            }
        };
        !(0..self.mappings(creation).unwrap_or(0)).all(is_limited)
    }

    /// The dataspace of a dataset that HDF5 has just read or written.
    pub fn transferred_space(&self, dataset: Id) -> Option<Space> {
        self.space_extent(self.space_after_transfer(dataset)?.id)
    }

    /// `None` for a dataset that may be virtual.
    pub fn extent(&self, dataset: Id) -> Option<Vec<u64>> {
        if self.may_be_virtual(dataset) {
            return None;
        }
        Some(self.space_extent(self.space_of(dataset)?.id)?.extent.to_vec())
    }

    /// For a chunked dataset. A dataspace in an old file may lack maximum sizes, and then equals none that can be made.
    pub fn has_usual_space(&self, dataset: Id) -> Option<bool> {
        let own = self.space_of(dataset)?;
        let Space { extent, max_dims, .. } = self.space_extent(own.id)?;
        // SAFETY: no pointers.
        Some(unsafe { quietly!(self, H5Sextent_equal(own.id, self.new_space(&extent, &max_dims)?.id))? } > 0)
    }

    pub fn creation_of(&self, dataset: Id) -> Option<Owned<'_>> {
        // SAFETY: no pointers.
        self.own(unsafe { quietly!(self, H5Dget_create_plist(dataset)) })
    }

    /// `None` unless the dataset is chunked.
    pub fn chunking(&self, dataset: Id) -> Option<Chunking> {
        if self.may_be_virtual(dataset) {
            return None;
        }
        self.chunking_with(dataset, self.creation_of(dataset)?.id, self.type_of(dataset)?.id)
    }

    /// For a dataset that is not virtual.
    pub fn chunking_with(&self, dataset: Id, creation: Id, element: Id) -> Option<Chunking> {
        self.planned_chunking(creation, element, self.space_of(dataset)?.id)
    }

    /// These two calls hardly count, where fetching the creation list would add a third to the time of an open.
    pub fn is_chunked(&self, dataset: Id) -> bool {
        !self.has_address(dataset) && self.chunk_index(dataset).is_some()
    }

    pub fn chunk_index(&self, dataset: Id) -> Option<c_int> {
        let mut kind = 0;
        // SAFETY: the pointer is to a local of the declared type.
        unsafe { quietly!(self, H5Dget_chunk_index_type(dataset, &mut kind)) }.map(|_| kind)
    }

    /// Only a contiguous dataset that has been written to has one.
    pub fn address(&self, dataset: Id) -> Option<u64> {
        // SAFETY: no pointers.
        unsafe { quietly!(self, H5Dget_offset(dataset)) }
    }

    pub fn storage_size(&self, dataset: Id) -> u64 {
        // SAFETY: no pointers.
        unsafe { quietly!(self, H5Dget_storage_size(dataset)) }.unwrap_or(0)
    }

    pub fn has_address(&self, dataset: Id) -> bool {
        self.address(dataset).is_some()
    }

    /// For a creation list that HDF5 has just accepted.
    pub fn makes_virtual(&self, creation: Id) -> bool {
        // SAFETY: no pointers.
        creation != Id::DEFAULT && unsafe { plainly!(self, H5Pget_layout(creation)) } == Some(ffi::H5D_VIRTUAL)
    }

    /// Without the creation list, which takes 6 kB for each mapping. Also true of an empty contiguous dataset.
    pub fn may_be_virtual(&self, dataset: Id) -> bool {
        self.api.functions.H5Pget_virtual_count.is_some()
            && !self.has_address(dataset)
            && self.chunk_index(dataset).is_none()
            && self.storage_size(dataset) == 0
    }

    pub fn is_virtual(&self, dataset: Id) -> Option<bool> {
        if !self.may_be_virtual(dataset) {
            return Some(false);
        }
        // SAFETY: no pointers.
        Some(unsafe { quietly!(self, H5Pget_layout(self.creation_of(dataset)?.id))? } == ffi::H5D_VIRTUAL)
    }

    /// How a dataset that is created from these is chunked, if it is.
    pub fn planned_chunking(&self, creation: Id, element: Id, space: Id) -> Option<Chunking> {
        let mut shape = [0; H5S_MAX_RANK];
        // SAFETY: the array has the room given, and the other pointers may be null.
        unsafe {
            quietly!(self, H5Pget_layout(creation)).filter(|&layout| layout == ffi::H5D_CHUNKED)?;
            let rank = quietly!(self, H5Pget_chunk(creation, H5S_MAX_RANK as c_int, shape.as_mut_ptr()))? as usize;
            let Space { extent, max_dims, .. } = self.space_extent(space).filter(|space| space.extent.len() == rank)?;
            (!shape[..rank].contains(&0)).then_some(())?;
            let element_bytes = quietly!(self, H5Tget_size(element))? as u64;
            let filters = quietly!(self, H5Pget_nfilters(creation))? as u32;
            let filter = |n| {
                quietly!(
                    self,
                    H5Pget_filter2(creation, n, null_mut(), null_mut(), null_mut(), 0, null_mut(), null_mut())
                )
            };
            Some(Chunking {
                chunk_bytes: shape[..rank].iter().try_fold(element_bytes, |bytes, &side| bytes.checked_mul(side))?,
                shape: shape[..rank].into(),
                extent: extent.to_vec(),
                is_unlimited: max_dims.contains(&ffi::H5S_UNLIMITED),
                max_dims: max_dims.to_vec(),
                is_filtered: filters > 0,
                is_lossless: (0..filters).all(|n| filter(n).is_some_and(|id| LOSSLESS_FILTERS.contains(&id))),
                allocates_early: self.allocates_early(creation)?,
            })
        }
    }

    pub fn may_hold_references(&self, element: Id) -> bool {
        // SAFETY: no pointers.
        unsafe { quietly!(self, H5Tdetect_class(element, ffi::H5T_REFERENCE)) != Some(0) }
    }

    pub fn allocates_early(&self, creation: Id) -> Option<bool> {
        Some(self.allocation_time(creation)? == ffi::H5D_ALLOC_TIME_EARLY)
    }

    /// Whether the first write allocates every chunk of the extent as it is then.
    pub fn allocates_late(&self, creation: Id) -> Option<bool> {
        Some(self.allocation_time(creation)? == ffi::H5D_ALLOC_TIME_LATE)
    }

    fn allocation_time(&self, creation: Id) -> Option<c_int> {
        let mut time = 0;
        // SAFETY: the pointer is to a local of the declared type.
        unsafe { quietly!(self, H5Pget_alloc_time(creation, &mut time))? };
        Some(time)
    }

    /// `None` unless this creation list is of a virtual dataset.
    pub fn mappings(&self, creation: Id) -> Option<usize> {
        let mut count = 0;
        self.makes_virtual(creation).then_some(())?;
        // SAFETY: the pointer is to a local of the declared type.
        unsafe { quietly!(self, H5Pget_virtual_count(creation, &mut count)) }.map(|_| count)
    }

    /// Whether a file keeps open those that its external links have led to. Errs towards yes.
    pub fn keeps_linked_files(&self, file: Id) -> bool {
        let Some(access) = self.file_access(file) else { return true };
        let mut files = 1;
        // SAFETY: the pointer is to a local of the declared type.
        unsafe { quietly!(self, H5Pget_elink_file_cache_size(access.id, &mut files)) };
        files > 0
    }

    pub fn open_dataset(&self, location: Id, path: &[u8]) -> Option<Owned<'_>> {
        let path = CString::new(path).ok()?;
        // SAFETY: the path ends in a zero.
        self.own(unsafe { quietly!(self, H5Dopen2(location, path.as_ptr(), Id::DEFAULT)) })
    }

    /// The only call that takes both an address and an access list.
    pub fn open_dataset_at(&self, file: Id, key: ObjectKey, access: Id) -> Option<Owned<'_>> {
        let reference = (&raw const key.address).cast();
        // SAFETY: an object reference is an address.
        self.own(unsafe { quietly!(self, H5Rdereference2(file, access, ffi::H5R_OBJECT, reference)) })
    }

    /// What `H5Dcreate1` does, with an access list.
    pub fn create_dataset(
        &self,
        location: Id,
        name: &CStr,
        [element, space, creation]: [Id; 3],
        access: Id,
    ) -> Option<Id> {
        // SAFETY: the name ends in a zero.
        unsafe { quietly!(self, H5Dcreate2(location, name.as_ptr(), element, space, Id::DEFAULT, creation, access)) }
    }

    pub fn has_link_callback(&self, access: Id) -> bool {
        let (mut callback, mut data) = (0, null_mut());
        if access != Id::DEFAULT {
            // SAFETY: the pointers are to locals of the declared types.
            unsafe { quietly!(self, H5Pget_elink_cb(access, &mut callback, &mut data)) };
        }
        callback != 0
    }

    fn is_dataset_access(&self, list: Id) -> bool {
        let class = self.variable(Variable::DatasetAccessClass).filter(|_| list != Id::DEFAULT);
        // SAFETY: no pointers.
        class.is_some_and(|class| unsafe { quietly!(self, H5Pisa_class(list, class)) } == Some(1))
    }

    /// What an access list holds. The usual getter would put the library's defaults in place of the file's.
    pub fn chunk_cache_in(&self, access: Id) -> ChunkCache {
        let mut cache = ChunkCache::LEFT_TO_FILE;
        if self.is_dataset_access(access) {
            let fields: [(&CStr, *mut c_void); 3] = [
                (c"rdcc_nslots", (&raw mut cache.slots).cast()),
                (c"rdcc_nbytes", (&raw mut cache.bytes).cast()),
                (c"rdcc_w0", (&raw mut cache.w0).cast()),
            ];
            for (name, field) in fields {
                // SAFETY: these properties are two `size_t` and a `double` in every version.
                unsafe { quietly!(self, H5Pget(access, name.as_ptr(), field)) };
            }
        }
        cache
    }

    pub fn chunk_cache_of_dataset(&self, dataset: Id) -> Option<ChunkCache> {
        // SAFETY: no pointers.
        Some(self.chunk_cache_in(self.own(unsafe { quietly!(self, H5Dget_access_plist(dataset)) })?.id))
    }

    pub fn chunk_cache_of_file(&self, file: Id) -> Option<ChunkCache> {
        let ChunkCache { mut slots, mut bytes, mut w0 } = ChunkCache::LEFT_TO_FILE;
        let access = self.file_access(file)?;
        // SAFETY: the pointers are null, which is allowed, or to locals.
        unsafe { quietly!(self, H5Pget_cache(access.id, null_mut(), &mut slots, &mut bytes, &mut w0))? };
        Some(ChunkCache { slots, bytes, w0 })
    }

    pub fn set_chunk_cache(&self, access: Id, cache: ChunkCache) -> Option<()> {
        // SAFETY: no pointers.
        unsafe { quietly!(self, H5Pset_chunk_cache(access, cache.slots, cache.bytes, cache.w0)).map(drop) }
    }

    /// The program's dataset access list, or a default one, with another chunk cache.
    pub fn access_with(&self, programs: Id, cache: ChunkCache) -> Option<Owned<'_>> {
        // SAFETY: no pointers.
        let access = self.own(unsafe {
            match self.is_dataset_access(programs) {
                true => quietly!(self, H5Pcopy(programs)),
                false => quietly!(self, H5Pcreate(self.variable(Variable::DatasetAccessClass)?)),
            }
        })?;
        self.set_chunk_cache(access.id, cache).map(|()| access)
    }
}
