//! The chunks that workers decode before the program asks for them, in the whole process. Each is a *guess*.
//!
//! A guess that fails is dropped in silence: if the program does ask for the chunk, it is loaded like any other.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicUsize};

use super::error::ChunkError;
use super::format::Format;
use super::held::Held;
use super::load::decode_to_hold;
use crate::filters::codec::{Codec, with_codec};
use crate::filters::workers::{self, Task};
use crate::hdf5::StoredChunk;
use crate::policy::budget;
use crate::selection::ChunkKey;
use crate::sys::bytes::Buffer;
use crate::sys::lock::{Lock, LockHandle};
use crate::sys::lock_order::Rank;
use crate::sys::process::contain;

/// All guesses together take at most one part in so many of the budget, and for each worker the larger of these. That
/// is enough for a few datasets that are read in turn.
const SHARE: u64 = 4;
const CHUNKS_PER_WORKER: usize = 4;
const BYTES_PER_WORKER: usize = 8 << 20;
/// Each miss looks through all of them, so they are never more than this for each worker.
const MOST_PER_WORKER: usize = 64;
/// A guess is dropped after so many rounds, which come ten times a second while the program uses HDF5.
const MOST_ROUNDS: u32 = 30;
/// Each unused guess makes a pattern need this many more steps before it is trusted, and each used one takes one off.
/// So guessing goes on only while two guesses in three are used.
const DOUBT_PER_UNUSED: u32 = 2;
const MOST_DOUBT: u32 = 256;

/// The oldest first.
static GUESSES: Lock<VecDeque<Arc<Guess>>> = Lock::new(Rank::Guesses, VecDeque::new());
/// The sizes of their chunks.
static BYTES: AtomicUsize = AtomicUsize::new(0);
static DOUBT: AtomicU32 = AtomicU32::new(0);

pub struct Guess {
    /// It also tells whose chunk this is.
    format: Arc<Format>,
    key: ChunkKey,
    rounds: AtomicU32,
    /// Whoever decodes it holds this lock.
    stage: Lock<Stage>,
}

pub struct Guessed {
    pub stored: StoredChunk,
    pub chunk: Held,
    /// Set if the stored bytes are wanted too.
    pub stored_bytes: Option<Buffer>,
}

pub enum Stage {
    Waiting(Guessed),
    Decoded(Guessed),
    /// It has failed or been taken, or its chunk needs no decoding.
    Empty,
}

impl Guessed {
    fn decode(&mut self, format: &Format, codec: &mut Codec) -> Result<(), ChunkError> {
        if let Some(bytes) = &mut self.stored_bytes {
            bytes.resize(codec.stored(self.stored.bytes, format.chunk_bytes)?.len())?;
            format.file.read(self.stored.address, bytes)?;
        }
        decode_to_hold(format, self.stored, self.stored_bytes.as_deref(), codec, &mut self.chunk)
    }
}

impl Task for Guess {
    fn run(&self, codec: &mut Codec) {
        let Some(mut stage) = self.stage.try_lock() else { return };
        *stage = match std::mem::replace(&mut *stage, Stage::Empty) {
            Stage::Waiting(mut guessed) => match guessed.decode(&self.format, codec) {
                Ok(()) => Stage::Decoded(guessed),
                Err(_) => Stage::Empty,
            },
            other => other,
        };
    }
}

impl Guess {
    fn is_of(&self, format: &Format) -> bool {
        std::ptr::eq(&*self.format, format)
    }

    fn is_waiting(&self) -> bool {
        self.stage.try_lock().is_some_and(|stage| matches!(*stage, Stage::Waiting(_)))
    }

    /// Waits for a worker that has begun it. No worker begins it afterwards.
    fn end(&self) -> Stage {
        std::mem::replace(&mut *self.stage.lock(), Stage::Empty)
    }
}

#[inline]
fn any() -> bool {
    BYTES.load(Relaxed) > 0
}

pub fn doubt() -> u32 {
    DOUBT.load(Relaxed)
}

pub fn count_of(format: &Format) -> usize {
    GUESSES.lock().iter().filter(|guess| guess.is_of(format)).count()
}

pub fn has_room_for(format: &Format) -> bool {
    let most = workers::count() * BYTES_PER_WORKER.max(CHUNKS_PER_WORKER * format.chunk_bytes);
    BYTES.load(Relaxed) + format.chunk_bytes <= most.min((budget::within_reach() / SHARE) as usize)
        && GUESSES.lock().len() < workers::count() * MOST_PER_WORKER
}

/// The workers still have to be roused.
pub fn add(format: &Arc<Format>, key: ChunkKey, stage: Stage) {
    let is_waiting = matches!(stage, Stage::Waiting(_));
    let guess = Arc::new(Guess { format: format.clone(), key, rounds: 0.into(), stage: Lock::new(Rank::Guess, stage) });
    let mut guesses = GUESSES.lock();
    BYTES.fetch_add(format.chunk_bytes, Relaxed);
    guesses.push_back(guess.clone());
    drop(guesses);
    if is_waiting {
        workers::offer(guess);
    }
}

fn remove(mut is_due: impl FnMut(&Guess) -> bool) -> Vec<Arc<Guess>> {
    let mut removed = Vec::new();
    GUESSES.lock().retain(|guess| {
        if !is_due(guess) {
            return true;
        }
        BYTES.fetch_sub(guess.format.chunk_bytes, Relaxed);
        removed.push(guess.clone());
        false
    });
    removed
}

/// For a chunk that the program has missed. The dataset's guesses before it were wrong, as all are if it has none.
#[inline]
pub fn take(format: &Format, key: ChunkKey) -> Stage {
    if !any() {
        return Stage::Empty;
    }
    let mut is_found = false;
    let mut passed = remove(|guess| {
        let is_due = !is_found && guess.is_of(format);
        is_found |= is_due && guess.key == key;
        is_due
    });
    let wanted = if is_found { passed.pop() } else { None };
    discard(passed);
    let Some(wanted) = wanted else { return Stage::Empty };
    DOUBT.store(doubt().saturating_sub(1), Relaxed);
    // Rather than wait for a worker, this thread decodes what comes later.
    while wanted.stage.try_lock().is_none() {
        let later = GUESSES.lock().iter().find(|guess| guess.is_of(format) && guess.is_waiting()).cloned();
        let Some(later) = later else { break };
        contain(|| with_codec(|codec| later.run(codec)));
    }
    wanted.end()
}

fn discard(unused: Vec<Arc<Guess>>) {
    for guess in unused {
        let (guessed, was_read) = match guess.end() {
            Stage::Waiting(guessed) => (guessed, false),
            Stage::Decoded(guessed) => (guessed, true),
            Stage::Empty => continue,
        };
        DOUBT.store(MOST_DOUBT.min(doubt() + DOUBT_PER_UNUSED), Relaxed);
        if let Some(meter) = guessed.chunk.meter() {
            meter.add(|total| {
                total.unused_guesses += 1;
                total.disk_bytes_read += if was_read { guessed.stored.bytes } else { 0 };
            });
        }
    }
}

/// Once this returns, no worker reads or decodes any chunk of these datasets.
#[inline]
pub fn cancel(is_affected: impl Fn(&Format) -> bool) {
    if any() {
        discard(remove(|guess| is_affected(&guess.format)));
    }
}

#[inline]
pub fn cancel_of(format: &Format) {
    cancel(|other| std::ptr::eq(other, format));
}

/// Drops the guesses that the program has left lying.
pub fn make_round() {
    if any() {
        discard(remove(|guess| guess.rounds.fetch_add(1, Relaxed) >= MOST_ROUNDS));
    }
}

/// In a forked child. A thread that has not come along may hold the lock of one.
pub fn forked() {
    for guess in remove(|_| true) {
        if let Some(mut stage) = guess.stage.try_lock() {
            *stage = Stage::Empty;
        }
    }
}

pub fn lock() -> &'static LockHandle {
    GUESSES.handle()
}
