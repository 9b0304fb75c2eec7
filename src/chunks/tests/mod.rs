//! Reads and pending writes on a dataset in memory, which stands in for HDF5 and its file.

mod reads;
mod writes;

use std::collections::BTreeMap;
use std::io;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::{ChunkError, ChunkSource, Conversion, FileBytes, Format, Plan, ServedDataset, cache};
use crate::filters::Filter;
use crate::filters::codec::Codec;
use crate::filters::deflate::Choice;
use crate::hdf5::{ChunkLocation, FileNumber, ObjectKey, StoredChunk};
use crate::metadata::Blocks;
use crate::selection::{BufferLayout, ChunkKey, Grid, Selection};

/// The dataset is a square of 16-bit numbers. Its last chunks reach beyond it.
const SIDE: u64 = 100;
const CHUNK_SIDE: u64 = 16;
const CHUNK_BYTES: usize = 2 * (CHUNK_SIDE * CHUNK_SIDE) as usize;
const FILL: u16 = 0xabcd;
/// The offset of the one chunk that was never written.
const MISSING: [u64; 2] = [32, 48];
const GZIP: &[Filter] = &[Filter::Shuffle(2), Filter::Deflate(4)];

/// A start and a length along each axis.
type Block = [(u64, u64); 2];
const WHOLE: Block = [(0, SIDE), (0, SIDE)];

fn stored_value([row, column]: [u64; 2]) -> u16 {
    let chunk = [row, column].map(|index| index / CHUNK_SIDE * CHUNK_SIDE);
    if chunk == MISSING { FILL } else { (row * 128 + column) as u16 }
}

fn bytes_of([rows, columns]: Block, value: impl Fn([u64; 2]) -> u16) -> Vec<u8> {
    let row = |row| (columns.0..columns.0 + columns.1).map(move |column| [row, column]);
    (rows.0..rows.0 + rows.1).flat_map(row).flat_map(|at| value(at).to_ne_bytes()).collect()
}

fn plan_of(block: Block, element_bytes: usize) -> Plan {
    let selection = Selection::of_box(block.into_iter().map(|(start, len)| (start, start + len - 1)));
    let buffer_bytes = selection.elements() as usize * element_bytes;
    Plan { layout: BufferLayout::packed(&selection), selection, element_bytes, buffer_bytes }
}

#[derive(Default)]
struct File {
    bytes: Mutex<Vec<u8>>,
    reads: AtomicUsize,
}

impl Blocks for Arc<File> {
    fn length(&self) -> io::Result<u64> {
        Ok(self.bytes.lock().unwrap().len() as u64)
    }

    fn read_block(&self, offset: u64, into: &mut [u8]) -> io::Result<()> {
        self.read(offset, into)
    }

    fn read_node(&self, offset: u64, into: &mut [u8]) -> io::Result<()> {
        self.read(offset, into)
    }
}

impl FileBytes for Arc<File> {
    fn read(&self, offset: u64, into: &mut [u8]) -> io::Result<()> {
        self.reads.fetch_add(1, Relaxed);
        let bytes = self.bytes.lock().unwrap();
        into.copy_from_slice(bytes.get(offset as usize..offset as usize + into.len()).ok_or(io::ErrorKind::Other)?);
        Ok(())
    }

    fn is_unchanged(&self) -> bool {
        true
    }
}

struct Dataset {
    served: Arc<ServedDataset>,
    file: Arc<File>,
    index: BTreeMap<[u64; 2], StoredChunk>,
    /// The cache and the budget are the process's.
    _alone: MutexGuard<'static, ()>,
}

impl Dataset {
    fn new(filters: &[Filter], budget: u64) -> Self {
        static ALONE: Mutex<()> = Mutex::new(());
        let alone = ALONE.lock().unwrap_or_else(PoisonError::into_inner);
        cache::set_budget(Some(budget));
        let file = Arc::new(File::default());
        let mut index = BTreeMap::new();
        let starts = (0..SIDE).step_by(CHUNK_SIDE as usize);
        for offset in starts.clone().flat_map(|row| starts.clone().map(move |column| [row, column])) {
            let mut stored = bytes_of(offset.map(|start| (start, CHUNK_SIDE)), stored_value);
            if !filters.is_empty() {
                stored = Codec::default().encode(filters, &Choice::default(), &stored).unwrap().bytes.to_vec();
            }
            if offset != MISSING {
                let mut bytes = file.bytes.lock().unwrap();
                index.insert(offset, StoredChunk { address: bytes.len() as u64, bytes: stored.len() as u64, mask: 0 });
                bytes.extend(stored);
            }
        }
        let format = Format {
            grid: Grid::new(&[CHUNK_SIDE; 2], &[SIDE; 2]),
            element_bytes: 2,
            chunk_bytes: CHUNK_BYTES,
            filters: Some(filters.to_vec()),
            foreign_filter: None,
            fill_value: FILL.to_ne_bytes().into(),
            fills_missing_chunks: true,
            descriptor: -1,
            file: Box::new(file.clone()),
            stock_cache: 4 * CHUNK_BYTES as u64,
            allocates_early: false,
            has_single_chunk_index: false,
            is_writable: true,
            was_open_before: false,
        };
        let served = Arc::new(ServedDataset::new(ObjectKey { file: FileNumber(1), address: 0 }, format));
        served.state.lock().extent = [SIDE; 2][..].into();
        Self { served, file, index, _alone: alone }
    }

    fn read(&self, block: Block) -> Result<Vec<u8>, ChunkError> {
        self.read_as(block, 2, None)
    }

    fn read_as(
        &self,
        block: Block,
        element_bytes: usize,
        conversion: Option<Conversion>,
    ) -> Result<Vec<u8>, ChunkError> {
        let plan = plan_of(block, element_bytes);
        let mut buffer = vec![0; plan.buffer_bytes];
        super::read(&self.served, &mut self.served.state.lock(), &plan, (&mut buffer[..]).into(), conversion, self)?;
        Ok(buffer)
    }

    /// Since this was last asked.
    fn reads_of_file(&self) -> usize {
        self.file.reads.swap(0, Relaxed)
    }

    fn damage(&self, offset: [u64; 2]) {
        let stored = self.index[&offset];
        self.file.bytes.lock().unwrap()[(stored.address + stored.bytes / 2) as usize] ^= 0xff;
    }
}

impl ChunkSource for &Dataset {
    fn locate(&mut self, offset: &[u64]) -> Result<ChunkLocation, ChunkError> {
        Ok(self.index.get(offset).map_or(ChunkLocation::Absent, |&stored| ChunkLocation::Stored(stored)))
    }

    fn read_chunk(&mut self, _: ChunkKey, _: &mut [u8]) -> Result<(), ChunkError> {
        panic!("every filter of these datasets is ours");
    }

    fn allows_read_ahead(&self) -> bool {
        true
    }
}

impl Drop for Dataset {
    fn drop(&mut self) {
        let mut state = self.served.state.lock();
        self.served.drop_clean_chunks(&mut state);
        *state = Default::default();
    }
}
