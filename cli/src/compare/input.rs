//! Gives each run the same standard input.
//!
//! A file is rewound. A pipe is recorded as it is read, and played to the next run; reading it to its end first would
//! wait for ever on one that is merely left open, as by ssh or a batch system. A terminal or other device is shared.

use std::fs::File;
use std::io::{self, PipeWriter, Read, Seek, SeekFrom, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileExt, FileTypeExt};
use std::process::Stdio;
use std::sync::{Arc, Mutex, OnceLock};

use anyhow::{Context, Result, bail};

/// What a pipe holds.
const BLOCK_BYTES: usize = 64 << 10;

pub enum Input {
    Shared,
    Rewound { file: File, start: u64 },
    Recorded(Arc<Recording>),
}

pub struct Recording {
    source: Mutex<File>,
    /// Has no name, so it leaves nothing behind.
    copy: File,
    failure: OnceLock<io::Error>,
}

impl Recording {
    /// The bytes at this position, from the copy or else from the source.
    fn read_at(&self, block: &mut [u8], position: u64) -> io::Result<usize> {
        if let recorded @ 1.. = self.copy.read_at(block, position)? {
            return Ok(recorded);
        }
        let mut source = self.source.lock().expect("no holder panics");
        // An earlier run's player may have been waiting for the source, and have added to the copy since.
        if let recorded @ 1.. = self.copy.read_at(block, position)? {
            return Ok(recorded);
        }
        let length = source.read(block)?;
        self.copy.write_all_at(&block[..length], position).map(|()| length)
    }

    fn play(&self, mut pipe: PipeWriter) {
        let (mut block, mut position) = (vec![0; BLOCK_BYTES], 0);
        loop {
            match self.read_at(&mut block, position) {
                Ok(length @ 1..) if pipe.write_all(&block[..length]).is_ok() => position += length as u64,
                // The input has ended, or the program wants no more.
                Ok(_) => return,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return drop(self.failure.set(error)),
            }
        }
    }
}

impl Input {
    pub fn of_command() -> Result<Self> {
        let mut file = File::from(io::stdin().as_fd().try_clone_to_owned()?);
        let kind = file.metadata()?.file_type();
        if kind.is_fifo() || kind.is_socket() {
            let copy = tempfile::tempfile().context("cannot keep a copy of the standard input")?;
            return Ok(Self::Recorded(Arc::new(Recording { source: file.into(), copy, failure: OnceLock::new() })));
        }
        Ok(if kind.is_file() { Self::Rewound { start: file.stream_position()?, file } } else { Self::Shared })
    }

    pub fn for_next_run(&mut self) -> Result<Stdio> {
        match self {
            Self::Shared => {}
            Self::Rewound { file, start } => {
                file.seek(SeekFrom::Start(*start))?;
            }
            Self::Recorded(recording) => {
                let ((reader, writer), recording) = (io::pipe()?, Arc::clone(recording));
                std::thread::Builder::new().spawn(move || recording.play(writer))?;
                return Ok(reader.into());
            }
        }
        Ok(Stdio::inherit())
    }

    /// Fails if a run saw the input end early.
    pub fn check(&self) -> Result<()> {
        match self {
            Self::Recorded(recording) if recording.failure.get().is_some() => {
                bail!(
                    "cannot pass on the standard input, so the program saw it end early: {}",
                    recording.failure.wait()
                )
            }
            _ => Ok(()),
        }
    }

    pub fn came_by_pipe(&self) -> bool {
        matches!(self, Self::Recorded(recording) if recording.copy.metadata().is_ok_and(|copy| copy.len() > 0))
    }
}
