use super::*;
use crate::MIB;
use crate::chunks::{Origin, read_stored};
use crate::policy::budget;

const WRITTEN: u16 = 0x7777;

impl Dataset {
    /// Gathers a write as the handler does, and gives the chunks that it has finished.
    fn write(&self, block: Block) -> Result<Vec<ChunkKey>, ChunkError> {
        let (plan, buffer) = (plan_of(block, 2), bytes_of(block, |_| WRITTEN));
        let (format, state) = (&self.served.format, &mut *self.served.state.lock());
        let mut finished = Vec::new();
        state.pending.writes += 1;
        for piece in format.grid.pieces(&plan.selection) {
            let stored = self.index.get(&format.grid.offset(piece.key)[..]);
            if !state.pending.contains(piece.key) {
                self.served.begin_chunk(state, piece.key, if stored.is_some() { Origin::Stored } else { Origin::New });
            }
            if state.pending.accepts(&piece, format) == Some(false) {
                state.pending.image(piece.key, format, |chunk| read_stored(format, *stored.unwrap(), chunk))?;
            }
            if state.pending.gather(&piece, format, (buffer[..].into(), &plan.layout))? {
                finished.push(piece.key);
            }
        }
        Ok(finished)
    }
}

fn after(writes: &[Block], at: [u64; 2]) -> u16 {
    let covers =
        |block: &Block| block.iter().zip(at).all(|(&(start, len), index)| (start..start + len).contains(&index));
    if writes.iter().any(covers) { WRITTEN } else { stored_value(at) }
}

#[test]
fn a_read_sees_pending_writes_over_stored_cached_and_missing_chunks() {
    let writes =
        [[(1, 2), (3, 40)], [(0, SIDE), (50, 1)], [(64, 16), (64, 16)], [(33, 2), (49, 9)], [(66, 1), (60, 9)]];
    for filters in [GZIP, &[]] {
        for reads_between in [false, true] {
            let dataset = Dataset::new(filters, MIB);
            dataset.read([(0, 1), (0, SIDE)]).unwrap();
            for done in 1..=writes.len() {
                dataset.write(writes[done - 1]).unwrap();
                if reads_between || done == writes.len() {
                    assert_eq!(dataset.read(WHOLE), Ok(bytes_of(WHOLE, |at| after(&writes[..done], at))));
                }
            }
        }
    }
}

#[test]
fn a_new_chunk_is_finished_by_its_last_column_without_a_read() {
    let dataset = Dataset::new(GZIP, MIB);
    let write_column = |column| dataset.write([(MISSING[0], CHUNK_SIDE), (MISSING[1] + column, 1)]).unwrap();
    assert!((0..CHUNK_SIDE - 1).all(|column| write_column(column).is_empty()));
    let [key] = write_column(CHUNK_SIDE - 1)[..] else { panic!("one chunk is finished") };
    let chunk = dataset.served.state.lock().pending.take_whole(key, &dataset.served.format).unwrap();
    assert_eq!(chunk.data[..], WRITTEN.to_ne_bytes().repeat(CHUNK_BYTES / 2));
    assert_eq!((chunk.writes(), dataset.reads_of_file()), (CHUNK_SIDE, 0));
}

#[test]
fn a_damaged_chunk_takes_a_whole_write_but_not_a_part() {
    let dataset = Dataset::new(GZIP, MIB);
    dataset.damage([0, 0]);
    assert_eq!(dataset.write([(0, 1), (0, 4)]), Err(ChunkError::Undecodable));
    let chunk = [(0, CHUNK_SIDE); 2];
    dataset.write(chunk).unwrap();
    assert_eq!(dataset.read(chunk), Ok(bytes_of(chunk, |_| WRITTEN)));
}

#[test]
fn pending_chunks_displace_clean_ones_and_stay_within_the_budget() {
    let limit = 8 * CHUNK_BYTES as u64;
    let dataset = Dataset::new(GZIP, limit);
    dataset.read([(99, 1), (0, 40)]).unwrap();
    assert!(dataset.served.has_clean_chunks());
    assert_eq!(dataset.write(WHOLE), Err(ChunkError::NoRoom));
    assert!(!dataset.served.has_clean_chunks() && budget::used() <= limit);
}

#[test]
fn chunks_that_the_program_has_left_become_stale_and_the_one_in_use_does_not() {
    let dataset = Dataset::new(GZIP, MIB);
    for row in 0..SIDE {
        dataset.write([(row, 1), (0, 4)]).unwrap();
    }
    let (format, pending) = (&dataset.served.format, &mut dataset.served.state.lock().pending);
    assert!(pending.may_be_stale(format));
    let stale: Vec<u64> = pending.stale().into_iter().map(|key| format.grid.offset(key)[0]).collect();
    assert_eq!(stale, [0, 16, 32, 48]);
}
